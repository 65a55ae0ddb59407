//! Takes the calls of `spec.block` out of a profile's merged rules.
//!
//! A rule that denies cannot be laid over one that allows, because libseccomp may let either win. So the profile's
//! rules are cut until they miss the blocked calls, and only then are rules added that deny those.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Action, SeccompProfileSpec};

use super::{
    Call, Error, Fault,
    cut::{Blocked, Cut, MAX_PIECES},
    rule::{ArgFilter, Condition, ENOSYS, Entry, Outcome, Profile},
    ways::Multiplexer,
};
use crate::message::{Quoted, Warnings};

const DENIED: Outcome = Outcome {
    action: Action::Errno,
    errno: None,
};
/// Programs that get this error try an older or a newer syscall, which the filter can judge.
const ABSENT: Outcome = Outcome {
    action: Action::Errno,
    errno: Some(ENOSYS),
};

/// With `EACCES`.
const REFUSED: Outcome = Outcome {
    action: Action::Errno,
    errno: Some(13),
};

/// The blocked calls of each syscall.
pub(super) struct Blocks(BTreeMap<&'static str, Blocked>);

/// The profile that is being rendered.
pub(super) struct Target<'a> {
    pub name: &'a str,
    pub default: Outcome,
    pub has_32_bits: bool,
}

/// A rule for a blocked syscall.
pub(super) struct Replacement<'a> {
    syscall: &'a str,
    filter: ArgFilter,
    outcome: Outcome,
    /// The profile and the rule that it was cut from.
    source: (&'a str, usize),
}

impl Replacement<'_> {
    pub fn entry(&self) -> Entry<'_> {
        Entry {
            syscall: self.syscall,
            filter: &self.filter,
            outcome: self.outcome,
            profile: self.source.0,
            rule: self.source.1,
        }
    }
}

impl Blocks {
    /// Gathers the blocks of a profile and its bases.
    pub fn of(chain: &[(&str, &SeccompProfileSpec)]) -> Result<Self, Error> {
        let mut calls = BTreeSet::new();
        for (profile, spec) in chain {
            for (index, name) in spec.block.iter().enumerate() {
                calls.insert(Call::parse(name).map_err(|message| {
                    let field = format!("spec.block[{index}]");
                    Error::invalid(profile, field, Fault::UnknownCall(message))
                })?);
            }
        }
        let mut by_syscall = BTreeMap::<_, BTreeSet<_>>::new();
        for way in calls.into_iter().flat_map(Call::ways) {
            by_syscall.entry(way.syscall).or_default().insert(way.when);
        }
        Ok(Self(by_syscall))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tells a profile of the syscalls that it allows in vain, if these are the blocks of its bases.
    pub fn warn_of_overridden(&self, child: &Profile, warnings: &mut Warnings) {
        for entry in child.entries().filter(|entry| !entry.outcome.blocks()) {
            let blocked = self.0.get(entry.syscall);
            if blocked.is_some_and(|blocked| takes_all(entry.syscall, blocked)) {
                warnings.add(|| {
                    format!(
                        "spec.syscalls[{}]: has no effect on {}, because a base blocks it; remove the syscall, or use \
                         another base",
                        entry.rule,
                        Quoted(entry.syscall)
                    )
                });
            }
        }
    }

    /// Removes the entries of the blocked syscalls, and returns the rules that take their place.
    pub fn apply<'a>(
        &self,
        target: &Target<'a>,
        entries: &mut Vec<Entry<'a>>,
    ) -> Result<Vec<Replacement<'a>>, Error> {
        let mut replacements = Vec::new();
        for (&syscall, blocked) in &self.0 {
            let old: Vec<Entry> = entries
                .extract_if(.., |entry| entry.syscall == syscall)
                .filter(|entry| !entry.outcome.acts_like(target.default))
                .collect();
            let denial = old
                .iter()
                .find(|entry| entry.is_unconditional() && entry.outcome.blocks());
            if let Some(denial) = denial {
                entries.push(*denial);
            } else if takes_all(syscall, blocked) {
                replacements.extend(target.close(syscall, &old));
            } else {
                replacements.extend(target.narrow(syscall, &old, blocked)?);
            }
        }
        Ok(replacements)
    }
}

