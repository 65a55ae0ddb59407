//! Whether a seccomp profile is enforced or audited, what its audit has found, and an edit of it that is withheld.

use berth_api::{Condition, Module, ProfileStatus, audit::WouldDeny, seccomp::Mode};
use berth_index::profiles::{Entry, Fault};
use berth_reconcile::inspect::Audit;

use super::{Finding, snapshot::Snapshot};

/// How many calls of `status.wouldDeny` a finding names.
const MAX_CALLS: usize = 20;

/// That of the version which the nodes are asked to have. A profile is also audited while its base is.
pub fn mode(entry: &Entry) -> Option<Mode> {
    let status = &entry.profile.status;
    if entry.file.module() != Module::Seccomp || status.digest.is_none() {
        return None;
    }
    Some(match status.condition(Condition::AUDITED) {
        Some(_) => Mode::Audit,
        None => Mode::Enforce,
    })
}

/// Nothing, unless the profile is audited.
pub fn audit(entry: &Entry) -> Vec<Finding> {
    let status = &entry.profile.status;
    let (Some(audit), Some(condition)) = (Audit::of(status), status.condition(Condition::AUDITED))
    else {
        return Vec::new();
    };
    let mut findings = vec![what_is_enforced(entry)];
    findings.extend(would_deny(entry));
    findings.push(match audit {
        Audit::Complete => Finding::new("note", entry.title(), &condition.message, ""),
        Audit::Idle => Finding::new(
            "note",
            entry.title(),
            &condition.message,
            "Start a pod that uses it.",
        ),
        Audit::Partial | Audit::Blind => {
            let cause = format!("The audit does not see everything. {}", condition.message);
            Finding::new("warning", entry.title(), cause, "")
        }
    });
    findings
}

fn what_is_enforced(entry: &Entry) -> Finding {
    if entry.profile.status.last_enforced.is_some() {
        let cause = "It is in the mode Audit. What the last enforced version denies stays denied, and what only the new \
                     one denies is allowed and counted.";
        return Finding::new("note", entry.title(), cause, "");
    }
    Finding::new(
        "warning",
        entry.title(),
        "It is in the mode Audit and was never enforced, so it denies nothing.",
        "Remove spec.mode, here or in its base, once the workload has done everything that it does.",
    )
}

fn would_deny(entry: &Entry) -> Option<Finding> {
    let calls = entry.profile.status.would_deny.as_ref()?;
    if calls.is_empty() {
        return Some(Finding::new(
            "note",
            entry.title(),
            "Enforcing it would have denied nothing so far.",
            "",
        ));
    }
    let describe = |one: &WouldDeny| match &one.workloads[..] {
        [] => format!("{} ({})", one.call, one.count),
        workloads => format!(
            "{} ({}, by {})",
            one.call,
            one.count,
            workloads.join(" and ")
        ),
    };
    let mut named: Vec<String> = calls.iter().take(MAX_CALLS).map(describe).collect();
    if calls.len() > MAX_CALLS {
        named.push(format!(
            "and {} more in status.wouldDeny",
            calls.len() - MAX_CALLS
        ));
    }
    Some(Finding::new(
        "warning",
        entry.title(),
        format!("Enforcing it would have denied {}.", named.join(", ")),
        format!("berth profile suggest {} adds them.", entry.name()),
    ))
}

/// The edit that the controller keeps from the nodes, or would if it ran.
pub fn withheld(snapshot: &Snapshot, entry: &Entry) -> Option<Finding> {
    let why = if snapshot.gaps.knows_holds() {
        let fault = snapshot.index().version(entry).err()?;
        (fault.reason == Fault::FATAL_EDIT).then_some(fault.message)?
    } else {
        let condition = entry.profile.status.condition(Condition::WITHHELD)?;
        condition.message.clone()
    };
    Some(Finding::new(
        "error",
        entry.title(),
        format!("Its latest edit is withheld, and pods start under the last good version: {why}."),
        history(entry),
    ))
}

/// The step that leads back to an earlier version.
pub fn history(entry: &Entry) -> String {
    format!(
        "berth profile history {} shows what changed, and prints an earlier version.",
        entry.name()
    )
}

/// The same in a few words, for a table. Empty for a profile that is simply enforced.
pub fn summary(status: &ProfileStatus) -> String {
    let mut sentences = Vec::new();
    if status.holds(Condition::WITHHELD) {
        sentences.push("An edit is withheld.".into());
    }
    if let Some(audited) = status.condition(Condition::AUDITED) {
        let calls: Vec<&str> = status
            .would_deny
            .iter()
            .flatten()
            .map(|one| &*one.call)
            .collect();
        let found = match status.would_deny {
            None => String::new(),
            Some(_) if calls.is_empty() => ": would deny nothing".into(),
            Some(_) => format!(": would deny {}", super::some(&calls)),
        };
        sentences.push(format!("Audit ({}){found}.", audited.reason));
    }
    sentences.join(" ")
}
