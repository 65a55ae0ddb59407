//! Where the result of a merge enforces less than an input.
//!
//! That an allow list grows is what a merge is for, and gets no warning.

use std::collections::{BTreeMap, BTreeSet};

use super::{Input, syscall::covers};
use crate::{
    message::Quoted,
    seccomp::{
        enosys,
        libseccomp::{Diagrams, Possible},
        loaded::{Loaded, Rules, Table},
        rule::Outcome,
        ways::MULTIPLEXERS,
        words,
    },
};

/// Every outcome of one side is paired with every one of the other, so thousands of error numbers are cut short.
const MAX_OUTCOMES: usize = 16;
const ANY_OTHER: &str = "any syscall without a rule";

/// The warnings, input by input.
pub(super) fn of(inputs: &[Input], result: &Loaded) -> Vec<String> {
    let mut diagrams = Diagrams::new();
    let mut warnings = Vec::new();
    for input in inputs {
        let mut own = settings(input, result);
        own.extend(lifted_denials(&input.file, result, &mut diagrams));
        own.extend(changed_outcomes(&input.file, result, &mut diagrams));
        own.extend(changed_enosys(&input.file, result));
        let name = Quoted(input.name);
        warnings.extend(own.iter().map(|text| format!("profile {name}: {text}")));
    }
    warnings
}

fn settings(input: &Input, result: &Loaded) -> Vec<String> {
    let (file, mut warnings) = (&input.file, Vec::new());
    if input.is_audited() {
        warnings.push(
            "spec.mode: it is only audited, so what its enforced version denies is not known; the result enforces its \
             new rules at once, unless you set mode: Audit there"
                .into(),
        );
    }
    if input.is_disabled() {
        warnings.push(
            "spec.state: it is disabled, but the result is not, and allows what it allows; leave it out if that is not \
             meant"
                .into(),
        );
    }
    if file.default.blocks() && !result.default.blocks() {
        warnings.push(format!(
            "spec.defaultAction: it denies what it does not list, but in the result that is {}, as in another profile; \
             merge only allow lists to keep one",
            words::outcome(result.default)
        ));
    }
    for architecture in &result.spec.architectures {
        // A node's own architecture is covered anyway, and no node runs the programs of a foreign one.
        let is_opened = (result.conventions().iter())
            .any(|(it, _)| it.architecture() == *architecture && !file.covers(*it));
        if is_opened {
            warnings.push(format!(
                "spec.architectures: it kills programs for {architecture}, but in the result its rules hold for those \
                 too; remove that architecture from the result if none needs it"
            ));
        }
    }
    for flag in &result.spec.flags {
        if !file.spec.flags.contains(flag) {
            warnings.push(format!(
                "spec.flags: it does not have {flag}, and the result does; remove the flag there if that is not meant"
            ));
        }
    }
    if result.spec.listener_path.is_some() && file.spec.listener_path.is_none() {
        warnings.push(
            "spec.listenerPath: it has no listener, and the result needs one on every node where it is used".into(),
        );
    }
    warnings
}

/// Each rule of a deny list was written to keep something out, and a merge of such lists can leave none.
fn lifted_denials(input: &Loaded, result: &Loaded, diagrams: &mut Diagrams) -> Option<String> {
    if input.default.blocks() {
        return None;
    }
    let mut lifted = Vec::new();
    for syscall in input.named.keys() {
        let [was, is] = [input, result].map(|file| file.rules(syscall, Table::NATIVE));
        if !covers(was, is, diagrams) {
            lifted.push(syscall.as_str());
        }
    }
    (!lifted.is_empty()).then(|| {
        format!(
            "spec.syscalls: calls of {} that it denies are allowed in the result, as in another profile; to deny what \
             either denies, make one the base of the other",
            words::some_of(&lifted)
        )
    })
}

/// A warning for each way in which calls that stay denied, or stay allowed, are treated differently.
fn changed_outcomes(input: &Loaded, result: &Loaded, diagrams: &mut Diagrams) -> Vec<String> {
    let mut syscalls = input.names_of_both(result);
    if input.tables.contains(&Table::X86) {
        syscalls.extend(MULTIPLEXERS.iter().map(|multiplexer| multiplexer.syscall));
    }
    let defaults = [input.default, result.default];
    let mut changes = BTreeMap::<[Outcome; 2], Vec<&str>>::new();
    if is_a_loss(defaults) {
        changes.insert(defaults, vec![ANY_OTHER]);
    }
    for syscall in syscalls {
        let mut pairs = BTreeSet::new();
        for table in Table::distinct_for(syscall, &input.tables) {
            let [was, is] = [input, result].map(|file| file.rules(syscall, table));
            pairs.extend(losses(was, is, diagrams));
        }
        // What follows from the default actions alone is said once.
        let has_own_rule = |file: &Loaded| !file.given(syscall, Table::NATIVE).is_empty();
        if !has_own_rule(result) {
            pairs.remove(&defaults);
        }
        for pair in pairs {
            changes.entry(pair).or_default().push(syscall);
        }
    }
    let warning = |([was, is], syscalls): ([Outcome; 2], Vec<&str>)| {
        format!(
            "spec.syscalls: calls of {} that it has {} are {} in the result; make the profiles agree on the action",
            words::some_of(&syscalls),
            words::outcome(was),
            words::outcome(is)
        )
    };
    changes.into_iter().map(warning).collect()
}

/// The changes that some call has. If the programs are not known, those that some call may have.
fn losses(was: Rules, is: Rules, diagrams: &mut Diagrams) -> BTreeSet<[Outcome; 2]> {
    if was == is {
        return BTreeSet::new();
    }
    let [before, after] = [was, is].map(|rules| rules.outcomes().collect::<BTreeSet<_>>());
    let mut conceivable = BTreeSet::new();
    for was in before.iter().take(MAX_OUTCOMES) {
        let pairs = after.iter().take(MAX_OUTCOMES).map(|is| [*was, *is]);
        conceivable.extend(pairs.filter(|pair| is_a_loss(*pair)));
    }
    if conceivable.is_empty() && before.len().max(after.len()) <= MAX_OUTCOMES {
        return conceivable;
    }
    let both = was.diagram(diagrams).zip(is.diagram(diagrams));
    match both.and_then(|(was, is)| diagrams.pairs(was, is)) {
        Some(pairs) if pairs.iter().flatten().all(Possible::is_known) => {
            let pairs = pairs.into_iter().map(|pair| pair.map(|it| it.most));
            pairs.filter(|pair| is_a_loss(*pair)).collect()
        }
        _ => conceivable,
    }
}

/// Any change is one, except that a denied call may now run.
fn is_a_loss([was, is]: [Outcome; 2]) -> bool {
    was != is && was.blocks() == is.blocks()
}

fn changed_enosys(input: &Loaded, result: &Loaded) -> Option<String> {
    let calls = enosys::lost(input, result)?;
    Some(format!(
        "spec.syscalls: runc answers ENOSYS above its highest syscall, and the result names a higher one, so {calls} are \
         now {}; give those that programs try first, such as clone3, a rule with errnoRet: 38",
        words::outcome(result.default)
    ))
}
