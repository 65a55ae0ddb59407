//! One row for each profile and each rule.

use berth_api::{
    Condition, Phase,
    audit::WouldDeny,
    policy::{Mode, PolicyCounts},
    prerequisite::Progress,
    seccomp, spo,
};
use berth_index::rules::{PolicyRule, PrerequisiteRule, Rule, SidecarRule};
use berth_mutate::items;
use berth_reconcile::inspect;
use serde::Serialize;
use serde_json::Value;

use crate::{
    explain::{health, modes, policies, sidecars, snapshot::Snapshot},
    kinds, readiness,
};

/// In place of a count that the snapshot lacks the objects for.
const UNKNOWN: &str = "unknown";

#[derive(PartialEq, Serialize)]
pub(super) struct Row {
    pub name: String,
    pub ready: bool,
    pub state: String,
    /// Nodes or pods that have it, out of those that should.
    pub coverage: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicyInForce>,
    #[serde(flatten)]
    pub seccomp: Option<SeccompInForce>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<sidecars::Update>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SeccompInForce {
    mode: seccomp::Mode,
    withheld: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_deny: Option<Vec<WouldDeny>>,
    /// The same in words.
    #[serde(skip)]
    pub summary: String,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PolicyInForce {
    mode: Mode,
    profile: String,
    dry_run: bool,
    pods: PolicyCounts,
    /// The same in words.
    #[serde(skip)]
    pub summary: String,
}

fn rule_row<T, S>(kind: &str, rule: &Rule<T, S>, coverage: String) -> Row {
    let (state, message) = rule
        .ready
        .as_ref()
        .map_or(("Pending", ""), |ready| (&ready.reason, &ready.message));
    Row {
        name: format!("{}/{}", kinds::word_for(kind), rule.id.key),
        ready: rule.is_ready(),
        state: state.into(),
        coverage,
        message: message.into(),
        policy: None,
        seccomp: None,
        update: None,
    }
}

fn recording_row(key: &str, recording: &Value) -> Row {
    let ready = readiness::current(recording).unwrap_or(&Value::Null);
    let pods = items(&recording["status"]["activeWorkloads"]).len();
    Row {
        name: format!("{}/{key}", kinds::word_for(spo::RECORDING)),
        ready: readiness::is_ready(recording),
        state: ready["reason"].as_str().unwrap_or("Pending").into(),
        coverage: format!("{pods} pods listed"),
        message: ready["message"].as_str().unwrap_or_default().into(),
        policy: None,
        seccomp: None,
        update: None,
    }
}

fn sidecar_row(sidecar: &SidecarRule) -> Row {
    let pods = sidecar.rule.status.pods;
    let selected = pods.current + pods.outdated + pods.missing;
    Row {
        update: sidecars::Update::of(sidecar),
        ..rule_row(
            "Sidecar",
            &sidecar.rule,
            format!("{}/{selected} pods", pods.current),
        )
    }
}

fn policy_row(snapshot: &Snapshot, found: &PolicyRule) -> Row {
    let pods = policies::counts(snapshot, found);
    let selected = pods.current + pods.missing + pods.opted_out;
    let coverage = format!("{}/{selected} pods", pods.current);
    let in_force = found.in_force().map(|policy| PolicyInForce {
        mode: policy.spec.mode,
        profile: policy.profile().to_string(),
        dry_run: policy.spec.dry_run,
        pods,
        summary: policies::summary(policy, pods),
    });
    Row {
        policy: in_force,
        ..rule_row("ProfilePolicy", &found.rule, coverage)
    }
}

fn prerequisite_row(snapshot: &Snapshot, stored: &PrerequisiteRule) -> Row {
    let rule = &stored.rule;
    let members = snapshot.index().nodes().members();
    let states: Vec<Progress> = members
        .filter_map(|member| Some(member.node.records.get(&*rule.id.key)?.state))
        .collect();
    let met = states.iter().filter(|state| **state == Progress::Met);
    let coverage = of_nodes(snapshot, met.count(), states.len());
    rule_row("Prerequisite", rule, coverage)
}

fn of_nodes(snapshot: &Snapshot, have: usize, should: usize) -> String {
    if snapshot.gaps.knows_holds() {
        format!("{have}/{should} nodes")
    } else {
        UNKNOWN.into()
    }
}

pub(super) fn profiles(snapshot: &Snapshot) -> Vec<Row> {
    let index = snapshot.index();
    let profiles = snapshot.profiles().map(|entry| {
        let (status, (have, capable)) = (&entry.profile.status, inspect::coverage(index, entry));
        let ready = status.condition(Condition::READY);
        Row {
            name: entry.title().to_lowercase().replace(' ', "/"),
            ready: status.holds(Condition::READY)
                && ready.and_then(|ready| ready.observed_generation)
                    == Some(entry.profile.generation),
            state: format!("{:?}", status.status.unwrap_or(Phase::Pending)),
            coverage: of_nodes(snapshot, have, capable),
            message: ready.map(|ready| ready.message.clone()).unwrap_or_default(),
            policy: None,
            update: None,
            seccomp: modes::mode(entry).map(|mode| SeccompInForce {
                mode,
                withheld: status.holds(Condition::WITHHELD),
                would_deny: status.would_deny.clone(),
                summary: modes::summary(status),
            }),
        }
    });
    profiles.collect()
}

pub(super) fn rules(snapshot: &Snapshot, namespace: Option<&str>) -> Vec<Row> {
    let index = snapshot.index();
    let sidecars = index.rules().sidecars().values().map(sidecar_row);
    let bindings = index
        .rules()
        .bindings()
        .values()
        .filter(|rule| namespace.is_none_or(|wanted| rule.id.namespace() == wanted));
    let bindings = bindings.map(|rule| {
        rule_row(
            "ProfileBinding",
            rule,
            format!("{} pods listed", rule.status.active_workloads.len()),
        )
    });
    let mut rows: Vec<Row> = sidecars.chain(bindings).collect();
    for policy in index.rules().policies().values() {
        rows.push(policy_row(snapshot, policy));
    }
    for prerequisite in index.rules().prerequisites().values() {
        rows.push(prerequisite_row(snapshot, prerequisite));
    }
    for (key, recording) in snapshot.all(spo::RECORDING) {
        if namespace.is_none_or(|wanted| recording["metadata"]["namespace"] == wanted) {
            rows.push(recording_row(key, recording));
        }
    }
    if let Some((reason, message)) = health::why_no_rule_acts(snapshot) {
        for row in rows.iter_mut().filter(|row| row.ready) {
            row.ready = false;
            row.state = reason.into();
            row.message = message.into();
        }
    }
    rows
}
