//! Rules and pods in the namespace `shop`, as they would be saved from a cluster.

use berth_api::names;
use berth_testbed::objects::plain_pod;
use serde_json::{Value, json};

use crate::health::{healthy_with, object};

pub const BEFORE_THE_RULES: &str = "2026-01-01T00:00:00Z";
const WITH_THE_RULES: &str = "2026-02-01T00:00:00Z";
const AFTER_THE_RULES: &str = "2026-03-01T00:00:00Z";

pub fn with_ready(mut rule: Value, status: &str, reason: &str) -> Value {
    rule["metadata"]["generation"] = 1.into();
    rule["metadata"]["creationTimestamp"] = WITH_THE_RULES.into();
    rule["status"]["conditions"] = json!([{
        "type": "Ready", "status": status, "reason": reason, "message": format!("It is {reason}."),
        "observedGeneration": 1, "lastTransitionTime": WITH_THE_RULES,
    }]);
    rule
}

pub fn ready(rule: Value) -> Value {
    with_ready(rule, "True", "Available")
}

/// A pod whose one container, `probe`, has this security context.
pub fn pod_with(name: &str, context: &Value) -> Value {
    let mut pod = plain_pod(name);
    pod["metadata"]["namespace"] = "shop".into();
    pod["metadata"]["creationTimestamp"] = AFTER_THE_RULES.into();
    pod["spec"]["containers"][0]["securityContext"] = context.clone();
    pod
}

pub fn seccomp(type_: &str) -> Value {
    json!({"seccompProfile": {"type": type_}})
}

/// A healthy cluster with that namespace and these objects.
pub fn shop(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut namespace = object("v1", "Namespace", None, "shop");
    namespace["metadata"]["labels"] = json!({names::BINDING_LABEL: "true", "team": "shop"});
    healthy_with(objects.into_iter().chain([namespace]))
}
