//! Combines the two versions' rules for one syscall.
//!
//! A file cannot say "these conditions, but not those", so there is no one way. The ways are tried from the simplest.

use berth_api::seccomp::Operator;

use super::{
    pieces,
    version::{Case, Rules, mark, runs},
};
use crate::message::Quoted;
use crate::seccomp::{
    astray::Branch,
    rule::{Condition, Outcome},
    space::{Found, INT, Search, Space, Truth, Width, all_hold},
};

const HANDED_ON: &str =
    "hand calls to a listener or a tracer in the enforced version, so those cannot be logged";
const TOO_INTRICATE: &str =
    "have conditions in the two versions that no rules which runtimes load can keep apart";

pub(super) fn refusal(syscall: &str, why: &str) -> String {
    format!("spec.syscalls: the rules for {} {why}", Quoted(syscall))
}

pub(super) struct Combiner {
    /// That of the combined file.
    default: Outcome,
    widths: &'static [Width],
    /// One limit on work for the whole profile.
    search: Search,
}

impl Combiner {
    pub fn new(default: Outcome, has_32_bits: bool) -> Self {
        Self {
            default,
            widths: if has_32_bits {
                &[Width::Bits64, Width::Bits32]
            } else {
                &[Width::Bits64]
            },
            search: Search::new(),
        }
    }

