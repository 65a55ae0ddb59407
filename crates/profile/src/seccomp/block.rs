//! Takes the calls of `spec.block` out of a profile's merged rules.
//!
//! A rule that denies cannot be laid over one that allows, because libseccomp may let either win. So the rules that
//! allow are cut until they miss the blocked calls, and rules that deny are added only where the default action allows.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Action, Operator, SeccompProfileSpec};

use super::{
    Call, Error, Fault,
    rule::{ArgFilter, Condition, ENOSYS, Entry, Outcome},
    space::{INT, Space, Truth, Width, all_hold, holds},
    ways::Multiplexer,
};

/// The most rules that one syscall's may be cut into. A filter holds 4,096 instructions, for all its architectures.
const MAX_PIECES: usize = 128;
/// Every socket family and every netlink protocol is under 64.
const SMALL: u64 = 0x3f;

const DENIED: Outcome = Outcome {
    action: Action::Errno,
    errno: None,
};
/// Programs that get this error try an older or a newer syscall, which the filter can judge.
const ABSENT: Outcome = Outcome {
    action: Action::Errno,
    errno: Some(ENOSYS),
};

/// The blocked calls of each syscall, as alternatives. One without conditions stands for all calls.
pub(super) struct Blocks(BTreeMap<&'static str, BTreeSet<Vec<Condition>>>);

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
            } else if Multiplexer::is_one(syscall) || blocked.contains(&Vec::new()) {
                replacements.extend(target.close(syscall, &old));
            } else {
                let (denials, allowances) = reachable(&old).partition(|old| old.outcome.blocks());
                let denials: Vec<Entry> = denials;
                replacements.extend(target.narrow(&allowances, blocked)?);
                replacements.extend(target.deny(syscall, blocked, &denials));
                entries.extend(denials);
            }
        }
        Ok(replacements)
    }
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
            // without conditions overrides that, and runtimes skip one that acts like the default.
            if ABSENT.acts_like(self.default) {
                DENIED
            } else {
                ABSENT
            }
        } else if syscall == "clone3" && was_open {
            ABSENT
        } else if self.default.blocks() {
            return None;
        } else {
            DENIED
        };
        Some(self.own_rule(syscall, Vec::new(), outcome))
    }

    /// The rules that keep the default action from allowing the blocked calls.
    fn deny(
        &self,
        syscall: &'a str,
        blocked: &BTreeSet<Vec<Condition>>,
        denials: &[Entry],
    ) -> Vec<Replacement<'a>> {
        if self.default.blocks() {
            return Vec::new();
        }
        // Runtimes refuse two outcomes for the same conditions.
        let is_denied = |when: &[Condition]| denials.iter().any(|old| old.filter.key == when);
        let missing = blocked.iter().filter(|when| !is_denied(when));
        missing
            .map(|when| self.own_rule(syscall, when.clone(), DENIED))
            .collect()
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

    /// What remains of the rules that allow one syscall.
    fn narrow(
        &self,
        allowances: &[Entry<'a>],
        blocked: &BTreeSet<Vec<Condition>>,
    ) -> Result<Vec<Replacement<'a>>, Error> {
        let mut remains = BTreeMap::<ArgFilter, &Entry>::new();
        for entry in allowances {
            let too_intricate = || {
                let field = format!("spec.syscalls[{}].args", entry.rule);
                let fault = Fault::TooIntricate(entry.syscall.into());
                Error::invalid(entry.profile, field, fault)
            };
            let pieces = self.cut(&entry.filter.key, blocked);
            for piece in pieces.ok_or_else(too_intricate)? {
                // Runtimes refuse two outcomes for the same conditions.
                let kept = remains.entry(ArgFilter::new(piece)).or_insert(entry);
                if entry.outcome < kept.outcome {
                    *kept = entry;
                }
            }
            if remains.len() > MAX_PIECES {
                return Err(too_intricate());
            }
        }
        let replacement = |(filter, entry): (ArgFilter, &Entry<'a>)| Replacement {
            syscall: entry.syscall,
            filter,
            outcome: entry.outcome,
            source: (entry.profile, entry.rule),
        };
        Ok(remains.into_iter().map(replacement).collect())
    }

    /// Filters for the calls that meet `when` and are not blocked, or `None` if that takes too many.
    ///
    /// Each tests an argument at most once, since runc reads two tests of one argument as alternatives.
    fn cut(
        &self,
        when: &[Condition],
        blocked: &BTreeSet<Vec<Condition>>,
    ) -> Option<Vec<Vec<Condition>>> {
        let mut pieces = Vec::new();
        let mut open = vec![Space::default()];
        while let Some(mut space) = open.pop() {
            // A piece keeps the conditions on the arguments that no block has made it look at.
            let (touched, untouched): (Vec<Condition>, Vec<Condition>) = when
                .iter()
                .partition(|one| space.decided[one.index as usize] != 0);
            let is_allowed = Truth::all(touched.iter().map(|one| self.meets(one, &space)));
            let is_blocked =
                Truth::any((blocked.iter()).map(|when| all_hold(when, Width::Bits64, &space)));
            match Truth::all([is_blocked.negated(), is_allowed]) {
                Truth::No => {}
                Truth::Yes => pieces.push(piece(&space, untouched)),
                // What is not small is left to the default action, which saves a rule for each of the upper bits.
                Truth::Depends(bit)
                    if self.default.blocks()
                        && space.decided[bit.index] == 0
                        && is_small_number(blocked, bit.index) =>
                {
                    space.decided[bit.index] = !SMALL;
                    open.push(space);
                }
                Truth::Depends(bit) => open.extend(space.split(bit)),
            }
            if pieces.len() > MAX_PIECES {
                return None;
            }
        }
        Some(pieces)
    }

    /// A piece serves every architecture, so it may allow only what the condition allows on each.
    fn meets(&self, condition: &Condition, space: &Space) -> Truth {
        let wide = holds(condition, Width::Bits64, space);
        if self.has_32_bits && self.default.blocks() {
            Truth::all([holds(condition, Width::Bits32, space), wide])
        } else {
            wide
        }
    }
}

/// Whether the blocks compare this argument as a whole `int`, and not by some flags.
fn is_small_number(blocked: &BTreeSet<Vec<Condition>>, index: usize) -> bool {
    let mut conditions = blocked.iter().flatten();
    conditions.any(|one| one.index as usize == index && one.value | SMALL == INT)
}

/// The conditions that match a space, and the others, ordered by argument.
fn piece(space: &Space, mut conditions: Vec<Condition>) -> Vec<Condition> {
    for (index, (&decided, &bits)) in (0..).zip(space.decided.iter().zip(&space.bits)) {
        match decided {
            0 => {}
            u64::MAX => conditions.push(Condition {
                index,
                value: bits,
                value_two: None,
                op: Operator::Eq,
            }),
            _ => conditions.push(Condition::bits(index, decided, bits)),
        }
    }
    conditions.sort_unstable();
    conditions
}
