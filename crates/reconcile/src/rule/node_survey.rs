//! How the nodes stand with one prerequisite.

use berth_api::{
    node::is_same_taint,
    prerequisite::{DryRun, Progress},
};
use berth_index::{
    Index, Name,
    nodes::{Mark, Member},
};
use jiff::Timestamp;

use crate::{
    effect::earliest,
    node::prerequisites::{DeadEnd, Step, Version, advance, dead_end, overdue_from},
};

const MAX_WAITING: usize = 5;

#[derive(Default)]
pub(super) struct Survey {
    /// The first few nodes that lack something, and what.
    pub waiting: Vec<String>,
    pub counts: DryRun,
    /// The first dead end, and the nodes that are in it.
    pub stuck: Option<(DeadEnd, Vec<Name>)>,
    /// The nodes that `maxClosed` leaves open.
    pub spared: Vec<Name>,
    /// Those that go without the taint for the controller's sake.
    pub refuges: Vec<Name>,
    /// How many nodes that could run pods are closed, or would be but for the controller.
    closed: usize,
    /// Whether some node's record has yet to be written.
    pub is_unwritten: bool,
    pub wake: Option<Timestamp>,
    pub visited: usize,
}

/// Once a rule is Ready, only the nodes with a record that is not `Met` have to be looked at.
pub(super) fn take(index: &Index, version: Version<'_>, is_ready: bool, now: Timestamp) -> Survey {
    let nodes = index.nodes();
    let candidates = if is_ready && !version.rule.spec.dry_run {
        nodes.marked(Mark::Unmet)
    } else {
        nodes.all()
    };
    let mut survey = Survey::default();
    for member in nodes.by_name(candidates) {
        survey.visited += 1;
        if version.rule.selects(&member.node.labels) {
            let step = advance(index, version, &member, now);
            survey.count(index, version, &member, &step);
            survey.name(&member, &step);
            survey.look_for_dead_end(index, version, &member, &step, now);
        }
    }
    survey
}

impl Survey {
    /// Nodes that can run no agent, such as those of Fargate, are no place for ordinary pods.
    pub fn closes_every_node(&self, index: &Index, version: Version<'_>) -> bool {
        let nodes = index.nodes();
        let ordinary = nodes.all().without(&nodes.agentless()).len();
        // A dry run closes none, so each node finds room under the limit.
        let is_limited = version.rule.spec.dry_run
            && version
                .rule
                .max_closed(nodes)
                .is_some_and(|limit| limit < ordinary);
        let only_prefers = version.rule.taint(index.settings()).effect == "PreferNoSchedule";
        self.closed == ordinary && ordinary > 0 && !is_limited && !only_prefers
    }

    fn count(&mut self, index: &Index, version: Version<'_>, member: &Member<'_>, step: &Step) {
        let (node, taint) = (member.node, version.rule.taint(index.settings()));
        let is_tainted = node.taints.iter().any(|other| is_same_taint(other, &taint));
        let stored = version
            .record_on(node)
            .map(|record| (record.state, &record.taint));
        let mut tests = version
            .rule
            .requirements()
            .filter_map(|(_, one)| one.condition.as_ref());
        let lacks_condition = tests.any(|test| !node.conditions.contains_key(&test.type_));
        let is_closed = step.record.state == Progress::Waiting;

        self.is_unwritten |= stored != Some((step.record.state, &step.record.taint));
        self.wake = earliest(self.wake, step.wake);
        self.closed += usize::from(is_closed && member.agentless().is_none());
        self.counts.selected += 1;
        self.counts.to_close += i32::from(step.lacks.is_some() && !is_tainted);
        self.counts.to_open += i32::from(step.lacks.is_none() && is_tainted);
        self.counts.missing_condition += i32::from(lacks_condition);
    }

    fn name(&mut self, member: &Member<'_>, step: &Step) {
        if self.waiting.len() < MAX_WAITING
            && let Some(lacks) = step.describe()
        {
            self.waiting.push(format!("{}: {lacks}", member.name()));
        }
        if step.record.is_refuge {
            self.refuges.push(member.name().clone());
        } else if step.record.state == Progress::Spared {
            self.spared.push(member.name().clone());
        }
    }

    fn look_for_dead_end(
        &mut self,
        index: &Index,
        version: Version<'_>,
        member: &Member<'_>,
        step: &Step,
        now: Timestamp,
    ) {
        if self
            .stuck
            .as_ref()
            .is_some_and(|(_, nodes)| nodes.len() >= MAX_WAITING)
        {
            return;
        }
        let Some(found) = dead_end(index, version, member, step, now) else {
            // In a dry run no node has begun to wait.
            if !version.rule.spec.dry_run {
                self.wake = earliest(self.wake, overdue_from(index, version, member, step));
            }
            return;
        };
        let (first, nodes) = self
            .stuck
            .get_or_insert_with(|| (found.clone(), Vec::new()));
        if *first == found {
            nodes.push(member.name().clone());
        }
    }
}
