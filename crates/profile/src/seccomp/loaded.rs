//! A rendered file as the rules that a runtime hands to libseccomp.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Architecture, SeccompProfileSpec};

use super::{
    filter::{multiplexed, multiplexes, width_of},
    libseccomp::{Diagram, Diagrams, Possible, Steps, Tree},
    parse,
    rule::{ArgFilter, Condition, Outcome, Rule},
    space::Width,
    ways::Multiplexer,
};
use crate::message::Warnings;

/// An outcome for the calls that meet some conditions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Case {
    /// Ordered by argument.
    pub when: Vec<Condition>,
    /// Canonical.
    pub outcome: Outcome,
}

/// What sets architectures apart when libseccomp compiles the same rules for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Table {
    pub width: Width,
    pub multiplexes: bool,
}

impl Table {
    /// That of amd64 and arm64. Every filter has it.
    pub const NATIVE: Self = Self {
        width: Width::Bits64,
        multiplexes: false,
    };
    /// That of 32-bit x86.
    pub const X86: Self = Self {
        width: Width::Bits32,
        multiplexes: true,
    };

    pub fn of(architecture: Architecture) -> Self {
        Self {
            width: width_of(architecture),
            multiplexes: multiplexes(architecture),
        }
    }

    /// Those of a filter that lists these architectures, each once.
    pub fn all_of(architectures: impl IntoIterator<Item = Architecture>) -> Vec<Self> {
        let mut tables = vec![Self::NATIVE];
        for table in architectures.into_iter().map(Self::of) {
            if !tables.contains(&table) {
                tables.push(table);
            }
        }
        tables
    }

    /// Those among `tables` that compile a syscall in different ways.
    pub fn distinct_for(syscall: &str, tables: &[Self]) -> Vec<Self> {
        if Multiplexer::is_one(syscall) && tables.contains(&Self::X86) {
            return vec![Self::X86];
        }
        Self::of_each_width(tables)
    }

    pub fn of_each_width(tables: &[Self]) -> Vec<Self> {
        let first_of = |width| tables.iter().copied().find(|table| table.width == width);
        let widths = [Width::Bits64, Width::Bits32];
        widths.into_iter().filter_map(first_of).collect()
    }
}

pub(super) struct Loaded {
    pub spec: SeccompProfileSpec,
    /// Canonical.
    pub default: Outcome,
    /// Every name in the file, with its cases in order. A rule that acts like the default gives none.
    pub named: BTreeMap<String, Vec<Case>>,
    /// The cases of each multiplexer together with those that libseccomp repeats for it.
    repeated: BTreeMap<&'static str, Vec<Case>>,
    /// Those of the programs that an amd64 or arm64 node can run.
    pub tables: Vec<Table>,
}

impl Loaded {
    pub fn read(file: &str) -> Result<Self, String> {
        // The file's fields are a subset of the spec's.
        Self::of(&serde_json::from_str(file).map_err(|error| error.to_string())?)
    }

    /// The spec's base and blocks play no part.
    pub fn of(spec: &SeccompProfileSpec) -> Result<Self, String> {
        let rules = parse::rules("of the file", spec, &mut Warnings::default());
        let rules = rules.map_err(|error| error.to_string())?;
        Ok(Self::of_rules(spec.clone(), &rules))
    }

    /// `rules` are those of the spec.
    pub fn of_rules(spec: SeccompProfileSpec, rules: &[Rule]) -> Self {
        let default = Outcome::new(spec.default_action, spec.default_errno_ret).canonical();
        let mut named = BTreeMap::<String, Vec<Case>>::new();
        let mut repeated = BTreeMap::<&str, Vec<Case>>::new();
        for rule in rules {
            let cases = cases_of(&rule.args, rule.outcome.canonical(), default);
            for name in rule.names {
                named.entry(name.clone()).or_default().extend(cases.clone());
                for case in &cases {
                    if let Some((multiplexer, when)) = for_multiplexer(name, &case.when) {
                        let outcome = case.outcome;
                        let all = repeated.entry(multiplexer).or_default();
                        all.push(Case { when, outcome });
                    }
                }
            }
        }
        let on_nodes = [Architecture::X86, Architecture::X32, Architecture::Arm];
        let listed = (on_nodes.into_iter()).filter(|one| spec.architectures.contains(one));
        Self {
            tables: Table::all_of(listed),
            spec,
            default,
            named,
            repeated,
        }
    }

    /// All that libseccomp is given for a syscall.
    pub fn given(&self, syscall: &str, table: Table) -> &[Case] {
        let repeated = self.repeated.get(syscall).filter(|_| table.multiplexes);
        repeated
            .or(self.named.get(syscall))
            .map_or(&[], Vec::as_slice)
    }

