//! Which taints are Berth's. Nothing that a kubelet can write has a say in that.

use berth_api::{
    names,
    node::{
        TAINT_EFFECT, is_same_taint,
        register::{Entries, Register, entry, entry_of_key},
    },
};
use k8s_openapi::api::core::v1::Taint;

use super::node::{Node, Recognised};
use crate::{Identity, Settings, rules::Rules};

/// The taints that Berth may lift.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnTaints {
    register: Option<(Identity, Register)>,
    /// The key and the status key that this process was started with.
    flags: [String; 2],
    /// The two that it uses.
    keys: [String; 2],
    /// The taints of those keys, and of the rules that are no dry run.
    in_use: Entries,
    /// All that the register names.
    registered: Entries,
}

impl OwnTaints {
    pub(crate) fn new(settings: &Settings) -> Self {
        let mut own = Self {
            flags: settings.taint_keys().map(Into::into),
            ..Self::default()
        };
        own.follow(settings, &Rules::default());
        own
    }

    pub(crate) fn set_register(&mut self, register: Option<(Identity, Register)>) {
        let all = register.as_ref().map(|(_, register)| register.all());
        self.registered = all.unwrap_or_default();
        self.register = register;
    }

    pub(crate) fn follow(&mut self, settings: &Settings, rules: &Rules) {
        self.keys = settings.taint_keys().map(Into::into);
        self.in_use = settings.taint_keys().map(entry_of_key).into();
        for rule in rules.prerequisites().values() {
            for version in rule.versions() {
                self.in_use.extend(version.register_entry(settings));
            }
        }
    }

    /// Whether every node stands with both in the same way.
    pub(crate) fn has_same_taints(&self, other: &Self) -> bool {
        let is_enforced = |own: &Self| own.register().is_some_and(|(_, one)| one.is_enforced);
        self.keys == other.keys
            && self.in_use == other.in_use
            && self.registered == other.registered
            && is_enforced(self) == is_enforced(other)
    }

    /// The register, if it exists.
    pub fn register(&self) -> Option<(&Identity, &Register)> {
        self.register.as_ref().map(|(id, register)| (id, register))
    }

    /// The key and the status key that this process was started with. The register's take their place.
    pub fn flags(&self) -> [&str; 2] {
        [&self.flags[0], &self.flags[1]]
    }

    /// The register's entries that neither the chart nor a rule asks for any more.
    pub fn retired(&self) -> impl Iterator<Item = &String> {
        let registers = self.register.iter();
        registers.flat_map(|(_, register)| register.entries.difference(&self.in_use))
    }

    /// Whether the chart or a rule names this taint, or did.
    pub fn includes(&self, taint: &Taint) -> bool {
        let entry = entry(taint);
        self.in_use.contains(&entry)
            || self.registered.contains(&entry)
            || entry == entry_of_key(names::DEFAULT_TAINT)
    }

    /// Whether it is Berth's, and the API server lets the controller put it on a node or lift it.
    pub fn may_write(&self, taint: &Taint) -> bool {
        match self.register() {
            Some((_, register)) if register.is_enforced => self.registered.contains(&entry(taint)),
            _ => self.includes(taint),
        }
    }

    /// Sorts the taints of a node that has just been read.
    pub fn recognise(&self, mut node: Node) -> Node {
        node.recognised = self.sort(&node);
        node
    }

    pub(crate) fn sort(&self, node: &Node) -> Recognised {
        let mut found = Recognised::default();
        let of_hold = node.hold.as_ref().map(berth_api::node::Hold::to_taint);
        for taint in &node.taints {
            let is_of_hold = of_hold.iter().any(|one| is_same_taint(one, taint));
            let mut of_records = node.records.values().filter_map(|one| one.taint.as_ref());
            let is_of_record = of_records.any(|one| is_same_taint(one, taint));
            if (is_of_hold || is_of_record) && !self.includes(taint) {
                found.disowned.push(taint.clone());
                continue;
            }
            if is_of_hold || (taint.effect == TAINT_EFFECT && self.keys.contains(&taint.key)) {
                found.closing.push(taint.clone());
            }
            if is_of_record {
                found.of_prerequisites.push(taint.clone());
            }
        }
        found
    }
}
