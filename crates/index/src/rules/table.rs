//! All rules, and the objects that only they need.

use std::{collections::BTreeMap, sync::Arc};

use berth_api::{ProfileFile, pod::Placement};
use berth_mutate::{binding::Binding, policy::Policies, sidecar::Sidecar};

use super::{
    objects::{Ledger, Namespace, NodeStatus, PullSecret, Spod, Trace},
    rule::{BindingRule, PolicyRule, PrerequisiteRule, RecordingRule, SidecarRule},
    webhooks::Webhooks,
};
use crate::{
    Configuration, Name, Source,
    collections::{MultiMap, store},
    identity::within,
};

/// All rules, and the objects that only they need. Each map is keyed by [`Name`].
#[derive(Debug, Default)]
pub struct Rules {
    pub(crate) sidecars: BTreeMap<Name, SidecarRule>,
    pub(crate) bindings: BTreeMap<Name, BindingRule>,
    pub(crate) policies: BTreeMap<Name, PolicyRule>,
    policies_in_force: Arc<Policies>,
    pub(crate) prerequisites: BTreeMap<Name, PrerequisiteRule>,
    pub(crate) namespaces: BTreeMap<Name, Namespace>,
    pub(crate) daemon_sets: BTreeMap<Name, Placement>,
    /// Only the leader has this and the following.
    pub(crate) recordings: BTreeMap<Name, RecordingRule>,
    pub(crate) webhooks: BTreeMap<Configuration, Webhooks>,
    pub(crate) secrets: BTreeMap<Name, PullSecret>,
    pub(crate) spods: BTreeMap<Name, Spod>,
    pub(crate) ledger: Option<Ledger>,
    pub(crate) guards: MultiMap<Source, Name>,
    traces: BTreeMap<Name, Trace>,
    traces_by_recording: MultiMap<Name, Name>,
    traces_by_pod: MultiMap<Name, Name>,
    node_statuses: BTreeMap<Name, NodeStatus>,
    node_statuses_by_subject: MultiMap<(Name, Name), Name>,
}

impl Rules {
    /// The sidecars.
    pub fn sidecars(&self) -> &BTreeMap<Name, SidecarRule> {
        &self.sidecars
    }

    /// The version of each sidecar that pods get.
    pub fn sidecars_in_force(&self) -> impl Iterator<Item = &Arc<Sidecar>> {
        self.sidecars.values().filter_map(SidecarRule::in_force)
    }

    /// The bindings.
    pub fn bindings(&self) -> &BTreeMap<Name, BindingRule> {
        &self.bindings
    }

    /// The valid bindings of a namespace, by name.
    pub fn bindings_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Binding>> {
        let rules = self.bindings.range(within(namespace));
        rules.filter_map(|(_, rule)| rule.spec.as_ref().ok())
    }

    /// The policies.
    pub fn policies(&self) -> &BTreeMap<Name, PolicyRule> {
        &self.policies
    }

    /// The version of each policy that pods get.
    pub fn policies_in_force(&self) -> &Arc<Policies> {
        &self.policies_in_force
    }

    /// The first policy in force that gives or allows this file.
    pub fn policy_naming(&self, file: &ProfileFile) -> Option<&str> {
        let mut policies = self.policies_in_force.iter();
        let policy = policies.find(|policy| policy.files().any(|own| own == file))?;
        Some(&policy.name)
    }

    /// The prerequisites.
    pub fn prerequisites(&self) -> &BTreeMap<Name, PrerequisiteRule> {
        &self.prerequisites
    }

    /// Whether some prerequisite asks for the devices of a DRA driver.
    pub fn need_slices(&self) -> bool {
        let mut versions = self
            .prerequisites
            .values()
            .flat_map(PrerequisiteRule::versions);
        versions.any(|version| version.needs_slices())
    }

    /// The recordings.
    pub fn recordings(&self) -> &BTreeMap<Name, RecordingRule> {
        &self.recordings
    }

    /// The namespaces.
    pub fn namespaces(&self) -> &BTreeMap<Name, Namespace> {
        &self.namespaces
    }

    /// The namespace with this name.
    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    /// Whether the namespace exists and has this label.
    pub fn namespace_has(&self, name: &str, label: &str) -> bool {
        let namespace = self.namespace(name);
        namespace.is_some_and(|namespace| namespace.labels.contains_key(label))
    }

