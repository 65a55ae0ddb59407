//! Putting a trace into its profile.

use berth_api::{Module, names};
use berth_index::rules::Trace;
use berth_mutate::text;
use berth_profile::{import::resource, learn};
use serde_json::Value;

use crate::{effect::Event, text::a_few};

const OWNER: &str = "berth.operator/recorded-by";

/// The module and the name of the profile that a trace goes into.
pub fn destination(trace: &Trace) -> (Module, String) {
    let spec = &trace.spec;
    let merges = trace.status.as_ref().is_some_and(|status| status.merge);
    let mut name = format!("{}-{}", spec.recording, spec.container);
    if !merges && !spec.replica.is_empty() {
        name = format!("{name}-{}", spec.replica);
    }
    (
        Module::of_word(&spec.module).unwrap_or(Module::Seccomp),
        name,
    )
}

fn labels(trace: &Trace) -> [(&'static str, &str); 3] {
    let spec = &trace.spec;
    [
        ("spo.x-k8s.io/recording-id", &spec.recording),
        ("spo.x-k8s.io/recording-namespace", &spec.namespace),
        ("spo.x-k8s.io/container-id", &spec.container),
    ]
}

fn is_result_of(profile: &Value, trace: &Trace) -> bool {
    let metadata = &profile["metadata"];
    let mut labels = labels(trace).into_iter();
    metadata["annotations"][OWNER].is_string()
        && labels.all(|(key, value)| metadata["labels"][key] == value)
}

/// Why the trace may lack accesses, if it may.
fn gap_in(trace: &Trace) -> Option<String> {
    match &trace.spec.incomplete {
        Some(gap) => Some(gap.clone()),
        None if trace.spec.finished => None,
        None => Some("its node's agent did not see the pod end".into()),
    }
}

/// A container that never started has nothing to add. With SELinux, one that needs no more than the template has. A gap
/// is worth marking in a result that exists.
fn has_nothing_to_add(trace: &Trace, module: Module, has_result: bool) -> bool {
    if !trace.spec.accesses.is_empty() {
        return false;
    }
    match gap_in(trace) {
        Some(_) => !has_result,
        None => module != Module::Selinux,
    }
}

/// The profile to store, if there is anything to put in it, and what to tell. An error says why it must not be stored.
pub fn fold(
    trace: &Trace,
    stored: Option<Value>,
) -> Result<(Option<Value>, Option<Event>), String> {
    let (module, name) = destination(trace);
    let (kind, spec) = (module.kinds()[0], &trace.spec);
    let status = trace.status.clone().unwrap_or_default();
    let warning = |gap: &str| {
        let pod = &spec.pod;
        let message =
            format!("{kind} {name} may lack accesses of pod {pod}: {gap}. Record it again.");
        Event::warning("RecordingIncomplete", message)
    };
    let mut gap = gap_in(trace);
    if has_nothing_to_add(trace, module, stored.is_some()) {
        return Ok((None, gap.as_deref().map(warning)));
    }
    if stored
        .as_ref()
        .is_some_and(|profile| !is_result_of(profile, trace))
    {
        return Err(format!(
            "{kind} {name} exists and is not this recording's, so it is left alone. The result waits until it is deleted."
        ));
    }

    let mut profile = stored.unwrap_or_else(|| resource(kind, &name, &learn::blank(module)));
    let is_same_run = text(&profile["metadata"]["annotations"][OWNER]) == status.recording_uid;
    let adds_to_result = status.merge && is_same_run;
    // What may be incomplete never takes the place of an earlier result.
    if gap.is_none() && !adds_to_result {
        profile["spec"] = learn::blank(module);
        if let Some(annotations) = profile["metadata"]["annotations"].as_object_mut() {
            annotations.remove(names::INCOMPLETE_ANNOTATION);
        }
    }
    let left_out = learn::widen(module, &mut profile["spec"], &spec.accesses);
    if gap.is_none() && !left_out.is_empty() {
        gap = Some(format!(
            "a {kind} has no field for {}",
            a_few(left_out, ", ")
        ));
    }
    if module == Module::Seccomp {
        learn::include(&mut profile["spec"], &["architectures"], &spec.architecture);
    }
    if status.disable {
        profile["spec"]["state"] = "Disabled".into();
    }

    let metadata = &mut profile["metadata"];
    for (key, value) in labels(trace) {
        metadata["labels"][key] = value.into();
    }
    metadata["annotations"][OWNER] = status.recording_uid.into();
    let event = if let Some(gap) = gap {
        metadata["annotations"][names::INCOMPLETE_ANNOTATION] =
            format!("pod {}: {gap}", spec.pod).into();
        warning(&gap)
    } else {
        let message = format!("{kind} {name} has the accesses of pod {}.", spec.pod);
        Event::normal("ProfileCreated", message)
    };
    Ok((Some(profile), Some(event)))
}
