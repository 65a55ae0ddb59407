//! The fields of a pod that only the comparison with a `Sidecar` needs. They are large, so they are kept apart from its
//! outline, and only for a pod that may have been injected.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Pod;
use crate::{names, nullable};

/// The API server gives each pod a volume of this name and a random end, which would make all replicas differ.
const TOKEN_VOLUME: &str = "kube-api-access-";

#[derive(Deserialize)]
struct Whole {
    spec: Details,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    share_process_namespace: Option<bool>,
    #[serde(default, deserialize_with = "nullable")]
    volumes: Vec<Value>,
    #[serde(default, deserialize_with = "nullable")]
    init_containers: Vec<Container>,
    #[serde(default, deserialize_with = "nullable")]
    containers: Vec<Container>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    #[serde(skip_serializing_if = "Value::is_null")]
    command: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    working_dir: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    env: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    env_from: Value,
    #[serde(deserialize_with = "nullable")]
    volume_mounts: Vec<Value>,
    #[serde(skip_serializing_if = "Value::is_null")]
    security_context: Value,
}

fn is_token(item: &Value) -> bool {
    let name = item["name"].as_str();
    name.is_some_and(|name| name.starts_with(TOKEN_VOLUME))
}

impl Pod {
    fn may_be_injected(&self) -> bool {
        let lists = [&self.spec.containers, &self.spec.init_containers];
        let mut keys = self.metadata.annotations.iter().flat_map(|all| all.keys());
        lists.into_iter().flatten().flatten().count() > 1
            || keys.any(|key| key.starts_with(names::SIDECAR_ANNOTATION))
    }

    /// The details as JSON, from the `json` that the pod was decoded from. `None` if it surely has no injection.
    pub fn details(&self, json: &str) -> Option<String> {
        if !self.may_be_injected() {
            return None;
        }
        let Whole { mut spec } = serde_json::from_str(json).ok()?;
        spec.volumes.retain(|volume| !is_token(volume));
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            container.volume_mounts.retain(|mount| !is_token(mount));
        }
        Some(json!(spec).to_string())
    }
}

/// Puts a pod's details back into its outline.
pub fn add_details(outline: &mut Value, details: &str) {
    let details: Map<String, Value> = serde_json::from_str(details).unwrap_or_default();
    for (key, value) in details {
        let kept = &mut outline["spec"][&key];
        match (kept, value) {
            (Value::Array(containers), Value::Array(more)) => {
                for (container, more) in containers.iter_mut().zip(more) {
                    if let (Value::Object(container), Value::Object(more)) = (container, more) {
                        container.extend(more);
                    }
                }
            }
            (absent, value) => *absent = value,
        }
    }
}
