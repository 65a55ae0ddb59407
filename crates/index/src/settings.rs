//! What the administrator chose.

use std::collections::BTreeSet;

use berth_api::{names, node::closing_taint};
use berth_mutate::devices::Devices;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Taint;

use crate::profiles::Tenants;

/// The controller's flags, as far as decisions depend on them.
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
    /// Whether the images of sidecars may be changed in pods that run.
    pub in_place: bool,
    /// Whether the agents hold containers through NRI.
    pub nri: bool,
    /// The paths that the agents report on.
    pub host_paths: BTreeSet<String>,
    /// Whether a `SecurityProfileNodeStatus` is kept for each profile and node.
    pub mirror: bool,
    /// Whether recordings act.
    pub recording: bool,
    /// The other chart values that a `spod` is compared with. They configure nothing here.
    pub chart_values: serde_json::Value,
    /// What the admins of each namespace may do, if they may write profiles.
    pub tenants: Option<Tenants>,
    /// How often a base in a registry is looked up again. `None` means that none is pulled.
    pub base_refresh: Option<SignedDuration>,
    /// The key of the taint.
    pub taint_key: String,
    /// Its key on a node that had been open and is closed for lagging. `None` means the same.
    pub status_taint_key: Option<String>,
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
            in_place: false,
            nri: false,
            host_paths: BTreeSet::new(),
            mirror: false,
            recording: false,
            chart_values: serde_json::Value::Null,
            tenants: None,
            base_refresh: None,
            taint_key: names::DEFAULT_TAINT.into(),
            status_taint_key: None,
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
        closing_taint(&self.taint_key)
    }

    /// The key of the taint on a node that is closed for lagging.
    pub fn lagging_key(&self) -> &str {
        self.status_taint_key.as_ref().unwrap_or(&self.taint_key)
    }

    /// The key of Berth's own taint, and that for lagging nodes. They may be the same.
    pub fn taint_keys(&self) -> [&str; 2] {
        [&self.taint_key, self.lagging_key()]
    }

    /// The namespaces whose pods no rule touches.
    pub fn exempt(&self) -> impl Iterator<Item = &str> {
        let mut exempt = vec![self.namespace.as_str()];
        if !self.kube_system {
            exempt.push("kube-system");
        }
        exempt.into_iter()
    }

    /// Whether no rule touches the pods of this namespace.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        self.exempt().any(|exempt| exempt == namespace)
    }

    /// What the key of each of the controller's pods starts with.
    pub fn controller_pod_prefix(&self) -> String {
        format!("{}-", self.own(names::CONTROLLER))
    }

    /// The key of an object in Berth's namespace.
    pub fn own(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }
}
