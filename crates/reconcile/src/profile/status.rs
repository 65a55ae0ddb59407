//! A profile's status.

use berth_api::{Condition, Module, Phase, ProfileStatus, names};
use berth_index::{
    Index, Key, Source,
    profiles::{Entry, Fault, Published, Version},
};
use berth_profile::seccomp::When;
use jiff::{SignedDuration, Timestamp};

use super::{
    audit, finalizer, publish,
    spread::{self, Spread},
    usage,
};
use crate::{
    condition::Finding,
    effect::{Decision, Effect, Event},
    state::State,
    text::{a_few, listed},
};

/// How long a change in the list of pods waits for others to go with it.
const PODS_DEBOUNCE: SignedDuration = SignedDuration::from_secs(2);
/// The same for the counts and the workloads in `wouldDeny`.
const COUNTS_DEBOUNCE: SignedDuration = SignedDuration::from_secs(20);

pub(crate) fn reconcile(index: &Index, state: &State, name: &str, now: Timestamp) -> Decision {
    let Some(entry) = index.catalog().get(name) else {
        return Decision::default();
    };
    let mut decision = Decision::default().waking(usage::next_change(index, entry, now));
    if index
        .published()
        .of(&entry.file)
        .is_some_and(Published::is_audited)
    {
        decision.objects_visited = usage::pods(index, entry, now).count();
    }
    if index.catalog().is_stale(entry) || is_about_to_change(index, state, entry, now) {
        return decision;
    }
    let (old, new) = (&entry.profile.status, status(index, state, entry, now));
    if new == *old {
        return decision;
    }
    let source = Source::Profiles(entry.profile.kind());
    let mut effect = Effect::status(source, &entry.profile.id, &new);
    effect.events = events(index, entry, &new);
    effect.debounce = debounce(old, new);
    Decision {
        effect: Some(effect),
        ..decision
    }
}

/// What follows the comings and goings of pods and their calls is not written at once.
fn debounce(old: &ProfileStatus, mut new: ProfileStatus) -> SignedDuration {
    if denied_calls(&new).eq(denied_calls(old)) {
        new.would_deny.clone_from(&old.would_deny);
        if new == *old {
            return COUNTS_DEBOUNCE;
        }
    }
    let is_audited = |status: &ProfileStatus| status.condition(Condition::AUDITED).is_some();
    let lasting = |status: &ProfileStatus| {
        let mut lasting = status.clone();
        lasting.active_workloads.clear();
        lasting.would_deny = None;
        lasting
            .conditions
            .retain(|one| one.type_ != Condition::AUDITED);
        lasting
    };
    if is_audited(&new) == is_audited(old) && lasting(&new) == lasting(old) {
        PODS_DEBOUNCE
    } else {
        SignedDuration::ZERO
    }
}

fn denied_calls(status: &ProfileStatus) -> impl Iterator<Item = &String> {
    status.would_deny.iter().flatten().map(|one| &one.call)
}

/// A write that is about to succeed would outdate the status at once, or make its write conflict.
fn is_about_to_change(index: &Index, state: &State, entry: &Entry, now: Timestamp) -> bool {
    let is_imminent = |key: Key, wanted: Option<Effect>| {
        wanted.is_some_and(|effect| effect.debounce.is_zero()) && state.failures(&key) == 0
    };
    let name = entry.name();
    is_imminent(
        Key::Publish(name.clone()),
        publish::wanted(index, entry, now),
    ) || is_imminent(
        Key::Finalizer(name.clone()),
        finalizer::wanted(index, entry, now),
    )
}

fn status(index: &Index, state: &State, entry: &Entry, now: Timestamp) -> ProfileStatus {
    let profile = &entry.profile;
    let condition = |type_: &str, finding: Finding| {
        finding.condition(type_, &profile.status.conditions, profile.generation, now)
    };
    let owns_file = index.catalog().owns_file(entry);
    let published = index.published().of(&entry.file).filter(|_| owns_file);
    let spread = published.map(|version| spread::of(index, entry, version, now));
    let (phase, message) = phase(index, state, entry, spread.as_ref(), now);
    let ready = match phase {
        Phase::Installed => Finding::yes("Available", message),
        Phase::Pending | Phase::InProgress => Finding::no("Creating", message),
        Phase::Terminating => Finding::no("Deleting", message),
        Phase::Error | Phase::Partial | Phase::Disabled => Finding::no("Unavailable", message),
    };
    let degraded = match spread.and_then(|spread| spread.trouble) {
        Some(nodes) => Finding::yes("NodesBehind", format!("Not installed on {nodes}.")),
        None => Finding::no("NoNodeBehind", ""),
    };
    let mut conditions = vec![
        condition(Condition::READY, ready),
        condition(Condition::DEGRADED, degraded),
    ];
    if let Some(cause) = state.refusal(&Key::Finalizer(entry.name().clone())) {
        let message = format!(
            "The API server refuses to change the finalizer {}: {cause}. Let the service account {} update this profile.",
            names::FINALIZER,
            names::CONTROLLER
        );
        let refused = Finding::yes("Forbidden", message);
        conditions.push(condition(Condition::FINALIZER_REFUSED, refused));
    }

    let reference = owns_file.then(|| entry.file.to_string());
    let (localhost_profile, selinux_type) = match entry.file.module() {
        Module::Selinux => (None, reference),
        Module::Seccomp | Module::AppArmor => (reference, None),
    };
    let version = index.version(entry);
    if let Err(fault) = &version
        && fault.reason == Fault::FATAL_EDIT
    {
        let withheld = Finding::yes(fault.reason, &fault.message);
        conditions.push(condition(Condition::WITHHELD, withheld));
    }
    let mut would_deny = None;
    if let Some(found) = published.and_then(|one| audit::findings(index, entry, one, now)) {
        conditions.push(condition(Condition::AUDITED, found.audited));
        would_deny = found.would_deny;
    }
    let enforced =
        published.filter(|one| !one.is_audited() && one.file.module() == Module::Seccomp);
    ProfileStatus {
        status: Some(phase),
        localhost_profile,
        usage: selinux_type,
        path: None,
        digest: published.map(|published| published.digest),
        last_enforced: enforced
            .map(|one| one.digest)
            .or(profile.status.last_enforced),
        would_deny,
        active_workloads: listed(usage::confined_pods(index, entry, now)),
        warnings: version.map(warnings).unwrap_or_default(),
        conditions,
    }
}

