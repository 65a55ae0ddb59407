//! What the checks have to remember, because no object shows it.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::node::{Hold, HoldReason};

use crate::{api::Stored, objects};

/// What a pod was promised.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Owed {
    /// The latest edit of its profile when it was created.
    pub edit: u64,
    /// The revision that created it.
    pub created_at: u64,
    /// How far the node watch had come, on the replica that last let it on.
    pub nodes_shown: u64,
    /// Whether it is a DaemonSet's pod that the maximum hold released.
    pub is_waived: bool,
}

/// The promises that have been made, and the stated limits that apply.
#[derive(Debug, Default)]
pub(crate) struct Truth {
    /// By the pod's UID.
    pub owed: BTreeMap<String, Owed>,
    /// The UIDs of the nodes that joined while Berth was down.
    pub joined_unguarded: BTreeSet<String>,
    /// The nodes that have been open ever since they rebooted, and the revision that showed the new boot.
    pub open_since_boot: BTreeMap<String, u64>,
    /// By a node's UID, the times that the maximum hold has opened it.
    expiries: BTreeMap<String, Vec<Expiry>>,
}

#[derive(Debug)]
struct Expiry {
    hold: Hold,
    /// The revision that replaced the hold.
    ended_at: Option<u64>,
}

impl Truth {
    /// Takes note of a node's taint and hold.
    pub fn observe(&mut self, node: &Stored) {
        if objects::is_closed(&node.value) {
            self.open_since_boot.remove(&node.key);
        }
        let hold = objects::hold_of(&node.value).filter(|hold| hold.reason == HoldReason::Expired);
        let expiries = self.expiries.entry(node.uid().into()).or_default();
        if let Some(last) = expiries.last_mut().filter(|last| last.ended_at.is_none()) {
            if hold.as_ref() == Some(&last.hold) {
                return;
            }
            last.ended_at = Some(node.revision());
        }
        expiries.extend(hold.map(|hold| Expiry {
            hold,
            ended_at: None,
        }));
    }

    /// Whether a stated limit lets this node be open without a file. `nodes_shown` is how far the node watch had come
    /// for the decision that is judged: nothing can be held for a reboot that has not been seen.
    pub fn excuses(&self, node: &Stored, resolved: &str, nodes_shown: u64) -> bool {
        let covers = |Expiry { hold, ended_at }: &Expiry| {
            let is_named =
                hold.excused.is_empty() || hold.excused.iter().any(|name| name == resolved);
            is_named && ended_at.is_none_or(|end| nodes_shown < end)
        };
        let is_expired = self
            .expiries
            .get(node.uid())
            .into_iter()
            .flatten()
            .any(covers);
        let boot = self.open_since_boot.get(&node.key);
        let has_rebooted_since = boot.is_some_and(|revision| nodes_shown < *revision);
        is_expired || has_rebooted_since || self.joined_unguarded.contains(node.uid())
    }

    /// Revisions are given out again after a restore, so those from before it must not seem to be later ones.
    pub fn go_back_to(&mut self, revision: u64) {
        for owed in self.owed.values_mut() {
            owed.nodes_shown = owed.nodes_shown.min(revision);
        }
    }
}
