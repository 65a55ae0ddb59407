//! The annotation that tells a rule's containers from the pod's own, and says how to take the rule out of a copy.
//!
//! Replicas of two releases serve together during an upgrade, and each refuses a marker that it would write otherwise.
//! So a rule that an earlier release can read keeps its digest, and its marker keeps its bytes.

use berth_api::{
    Digest, names,
    sidecar::{Extension, Placement, SidecarSpec},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Draft, text};

const MAX_MARKERS: usize = 64;
const MAX_ITEMS: usize = 1024;

/// What one version of a rule injects, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Marker {
    /// Covers what is injected, and not which pods are selected.
    pub digest: Digest,
    pub placement: Placement,
    pub order: i32,
    pub containers: Vec<String>,
    pub volumes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefix: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<Extension>,
}

/// A container of the pod that came before a protected one could keep it from ever starting.
pub(super) fn placement(spec: &SidecarSpec) -> Placement {
    if spec.is_protected() {
        Placement::First
    } else {
        spec.placement
    }
}

/// The fields that fit the injection to each pod, as far as the rule has them.
pub(super) fn fittings(spec: &SidecarSpec) -> Vec<(&'static str, Value)> {
    let mut all = vec![
        ("extendEnv", json!(spec.extend_env)),
        ("wrap", json!(spec.wrap)),
        ("apps", json!(spec.apps)),
        ("fromApp", json!(spec.from_app)),
        ("sizing", json!(spec.sizing)),
    ];
    all.retain(|(_, value)| !value.is_null() && *value != json!([]));
    if spec.shares_processes() {
        all.push(("shareProcessNamespace", true.into()));
    }
    all
}

/// A digest of all that a rule with these containers injects.
pub(super) fn digest(spec: &SidecarSpec, containers: &[(&str, Value)]) -> Digest {
    let mut content = vec![
        json!(containers),
        json!(spec.volumes),
        json!(spec.image_pull_secrets),
        json!(spec.annotations),
        json!(spec.labels),
        json!(spec.env),
        json!(spec.volume_mounts),
        json!(placement(spec)),
        json!(spec.order),
    ];
    content.extend(fittings(spec).into_iter().map(|field| json!(field)));
    Digest::of([Value::Array(content).to_string()])
}

impl Marker {
    pub fn new(spec: &SidecarSpec, containers: &[(&str, Value)]) -> Self {
        let name = |item: &Value| text(&item["name"]).to_owned();
        let wrap = spec.wrap.as_ref();
        Self {
            digest: digest(spec, containers),
            placement: placement(spec),
            order: spec.order,
            containers: containers
                .iter()
                .map(|(_, container)| name(container))
                .collect(),
            volumes: spec.volumes.iter().map(name).collect(),
            prefix: wrap.map(|wrap| wrap.prefix.clone()).unwrap_or_default(),
            extensions: spec.extend_env.clone(),
        }
    }

    pub fn has_container(&self, name: &str) -> bool {
        self.containers.iter().any(|listed| listed == name)
    }

    pub fn has_volume(&self, name: &str) -> bool {
        self.volumes.iter().any(|listed| listed == name)
    }

    pub fn write(&self, draft: &mut Draft, rule: &str) {
        draft.annotate(
            &format!("{}{rule}", names::SIDECAR_ANNOTATION),
            &json!(self).to_string(),
        );
    }
}

/// The markers in a pod, each with the name of its rule. One that is malformed says nothing.
pub(super) struct Markers(Vec<(String, Marker)>);

impl Markers {
    pub fn of(pod: &Value) -> Self {
        let annotations = pod["metadata"]["annotations"].as_object();
        let read = |(key, value): (&String, &Value)| {
            Some((
                key.strip_prefix(names::SIDECAR_ANNOTATION)?.into(),
                serde_json::from_str(text(value)).ok()?,
            ))
        };
        Self(annotations.into_iter().flatten().filter_map(read).collect())
    }

    /// Fails if they say more than rules would. The pod's author can write them, and each is tried on every container.
    pub fn check_size(&self) -> Result<(), String> {
        let items = |(_, one): (&str, &Marker)| {
            one.containers.len() + one.volumes.len() + one.prefix.len() + one.extensions.len()
        };
        if self.0.len() <= MAX_MARKERS && self.iter().map(items).sum::<usize>() <= MAX_ITEMS {
            return Ok(());
        }
        Err(format!(
            "the pod has over {MAX_MARKERS} annotations under {}, or over {MAX_ITEMS} names in them; remove them from \
             metadata.annotations",
            names::SIDECAR_ANNOTATION
        ))
    }

    /// The marker of one rule in a pod, and those of the others.
    pub fn split(pod: &Value, rule: &str) -> (Option<Marker>, Self) {
        Self::of(pod).without(rule)
    }

    /// The same for markers that have been read.
    pub fn without(mut self, rule: &str) -> (Option<Marker>, Self) {
        let at = self.0.iter().position(|(name, _)| name == rule);
        (at.map(|at| self.0.remove(at).1), self)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Marker)> {
        self.0.iter().map(|(rule, marker)| (rule.as_str(), marker))
    }

    /// The rule that has injected a container.
    pub fn owner_of_container(&self, name: &str) -> Option<&str> {
        let found = self.iter().find(|(_, marker)| marker.has_container(name));
        found.map(|(rule, _)| rule)
    }

    /// The rule that has injected a volume.
    pub fn owner_of_volume(&self, name: &str) -> Option<&str> {
        let found = self.iter().find(|(_, marker)| marker.has_volume(name));
        found.map(|(rule, _)| rule)
    }
}
