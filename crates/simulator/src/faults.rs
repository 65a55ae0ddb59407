//! What can go wrong around the replicas.

use berth_index::Source;
use jiff::SignedDuration;

use crate::{Guard, Simulation, api::Snapshot, replica::Replica};

impl Simulation {
    /// Replaces a replica with a new process. Writes that it has sent can still land.
    pub fn crash(&mut self, replica: usize) {
        if self.leader() == Some(replica) {
            self.abandon_flights();
        }
        let identity = format!("replica-{}", self.next_serial());
        self.replicas[replica] = Replica::new(identity, &self.settings, self.api.now);
        self.note(format!("replica {replica} crashes"));
    }

    /// Keeps a replica from the Lease for a while.
    pub fn cut_off_from_lease(&mut self, replica: usize, span: SignedDuration) {
        self.replicas[replica].cut_off_until = self.api.now + span;
        self.note(format!(
            "replica {replica} cannot reach the Lease for {span:#}"
        ));
    }

    /// Has the leader give up the Lease, so that the other replica takes it at the next election.
    pub fn hand_over(&mut self) {
        if let Some(leader) = self.leader() {
            self.depose(leader);
            self.lease.holder = None;
            self.cut_off_from_lease(leader, SignedDuration::from_secs(3));
        }
    }

    /// Breaks a watch, which then cannot connect for a while.
    pub fn break_watch(&mut self, replica: usize, source: Source, span: SignedDuration) {
        let now = self.api.now;
        if let Some(feed) = self.replicas[replica].feed(source) {
            let lost = feed.cut(now + span);
            self.replicas[replica].apply(lost, now);
            self.note(format!("replica {replica} loses {source:?} for {span:#}"));
        }
    }

    /// Makes a watch list again, as a 410 does.
    pub fn expire_watch(&mut self, replica: usize, source: Source) {
        if let Some(feed) = self.replicas[replica].feed(source) {
            feed.expire();
            self.note(format!("replica {replica} has to list {source:?} again"));
        }
    }

    /// Makes a watch show nothing new, with no sign of trouble.
    pub fn stall_watch(&mut self, replica: usize, source: Source) {
        if let Some(feed) = self.replicas[replica].feed(source) {
            feed.is_stalled = true;
            self.note(format!(
                "the watch of replica {replica} on {source:?} stalls"
            ));
        }
    }

    /// Makes the leader's writes hang if their path has this in it.
    pub fn hang_writes(&mut self, part_of_path: &str) {
        self.hanging = Some(part_of_path.into());
    }

    /// Makes every canary pod come back unchanged, though the webhook configurations are in place.
    pub fn fail_canaries(&mut self) {
        self.canaries_fail = true;
    }

    /// Deletes a CRD.
    pub fn remove_crd(&mut self, source: Source) {
        self.api.remove_crd(source);
        self.note(format!("the CRD of {source:?} is deleted"));
    }

    /// Takes a backup of etcd.
    pub fn back_up(&mut self) -> Snapshot {
        self.note("etcd is backed up".into());
        self.api.snapshot()
    }

    /// Restores etcd from a backup. The API server restarts for it, so every request and every watch ends.
    pub fn roll_back(&mut self, backup: Snapshot) {
        self.fail_every_flight();
        self.api.restore(backup);
        self.note("etcd is restored".into());
        let (now, revision) = (self.api.now, self.api.revision());
        let lists_again = self.has(Guard::ListOnRollback);
        for replica in &mut self.replicas {
            for at in 0..replica.feeds.len() {
                let feed = &mut replica.feeds[at];
                let lost = feed.cut(now);
                feed.shown = feed.shown.min(revision);
                if lists_again {
                    feed.expire();
                }
                replica.apply(lost, now);
            }
        }
        self.truth.go_back_to(revision);
        self.match_machines_to_nodes();
        self.checked_at = 0;
    }

    /// Ends every fault of watches, writes, CRDs and the Lease.
    pub fn mend(&mut self) {
        self.api.restore_crds();
        self.hanging = None;
        self.canaries_fail = false;
        for replica in &mut self.replicas {
            replica.cut_off_until = self.api.now;
            for feed in &mut replica.feeds {
                feed.mend();
            }
        }
        self.note("faults end".into());
    }
}
