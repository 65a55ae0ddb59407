//! A filter compares 32 bits at a time, so a condition becomes up to three tests.

use berth_api::seccomp::Operator;

use crate::seccomp::{rule::Condition, space::Width};

/// The comparisons that a filter has. The other operators follow the branch on which one of these fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Equal,
    /// The same instruction as `Equal`, but libseccomp never takes one for the other.
    Masked,
    Above,
    AtLeast,
}

/// Half of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word {
    pub index: u32,
    pub is_upper: bool,
}

/// Compares the bits of a word under a mask with a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Test {
    pub word: Word,
    pub mask: u32,
    pub comparison: Comparison,
    pub datum: u32,
}

/// The kinds of operator, in the order in which libseccomp tries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Equality,
    UpperBound,
    LowerBound,
}

/// The tests of one condition.
pub(super) struct Tests {
    pub kind: Kind,
    /// Whether the condition holds when the test of the lower half passes, or when it fails.
    pub holds_if: bool,
    /// The whole number that the argument is compared with.
    pub value: u64,
    pub lower: Test,
    /// Whether the upper halves are equal. A 32-bit architecture has none.
    pub upper: Option<Test>,
}

impl Tests {
    /// `None` for a condition that libseccomp leaves out, because its mask is empty.
    pub fn of(condition: &Condition, width: Width) -> Option<Self> {
        if condition.is_skipped_at(width) {
            return None;
        }
        let (kind, comparison, holds_if) = match condition.op {
            Operator::Eq => (Kind::Equality, Comparison::Equal, true),
            Operator::Ne => (Kind::Equality, Comparison::Equal, false),
            Operator::MaskedEq => (Kind::Equality, Comparison::Masked, true),
            Operator::Gt => (Kind::LowerBound, Comparison::Above, true),
            Operator::Ge => (Kind::LowerBound, Comparison::AtLeast, true),
            Operator::Le => (Kind::UpperBound, Comparison::Above, false),
            Operator::Lt => (Kind::UpperBound, Comparison::AtLeast, false),
        };
        let (mask, value, of_upper) = if comparison == Comparison::Masked {
            let value = condition.value_two.unwrap_or(0);
            (condition.value, value, Comparison::Masked)
        } else {
            (u64::MAX, condition.value, Comparison::Equal)
        };
        let index = condition.index;
        let test = |is_upper, comparison| Test {
            word: Word { index, is_upper },
            mask: half(mask, is_upper),
            comparison,
            datum: half(value & mask, is_upper),
        };
        Some(Self {
            kind,
            holds_if,
            value,
            lower: test(false, comparison),
            upper: (width == Width::Bits64).then(|| test(true, of_upper)),
        })
    }
}

#[expect(clippy::cast_possible_truncation, reason = "that is its job")]
fn half(number: u64, is_upper: bool) -> u32 {
    (if is_upper { number >> 32 } else { number }) as u32
}
