//! `maxClosed`: how many nodes that were open a rule may keep closed.

use berth_index::{Index, nodes::Member};

use super::version::Version;

/// Whether the rule may close this node, or keep it closed.
pub(super) fn has_room(index: &Index, version: Version<'_>, member: &Member<'_>) -> bool {
    let Some(limit) = version.rule.max_closed(index.nodes()) else {
        return true;
    };
    let closed = index.nodes().closed_by(&version.id.key);
    if !member.is_in(&closed) {
        return closed.len() < limit;
    }
    if closed.len() <= limit {
        return true;
    }
    // The limit has been lowered. The first nodes by name stay closed.
    let mut first = index.nodes().by_name(&closed).take(limit);
    first.any(|other| other.name() == member.name())
}
