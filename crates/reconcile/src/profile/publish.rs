//! Asking the agents to install a profile's current version.

use berth_index::{Identity, Index, Source, profiles::Entry};
use jiff::Timestamp;

use super::usage;
use crate::{
    effect::{Decision, Effect, Write},
    precondition::Precondition,
};

pub(crate) fn reconcile(index: &Index, name: &str, now: Timestamp) -> Decision {
    let entry = index.catalog().get(name);
    entry.and_then(|entry| wanted(index, entry, now)).into()
}

pub(super) fn wanted(index: &Index, entry: &Entry, now: Timestamp) -> Option<Effect> {
    let version = index.catalog().version(entry).ok()?;
    if !usage::wants_file(index, entry, now) {
        return None;
    }
    let name = entry.file.resolved_name();
    if let Some(published) = index.published().get(&name)
        && published.digest == version.digest
        && published.content_digest == version.content_digest
    {
        return None;
    }
    let stored = index.published().stored(&name).cloned();
    let target = stored.unwrap_or_else(|| Identity::absent(name));
    let write = Write::Publish {
        profile: entry.name().clone(),
        digest: version.digest,
    };
    let mut effect = Effect::new(Source::Published, &target, write);
    // While any file is published, new nodes are closed.
    if index.published().all().all(|other| other.may_be_withdrawn) {
        effect.precondition = Precondition::NodesSeen;
    }
    Some(effect)
}
