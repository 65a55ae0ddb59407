//! Which nodes that were open each prerequisite has closed.

use std::collections::BTreeMap;

use super::set::{NodeSet, Slot};

/// The nodes that count towards each rule's `maxClosed`, by the rule's name.
#[derive(Debug, Default)]
pub(super) struct Closures(BTreeMap<String, NodeSet>);

impl Closures {
    pub fn by(&self, rule: &str) -> Option<&NodeSet> {
        self.0.get(rule)
    }

    /// Makes a node count for these rules, and for no other.
    pub fn set<'a>(&mut self, slot: Slot, rules: impl IntoIterator<Item = &'a String>) {
        self.0.retain(|_, nodes| {
            nodes.set(slot, false);
            !nodes.is_empty()
        });
        for rule in rules {
            self.0.entry(rule.clone()).or_default().set(slot, true);
        }
    }
}
