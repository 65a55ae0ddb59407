//! What becomes of recordings and of their traces.

use std::collections::BTreeSet;

use berth_api::{
    Condition, Module, names,
    recording::{Method, Trace, TraceStatus},
};
use berth_mutate::{recording::Recording, text};
use berth_profile::{import::resource, learn};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Notice, World, a_few, condition::Finding, facts::Identity, rules::facts::Rule,
    usage::MAX_LISTED,
};

/// A `ProfileRecording`.
pub type RecordingRule = Rule<Recording, Value>;

const OWNER: &str = "berth.operator/recorded-by";

/// One thing to do. None depends on another.
#[derive(Debug)]
pub enum Step {
    /// Create the profile that recorded containers run under.
    Open(Method),
    /// Delete it. Its finalizer keeps it for the pods that still use it.
    Close(Method, Identity),
    /// Set a recording's status.
    Status(Identity, Value),
    /// Set a trace's status.
    Adopt(Identity, TraceStatus),
    /// Put a trace into its profile, and delete it.
    Finish(Box<Trace>),
    /// Delete a trace that no recording asks for.
    Discard(Identity),
}

fn recording_key(trace: &Trace) -> String {
    format!("{}/{}", trace.spec.namespace, trace.spec.recording)
}

/// Whether the trace's pod has ended or gone.
pub fn is_over(world: &World, trace: &Trace) -> bool {
    let pod = world
        .workloads
        .get(&format!("{}/{}", trace.spec.namespace, trace.spec.pod));
    pod.is_none_or(|pod| pod.id.uid != trace.spec.pod_uid)
}

/// Whether the recording that a trace was adopted by still exists.
pub fn is_awaited(world: &World, trace: &Trace) -> bool {
    let uid = trace.status.as_ref().map(|status| &status.recording_uid);
    world
        .recordings
        .get(&recording_key(trace))
        .is_some_and(|rule| Some(&rule.id.uid) == uid)
}

/// The next steps. `overdue` says whether a trace's pod has been over for so long that its agent must be gone.
pub fn plan(world: &World, overdue: impl Fn(&str) -> bool, now: Timestamp) -> Vec<Step> {
    let mut steps = Vec::new();
    for method in Method::ALL
        .into_iter()
        .filter(|method| world.catalog.policy().is_on(method.kind().module()))
    {
        let needs = |rule: &RecordingRule| {
            rule.spec.as_ref().is_ok_and(|spec| spec.method == method) && is_on(world, rule)
        };
        let wanted = world.recordings.values().any(needs);
        match world
            .catalog
            .get(&method.kind().key(method.profile()))
            .map(|entry| &entry.profile)
        {
            None if wanted => steps.push(Step::Open(method)),
            Some(profile) if !wanted && profile.deleted.is_none() => {
                steps.push(Step::Close(method, profile.id.clone()));
            }
            _ => {}
        }
    }
    steps.extend(
        world
            .recordings
            .values()
            .filter_map(|rule| status(world, rule, now)),
    );
    for (name, trace) in &world.traces {
        let asked = world
            .recordings
            .get(&recording_key(trace))
            .and_then(|rule| {
                let recording = rule
                    .spec
                    .as_ref()
                    .ok()
                    .filter(|one| one.method.kind().module().word() == trace.spec.module)?;
                let disable = recording.spec.disable_profile_after_recording;
                Some(TraceStatus {
                    recording_uid: rule.id.uid.clone(),
                    merge: recording.merges(),
                    disable,
                    problem: None,
                })
            });
        steps.extend(match (&trace.status, asked) {
            (Some(_), _) => (trace.spec.finished || overdue(name))
                .then(|| Step::Finish(Box::new(trace.clone()))),
            (None, Some(status)) => Some(Step::Adopt(Identity::from(&trace.metadata), status)),
            (None, None) => overdue(name).then(|| Step::Discard(Identity::from(&trace.metadata))),
        });
    }
    steps
}

/// Whether the recording's namespace has opted in.
fn is_on(world: &World, rule: &RecordingRule) -> bool {
    let namespace = rule
        .id
        .split()
        .0
        .and_then(|name| world.namespaces.get(name));
    namespace.is_some_and(|namespace| namespace.labels.contains_key(names::RECORDING_LABEL))
}

fn readiness(world: &World, rule: &RecordingRule, method: Method) -> Finding {
    let (namespace, kind) = (rule.id.split().0.unwrap_or_default(), method.kind());
    let profile = world.catalog.get(&kind.key(method.profile()));
    if !world.catalog.policy().is_on(kind.module()) {
        Finding::no(
            "ModuleOff",
            format!("Turn on the chart value {}.enabled.", kind.module().word()),
        )
    } else if world.settings.exempt().any(|exempt| exempt == namespace) {
        Finding::no(
            "NamespaceExempt",
            "No rule acts in this namespace. Record in another.",
        )
    } else if !is_on(world, rule) {
        Finding::no(
            "NamespaceOff",
            format!("Give the namespace the label {}.", names::RECORDING_LABEL),
        )
    } else if profile.is_some_and(|entry| entry.profile.status.holds(Condition::READY)) {
        Finding::yes(
            "Available",
            "Selected pods are recorded from their creation.",
        )
    } else {
        Finding::no(
            "RecorderStarting",
            format!(
                "Selected pods wait for {kind} {}; see its status.",
                method.profile()
            ),
        )
    }
}

