//! Finds rules of one profile that get in each other's way.

use std::collections::BTreeMap;

use super::{
    Error, Fault,
    rule::{Condition, Entry, Profile},
};
use crate::message::{Quoted, Warnings};

/// Adds the rules in order, as a runtime does, and reports those that it would refuse or ignore.
pub(super) fn check(profile: &Profile, warnings: &mut Warnings) -> Result<(), Error> {
    let mut by_syscall = BTreeMap::<_, Vec<_>>::new();
    for entry in profile.entries() {
        by_syscall.entry(entry.syscall).or_default().push(entry);
    }
    for entries in by_syscall.values().filter(|entries| entries.len() > 1) {
        let loaded = || {
            entries
                .iter()
                .filter(|entry| !entry.outcome.acts_like(profile.default))
        };
        // Filters that follow an unconditional rule are never compared with each other.
        refuse_conflicts(loaded().take_while(|entry| !entry.is_unconditional()))?;
        if let Some(winner) = loaded().find(|entry| entry.is_unconditional()) {
            warn_of_shadowed(winner, entries, warnings);
        }
    }
    Ok(())
}

/// libseccomp keeps a syscall's filters in a tree, and fails when one ends at or above another with another outcome.
fn refuse_conflicts<'a>(filtered: impl Iterator<Item = &'a Entry<'a>>) -> Result<(), Error> {
    let mut tree = BTreeMap::<&[Condition], &Entry>::new();
    for entry in filtered {
        // A filter below an earlier one is ignored.
        if entry
            .filter
            .prefixes()
            .any(|prefix| tree.contains_key(prefix))
        {
            continue;
        }
        let key = entry.filter.key.as_slice();
        // The filters below an equal one were checked when that was added.
        if tree
            .get(key)
            .is_some_and(|same| same.outcome.acts_like(entry.outcome))
        {
            continue;
        }
        let mut below = tree
            .range(key..)
            .take_while(|(other, _)| other.starts_with(key));
        if let Some((_, earlier)) =
            below.find(|(_, earlier)| !earlier.outcome.acts_like(entry.outcome))
        {
            let fault = Fault::Conflict {
                syscall: entry.syscall.into(),
                earlier: earlier.rule,
            };
            return Err(Error::invalid(
                entry.profile,
                format!("spec.syscalls[{}].args", entry.rule),
                fault,
            ));
        }
        tree.entry(key).or_insert(entry);
    }
    Ok(())
}

fn warn_of_shadowed(winner: &Entry, entries: &[Entry], warnings: &mut Warnings) {
    // The alternatives of one rule are one mistake.
    for entry in entries
        .chunk_by(|a, b| a.rule == b.rule)
        .filter_map(<[_]>::first)
    {
        if !entry.is_unconditional() || !entry.outcome.acts_like(winner.outcome) {
            warnings.add(|| {
                format!(
                    "spec.syscalls[{}]: has no effect on {}, because spec.syscalls[{}] gives every call of it {}; \
                     remove the syscall from one of the two",
                    entry.rule,
                    Quoted(entry.syscall),
                    winner.rule,
                    winner.outcome.action
                )
            });
        }
    }
}
