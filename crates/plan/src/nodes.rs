//! Which nodes are closed.

use berth_api::{
    ConditionStatus, Module,
    node::{Hold, HoldReason, is_own_taint, is_same_taint},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;

use crate::{
    Effect, Memory, Notice, Plan, World, Write, a_few,
    facts::Node,
    fleet::{Member, Straggler, Survey},
    prerequisites::{self, Demand},
};

pub(crate) fn plan(world: &World, memory: &mut Memory, now: Timestamp) -> Plan {
    memory.forget_openings(|name, version| {
        world
            .nodes
            .get(name)
            .is_some_and(|node| node.id.version == version)
    });
    let survey = Survey::take(world, memory, now);
    let within_budget = within_budget(&survey, now);
    let mut plan = Plan {
        wake: survey.next_due(now),
        ..Plan::default()
    };
    let prerequisites = prerequisites::Judge::new(world, now);
    // Every node is looked at, selected or not, so that relabelling one cannot strand the taint on it.
    for member in Member::all(world, memory) {
        let straggler = survey
            .straggler(member.name())
            .filter(|_| world.settings.taint);
        let hold =
            straggler.and_then(|straggler| wanted_hold(world, straggler, within_budget, now));
        plan.wake_at(hold.as_ref().and_then(|hold| expiry(world, &member, hold)));
        let demand = prerequisites.demand(member.node);
        plan.wake_at(demand.wake);
        plan.effects.extend(change(world, &member, hold, demand));
    }
    plan.effects
        .extend(prerequisites::status::plan(&prerequisites));
    plan
}

/// Closing is for the odd node. If more than a tenth fail, the fault is not theirs, and closing them would take the
/// capacity from pods that need no profile at all. Nodes that are not Ready have none to take, and are not counted.
fn within_budget(survey: &Survey<'_>, now: Timestamp) -> bool {
    let counts = |Straggler { member, due }: &&Straggler<'_>| {
        let closed_for_lag = member.tainted && member.hold_reason() == Some(HoldReason::Lagging);
        let overdue = !member.tainted && !member.is_expired() && *due <= now;
        member.node.ready == ConditionStatus::True && (closed_for_lag || overdue)
    };
    survey.behind.iter().filter(counts).count() <= (survey.selected.len() / 10).max(1)
}

fn wanted_hold(
    world: &World,
    straggler: &Straggler<'_>,
    within_budget: bool,
    now: Timestamp,
) -> Option<Hold> {
    let member = &straggler.member;
    let starting = |reason| Hold {
        reason,
        since: now,
        taint: world.settings.taint_key.clone(),
        excused: Vec::new(),
    };
    if member.is_expired() {
        return member.node.hold.clone();
    }
    if !member.tainted {
        let may_close = within_budget || member.node.ready != ConditionStatus::True;
        return (straggler.due <= now && may_close).then(|| starting(HoldReason::Lagging));
    }
    let hold = match &member.node.hold {
        Some(hold) => Hold {
            since: hold.since,
            ..starting(hold.reason)
        },
        // The kubelet or an autoscaler put the taint there.
        None => starting(HoldReason::Joining),
    };
    if expiry(world, member, &hold).is_some_and(|expiry| expiry <= now) {
        Some(starting(HoldReason::Expired))
    } else if member.opening {
        // Any write settles the doubt: whichever of the two arrives second fails.
        Some(starting(hold.reason))
    } else {
        Some(hold)
    }
}

/// When the maximum hold ends. The clock stands while the kubelet is silent: opening a dead node gains nothing, and
/// would let pods onto it at the very moment that it comes back without their profiles.
fn expiry(world: &World, member: &Member<'_>, hold: &Hold) -> Option<Timestamp> {
    let since = match hold.reason {
        HoldReason::Joining => hold.since,
        HoldReason::Lagging => hold
            .since
            .max(member.node.ready_since.unwrap_or(hold.since)),
        HoldReason::Expired => return None,
    };
    since
        .checked_add(world.settings.max_hold?)
        .ok()
        .filter(|_| member.node.ready != ConditionStatus::Unknown)
}

