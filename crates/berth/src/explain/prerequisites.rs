//! What is wrong with a `Prerequisite`, and which ones keep a pod from its nodes.

use std::collections::BTreeMap;

use berth_api::{node::register::entry, pod::Placement, prerequisite::PrerequisiteStatus};
use berth_index::{
    Index, Key,
    nodes::{Mark, Member},
    rules::PrerequisiteRule,
};
use berth_reconcile::node::prerequisites::{Lack, unmet};
use jiff::Timestamp;

use super::{Finding, snapshot::Snapshot, some, warnings};

/// The status that a leader would write now.
pub fn status(snapshot: &Snapshot, stored: &PrerequisiteRule) -> PrerequisiteStatus {
    let key = Key::Prerequisite(stored.rule.id.key.clone());
    warnings::fresh_status(snapshot, &key, &stored.rule.status)
}

/// A hold that cannot end, and the rule's warnings.
pub fn concerns(snapshot: &Snapshot, stored: &PrerequisiteRule) -> Vec<Finding> {
    let (subject, status) = (
        format!("Prerequisite {}", stored.rule.id.key),
        status(snapshot, stored),
    );
    let mut findings = warnings::findings(&subject, &status.warnings);
    if let Some(stuck) = status.stuck() {
        findings.insert(0, Finding::new("error", subject, &stuck.message, ""));
    }
    findings
}

/// The concerns of every rule.
pub fn all_concerns(snapshot: &Snapshot) -> Vec<Finding> {
    let rules = snapshot.index().rules().prerequisites().values();
    rules.flat_map(|rule| concerns(snapshot, rule)).collect()
}

/// What one node lacks of each rule.
pub fn of_node(index: &Index, member: &Member<'_>, subject: &str) -> Vec<Finding> {
    let lacks = unmet(index, member, Timestamp::now());
    let finding = |lack: &Lack| explain(subject, &format!("Prerequisite {}", lack.rule), lack);
    lacks.iter().map(finding).collect()
}

fn explain(subject: &str, opening: &str, lack: &Lack) -> Finding {
    match &lack.dead_end {
        Some(end) if lack.taint.is_some() => Finding::new(
            "error",
            subject,
            format!("{opening}: {}.", end.cause),
            &end.fix,
        ),
        Some(end) => Finding::new(
            "error",
            subject,
            format!("{opening}: {}.", lack.what),
            &end.fix,
        ),
        None => Finding::new("waiting", subject, format!("{opening}: {}.", lack.what), ""),
    }
}

/// Follows each taint that keeps a pod off nodes which it could use to its rule.
pub fn keeping_out(index: &Index, placement: &Placement, subject: &str) -> Vec<Finding> {
    let nodes = index.nodes();
    let unmet_nodes = nodes.fitting(placement).and(nodes.marked(Mark::Unmet));
    let mut by_rule: BTreeMap<String, (Vec<&str>, String, Lack)> = BTreeMap::new();
    for member in nodes.by_name(&unmet_nodes) {
        for lack in unmet(index, &member, Timestamp::now()) {
            if let Some(taint) = &lack.taint
                && taint.effect != "PreferNoSchedule"
                && !placement.tolerates(taint)
            {
                let (rule, taint) = (lack.rule.clone(), entry(taint));
                let (names, ..) = by_rule.entry(rule).or_insert((Vec::new(), taint, lack));
                names.push(member.name());
            }
        }
    }
    let mut findings = Vec::new();
    for (rule, (names, taint, lack)) in by_rule {
        let opening = format!(
            "Prerequisite {rule} keeps it off {} with the taint {taint}. On {}",
            some(&names),
            names[0]
        );
        findings.push(explain(subject, &opening, &lack));
    }
    findings
}
