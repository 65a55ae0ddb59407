//! Collects what the containers under audited profiles log, for the node's report.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use berth_api::{
    Digest, NodeReportSpec, ProfileFile,
    audit::{NodeAudit, WouldDeny},
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::pods::Pod;
use crate::view::Wanted;

/// Counts that have merely grown are reported after a pause, which doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// The bytes of workloads' names in one report, which must never grow too large to be written.
const MAX_WORKLOAD_BYTES: usize = 64 << 10;

const STARTED_LATE: &str = "the agent started or restarted while containers ran under this version";
pub(super) const TOO_MANY_CALLS: &str = "containers made more different calls than can be listed";

#[derive(Default)]
pub(super) struct Audits {
    by_file: BTreeMap<ProfileFile, Audit>,
    /// Why logged calls cannot be seen now.
    blind: Option<String>,
    has_versions: bool,
    is_seeded: bool,
}

struct Audit {
    digest: Digest,
    content_digest: Digest,
    file: OnNode,
    /// Since when calls have been seen without a break.
    watched_since: Option<Timestamp>,
    /// Whether the version may have been on the node before that.
    has_gap: bool,
    /// Whether a local pod has named the file.
    is_named: bool,
    has_run: bool,
    outdated: Vec<String>,
    missed: Option<String>,
    calls: BTreeMap<String, WouldDeny>,
    /// What the report says.
    reported: Option<NodeAudit>,
    pause: Duration,
    /// When the report may next change for the counts alone.
    counts_due: Option<Instant>,
}

/// What is known of a version's file on the node.
#[derive(Clone, Copy, PartialEq)]
enum OnNode {
    Unknown,
    Absent,
    ChangedAt(Timestamp),
}

/// A container's status gives its start to the second.
fn is_before(started: Timestamp, time: Timestamp) -> bool {
    started.as_second() < time.as_second()
}

fn without_counts(mut audit: NodeAudit) -> NodeAudit {
    for call in &mut audit.calls {
        call.count = 0;
    }
    audit
}

impl Audit {
    fn new(version: &Wanted, has_gap: bool) -> Self {
        Self {
            digest: version.digest,
            content_digest: version.content_digest,
            file: OnNode::Unknown,
            watched_since: None,
            has_gap,
            is_named: false,
            has_run: false,
            outdated: Vec::new(),
            missed: None,
            calls: BTreeMap::new(),
            reported: None,
            pause: FIRST_PAUSE,
            counts_due: None,
        }
    }

    fn miss(&mut self, why: &str) {
        self.missed.get_or_insert_with(|| why.into());
    }

    /// Says whether there was room for the call.
    fn add(&mut self, call: &str, count: u64, workloads: &[String]) -> bool {
        if self.calls.len() >= WouldDeny::MAX_CALLS && !self.calls.contains_key(call) {
            self.miss(TOO_MANY_CALLS);
            return false;
        }
        let found = self.calls.entry(call.into()).or_insert_with(|| WouldDeny {
            call: call.into(),
            count: 0,
            workloads: Vec::new(),
        });
        found.count = found.count.saturating_add(count);
        for workload in workloads {
            let has_room = found.workloads.len() < WouldDeny::MAX_WORKLOADS;
            if has_room && !found.workloads.contains(workload) {
                found.workloads.push(workload.clone());
                found.workloads.sort();
            }
        }
        true
    }

    fn started_under_it(&self, started: Timestamp) -> bool {
        matches!(self.file, OnNode::ChangedAt(changed) if !is_before(started, changed))
    }

    fn note_run(&mut self, started: Timestamp, is_running: bool) {
        let Some(since) = self
            .watched_since
            .filter(|_| self.started_under_it(started))
        else {
            return;
        };
        if !is_before(started, since) {
            self.has_run = true;
        } else if self.has_gap {
            self.miss(STARTED_LATE);
        } else if is_running {
            // The version has the text of the one before it, so this container has its filter already.
            self.has_run = true;
        }
    }

    fn look_at(&mut self, file: &ProfileFile, pods: &[&Pod]) {
        let mut outdated = BTreeSet::new();
        for pod in pods {
            for container in pod.containers.values() {
                if container.seccomp_file.as_ref() != Some(file) {
                    continue;
                }
                self.is_named |= !pod.finished && !pod.is_gone;
                let running_since = container.running_since.filter(|_| !pod.is_gone);
                for started in container.runs.values().flatten() {
                    self.note_run(*started, running_since == Some(*started));
                }
                if running_since.is_some_and(|started| !self.started_under_it(started)) {
                    outdated.insert(format!("{}/{}", pod.namespace, pod.name));
                }
            }
        }
        self.outdated = outdated
            .into_iter()
            .take(WouldDeny::MAX_WORKLOADS)
            .collect();
    }

    fn concerns_this_node(&self) -> bool {
        self.is_named || self.has_run || self.missed.is_some() || !self.calls.is_empty()
    }

    /// Brings what the report says up to date if that is due, and says whether it has changed.
    fn publish(&mut self, blind: Option<&String>, now: Instant) -> bool {
        let current = self.concerns_this_node().then(|| NodeAudit {
            digest: self.digest,
            has_run: self.has_run,
            outdated: self.outdated.clone(),
            blind: blind.cloned(),
            missed: self.missed.clone(),
            calls: self.calls.values().cloned().collect(),
        });
        if current == self.reported {
            return false;
        }
        let only_counts_differ =
            current.clone().map(without_counts) == self.reported.clone().map(without_counts);
        if only_counts_differ {
            if self.counts_due.is_some_and(|due| now < due) {
                return false;
            }
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        }
        self.counts_due = Some(now + self.pause);
        self.reported = current;
        true
    }
}

