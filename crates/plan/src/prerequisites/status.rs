//! A prerequisite's status.

use berth_api::{
    Condition,
    node::is_same_taint,
    prerequisite::{DryRun, PrerequisiteStatus, Progress},
};
use jiff::SignedDuration;

use super::{Judge, Prerequisite, PrerequisiteRule, record_of};
use crate::{
    Effect, Write,
    condition::Finding,
    facts::Node,
    rules::{PENDING, facts::INVALID, update},
};

const MAX_WAITING: usize = 5;
/// A node that joins and opens in good time is no reason to write the rule.
const NODE_PATIENCE: SignedDuration = SignedDuration::from_secs(10);

pub(crate) fn plan(judge: &Judge<'_>) -> Vec<Effect> {
    let write = |rule: &PrerequisiteRule| {
        let mut status = PrerequisiteStatus::default();
        let finding = match rule
            .spec
            .as_ref()
            .map(|spec| (spec, spec.obstacle(judge.world)))
        {
            Err(fault) => Finding::no(INVALID, format!("{fault}. No node is held.")),
            Ok((_, Some((reason, fix)))) => Finding::no(reason, format!("{fix}. No node is held.")),
            Ok((spec, None)) => survey(judge, rule, spec, &mut status),
        };
        let ready = finding.condition(
            Condition::READY,
            &rule.status.conditions,
            rule.generation,
            judge.now,
        );
        status.conditions.push(ready.clone());
        let only_nodes = status.conditions == rule.status.conditions;
        let effect = (status != rule.status)
            .then(|| update(rule, Write::Prerequisite(Box::new(status)), &ready, false))?;
        Some(if only_nodes {
            Effect {
                patience: NODE_PATIENCE,
                ..effect
            }
        } else {
            effect
        })
    };
    judge
        .world
        .prerequisites
        .values()
        .filter_map(write)
        .collect()
}

fn survey(
    judge: &Judge<'_>,
    rule: &PrerequisiteRule,
    spec: &Prerequisite,
    status: &mut PrerequisiteStatus,
) -> Finding {
    let (taint, mut counts, mut settled) =
        (spec.taint(&judge.world.settings), DryRun::default(), true);
    let conditions: Vec<&String> = spec
        .requirements()
        .filter_map(|(_, one)| Some(&one.condition.as_ref()?.type_))
        .collect();
    let lacks_one = |node: &Node| {
        conditions
            .iter()
            .any(|name| !node.offer.conditions.contains_key(*name))
    };
    for node in judge.world.nodes.values().filter(|node| spec.selects(node)) {
        let (record, lacks, _) = judge.advance(rule, spec, node);
        let tainted = node.taints.iter().any(|other| is_same_taint(other, &taint));
        settled &= record_of(rule, node)
            .is_some_and(|stored| stored.state == record.state && stored.taint == record.taint);
        counts.selected += 1;
        counts.to_close += i32::from(lacks.is_some() && !tainted);
        counts.to_open += i32::from(lacks.is_none() && tainted);
        counts.missing_condition += i32::from(lacks_one(node));
        if let Some(lacks) = lacks.filter(|_| status.waiting.len() < MAX_WAITING) {
            let opened = if record.state == Progress::Expired {
                " (opened by the maximum hold)"
            } else {
                ""
            };
            status
                .waiting
                .push(format!("{}: {lacks}{opened}", node.id.key));
        }
    }
    status.dry_run = spec.spec.dry_run.then_some(counts);
    if spec.spec.dry_run {
        Finding::yes(
            "DryRun",
            "No node is held; status.dryRun says what would happen.",
        )
    } else if settled || rule.is_ready() {
        Finding::yes("Available", "It is in force on every node that it selects.")
    } else {
        Finding::no(PENDING, "Some nodes have yet to be written.")
    }
}
