//! The gates that are being lifted. A fresh look at the pods still shows such a pod as gated, so it alone would let
//! the pod's file be withdrawn just before the pod is released on it.

use std::collections::BTreeMap;

use berth_index::{Name, after};
use jiff::{SignedDuration, Timestamp};

use crate::state::Outcome;

/// How long a write that got no answer is taken to be still on its way.
const LATE_LANDING: SignedDuration = SignedDuration::from_secs(10);

/// By the name of the `ResolvedProfile` that the pods need.
#[derive(Debug, Default)]
pub(super) struct Releases {
    running: BTreeMap<Name, usize>,
    unanswered_until: BTreeMap<Name, Timestamp>,
}

impl Releases {
    pub fn start(&mut self, file: &Name) {
        *self.running.entry(file.clone()).or_default() += 1;
    }

    pub fn finish(&mut self, file: &Name, outcome: &Outcome, now: Timestamp) {
        match self.running.get_mut(file) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.running.remove(file)),
        }
        if *outcome == Outcome::Failed {
            self.unanswered_until.retain(|_, until| now < *until);
            self.unanswered_until
                .insert(file.clone(), after(now, LATE_LANDING));
        }
    }

    /// From when no gate can be lifted unseen for this file. That is the end of time while a write is under way.
    pub fn settled_from(&self, file: &Name) -> Timestamp {
        if self.running.contains_key(file) {
            return Timestamp::MAX;
        }
        self.unanswered_until
            .get(file)
            .copied()
            .unwrap_or(Timestamp::MIN)
    }
}
