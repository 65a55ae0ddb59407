//! The nodes, profiles, rules and pods that are in trouble.

use std::collections::BTreeMap;

use berth_index::{
    Index, Key,
    nodes::{Mark, Member},
};
use berth_reconcile::{inspect, node::prerequisites::OVERDUE};
use jiff::Timestamp;

use crate::explain::{
    self, Finding,
    bindings::{self, Evasions},
    events, intention, policies, prerequisites, sidecars,
    snapshot::Snapshot,
    some, why,
};

/// One finding for each reason, with the message of the first node.
fn failing_nodes(index: &Index) -> Vec<Finding> {
    let mut by_reason: BTreeMap<&str, (Vec<&str>, &str)> = BTreeMap::new();
    for (node, report) in index.nodes().reports() {
        if let Some(error) = report.errors().first() {
            let (nodes, _) = by_reason
                .entry(&error.reason)
                .or_insert((Vec::new(), &error.message));
            nodes.push(node);
        }
    }
    let mut findings = Vec::new();
    for (reason, (nodes, message)) in by_reason {
        let subject = format!("Nodes {}", some(&nodes));
        findings.push(Finding::new(
            "error",
            subject,
            format!("{reason}: {message}"),
            "",
        ));
    }
    findings
}

/// The nodes that Berth has closed for their profiles for longer than the default maximum hold.
fn long_closed_nodes(index: &Index) -> Option<Finding> {
    let nodes = index.nodes();
    let closed = nodes.marked(Mark::Tainted).and(nodes.marked(Mark::Owing));
    let is_overdue = |member: &Member<'_>| {
        let hold = member.node.hold.as_ref();
        hold.is_some_and(|hold| Timestamp::now().duration_since(hold.since) > OVERDUE)
    };
    let overdue: Vec<Member<'_>> = nodes.by_name(&closed).filter(is_overdue).collect();
    let first = overdue.first()?;
    let names: Vec<&str> = overdue.iter().map(|member| &**member.name()).collect();
    let lacks = inspect::lacking_profiles(index, first)?;
    Some(Finding::new(
        "error",
        format!("Nodes {}", some(&names)),
        format!(
            "They have been closed for over {OVERDUE:#}. On {}, {lacks}.",
            first.name()
        ),
        "Mend the agent or the kubelet there, delete the node, or lower the chart value maxHold.",
    ))
}

fn missed_pods(index: &Index) -> Option<Finding> {
    let mut missed: Vec<_> = explain::missed_pods(index).collect();
    let failed = index.pods().failed().keys();
    missed.extend(failed.filter(|&pod| intention(index, &Key::Miss(pod.clone())).is_some()));
    if missed.is_empty() {
        return None;
    }
    Some(Finding::new(
        "warning",
        format!("Pods {}", some(&missed)),
        "They lack what a rule gives, or their device.",
        "berth why pod/NAME",
    ))
}

fn concerns_of_rules(snapshot: &Snapshot) -> Vec<Finding> {
    let (rules, evasions) = (snapshot.index().rules(), Evasions::find(snapshot));
    let mut findings = Vec::new();
    for sidecar in rules.sidecars().values() {
        findings.extend(sidecars::concerns(snapshot, sidecar));
    }
    for binding in rules.bindings().values() {
        findings.extend(bindings::concerns(snapshot, binding, &evasions));
    }
    for policy in rules.policies().values() {
        findings.extend(policies::warnings(snapshot, policy));
        findings.extend(policies::exceptions(snapshot, policy));
    }
    findings.extend(prerequisites::all_concerns(snapshot));
    findings
}

pub(super) fn check(snapshot: &Snapshot) -> Vec<Finding> {
    let index = snapshot.index();
    let mut findings = failing_nodes(index);
    if snapshot.gaps.knows_holds() {
        findings.extend(long_closed_nodes(index));
    }
    for entry in snapshot.profiles() {
        findings.extend(why::profile::explain(snapshot, entry));
    }
    findings.extend(why::rule::verdicts(snapshot));
    findings.extend(concerns_of_rules(snapshot));
    if snapshot.gaps.knows_rules() {
        findings.extend(missed_pods(index));
    } else {
        findings.extend(events::misses(snapshot));
    }
    findings.retain(|one| one.level != "ok");
    findings
}