    pub fn combine(&mut self, old: &Rules, new: &Rules) -> Result<Rules, &'static str> {
        let hands_on = old.outcomes().any(|one| !one.blocks() && !runs(one));
        if hands_on && old != new && new.outcomes().any(Outcome::blocks) {
            return Err(HANDED_ON);
        }
        self.mark_enforced_rules(old, new)
            .or_else(|| self.mark_new_rules(old, new))
            .or_else(|| self.cut(old, new))
            .ok_or(TOO_INTRICATE)
    }

    /// Keeps the enforced rules, if the new version allows or denies each of them as a whole.
    fn mark_enforced_rules(&mut self, old: &Rules, new: &Rules) -> Option<Rules> {
        let mut marked = old.clone();
        for case in marked.cases.iter_mut().filter(|case| runs(case.outcome)) {
            let matches = |width: Width, space: &Space| all_hold(&case.when, width, space);
            case.outcome = self.one_mark(old, new, matches)?;
        }
        if runs(old.otherwise) {
            let matches_none = |width: Width, space: &Space| {
                let cases = old.cases.iter();
                Truth::any(cases.map(|case| all_hold(&case.when, width, space))).negated()
            };
            marked.otherwise = self.one_mark(old, new, matches_none)?;
        }
        if marked.cases.is_empty() {
            return Some(marked);
        }
        // Runtimes skip a rule that acts like the default, and another rule that overlaps it would then take its calls.
        let before = marked.cases.len();
        marked.cases.retain(|case| case.outcome != self.default);
        let is_loaded_alike = marked.cases.len() == before || self.denies_alike(old, &marked);
        (marked.otherwise == self.default && is_loaded_alike).then_some(marked)
    }

    /// The mark for some calls, unless the new version denies some of them and allows others.
    fn one_mark(
        &mut self,
        old: &Rules,
        new: &Rules,
        calls: impl Fn(Width, &Space) -> Truth,
    ) -> Option<Outcome> {
        if old == new || !new.outcomes().any(Outcome::blocks) {
            return Some(mark(false));
        }
        if new.outcomes().all(Outcome::blocks) {
            return Some(mark(true));
        }
        let size = old.cases.len() + new.cases.len();
        for would_deny in [false, true] {
            let has_other_verdict = |width: Width, space: &Space| {
                let is_other = |outcome: Outcome| outcome.blocks() != would_deny;
                Truth::all([calls(width, space), new.may_get(is_other, width, space)])
            };
            if self.never(size, has_other_verdict) {
                return Some(mark(would_deny));
            }
        }
        None
    }

    /// Takes the new rules, if the enforced version denies no call and the defaults agree.
    fn mark_new_rules(&self, old: &Rules, new: &Rules) -> Option<Rules> {
        if !old.outcomes().all(runs) || mark(new.otherwise.blocks()) != self.default {
            return None;
        }
        let mut marked = new.clone();
        marked.otherwise = self.default;
        for case in &mut marked.cases {
            case.outcome = mark(case.outcome.blocks());
        }
        marked.cases.retain(|case| case.outcome != self.default);
        Some(marked)
    }

    /// Cuts the calls into pieces that each have one outcome. The marks are those of arguments below 2^32.
    fn cut(&mut self, old: &Rules, new: &Rules) -> Option<Rules> {
        if new.conditions().any(tells_upper_halves_apart) {
            return None;
        }
        let mut pieces = pieces::of(old, new, &mut self.search)?;
        pieces.retain(|case| !case.outcome.acts_like(self.default));
        // The enforced rules may ignore the upper halves of the arguments that they test, or expect them to be empty.
        let is_tested = |index: u32| old.conditions().any(|one| one.index == index);
        let lower_halves = pieces::widened(&pieces, |_| true);
        let tested_whole = pieces::widened(&pieces, |index| !is_tested(index));
        for cases in [lower_halves.clone(), tested_whole] {
            let rules = Rules {
                cases,
                otherwise: self.default,
            };
            if self.denies_alike(old, &rules) {
                return Some(rules);
            }
        }
        self.log_ahead_of_inequality(old, lower_halves)
    }

    /// No pieces add up to "any number but this one", which is how the runtime's default allows sockets. But libseccomp
    /// tries masked rules before such a rule if they come first, and loads the argument again since the masks differ.
    fn log_ahead_of_inequality(&self, old: &Rules, mut cases: Vec<Case>) -> Option<Rules> {
        let [Case { when, outcome }] = old.cases.as_slice() else {
            return None;
        };
        let [test] = when.as_slice() else {
            return None;
        };
        // A call that enters the branch of a further argument must match in there, or it goes astray.
        cases.retain(|case| case.outcome == mark(true) || case.when.len() > 1);
        let starts_with_it =
            |case: &Case| case.when.first().is_some_and(|one| one.index == test.index);
        let fits = test.op == Operator::Ne
            && test.value <= INT
            && runs(*outcome)
            && old.otherwise == self.default
            && cases.iter().all(starts_with_it);
        if !fits {
            return None;
        }
        cases.push(Case {
            when: when.clone(),
            outcome: mark(false),
        });
        Some(Rules {
            cases,
            otherwise: self.default,
        })
    }

    /// Whether every call that does not simply run has the same outcome under both, in libseccomp's program too.
    fn denies_alike(&mut self, old: &Rules, combined: &Rules) -> bool {
        if !self.is_unambiguous(old) || !self.is_unambiguous(combined) {
            return false;
        }
        let size = old.cases.len() + combined.cases.len();
        let mut kept: Vec<Outcome> = old.outcomes().chain(combined.outcomes()).collect();
        kept.retain(|outcome| !runs(*outcome));
        kept.sort_unstable();
        kept.dedup();
        kept.into_iter().all(|outcome| {
            self.never(size, |width, space| {
                let is_it = |other: Outcome| other.acts_like(outcome);
                let before = old.may_get(is_it, width, space);
                let after = combined.may_get(is_it, width, space);
                Truth::any([
                    Truth::all([before, after.negated()]),
                    Truth::all([after, before.negated()]),
                ])
            })
        })
    }

    /// Whether the rules alone say what happens to each call: none goes astray, and none both runs and is kept from it.
    fn is_unambiguous(&mut self, rules: &Rules) -> bool {
        let branches = Branch::among(rules.cases.iter().map(|case| &*case.when));
        let size = rules.cases.len() + branches.iter().map(Branch::size).sum::<usize>();
        self.never(size, |width, space| {
            let matches = |wanted: bool| {
                let cases = rules.cases.iter();
                let cases = cases.filter(|case| runs(case.outcome) == wanted);
                Truth::any(cases.map(|case| all_hold(&case.when, width, space)))
            };
            let astray = branches.iter().map(|branch| branch.loses(width, space));
            Truth::any(astray.chain([Truth::all([matches(true), matches(false)])]))
        })
    }

    /// Whether the answer is surely no, for every call.
    fn never(&mut self, size: usize, question: impl Fn(Width, &Space) -> Truth) -> bool {
        let mut widths = self.widths.iter();
        widths
            .all(|width| self.search.find(size, |space| question(*width, space)) == Found::Nothing)
    }
}

/// Whether a condition does more with the upper half of its argument than expect it to be empty.
fn tells_upper_halves_apart(condition: &Condition) -> bool {
    match condition.op {
        Operator::MaskedEq => {
            condition.value_two.unwrap_or(0) > INT || !matches!(condition.value >> 32, 0 | INT)
        }
        _ => condition.value > INT,
    }
}
