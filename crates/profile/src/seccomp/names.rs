//! The names of syscalls. It finds misspelt ones, which runtimes skip without failing.

use std::{collections::BTreeSet, sync::LazyLock};

use super::{Machine, rule::Profile};
use crate::message::{Quoted, Warnings};

/// The syscalls of every architecture. `generate-syscalls.py`, at the root of this crate, writes the file.
static KNOWN: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| include_str!("syscalls.txt").lines().collect());

/// The newest Linux whose syscalls are all in that file.
const KERNEL: &str = "7.2";

/// The syscalls that are newer than the tables of [`Machine`], with the numbers that they have on amd64, arm64 and their
/// 32-bit kin. They are kept out of those tables, which stand for what a runtime's libseccomp resolves: a name that it
/// skips neither lengthens a filter nor raises the number above which runc answers ENOSYS.
const NEWEST: [(i64, &str); 2] = [(470, "listns"), (471, "rseq_slice_yield")];

/// Those of amd64 and arm64.
static ON_64_BITS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let machines = [Machine::X86_64, Machine::Aarch64];
    let numbered = machines.into_iter().flat_map(Machine::names);
    numbered.chain(NEWEST.map(|(_, name)| name)).collect()
});

/// The most edits between a name and its suggestion.
const MAX_DISTANCE: usize = 2;

/// The name, if some architecture has such a syscall.
pub(super) fn known(name: &str) -> Option<&'static str> {
    KNOWN.get(name).copied()
}

/// The name of a syscall that is too new for the tables of [`Machine`].
pub(super) fn newest(number: i64) -> Option<&'static str> {
    let found = NEWEST.iter().find(|(own, _)| *own == number);
    found.map(|(_, name)| *name)
}

pub(super) fn is_on_64_bits(name: &str) -> bool {
    ON_64_BITS.contains(name)
}

pub(super) fn is_only_on_32_bits(name: &str) -> bool {
    KNOWN.contains(name) && !is_on_64_bits(name)
}

pub(super) fn all<'a>() -> impl Iterator<Item = &'a str> {
    KNOWN.iter().map(|name| &**name)
}

/// Warns once of each unknown name.
pub(super) fn warn_of_unknown(profile: &Profile, warnings: &mut Warnings) {
    let mut seen = BTreeSet::new();
    for (index, rule) in profile.rules.iter().enumerate() {
        for (position, name) in rule.names.iter().enumerate() {
            if !KNOWN.contains(name.as_str()) && seen.insert(name) {
                warnings.add(|| {
                    let fix = match closest(name) {
                        Some(near) => format!("did you mean {near:?}?"),
                        None => "keep it only if a later kernel has it".into(),
                    };
                    format!(
                        "spec.syscalls[{index}].names[{position}]: {} is not a known syscall up to Linux {KERNEL}, and \
                         runtimes skip names they do not know; {fix}",
                        Quoted(name)
                    )
                });
            }
        }
    }
}

pub(super) fn closest(name: &str) -> Option<&'static str> {
    closest_among(name, KNOWN.iter().copied())
}

pub(super) fn closest_among(
    name: &str,
    candidates: impl Iterator<Item = &'static str>,
) -> Option<&'static str> {
    let name = name.trim().to_ascii_lowercase();
    candidates
        // Comparing lengths first keeps a huge name from costing anything.
        .filter(|known| known.len().abs_diff(name.len()) <= MAX_DISTANCE)
        .map(|known| (strsim::osa_distance(&name, known), known))
        .min()
        .filter(|(distance, _)| *distance <= MAX_DISTANCE.min(name.len() / 3))
        .map(|(_, known)| known)
}
