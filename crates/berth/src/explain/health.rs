//! What is wrong with Berth itself. A stored status cannot say that: whoever would have to write it may be gone.

use std::collections::BTreeMap;

use berth_api::{Problem, names};
use berth_mutate::{items, text};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Finding, snapshot::Snapshot, some};

pub const CONFIGURATIONS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
/// A leader renews its Lease every few seconds. The rest is room for clocks that differ.
const LEASE_AGE: SignedDuration = SignedDuration::from_mins(1);

/// Everything that `status` and `doctor` both report.
pub fn problems(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::from_iter(controller(snapshot));
    findings.extend(super::own_pods::problems(snapshot));
    findings.extend(missing_webhooks(snapshot));
    findings.extend(super::moving::problem(snapshot));
    findings.extend(missing_crds(snapshot));
    findings.extend(leader(snapshot));
    findings.extend(unreadable_objects(snapshot));
    findings.extend(super::nri::problems(snapshot));
    findings.extend(node_warnings(snapshot));
    findings
}

/// The reason and the message for every rule, if none can act whatever its status says.
pub fn why_no_rule_acts(snapshot: &Snapshot) -> Option<(&'static str, &'static str)> {
    if !missing_webhooks(snapshot).is_empty() {
        Some((
            "WebhookMissing",
            "A webhook configuration of Berth's is gone.",
        ))
    } else if is_not_installed(snapshot) {
        Some(("NoController", "Berth's controller is not installed."))
    } else {
        None
    }
}

fn is_not_installed(snapshot: &Snapshot) -> bool {
    snapshot.has_all("Deployment") && snapshot.controller().is_none()
}

fn read_the_log(snapshot: &Snapshot) -> String {
    format!(
        "kubectl -n {} logs deployment/{}",
        snapshot.namespace(),
        names::CONTROLLER
    )
}

pub fn controller(snapshot: &Snapshot) -> Option<Finding> {
    if is_not_installed(snapshot) {
        return Some(Finding::new(
            "error",
            "The controller",
            "It is not installed.",
            "Install Berth; or run berth uninstall to clear any webhooks, gates, taints and finalizers that it left.",
        ));
    }
    let ready = &snapshot.controller()?["status"]["readyReplicas"];
    if ready.as_u64().unwrap_or(0) > 0 {
        return None;
    }
    Some(Finding::new(
        "error",
        "The controller",
        "No replica is Ready, so nothing is released and selected pods are refused.",
        format!(
            "kubectl -n {} describe deployment {}",
            snapshot.namespace(),
            names::CONTROLLER
        ),
    ))
}

pub fn missing_webhooks(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    for kind in CONFIGURATIONS {
        for name in names::WEBHOOK_CONFIGURATIONS {
            if snapshot.has_all(kind) && snapshot.get(kind, name).is_none() {
                findings.push(Finding::new(
                    "error",
                    format!("{kind} {name}"),
                    "It does not exist, so pods are let through unchanged.",
                    "Install Berth again.",
                ));
            }
        }
    }
    findings
}

pub fn missing_crds(snapshot: &Snapshot) -> Vec<Finding> {
    let finding = |name: &String| {
        Finding::new(
            "error",
            format!("CustomResourceDefinition {name}"),
            "It does not exist, and so no object of its kind does.",
            "Install Berth again, and then apply those objects again.",
        )
    };
    snapshot.missing_crds.iter().map(finding).collect()
}

/// What the Lease says: whether there is a leader, and what that leader cannot do.
pub fn leader(snapshot: &Snapshot) -> Vec<Finding> {
    let key = format!("{}/{}", snapshot.namespace(), names::CONTROLLER);
    let no_leader = |why: &str| {
        vec![Finding::new(
            "error",
            format!("Lease {key}"),
            format!("{why}, so no replica leads: no pod is released and no node is opened."),
            read_the_log(snapshot),
        )]
    };
    let Some(lease) = snapshot.get("Lease", &key) else {
        let should_exist = snapshot.has_all("Lease") && snapshot.controller().is_some();
        if should_exist && !snapshot.is_from_file {
            return no_leader("It does not exist");
        }
        return Vec::new();
    };
    if text(&lease["spec"]["holderIdentity"]).is_empty() {
        return no_leader("It has no holder");
    }
    let Ok(renewed) = text(&lease["spec"]["renewTime"]).parse::<Timestamp>() else {
        return no_leader("It has no valid renewTime");
    };
    if snapshot.lease_read_at.duration_since(renewed) > LEASE_AGE {
        return no_leader(&format!("It was last renewed at {renewed:.0}"));
    }
    listed_problems(&key, lease)
}

fn listed_problems(key: &str, lease: &Value) -> Vec<Finding> {
    let Some(list) = lease["metadata"]["annotations"][names::PROBLEMS_ANNOTATION].as_str() else {
        return Vec::new();
    };
    match serde_json::from_str::<Vec<Problem>>(list) {
        Ok(problems) => problems
            .into_iter()
            .map(|one| Finding::new("error", one.subject, one.cause, one.next))
            .collect(),
        Err(error) => vec![Finding::new(
            "warning",
            format!("Lease {key}"),
            format!(
                "Its annotation {} cannot be read: {error}.",
                names::PROBLEMS_ANNOTATION
            ),
            "Use the same version of berth as the controller.",
        )],
    }
}

/// One finding for each kind, with the error of the first object.
fn unreadable_objects(snapshot: &Snapshot) -> Vec<Finding> {
    let mut by_kind: BTreeMap<&str, (Vec<&str>, &str)> = BTreeMap::new();
    for (kind, key, error) in snapshot.unreadable() {
        let (keys, _) = by_kind.entry(kind).or_insert((Vec::new(), error));
        keys.push(key);
    }
    let mut findings = Vec::new();
    for (kind, (keys, error)) in by_kind {
        findings.push(unreadable(kind, &some(&keys), error));
    }
    findings
}

pub fn unreadable(kind: &str, keys: &str, error: &str) -> Finding {
    Finding::new(
        "error",
        format!("{kind} {keys}"),
        format!("It cannot be read, and is left out here: {error}."),
        "Correct that value, or delete the object.",
    )
}

/// What one node's agent warns of.
pub fn warnings_of_node(snapshot: &Snapshot, node: &str, subject: &str) -> Vec<Finding> {
    let warnings = snapshot.node_warnings.get(node).map_or(&[][..], items);
    let finding = |one: &Value| agent_warning(subject, text(&one["reason"]), text(&one["message"]));
    warnings.iter().map(finding).collect()
}

fn agent_warning(subject: &str, reason: &str, message: &str) -> Finding {
    Finding::new("warning", subject, format!("{reason}: {message}"), "")
}

/// One finding for each reason, with the message of the first node.
fn node_warnings(snapshot: &Snapshot) -> Vec<Finding> {
    let mut by_reason: BTreeMap<&str, (Vec<&str>, &str)> = BTreeMap::new();
    for (node, warnings) in &snapshot.node_warnings {
        for warning in items(warnings) {
            let (nodes, _) = by_reason
                .entry(text(&warning["reason"]))
                .or_insert((Vec::new(), text(&warning["message"])));
            nodes.push(node);
        }
    }
    let finding = |(reason, (nodes, message)): (&str, (Vec<&str>, &str))| {
        agent_warning(&format!("Nodes {}", some(&nodes)), reason, message)
    };
    by_reason.into_iter().map(finding).collect()
}
