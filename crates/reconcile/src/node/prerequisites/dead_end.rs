//! Why a node will not meet a prerequisite without someone's help.
//!
//! Some causes can be read off the cluster at once. All others show in that the node has waited for long.

use std::collections::BTreeSet;

use berth_api::{
    ConditionStatus, names,
    node::register::entry,
    pod::Placement,
    prerequisite::{Progress, Requirement},
};
use berth_index::{
    Index, Source, after,
    nodes::{Member, lasting_taints},
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;

use super::{
    evidence::has_pod,
    step::{self, Step},
    version::{Version, selecting},
};

/// A node that has waited for this long is reported, although no cause is known. It is the default maximum hold.
pub const OVERDUE: SignedDuration = SignedDuration::from_mins(5);

/// Why a node will not meet a rule by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadEnd {
    /// The cause, as one word for programs.
    pub reason: &'static str,
    /// The cause, for people.
    pub cause: String,
    /// What to do.
    pub fix: String,
}

pub(crate) fn dead_end(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    step: &Step,
    now: Timestamp,
) -> Option<DeadEnd> {
    let lacks = step.lacks.as_ref()?;
    if let Some(found) = known_cause(index, version, member, now) {
        return Some(found);
    }
    if overdue_from(index, version, member, step)? > now {
        return None;
    }
    if member.node.ready == ConditionStatus::Unknown {
        return Some(DeadEnd {
            reason: "KubeletSilent",
            cause: "the kubelet is silent, so the clock of the maximum hold stands".into(),
            fix: "Bring the node back, or delete it.".into(),
        });
    }
    Some(DeadEnd {
        reason: "Overdue",
        cause: format!("after over {OVERDUE:#}, {lacks}"),
        fix: "Check what should provide that, and that it tolerates the node's taints. To open the node, lower \
              spec.maxHold or delete the rule."
            .into(),
    })
}

/// From when a waiting node counts as stuck. `None` if the maximum hold opens it by then.
pub(crate) fn overdue_from(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    step: &Step,
) -> Option<Timestamp> {
    let max_hold = version.rule.max_hold(index.settings());
    let ends_in_time = max_hold.is_some_and(|hold| hold <= OVERDUE)
        && member.node.ready != ConditionStatus::Unknown;
    if step.record.state != Progress::Waiting || ends_in_time {
        return None;
    }
    Some(after(step.record.since, OVERDUE))
}

fn known_cause(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    now: Timestamp,
) -> Option<DeadEnd> {
    let evidence = step::evidence(index, version, member, now);
    let cause = |requirement: &Requirement| {
        evidence.one(requirement).lacks?;
        of_requirement(index, version, member, requirement)
    };
    let spec = &version.rule.spec;
    if let Some(found) = spec.all_of.iter().find_map(cause) {
        return Some(found);
    }
    let of_every_choice: Option<Vec<DeadEnd>> = spec.any_of.iter().map(cause).collect();
    of_every_choice?.into_iter().next()
}

fn of_requirement(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    requirement: &Requirement,
) -> Option<DeadEnd> {
    if let Some(set) = &requirement.daemon_set {
        return of_daemon_set(index, version, member, &set.key());
    }
    if requirement.host_path.is_some() && member.report().is_none() {
        return of_daemon_set(index, version, member, &index.settings().own(names::AGENT));
    }
    if requirement.resource_slice.is_some() && index.watches().is_missing(Source::Slices) {
        return Some(DeadEnd {
            reason: "ApiNotServed",
            cause: "the cluster does not serve resource.k8s.io/v1".into(),
            fix: "A resourceSlice needs Kubernetes 1.34 or later. Ask for something else.".into(),
        });
    }
    None
}

/// Why the DaemonSet will never have a pod on the node.
fn of_daemon_set(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    key: &str,
) -> Option<DeadEnd> {
    let Some(placement) = index.rules().daemon_sets().get(key) else {
        return Some(DeadEnd {
            reason: "DaemonSetMissing",
            cause: format!("there is no DaemonSet {key}"),
            fix: "Create it, or correct its name in the rule.".into(),
        });
    };
    if has_pod(index, member, key) {
        return None;
    }
    let whatever_its_taints = Placement {
        tolerations: Placement::anywhere().tolerations,
        ..placement.clone()
    };
    if !member.is_in(&index.nodes().fitting(&whatever_its_taints)) {
        return Some(DeadEnd {
            reason: "DaemonSetSkipsNode",
            cause: format!("the node selector or affinity of DaemonSet {key} leaves the node out"),
            fix: "Narrow the rule's spec.nodeSelector to the DaemonSet's nodes, or widen the DaemonSet.".into(),
        });
    }
    let own = version
        .record_on(member.node)
        .and_then(|record| record.taint.as_ref());
    let mut lasting = lasting_taints(member.node).chain(own);
    if let Some(taint) = lasting.find(|taint| blocks(taint, placement)) {
        return Some(DeadEnd {
            reason: "TaintNotTolerated",
            cause: format!(
                "DaemonSet {key} does not tolerate the taint {}",
                entry(taint)
            ),
            fix: toleration_for(taint),
        });
    }
    let mut blockers = blockers(index, member, placement).into_iter();
    let (other, taint) = blockers.find(|(other, _)| waits_for(index, member, *other, version))?;
    Some(DeadEnd {
        reason: "Deadlock",
        cause: format!(
            "DaemonSet {key} does not tolerate the taint {} of Prerequisite {}, which in turn waits for this rule",
            entry(taint),
            other.id.key
        ),
        fix: toleration_for(taint),
    })
}

fn toleration_for(taint: &Taint) -> String {
    format!(
        "Give the DaemonSet the toleration {{key: {}, operator: Exists}}.",
        taint.key
    )
}

fn blocks(taint: &Taint, placement: &Placement) -> bool {
    taint.effect != "PreferNoSchedule" && !placement.tolerates(taint)
}

/// The rules whose taint keeps a pod with this placement off the node, each with that taint.
fn blockers<'a>(
    index: &'a Index,
    member: &Member<'a>,
    placement: &Placement,
) -> Vec<(Version<'a>, &'a Taint)> {
    let mut found = Vec::new();
    for version in selecting(index, member.node) {
        if let Some(taint) = version
            .record_on(member.node)
            .and_then(|record| record.taint.as_ref())
            && blocks(taint, placement)
        {
            found.push((version, taint));
        }
    }
    found
}

/// Whether the taint of `goal` keeps out a DaemonSet that `start` cannot do without, directly or through other rules.
fn waits_for<'a>(
    index: &'a Index,
    member: &Member<'a>,
    start: Version<'a>,
    goal: Version<'_>,
) -> bool {
    let (mut to_visit, mut visited) = (vec![start], BTreeSet::new());
    while let Some(version) = to_visit.pop() {
        if version.id.key == goal.id.key {
            return true;
        }
        if !visited.insert(&version.id.key) {
            continue;
        }
        for set in version
            .rule
            .spec
            .all_of
            .iter()
            .filter_map(|one| one.daemon_set.as_ref())
        {
            if let Some(placement) = index.rules().daemon_sets().get(set.key().as_str())
                && !has_pod(index, member, &set.key())
            {
                to_visit.extend(
                    blockers(index, member, placement)
                        .into_iter()
                        .map(|(other, _)| other),
                );
            }
        }
    }
    false
}
