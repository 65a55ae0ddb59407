//! Putting a trace into its profile.

use berth_api::{Kind, Module, names};
use berth_index::{Index, rules::Trace};
use berth_mutate::text;
use berth_profile::{import::resource, learn};
use jiff::Timestamp;
use serde_json::Value;

use super::naming::{self, Names, OWNER, Stored, is_own_result, is_result_of, labels};
use crate::{effect::Event, text::a_few};

/// What becomes of a trace.
#[derive(Debug)]
pub struct Folded {
    /// The profile to store, if there is anything to put in it. It has a version if it replaces one.
    pub profile: Option<Value>,
    /// What to tell the recording.
    pub event: Option<Event>,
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

/// The profile that a trace adds to. An error says why it must not be written.
fn starting_point(
    index: &Index,
    trace: &Trace,
    (kind, name): (Kind, &str),
    stored: Option<Value>,
    under_usual_name: Option<Value>,
) -> Result<Value, String> {
    if let Some(stored) = stored {
        if is_own_result(&stored, trace) {
            return Ok(stored);
        }
        return Err(format!(
            "{kind} {name} exists and is not this recording's, so it is left alone. The result waits until it is deleted."
        ));
    }
    if let Some(why) = index.catalog().lack_of_room(&trace.spec.namespace) {
        return Err(format!(
            "A new {kind} has to wait for room: {why}. With mergeStrategy Containers, replicas share one profile."
        ));
    }
    let mut profile = resource(kind, name, &learn::blank(kind.module()));
    // A result that has to change its name keeps what earlier replicas added.
    if let Some(mut earlier) = under_usual_name {
        profile["spec"] = earlier["spec"].take();
        for key in [OWNER, names::INCOMPLETE_ANNOTATION] {
            if let Some(value) = earlier["metadata"]["annotations"][key].as_str() {
                profile["metadata"]["annotations"][key] = value.into();
            }
        }
    }
    Ok(profile)
}

/// Puts a trace into its result. An error says why that must not be stored.
pub fn fold(
    index: &Index,
    trace: &Trace,
    names: &Names,
    stored: Stored,
    now: Timestamp,
) -> Result<Folded, String> {
    let choice = naming::choose(index, trace, names, &stored, now)?;
    let (name, stored, under_usual_name) = if choice.is_qualified {
        let earlier = stored.usual.filter(|usual| is_result_of(usual, trace));
        (&names.qualified, stored.qualified, earlier)
    } else {
        (&names.usual, stored.usual, None)
    };
    let (module, kind, spec) = (names.module, names.module.kinds()[0], &trace.spec);
    let status = trace.status.clone().unwrap_or_default();
    let warning = |gap: &str| {
        let pod = &spec.pod;
        let message =
            format!("{kind} {name} may lack accesses of pod {pod}: {gap}. Record it again.");
        Event::warning("RecordingIncomplete", message)
    };
    let mut gap = gap_in(trace);
    if has_nothing_to_add(trace, module, stored.is_some()) {
        return Ok(Folded {
            profile: None,
            event: gap.as_deref().map(warning),
        });
    }

    let mut profile = starting_point(index, trace, (kind, name), stored, under_usual_name)?;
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
    // No ceiling can judge the other kinds, so a tenant's result of those waits for the cluster's admins.
    let needs_review = index.settings().tenants.is_some() && module != Module::Seccomp;
    if status.disable || needs_review {
        profile["spec"]["state"] = "Disabled".into();
    }

    let metadata = &mut profile["metadata"];
    for (key, value) in labels(trace) {
        metadata["labels"][key] = value.into();
    }
    metadata["annotations"][OWNER] = status.recording_uid.into();
    metadata["annotations"][names::RECORDED_IN_ANNOTATION] = spec.namespace.as_str().into();
    metadata["annotations"][names::NAMED_BECAUSE_ANNOTATION] = choice.because.into();
    let event = if let Some(gap) = gap {
        metadata["annotations"][names::INCOMPLETE_ANNOTATION] =
            format!("pod {}: {gap}", spec.pod).into();
        warning(&gap)
    } else {
        let message = format!("{kind} {name} has the accesses of pod {}.", spec.pod);
        Event::normal("ProfileCreated", message)
    };
    Ok(Folded {
        profile: Some(profile),
        event: Some(event),
    })
}
