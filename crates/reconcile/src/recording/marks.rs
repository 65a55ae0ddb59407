//! What a recording notes on its result, and what those notes tell of a stored profile later.

use berth_api::{Digest, Kind, names};
use berth_index::rules::Trace;
use berth_mutate::items;
use berth_profile::Spec;
use serde_json::{Value, json};

pub(super) fn annotation<'a>(profile: &'a Value, key: &str) -> Option<&'a str> {
    profile["metadata"]["annotations"][key].as_str()
}

/// Sets an annotation, or removes it.
pub(super) fn annotate(profile: &mut Value, key: &str, value: Option<&str>) {
    let annotations = &mut profile["metadata"]["annotations"];
    if let Some(value) = value {
        annotations[key] = value.into();
    } else if let Some(annotations) = annotations.as_object_mut() {
        annotations.remove(key);
    }
}

/// The labels that tell which container of which recording a result is of.
pub(super) fn labels(trace: &Trace) -> impl Iterator<Item = (&'static str, &str)> {
    let spec = &trace.spec;
    let values = [&spec.recording, &spec.namespace, &spec.container];
    names::RESULT_LABELS
        .into_iter()
        .zip(values.map(String::as_str))
}

pub(super) fn is_a_result(profile: &Value) -> bool {
    annotation(profile, names::RECORDED_BY_ANNOTATION).is_some()
}

/// Whether a recording of the trace's name made this profile, for the trace's container.
pub(super) fn is_result_of(profile: &Value, trace: &Trace) -> bool {
    let has_label = |(key, value): (&str, &str)| profile["metadata"]["labels"][key] == value;
    is_a_result(profile) && labels(trace).all(has_label)
}

/// The same, and it has not been shared since.
pub(super) fn is_own_result(profile: &Value, trace: &Trace) -> bool {
    let home = annotation(profile, names::RECORDED_IN_ANNOTATION);
    is_result_of(profile, trace) && home == Some(&trace.spec.namespace)
}

/// Whether the very recording that adopted the trace made it, and not an earlier one of that name.
pub(super) fn is_of_same_run(profile: &Value, trace: &Trace) -> bool {
    let adopter = trace.status.as_ref().map(|status| &*status.recording_uid);
    is_result_of(profile, trace) && annotation(profile, names::RECORDED_BY_ANNOTATION) == adopter
}

/// The same before and after the API server has filled in a spec's defaults.
pub(super) fn digest_of_spec(kind: Kind, profile: &Value) -> Option<String> {
    let mut spec = match Spec::read(kind, &profile["spec"]).ok()? {
        Spec::Seccomp(spec) => json!(spec),
        Spec::AppArmor(spec) => json!(spec),
        Spec::Selinux(spec) => json!(spec),
        Spec::RawSelinux(spec) => json!(spec),
    };
    spec.sort_all_objects();
    Some(Digest::of([spec.to_string()]).to_string())
}

/// Whether the spec is still the one that a recording wrote.
pub(super) fn has_recorded_spec(kind: Kind, profile: &Value) -> bool {
    let recorded = annotation(profile, names::RECORDED_SPEC_ANNOTATION);
    recorded.is_some() && recorded == digest_of_spec(kind, profile).as_deref()
}

/// Whether someone has applied a manifest over the profile, even one that changed nothing.
pub(super) fn is_applied(profile: &Value) -> bool {
    let is_anothers_spec = |entry: &Value| entry["manager"] != names::MANAGER && owns_spec(entry);
    annotation(profile, names::LAST_APPLIED_ANNOTATION).is_some()
        || managed_fields(profile).iter().any(is_anothers_spec)
}

/// The JSON patch by which Berth gives up its hold on a result's spec, if it has one. Server-side apply refuses to
/// change a field that another manager has written, so each edit from Git would conflict with the recording.
pub fn release_of_spec(profile: &Value) -> Option<Value> {
    let is_berths_spec = |entry: &Value| entry["manager"] == names::MANAGER && owns_spec(entry);
    let position = managed_fields(profile).iter().position(is_berths_spec)?;
    let entry = format!("/metadata/managedFields/{position}");
    Some(json!([
        {"op": "test", "path": format!("{entry}/manager"), "value": names::MANAGER},
        {"op": "remove", "path": format!("{entry}/fieldsV1/f:spec")},
    ]))
}

fn managed_fields(profile: &Value) -> &[Value] {
    items(&profile["metadata"]["managedFields"])
}

fn owns_spec(entry: &Value) -> bool {
    entry["fieldsV1"]["f:spec"].is_object()
}
