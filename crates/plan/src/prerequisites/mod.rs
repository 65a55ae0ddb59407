//! Which nodes wait for which prerequisites.

mod evidence;
mod rule;
pub(crate) mod status;

use berth_api::prerequisite::{HoldMode, Progress, Record, Records};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;

use self::evidence::Evidence;
pub use self::rule::{Prerequisite, PrerequisiteRule};
use crate::{Notice, World, facts::Node};

/// While more nodes than this wait for a rule, its status speaks for them, and they get no Event each.
const MAX_EVENTS: usize = 20;

/// What the prerequisites ask of one node.
#[derive(Default)]
pub(crate) struct Demand {
    /// The records that it should carry. Those that wait hold the taints that it should have.
    pub records: Records,
    /// The taints that are Berth's to lift, whoever put them there.
    pub owned: Vec<Taint>,
    pub notices: Vec<Notice>,
    pub wake: Option<Timestamp>,
}

/// The rules that are in force.
pub(crate) struct Judge<'a> {
    world: &'a World,
    evidence: Evidence<'a>,
    now: Timestamp,
    /// Each with whether its nodes get Events.
    rules: Vec<(&'a PrerequisiteRule, &'a Prerequisite, bool)>,
}

fn in_force(world: &World) -> impl Iterator<Item = (&PrerequisiteRule, &Prerequisite)> {
    let valid = world
        .prerequisites
        .values()
        .filter_map(|rule| Some((rule, &**rule.spec.as_ref().ok()?)));
    valid.filter(|(_, spec)| !spec.spec.dry_run && spec.obstacle(world).is_none())
}

/// The records that a node starts with. It waits for every rule that selects it, until the leader has looked.
pub fn at_registration(world: &World, node: &Node, now: Timestamp) -> Records {
    let record = |(rule, spec): (&PrerequisiteRule, &Prerequisite)| {
        let (uid, boot, taint) = (
            rule.id.uid.clone(),
            node.boot_id.clone(),
            Some(spec.taint(&world.settings)),
        );
        (
            rule.id.key.clone(),
            Record {
                uid,
                boot,
                state: Progress::Waiting,
                since: now,
                taint,
                rebooted: None,
            },
        )
    };
    in_force(world)
        .filter(|(_, spec)| spec.selects(node))
        .map(record)
        .collect()
}

fn record_of<'a>(rule: &PrerequisiteRule, node: &'a Node) -> Option<&'a Record> {
    node.records
        .get(&rule.id.key)
        .filter(|record| record.uid == rule.id.uid)
}

impl<'a> Judge<'a> {
    pub fn new(world: &'a World, now: Timestamp) -> Self {
        let rules = in_force(world).map(|(rule, spec)| {
            let waits = |node: &&Node| {
                record_of(rule, node).is_some_and(|record| record.state == Progress::Waiting)
            };
            (
                rule,
                spec,
                world.nodes.values().filter(waits).count() <= MAX_EVENTS,
            )
        });
        Self {
            world,
            evidence: Evidence::new(world, now),
            now,
            rules: rules.collect(),
        }
    }

    pub fn demand(&self, node: &Node) -> Demand {
        let mut demand = Demand {
            owned: node
                .records
                .values()
                .filter_map(|record| record.taint.clone())
                .collect(),
            ..Demand::default()
        };
        for (rule, spec, with_events) in self.rules.iter().filter(|(_, spec, _)| spec.selects(node))
        {
            let (name, before) = (&rule.id.key, record_of(rule, node));
            let (record, lacks, wake) = self.advance(rule, spec, node);
            let lacks = lacks.unwrap_or_default();
            let notice = match (before.map(|before| before.state), record.state) {
                (before, after) if before == Some(after) => None,
                (_, Progress::Waiting) => Some(Notice::warning(
                    "PrerequisiteUnmet",
                    format!("Closed by Prerequisite {name}: {lacks}."),
                )),
                (_, Progress::Expired) => {
                    let message = format!(
                        "Opened after the maximum hold of Prerequisite {name}, although {lacks}."
                    );
                    Some(Notice::warning("MaximumHoldReached", message))
                }
                (Some(_), Progress::Met) => Some(Notice::normal(
                    "PrerequisiteMet",
                    format!("The node meets Prerequisite {name}."),
                )),
                (None, Progress::Met) => None,
            };
            demand
                .notices
                .extend(notice.filter(|_| *with_events || record.state == Progress::Expired));
            demand.wake = demand.wake.into_iter().chain(wake).min();
            demand.owned.push(spec.taint(&self.world.settings));
            demand.records.insert(name.clone(), record);
        }
        demand
    }

    /// What the node lacks of each rule.
    pub fn unmet(&self, node: &Node) -> Vec<String> {
        let selecting = self.rules.iter().filter(|(_, spec, _)| spec.selects(node));
        selecting
            .filter_map(|(rule, spec, _)| {
                Some(format!(
                    "Prerequisite {}: {}",
                    rule.id.key,
                    self.advance(rule, spec, node).1?
                ))
            })
            .collect()
    }

    /// The node's next record, what it lacks, and when to look again.
    fn advance(
        &self,
        rule: &PrerequisiteRule,
        spec: &Prerequisite,
        node: &Node,
    ) -> (Record, Option<String>, Option<Timestamp>) {
        let (settings, now, before) = (&self.world.settings, self.now, record_of(rule, node));
        let this_boot =
            before.filter(|record| record.boot == node.boot_id || record.boot.is_empty());
        // The kubelet reports a new boot together with a heartbeat, which is on the same clock as the evidence.
        let heartbeat = || {
            node.offer
                .conditions
                .get("Ready")
                .and_then(|(_, heard)| *heard)
                .unwrap_or(now)
        };
        let rebooted =
            this_boot.map_or_else(|| before.map(|_| heartbeat()), |record| record.rebooted);
        let was = |state| this_boot.filter(|record| record.state == state);
        let record = |state| Record {
            uid: rule.id.uid.clone(),
            boot: node.boot_id.clone(),
            state,
            since: was(state).map_or(now, |record| record.since),
            taint: (state == Progress::Waiting).then(|| spec.taint(settings)),
            rebooted: rebooted.filter(|_| state != Progress::Met),
        };
        if spec.spec.hold == HoldMode::AtJoin && was(Progress::Met).is_some() {
            return (record(Progress::Met), None, None);
        }
        let outlook = self.evidence.weigh(spec, node, rebooted);
        // The clock stands while the kubelet is silent: opening a dead node gains nothing.
        let started = record(Progress::Waiting)
            .since
            .max(node.ready_since.unwrap_or_default());
        let limit = spec
            .max_hold(settings)
            .filter(|_| node.ready != berth_api::ConditionStatus::Unknown);
        let expiry = limit.and_then(|limit| started.checked_add(limit).ok());
        let (state, wake) = match &outlook.lacks {
            None => (Progress::Met, None),
            Some(_)
                if was(Progress::Expired).is_some()
                    || expiry.is_some_and(|expiry| expiry <= now) =>
            {
                (Progress::Expired, None)
            }
            Some(_) => (Progress::Waiting, expiry),
        };
        (
            record(state),
            outlook.lacks,
            wake.into_iter().chain(outlook.wake).min(),
        )
    }
}
