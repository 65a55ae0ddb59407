//! Keeping the register of Berth's taints.
//!
//! The API server accepts an entry for a rule's taint only while that rule, and no other, has a label. So each new taint
//! takes three writes: the label, the entry, and the label's removal.

use berth_api::{
    node::register::{Entries, Register, entry, entry_of_key},
    prerequisite::PrerequisiteStatus,
};
use berth_index::{
    Identity, Index, Key, Source,
    rules::{self, Prerequisite},
};
use jiff::SignedDuration;

use crate::{
    effect::{Decision, Effect, Write},
    state::State,
};

type Rule = rules::Rule<Prerequisite, PrerequisiteStatus>;

/// A replica that has not yet seen a rule go still gives its taint to new nodes.
const KEEP_RETIRED: SignedDuration = SignedDuration::from_secs(30);

pub(crate) fn reconcile(index: &Index, state: &State) -> Decision {
    let Some((id, register)) = index.own_taints().register() else {
        return Decision::default();
    };
    let unregistered = unregistered(index, register);
    let is_enforced = register.is_enforced || unregistered.is_empty();

    // The chart's keys are entered too, so that they are remembered when it changes them.
    let mut entries = register.entries.clone();
    entries.extend(index.settings().taint_keys().map(entry_of_key));
    if entries != register.entries || is_enforced != register.is_enforced {
        return Some(write(id, entries, is_enforced, false)).into();
    }

    let next = next_to_register(&unregistered, state);
    let is_next = |rule: &Rule| next.is_some_and(|(next, _)| next.id == rule.id);
    let mut rules = all_rules(index);
    if let Some(other) = rules.find(|rule| rule.is_registering && !is_next(rule)) {
        return Some(label(other, false)).into();
    }
    match next {
        Some((rule, _)) if !rule.is_registering => Some(label(rule, true)).into(),
        Some((_, taint)) => {
            entries.insert(taint.clone());
            Some(write(id, entries, is_enforced, true)).into()
        }
        None => remove_retired(index, id, register),
    }
}

fn all_rules(index: &Index) -> impl Iterator<Item = &Rule> {
    index.rules().prerequisites().values().map(|one| &one.rule)
}

/// The rules whose taint has no entry, each with that entry.
fn unregistered<'a>(index: &'a Index, register: &Register) -> Vec<(&'a Rule, String)> {
    let of_chart = index.settings().taint_keys().map(entry_of_key);
    let mut found = Vec::new();
    for rule in all_rules(index) {
        if let Ok(spec) = &rule.spec
            && let Some(entry) = spec.register_entry(index.settings())
            && !register.entries.contains(&entry)
            && !of_chart.contains(&entry)
        {
            found.push((rule, entry));
        }
    }
    found
}

/// The rule that has the label already. Otherwise each failure moves on to another, so that one rule which cannot be
/// labelled holds up no other.
fn next_to_register<'a, 'b>(
    unregistered: &'b [(&'a Rule, String)],
    state: &State,
) -> Option<&'b (&'a Rule, String)> {
    if let Some(labelled) = unregistered.iter().find(|(rule, _)| rule.is_registering) {
        return Some(labelled);
    }
    let failures = state.failures(&Key::TaintRegister) as usize;
    unregistered.get(failures.checked_rem(unregistered.len())?)
}

/// A key that Berth has given up may become another party's.
fn remove_retired(index: &Index, id: &Identity, register: &Register) -> Decision {
    let mut unused: Entries = index.own_taints().retired().cloned().collect();
    let mut decision = Decision::default();
    for member in index.nodes().members() {
        if unused.is_empty() {
            break;
        }
        decision.objects_visited += 1;
        for taint in member.node.own_taints() {
            unused.remove(&entry(taint));
        }
    }
    if !unused.is_empty() {
        let kept = register.entries.difference(&unused).cloned().collect();
        decision.effect = Some(Effect {
            debounce: KEEP_RETIRED,
            ..write(id, kept, register.is_enforced, false)
        });
    }
    decision
}

fn write(id: &Identity, entries: Entries, is_enforced: bool, adds_for_rule: bool) -> Effect {
    let write = Write::TaintRegister {
        entries,
        is_enforced,
        adds_for_rule,
    };
    Effect::new(Source::TaintRegister, id, write)
}

fn label(rule: &Rule, is_set: bool) -> Effect {
    Effect::new(Source::Prerequisites, &rule.id, Write::Registering(is_set))
}
