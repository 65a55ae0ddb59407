//! Whether the program that libseccomp makes of a file fits the kernel.
//!
//! libseccomp builds a tree of tests for each syscall, and keeps one copy of equal subtrees. Its exact length depends on
//! the release and the node, so this gives a count that it cannot go below, and an estimate that errs upwards.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Action, Architecture, Operator};

use super::{
    Error, Fault, Machine, filter, names,
    rule::{Condition, Entry, Outcome},
    space::{INT, Width},
};
use crate::message::Warnings;

/// The most instructions that the kernel takes in one filter.
pub(super) const MAX_INSTRUCTIONS: usize = 4096;
/// Turning to a 64-bit argument takes a load and a test of its upper half, and a load of the lower.
const PER_ARGUMENT: usize = 3;
/// The dearest condition loads, masks and tests both halves, and jumps.
const PER_CONDITION: usize = 7;

/// The conditions that are left to test, and the action and error number that follow.
type Path<'a> = (&'a [Condition], Action, u32);

/// Refuses rules that surely do not fit, and warns of those that may not.
pub(super) fn check(
    profile: &str,
    default: Outcome,
    architectures: &[Architecture],
    entries: &[Entry],
    warnings: &mut Warnings,
) -> Result<(), Error> {
    let trees = trees(default, entries);
    let estimate = estimate(&trees, architectures);
    if estimate <= MAX_INSTRUCTIONS {
        return Ok(());
    }
    let least = at_least(&trees, Machine::X86_64).min(at_least(&trees, Machine::Aarch64));
    if least > MAX_INSTRUCTIONS {
        return Err(Error::invalid(
            profile,
            "spec.syscalls",
            Fault::TooLong(least),
        ));
    }
    warnings.add(|| {
        format!(
            "spec.syscalls: the filter may take up to about {estimate} instructions, and no container starts if it takes \
             over {MAX_INSTRUCTIONS}; try it on one pod first, or use fewer conditions or architectures"
        )
    });
    Ok(())
}

/// About how many instructions the rules take, and rather more than fewer.
pub(super) fn at_most(
    default: Outcome,
    architectures: &[Architecture],
    entries: &[Entry],
) -> usize {
    estimate(&trees(default, entries), architectures)
}

/// The sorted paths of each syscall that has a rule. One with a rule without conditions has none.
fn trees<'a>(default: Outcome, entries: &[Entry<'a>]) -> BTreeMap<&'a str, Vec<Path<'a>>> {
    let mut trees = BTreeMap::<&str, Vec<Path>>::new();
    for entry in entries {
        let outcome = entry.outcome;
        if !outcome.acts_like(default) && names::known(entry.syscall).is_some() {
            let path = (
                &*entry.filter.key,
                outcome.rank(),
                outcome.errno.unwrap_or(1),
            );
            trees.entry(entry.syscall).or_default().push(path);
        }
    }
    for paths in trees.values_mut() {
        if paths.iter().any(|path| path.0.is_empty()) {
            paths.clear();
        }
        paths.sort_unstable();
        paths.dedup();
    }
    trees
}

fn estimate(trees: &BTreeMap<&str, Vec<Path>>, architectures: &[Architecture]) -> usize {
    let listed: BTreeSet<Architecture> = architectures.iter().copied().collect();
    let natives = [Architecture::X86_64, Architecture::Aarch64];
    let tables = listed.len() + usize::from(!natives.iter().all(|one| listed.contains(one)));
    // A test for each syscall, and a third more to search among them.
    let to_find_the_call = tables * trees.len() * 4 / 3;

    let has_32_bits = (listed.iter()).any(|one| filter::width_of(*one) == Width::Bits32);
    let distinct: BTreeSet<&Vec<Path>> = trees.values().collect();
    let to_test: usize = distinct.into_iter().flatten().map(cost).sum();
    to_find_the_call + to_test * (1 + usize::from(has_32_bits))
}

/// Paths that start by comparing with a small number share all of that step but one test.
fn cost((conditions, ..): &Path) -> usize {
    match conditions {
        [first, rest @ ..] if first.op == Operator::Eq && first.value <= INT => {
            2 + PER_CONDITION * rest.len()
        }
        _ => PER_CONDITION * conditions.len(),
    }
}

fn at_least(trees: &BTreeMap<&str, Vec<Path>>, machine: Machine) -> usize {
    let mut parts = Parts::default();
    let mut calls = 0;
    for paths in machine.names().filter_map(|name| trees.get(name)) {
        calls += 1;
        if are_disjoint(paths) {
            parts.add(paths);
        }
    }
    calls + PER_ARGUMENT * parts.arguments.len() + parts.tests.len()
}

/// Whether all paths compare the same arguments for equality. Then none hides another, and libseccomp prunes none.
fn are_disjoint(paths: &[Path]) -> bool {
    let indices = |path: &Path| -> Vec<u32> { path.0.iter().map(|one| one.index).collect() };
    let mut conditions = paths.iter().flat_map(|path| path.0);
    conditions.all(|one| one.op == Operator::Eq)
        && (paths.windows(2)).all(|pair| indices(&pair[0]) == indices(&pair[1]))
}

/// The distinct subtrees, each known by its paths.
#[derive(Default)]
struct Parts<'a> {
    /// Those that start by turning to an argument.
    arguments: BTreeSet<Vec<Path<'a>>>,
    /// Those that start with one test of it.
    tests: BTreeSet<Vec<Path<'a>>>,
}

impl<'a> Parts<'a> {
    fn add(&mut self, paths: &[Path<'a>]) {
        let is_leaf = paths.iter().all(|path| path.0.is_empty());
        if is_leaf || !self.arguments.insert(paths.to_vec()) {
            return;
        }
        for branch in paths.chunk_by(|one, other| one.0[0] == other.0[0]) {
            self.tests.insert(branch.to_vec());
            let below = branch
                .iter()
                .map(|&(all, action, errno)| (&all[1..], action, errno));
            self.add(&below.collect::<Vec<_>>());
        }
    }
}
