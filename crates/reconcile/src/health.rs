//! What is wrong with the leader itself.

use std::collections::BTreeMap;

use berth_api::{Kind, Problem, names};
use berth_index::{Health, Index, Key, Source, pods::MAX_KEPT_BYTES};
use jiff::{SignedDuration, Timestamp};

use crate::{guards, queue::Queue, state::Outcome, text::a_few};

/// A watch that is behind for less than this is only reconnecting.
const WATCH_TOLERANCE: SignedDuration = SignedDuration::from_secs(10);
/// How long a first list may take before it counts as stalled.
const LIST_TOLERANCE: SignedDuration = SignedDuration::from_mins(2);
/// How long a leader goes on without a vital watch, before it lets another replica try.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_mins(2);
const QUEUE_TOLERANCE: SignedDuration = SignedDuration::from_mins(1);
/// With the queue's backoff, this many tries take about half a minute.
const FAILURES_TOLERATED: u32 = 7;

/// The leader's problems. Their number and their size are bounded.
pub fn problems(index: &Index, queue: &Queue, now: Timestamp) -> Vec<Problem> {
    let log = format!(
        "kubectl -n {} logs deployment/{}",
        index.settings().namespace,
        names::CONTROLLER
    );
    let mut problems = Vec::new();
    for (source, health) in index.watches().all() {
        problems.extend(of_watch(source, health, &log, now));
    }
    problems.extend(missing_agent(index));
    problems.extend(guards::missing_for_tokens(index));
    problems.extend(guards::missing_for_tenants(index));
    problems.extend(unusable_ceiling(index));
    problems.extend(unreadable(index));
    problems.extend(unchecked(index));
    problems.extend(crate::node::problems(index, queue.state()));
    problems.extend(failing_writes(queue, &log));
    if queue.backlog(now).oldest > QUEUE_TOLERANCE {
        problems.push(Problem {
            subject: "The queue".into(),
            cause: "Writes have waited for their turn for over a minute.".into(),
            next: format!("Look for a slow API server or a webhook that hangs: {log}"),
        });
    }
    problems
}

/// Why this replica should let another lead, if it should. A missing CRD is no reason, since it is missing for all.
pub fn reason_to_step_down(index: &Index, now: Timestamp) -> Option<String> {
    for (source, health) in index.watches().all() {
        if let Health::Behind {
            since,
            error: Some(error),
        } = health
            && source.is_vital()
            && now.duration_since(*since) > GIVE_UP_AFTER
        {
            return Some(format!(
                "the watch on {} is broken: {error}",
                source.plural()
            ));
        }
    }
    None
}

fn of_watch(source: Source, health: &Health, log: &str, now: Timestamp) -> Option<Problem> {
    let (cause, next) = match health {
        Health::Current => return None,
        Health::Missing if source.may_be_missing() => return None,
        Health::Missing => (
            "The API server does not serve them, so what needs them stands still.".into(),
            "Install Berth again, to restore the CRD.".into(),
        ),
        Health::Behind { since, error } => {
            let tolerance = if error.is_some() {
                WATCH_TOLERANCE
            } else {
                LIST_TOLERANCE
            };
            if now.duration_since(*since) < tolerance {
                return None;
            }
            let error = berth_index::clip(error.as_deref().unwrap_or("the list does not end"), 400);
            let cause =
                format!("It has stalled since {since:.0}, and with it all that needs it: {error}");
            (cause, log.into())
        }
    };
    Some(Problem {
        subject: format!("The watch on {}", source.plural()),
        cause,
        next,
    })
}

fn missing_agent(index: &Index) -> Option<Problem> {
    if !index.watches().is_current(Source::DaemonSets) || index.nodes().agent().is_some() {
        return None;
    }
    Some(Problem {
        subject: format!("DaemonSet {}", index.settings().own(names::AGENT)),
        cause: "It does not exist, so no profile reaches any node.".into(),
        next: "Install Berth again.".into(),
    })
}

fn unusable_ceiling(index: &Index) -> Option<Problem> {
    if !index.watches().is_known(Source::Profiles(Kind::Seccomp)) {
        return None;
    }
    Some(Problem {
        subject: "The ceiling for tenants".into(),
        cause: index.catalog().ceiling_fault()?.message,
        next: "Create or correct that profile, or change tenants.ceiling.".into(),
    })
}

fn unreadable(index: &Index) -> Vec<Problem> {
    let mut by_source = BTreeMap::<Source, Vec<_>>::new();
    for (source, name, error) in index.watches().unreadable() {
        by_source.entry(source).or_default().push((name, error));
    }
    let mut problems = Vec::new();
    for (source, objects) in by_source {
        let names = a_few(objects.iter().map(|(name, _)| name), ", ");
        problems.push(Problem {
            subject: format!("{} {names}", source.api().1),
            cause: format!("It cannot be read, and is passed over: {}", objects[0].1),
            next: "Correct it, or delete it.".into(),
        });
    }
    problems
}

/// What is said of a pod that is too large to keep.
pub fn why_unchecked() -> String {
    format!(
        "Its labels, images and security contexts, or its variables and volumes, have over {} KiB, so it is not \
             checked against the rules.",
        MAX_KEPT_BYTES / 1024
    )
}

fn unchecked(index: &Index) -> Option<Problem> {
    let pods = index.pods().survey().unchecked();
    if pods.len() == 0 {
        return None;
    }
    Some(Problem {
        subject: format!("Pod {}", a_few(pods, ", ")),
        cause: why_unchecked(),
        next: "Make the pod smaller.".into(),
    })
}

/// Writes whose failure no status shows.
fn failing_writes(queue: &Queue, log: &str) -> Option<Problem> {
    let is_shown_elsewhere = |key: &Key| {
        matches!(
            key,
            Key::Eviction(_)
                | Key::Miss(_)
                | Key::Probe
                | Key::SidecarCanary(_)
                | Key::SidecarUpdate(..)
                | Key::BindingCanary(_)
                | Key::Trace(_)
        )
    };
    let is_refused_node =
        |key: &Key| matches!(key, Key::Node(_)) && queue.state().refusal(key).is_some();
    let mut tries = queue.state().all().filter(|(key, _)| !is_refused_node(key));
    let (key, last) =
        tries.find(|(key, last)| last.failures > FAILURES_TOLERATED && !is_shown_elsewhere(key))?;
    let cause = match &last.outcome {
        Outcome::Refused(reason) => reason,
        _ => "there is no answer",
    };
    Some(Problem {
        subject: "The queue".into(),
        cause: format!("Writes keep failing, such as that for {key:?}: {cause}"),
        next: log.into(),
    })
}
