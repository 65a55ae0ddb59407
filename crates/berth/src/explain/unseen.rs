//! Telling the user what a command could not see.

use std::collections::BTreeSet;

use berth_api::{Kind, spo};

use super::{
    Finding,
    snapshot::{Gap, SCC, Snapshot},
};

const SUBJECT: &str = "Not checked";
/// Someone who lacks no more kinds than this is told which rights to ask for.
const FEW_KINDS: usize = 6;

/// What a person misses without this kind.
fn topic(kind: &str) -> &'static str {
    match kind {
        "Pod" => "pods",
        "Event" => "events",
        "Namespace" => "namespace labels",
        "Node" | "NodeReport" | "CSINode" | "ResourceSlice" => "nodes",
        "NodePool" => "autoscalers",
        SCC => "SCCs",
        "Sidecar" => "sidecars",
        "ProfileBinding" => "bindings",
        "ProfilePolicy" => "policies",
        "Prerequisite" => "prerequisites",
        spo::RECORDING => "recordings",
        _ if kind == "ResolvedProfile" || Kind::named(kind).is_some() => "profiles",
        _ => "the health of Berth itself",
    }
}

fn topics(kinds: &[&str]) -> String {
    let topics: BTreeSet<&str> = kinds.iter().map(|kind| topic(kind)).collect();
    match Vec::from_iter(topics).split_last() {
        Some((last, [])) => (*last).into(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

pub fn not_checked(level: &'static str, cause: impl Into<String>, next: &str) -> Finding {
    Finding::new(level, SUBJECT, cause, next)
}

/// One finding for all that is forbidden, one for what was seen in one namespace, and one for each list that failed.
pub fn findings(snapshot: &Snapshot, level: &'static str) -> Vec<Finding> {
    let (mut forbidden, mut partial, mut home) = (Vec::new(), Vec::new(), "");
    let mut failures = Vec::new();
    for (kind, gap) in snapshot.gaps.all() {
        match gap {
            Gap::Forbidden => forbidden.push(kind),
            Gap::OnlyIn(namespace) => {
                partial.push(kind);
                home = namespace;
            }
            Gap::Failed(error) => failures.push(not_checked(level, format!("{kind}: {error}"), "")),
        }
    }
    let mut findings = Vec::new();
    if !partial.is_empty() {
        let cause = format!(
            "Other namespaces. You may not list {} in the whole cluster, so only those of {home} were read.",
            topics(&partial)
        );
        findings.push(not_checked(level, cause, ""));
    }
    if !forbidden.is_empty() {
        let cause = format!("You lack the rights to see {}.", topics(&forbidden));
        let next = if forbidden.contains(&"Pod") {
            "Pass -n with a namespace that you may read.".into()
        } else if forbidden.len() > FEW_KINDS {
            "An administrator can run this to see the rest.".into()
        } else {
            format!(
                "Ask an administrator to run this, or for the right to list {}.",
                forbidden.join(", ")
            )
        };
        findings.push(not_checked(level, cause, &next));
    }
    findings.extend(failures);
    findings
}
