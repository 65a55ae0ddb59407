//! All that one node's prerequisites depend on in the other nodes.

use berth_api::Digest;
use berth_index::{
    Index, Key,
    nodes::{Mark, NodeSet},
};
use jiff::Timestamp;

use super::{
    refuge,
    version::{Version, in_force},
};
use crate::effect::Decision;

/// That is the room under each `maxClosed`, and where the controller can run.
pub(crate) fn summarise(index: &Index, now: Timestamp) -> Decision {
    let nodes = index.nodes();
    let mut parts = Vec::new();
    let mut concerned: NodeSet = nodes.marked(Mark::Refuge).clone();
    let mut is_in_danger = false;
    for version in in_force(index) {
        let (Version { id, rule }, is_a_danger) = (version, refuge::is_a_danger(index, version));
        is_in_danger |= is_a_danger;
        parts.push(format!("{} {is_a_danger}", id.key));
        let Some(limit) = rule.max_closed(nodes) else {
            continue;
        };
        let closed = nodes.closed_by(&id.key);
        parts.push(format!("{:?}", closed.len().cmp(&limit)));
        if closed.len() < limit {
            concerned = concerned.or(nodes.marked(Mark::Spared));
        } else if closed.len() > limit {
            parts.push(format!("{limit} {}", nodes.fingerprint(&closed, &[])));
            concerned = concerned.or(&closed);
        }
    }
    let mut followers: Vec<Key> = Vec::new();
    if is_in_danger {
        parts.push(refuge::has_another_way_in(index, now).to_string());
        let hosts = index.controller_pods().map(|pod| &pod.node);
        parts.extend(hosts.map(|host| format!("{host:?}")));
        for member in refuge::candidates(index) {
            parts.push(member.name().to_string());
            followers.push(Key::Node(member.name().clone()));
        }
    }
    parts.push(index.controller_pods().next().is_some().to_string());
    followers.extend(nodes.names(&concerned).cloned().map(Key::Node));
    Decision {
        summary: Some(Digest::of(parts)),
        followers,
        ..Decision::default()
    }
}
