//! On 32-bit x86, libseccomp repeats each rule of a socket or IPC call for `socketcall` or `ipc`, without its test of the
//! first argument. Only a rule without conditions for the multiplexer itself turns that off.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    syscall::refusal,
    version::{Rules, Version, runs},
};
use crate::seccomp::{
    rule::{Condition, Outcome},
    ways::Multiplexer,
};

const REPEATED: &str = "cannot be combined for 32-bit x86, where socketcall and ipc repeat them";

/// Sees to it that the multiplexer loads, and denies what it did.
pub(super) fn check(
    multiplexer: &str,
    old: &Version,
    combined: &mut BTreeMap<&str, Rules>,
    default: Outcome,
) -> Result<(), String> {
    let is_its_call =
        |syscall: &str| Multiplexer::of(syscall).is_some_and(|(of, _)| of.syscall == multiplexer);
    let enforced = old.rules(multiplexer);
    let was_overriding = !enforced.otherwise.acts_like(old.default);
    if !enforced.cases.is_empty() {
        return Err(refusal(multiplexer, REPEATED));
    }

    // A new rule for it would override the denials that it gets from its calls.
    let mut calls = old.named.iter().filter(|(syscall, _)| is_its_call(syscall));
    let gets_denials = calls.any(|(_, rules)| !rules.outcomes().all(runs));
    if !was_overriding && runs(old.default) && gets_denials {
        combined.remove(multiplexer);
    }

    let own = combined.get(multiplexer);
    if own.is_some_and(|rules| !rules.otherwise.acts_like(default)) {
        return Ok(());
    }
    if (was_overriding && gets_denials) || own.is_some_and(|rules| !rules.cases.is_empty()) {
        return Err(refusal(multiplexer, REPEATED));
    }
    for (syscall, rules) in combined.iter().filter(|(syscall, _)| is_its_call(syscall)) {
        if !repeats_alike(&old.rules(syscall), rules) {
            return Err(refusal(syscall, REPEATED));
        }
    }
    Ok(())
}

/// Two marks for one repeated rule do not load, and other conditions would deny other calls.
fn repeats_alike(enforced: &Rules, combined: &Rules) -> bool {
    let outcomes = combined.cases.iter().map(|case| case.outcome);
    let marks: BTreeSet<Outcome> = outcomes.filter(|one| runs(*one)).collect();
    let denies_nothing = enforced.outcomes().all(runs);
    marks.len() <= 1 && (denies_nothing || filters(enforced) == filters(combined))
}

fn filters(rules: &Rules) -> Vec<&[Condition]> {
    rules.cases.iter().map(|case| &*case.when).collect()
}
