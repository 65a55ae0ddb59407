//! Putting a trace into its profile.

use berth_api::{Kind, Module, names};
use berth_index::{Index, rules::Trace};
use berth_mutate::text;
use berth_profile::{import::resource, learn};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    difference,
    marks::{self, annotate, annotation},
    naming::{Names, Stored},
    place::{self, Place},
    users::Target,
};
use crate::{effect::Event, text::a_few};

/// What becomes of a trace.
#[derive(Debug, Default)]
pub struct Folded {
    /// The profile to store, if there is anything to put in it. It has a version if it replaces one.
    pub profile: Option<Value>,
    /// The stored profile whose spec that changes. Fresh reads have to confirm that nothing uses it.
    pub replaces: Option<Target>,
    /// What to tell the recording.
    pub events: Vec<Event>,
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

/// The result that has what the earlier replicas of this run did, if they are merged. It may be under another name.
fn result_of_earlier_replicas<'a>(
    trace: &Trace,
    names: &Names,
    stored: &'a Stored,
    place: &Place<'a>,
) -> Option<&'a Value> {
    if !trace.status.as_ref()?.merge {
        return None;
    }
    let all = names.all();
    let latest_first = all
        .iter()
        .rev()
        .filter_map(|name| stored.profiles.get(name));
    let mut candidates = place.stored.into_iter().chain(latest_first);
    candidates.find(|one| {
        marks::is_of_same_run(one, trace) && marks::has_recorded_spec(names.kind(), one)
    })
}

/// The spec of a result with the trace in it, and why it may lack accesses of the trace, if it may.
fn widened(
    index: &Index,
    trace: &Trace,
    kind: Kind,
    start: Option<&Value>,
) -> (Value, Option<String>) {
    let module = kind.module();
    let mut spec = start.map_or_else(|| learn::blank(module), |start| start["spec"].clone());
    let left_out = learn::widen(module, &mut spec, &trace.spec.accesses);
    let mut gap = gap_in(trace);
    if gap.is_none() && !left_out.is_empty() {
        gap = Some(format!(
            "a {kind} has no field for {}",
            a_few(left_out, ", ")
        ));
    }
    if module == Module::Seccomp {
        learn::cover_architectures(&mut spec, &trace.spec.architecture);
    }
    // No ceiling can judge the other kinds, so a tenant's result of those waits for the cluster's admins.
    let needs_review = index.settings().tenants.is_some() && module != Module::Seccomp;
    if needs_review || trace.status.as_ref().is_some_and(|status| status.disable) {
        spec["state"] = "Disabled".into();
    }
    (spec, gap)
}

fn gap_event(trace: &Trace, kind: Kind, name: &str, gap: &str) -> Event {
    let pod = &trace.spec.pod;
    let message = format!("{kind} {name} may lack accesses of pod {pod}: {gap}. Record it again.");
    Event::warning("RecordingIncomplete", message)
}

fn success_event(trace: &Trace, kind: Kind, name: &str) -> Event {
    let message = format!("{kind} {name} has the accesses of pod {}.", trace.spec.pod);
    Event::normal("ProfileCreated", message)
}

/// Notes on a result whose it is, why it has its name, and how it differs from the profile that it is beside.
fn mark(index: &Index, trace: &Trace, kind: Kind, place: &Place, profile: &mut Value) {
    for (key, value) in marks::labels(trace) {
        profile["metadata"]["labels"][key] = value.into();
    }
    let adopter = trace.status.as_ref().map(|status| &*status.recording_uid);
    let digest = marks::digest_of_spec(kind, profile);
    let beside = place.beside.map(|kept| text(&kept["metadata"]["name"]));
    let difference = (place.beside).map(|kept| difference::describe(index, kind, kept, profile));
    for (key, value) in [
        (names::RECORDED_BY_ANNOTATION, adopter.or(Some(""))),
        (names::RECORDED_IN_ANNOTATION, Some(&trace.spec.namespace)),
        (names::RECORDED_SPEC_ANNOTATION, digest.as_deref()),
        (names::NAMED_BECAUSE_ANNOTATION, Some(&place.because)),
        (names::BESIDE_ANNOTATION, beside),
        (names::DIFFERENCE_ANNOTATION, difference.as_deref()),
    ] {
        annotate(profile, key, value);
    }
}

/// Puts a trace into its result. An error says why that must not be stored.
pub fn fold(
    index: &Index,
    trace: &Trace,
    names: &Names,
    stored: &Stored,
    now: Timestamp,
) -> Result<Folded, String> {
    let place = place::choose(index, trace, names, stored, now)?;
    let (kind, name) = (names.kind(), place.target.name.as_str());
    if has_nothing_to_add(trace, names.module, place.stored.is_some()) {
        let event = gap_in(trace).map(|gap| gap_event(trace, kind, name, &gap));
        return Ok(Folded {
            events: event.into_iter().collect(),
            ..Folded::default()
        });
    }

    let earlier = result_of_earlier_replicas(trace, names, stored, &place);
    // What may be incomplete never takes the place of an earlier result.
    let start = earlier.or(place.stored.filter(|_| gap_in(trace).is_some()));
    let (spec, gap) = widened(index, trace, kind, start);
    let mut profile = (place.stored.cloned()).unwrap_or_else(|| resource(kind, name, &spec));
    profile["spec"] = spec;
    let digest = marks::digest_of_spec(kind, &profile);
    let has_same_spec = |other: &Value| marks::digest_of_spec(kind, other) == digest;

    // A replica that did nothing new is no reason for a second profile.
    if let (None, None, Some(earlier)) = (place.stored, &gap, earlier)
        && has_same_spec(earlier)
    {
        let name = text(&earlier["metadata"]["name"]);
        return Ok(Folded {
            events: vec![success_event(trace, kind, name)],
            ..Folded::default()
        });
    }
    if place.stored.is_none()
        && let Some(why) = index.catalog().lack_of_room(&trace.spec.namespace)
    {
        return Err(format!(
            "A new {kind} has to wait for room: {why}. With mergeStrategy Containers, replicas share one profile."
        ));
    }

    mark(index, trace, kind, &place, &mut profile);
    let own_gap = (gap.as_ref()).map(|gap| format!("pod {}: {gap}", trace.spec.pod));
    let earlier_gap = start.and_then(|start| annotation(start, names::INCOMPLETE_ANNOTATION));
    let any_gap = own_gap.as_deref().or(earlier_gap);
    annotate(&mut profile, names::INCOMPLETE_ANNOTATION, any_gap);

    let mut events = vec![match &gap {
        Some(gap) => gap_event(trace, kind, name, gap),
        None => success_event(trace, kind, name),
    }];
    if let Some(difference) = annotation(&profile, names::DIFFERENCE_ANNOTATION)
        && place.stored != Some(&profile)
    {
        let message = format!(
            "{} The result is {kind} {name}. {difference}",
            place.because
        );
        events.push(Event::normal("ProfileKept", message));
    }
    let changes_spec = place.stored.is_some_and(|stored| !has_same_spec(stored));
    Ok(Folded {
        profile: Some(profile),
        replaces: changes_spec.then_some(place.target),
        events,
    })
}
