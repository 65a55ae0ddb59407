//! The objects that users and kubelets make.

use berth_api::names;
use berth_mutate::{items, text};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The namespace that has bindings turned on.
pub const BOUND_NAMESPACE: &str = "bound";
/// The label that the sidecar selects pods by.
pub const SIDECAR_LABEL: &str = "ship-logs";
/// The label that the prerequisite selects nodes by.
pub const SENSOR_LABEL: &str = "sensor";
/// The node condition that it asks for.
pub const SENSOR_CONDITION: &str = "SensorReady";
/// Its taint.
pub const SENSOR_TAINT: &str = "example.com/sensor";

/// The name of a profile's `ResolvedProfile`.
pub fn resolved_name(profile: &str) -> String {
    format!("seccomp.{profile}")
}

/// The spec of a seccomp profile. It carries the edit's serial number as an errno, so that a file shows how new it is.
pub fn profile_spec(edit: u64, base: Option<&str>) -> Value {
    let syscall = if base.is_some() { "rmdir" } else { "mkdir" };
    let mut spec = json!({
        "defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [{"names": [syscall], "action": "SCMP_ACT_ERRNO", "errnoRet": edit}],
    });
    if let Some(base) = base {
        spec["baseProfileName"] = base.into();
    }
    spec
}

/// The serial number of the latest edit in a spec or a file.
pub fn latest_edit(profile: &Value) -> u64 {
    let rules = items(&profile["syscalls"]).iter();
    rules
        .filter_map(|rule| rule["errnoRet"].as_u64())
        .max()
        .unwrap_or_default()
}

/// An object with a name and a spec.
pub fn named(name: &str, spec: &Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

/// A pod, which names a profile if one is given.
pub fn pod(name: &str, profile: Option<&str>) -> Value {
    let mut pod = named(
        name,
        &json!({"containers": [{"name": "app", "image": "busybox"}]}),
    );
    if let Some(profile) = profile {
        let path = format!("operator/{profile}.json");
        pod["spec"]["securityContext"] =
            json!({"seccompProfile": {"type": "Localhost", "localhostProfile": path}});
    }
    pod
}

/// The pod that a DaemonSet makes for one node.
pub fn daemon_pod(name: &str, profile: &str, node: &str) -> Value {
    let mut pod = pod(name, Some(profile));
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemon", "uid": "daemon", "controller": true},
    ]);
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    pod["spec"]["affinity"] = json!({
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}},
    });
    pod
}

/// Makes a pod one of a ReplicaSet's.
pub fn adopt(pod: &mut Value) {
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true},
    ]);
}

/// The node of a DaemonSet's pod.
pub fn only_node(pod: &Value) -> Option<&str> {
    let required =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str()
}

/// The profile that a pod names, for itself or for its first container.
pub fn profile_of(pod: &Value) -> Option<&str> {
    let holders = [&pod["spec"]["containers"][0], &pod["spec"]];
    let path = holders.into_iter().find_map(|holder| {
        holder["securityContext"]["seccompProfile"]["localhostProfile"].as_str()
    })?;
    path.strip_prefix("operator/")?.strip_suffix(".json")
}

/// Whether a pod has Berth's gate.
pub fn is_gated(pod: &Value) -> bool {
    let gates = items(&pod["spec"]["schedulingGates"]);
    gates.iter().any(|gate| gate["name"] == names::GATE)
}

/// A node as its kubelet registers it.
pub fn node(name: &str, boot_id: &str, now: Timestamp) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {},
        "status": {"nodeInfo": {"bootID": boot_id}, "conditions": [condition("Ready", "True", now)]},
    })
}

/// A node's condition.
pub fn condition(type_: &str, status: &str, now: Timestamp) -> Value {
    json!({"type": type_, "status": status, "lastTransitionTime": now, "lastHeartbeatTime": now})
}

/// The condition of this type in an object's status; null if there is none.
pub fn condition_of<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions
        .find(|one| one["type"] == type_)
        .unwrap_or(&Value::Null)
}

/// Whether a profile or a rule says that its present generation is Ready.
pub fn is_ready(object: &Value) -> bool {
    let ready = condition_of(object, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == object["metadata"]["generation"]
}

/// Whether a node has a taint with this key.
pub fn has_taint(node: &Value, key: &str) -> bool {
    items(&node["spec"]["taints"])
        .iter()
        .any(|taint| taint["key"] == key)
}

/// Whether a node has Berth's taint.
pub fn is_closed(node: &Value) -> bool {
    has_taint(node, names::DEFAULT_TAINT)
}

/// The hold that is recorded on a node.
pub fn hold_of(node: &Value) -> Option<berth_api::node::Hold> {
    serde_json::from_str(text(
        &node["metadata"]["annotations"][names::HOLD_ANNOTATION],
    ))
    .ok()
}

/// The spec of a binding for every image.
pub fn binding_spec(profile: &str) -> Value {
    json!({"profileRef": {"kind": "SeccompProfile", "name": profile}, "image": "*"})
}

/// The spec of a policy for the namespace that has bindings too.
pub fn policy_spec(profile: &str) -> Value {
    json!({
        "namespaceSelector": {"matchLabels": {berth_api::names::BINDING_LABEL: "true"}},
        "profileRef": {"kind": "SeccompProfile", "name": profile},
    })
}

/// The spec of a sidecar. With an even `edit`, it has the pods that it missed evicted.
pub fn sidecar_spec(edit: u64) -> Value {
    // The checks know of one profile for each pod, so no policy may give the sidecar a second.
    let own_profile = json!({"seccompProfile": {"type": "Unconfined"}});
    json!({
        "podSelector": {"matchLabels": {SIDECAR_LABEL: "true"}},
        "evictMissed": edit.is_multiple_of(2),
        "containers": [{"name": "shipper", "image": format!("shipper:{edit}"), "securityContext": own_profile}],
    })
}

/// The spec of a prerequisite.
pub fn prerequisite_spec() -> Value {
    json!({
        "nodeSelector": {"matchLabels": {SENSOR_LABEL: "true"}},
        "allOf": [{"condition": {"type": SENSOR_CONDITION, "status": "True", "maxHeartbeatAge": "never"}}],
        "taint": {"key": SENSOR_TAINT, "effect": "NoSchedule"},
        "hold": "Continuous",
    })
}
