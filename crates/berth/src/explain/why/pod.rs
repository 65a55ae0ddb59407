//! What a pod waits for, and what it lacks.

use berth_index::Key;
use berth_mutate::{items, text};
use berth_reconcile::{Event, Write, health::why_unchecked};
use serde_json::Value;

use super::{confinement, node, seccomp};
use crate::explain::{Finding, events, intention, sidecars, snapshot::Snapshot};

pub(super) fn explain(snapshot: &Snapshot, key: &str) -> Option<Vec<Finding>> {
    let (index, subject) = (snapshot.index(), format!("Pod {key}"));
    let stored = snapshot.get("Pod", key);
    if stored.is_none() && index.pods().get(key).is_none() {
        return None;
    }
    let mut findings = Vec::new();
    if snapshot.gaps.knows_holds() {
        findings.extend(decision(snapshot, &Key::Gate(key.into()), &subject));
    } else {
        findings.extend(events::wait(snapshot, key));
    }
    if snapshot.gaps.knows_rules() {
        findings.extend(decision(snapshot, &Key::Miss(key.into()), &subject));
    } else {
        findings.extend(events::miss(snapshot, key));
    }
    if let Some(pod) = index.pods().get(key) {
        findings.extend(confinement::explain(snapshot, pod));
        findings.extend(sidecars::outdated_in(snapshot, pod, &subject));
    }
    if index
        .pods()
        .standing(key)
        .is_some_and(|standing| standing.unchecked)
    {
        let cause = why_unchecked();
        findings.push(Finding::new(
            "warning",
            &subject,
            cause,
            "Make the pod smaller.",
        ));
    }
    if let Some(pod) = stored {
        findings.extend(complaints(&subject, &pod["status"]));
    }
    findings.extend(seccomp::explain(snapshot, key, &subject));
    if !findings.iter().any(Finding::needs_attention) {
        findings.push(all_clear(snapshot, key, subject));
    }
    Some(findings)
}

/// Says as much as is known of a pod in which nothing was found.
fn all_clear(snapshot: &Snapshot, key: &str, subject: String) -> Finding {
    let (gaps, rules) = (&snapshot.gaps, snapshot.index().rules());
    if !(gaps.knows_holds() && gaps.knows_rules()) {
        let cause = "Berth's gate does not hold it, and nothing that you may read shows a problem.";
        return Finding::new("note", subject, cause, "");
    }
    let index = snapshot.index();
    if index
        .pods()
        .get(key)
        .is_some_and(|pod| pod.is_windows(index.nodes()))
    {
        let cause = "It is a Windows pod, so Berth does not hold it, and gives it no profile and nothing else made for Linux.";
        return Finding::new("ok", subject, cause, "");
    }
    let namespace = key.split_once('/').map_or("", |(namespace, _)| namespace);
    let has_rules = !(rules.policies().is_empty()
        && rules.bindings().is_empty()
        && rules.sidecars().is_empty());
    if has_rules && rules.namespace(namespace).is_none() {
        let cause =
            "It waits for nothing of Berth's. Without its Namespace, no rule can be tried on it.";
        return Finding::new(
            "note",
            subject,
            cause,
            "Save the namespaces in the file too.",
        );
    }
    let cause = "It waits for nothing of Berth's, and lacks nothing that a rule gives.";
    Finding::new("ok", subject, cause, "")
}

/// What the controller would do or say about the pod.
fn decision(snapshot: &Snapshot, question: &Key, subject: &str) -> Vec<Finding> {
    let Some(effect) = intention(snapshot.index(), question) else {
        return Vec::new();
    };
    if matches!(effect.write, Write::Ungate { .. }) {
        return vec![Finding::new(
            "waiting",
            subject,
            "It has the gate, and nothing is left to wait for.",
            "If that lasts, run berth doctor.",
        )];
    }
    let mut findings = Vec::new();
    for event in &effect.events {
        let level = if event.warning { "error" } else { "waiting" };
        findings.push(Finding::new(level, subject, &event.message, ""));
        findings.extend(nodes_behind(snapshot, event));
    }
    findings
}

/// Explains the nodes that an Event names as the cause.
fn nodes_behind(snapshot: &Snapshot, event: &Event) -> Vec<Finding> {
    if !matches!(
        event.reason,
        "NodesClosed" | "WaitingForNodes" | "ProfileNotOnNode"
    ) {
        return Vec::new();
    }
    let words = event.message.split([' ', ',']);
    let words: Vec<&str> = words.map(|word| word.trim_end_matches('.')).collect();
    let mut findings = Vec::new();
    for member in snapshot.index().nodes().members() {
        if words.contains(&&**member.name()) {
            findings.extend(node::explain(snapshot, &member));
        }
    }
    findings
}

/// What the scheduler and the kubelet say in a pod's status.
fn complaints(subject: &str, status: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    for condition in items(&status["conditions"]) {
        if condition["type"] == "PodScheduled" && condition["reason"] == "Unschedulable" {
            let cause = format!("The scheduler says: {}", text(&condition["message"]));
            findings.push(Finding::new("waiting", subject, cause, ""));
        }
    }
    let lists = [
        &status["initContainerStatuses"],
        &status["containerStatuses"],
    ];
    for container in lists.into_iter().flat_map(items) {
        let waiting = &container["state"]["waiting"];
        if let Some(message) = waiting["message"].as_str() {
            let (name, reason) = (text(&container["name"]), text(&waiting["reason"]));
            let cause = format!("Container {name} is in {reason}: {message}");
            findings.push(Finding::new("error", subject, cause, ""));
        }
    }
    findings
}
