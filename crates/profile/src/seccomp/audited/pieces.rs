//! Cuts the calls of one syscall into pieces that each have one outcome during an audit.

use super::version::{Case, Rules, mark, runs};
use crate::seccomp::{
    cut::MAX_PIECES,
    rule::{Condition, Outcome},
    space::{Bit, INT, Search, Space, Truth, Width, all_hold},
};

/// The pieces for arguments below 2^32, as masked comparisons. `None` if there would be too many.
pub(super) fn of(old: &Rules, new: &Rules, search: &mut Search) -> Option<Vec<Case>> {
    let below_2_32 = Space {
        decided: [!INT; 6],
        ..Space::default()
    };
    let pieces = cut(old, new, below_2_32, search)?;
    Some(pieces.iter().map(|piece| piece.case(old)).collect())
}

/// The same pieces, whatever the upper halves of some arguments are.
pub(super) fn widened(pieces: &[Case], ignores_upper_half: impl Fn(u32) -> bool) -> Vec<Case> {
    let mut pieces = pieces.to_vec();
    for piece in &mut pieces {
        for condition in &mut piece.when {
            if ignores_upper_half(condition.index) {
                condition.value &= INT;
            }
        }
        piece.when.retain(|condition| !condition.is_skipped());
    }
    pieces
}

struct Piece {
    space: Space,
    outcome: Outcome,
}

impl Piece {
    /// It tests the arguments that it was cut by, and those that the enforced rules test.
    fn case(&self, old: &Rules) -> Case {
        let mut when = Vec::new();
        for (index, (decided, bits)) in
            (0..).zip(self.space.decided.into_iter().zip(self.space.bits))
        {
            let is_always_tested = |case: &Case| case.when.iter().any(|one| one.index == index);
            let is_bounded = !old.cases.is_empty() && old.cases.iter().all(is_always_tested);
            if decided & INT != 0 || is_bounded {
                when.push(Condition::bits(index, decided, bits));
            }
        }
        Case {
            when,
            outcome: self.outcome,
        }
    }
}

fn cut(old: &Rules, new: &Rules, space: Space, search: &mut Search) -> Option<Vec<Piece>> {
    search.spend(old.cases.len() + new.cases.len())?;
    let bit = match outcome(old, new, &space) {
        Ok(outcome) => return Some(vec![Piece { space, outcome }]),
        Err(bit) => bit,
    };
    let mut pieces = Vec::new();
    for half in space.split(bit) {
        pieces.extend(cut(old, new, half, search)?);
    }
    match pieces.as_slice() {
        [zero, one] if zero.outcome == one.outcome => {
            let outcome = zero.outcome;
            Some(vec![Piece { space, outcome }])
        }
        _ if pieces.len() > MAX_PIECES => None,
        _ => Some(pieces),
    }
}

/// The outcome of all the calls in a space, or the bit to cut it by. Arguments are cut in their order, so that pieces
/// share the branches of libseccomp's tree.
fn outcome(old: &Rules, new: &Rules, space: &Space) -> Result<Outcome, Bit> {
    let truth = |case: &Case| all_hold(&case.when, Width::Bits64, space);
    let open_bits = |rules: &Rules| -> Vec<Bit> {
        let bit = |case: &Case| match truth(case) {
            Truth::Depends(bit) => Some(bit),
            Truth::Yes | Truth::No => None,
        };
        rules.cases.iter().filter_map(bit).collect()
    };
    let strictest = |rules: &Rules| {
        let matching = rules.cases.iter().filter(|case| truth(case) == Truth::Yes);
        let outcomes = matching.map(|case| case.outcome);
        outcomes.min().unwrap_or(rules.otherwise)
    };

    let mut bits = open_bits(old);
    if bits.is_empty() && !runs(strictest(old)) {
        return Ok(strictest(old));
    }
    bits.extend(open_bits(new));
    let first = bits.into_iter().min_by_key(|bit| (bit.index, !bit.mask));
    match first {
        Some(bit) => Err(bit),
        None => Ok(mark(strictest(new).blocks())),
    }
}
