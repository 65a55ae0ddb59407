//! How one node stands with one prerequisite.

use berth_api::{
    ConditionStatus,
    node::{HoldReason, is_same_taint},
    prerequisite::{HoldMode, Progress, Record},
};
use berth_index::{
    Index,
    nodes::{Member, Node},
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;

use super::{
    evidence::{Evidence, Outlook},
    limit, refuge,
    version::Version,
};
use crate::effect::earliest;

/// How a node stands with one rule now.
pub(crate) struct Step {
    pub record: Record,
    pub lacks: Option<String>,
    pub wake: Option<Timestamp>,
}

impl Step {
    /// What the node lacks, and why it is open all the same if it is.
    pub fn describe(&self) -> Option<String> {
        let lacks = self.lacks.as_ref()?;
        Some(match self.record.state {
            Progress::Expired => format!("{lacks} (opened by the maximum hold)"),
            Progress::Waiting if self.record.is_left_open() => {
                format!("{lacks} (left open for Berth's controller)")
            }
            Progress::Spared => format!("{lacks} (left open by maxClosed)"),
            Progress::Waiting | Progress::Met => lacks.clone(),
        })
    }
}

pub(crate) fn advance(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    now: Timestamp,
) -> Step {
    let (node, settings) = (member.node, index.settings());
    let before = record_of_this_boot(version, node);
    let outlook = weigh(index, version, member, now);
    let mut record = Record {
        uid: version.id.uid.clone(),
        boot: node.boot_id.clone(),
        state: Progress::Met,
        since: now,
        taint: None,
        rebooted: None,
        was_open: false,
        is_refuge: false,
        terms: settings.nri.then(|| version.rule.terms(settings)),
    };
    if outlook.lacks.is_some() {
        record.rebooted = rebooted(version, node, now);
        record_as_unmet(index, version, member, &mut record, now);
    }
    if let Some(before) = before
        && before.state == record.state
    {
        record.since = before.since;
    }
    let mut wake = outlook.wake;
    if record.state == Progress::Waiting {
        wake = earliest(
            wake,
            expiry(node, record.since, version.rule.max_hold(settings)),
        );
    }
    Step {
        record,
        lacks: outlook.lacks,
        wake,
    }
}

/// Decides whether a node that lacks something is closed, and with which taint.
fn record_as_unmet(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    record: &mut Record,
    now: Timestamp,
) {
    let taint = version.rule.taint(index.settings());
    if has_expired(index, version, member.node, now) {
        record.state = Progress::Expired;
        return;
    }
    let was_open = was_open(version, member.node, &taint);
    if was_open && !limit::has_room(index, version, member) {
        record.state = Progress::Spared;
        return;
    }
    record.is_refuge = refuge::is_needed(index, version, member, now);
    record.taint = if record.is_refuge {
        refuge::substitute(index, version, member)
    } else {
        Some(taint)
    };
    record.state = Progress::Waiting;
    record.was_open = was_open;
}

/// What the node lacks of the rule.
pub(super) fn weigh(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    now: Timestamp,
) -> Outlook {
    let before = record_of_this_boot(version, member.node);
    let was_met = before.is_some_and(|record| record.state == Progress::Met);
    if was_met && version.rule.spec.hold == HoldMode::AtJoin {
        return Outlook::default();
    }
    evidence(index, version, member, now).weigh(version.rule)
}

pub(super) fn evidence<'a>(
    index: &'a Index,
    version: Version<'_>,
    member: &'a Member<'a>,
    now: Timestamp,
) -> Evidence<'a> {
    Evidence {
        index,
        member,
        rebooted: rebooted(version, member.node, now),
        now,
    }
}

fn record_of_this_boot<'a>(version: Version<'_>, node: &'a Node) -> Option<&'a Record> {
    let stored = version.record_on(node);
    stored.filter(|record| record.boot == node.boot_id || record.boot.is_empty())
}

/// When the node rebooted, if it has not met the rule since.
fn rebooted(version: Version<'_>, node: &Node, now: Timestamp) -> Option<Timestamp> {
    if let Some(record) = record_of_this_boot(version, node) {
        return record.rebooted;
    }
    version.record_on(node)?;
    // The kubelet reports a new boot together with a heartbeat, which is on the same clock as the evidence.
    let heartbeat = node.conditions.get("Ready").and_then(|(_, heard)| *heard);
    Some(heartbeat.unwrap_or(now))
}

/// Whether the node took pods before it came to wait. One that has just joined or rebooted did not.
fn was_open(version: Version<'_>, node: &Node, taint: &Taint) -> bool {
    if let Some(record) = record_of_this_boot(version, node) {
        return record.state != Progress::Waiting || record.was_open;
    }
    let has_rebooted = version.record_on(node).is_some();
    let is_joining = node.hold_reason() == Some(HoldReason::Joining);
    let mut taints = node.taints.iter();
    let registered_with_it =
        taints.any(|own| is_same_taint(own, taint) && !node.is_of_prerequisite(own));
    !(has_rebooted || is_joining || registered_with_it)
}

fn has_expired(index: &Index, version: Version<'_>, node: &Node, now: Timestamp) -> bool {
    let since = match record_of_this_boot(version, node) {
        Some(record) if record.state == Progress::Expired => return true,
        Some(record) if record.state == Progress::Waiting => record.since,
        _ => now,
    };
    expiry(node, since, version.rule.max_hold(index.settings())).is_some_and(|end| end <= now)
}

/// The clock stands while the kubelet is silent: opening a dead node gains nothing.
pub(super) fn expiry(
    node: &Node,
    since: Timestamp,
    max_hold: Option<SignedDuration>,
) -> Option<Timestamp> {
    if node.ready == ConditionStatus::Unknown {
        return None;
    }
    // A kubelet can register with a record that began at any time.
    let since = since.max(node.id.created);
    let started = since.max(node.ready_since.unwrap_or_default());
    started.checked_add(max_hold?).ok()
}
