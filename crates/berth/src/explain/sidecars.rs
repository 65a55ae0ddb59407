//! How the update of a sidecar stands, and what a pod has of each sidecar.

use berth_api::{Condition, sidecar::UpdateCounts};
use berth_index::{
    Key,
    pods::{Course, Pod},
    rules::SidecarRule,
};
use berth_mutate::{container::Container, sidecar::Injection};
use berth_reconcile::rollout_status::{BLOCKED, COMPLETE, FAILED};
use serde::Serialize;

use super::{Finding, missed, snapshot::Snapshot};

/// The update of a rule that has a strategy.
#[derive(PartialEq, Serialize)]
pub struct Update {
    state: String,
    message: String,
    pods: UpdateCounts,
}

/// The condition `Updated`, if it is about the latest edit.
fn condition(sidecar: &SidecarRule) -> Option<&Condition> {
    let updated = sidecar.rule.status.updated()?;
    (updated.observed_generation == Some(sidecar.rule.generation)).then_some(updated)
}

impl Update {
    pub fn of(sidecar: &SidecarRule) -> Option<Self> {
        let updated = condition(sidecar)?;
        Some(Self {
            state: updated.reason.clone(),
            message: updated.message.clone(),
            pods: sidecar.rule.status.update?,
        })
    }

    /// Its state and its counts, unless there is nothing left to do.
    pub fn summary(&self) -> Option<String> {
        let counts = self.pods.by_state().into_iter();
        let counts: Vec<String> = counts
            .filter(|(_, pods)| *pods > 0)
            .map(|(state, pods)| format!("{pods} {state}"))
            .collect();
        (self.state != COMPLETE).then(|| format!("Update {}: {}.", self.state, counts.join(", ")))
    }

    fn finding(&self, subject: String) -> Option<Finding> {
        let level = match self.state.as_str() {
            FAILED => "error",
            BLOCKED => "warning",
            _ => "note",
        };
        let cause = format!("{} {}", self.summary()?, self.message);
        Some(Finding::new(level, subject, cause, ""))
    }
}

/// What there is to say of a sidecar besides whether it is Ready.
pub fn concerns(snapshot: &Snapshot, sidecar: &SidecarRule) -> Vec<Finding> {
    let subject = format!("Sidecar {}", sidecar.rule.id.key);
    let mut findings = Vec::from_iter(missed::by_sidecar(snapshot, sidecar));
    let status = &sidecar.rule.status;
    if let Some(update) = Update::of(sidecar) {
        findings.extend(update.finding(subject));
    } else if status.update.is_none() && status.pods.outdated > 0 {
        let cause = format!("Pods with an earlier version: {}.", status.pods.outdated);
        let next = "Create them again, or set spec.update.strategy.";
        findings.push(Finding::new("note", subject, cause, next));
    }
    findings
}

/// Whether a container is one that a rule has really put into its pod.
pub fn is_sidecar(snapshot: &Snapshot, pod: &Pod, container: Container<'_>) -> bool {
    let index = snapshot.index();
    let standing = index.pods().standing(&pod.id.key).into_iter();
    let mut injected = standing.flat_map(|standing| &standing.sidecars);
    injected.any(|(name, injection)| {
        let rule = index.rules().sidecars().get(name.as_str());
        let rule = rule.and_then(SidecarRule::in_force);
        *injection != Injection::Missing
            && rule.is_some_and(|one| one.has_container(container.name()))
    })
}

/// What `why pod` says of the sidecars of which the pod has an earlier version.
pub fn outdated_in(snapshot: &Snapshot, pod: &Pod, subject: &str) -> Vec<Finding> {
    let (index, mut findings) = (snapshot.index(), Vec::new());
    let Some(standing) = index.pods().standing(&pod.id.key) else {
        return findings;
    };
    for (name, injection) in &standing.sidecars {
        if *injection != Injection::Outdated {
            continue;
        }
        let key = Key::SidecarUpdate(name.as_str().into(), pod.id.key.clone());
        let (level, outlook) = match standing.courses.get(name) {
            None => ("note", "The rule updates no pod that runs.".into()),
            Some(Course::Blocked(reason)) => (
                "warning",
                format!("Berth cannot update it, because {reason}."),
            ),
            Some(_) if super::intention(index, &key).is_some() => {
                ("note", "It is next in the update.".into())
            }
            Some(Course::Held) => ("note", "It is not in the canary.".into()),
            Some(_) => ("note", "It waits for its turn in the update.".into()),
        };
        let cause = format!("It has an earlier version of Sidecar {name}. {outlook}");
        let next = format!("berth why sidecar/{name}");
        findings.push(Finding::new(level, subject, cause, next));
    }
    findings
}
