//! What becomes of `spec.block` when profiles are compared. Rendered files show only its effects.

use std::collections::BTreeSet;

use berth_mutate::{items, text};
use berth_profile::seccomp::{Call, Filter};
use serde_json::Value;

/// The calls that any of these specs blocks. Rendering reports the names that are not known.
pub fn named_in<'a>(specs: impl IntoIterator<Item = &'a Value>) -> BTreeSet<Call> {
    let names = specs.into_iter().flat_map(|spec| items(&spec["block"]));
    names
        .filter_map(|name| Call::parse(text(name)).ok())
        .collect()
}

/// A line for each named rule among `calls` that only one of two rendered files allows.
pub fn changes(calls: &BTreeSet<Call>, old: &str, new: &str) -> Vec<String> {
    let (Ok(old), Ok(new)) = (Filter::read(old), Filter::read(new)) else {
        return Vec::new();
    };
    let change = |call: &Call| match (old.allows(call), new.allows(call)) {
        (true, false) => Some(format!("(block {call}): was allowed; is denied")),
        (false, true) => Some(format!("(block {call}): was denied; is allowed")),
        _ => None,
    };
    let named_rules = calls.iter().filter(|call| call.named_rule().is_some());
    named_rules.filter_map(change).collect()
}
