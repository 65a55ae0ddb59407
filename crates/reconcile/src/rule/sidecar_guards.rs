//! The further webhook entries of a protected sidecar. Their conditions keep ordinary requests from waiting for Berth.

use berth_api::{names, selector::Selector, sidecar::Switch};
use berth_index::Index;
use berth_mutate::{reach::Reach, sidecar::Sidecar};
use serde_json::{Value, json};

use super::{
    entries::{self, IMAGES_CHANGE, LABELS_CHANGE, NOT_MIRROR, rule},
    sidecar_webhooks::{entry, is_of_its_system},
};

const ANNOTATIONS: &str = "object.metadata.?annotations.orValue({})";
const OLD_ANNOTATIONS: &str = "oldObject.metadata.?annotations.orValue({})";
const IS_RESIZE: &str = "request.?subResource.orValue('') == 'resize'";

/// For a new pod that comes with a marker. It is called once, and never again after other webhooks.
pub(super) fn for_copies(index: &Index, sidecar: &Sidecar) -> Value {
    let condition = format!(
        "{ANNOTATIONS}.exists(key, key.startsWith('{}')) && {}",
        names::SIDECAR_ANNOTATION,
        is_of_its_system(sidecar)
    );
    let mut entry = entry(index, sidecar, ("sidecar-copies", "copies"), &condition);
    entry["reinvocationPolicy"] = "Never".into();
    entry
}

/// The condition that an update adds, changes or removes an annotation for which `test` holds of `key` and `one[key]`.
fn annotations_change(test: &str) -> String {
    format!(
        "[[{ANNOTATIONS}, {OLD_ANNOTATIONS}]].exists(both, both.exists(one, one.exists(key, ({test}) && \
         both.exists(other, !(key in other) || other[key] != one[key]))))"
    )
}

/// For the updates of a pod that could alter the sidecar, or change whether the pod is selected. The controller's own
/// are held by the chart's policy.
pub(super) fn for_pod_edits(index: &Index, sidecar: &Sidecar) -> Value {
    let mut annotations = format!(
        "key.startsWith('{}') || key.startsWith('{}')",
        names::SIDECAR_ANNOTATION,
        names::RECEIPT_ANNOTATION
    );
    if sidecar.needs_pods_consent() {
        annotations = format!("{annotations} || one[key] in {}", json!(Switch::ON));
    }
    let mut changes = vec![
        IS_RESIZE.into(),
        IMAGES_CHANGE.into(),
        annotations_change(&annotations),
    ];
    if sidecar.needs_pods_consent() || sidecar.pods.tests() > 0 {
        changes.push(LABELS_CHANGE.into());
    }
    let condition = format!(
        "request.userInfo.username != 'system:serviceaccount:{}:{}' && {NOT_MIRROR} && ({})",
        index.settings().namespace,
        names::CONTROLLER,
        changes.join(" || ")
    );
    let mut entry = entry(index, sidecar, ("sidecar-edits", "pod-edit"), &condition);
    entry["rules"] = json!([rule("UPDATE", &["pods", "pods/status", "pods/resize"])]);
    entry
}

/// For the changes of a selected namespace's labels, if the rule reads any that can be changed.
pub(super) fn for_namespace_edits(index: &Index, sidecar: &Sidecar) -> Option<Value> {
    if !Reach::from(&sidecar.namespaces).reads_namespace_labels() {
        return None;
    }
    let (rules, condition) = entries::relabelling_without_right_to("sidecars");
    let mut entry = entry(
        index,
        sidecar,
        ("sidecar-namespaces", "namespace-edit"),
        &condition,
    );
    entry["rules"] = rules;
    // A namespace selector is tried on the new labels alone, and an object selector on the old ones too.
    entry["objectSelector"] = entry["namespaceSelector"].take();
    entry["namespaceSelector"] = json!(Selector::default());
    Some(entry)
}