impl Audits {
    pub fn is_empty(&self) -> bool {
        self.by_file.is_empty()
    }

    /// Takes in the audited versions. Gives the files and calls of the audits that this ends.
    pub fn set_versions(&mut self, versions: &[&Wanted]) -> Vec<(ProfileFile, String)> {
        let is_first_list = !self.has_versions;
        self.has_versions = true;
        let mut earlier = std::mem::take(&mut self.by_file);
        for version in versions {
            // A new version with the same text goes on with the audit: its containers will not start again.
            let is_same_text = |audit: &Audit| audit.content_digest == version.content_digest;
            let continued = if earlier.get(&version.file).is_some_and(is_same_text) {
                earlier.remove(&version.file)
            } else {
                None
            };
            let mut audit = continued.unwrap_or_else(|| Audit::new(version, is_first_list));
            audit.digest = version.digest;
            self.by_file.insert(version.file.clone(), audit);
        }
        let calls_of = |(file, audit): (ProfileFile, Audit)| {
            audit
                .calls
                .into_keys()
                .map(move |call| (file.clone(), call))
        };
        earlier.into_iter().flat_map(calls_of).collect()
    }

    /// Takes in whether logged calls can be seen now.
    pub fn set_blind(&mut self, blind: Option<String>, now: Timestamp) {
        for audit in self.by_file.values_mut() {
            audit.has_gap |= blind.is_some();
            audit.watched_since = match blind {
                Some(_) => None,
                None => audit.watched_since.or(Some(now)),
            };
        }
        self.blind = blind;
    }

    /// Takes in when each version's file last changed on the node, if it is there.
    pub fn set_files(&mut self, changed_at: impl Fn(&ProfileFile) -> Option<Timestamp>) {
        for (file, audit) in &mut self.by_file {
            audit.file = changed_at(file).map_or(OnNode::Absent, OnNode::ChangedAt);
        }
    }

    /// Goes on from what an earlier run of the agent has reported. Only the first call counts.
    pub fn seed(&mut self, stored: &[NodeAudit]) {
        if self.is_seeded {
            return;
        }
        self.is_seeded = true;
        for audit in self.by_file.values_mut() {
            let Some(earlier) = stored.iter().find(|one| one.digest == audit.digest) else {
                continue;
            };
            audit.is_named = true;
            audit.has_run |= earlier.has_run;
            audit.outdated.clone_from(&earlier.outdated);
            for call in &earlier.calls {
                audit.add(&call.call, call.count, &call.workloads);
            }
            match &earlier.missed {
                Some(why) => audit.miss(why),
                // A pod that was deleted in between has left no trace.
                None if earlier.has_run => audit.miss(STARTED_LATE),
                None => {}
            }
        }
    }

    /// Takes in the files that local pods name, for an agent that follows no pods of its own.
    pub fn note_named(&mut self, files: &BTreeSet<ProfileFile>) {
        for (file, audit) in &mut self.by_file {
            audit.is_named |= files.contains(file);
        }
    }

    /// Counts a logged call, and says whether it belongs to an audit and is listed.
    pub fn count(&mut self, file: &ProfileFile, call: &str, count: u64, workload: &str) -> bool {
        let audit = self.by_file.get_mut(file);
        audit.is_some_and(|audit| audit.add(call, count, &[workload.into()]))
    }

    /// Notes that logged calls of this pod were lost.
    pub fn miss_in(&mut self, pod: &Pod, why: &str) {
        for container in pod.containers.values() {
            let file = container.seccomp_file.as_ref();
            if let Some(audit) = file.and_then(|file| self.by_file.get_mut(file)) {
                audit.miss(why);
            }
        }
    }

    /// Notes that logged calls were lost, which may be those of any local pod.
    pub fn miss_anywhere(&mut self, why: &str) {
        for audit in self.by_file.values_mut() {
            if audit.concerns_this_node() {
                audit.miss(why);
            }
        }
    }

    /// Looks at the pods, once they are known. Says whether the report has to be written.
    pub fn update(&mut self, pods: Option<&[&Pod]>, now: Instant) -> bool {
        let mut has_changed = false;
        for (file, audit) in &mut self.by_file {
            if audit.file == OnNode::Unknown {
                continue;
            }
            if let Some(pods) = pods {
                audit.look_at(file, pods);
            }
            has_changed |= audit.publish(self.blind.as_ref(), now);
        }
        has_changed
    }

    /// What the report is to say.
    pub fn reported(&self) -> Vec<NodeAudit> {
        let all = self
            .by_file
            .values()
            .filter_map(|audit| audit.reported.clone());
        let mut audits: Vec<NodeAudit> = all.take(NodeReportSpec::MAX_AUDITS).collect();
        let mut bytes = 0;
        for call in audits.iter_mut().flat_map(|audit| &mut audit.calls) {
            bytes += call.workloads.iter().map(String::len).sum::<usize>();
            if bytes > MAX_WORKLOAD_BYTES {
                call.workloads.clear();
            }
        }
        audits
    }
}
