//! Asking the agents to install a profile's current version.

use berth_index::{
    Identity, Index, Source,
    profiles::{Enforced, Entry, Version},
};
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
    let version = index.version(entry).ok()?;
    if !usage::wants_file(index, entry, now) {
        return None;
    }
    let name = entry.file.resolved_name();
    let published = index.published().get(&name);
    if version.audit == Some(Enforced::Unread) {
        return Some(Effect::new(
            Source::Published,
            &published?.id,
            Write::StartAudit,
        ));
    }
    if let Some(published) = published
        && published.lacks == version.file_lacks(Some(published))
        && published.is_audited() == version.audit.is_some()
        && published.change.is_some()
        && published.digest == version.digest
        && published.content_digest == version.content_digest
    {
        return None;
    }
    if lack_of_room(index, entry, version).is_some() {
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

/// Why a tenant has no room on the nodes for this version, if it has none. The quota on its profiles does not settle
/// that, since a file outlasts an edit or a deletion of its profile for as long as pods use it.
pub(crate) fn lack_of_room(index: &Index, entry: &Entry, version: &Version) -> Option<String> {
    let tenant = index.catalog().tenant_of(&entry.file)?;
    let published = index.published().of(&entry.file);
    if published.is_some_and(|published| published.digest == version.digest) {
        return None;
    }
    let (mut files, mut total) = (1, version.bytes);
    for (file, bytes) in index.published().of_tenant(tenant) {
        if *file != entry.file {
            files += 1;
            total += bytes;
        } else if version.bytes <= bytes {
            return None;
        }
    }
    let quota = index.catalog().quota();
    if files <= quota.profiles && total <= quota.bytes {
        return None;
    }
    Some(format!(
        "The namespace {tenant} may have {} files with {} KiB on the nodes, and earlier versions of its profiles take \
         that room. Delete the pods that use profiles which are deleted or in error.",
        quota.profiles,
        quota.bytes / 1024
    ))
}
