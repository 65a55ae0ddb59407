//! What the prerequisites ask of one node.

use berth_api::prerequisite::{Progress, Record, Records};
use berth_index::{
    Index, Source,
    nodes::{Mark, Member, Node},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;

use super::{
    dead_end::{DeadEnd, dead_end},
    step::{Step, advance, expiry},
    version::{Version, choose, selecting},
};
use crate::effect::{Event, earliest};

/// While more nodes than this wait for a rule, its status speaks for them, and they get no Event each.
const MAX_EVENTS: usize = 20;

#[derive(Default)]
pub(crate) struct Demand {
    /// The records that the node should carry. Those that wait hold the taints that it should have.
    pub records: Records,
    /// The taints of the rules that select the node. They are Berth's to lift, whoever put them there.
    pub owned: Vec<Taint>,
    pub events: Vec<Event>,
    pub wake: Option<Timestamp>,
}

/// What a node lacks of one rule.
pub struct Lack {
    /// The rule's name.
    pub rule: String,
    /// What the node lacks, and why it is open if it is.
    pub what: String,
    /// The taint that closes it.
    pub taint: Option<Taint>,
    /// Why that will not change by itself, if it will not.
    pub dead_end: Option<DeadEnd>,
}

/// The records that a node starts with. It waits for every rule that selects it, until the leader has looked.
pub fn at_registration(index: &Index, node: &Node, now: Timestamp) -> Records {
    let mut records = Records::new();
    for version in selecting(index, node) {
        if !version.is_registered(index) {
            continue;
        }
        let record = Record {
            uid: version.id.uid.clone(),
            boot: node.boot_id.clone(),
            state: Progress::Waiting,
            since: now,
            taint: Some(version.rule.taint(index.settings())),
            rebooted: None,
            was_open: false,
            is_refuge: false,
            // They hold users' text, which the policy on what a kubelet registers with could refuse.
            terms: None,
        };
        records.insert(version.id.key.to_string(), record);
    }
    records
}

pub(crate) fn demand(index: &Index, member: &Member<'_>, now: Timestamp) -> Demand {
    let mut demand = Demand::default();
    for version in selecting(index, member.node) {
        let (name, stored) = (&version.id.key, version.record_on(member.node));
        if !version.is_registered(index) {
            if let Some(record) = stored {
                keep_until_maximum_hold(index, member.node, name, record, now, &mut demand);
            }
            continue;
        }
        let step = advance(index, version, member, now);
        let before = stored.map(|record| record.state);
        if before != Some(step.record.state) {
            demand.events.extend(event(index, version, before, &step));
        }
        demand.wake = earliest(demand.wake, step.wake);
        demand.owned.push(version.rule.taint(index.settings()));
        demand.records.insert(name.to_string(), step.record);
    }
    demand
}

/// The same while the evidence cannot be trusted: the records stay as they are, until their maximum hold ends.
pub(crate) fn demand_in_doubt(index: &Index, member: &Member<'_>, now: Timestamp) -> Demand {
    let node = member.node;
    let mut demand = Demand {
        records: node.records.clone(),
        ..Demand::default()
    };
    // A rule that was never read may ask for a hold without end.
    if !index.watches().has_listed(Source::Prerequisites) {
        return demand;
    }
    for (name, record) in &node.records {
        keep_until_maximum_hold(index, node, name, record, now, &mut demand);
    }
    demand
}

/// Carries a record over without weighing the evidence.
fn keep_until_maximum_hold(
    index: &Index,
    node: &Node,
    name: &str,
    record: &Record,
    now: Timestamp,
    demand: &mut Demand,
) {
    let mut record = record.clone();
    if record.state == Progress::Waiting {
        let rule = index.rules().prerequisites().get(name);
        let max_hold = match rule.and_then(|rule| choose(index, rule).rule()) {
            Some(rule) => rule.max_hold(index.settings()),
            None => index.settings().max_hold,
        };
        let expiry = expiry(node, record.since, max_hold);
        if expiry.is_some_and(|expiry| expiry <= now) {
            record.state = Progress::Expired;
            record.since = now;
            record.taint = None;
            let lacks = "it cannot be told whether the node meets it";
            demand.events.push(expired(name, lacks));
        } else {
            demand.wake = earliest(demand.wake, expiry);
        }
    }
    demand.records.insert(name.into(), record);
}

/// What the node lacks of each rule.
pub fn unmet(index: &Index, member: &Member<'_>, now: Timestamp) -> Vec<Lack> {
    let mut unmet = Vec::new();
    for version in selecting(index, member.node) {
        let step = advance(index, version, member, now);
        if let Some(what) = step.describe() {
            unmet.push(Lack {
                rule: version.id.key.to_string(),
                what,
                dead_end: dead_end(index, version, member, &step, now),
                taint: step.record.taint,
            });
        }
    }
    unmet
}

fn expired(rule: &str, lacks: &str) -> Event {
    let message =
        format!("Opened after the maximum hold of Prerequisite {rule}, although {lacks}.");
    Event::warning("MaximumHoldReached", message)
}

fn event(
    index: &Index,
    version: Version<'_>,
    before: Option<Progress>,
    step: &Step,
) -> Option<Event> {
    let (name, lacks) = (&version.id.key, step.lacks.as_deref().unwrap_or_default());
    match (before, step.record.state) {
        (_, Progress::Expired) => Some(expired(name, lacks)),
        (None, Progress::Met) => None,
        _ if many_wait_for(index, version) => None,
        (_, Progress::Waiting) if !step.record.is_left_open() => {
            let message = format!("Closed by Prerequisite {name}: {lacks}.");
            Some(Event::warning("PrerequisiteUnmet", message))
        }
        (_, Progress::Waiting | Progress::Spared) => {
            let message = format!(
                "Not closed by Prerequisite {name}, although {}.",
                step.describe()?
            );
            Some(Event::warning("PrerequisiteUnmet", message))
        }
        (Some(_), Progress::Met) => {
            let message = format!("The node meets Prerequisite {name}.");
            Some(Event::normal("PrerequisiteMet", message))
        }
    }
}

fn many_wait_for(index: &Index, version: Version<'_>) -> bool {
    let waits = |member: &Member<'_>| {
        let state = version.record_on(member.node).map(|record| record.state);
        matches!(state, Some(Progress::Waiting | Progress::Spared))
    };
    let unmet = index.nodes().by_name(index.nodes().marked(Mark::Unmet));
    unmet.filter(waits).nth(MAX_EVENTS).is_some()
}
