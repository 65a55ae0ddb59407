//! Whether a rule acts.

use berth_api::spo;
use berth_index::rules::Rule;
use berth_mutate::text;
use serde_json::Value;

use crate::{
    explain::{Finding, snapshot::Snapshot},
    readiness,
};

pub(super) fn explain(snapshot: &Snapshot, kind: &str, key: &str) -> Option<Vec<Finding>> {
    let rules = snapshot.index().rules();
    match kind {
        "Sidecar" => Some(vec![rule(kind, &rules.sidecars().get(key)?.rule)]),
        "ProfileBinding" => Some(vec![rule(kind, rules.bindings().get(key)?)]),
        "Prerequisite" => {
            let found = rules.prerequisites().get(key)?;
            let waiting = found
                .status
                .waiting
                .iter()
                .map(|node| Finding::new("waiting", format!("{kind} {key}"), node, ""));
            Some(waiting.chain([rule(kind, found)]).collect())
        }
        spo::RECORDING => Some(vec![recording(key, snapshot.get(kind, key)?)]),
        _ => None,
    }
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
    for prerequisite in rules.prerequisites().values() {
        findings.push(rule("Prerequisite", prerequisite));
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
