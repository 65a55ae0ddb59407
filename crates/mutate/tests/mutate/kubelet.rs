//! The variables that a kubelet gives a container, worked out with none of Berth's code.

use std::collections::BTreeMap;

use berth_mutate::{items, text};
use serde_json::Value;

pub type Variables = BTreeMap<String, String>;

/// The config maps and secrets that exist, each with its keys and values.
const STORED: [(&str, &[(&str, &str)]); 3] = [
    ("settings", &[("OPTIONS", "from-settings"), ("OTHER", "x")]),
    ("override", &[("OPTIONS", "from-override")]),
    ("unrelated", &[("OTHER", "y")]),
];

fn data(name: &Value) -> &'static [(&'static str, &'static str)] {
    let found = STORED.iter().find(|(own, _)| name == own);
    found.map_or(&[], |(_, data)| data)
}

fn expand(value: &str, known: &Variables) -> String {
    let mut expanded = value.to_owned();
    for (name, value) in known {
        expanded = expanded.replace(&format!("$({name})"), value);
    }
    expanded
}

/// `None` for an optional key that is missing.
fn look_up(source: &Value) -> Option<String> {
    let reference = ["configMapKeyRef", "secretKeyRef"].map(|kind| &source[kind]);
    let Some(reference) = reference.into_iter().find(|one| one.is_object()) else {
        return Some(source.to_string());
    };
    let mut pairs = data(&reference["name"]).iter();
    let found = pairs.find(|(key, _)| reference["key"] == *key);
    assert!(
        found.is_some() || reference["optional"] == true,
        "{reference}"
    );
    found.map(|(_, value)| (*value).to_owned())
}

pub fn variables(container: &Value) -> Variables {
    let mut all = Variables::new();
    for source in items(&container["envFrom"]) {
        for kind in ["configMapRef", "secretRef"] {
            for (key, value) in data(&source[kind]["name"]) {
                all.insert(format!("{}{key}", text(&source["prefix"])), (*value).into());
            }
        }
    }
    for entry in items(&container["env"]) {
        let value = if entry["valueFrom"].is_object() {
            look_up(&entry["valueFrom"])
        } else {
            Some(expand(text(&entry["value"]), &all))
        };
        all.extend(value.map(|value| (text(&entry["name"]).into(), value)));
    }
    all
}
