//! Reading and extending a container's variables without knowing their values.
//!
//! The kubelet reads `envFrom`, and then `env` from top to bottom. A name may come more than once, `$(NAME)` is its
//! value so far, and an optional reference to a missing key leaves that value alone. An unknown `$(NAME)` stays text.

use berth_api::sidecar::Extension;
use serde_json::{Value, json};

use crate::{Draft, draft::Slot, items, text};

/// Each kind of source in `envFrom`, with the reference to one key of it.
const SOURCES: [(&str, &str); 2] = [
    ("configMapRef", "configMapKeyRef"),
    ("secretRef", "secretKeyRef"),
];

/// The items of `env` with this name.
pub(super) fn entries<'a>(container: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = items(&container["env"]).iter();
    all.filter(move |entry| entry["name"] == name)
}

/// The names that a value refers to. `$$` is a plain dollar sign.
pub(super) fn references(value: &str) -> impl Iterator<Item = &str> {
    let starts = value.split("$$").flat_map(|part| part.split("$(").skip(1));
    starts.filter_map(|rest| Some(rest.split_once(')')?.0))
}

/// Whether an entry gives its variable a value that owes nothing to what came before.
pub(super) fn stands_alone(entry: &Value) -> bool {
    match entry["valueFrom"].as_object() {
        Some(source) => source.values().all(|from| from["optional"] != true),
        None => references(text(&entry["value"])).all(|name| entry["name"] != name),
    }
}

/// Whether a ConfigMap or a Secret could have this key.
pub(super) fn is_key(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    !name.is_empty() && name.chars().all(is_allowed)
}

/// For each item of `envFrom` that could hold a variable, an entry that takes it from there if it does.
pub(super) fn from_sources(container: &Value, name: &str) -> Vec<Value> {
    let mut found = Vec::new();
    for source in items(&container["envFrom"]) {
        let Some(key) = name.strip_prefix(text(&source["prefix"])) else {
            continue;
        };
        for (whole, one_key) in SOURCES {
            if source[whole].is_object() && is_key(key) {
                let reference =
                    json!({"name": source[whole]["name"], "key": key, "optional": true});
                found.push(json!({"name": name, "valueFrom": {one_key: reference}}));
            }
        }
    }
    found
}

/// The fewest entries that give a variable the value which it has in a container.
pub(super) fn definitions(container: &Value, name: &str) -> Vec<Value> {
    let own: Vec<&Value> = entries(container, name).collect();
    let (mut needed, start) = match own.iter().rposition(|entry| stands_alone(entry)) {
        Some(start) => (Vec::new(), start),
        None => (from_sources(container, name), 0),
    };
    needed.extend(own[start..].iter().copied().cloned());
    needed
}

/// The same without those that an extension leaves behind, so that a pod which is injected again gets the same copies.
/// An empty variable cannot be told from one of those, and is left out too.
pub(super) fn copies(container: &Value, name: &str) -> Vec<Value> {
    let is_itself = |entry: &Value| entry["value"] == format!("$({name})");
    let is_empty = |entry: &Value| entry["valueFrom"].is_null() && text(&entry["value"]).is_empty();
    let builds_on_it = |entry: &Value| references(text(&entry["value"])).any(|other| other == name);
    let mut entries = definitions(container, name);
    entries.retain(|entry| !is_itself(entry));
    if !entries.iter().any(builds_on_it) {
        entries.retain(|entry| !is_empty(entry));
    }
    entries
}

/// The position and the value of a variable's last entry, if that has its value written out.
fn written_value<'a>(container: &'a Value, name: &str) -> Option<(usize, &'a str)> {
    let all = items(&container["env"]);
    let at = all.iter().rposition(|entry| entry["name"] == name)?;
    let entry = &all[at];
    entry["valueFrom"]
        .is_null()
        .then(|| (at, text(&entry["value"])))
}

/// The value without one piece, if it has that between separators.
fn without_piece(value: &str, piece: &str, separator: &str) -> Option<String> {
    if value == piece {
        return Some(String::new());
    }
    let at_an_end = value
        .strip_suffix(&format!("{separator}{piece}"))
        .or_else(|| value.strip_prefix(&format!("{piece}{separator}")));
    if let Some(rest) = at_an_end {
        return Some(rest.into());
    }
    let (before, after) = value.split_once(&format!("{separator}{piece}{separator}"))?;
    Some(format!("{before}{separator}{after}"))
}

/// The value with the pieces that it still lacks.
fn extended(value: &str, extension: &Extension) -> String {
    let separator = &extension.separator;
    let is_lacking = |piece: &&str| without_piece(value, piece, separator).is_none();
    let parts = [
        extension.prepend.as_deref().filter(is_lacking),
        Some(value).filter(|value| !value.is_empty()),
        extension.append.as_deref().filter(is_lacking),
    ];
    let parts: Vec<&str> = parts.into_iter().flatten().collect();
    parts.join(separator)
}

/// Whether a container's variable has what an extension adds.
pub(super) fn is_extended(container: &Value, extension: &Extension) -> bool {
    let written = written_value(container, &extension.name);
    written.is_some_and(|(_, value)| extended(value, extension) == value)
}

fn set_value(draft: &mut Draft, slot: &Slot, at: usize, value: String) {
    let at = at.to_string();
    let path = slot.path(&["env", &at, "value"]);
    draft.editor.set(&path, value.into());
}

/// Adds to a variable, wherever its value comes from.
pub(super) fn extend(draft: &mut Draft, slot: &Slot, extension: &Extension) {
    let (container, name) = (draft.container(slot), &extension.name);
    if let Some((at, value)) = written_value(container, name) {
        let value = extended(value, extension);
        return set_value(draft, slot, at, value);
    }
    let earlier = definitions(container, name);
    let so_far = if earlier.is_empty() {
        String::new()
    } else {
        format!("$({name})")
    };
    let mut added = Vec::new();
    // The variable may be in none of its sources. So it starts empty, and is then read from each of them again.
    if earlier.first().is_some_and(|first| !stands_alone(first)) {
        added.push(json!({"name": name}));
        added.extend(earlier);
    }
    added.push(json!({"name": name, "value": extended(&so_far, extension)}));
    for entry in added {
        draft.editor.push(&slot.path(&["env"]), entry);
    }
}

/// Takes out of a variable what an extension has added.
pub(super) fn retract(draft: &mut Draft, slot: &Slot, extension: &Extension) {
    for piece in extension.prepend.iter().chain(&extension.append) {
        if let Some((at, value)) = written_value(draft.container(slot), &extension.name)
            && let Some(rest) = without_piece(value, piece, &extension.separator)
        {
            set_value(draft, slot, at, rest);
        }
    }
}
