//! Where libseccomp may give a call the action of a rule that it does not match.
//!
//! libseccomp 2.5 and 2.6 keep the rules of a syscall in a tree, with a level for each half of each argument. When a call
//! enters a branch and matches nothing in it, the program goes on to the next branch, and does not always load that
//! branch's argument again. It then compares whichever number it looked at last.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::Operator;

use super::{
    rule::Condition,
    space::{Space, Truth, Width, all_hold},
};

/// A branch from which calls can go astray.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Branch {
    /// The conditions that lead into it.
    entry: Vec<Condition>,
    /// The filters that stop a call inside it.
    stops: Vec<Vec<Condition>>,
}

impl Branch {
    /// The branches among the filters of one syscall.
    pub fn among<'a>(filters: impl Iterator<Item = &'a [Condition]>) -> Vec<Self> {
        // The tests that share a parent and an argument, each with the filters that go on below it.
        type Level<'a> = BTreeMap<Condition, Vec<&'a [Condition]>>;
        let mut levels = BTreeMap::<(&[Condition], u32), Level>::new();
        for filter in filters {
            for (depth, test) in filter.iter().enumerate() {
                let level = levels.entry((&filter[..depth], test.index)).or_default();
                level.entry(*test).or_default().push(filter);
            }
        }
        let mut branches = Vec::new();
        for ((parent, _), level) in levels.into_iter().filter(|(_, level)| level.len() > 1) {
            if upper_halves_collide(level.keys()) {
                branches.push(Self {
                    entry: parent.to_vec(),
                    stops: Vec::new(),
                });
                continue;
            }
            for (test, filters) in level {
                if filters.iter().all(|filter| filter.len() > parent.len() + 1) {
                    branches.push(Self {
                        entry: [parent, &[test]].concat(),
                        stops: filters.into_iter().map(<[_]>::to_vec).collect(),
                    });
                }
            }
        }
        branches
    }

    pub fn loses(&self, width: Width, space: &Space) -> Truth {
        let enters = all_hold(&self.entry, width, space);
        if enters == Truth::No {
            return enters;
        }
        let stops = self.stops.iter();
        let is_stopped = Truth::any(stops.map(|stop| all_hold(stop, width, space)));
        Truth::all([enters, is_stopped.negated()])
    }

    /// How many filters [`Self::loses`] may look at.
    pub fn size(&self) -> usize {
        1 + self.stops.len()
    }
}

/// Whether the tests make several branches for the upper half, and one of them can decide by that half alone.
fn upper_halves_collide<'a>(tests: impl Iterator<Item = &'a Condition> + Clone) -> bool {
    let branch = |test: &Condition| {
        let comparison = match test.op {
            Operator::Eq | Operator::Ne => Operator::Eq,
            Operator::Lt | Operator::Le => Operator::Lt,
            Operator::Gt | Operator::Ge => Operator::Gt,
            Operator::MaskedEq => Operator::MaskedEq,
        };
        (comparison, test.value >> 32)
    };
    let branches: BTreeSet<_> = tests.clone().map(branch).collect();
    // The program loads the argument again when it passes between a branch with a mask and one without.
    let mut unmasked = tests.clone().filter(|test| test.op != Operator::MaskedEq);
    let is_lone_inequality =
        unmasked.next().is_some_and(|test| test.op == Operator::Ne) && unmasked.next().is_none();
    if is_lone_inequality && branches.len() == 2 && branches.contains(&(Operator::MaskedEq, 0)) {
        return false;
    }
    let mut operators = tests.map(|test| test.op);
    branches.len() > 1 && operators.any(|op| !matches!(op, Operator::Eq | Operator::MaskedEq))
}
