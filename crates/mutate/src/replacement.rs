//! Turning a stored pod back into one that can be submitted.

use serde_json::{Value, json};

use crate::{items, sidecar::without_sidecars};

/// What the owner of a pod would create in its place.
pub fn replacement(pod: &Value) -> Value {
    let mut spec = pod["spec"].as_object().cloned().unwrap_or_default();
    spec.retain(|key, _| !matches!(key.as_str(), "nodeName" | "ephemeralContainers"));
    let mut spec = Value::Object(spec);
    unmerge_all_label_keys(&mut spec);
    let metadata = json!({
        "generateName": "berth-replacement-",
        "labels": pod["metadata"]["labels"],
        "annotations": pod["metadata"]["annotations"],
    });
    without_sidecars(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

fn list_at<'a>(
    value: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = value.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

fn unmerge_all_label_keys(spec: &mut Value) {
    list_at(spec, "/topologySpreadConstraints").for_each(unmerge_label_keys);
    for kind in ["podAffinity", "podAntiAffinity"] {
        let required = format!("/affinity/{kind}/requiredDuringSchedulingIgnoredDuringExecution");
        list_at(spec, &required).for_each(unmerge_label_keys);
        let preferred = format!("/affinity/{kind}/preferredDuringSchedulingIgnoredDuringExecution");
        list_at(spec, &preferred)
            .filter_map(|weighted| weighted.get_mut("podAffinityTerm"))
            .for_each(unmerge_label_keys);
    }
}

/// As it creates a pod, the API server adds a test to a term's selector for each of the term's label keys. It refuses a
/// pod that comes with such a test already.
fn unmerge_label_keys(term: &mut Value) {
    let keys = [
        items(&term["matchLabelKeys"]),
        items(&term["mismatchLabelKeys"]),
    ]
    .concat();
    if let Some(Value::Array(tests)) = term.pointer_mut("/labelSelector/matchExpressions") {
        tests.retain(|test| !keys.contains(&test["key"]));
    }
}
