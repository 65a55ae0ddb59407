//! For how long open nodes have lacked something.
//!
//! A new version reaches a large cluster over many seconds, and a node that is merely late in that queue is not lagging.
//! So the nodes that fell behind at the same moment form a wave, whose clock starts again whenever one of them gets on.
//! A wave only shrinks, so its last node is found out however often profiles change.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::set::{NodeSet, Slot};

#[derive(Debug, Default)]
pub(super) struct Clocks {
    /// By the time at which their nodes fell behind.
    waves: BTreeMap<Timestamp, Wave>,
    since: BTreeMap<Slot, Timestamp>,
}

#[derive(Debug)]
pub(super) struct Wave {
    pub nodes: NodeSet,
    /// When one of its nodes last got on.
    pub advanced: Timestamp,
}

impl Clocks {
    /// Starts a node's clock, unless it runs already.
    pub fn start(&mut self, slot: Slot, now: Timestamp) {
        if self.since.contains_key(&slot) {
            return;
        }
        self.since.insert(slot, now);
        let wave = self.waves.entry(now).or_insert_with(|| Wave {
            nodes: NodeSet::default(),
            advanced: now,
        });
        wave.nodes.set(slot, true);
    }

    pub fn stop(&mut self, slot: Slot) {
        let Some(since) = self.since.remove(&slot) else {
            return;
        };
        if let Some(wave) = self.waves.get_mut(&since) {
            wave.nodes.set(slot, false);
            if wave.nodes.is_empty() {
                self.waves.remove(&since);
            }
        }
    }

    /// Stops the clock of a node that has installed something, and gives the rest of its wave more time.
    pub fn note_progress(&mut self, slot: Slot, now: Timestamp) {
        let since = self.since.get(&slot);
        if let Some(wave) = since.and_then(|since| self.waves.get_mut(since)) {
            wave.advanced = now;
        }
        self.stop(slot);
    }

    /// Starts every running clock afresh.
    pub fn restart_all(&mut self, now: Timestamp) {
        for slot in std::mem::take(self).since.into_keys() {
            self.start(slot, now);
        }
    }

    /// When the node fell behind, and its wave.
    pub fn of(&self, slot: Slot) -> Option<(Timestamp, &Wave)> {
        let since = self.since.get(&slot)?;
        Some((*since, self.waves.get(since)?))
    }

    pub fn waves(&self) -> impl Iterator<Item = &Wave> {
        self.waves.values()
    }
}
