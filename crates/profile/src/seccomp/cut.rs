//! Cuts the blocked calls out of one argument filter.

use std::collections::BTreeSet;

use berth_api::seccomp::Operator;

use super::{
    rule::Condition,
    space::{INT, Space, Truth, Width, all_hold, holds},
};

/// The most rules that one syscall's may be cut into. A filter holds 4,096 instructions, for all its architectures.
pub(super) const MAX_PIECES: usize = 192;
/// Every socket family is under 64.
const FAMILY_BITS: u64 = 0x3f;

/// The blocked calls of one syscall, as alternatives. One without conditions stands for all calls.
pub(super) type Blocked = BTreeSet<Vec<Condition>>;

#[derive(Clone, Copy)]
pub(super) struct Cut<'a> {
    pub blocked: &'a Blocked,
    /// Whether numbers that are no socket family may be left out, which saves a piece for each of their upper bits.
    pub only_families: bool,
    /// Whether a piece must also stay within what the filter matches on a 32-bit architecture.
    pub within_32_bits: bool,
}

impl Cut<'_> {
    /// Filters for the calls that meet `when` and are not blocked, or `None` if runtimes could not load them.
    ///
    /// Each tests an argument at most once, since runc reads two tests of one argument as alternatives.
    pub fn pieces(self, when: &[Condition]) -> Option<Vec<Vec<Condition>>> {
        let mut pieces = Vec::new();
        let mut open = vec![self.start()];
        while let Some(space) = open.pop() {
            // A piece keeps the conditions on the arguments that no block has made it look at.
            let (touched, untouched): (Vec<Condition>, Vec<Condition>) = when
                .iter()
                .filter(|one| !one.is_skipped())
                .partition(|one| space.decided[one.index as usize] != 0);
            let matches = Truth::all(touched.iter().map(|one| self.meets(one, &space)));
            let blocks = self.blocked.iter();
            let is_blocked = Truth::any(blocks.map(|when| all_hold(when, Width::Bits64, &space)));
            match Truth::all([is_blocked.negated(), matches]) {
                Truth::No => {}
                Truth::Yes => pieces.push(piece(&space, untouched)),
                Truth::Depends(bit) => open.extend(space.split(bit)),
            }
            if pieces.len() > MAX_PIECES || pieces.last().is_some_and(|last| may_hang(last)) {
                return None;
            }
        }
        Some(pieces)
    }

    fn start(self) -> Space {
        let tests_family = |one: &Condition| one.index == 0 && one.value | FAMILY_BITS == INT;
        let mut space = Space::default();
        if self.only_families && self.blocked.iter().flatten().any(tests_family) {
            space.decided[0] = !FAMILY_BITS;
        }
        space
    }

    fn meets(self, condition: &Condition, space: &Space) -> Truth {
        let wide = holds(condition, Width::Bits64, space);
        if self.within_32_bits {
            Truth::all([holds(condition, Width::Bits32, space), wide])
        } else {
            wide
        }
    }

    /// Filters for the blocked calls that enter a piece's branches, so that none goes [astray](super::astray).
    pub fn stops(self, piece: &[Condition]) -> Vec<Vec<Condition>> {
        let mut stops = Vec::new();
        for when in self.blocked {
            let ([family, last], Some(first)) = (when.as_slice(), piece.first()) else {
                continue;
            };
            if first.index != family.index
                || holds(family, Width::Bits64, &space_of(first)) != Truth::Yes
            {
                continue;
            }
            let before = piece.iter().take_while(|one| one.index < last.index);
            for depth in 1..=before.count() {
                stops.push([&piece[..depth], &[*last]].concat());
            }
        }
        stops
    }
}

/// libseccomp can loop for ever over a run of rules that have three conditions, with a range among them.
fn may_hang(piece: &[Condition]) -> bool {
    let is_range =
        |one: &Condition| !matches!(one.op, Operator::Eq | Operator::Ne | Operator::MaskedEq);
    piece.len() > 2 && piece.iter().any(is_range)
}

/// The conditions that match a space, and the others, ordered by argument.
fn piece(space: &Space, mut conditions: Vec<Condition>) -> Vec<Condition> {
    for (index, (&decided, &bits)) in (0..).zip(space.decided.iter().zip(&space.bits)) {
        if decided != 0 {
            conditions.push(Condition::bits(index, decided, bits));
        }
    }
    conditions.sort_unstable();
    conditions
}

/// The calls that meet a masked comparison.
fn space_of(condition: &Condition) -> Space {
    let mut space = Space::default();
    space.decided[condition.index as usize] = condition.value;
    space.bits[condition.index as usize] = condition.value_two.unwrap_or(0);
    space
}