    /// Where each DaemonSet's pods may go.
    pub fn daemon_sets(&self) -> &BTreeMap<Name, Placement> {
        &self.daemon_sets
    }

    /// One of the webhook configurations, if it exists.
    pub fn webhooks(&self, which: Configuration) -> Option<&Webhooks> {
        self.webhooks.get(&which)
    }

    /// The pull secret with this key, if Berth supplies any.
    pub fn secret(&self, key: &str) -> Option<&PullSecret> {
        self.secrets.get(key)
    }

    /// The settings objects of the Security Profiles Operator.
    pub fn spods(&self) -> &BTreeMap<Name, Spod> {
        &self.spods
    }

    /// Whether this admission policy exists, or this binding of one exists and denies.
    pub fn has_guard(&self, source: Source, name: &str) -> bool {
        self.guards.get(&source).any(|one| **one == *name)
    }

    /// The move from or to that operator which is under way. The validating webhooks are marked first and cleared last.
    pub fn current_move(&self) -> Option<berth_api::spo::Move> {
        berth_api::spo::Move::of(&self.webhooks(Configuration::ValidatingBuiltin)?.entries)
    }

    /// The ledger of repairs, if there is one.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref()
    }

    /// The traces.
    pub fn traces(&self) -> &BTreeMap<Name, Trace> {
        &self.traces
    }

    /// The traces of one recording.
    pub fn traces_of<'a>(&'a self, recording: &str) -> impl Iterator<Item = &'a Trace> + use<'a> {
        let names = self.traces_by_recording.get(recording);
        names.filter_map(|name| self.traces.get(name))
    }

    /// The node statuses that Berth has written.
    pub fn node_statuses(&self) -> &BTreeMap<Name, NodeStatus> {
        &self.node_statuses
    }

    /// Those that are about one profile and one node.
    pub fn node_statuses_about(&self, profile: &Name, node: &Name) -> Vec<&NodeStatus> {
        let subject = (profile.clone(), node.clone());
        let names = self.node_statuses_by_subject.get(&subject);
        names
            .filter_map(|name| self.node_statuses.get(name))
            .collect()
    }

    /// Works out [`Self::policies_in_force`] again.
    pub(crate) fn rank_policies(&mut self) {
        let in_force = self.policies.values().filter_map(PolicyRule::in_force);
        self.policies_in_force = Arc::new(in_force.cloned().collect());
    }

    pub(crate) fn traces_of_pod(&self, pod: &Name) -> impl Iterator<Item = &Name> {
        self.traces_by_pod.get(pod)
    }

    /// Gives the trace that was there.
    pub(crate) fn put_trace(&mut self, name: &Name, trace: Option<Trace>) -> Option<Trace> {
        let old = store(&mut self.traces, name, trace);
        for (trace, present) in [(old.as_ref(), false), (self.traces.get(name), true)] {
            if let Some(trace) = trace {
                self.traces_by_recording
                    .set(&trace.recording(), name, present);
                self.traces_by_pod.set(&trace.pod(), name, present);
            }
        }
        old
    }

    /// Gives the status that was there.
    pub(crate) fn put_node_status(
        &mut self,
        name: &Name,
        status: Option<NodeStatus>,
    ) -> Option<NodeStatus> {
        let old = store(&mut self.node_statuses, name, status);
        if let Some(old) = &old {
            self.node_statuses_by_subject.set(&old.about, name, false);
        }
        if let Some(new) = self.node_statuses.get(name) {
            self.node_statuses_by_subject.set(&new.about, name, true);
        }
        old
    }

    /// Drops what only a leader follows.
    pub(crate) fn keep_only_shared(&mut self) {
        let mut all = std::mem::take(self);
        all.webhooks
            .retain(|which, _| Source::shared().contains(&Source::Webhooks(*which)));
        *self = Self {
            webhooks: all.webhooks,
            sidecars: all.sidecars,
            bindings: all.bindings,
            policies: all.policies,
            policies_in_force: all.policies_in_force,
            prerequisites: all.prerequisites,
            namespaces: all.namespaces,
            daemon_sets: all.daemon_sets,
            ..Self::default()
        };
    }
}
