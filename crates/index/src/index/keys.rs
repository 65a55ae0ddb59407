//! Whole families of keys, and the keys that depend on other keys.

use std::collections::BTreeSet;

use berth_api::recording::Method;

use super::state::Index;
use crate::{Key, Name, nodes::Mark, profiles::is_copy};

impl Index {
    /// Every key that can have anything to do. A new leader starts with these.
    pub fn all_keys(&self) -> Vec<Key> {
        let mut keys = vec![
            Key::Stragglers,
            Key::Closures,
            Key::TaintRegister,
            Key::SidecarWebhooks,
            Key::PolicyWebhooks,
            Key::Probe,
        ];
        for name in self.profile_names() {
            keys.push(Key::Publish(name.clone()));
            keys.push(Key::Finalizer(name.clone()));
            keys.push(Key::ProfileStatus(name));
        }
        let possible_copies = self
            .profile_names()
            .chain(self.catalog.all_bases().cloned());
        keys.extend(
            possible_copies
                .filter(|name| is_copy(name))
                .map(Key::RemoteBase),
        );
        keys.extend(self.published.names().cloned().map(Key::Withdraw));
        keys.extend(self.published.names().cloned().map(Key::History));
        keys.extend(self.node_names().map(Key::Node));
        keys.extend(self.node_names().map(Key::Capacity));
        for (id, group) in self.pods.waiting().all() {
            keys.push(Key::Waiting(id));
            keys.extend(group.pods().cloned().map(Key::Gate));
        }
        Self::dirty_repairs(self.pods.survey().lacking(), &mut keys);
        keys.extend(self.pods.failed.keys().cloned().map(Key::Miss));
        keys.extend(self.rules_and_canaries());
        for name in self.supplied_secret_names() {
            keys.extend(self.copies_of_secret(&name));
        }
        keys.extend(self.rules.spods.keys().cloned().map(Key::Spod));
        keys.extend(Method::ALL.map(Key::Recorder));
        keys.extend(self.rules.traces().keys().cloned().map(Key::Trace));
        keys.extend(self.all_node_statuses());
        keys
    }

    /// The keys that a summary stands for.
    pub fn summarised_by(&self, summary: &Key) -> Vec<Key> {
        match summary {
            Key::Waiting(id) => {
                let pods = self.pods.waiting().get(*id).into_iter();
                let pods = pods.flat_map(crate::pods::Group::pods);
                pods.cloned().map(Key::Gate).collect()
            }
            Key::Stragglers => {
                let tainted = self.nodes.marked(Mark::Tainted);
                let open_and_owing = self.nodes.marked(Mark::Owing).without(tainted);
                // What an expired node is excused from follows what it lacks.
                let open_and_behind = open_and_owing.or(self.nodes.marked(Mark::Expired));
                let nodes = self.nodes.by_name(&open_and_behind);
                let nodes = nodes.map(|member| Key::Node(member.name().clone()));
                nodes
                    .chain(self.profile_names().map(Key::ProfileStatus))
                    .collect()
            }
            Key::Unplaced => self.node_names().map(Key::Capacity).collect(),
            _ => Vec::new(),
        }
    }

    /// The keys whose answer depends on how this key's last write went.
    pub fn readers_of_outcome(&self, key: &Key) -> Vec<Key> {
        match key {
            Key::Publish(name) | Key::Finalizer(name) => vec![Key::ProfileStatus(name.clone())],
            Key::SidecarCanary(name) | Key::SidecarUpdate(name, _) => {
                vec![Key::Sidecar(name.clone())]
            }
            Key::BindingCanary(name) => vec![Key::Binding(name.clone())],
            Key::SidecarWebhooks => self.sidecars_and_canaries().collect(),
            Key::PolicyCanary => self.unready_policies().collect(),
            Key::PolicyWebhooks => self.policies_and_canary().collect(),
            Key::Probe => self.rules_and_canaries(),
            Key::Eviction(pod) => vec![Key::Miss(pod.clone()), Key::Unplaced],
            Key::Ledger => vec![Key::Unplaced],
            _ => Vec::new(),
        }
    }

    pub(super) fn profile_names(&self) -> impl Iterator<Item = Name> {
        self.catalog.entries().map(|entry| entry.name().clone())
    }

    pub(super) fn node_names(&self) -> impl Iterator<Item = Name> {
        self.nodes.members().map(|member| member.name().clone())
    }

    pub(super) fn waiting_groups(&self) -> impl Iterator<Item = Key> {
        self.pods.waiting().all().map(|(id, _)| Key::Waiting(id))
    }

    pub(super) fn prerequisites(&self) -> impl Iterator<Item = Key> {
        let names = self.rules.prerequisites.keys();
        names.cloned().map(Key::Prerequisite)
    }

    pub(super) fn sidecars_and_canaries(&self) -> impl Iterator<Item = Key> {
        let names = self.rules.sidecars.keys();
        names.flat_map(|name| [Key::Sidecar(name.clone()), Key::SidecarCanary(name.clone())])
    }

    pub(super) fn rules_and_canaries(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = self.sidecars_and_canaries().collect();
        for name in self.rules.bindings.keys() {
            keys.push(Key::Binding(name.clone()));
            keys.push(Key::BindingCanary(name.clone()));
        }
        keys.extend(self.rules.recordings.keys().cloned().map(Key::Recording));
        keys.extend(self.policies_and_canary());
        keys.extend(self.prerequisites());
        keys
    }

    /// The names of the pull secrets that sidecars want in the namespaces that they select.
    pub(super) fn supplied_secret_names(&self) -> BTreeSet<String> {
        let sidecars = self.rules.sidecars_in_force();
        let names = sidecars.flat_map(|sidecar| sidecar.supplied_secrets());
        names.map(Into::into).collect()
    }

    pub(super) fn copies_of_secret(&self, name: &str) -> impl Iterator<Item = Key> {
        let namespaces = self.rules.namespaces.keys();
        namespaces.map(move |namespace| Key::PullSecret(format!("{namespace}/{name}").into()))
    }

    pub(super) fn all_node_statuses(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        for status in self.rules.node_statuses().values() {
            let (profile, node) = status.about.clone();
            keys.push(Key::NodeStatus(profile, node));
        }
        if self.settings.mirror {
            for profile in self.profile_names() {
                keys.extend(
                    self.node_names()
                        .map(|node| Key::NodeStatus(profile.clone(), node)),
                );
            }
        }
        keys
    }
}