    /// What decides the calls of a syscall. The first case without conditions replaces all others.
    pub fn rules(&self, syscall: &str, table: Table) -> Rules<'_> {
        Rules::new(self.given(syscall, table), self.default, table.width)
    }

    /// The names that either file has.
    pub fn names_of_both<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let names = self.named.keys().chain(other.named.keys());
        names.map(String::as_str).collect()
    }
}

/// The cases of one rule, in the order in which a runtime adds them.
fn cases_of(args: &[Condition], outcome: Outcome, default: Outcome) -> Vec<Case> {
    if outcome == default {
        return Vec::new();
    }
    let mut filters = ArgFilter::alternatives(args);
    filters.sort_by_key(|filter| args.iter().position(|arg| filter.written.contains(arg)));
    let case = |filter: ArgFilter| Case {
        when: filter
            .key
            .into_iter()
            .filter(|one| !one.is_skipped())
            .collect(),
        outcome,
    };
    filters.into_iter().map(case).collect()
}

/// The multiplexer that gets a rule too, or whose own rule it is, and the conditions that it has there.
pub(super) fn for_multiplexer(
    syscall: &str,
    when: &[Condition],
) -> Option<(&'static str, Vec<Condition>)> {
    if let Some(itself) = Multiplexer::named(syscall) {
        return Some((itself.syscall, when.to_vec()));
    }
    let (multiplexer, number) = Multiplexer::of(syscall)?;
    Some((multiplexer.syscall, multiplexed(when, number)))
}

/// The rules of one syscall on one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rules<'a> {
    /// Each has conditions.
    pub cases: &'a [Case],
    pub otherwise: Outcome,
    pub width: Width,
}

impl<'a> Rules<'a> {
    pub fn new(cases: &'a [Case], default: Outcome, width: Width) -> Self {
        let is_unconditional = |case: &&Case| case.when.iter().all(|one| one.is_skipped_at(width));
        let (cases, otherwise) = match cases.iter().find(is_unconditional) {
            Some(case) => (&[][..], case.outcome),
            None => (cases, default),
        };
        Self {
            cases,
            otherwise,
            width,
        }
    }

    pub fn outcomes(self) -> impl Iterator<Item = Outcome> {
        let of_cases = self.cases.iter().map(|case| case.outcome);
        of_cases.chain([self.otherwise])
    }

    pub fn tree(self) -> Tree {
        tree_of(self.cases, self.width)
    }

    /// libseccomp's program, if it is known and loads.
    pub fn steps(self) -> Option<Steps> {
        let tree = self.tree();
        if !tree.is_sure || tree.refusal.is_some() {
            return None;
        }
        Steps::of(&tree, self.otherwise)
    }

    pub fn diagram(self, diagrams: &mut Diagrams) -> Option<Diagram> {
        diagrams.of(&self.steps()?)
    }

    /// Whether every call surely has the same outcome under both.
    pub fn act_like(self, other: Self, diagrams: &mut Diagrams) -> bool {
        if self == other {
            return true;
        }
        // A comparison of many rules costs far more than one look for a number that only one side has.
        if self.has_a_value_unlike(other) || other.has_a_value_unlike(self) {
            return false;
        }
        let (Some(one), Some(other)) = (self.steps(), other.steps()) else {
            return false;
        };
        if one == other {
            return true;
        }
        let (Some(one), Some(other)) = (diagrams.of(&one), diagrams.of(&other)) else {
            return false;
        };
        let is_known = |pair: &[_; 2]| pair.iter().all(Possible::is_known);
        one == other && (diagrams.pairs(one, other)).is_some_and(|all| all.iter().all(is_known))
    }

    /// Whether both only list values of one argument, and this one has a value or an outcome that the other lacks.
    fn has_a_value_unlike(self, other: Self) -> bool {
        let Some(first) = self.cases.first() else {
            return false;
        };
        let is_a_value = |case: &Case| match case.when[..] {
            [only] => only.is_small_value() && only.index == first.when[0].index,
            _ => false,
        };
        if !self.cases.iter().chain(other.cases).all(is_a_value) {
            return false;
        }
        let others: BTreeSet<&Case> = other.cases.iter().collect();
        let is_new = |case: &Case| case.outcome != other.otherwise && !others.contains(case);
        self.cases.iter().any(is_new)
    }
}

pub(super) fn tree_of(cases: &[Case], width: Width) -> Tree {
    Tree::grow(cases.iter().map(|case| (&*case.when, case.outcome)), width)
}
