//! Whether a rule acts.

use berth_api::spo;
use berth_index::rules::{PolicyRule, Rule};
use berth_mutate::text;
use serde_json::Value;

use crate::{
    explain::{
        Finding,
        bindings::{self, Evasions},
        policies, prerequisites, sidecars,
        snapshot::Snapshot,
    },
    readiness,
};

pub(super) fn explain(snapshot: &Snapshot, kind: &str, key: &str) -> Option<Vec<Finding>> {
    let rules = snapshot.index().rules();
    match kind {
        "Sidecar" => {
            let sidecar = rules.sidecars().get(key)?;
            let mut findings = vec![rule(kind, &sidecar.rule)];
            findings.extend(sidecars::concerns(snapshot, sidecar));
            Some(findings)
        }
        "ProfileBinding" => {
            let binding = rules.bindings().get(key)?;
            let mut findings = vec![rule(kind, binding)];
            let evasions = Evasions::find(snapshot);
            findings.extend(bindings::concerns(snapshot, binding, &evasions));
            Some(findings)
        }
        "ProfilePolicy" => Some(policy(snapshot, rules.policies().get(key)?)),
        "Prerequisite" => {
            let found = rules.prerequisites().get(key)?;
            let mut findings = prerequisites::concerns(snapshot, found);
            for node in prerequisites::status(snapshot, found).waiting {
                findings.push(Finding::new("waiting", format!("{kind} {key}"), node, ""));
            }
            findings.push(rule(kind, &found.rule));
            Some(findings)
        }
        spo::RECORDING => Some(vec![recording(key, snapshot.get(kind, key)?)]),
        _ => None,
    }
}

fn policy(snapshot: &Snapshot, found: &PolicyRule) -> Vec<Finding> {
    let mut findings = vec![rule("ProfilePolicy", &found.rule)];
    let Some(policy) = found.in_force() else {
        return findings;
    };
    let subject = policies::subject(found);
    let summary = policies::summary(policy, policies::counts(snapshot, found));
    findings.push(Finding::new("note", &subject, format!("{summary}."), ""));
    findings.extend(policies::warnings(snapshot, found));
    findings.extend(policies::exceptions(snapshot, found));
    findings.push(policies::while_down(&subject, policy));
    findings
}

/// What the status of each rule says.
pub fn verdicts(snapshot: &Snapshot) -> Vec<Finding> {
    let rules = snapshot.index().rules();
    let mut findings = Vec::new();
    for sidecar in rules.sidecars().values() {
        findings.push(rule("Sidecar", &sidecar.rule));
    }
    for binding in rules.bindings().values() {
        findings.push(rule("ProfileBinding", binding));
    }
    for policy in rules.policies().values() {
        findings.push(rule("ProfilePolicy", &policy.rule));
    }
    for prerequisite in rules.prerequisites().values() {
        findings.push(rule("Prerequisite", &prerequisite.rule));
    }
    for (key, object) in snapshot.all(spo::RECORDING) {
        findings.push(recording(key, object));
    }
    findings
}

fn recording(key: &str, object: &Value) -> Finding {
    let level = if readiness::is_ready(object) {
        "ok"
    } else {
        "error"
    };
    let message = readiness::current(object)
        .map_or("Its latest edit has not been judged yet.", |ready| {
            text(&ready["message"])
        });
    Finding::new(level, format!("{} {key}", spo::RECORDING), message, "")
}

fn rule<T, S>(kind: &str, rule: &Rule<T, S>) -> Finding {
    let message = rule
        .ready
        .as_ref()
        .map_or("Its latest edit has not been judged yet.", |ready| {
            &ready.message
        });
    Finding::new(
        if rule.is_ready() { "ok" } else { "error" },
        format!("{kind} {}", rule.id.key),
        message,
        "",
    )
}
