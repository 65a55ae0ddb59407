//! Keeping room for Berth's controller, without which no taint is ever lifted.
//!
//! The controller tolerates Berth's own taint, and not that of a rule unless the chart says so. A node on which such a
//! taint would evict it, or which is its last way in, is a refuge: it is closed with Berth's own taint instead.

use berth_api::{node::is_same_taint, pod::Placement, prerequisite::DaemonSetName};
use berth_index::{
    Index,
    nodes::{Mark, Member, NodeSet},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;

use super::{
    evidence::has_pod,
    step,
    version::{Version, selecting},
};

/// How many nodes are tried as another way in. If none of them is one, the refuge stays, which does little harm.
const MAX_TRIED: usize = 32;

/// Whether this node has to go without the rule's taint.
pub(super) fn is_needed(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
    now: Timestamp,
) -> bool {
    // The leader outlives its pod by a moment if that is deleted by force.
    if index.controller_pods().next().is_none() {
        return version
            .record_on(member.node)
            .is_some_and(|record| record.is_refuge);
    }
    if !is_a_danger(index, version) {
        return false;
    }
    let taint = version.rule.taint(index.settings());
    let is_this = |other: &Member<'_>| other.name() == member.name();
    if taint.effect == "NoExecute" && hosts(index).iter().any(is_this) {
        return true;
    }
    candidates(index).iter().any(is_this) && !has_another_way_in(index, now)
}

/// The taint that a refuge gets. It gets none if that would keep out what the rule waits for.
pub(super) fn substitute(
    index: &Index,
    version: Version<'_>,
    member: &Member<'_>,
) -> Option<Taint> {
    let own = index.settings().own_taint();
    let would_keep_out = |set: &DaemonSetName| {
        let key = set.key();
        let placement = index.rules().daemon_sets().get(key.as_str());
        placement.is_some_and(|placement| !placement.tolerates(&own))
            && !has_pod(index, member, &key)
    };
    if version.rule.daemon_sets().any(would_keep_out) {
        return None;
    }
    Some(own)
}

/// Whether the rule's taint is a danger to the controller. Berth's own is none, and has no substitute.
pub(super) fn is_a_danger(index: &Index, version: Version<'_>) -> bool {
    let taint = version.rule.taint(index.settings());
    !is_same_taint(&taint, &index.settings().own_taint()) && keeps_out(index, &taint)
}

/// Whether some replica could not stay on a node with this taint, or not come to one.
fn keeps_out(index: &Index, taint: &Taint) -> bool {
    taint.effect != "PreferNoSchedule"
        && placements(index).any(|one| !one.tolerates_for_good(taint))
}

/// The nodes that are a refuge unless there is another way in: those that the replicas are on. If a new replica could
/// go to none of them, then also the present refuges, and failing those the first node that it could go to.
pub(super) fn candidates(index: &Index) -> Vec<Member<'_>> {
    let (nodes, fitting) = (index.nodes(), fitting(index));
    let is_usable = |member: &Member<'_>| member.is_in(&fitting) && takes_a_replica(index, member);
    let mut candidates = hosts(index);
    if !candidates.iter().any(is_usable) {
        candidates.extend(nodes.by_name(nodes.marked(Mark::Refuge)));
    }
    if !candidates.iter().any(is_usable) {
        candidates.extend(nodes.by_name(&fitting).find(is_usable));
    }
    candidates
}

/// Whether a new replica could go to a node that no rule closes to it, or is about to.
pub(super) fn has_another_way_in(index: &Index, now: Timestamp) -> bool {
    let nodes = index.nodes();
    let open = fitting(index).without(nodes.marked(Mark::Unmet));
    let stays_open = |member: &Member<'_>| {
        selecting(index, member.node).all(|version| {
            !is_a_danger(index, version) || step::weigh(index, version, member, now).lacks.is_none()
        })
    };
    let mut tried = nodes.by_name(&open).take(MAX_TRIED);
    tried.any(|member| takes_a_replica(index, &member) && stays_open(&member))
}

fn placements(index: &Index) -> impl Iterator<Item = &Placement> {
    let pods = index.controller_pods();
    pods.filter_map(|pod| pod.controller_placement.as_deref())
}

fn hosts(index: &Index) -> Vec<Member<'_>> {
    let names = index.controller_pods().filter_map(|pod| pod.node.as_ref());
    names.filter_map(|name| index.nodes().get(name)).collect()
}

/// The Ready nodes that the newest replica's selector, affinity and tolerations allow.
fn fitting(index: &Index) -> NodeSet {
    let newest = index.controller_pods().max_by_key(|pod| pod.id.created);
    let Some(placement) = newest.and_then(|pod| pod.controller_placement.as_ref()) else {
        return NodeSet::default();
    };
    let nodes = index.nodes();
    nodes.fitting(placement).and(nodes.marked(Mark::Ready))
}

/// Whether no other party's taint keeps a replica off the node at this moment, such as that of a cordon.
fn takes_a_replica(index: &Index, member: &Member<'_>) -> bool {
    let mut taints = member.node.taints.iter();
    taints.all(|taint| member.node.is_of_prerequisite(taint) || !keeps_out(index, taint))
}