fn warnings(version: &Version) -> Vec<String> {
    let mut warnings = version.warnings.clone();
    let certain = version
        .lacks
        .iter()
        .filter(|need| need.when == When::Always);
    let calls = a_few(certain.map(|need| need.call), ", ");
    if !calls.is_empty() {
        warnings.push(format!(
            "spec.syscalls: it denies {calls}, so current runtimes start no container where it is enforced; `berth \
             profile lint` names all that they need"
        ));
    }
    warnings
}

fn phase(
    index: &Index,
    state: &State,
    entry: &Entry,
    spread: Option<&Spread>,
    now: Timestamp,
) -> (Phase, String) {
    if entry.profile.deleted.is_some() {
        return (Phase::Terminating, holders(index, entry, now));
    }
    if !entry.profile.enabled {
        let message = "spec.state is Disabled, so new pods that name it wait.";
        return (Phase::Disabled, message.into());
    }
    let last_good = index.published().of(&entry.file);
    let published = last_good.map(|one| one.digest);
    match (index.version(entry), spread) {
        (Err(fault), Some(_)) => {
            let over_ceiling = last_good.and_then(|one| index.catalog().over_ceiling(one));
            let outcome = match over_ceiling {
                Some(_) => {
                    "The ceiling does not accept the last good version either, so new pods are refused"
                }
                None => "The nodes keep the last good version",
            };
            (Phase::Error, format!("{}. {outcome}.", fault.message))
        }
        (Err(fault), None) => (Phase::Error, fault.message),
        (Ok(version), Some(spread)) if published == Some(version.digest) => {
            let mode = match version.audit {
                Some(_) => "This version is audited, and not enforced. ",
                None => "",
            };
            (spread.phase, format!("{mode}{}", spread.message))
        }
        (Ok(version), _) => {
            if let Some(message) = publish::lack_of_room(index, entry, version) {
                return (Phase::Error, message);
            }
            let cause = state.refusal(&Key::Publish(entry.name().clone()));
            let cause = cause.unwrap_or("no answer");
            let message = format!("Its ResolvedProfile cannot be written: {cause}");
            (Phase::Pending, message)
        }
    }
}

fn holders(index: &Index, entry: &Entry, now: Timestamp) -> String {
    let pods = a_few(usage::pods(index, entry, now), ", ");
    let children = a_few(usage::children(index, entry, now), ", ");
    if !pods.is_empty() {
        format!("It stays while these pods use it: {pods}.")
    } else if !children.is_empty() {
        format!("It stays while it is a base of these profiles: {children}.")
    } else {
        "Nothing uses it; only its finalizers remain.".into()
    }
}

fn message_of<'a>(status: &'a ProfileStatus, type_: &str) -> Option<&'a str> {
    Some(&status.condition(type_)?.message)
}

/// What is new in the status.
fn events(index: &Index, entry: &Entry, new: &ProfileStatus) -> Vec<Event> {
    let old = &entry.profile.status;
    let ready = message_of(new, Condition::READY);
    let has_moved = old.status != new.status || old.digest != new.digest;
    let [saved, failed] = entry.file.module().reasons();
    let mut events = Vec::new();
    match (new.status, index.version(entry)) {
        (Some(Phase::Error), Err(fault)) if ready != message_of(old, Condition::READY) => {
            events.push(Event::warning(fault.reason, fault.message));
        }
        (Some(Phase::Error), Ok(version)) if has_moved => {
            let nodes = message_of(new, Condition::DEGRADED).unwrap_or_default();
            events.push(match publish::lack_of_room(index, entry, version) {
                Some(message) => Event::warning(Fault::OVER_QUOTA, message),
                None => Event::warning(failed, nodes),
            });
        }
        (Some(Phase::Installed), _) if has_moved => {
            events.push(Event::normal(saved, ready.unwrap_or_default()));
        }
        _ => {}
    }
    if let Some(refusal) = message_of(new, Condition::FINALIZER_REFUSED)
        && old.condition(Condition::FINALIZER_REFUSED).is_none()
    {
        events.push(Event::warning(Condition::FINALIZER_REFUSED, refusal));
    }
    let is_new = |call: &&String| !denied_calls(old).any(|known| known == *call);
    let calls = a_few(denied_calls(new).filter(is_new), ", ");
    if !calls.is_empty() {
        let message =
            format!("The audited version would deny {calls}. status.wouldDeny has the workloads.");
        events.push(Event::warning("WouldDeny", message));
    }
    if !new.warnings.is_empty() && new.warnings != old.warnings {
        events.push(Event::warning(
            "ProfileWarning",
            a_few(&new.warnings, " | "),
        ));
    }
    events
}
