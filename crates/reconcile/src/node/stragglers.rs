//! Which nodes that lag may be closed.
//!
//! Closing is for the odd node. If more than a tenth fail, the fault is not theirs, and closing them would take the
//! capacity from pods that need no profile at all.

use berth_api::{Digest, Module};
use berth_index::{
    Index,
    nodes::{Mark, Member, NodeSet},
};
use jiff::Timestamp;

use crate::effect::Decision;

/// Whether an open node has lagged for too long, and may be closed for it.
pub(super) fn is_to_be_closed(index: &Index, member: &Member<'_>, now: Timestamp) -> bool {
    let due = member.due(index.settings().lag_grace);
    if due.is_none_or(|due| now < due) {
        return false;
    }
    // A node that is not Ready has no capacity to take.
    if !member.is(Mark::Ready) {
        return true;
    }
    let overdue = index.nodes().overdue(index.settings().lag_grace, now);
    is_within_budget(index, &overdue.nodes, member.is(Mark::Silent))
}

/// Nodes on which no agent has ever reported have a budget of their own, so that they cannot use up that of the rest.
fn is_within_budget(index: &Index, overdue: &NodeSet, of_silent: bool) -> bool {
    let nodes = index.nodes();
    let closed = nodes.marked(Mark::Lagging).and(nodes.marked(Mark::Tainted));
    let closed = closed.and(nodes.marked(Mark::Behind));
    let lagging = closed.or(overdue).and(nodes.marked(Mark::Ready));
    let counted = if of_silent {
        lagging.and(nodes.marked(Mark::Silent))
    } else {
        lagging.without(nodes.marked(Mark::Silent))
    };
    counted.len() <= (nodes.marked(Mark::Selected).len() / 10).max(1)
}

/// All that the status of a Ready profile, or the closing of one node, needs to know of the other nodes.
pub(crate) fn summarise(index: &Index, now: Timestamp) -> Decision {
    let nodes = index.nodes();
    let overdue = nodes.overdue(index.settings().lag_grace, now);
    let mut troubled = overdue.nodes.clone();
    for mark in [Mark::Failing, Mark::Lagging, Mark::Expired] {
        troubled = troubled.or(nodes.marked(mark));
    }
    let mut parts = Vec::new();
    if !troubled.is_empty() {
        let marks = [
            Mark::Selected,
            Mark::Tainted,
            Mark::Opening,
            Mark::Ready,
            Mark::Lagging,
            Mark::Expired,
        ];
        let budgets = [true, false].map(|silent| is_within_budget(index, &overdue.nodes, silent));
        parts.extend([
            nodes.fingerprint(&troubled, &marks).to_string(),
            nodes.fingerprint(&overdue.nodes, &[]).to_string(),
            format!("{budgets:?} {}", index.published().moment()),
            holders(index).to_string(),
        ]);
    }
    Decision {
        summary: Some(Digest::of(parts)),
        wake: overdue.next,
        ..Decision::default()
    }
}

/// A profile that is on no node is not Ready. That cannot happen while some node has all of its module's profiles.
fn holders(index: &Index) -> Digest {
    let nodes = index.nodes();
    let selected = nodes.marked(Mark::Selected);
    let mut parts = Vec::new();
    for module in [Module::Seccomp, Module::AppArmor, Module::Selinux] {
        let can_load =
            nodes.whose_cohort(|cohort| cohort.has_reported() && cohort.supports(module));
        let can_load = can_load.and(selected);
        if can_load.without(nodes.marked(Mark::Behind)).is_empty() {
            parts.push(format!("{module:?} {}", nodes.fingerprint(&can_load, &[])));
        }
    }
    Digest::of(parts)
}
