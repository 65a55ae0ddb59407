//! A permissive block as the spec of a `SelinuxProfile`, since raw text may not be permissive.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    BASE,
    cil::{self, Node},
    grammar, is_identifier,
};

pub(crate) fn is_the_mode(statement: &Node) -> bool {
    statement.keyword() == "typepermissive"
}

/// The spec that means the same as these statements, if there is one.
pub(crate) fn spec_of(policy: &str) -> Option<Value> {
    let mut templates = BTreeSet::new();
    let mut allow: BTreeMap<&str, BTreeMap<&str, BTreeSet<&str>>> = BTreeMap::new();
    for statement in cil::parse(policy).ok()? {
        match (
            statement.keyword(),
            statement.word_at(1)?,
            statement.items_from(2),
        ) {
            ("typepermissive", "process", []) => {}
            ("blockinherit", template, []) => drop(templates.insert(template)),
            ("allow", "process", [target, permissions]) => {
                let [class, list] = permissions.items() else {
                    return None;
                };
                if !grammar::is_plain_list(list) {
                    return None;
                }
                let classes = allow.entry(key_of(target.word()?)?).or_default();
                let allowed = classes.entry(class.word()?).or_default();
                allowed.extend(list.items().iter().filter_map(Node::word));
            }
            _ => return None,
        }
    }
    // Every SelinuxProfile inherits it.
    if !templates.contains(BASE) {
        return None;
    }
    let inherit = templates
        .iter()
        .map(|name| json!({"kind": "System", "name": name}));
    Some(json!({"mode": "Permissive", "inherit": inherit.collect::<Vec<_>>(), "allow": allow}))
}

/// What `spec.allow` calls a type.
fn key_of(target: &str) -> Option<&str> {
    match target {
        "self" | "process" => Some("@self"),
        // The templates' own types would hide these.
        ".process" | ".socket" => None,
        _ => Some(target.trim_start_matches('.')).filter(|name| is_identifier(name)),
    }
}
