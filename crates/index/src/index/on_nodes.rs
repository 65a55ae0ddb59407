//! What a change of a node, or of what is said about it, makes dirty.

use berth_api::names;
use jiff::Timestamp;

use super::state::Index;
use crate::{
    Identity, Key, Name,
    collections::store,
    nodes::{Agent, Context, Nodes},
    object::Facts,
    rules::PrerequisiteRule,
};

impl Index {
    /// Notes that a write to open this version of a node is on its way, or has been refused.
    pub fn note_opening(&mut self, id: &Identity, may_open: bool, now: Timestamp) -> Vec<Key> {
        let mut dirty = Vec::new();
        self.change_nodes(now, &mut dirty, |nodes, context| {
            nodes.note_opening(id, may_open, context);
        });
        dirty
    }

    /// Notes that a write is on its way which closes this version of a node, now open, for these prerequisites.
    pub fn note_closing(&mut self, id: &Identity, rules: Vec<String>, now: Timestamp) -> Vec<Key> {
        let mut dirty = vec![Key::Closures];
        dirty.extend(self.prerequisites());
        self.change_nodes(now, &mut dirty, |nodes, context| {
            nodes.note_closing(id, rules, context);
        });
        dirty
    }

    pub(super) fn put_node(
        &mut self,
        key: &Name,
        facts: Facts,
        now: Timestamp,
        dirty: &mut Vec<Key>,
    ) {
        let node = match facts {
            Facts::Node(node) => Some(self.own_taints.recognise(node)),
            _ => None,
        };
        let kind_before = self.nodes.get(key).map(|member| member.agentless());
        let differs = self.change_nodes(now, dirty, |nodes, context| {
            nodes.put_node(key, node, context)
        });
        if self.nodes.get(key).map(|member| member.agentless()) != kind_before {
            self.pods.judge_again_on(key);
        }
        if differs {
            self.dirty_node(key, dirty);
            self.dirty_retired_taints(dirty);
        }
    }

    pub(super) fn put_report(
        &mut self,
        key: &Name,
        facts: Facts,
        now: Timestamp,
        dirty: &mut Vec<Key>,
    ) {
        let mut report = match facts {
            Facts::Report(report) => Some(report),
            _ => None,
        };
        if report.is_none() {
            self.audits.forget_hosted(key);
        }
        let audits = report.as_mut().map(|one| std::mem::take(&mut one.audits));
        self.put_audits(key, audits.unwrap_or_default(), dirty);
        let differs = self.change_nodes(now, dirty, |nodes, context| {
            nodes.put_report(key, report, context)
        });
        if differs {
            self.dirty_node(key, dirty);
            self.after_change_of_unloadable(now, dirty);
        }
    }

    pub(super) fn put_csi_node(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let drivers = match facts {
            Facts::CsiDrivers(drivers) => Some(drivers),
            _ => None,
        };
        self.nodes.put_csi_drivers(key, drivers);
        self.dirty_node(key, dirty);
    }

    pub(super) fn put_slice(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let slice = match facts {
            Facts::Slice(slice) => Some(slice),
            _ => None,
        };
        for node in self.slices.put(key, slice) {
            self.dirty_node(&node, dirty);
        }
    }

    pub(super) fn put_daemon_set(
        &mut self,
        key: &Name,
        facts: Facts,
        now: Timestamp,
        dirty: &mut Vec<Key>,
    ) {
        let set = match facts {
            Facts::DaemonSet(created, placement) => Some(Agent { created, placement }),
            _ => None,
        };
        let placement = set.as_ref().map(|set| set.placement.clone());
        let old_placement = store(&mut self.rules.daemon_sets, key, placement.clone());
        let is_awaited = {
            let rules = self.rules.prerequisites.values();
            let versions = rules.flat_map(PrerequisiteRule::versions);
            let mut awaited = versions.flat_map(|version| version.daemon_sets());
            awaited.any(|set| set.key() == **key)
        };
        if old_placement != placement && is_awaited {
            self.dirty_all_nodes(dirty);
        }
        if **key == self.settings.own(names::AGENT)
            && self.change_nodes(now, dirty, |nodes, context| nodes.put_agent(set, context))
        {
            self.dirty_all_nodes(dirty);
            self.dirty_readers_of_all_nodes(dirty);
            dirty.extend(self.profile_names().map(Key::ProfileStatus));
            dirty.extend(self.waiting_groups());
        }
    }

    pub(super) fn after_change_of_unloadable(&mut self, now: Timestamp, dirty: &mut Vec<Key>) {
        if self.nodes.find_unloadable(&self.published) {
            self.change_nodes(now, dirty, Nodes::measure_cohorts);
            dirty.extend(self.profile_names().map(Key::ProfileStatus));
            dirty.extend(self.waiting_groups());
        }
    }

    /// Makes a change, and marks what depends on the nodes that it moved from one set to another.
    pub(super) fn change_nodes<T>(
        &mut self,
        now: Timestamp,
        dirty: &mut Vec<Key>,
        change: impl FnOnce(&mut Nodes, Context<'_>) -> T,
    ) -> T {
        let context = Context {
            published: &self.published,
            now,
        };
        let result = change(&mut self.nodes, context);
        let moved = self.nodes.take_changed();
        for node in &moved {
            dirty.push(Key::Node(node.clone()));
            dirty.extend(self.pods.waiting().tied_to(node).map(Key::Waiting));
            if self.settings.mirror {
                let profiles = self.profile_names();
                dirty.extend(profiles.map(|profile| Key::NodeStatus(profile, node.clone())));
            }
        }
        if !moved.is_empty() {
            self.dirty_readers_of_all_nodes(dirty);
        }
        result
    }

    /// A profile that is Ready depends only on the stragglers, so a healthy node that comes or goes costs it nothing.
    pub(super) fn dirty_readers_of_all_nodes(&self, dirty: &mut Vec<Key>) {
        dirty.push(Key::Stragglers);
        dirty.extend(self.unready.iter().cloned().map(Key::ProfileStatus));
        dirty.extend(self.pods.waiting().untied().map(Key::Waiting));
    }

    pub(super) fn dirty_node(&self, node: &Name, dirty: &mut Vec<Key>) {
        dirty.push(Key::Node(node.clone()));
        if self.settings.devices.sgx {
            dirty.push(Key::Capacity(node.clone()));
        }
        dirty.push(Key::Closures);
        dirty.extend(self.prerequisites());
    }

    pub(super) fn dirty_all_nodes(&self, dirty: &mut Vec<Key>) {
        dirty.extend(self.node_names().map(Key::Node));
        dirty.push(Key::Closures);
        dirty.extend(self.prerequisites());
    }
}
