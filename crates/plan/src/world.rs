use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_api::{ProfileFile, names, node::TAINT_EFFECT, pod::Placement};
use berth_mutate::{binding::Binding, devices::Devices};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Taint;

use crate::{
    Catalog,
    facts::{Agent, Node, Pod, Published, Report},
    prerequisites::PrerequisiteRule,
    repair::Ledger,
    rules::facts::{BindingRule, Namespace, PullSecret, SidecarRule, Webhooks, Workload},
    rules::spo::Plain,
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
    /// The device mutations that are on.
    pub devices: Devices,
    /// Whether missed pods are evicted at all.
    pub evict: bool,
    /// Whether a pod that missed a device mutation is evicted even if it is Ready.
    pub evict_ready: bool,
    /// The paths that the agents report on.
    pub host_paths: BTreeSet<String>,
    /// Whether a `SecurityProfileNodeStatus` is kept for each profile and node.
    pub mirror: bool,
    /// Whether recordings act.
    pub recording: bool,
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
            devices: Devices::default(),
            evict: true,
            evict_ready: false,
            host_paths: BTreeSet::new(),
            mirror: false,
            recording: false,
            taint_key: names::DEFAULT_TAINT.into(),
            taint: true,
            gate: true,
            lag_grace: SignedDuration::from_secs(10),
            max_hold: Some(SignedDuration::from_mins(5)),
        }
    }
}

impl Settings {
    /// Berth's own taint.
    pub fn own_taint(&self) -> Taint {
        Taint {
            key: self.taint_key.clone(),
            effect: TAINT_EFFECT.into(),
            ..Taint::default()
        }
    }

    /// The namespaces whose pods no rule touches.
    pub fn exempt(&self) -> impl Iterator<Item = &str> {
        [self.namespace.as_str()]
            .into_iter()
            .chain((!self.kube_system).then_some("kube-system"))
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
    /// The prerequisites.
    pub prerequisites: BTreeMap<String, PrerequisiteRule>,
    /// Where each DaemonSet's pods may go.
    pub daemon_sets: BTreeMap<String, Placement>,
    /// The pods that have not finished. Only the leader fills in this and the following.
    pub workloads: BTreeMap<String, Workload>,
    /// The sidecars' mutating webhooks.
    pub mutating: BTreeMap<String, Webhooks>,
    /// Their validating twins.
    pub validating: BTreeMap<String, Webhooks>,
    /// The pull secrets, if Berth supplies them.
    pub secrets: BTreeMap<String, PullSecret>,
    /// The pods with a device that have failed.
    pub failed: BTreeMap<String, Workload>,
    /// The CSI drivers of each node.
    pub csi_drivers: BTreeMap<String, Vec<String>>,
    /// The settings objects of the Security Profiles Operator.
    pub daemons: BTreeMap<String, Plain>,
    /// The node statuses that Berth has written.
    pub node_statuses: BTreeMap<String, Plain>,
    /// The recordings.
    pub recordings: BTreeMap<String, crate::recording::RecordingRule>,
    /// What recorded containers have done.
    pub traces: BTreeMap<String, berth_api::recording::Trace>,
    /// The ledger of repairs, if there is one.
    pub ledger: BTreeMap<String, Ledger>,
}

impl World {
    /// Drops what only a leader follows.
    pub fn stand_down(&mut self) {
        self.pods.clear();
        self.workloads.clear();
        self.secrets.clear();
        self.failed.clear();
        self.traces.clear();
    }

    /// The node's report, if it is about this Node and this boot.
    pub fn report_on(&self, node: &Node) -> Option<&Report> {
        self.reports
            .get(&node.id.key)
            .filter(|report| report.node_uid == node.id.uid && report.boot_id == node.boot_id)
    }

    /// The valid bindings of a namespace, by name.
    pub fn bindings_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Binding>> {
        // `0` is the character after `/`.
        let within = self
            .bindings
            .range(format!("{namespace}/")..format!("{namespace}0"));
        within.filter_map(|(_, rule)| rule.spec.as_ref().ok())
    }

    /// The version of `file` that the agents are asked to install.
    pub fn published(&self, file: &ProfileFile) -> Option<&Published> {
        self.published
            .get(&file.resolved_name())
            .filter(|published| published.file.is_some())
    }

    /// Whether a node that registers now would get an agent, and so should start closed if there is any profile.
    pub fn would_close(&self, node: &Node) -> bool {
        self.settings.taint && self.selects(node)
    }

    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.agent.as_ref().is_some_and(|agent| {
            crate::placement::fits(&agent.placement, node, &self.settings.taint_key)
        })
    }
}
