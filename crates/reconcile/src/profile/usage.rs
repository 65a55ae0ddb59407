//! What keeps a profile. Nothing here looks at a node, so no node can hold up a deletion.

use berth_index::{Index, Name, profiles::Entry};
use jiff::Timestamp;

use crate::effect::earliest;

/// The live pods that use the profile and may do so, by name.
pub(super) fn pods<'a>(
    index: &'a Index,
    entry: &'a Entry,
    now: Timestamp,
) -> impl Iterator<Item = &'a Name> + use<'a> {
    let owns_file = index.catalog().owns_file(entry);
    let home = entry.namespace.as_deref();
    let users = index.pods().usage().holders(&entry.file, home, now);
    users.take_while(move |_| owns_file)
}

/// Those of them with a container that runs under it.
pub(super) fn confined_pods<'a>(
    index: &'a Index,
    entry: &'a Entry,
    now: Timestamp,
) -> impl Iterator<Item = &'a Name> {
    let is_confined = |name: &&Name| {
        let pod = index.pods().get(name);
        pod.is_some_and(|pod| !pod.template.idle.contains(&entry.file))
    };
    pods(index, entry, now).filter(is_confined)
}

/// The profiles that are built on it and stay. One that is on its way out holds nothing, or profiles that are deleted
/// together could hold each other.
pub(super) fn children<'a>(
    index: &'a Index,
    entry: &'a Entry,
    now: Timestamp,
) -> impl Iterator<Item = &'a Name> + use<'a> {
    built_on(index, entry)
        .filter(move |child| stays(index, child, now))
        .map(Entry::name)
}

/// The profiles that are built on it and may be.
pub(super) fn built_on<'a>(index: &'a Index, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
    let children = index.catalog().built_on(entry.name());
    children.filter(|child| entry.namespace.is_none() || child.namespace == entry.namespace)
}

/// Whether the profile should carry the finalizer.
pub(super) fn is_held(index: &Index, entry: &Entry, now: Timestamp) -> bool {
    pods(index, entry, now).next().is_some() || children(index, entry, now).next().is_some()
}

/// Whether the profile asks for its file to be on the nodes.
pub(super) fn wants_file(index: &Index, entry: &Entry, now: Timestamp) -> bool {
    entry.profile.enabled && stays(index, entry, now)
}

/// When the answers above can change by the clock alone, because a terminating pod stops counting.
pub(super) fn next_change(index: &Index, entry: &Entry, now: Timestamp) -> Option<Timestamp> {
    let usage = index.pods().usage();
    let built_on = index.catalog().built_on(entry.name());
    let leaving = built_on.filter(|child| child.profile.deleted.is_some());
    let of_children = leaving.filter_map(|child| usage.next_deadline(&child.file, now));
    earliest(usage.next_deadline(&entry.file, now), of_children.min())
}

fn stays(index: &Index, entry: &Entry, now: Timestamp) -> bool {
    entry.profile.deleted.is_none() || pods(index, entry, now).next().is_some()
}
