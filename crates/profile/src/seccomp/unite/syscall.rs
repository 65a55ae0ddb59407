//! Finds the rules of one syscall in a merge.

use std::collections::BTreeMap;

use super::{candidates, write::Draft};
use crate::seccomp::{
    libseccomp::{Diagram, Diagrams, Possible},
    loaded::{Case, Loaded, Rules, Table, tree_of},
    rule::Outcome,
    ways::Multiplexer,
};

/// Whether `wide` surely lets every call go as far as `narrow` does.
pub(super) fn covers(wide: Rules, narrow: Rules, diagrams: &mut Diagrams) -> bool {
    let least = wide.outcomes().map(Outcome::reach).min();
    if wide == narrow || least >= narrow.outcomes().map(Outcome::reach).max() {
        return true;
    }
    match (wide.diagram(diagrams), narrow.diagram(diagrams)) {
        (Some(wide), Some(narrow)) => reaches_as_far(wide, narrow, diagrams),
        _ => false,
    }
}

fn reaches_as_far(wide: Diagram, narrow: Diagram, diagrams: &mut Diagrams) -> bool {
    let holds = |[wide, narrow]: &[Possible; 2]| wide.least.reach() >= narrow.most.reach();
    (diagrams.pairs(wide, narrow)).is_some_and(|pairs| pairs.iter().all(holds))
}

/// What the result has to allow on one kind of architecture.
struct Goal {
    table: Table,
    /// What the inputs allow that have the architecture.
    at_least: Diagram,
    /// What all would allow if they had it. No rule can pick out an architecture.
    at_most: Diagram,
}

/// How well a candidate meets its goals. The better comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// Each call has the most lenient of its outcomes.
    Exact,
    /// The same calls run, but some are denied in another way, or logged otherwise.
    Allows,
}

pub(super) struct Uniter<'a> {
    files: &'a [&'a Loaded],
    /// That of the result.
    default: Outcome,
    /// Those of the result.
    pub tables: Vec<Table>,
    diagrams: Diagrams,
    /// The answer for the inputs' cases. One rule often names many syscalls.
    known: BTreeMap<Vec<&'a [Case]>, Vec<Case>>,
}

impl<'a> Uniter<'a> {
    pub fn new(files: &'a [&'a Loaded], default: Outcome, tables: Vec<Table>) -> Self {
        Self {
            files,
            default,
            tables,
            diagrams: Diagrams::new(),
            known: BTreeMap::new(),
        }
    }

    /// The cases for a syscall that gets no others from libseccomp.
    pub fn unite(&mut self, syscall: &str) -> Option<Vec<Case>> {
        let given = self.files.iter().map(|it| it.given(syscall, Table::NATIVE));
        let given: Vec<&[Case]> = given.collect();
        if let Some(cases) = self.known.get(&given) {
            return Some(cases.clone());
        }
        let cases = self.search(syscall, Table::NATIVE, |cases| Some(cases.to_vec()))?;
        self.known.insert(given, cases.clone());
        Some(cases)
    }

    /// The cases that a multiplexer needs besides those that it gets from its calls in the draft.
    pub fn unite_multiplexer(&mut self, of: &Multiplexer, draft: &Draft) -> Option<Vec<Case>> {
        let mut trial = Draft {
            settings: draft.settings.clone(),
            default: draft.default,
            cases: BTreeMap::new(),
            named_for_enosys: draft.named_for_enosys.clone(),
        };
        for call in of.calls() {
            let cases = draft.cases.get(call).cloned().unwrap_or_default();
            trial.cases.insert(call.into(), cases);
        }
        self.search(of.syscall, Table::X86, |own| {
            trial.cases.insert(of.syscall.into(), own.to_vec());
            let file = Loaded::of(&trial.spec()).ok()?;
            Some(file.given(of.syscall, Table::X86).to_vec())
        })
    }

    /// `as_given` says what libseccomp gets for the syscall if some cases are written for it.
    fn search(
        &mut self,
        syscall: &str,
        main: Table,
        mut as_given: impl FnMut(&[Case]) -> Option<Vec<Case>>,
    ) -> Option<Vec<Case>> {
        let tables = Table::distinct_for(syscall, &self.tables);
        let written = candidates::as_written(self.files, syscall, self.default);
        let goals: Option<Vec<Goal>> = tables.iter().map(|it| self.goal(syscall, *it)).collect();

        let mut second_best = None;
        if let Some(goals) = &goals {
            let mixed = candidates::mixed(self.files, syscall, main, self.default);
            for cases in written.iter().chain(&mixed) {
                match as_given(cases).and_then(|given| self.fit(&given, goals)) {
                    Some(Fit::Exact) => return Some(cases.clone()),
                    Some(Fit::Allows) if second_best.is_none() => second_best = Some(cases.clone()),
                    _ => {}
                }
            }
        }
        if second_best.is_some() {
            return second_best;
        }
        for cases in written {
            if as_given(&cases).is_some_and(|given| self.is_widest_input(syscall, &given, &tables))
            {
                return Some(cases);
            }
        }
        let goals = goals?;
        let pieces = candidates::pieces(goals[0].at_most, self.default, &mut self.diagrams);
        let mut fits = |cases: &[Case]| as_given(cases).and_then(|it| self.fit(&it, &goals));
        pieces.into_iter().find(|cases| fits(cases).is_some())
    }

    fn goal(&mut self, syscall: &str, table: Table) -> Option<Goal> {
        let (mut covering, mut others) = (Vec::new(), Vec::new());
        for file in self.files {
            let own = file.rules(syscall, table).diagram(&mut self.diagrams)?;
            if has(file, syscall, table) {
                covering.push(own);
            } else {
                others.push(own);
            }
        }
        let at_least = self.diagrams.union(covering)?;
        others.push(at_least);
        Some(Goal {
            table,
            at_least,
            at_most: self.diagrams.union(others)?,
        })
    }

    fn fit(&mut self, given: &[Case], goals: &[Goal]) -> Option<Fit> {
        let mut fit = Fit::Exact;
        for goal in goals {
            let rules = self.loadable(given, goal.table)?;
            let own = rules.diagram(&mut self.diagrams)?;
            if !reaches_as_far(own, goal.at_least, &mut self.diagrams)
                || !reaches_as_far(goal.at_most, own, &mut self.diagrams)
            {
                return None;
            }
            if own != goal.at_most && own != goal.at_least {
                fit = Fit::Allows;
            }
        }
        Some(fit)
    }

    /// Rules whose program is not known in full can still be kept as they are, if the other inputs add nothing.
    fn is_widest_input(&mut self, syscall: &str, given: &[Case], tables: &[Table]) -> bool {
        tables.iter().all(|table| {
            let Some(own) = self.loadable(given, *table) else {
                return false;
            };
            let is_own = |file: &&Loaded| file.rules(syscall, *table) == own;
            let mut bound = self.files.iter().filter(|it| has(it, syscall, *table));
            self.files.iter().any(is_own)
                && bound.all(|file| covers(own, file.rules(syscall, *table), &mut self.diagrams))
        })
    }

    fn loadable<'b>(&self, given: &'b [Case], table: Table) -> Option<Rules<'b>> {
        let refusal = tree_of(given, table.width).refusal;
        (refusal.is_none()).then(|| Rules::new(given, self.default, table.width))
    }
}

/// Whether a file covers an architecture that compiles the syscall in this way.
fn has(file: &Loaded, syscall: &str, table: Table) -> bool {
    if table.multiplexes && Multiplexer::is_one(syscall) {
        return file.tables.contains(&table);
    }
    file.tables.iter().any(|own| own.width == table.width)
}