fn status(world: &World, rule: &RecordingRule, now: Timestamp) -> Option<Step> {
    let traces = || {
        world
            .traces
            .values()
            .filter(|trace| recording_key(trace) == rule.id.key)
    };
    let finding = match (
        &rule.spec,
        traces().find_map(|trace| trace.status.as_ref()?.problem.as_ref()),
    ) {
        (Err(fault), _) => Finding::no("Invalid", fault),
        (Ok(_), Some(problem)) => Finding::no("CannotCreateProfile", problem),
        (Ok(recording), None) => readiness(world, rule, recording.method),
    };
    let pods: BTreeSet<&String> = traces()
        .filter(|trace| !trace.spec.finished)
        .map(|trace| &trace.spec.pod)
        .collect();
    let old: Vec<Condition> =
        serde_json::from_value(rule.status["conditions"].clone()).unwrap_or_default();
    let ready = finding.condition(Condition::READY, &old, rule.generation, now);
    let status = json!({"activeWorkloads": pods.into_iter().take(MAX_LISTED).collect::<Vec<_>>(), "conditions": [ready]});
    (status != rule.status).then(|| Step::Status(rule.id.clone(), status))
}

/// The module and the name of the profile that a trace goes into.
pub fn destination(trace: &Trace) -> (Module, String) {
    let spec = &trace.spec;
    let alone =
        !spec.replica.is_empty() && !trace.status.as_ref().is_some_and(|status| status.merge);
    let suffix = if alone {
        format!("-{}", spec.replica)
    } else {
        String::new()
    };
    (
        Module::of_word(&spec.module).unwrap_or(Module::Seccomp),
        format!("{}-{}{suffix}", spec.recording, spec.container),
    )
}

/// The profile to store, if there is anything to put in it, and what to tell. An error says why it must not be stored.
pub fn fold(
    trace: &Trace,
    stored: Option<Value>,
) -> Result<(Option<Value>, Option<Notice>), String> {
    let ((module, name), spec, status) = (
        destination(trace),
        &trace.spec,
        trace.status.clone().unwrap_or_default(),
    );
    let kind = module.kinds()[0];
    let mut gap = spec
        .incomplete
        .clone()
        .or((!spec.finished).then(|| "its node's agent did not see the pod end".into()));
    let warn = |gap: &str| {
        let message = format!(
            "{kind} {name} may lack accesses of pod {}: {gap}. Record it again.",
            spec.pod
        );
        Notice::warning("RecordingIncomplete", message)
    };
    let labels = [
        ("recording-id", &spec.recording),
        ("recording-namespace", &spec.namespace),
        ("container-id", &spec.container),
    ]
    .map(|(key, value)| (format!("spo.x-k8s.io/{key}"), value));
    let is_own = |profile: &Value| {
        profile["metadata"]["annotations"][OWNER].is_string()
            && labels
                .iter()
                .all(|(key, value)| profile["metadata"]["labels"][key] == **value)
    };
    // A container that never started has nothing to add. With SELinux, one that needs no more than the template has not.
    if spec.accesses.is_empty()
        && (gap.is_some() && stored.is_none() || gap.is_none() && module != Module::Selinux)
    {
        return Ok((None, gap.as_deref().map(warn)));
    } else if stored.as_ref().is_some_and(|profile| !is_own(profile)) {
        return Err(format!(
            "{kind} {name} exists and is not this recording's, so it is left alone. The result waits until it is deleted."
        ));
    }
    let mut profile = stored.unwrap_or_else(|| resource(kind, &name, &learn::blank(module)));
    let same_run = text(&profile["metadata"]["annotations"][OWNER]) == status.recording_uid;
    // What may be incomplete never takes the place of an earlier result.
    if gap.is_none() && !(status.merge && same_run) {
        profile["spec"] = learn::blank(module);
        profile["metadata"]["annotations"]
            .as_object_mut()
            .map(|all| all.remove(names::INCOMPLETE_ANNOTATION));
    }
    let left = learn::widen(module, &mut profile["spec"], &spec.accesses);
    gap = gap
        .or((!left.is_empty()).then(|| format!("a {kind} has no field for {}", a_few(left, ", "))));
    if module == Module::Seccomp {
        learn::include(&mut profile["spec"], &["architectures"], &spec.architecture);
    }
    if status.disable {
        profile["spec"]["state"] = "Disabled".into();
    }
    for (key, value) in &labels {
        profile["metadata"]["labels"][key] = value.as_str().into();
    }
    profile["metadata"]["annotations"][OWNER] = status.recording_uid.into();
    if let Some(gap) = &gap {
        profile["metadata"]["annotations"][names::INCOMPLETE_ANNOTATION] =
            format!("pod {}: {gap}", spec.pod).into();
    }
    let done = || {
        Notice::normal(
            "ProfileCreated",
            format!("{kind} {name} has the accesses of pod {}.", spec.pod),
        )
    };
    Ok((Some(profile), Some(gap.as_deref().map_or_else(done, warn))))
}
