use std::{collections::BTreeMap, sync::Arc};

use berth_api::{ProfileFile, names};
use berth_shape::binding::Binding;
use jiff::SignedDuration;

use crate::{
    Catalog,
    facts::{Agent, Node, Pod, Published, Report},
    rules::facts::{BindingRule, Namespace, PullSecret, SidecarRule, Webhooks, Workload},
};

/// What the administrator chose.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags")]
pub struct Settings {
    /// The namespace that Berth is installed in.
    pub namespace: String,
    /// Whether rules act in `kube-system`.
    pub kube_system: bool,
    /// Whether Berth may read and write pull secrets.
    pub supply_pull_secrets: bool,
    /// The key of the taint.
    pub taint_key: String,
    /// Whether nodes are closed at all.
    pub taint: bool,
    /// Whether pods are gated at all.
    pub gate: bool,
    /// How long a node may lag before it is closed.
    pub lag_grace: SignedDuration,
    /// How long a node, or a DaemonSet's pod, is held at most. `None` means for ever.
    pub max_hold: Option<SignedDuration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: "berth".into(),
            kube_system: false,
            supply_pull_secrets: false,
            taint_key: names::DEFAULT_TAINT.into(),
            taint: true,
            gate: true,
            lag_grace: SignedDuration::from_secs(10),
            max_hold: Some(SignedDuration::from_mins(5)),
        }
    }
}

impl Settings {
    /// The namespaces whose pods no rule touches.
    pub fn exempt(&self) -> impl Iterator<Item = &str> {
        [self.namespace.as_str()].into_iter().chain((!self.kube_system).then_some("kube-system"))
    }
}

/// The cluster as the watches last showed it. Each map is keyed like [`crate::facts::Identity::key`].
#[derive(Clone, Debug, Default)]
pub struct World {
    /// What the administrator chose.
    pub settings: Settings,
    /// The profiles, resolved.
    pub catalog: Catalog,
    /// What the agents are asked to install.
    pub published: BTreeMap<String, Published>,
    /// The nodes.
    pub nodes: BTreeMap<String, Node>,
    /// What the agents say.
    pub reports: BTreeMap<String, Report>,
    /// The pods that concern Berth. Only the leader fills this in.
    pub pods: BTreeMap<String, Pod>,
    /// The agent's DaemonSet, if it exists.
    pub agent: Option<Agent>,
    /// The sidecars.
    pub sidecars: BTreeMap<String, SidecarRule>,
    /// The bindings.
    pub bindings: BTreeMap<String, BindingRule>,
    /// The namespaces.
    pub namespaces: BTreeMap<String, Namespace>,
    /// All live pods. Only the leader fills in this and the following.
    pub workloads: BTreeMap<String, Workload>,
    /// The sidecars' mutating webhooks.
    pub mutating: BTreeMap<String, Webhooks>,
    /// Their validating twins.
    pub validating: BTreeMap<String, Webhooks>,
    /// The pull secrets, if Berth supplies them.
    pub secrets: BTreeMap<String, PullSecret>,
}

impl World {
    /// Drops what only a leader follows.
    pub fn stand_down(&mut self) {
        self.pods.clear();
        self.workloads.clear();
        self.secrets.clear();
    }

    /// The valid bindings of a namespace, by name.
    pub fn bindings_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Binding>> {
        // `0` is the character after `/`.
        let within = self.bindings.range(format!("{namespace}/")..format!("{namespace}0"));
        within.filter_map(|(_, rule)| rule.spec.as_ref().ok())
    }

    /// The version of `file` that the agents are asked to install.
    pub fn published(&self, file: &ProfileFile) -> Option<&Published> {
        self.published.get(&file.resolved_name()).filter(|published| published.file.is_some())
    }

    /// Whether a node that registers now would get an agent, and so should start closed if there is any profile.
    pub fn would_close(&self, node: &Node) -> bool {
        self.settings.taint && self.selects(node)
    }

    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.agent
            .as_ref()
            .is_some_and(|agent| crate::placement::fits(&agent.placement, node, &self.settings.taint_key))
    }
}
