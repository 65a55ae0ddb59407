//! Answers questions about all the arguments that a syscall can have, by deciding one bit at a time.

use berth_api::seccomp::Operator;

use super::rule::Condition;

/// The bits of an argument that the kernel keeps if it takes an `int`.
pub(super) const INT: u64 = 0xffff_ffff;

/// How much of an argument libseccomp compares. On a 32-bit architecture it cuts the rule's numbers short too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    Bits32,
    Bits64,
}

/// Some of the bits of the six arguments. It stands for every call that has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Space {
    /// Which bits are decided.
    pub decided: [u64; 6],
    /// Their values. The others are 0.
    pub bits: [u64; 6],
}

/// One bit of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bit {
    pub index: usize,
    pub mask: u64,
}

impl Space {
    /// The calls in which the bit is 0, and those in which it is 1.
    pub fn split(mut self, bit: Bit) -> [Self; 2] {
        self.decided[bit.index] |= bit.mask;
        let mut set = self;
        set.bits[bit.index] |= bit.mask;
        [self, set]
    }
}

/// Whether something holds for all calls of a space, or for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Truth {
    Yes,
    No,
    /// It may differ from call to call, and this bit has a part in it.
    Depends(Bit),
}

impl Truth {
    pub fn of(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Yes => Self::No,
            Self::No => Self::Yes,
            Self::Depends(_) => self,
        }
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::Yes;
        for part in parts {
            if part == Self::No {
                return Self::No;
            }
            if whole == Self::Yes {
                whole = part;
            }
        }
        whole
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::all(parts.into_iter().map(Self::negated)).negated()
    }
}

/// Whether one condition holds.
pub(super) fn holds(condition: &Condition, width: Width, space: &Space) -> Truth {
    let (mut mask, datum) = match condition.op {
        Operator::MaskedEq => (condition.value, condition.value_two.unwrap_or(0)),
        _ => (u64::MAX, condition.value),
    };
    if width == Width::Bits32 {
        mask &= INT;
    }
    let (index, datum) = (condition.index as usize, datum & mask);
    let undecided = mask & !space.decided[index];
    let least = space.bits[index] & mask;
    let most = least | undecided;

    let differs = least != datum & !undecided;
    let equals = !differs && undecided == 0;
    let (always, never) = match condition.op {
        Operator::Eq | Operator::MaskedEq => (equals, differs),
        Operator::Ne => (differs, equals),
        Operator::Lt => (most < datum, least >= datum),
        Operator::Le => (most <= datum, least > datum),
        Operator::Gt => (least > datum, most <= datum),
        Operator::Ge => (least >= datum, most < datum),
    };
    match undecided.checked_ilog2() {
        Some(highest) if !always && !never => Truth::Depends(Bit {
            index,
            mask: 1 << highest,
        }),
        _ => Truth::of(always),
    }
}

/// Whether all the conditions hold.
pub(super) fn all_hold(conditions: &[Condition], width: Width, space: &Space) -> Truth {
    Truth::all(conditions.iter().map(|one| holds(one, width, space)))
}

/// Whether a call may get a wanted outcome. Each case has its conditions and whether its outcome is wanted, and
/// `is_wanted_otherwise` is about the calls that no case matches.
pub(super) fn may_be_wanted<'a>(
    cases: impl Iterator<Item = (&'a [Condition], bool)> + Clone,
    is_wanted_otherwise: bool,
    width: Width,
    space: &Space,
) -> Truth {
    let matches = |(when, _): (&[Condition], bool)| all_hold(when, width, space);
    let wanted = cases.clone().filter(|(_, is_wanted)| *is_wanted);
    let by_a_case = Truth::any(wanted.map(matches));
    if !is_wanted_otherwise {
        return by_a_case;
    }
    let others = cases.filter(|(_, is_wanted)| !is_wanted);
    Truth::any([by_a_case, Truth::any(others.map(matches)).negated()])
}

/// What a search came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Found {
    Nothing,
    /// Every call in this space is an answer.
    Calls(Space),
    /// The work ran out first.
    Unknown,
}

/// Looks for calls. All its searches share one limit on work, so that no profile can stall its caller.
pub(super) struct Search {
    work_left: usize,
}

impl Search {
    /// Counted in rules looked at.
    const WORK: usize = 2_000_000;

    pub fn new() -> Self {
        Self {
            work_left: Self::WORK,
        }
    }

    /// Accounts for one look at so many `rules`. `None` if the work has run out.
    pub fn spend(&mut self, rules: usize) -> Option<()> {
        self.work_left = self.work_left.checked_sub(rules + 1)?;
        Some(())
    }

    /// Finds calls for which the answer to `question`, which looks at so many `rules`, is yes.
    pub fn find(&mut self, rules: usize, question: impl Fn(&Space) -> Truth) -> Found {
        let mut open = vec![Space::default()];
        while let Some(space) = open.pop() {
            if self.spend(rules).is_none() {
                return Found::Unknown;
            }
            match question(&space) {
                Truth::Yes => return Found::Calls(space),
                Truth::No => {}
                // Zeros are tried first, for an example with small numbers.
                Truth::Depends(bit) => open.extend(space.split(bit).into_iter().rev()),
            }
        }
        Found::Nothing
    }
}