/// A multiplexer is closed whole: its rules come from those of many syscalls, and cannot be cut.
fn takes_all(syscall: &str, blocked: &Blocked) -> bool {
    Multiplexer::is_one(syscall) || blocked.contains(&Vec::new())
}

/// Leaves out the filters that start with all of another's conditions. Once cut, they could come to life.
fn reachable<'a>(entries: &[Entry<'a>]) -> impl Iterator<Item = Entry<'a>> {
    let keys: BTreeSet<&[Condition]> = entries.iter().map(|one| &*one.filter.key).collect();
    let is_covered =
        move |entry: &Entry| entry.filter.prefixes().any(|prefix| keys.contains(prefix));
    entries
        .iter()
        .copied()
        .filter(move |entry| !is_covered(entry))
}

impl<'a> Target<'a> {
    /// The rule that denies every call of a syscall, unless the default action is enough.
    fn close(&self, syscall: &'a str, old: &[Entry]) -> Option<Replacement<'a>> {
        let was_open = !self.default.blocks() || old.iter().any(|old| !old.outcome.blocks());
        let outcome = if Multiplexer::is_one(syscall) {
            // libseccomp opens a multiplexer for each of its calls that is allowed, whatever the arguments. Only a rule
            // without conditions overrides that.
            self.unlike_default(ABSENT, DENIED)
        } else if syscall == "clone3" && was_open {
            ABSENT
        } else if self.default.blocks() {
            return None;
        } else {
            DENIED
        };
        Some(self.own_rule(syscall, Vec::new(), outcome))
    }

    /// Runtimes skip a rule that acts like the default.
    fn unlike_default(&self, first: Outcome, second: Outcome) -> Outcome {
        if first.acts_like(self.default) {
            second
        } else {
            first
        }
    }

    fn own_rule(
        &self,
        syscall: &'a str,
        when: Vec<Condition>,
        outcome: Outcome,
    ) -> Replacement<'a> {
        Replacement {
            syscall,
            filter: ArgFilter::new(when),
            outcome,
            source: (self.name, 0),
        }
    }

    /// What remains of the rules of one syscall, and the rules that deny its blocked calls.
    fn narrow(
        &self,
        syscall: &'a str,
        old: &[Entry<'a>],
        blocked: &Blocked,
    ) -> Result<Vec<Replacement<'a>>, Error> {
        let mut remains = BTreeMap::<Vec<Condition>, Entry>::new();
        let mut denied = BTreeSet::new();
        if !self.default.blocks() {
            denied.clone_from(blocked);
        }
        for entry in reachable(old) {
            let too_intricate = || {
                let field = format!("spec.syscalls[{}].args", entry.rule);
                Error::invalid(entry.profile, field, Fault::TooIntricate(syscall.into()))
            };
            let cut = Cut {
                blocked,
                only_families: self.default.blocks(),
                within_32_bits: self.has_32_bits && !entry.outcome.blocks(),
            };
            for piece in cut.pieces(&entry.filter.key).ok_or_else(too_intricate)? {
                denied.extend(cut.stops(&piece));
                // Runtimes refuse two outcomes for the same conditions.
                let kept = remains.entry(piece).or_insert(entry);
                if entry.outcome < kept.outcome {
                    *kept = entry;
                }
            }
            if remains.len() > MAX_PIECES {
                return Err(too_intricate());
            }
        }
        let remains = remains.into_iter().map(|(piece, entry)| Replacement {
            syscall,
            filter: ArgFilter::new(piece),
            outcome: entry.outcome,
            source: (entry.profile, entry.rule),
        });
        let denial = self.unlike_default(DENIED, REFUSED);
        let denials = (denied.into_iter()).map(|when| self.own_rule(syscall, when, denial));
        Ok(remains.chain(denials).collect())
    }
}
