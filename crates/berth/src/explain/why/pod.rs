//! What a pod waits for, and what it lacks.

use berth_api::pod::{Placement, PodSpec};
use berth_index::{
    Index, Key,
    nodes::{Mark, Member},
};
use berth_mutate::{items, text};
use berth_reconcile::{Event, Write, health::why_unchecked};
use serde::Deserialize;
use serde_json::Value;

use super::{confinement, failure::nri_refusal, node, seccomp};
use crate::explain::{
    Finding, events, intention, prerequisites, sidecars, snapshot::Snapshot, some,
};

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
        findings.extend(closed_nodes(snapshot, pod, &subject));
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

/// Follows a taint that keeps the pod off nodes, or a hold through NRI, to its cause.
fn closed_nodes(snapshot: &Snapshot, pod: &Value, subject: &str) -> Vec<Finding> {
    let (index, status) = (snapshot.index(), &pod["status"]);
    if !snapshot.gaps.knows_holds() {
        return Vec::new();
    }
    if container_statuses(status).any(|container| nri_refusal(container).is_some()) {
        let member = index.nodes().get(text(&pod["spec"]["nodeName"]));
        let mut findings = member.map_or(Vec::new(), |member| node::explain(snapshot, &member));
        findings.retain(Finding::needs_attention);
        return findings;
    }
    match PodSpec::deserialize(&pod["spec"]) {
        Ok(spec) if items(&status["conditions"]).iter().any(is_unschedulable) => {
            let mut findings = prerequisites::keeping_out(index, &spec.placement(), subject);
            // For a pod with a profile, the gate's decision has named those nodes.
            if spec.localhost_profiles().next().is_none() {
                findings.extend(closed_for_profiles(index, &spec.placement(), subject));
            }
            findings
        }
        _ => Vec::new(),
    }
}

/// Berth's own taint keeps off every pod, also one that needs no profile.
fn closed_for_profiles(index: &Index, placement: &Placement, subject: &str) -> Option<Finding> {
    let nodes = index.nodes();
    let closed = nodes.marked(Mark::Tainted).and(nodes.marked(Mark::Owing));
    let keeps_it_off = |member: &Member<'_>| {
        let mut taints = member.node.taints.iter();
        taints.any(|taint| member.node.is_own_taint(taint) && !placement.tolerates(taint))
    };
    let fitting = closed.and(&nodes.fitting(placement));
    let names: Vec<&str> = nodes
        .by_name(&fitting)
        .filter(keeps_it_off)
        .map(|member| &**member.name())
        .collect();
    let next = format!("berth why node/{}", names.first()?);
    let cause = format!("Berth has closed {} for lack of a profile.", some(&names));
    Some(Finding::new("waiting", subject, cause, next))
}

fn is_unschedulable(condition: &Value) -> bool {
    condition["type"] == "PodScheduled" && condition["reason"] == "Unschedulable"
}

fn container_statuses(status: &Value) -> impl Iterator<Item = &Value> {
    let lists = [
        &status["initContainerStatuses"],
        &status["containerStatuses"],
    ];
    lists.into_iter().flat_map(items)
}

/// What the scheduler and the kubelet say in a pod's status.
fn complaints(subject: &str, status: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    for condition in items(&status["conditions"]) {
        if is_unschedulable(condition) {
            let cause = format!("The scheduler says: {}", text(&condition["message"]));
            findings.push(Finding::new("waiting", subject, cause, ""));
        }
    }
    for container in container_statuses(status) {
        let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
        if let Some(refusal) = nri_refusal(container) {
            findings.push(Finding::new(
                "waiting",
                subject,
                format!("Container {name}: {refusal}."),
                "",
            ));
        } else if let Some(message) = waiting["message"].as_str() {
            let reason = text(&waiting["reason"]);
            let cause = format!("Container {name} is in {reason}: {message}");
            findings.push(Finding::new("error", subject, cause, ""));
        }
    }
    findings
}
