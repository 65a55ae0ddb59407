//! The annotation that tells a rule's containers from the pod's own.
//!
//! Comparing them with the rule would not do: the API server adds defaults, and other webhooks rewrite images.

use berth_api::{
    Digest, names,
    sidecar::{Placement, SidecarSpec},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Draft, text};

/// What one version of a rule injects, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Marker {
    /// Covers what is injected, and not which pods are selected.
    pub digest: Digest,
    pub placement: Placement,
    pub order: i32,
    pub containers: Vec<String>,
    pub volumes: Vec<String>,
}

impl Marker {
    pub fn new(spec: &SidecarSpec, containers: &[(&str, Value)]) -> Self {
        let SidecarSpec {
            volumes,
            image_pull_secrets,
            annotations,
            labels,
            env,
            volume_mounts,
            placement,
            order,
            ..
        } = spec;
        let content = json!([
            containers,
            volumes,
            image_pull_secrets,
            annotations,
            labels,
            env,
            volume_mounts,
            placement,
            order
        ]);
        let name = |item: &Value| text(&item["name"]).to_owned();
        Self {
            digest: Digest::of([content.to_string()]),
            placement: *placement,
            order: *order,
            containers: containers
                .iter()
                .map(|(_, container)| name(container))
                .collect(),
            volumes: volumes.iter().map(name).collect(),
        }
    }

    pub fn read(draft: &Draft, rule: &str) -> Option<Self> {
        serde_json::from_str(draft.annotation(&format!("{}{rule}", names::SIDECAR_ANNOTATION))?)
            .ok()
    }

    /// Every rule's marker on the pod, by the rule's name.
    pub fn all(draft: &Draft) -> Vec<(String, Self)> {
        let annotations = draft.pod()["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        let read = |(key, value): (&String, &Value)| {
            Some((
                key.strip_prefix(names::SIDECAR_ANNOTATION)?.into(),
                serde_json::from_str(text(value)).ok()?,
            ))
        };
        annotations.filter_map(read).collect()
    }

    pub fn write(&self, draft: &mut Draft, rule: &str) {
        draft.annotate(
            &format!("{}{rule}", names::SIDECAR_ANNOTATION),
            &json!(self).to_string(),
        );
    }
}
