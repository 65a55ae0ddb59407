//! Joins the rules of a profile and its bases without widening any argument filter.

use std::{cmp::Ordering, collections::BTreeMap, fmt};

use berth_api::seccomp::RUNTIME_DEFAULT;

use super::{
    Error, file,
    rule::{Condition, Entry, Outcome, Profile},
};
use crate::message::{Quoted, Warnings};

/// The entries of one syscall by their filter's key. The unconditional one has the empty key, and so comes first.
type Alternatives<'a> = BTreeMap<&'a [Condition], Entry<'a>>;

const UNCONDITIONAL: &[Condition] = &[];

/// The merged entries, ordered by syscall. `bases` starts with the nearest.
pub(super) fn merge<'a>(
    own: &'a Profile,
    bases: &'a [Profile],
    warnings: &mut Warnings,
) -> Result<Vec<Entry<'a>>, Error> {
    let mut merged = BTreeMap::new();
    for base in bases.iter().rev() {
        add(&mut merged, base, &mut Warnings::default());
        file::require_room(own.name, merged.keys().copied())?;
    }
    add(&mut merged, own, warnings);

    // Only now, with the whole chain in view: a filter given up halfway could be opened by a later profile.
    for alternatives in merged.values_mut() {
        settle_unconditional(alternatives, own.default, warnings);
        warn_of_covered(alternatives, own.default, warnings);
    }
    Ok(merged
        .into_values()
        .flat_map(BTreeMap::into_values)
        .collect())
}

fn add<'a>(
    merged: &mut BTreeMap<&'a str, Alternatives<'a>>,
    profile: &'a Profile,
    warnings: &mut Warnings,
) {
    for (syscall, alternatives) in in_effect(profile) {
        let inherited = merged.entry(syscall).or_default();
        for (key, child) in alternatives {
            inherited
                .entry(key)
                .and_modify(|base| *base = choose(*base, child, warnings))
                .or_insert(child);
        }
    }
}

/// A profile's entries without those that its own rules override, so that a merge cannot bring them to life.
fn in_effect<'a>(profile: &'a Profile) -> BTreeMap<&'a str, Alternatives<'a>> {
    let is_loaded = |entry: &Entry| !entry.outcome.acts_like(profile.default);
    let mut by_syscall = BTreeMap::<_, Alternatives>::new();
    for entry in profile.entries() {
        let first = by_syscall
            .entry(entry.syscall)
            .or_default()
            .entry(&entry.filter.key)
            .or_insert(entry);
        if !is_loaded(first) && is_loaded(&entry) {
            *first = entry;
        }
    }
    for alternatives in by_syscall.values_mut() {
        if alternatives.get(UNCONDITIONAL).is_some_and(is_loaded) {
            alternatives.retain(|key, _| key.is_empty());
        }
    }
    by_syscall
}

/// Picks one of two entries with the same filter.
fn choose<'a>(base: Entry<'a>, child: Entry<'a>, warnings: &mut Warnings) -> Entry<'a> {
    let (rule, syscall) = (child.rule, Quoted(child.syscall));
    match (base.outcome.rank().cmp(&child.outcome.rank()), base.outcome.errno) {
        (Ordering::Less, _) | (Ordering::Equal, None) => return child,
        (Ordering::Greater, _) if base.profile == RUNTIME_DEFAULT => warnings.add(|| {
            format!(
                "spec.syscalls[{rule}]: has no effect on {syscall}, because {RUNTIME_DEFAULT} allows it; to deny it, \
                 name it in spec.block"
            )
        }),
        (Ordering::Greater, _) => warnings.add(|| {
            format!(
                "spec.syscalls[{rule}]: has no effect on {syscall}, because {} gives it the more permissive {}; \
                 change the base, or use another",
                Source(&base),
                base.outcome.action
            )
        }),
        (Ordering::Equal, Some(errno)) if child.outcome.errno.is_some_and(|own| own != errno) => warnings.add(|| {
            format!(
                "spec.syscalls[{rule}].errnoRet: has no effect on {syscall}, because {} sets {errno}; change the \
                 base, or use another",
                Source(&base)
            )
        }),
        (Ordering::Equal, Some(_)) => {}
    }
    base
}

/// libseccomp lets an unconditional rule swallow the filtered ones, so only one kind can stay.
fn settle_unconditional(
    alternatives: &mut Alternatives,
    default: Outcome,
    warnings: &mut Warnings,
) {
    let (Some(&always), Some(&filtered)) = (
        alternatives.get(UNCONDITIONAL),
        alternatives.values().nth(1),
    ) else {
        return;
    };
    let syscall = Quoted(always.syscall);
    let strictest = alternatives
        .values()
        .all(|entry| always.outcome.rank() <= entry.outcome.rank());
    // Without the unconditional rule, the arguments that no filter names get the default action.
    let would_open = (strictest && always.outcome.rank() < default.rank())
        || (always.outcome.blocks() && !default.blocks());
    if would_open {
        alternatives.retain(|key, _| key.is_empty());
        warnings.add(|| {
            format!(
                "{}: left out for {syscall}, because {} gives every call of it {}, which is stricter than the default \
                 action; remove the syscall from one of the two",
                Source(&filtered),
                Source(&always),
                always.outcome.action
            )
        });
    } else {
        alternatives.remove(UNCONDITIONAL);
        let restates_default = always.outcome.acts_like(default)
            && alternatives
                .values()
                .all(|entry| entry.profile == always.profile);
        if !restates_default {
            warnings.add(|| {
                format!(
                    "{}: left out for {syscall}, because it would cancel the argument filter in {}; give it args, or \
                     remove the syscall from one of the two",
                    Source(&always),
                    Source(&filtered)
                )
            });
        }
    }
}

/// A filter that starts with all of another's conditions is never reached.
fn warn_of_covered(alternatives: &Alternatives, default: Outcome, warnings: &mut Warnings) {
    for entry in alternatives.values() {
        let mut shorter = entry
            .filter
            .prefixes()
            .filter_map(|prefix| alternatives.get(prefix));
        if let Some(cover) = shorter.find(|cover| !cover.outcome.acts_like(default))
            && !cover.outcome.acts_like(entry.outcome)
        {
            warnings.add(|| {
                format!(
                    "{}: has no effect on {}, because {} matches the same calls with fewer conditions; make the two \
                     filters exclude each other",
                    Source(entry),
                    Quoted(entry.syscall),
                    Source(cover)
                )
            });
        }
    }
}

/// Prints where an entry was written.
struct Source<'a>(&'a Entry<'a>);

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.profile == RUNTIME_DEFAULT {
            return f.write_str(RUNTIME_DEFAULT);
        }
        write!(
            f,
            "spec.syscalls[{}] of {}",
            self.0.rule,
            Quoted(self.0.profile)
        )
    }
}
