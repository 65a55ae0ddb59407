//! Finds misspelt syscall names, which runtimes skip without failing.

use std::{collections::BTreeSet, sync::LazyLock};

use super::rule::Profile;
use crate::message::{Quoted, Warnings};

/// The syscalls of every architecture. `generate-syscalls.py`, at the root of this crate, writes the file.
static KNOWN: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| include_str!("syscalls.txt").lines().collect());

/// The most edits between a name and its suggestion.
const MAX_DISTANCE: usize = 2;

/// Warns once of each unknown name.
pub(super) fn warn_of_unknown(profile: &Profile, warnings: &mut Warnings) {
    let mut seen = BTreeSet::new();
    for (index, rule) in profile.rules.iter().enumerate() {
        for (position, name) in rule.names.iter().enumerate() {
            if !KNOWN.contains(name.as_str()) && seen.insert(name) {
                warnings.add(|| {
                    let fix = closest(name).map_or("check the spelling".into(), |it| format!("did you mean {it:?}?"));
                    format!(
                        "spec.syscalls[{index}].names[{position}]: {} is not a known syscall, and runtimes skip names \
                         they do not know; {fix}",
                        Quoted(name)
                    )
                });
            }
        }
    }
}

fn closest(name: &str) -> Option<&'static str> {
    let name = name.trim().to_ascii_lowercase();
    KNOWN
        .iter()
        // Comparing lengths first keeps a huge name from costing anything.
        .filter(|known| known.len().abs_diff(name.len()) <= MAX_DISTANCE)
        .map(|known| (strsim::osa_distance(&name, known), *known))
        .min()
        .filter(|(distance, _)| *distance <= MAX_DISTANCE.min(name.len() / 3))
        .map(|(_, known)| known)
}
