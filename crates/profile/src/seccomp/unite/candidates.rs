//! Rules that might allow what the inputs of a merge allow of one syscall. None is known to be right.

use std::{cmp::Reverse, collections::BTreeSet};

use berth_api::seccomp::{MAX_RULES, Operator};

use crate::seccomp::{
    cut::MAX_PIECES,
    libseccomp::{Diagram, Diagrams},
    loaded::{Case, Loaded, Rules, Table},
    rule::{Condition, Outcome},
    space::Space,
};

/// So many inputs' own rules are tried. Each try is compared with all inputs.
const MAX_INPUTS_TRIED: usize = 8;

/// No rules, one outcome for all calls, and the rules of each input.
pub(super) fn as_written(files: &[&Loaded], syscall: &str, default: Outcome) -> Vec<Vec<Case>> {
    let all: Vec<Rules> = (files.iter().map(|it| it.rules(syscall, Table::NATIVE))).collect();
    // Of the outcomes that let a call get equally far, only the most lenient.
    let mut outcomes: Vec<Outcome> = all.iter().flat_map(|rules| rules.outcomes()).collect();
    outcomes.sort_by_key(|outcome| Reverse(outcome.leniency()));
    outcomes.dedup_by_key(|outcome| outcome.reach());
    let mut for_the_rest: Vec<Outcome> = all.iter().map(|rules| rules.otherwise).collect();
    for_the_rest.sort_by_key(|outcome| Reverse(outcome.leniency()));
    outcomes.extend(for_the_rest.first());

    let mut candidates = vec![Vec::new()];
    for outcome in outcomes {
        let when = Vec::new();
        candidates.push(vec![Case { when, outcome }]);
    }
    let filtered = all.iter().filter(|rules| !rules.cases.is_empty());
    let mut filtered = distinct(filtered.map(|rules| rules.cases));
    filtered.sort_by_key(|cases| Reverse(cases.len()));
    candidates.extend(
        filtered
            .into_iter()
            .take(MAX_INPUTS_TRIED)
            .map(<[_]>::to_vec),
    );
    tidy(candidates, default)
}

/// Rules that are put together from those of several inputs, as they are on `table`.
pub(super) fn mixed(
    files: &[&Loaded],
    syscall: &str,
    table: Table,
    default: Outcome,
) -> Vec<Vec<Case>> {
    let all: Vec<Rules> = files.iter().map(|it| it.rules(syscall, table)).collect();
    let together = distinct(all.iter().flat_map(|rules| rules.cases));
    let those = |is_wanted: &dyn Fn(&Case) -> bool| -> Vec<Case> {
        let wanted = together.iter().copied().filter(|case| is_wanted(case));
        wanted.cloned().collect()
    };
    let open = those(&|case| !case.outcome.blocks());
    let mut open_reversed = open.clone();
    open_reversed.reverse();

    // An input without cases allows all calls or none, and the first needs no mixing.
    let filtered: Vec<&Rules> = all.iter().filter(|rules| !rules.cases.is_empty()).collect();
    let filters: Vec<BTreeSet<&[Condition]>> = (filtered.iter())
        .map(|rules| rules.cases.iter().map(|case| &*case.when).collect())
        .collect();
    let mut shared = those(&|case| filters.iter().all(|own| own.contains(&*case.when)));
    shared.sort_by_key(|case| (case.when.clone(), Reverse(case.outcome.leniency())));
    shared.dedup_by(|one, other| one.when == other.when);

    let mut candidates = vec![those(&|_| true), open.clone(), open_reversed, shared];
    // Under a default that allows, what an allow list leaves out has to be spelt out.
    let denials = all.iter().flat_map(|rules| rules.outcomes());
    let denial = (denials.filter(|one| one.blocks())).reduce(Outcome::or_more_lenient);
    if let ([only], Some(outcome)) = (&open[..], denial) {
        let opposite = |condition: &Condition| {
            let when = vec![opposite(condition)?];
            Some(Case { when, outcome })
        };
        candidates.extend(only.when.iter().map(opposite).collect::<Option<Vec<_>>>());
    }
    tidy(candidates, default)
}

fn opposite(condition: &Condition) -> Option<Condition> {
    let op = match condition.op {
        Operator::Eq => Operator::Ne,
        Operator::Ne => Operator::Eq,
        Operator::Lt => Operator::Ge,
        Operator::Ge => Operator::Lt,
        Operator::Gt => Operator::Le,
        Operator::Le => Operator::Gt,
        Operator::MaskedEq => return None,
    };
    Some(Condition { op, ..*condition })
}

/// Rules that are read off the goal: first for every outcome, then only for the calls that the default gets wrong.
pub(super) fn pieces(goal: Diagram, default: Outcome, diagrams: &mut Diagrams) -> Vec<Vec<Case>> {
    let for_outcomes = diagrams.pieces(goal, |one| one != default, MAX_RULES);
    let for_reach = diagrams.pieces(goal, |one| one.reach() != default.reach(), MAX_RULES);
    let mut candidates = Vec::new();
    for pieces in [for_outcomes, for_reach].into_iter().flatten() {
        let mut masks = pieces.iter().flat_map(|(space, _)| space.decided);
        // libseccomp goes astray between a masked comparison and a plain one, so all are of one kind.
        let are_values = masks.all(|mask| mask == 0 || mask == u64::MAX);
        if are_values || pieces.len() <= MAX_PIECES {
            let case = |(space, outcome): (Space, Outcome)| Case {
                when: conditions(&space, are_values),
                outcome,
            };
            candidates.push(pieces.into_iter().map(case).collect());
        }
    }
    tidy(candidates, default)
}

fn conditions(space: &Space, are_values: bool) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for (index, (mask, bits)) in (0..).zip(space.decided.into_iter().zip(space.bits)) {
        if mask != 0 && are_values {
            conditions.push(Condition::equal(index, bits));
        } else if mask != 0 {
            conditions.push(Condition::bits(index, mask, bits));
        }
    }
    conditions
}

/// Leaves out the cases that runtimes skip, and the candidates that came before.
fn tidy(mut candidates: Vec<Vec<Case>>, default: Outcome) -> Vec<Vec<Case>> {
    for cases in &mut candidates {
        cases.retain(|case| case.outcome != default);
    }
    distinct(candidates.iter()).into_iter().cloned().collect()
}

/// The first of each, in their order.
fn distinct<T: Copy + Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.filter(|item| seen.insert(*item)).collect()
}