/// The node's taints with Berth's as they should be. Those that stay keep their place, and when they were added.
fn taints(world: &World, node: &Node, hold: Option<&Hold>, demand: &Demand) -> Vec<Taint> {
    let closing = hold
        .filter(|hold| hold.reason != HoldReason::Expired)
        .map(Hold::to_taint);
    let mut wanted: Vec<&Taint> = Vec::new();
    for taint in closing.iter().chain(
        demand
            .records
            .values()
            .filter_map(|record| record.taint.as_ref()),
    ) {
        wanted
            .extend((!wanted.iter().any(|earlier| is_same_taint(earlier, taint))).then_some(taint));
    }
    let is_ours = |taint: &Taint| {
        is_own_taint(taint, &world.settings.taint_key, node.hold.as_ref())
            || demand.owned.iter().any(|own| is_same_taint(own, taint))
    };
    let stays = |taint: &&Taint| {
        !is_ours(taint)
            || wanted.iter().any(|own| {
                is_same_taint(own, taint) && (own.value.is_none() || own.value == taint.value)
            })
    };
    let mut taints: Vec<Taint> = node.taints.iter().filter(stays).cloned().collect();
    wanted.retain(|own| !taints.iter().any(|taint| is_same_taint(own, taint)));
    taints.extend(wanted.into_iter().cloned());
    taints
}

/// The absence labels to set or remove. A kubelet that restarts kills the pods whose affinity no longer holds, so none is
/// set under a pod that excludes it.
fn absences(world: &World, member: &Member<'_>) -> Vec<(Module, bool)> {
    let change = |module: Module| {
        let labelled = member.node.labels.contains_key(&module.absence_label());
        let is_absent = match member.report {
            _ if !world.catalog.policy().is_on(module) => false,
            Some(_) => !member.supports(module),
            None => labelled,
        };
        let excluded = || {
            world.workloads.values().any(|pod| {
                pod.excludes.contains(&module) && pod.node.as_deref() == Some(member.name())
            })
        };
        (is_absent != labelled && (labelled || !excluded())).then_some((module, is_absent))
    };
    Module::OPTIONAL.into_iter().filter_map(change).collect()
}

fn change(
    world: &World,
    member: &Member<'_>,
    hold: Option<Hold>,
    demand: Demand,
) -> Option<Effect> {
    let node = member.node;
    let taints = taints(world, node, hold.as_ref(), &demand);
    let absent = absences(world, member);
    if absent.is_empty()
        && hold == node.hold
        && taints == node.taints
        && demand.records == node.records
    {
        return None;
    }
    let notice = match (member.hold_reason(), hold.as_ref().map(|hold| hold.reason)) {
        (_, Some(HoldReason::Lagging)) if !member.tainted => Some(Notice::warning(
            "NodeClosed",
            format!(
                "Closed to new pods, because {}. Check the Berth agent on this node.",
                shortfall(world, member)
            ),
        )),
        (before, Some(HoldReason::Expired)) if before != Some(HoldReason::Expired) => {
            Some(Notice::warning(
                "MaximumHoldReached",
                format!(
                    "Opened after the maximum hold, although {}. Pods that need them may fail to start here, or start \
                 under an earlier version. Check the Berth agent on this node, or cordon it.",
                    shortfall(world, member)
                ),
            ))
        }
        (Some(HoldReason::Lagging | HoldReason::Expired), None) => Some(Notice::normal(
            "NodeOpened",
            "The node is no longer held.".into(),
        )),
        _ => None,
    };
    let notices = notice.into_iter().chain(demand.notices).collect();
    Some(Effect {
        notices,
        ..Effect::new(
            &node.id,
            Write::Node {
                taints,
                hold,
                records: demand.records,
                absent,
            },
        )
    })
}

pub(crate) fn shortfall(world: &World, member: &Member<'_>) -> String {
    let missing = world
        .published
        .values()
        .filter(|published| !member.has(published.digest));
    let missing = a_few(
        missing
            .filter_map(|published| published.file.as_ref())
            .filter(|file| member.supports(file.module())),
        ", ",
    );
    match member.report.map(|report| report.errors.first()) {
        None => format!("its agent has not reported these profiles: {missing}"),
        Some(None) => format!("it lacks these profiles: {missing}"),
        Some(Some(error)) => format!("it lacks these profiles: {missing} ({})", error.message),
    }
}
