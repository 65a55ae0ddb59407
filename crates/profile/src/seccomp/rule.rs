//! Checked rules, in the terms in which runtimes compare them.

use berth_api::seccomp::{Action, Operator};
use serde::Serialize;

use super::space::{INT, Width};

/// What runtimes return when no error number is given.
const EPERM: u32 = 1;
/// The error of a syscall that the kernel does not have.
pub(super) const ENOSYS: u32 = 38;

/// Whether a call that gets this action may run.
pub(super) fn is_open(action: Action) -> bool {
    action > Action::Errno
}

/// An action, with its error number if it takes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Outcome {
    pub action: Action,
    pub errno: Option<u32>,
}

impl Outcome {
    /// Drops an error number that the action cannot carry: crun refuses the file otherwise.
    pub fn new(action: Action, errno: Option<u32>) -> Self {
        Self {
            action,
            errno: errno.filter(|_| matches!(action, Action::Errno | Action::Trace)),
        }
    }

    /// The action, for comparing: `KILL` is another name for `KILL_THREAD`.
    pub fn rank(self) -> Action {
        if self.action == Action::Kill {
            Action::KillThread
        } else {
            self.action
        }
    }

    /// Whether the kernel would do the same for both.
    pub fn acts_like(self, other: Self) -> bool {
        self.rank() == other.rank() && self.errno.unwrap_or(EPERM) == other.errno.unwrap_or(EPERM)
    }

    /// The one spelling of all the outcomes that act like it.
    pub fn canonical(self) -> Self {
        Self::new(self.rank(), Some(self.errno.unwrap_or(EPERM)))
    }

    /// Orders outcomes from the strictest. Among errors ENOSYS comes last, since programs then try another call.
    pub fn leniency(self) -> (Action, bool, Option<u32>) {
        (self.rank(), self.errno == Some(ENOSYS), self.errno)
    }

    pub fn or_more_lenient(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |one| one.leniency())
    }

    /// How far a call gets, whichever way it is denied and whether or not it is logged.
    pub fn reach(self) -> Action {
        match self.action {
            Action::Log => Action::Allow,
            other => other.max(Action::Errno),
        }
    }

    /// Whether a listener or a tracer decides.
    pub fn is_handed_on(self) -> bool {
        matches!(self.action, Action::Notify | Action::Trace)
    }

    /// Whether the syscall can never run.
    pub fn blocks(self) -> bool {
        !is_open(self.action)
    }
}

/// A condition on one argument, with its fields in the file's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition {
    pub index: u32,
    pub value: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_two: Option<u64>,
    pub op: Operator,
}

impl Condition {
    /// Holds if the bits of an argument under the mask are these.
    pub fn bits(index: u32, mask: u64, bits: u64) -> Self {
        Self {
            index,
            value: mask,
            value_two: Some(bits),
            op: Operator::MaskedEq,
        }
    }

    /// Holds if an argument is this number.
    pub fn equal(index: u32, value: u64) -> Self {
        Self {
            index,
            value,
            value_two: None,
            op: Operator::Eq,
        }
    }

    /// Whether it holds for one number, which is the same on every architecture.
    pub fn is_small_value(self) -> bool {
        self.op == Operator::Eq && self.value <= INT
    }

    /// On a 32-bit architecture, a mask is empty if its lower half is.
    pub fn is_skipped_at(self, width: Width) -> bool {
        match width {
            Width::Bits32 => self.op == Operator::MaskedEq && self.value & INT == 0,
            Width::Bits64 => self.is_skipped(),
        }
    }

    /// libseccomp leaves out a comparison with an empty mask, which can make its rule unconditional.
    pub fn is_skipped(self) -> bool {
        self.op == Operator::MaskedEq && self.value == 0
    }

    /// The same for all spellings of one test. Only a masked comparison reads `value_two`, and only under the mask.
    fn normalized(self) -> Self {
        let value_two =
            (self.op == Operator::MaskedEq).then(|| self.value_two.unwrap_or(0) & self.value);
        Self { value_two, ..self }
    }
}

/// Conditions that must all hold, ordered by argument. Without any, it matches every call.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ArgFilter {
    /// Equal for filters that libseccomp takes for the same.
    pub key: Vec<Condition>,
    pub written: Vec<Condition>,
}

impl ArgFilter {
    /// What a runtime makes of a rule's conditions: one filter, or one for each if an argument is tested twice.
    pub fn alternatives(args: &[Condition]) -> Vec<Self> {
        let mut sorted = args.to_vec();
        sorted.sort_unstable();
        if sorted.windows(2).any(|pair| pair[0].index == pair[1].index) {
            sorted
                .into_iter()
                .map(|condition| Self::new(vec![condition]))
                .collect()
        } else {
            vec![Self::new(sorted)]
        }
    }

    /// The conditions must be ordered by argument, and test each at most once.
    pub fn new(written: Vec<Condition>) -> Self {
        Self {
            key: written
                .iter()
                .map(|condition| condition.normalized())
                .collect(),
            written,
        }
    }

    /// The keys of the shorter filters that this one starts with.
    pub fn prefixes(&self) -> impl Iterator<Item = &[Condition]> {
        (1..self.key.len()).map(|length| &self.key[..length])
    }
}

/// One item of `spec.syscalls`.
pub(super) struct Rule<'a> {
    pub names: &'a [String],
    pub outcome: Outcome,
    pub args: Vec<Condition>,
    pub filters: Vec<ArgFilter>,
}

/// One profile of a chain.
pub(super) struct Profile<'a> {
    pub name: &'a str,
    pub default: Outcome,
    pub rules: Vec<Rule<'a>>,
}

impl Profile<'_> {
    /// The rules in the order and the pieces in which a runtime meets them.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.rules
            .iter()
            .enumerate()
            .flat_map(move |(index, rule)| {
                rule.names.iter().flat_map(move |syscall| {
                    let (outcome, profile) = (rule.outcome, self.name);
                    rule.filters.iter().map(move |filter| Entry {
                        syscall,
                        filter,
                        outcome,
                        profile,
                        rule: index,
                    })
                })
            })
    }
}

/// One outcome for one syscall under one filter, and where it was written.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub syscall: &'a str,
    pub filter: &'a ArgFilter,
    pub outcome: Outcome,
    pub profile: &'a str,
    pub rule: usize,
}

impl Entry<'_> {
    pub fn is_unconditional(&self) -> bool {
        self.filter.key.is_empty()
    }
}
