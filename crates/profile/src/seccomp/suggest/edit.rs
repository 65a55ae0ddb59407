//! Changes a spec as its owner wrote it, and leaves the rest as it is.

use std::collections::BTreeSet;

use berth_api::seccomp::{Action, MAX_NAMES};
use serde_json::{Value, json};

use crate::{
    learn::{include, slot},
    seccomp::{Convention, loaded::Loaded},
};

/// Lists the architectures of these conventions.
pub(super) fn add_architectures(
    spec: &mut Value,
    file: &Loaded,
    conventions: impl Iterator<Item = Convention>,
) {
    for convention in conventions {
        // A list of its own takes the place of what a profile inherits.
        if spec["architectures"][0].is_null() {
            *slot(spec, &["architectures"]) = json!(file.spec.architectures);
        }
        let architecture = convention.architecture().to_string();
        include(spec, &["architectures"], &architecture);
    }
}

/// Takes the names out of every rule, and puts them into one that allows all calls if they `need_a_rule`.
pub(super) fn allow(spec: &mut Value, names: &BTreeSet<&str>, need_a_rule: bool) {
    if names.is_empty() {
        return;
    }
    let list = slot(spec, &["syscalls"]);
    let mut rules = list.as_array_mut().map(std::mem::take).unwrap_or_default();
    for own in rules.iter_mut().filter_map(names_of) {
        own.retain(|name| !name.as_str().is_some_and(|name| names.contains(name)));
    }
    if need_a_rule {
        add(&mut rules, names);
    }
    rules.retain(|rule| rule["names"][0].is_string());
    *list = rules.into();
}

fn add(rules: &mut Vec<Value>, names: &BTreeSet<&str>) {
    let allow = json!(Action::Allow);
    let mut left = names.iter().map(|name| json!(name));
    let is_plain = |rule: &&mut Value| rule["action"] == allow && rule["args"][0].is_null();
    if let Some(own) = rules.iter_mut().find(is_plain).and_then(names_of) {
        let was_sorted = own.is_sorted_by(|one, other| one.as_str() <= other.as_str());
        own.extend(left.by_ref().take(MAX_NAMES.saturating_sub(own.len())));
        if was_sorted {
            own.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
        }
    }
    for names in left.collect::<Vec<Value>>().chunks(MAX_NAMES) {
        rules.push(json!({"action": allow, "names": names}));
    }
}

fn names_of(rule: &mut Value) -> Option<&mut Vec<Value>> {
    rule.get_mut("names")?.as_array_mut()
}
