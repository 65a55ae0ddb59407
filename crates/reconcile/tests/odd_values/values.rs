//! Odd values, and putting them into any field of an object.
//!
//! Some cannot be held in a [`Value`], so a field gets a placeholder, which [`to_json`] replaces with the text.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::Value;

/// What Go reads or writes as a time.
const TIMES: [&str; 8] = [
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59.999999999-23:59",
    // The last that our type holds, so that adding to it overflows.
    "9999-12-30T22:00:00Z",
    "10000-01-01T23:58:59Z",
    "0000-01-01T00:00:00Z",
    "0000-01-01T00:00:00+23:59",
    "-0001-12-31T00:01:00Z",
    "2026-01-01T00:00:00,5+24:00",
];
/// Quantities, spans, and words that no enum has.
const STRINGS: [&str; 11] = [
    "",
    "Unheard",
    "a/../b,~/é\0\n\"%s",
    "-1",
    "0.1n",
    "9999999999999999999999Ei",
    "1e2147483647",
    "1e-2147483648",
    "2562047788015215h",
    "99999999999999999999h",
    "operator/.json",
];
const NUMBERS: [&str; 8] = [
    "0",
    "-1",
    "2147483647",
    "-2147483648",
    "9223372036854775807",
    "-9223372036854775808",
    "99999999999999999999999",
    "1e999",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Time,
    String,
    Number,
    /// It is tried in every field.
    Any,
}

/// Each value as JSON, with the type of the fields that it is for.
static VALUES: LazyLock<Vec<(Type, String)>> = LazyLock::new(|| {
    let quoted = |text: &str| Value::from(text).to_string();
    let mut values = Vec::new();
    values.extend(TIMES.map(|time| (Type::Time, quoted(time))));
    values.extend(STRINGS.map(|text| (Type::String, quoted(text))));
    // Wherever this is cut at a round number of bytes, it is in the middle of a character.
    values.push((Type::String, quoted(&format!("a{}", "😀".repeat(1100)))));
    values.extend(NUMBERS.map(|number| (Type::Number, number.into())));
    values.extend(["null", "{}", "[]"].map(|text| (Type::Any, text.into())));
    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    values.push((Type::Any, deep));
    values
});

/// One change to one field.
#[derive(Clone, Debug)]
pub struct Change {
    /// A JSON pointer.
    pub field: String,
    pub type_: Type,
    action: Action,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Set(usize),
    /// To a known field, this is its removal and an unknown field. To a map, it is an odd key.
    Rename,
}

impl Change {
    /// Does nothing if an earlier change has taken the field away.
    pub fn apply(&self, object: &mut Value) {
        match self.action {
            Action::Set(number) => {
                if let Some(field) = object.pointer_mut(&self.field) {
                    *field = format!("@{number}").into();
                }
            }
            Action::Rename => {
                let (parent, key) = self.field.rsplit_once('/').unwrap();
                if let Some(Value::Object(map)) = object.pointer_mut(parent)
                    && let Some(value) = map.remove(&key.replace("~1", "/"))
                {
                    map.insert("é/ ".into(), value);
                }
            }
        }
    }

    /// Whether it sets a time that has yet to come.
    pub fn is_far_future(&self) -> bool {
        let Action::Set(number) = self.action else {
            return false;
        };
        let json = &VALUES[number].1;
        json.starts_with("\"9999-") || json.starts_with("\"10000-")
    }

    pub fn describe(&self) -> String {
        match self.action {
            Action::Set(number) => format!("{} = {:.50}", self.field, VALUES[number].1),
            Action::Rename => format!("{} renamed", self.field),
        }
    }
}

/// Every change to every field, except for those that say which object it is.
pub fn changes_of(object: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    collect(object, "", &mut changes);
    let fixed = ["", "/metadata", "/metadata/name", "/metadata/namespace"];
    changes.retain(|change| !fixed.contains(&change.field.as_str()));
    changes
}

fn collect(value: &Value, field: &str, changes: &mut Vec<Change>) {
    let own_type = match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => Type::Time,
        Value::String(_) => Type::String,
        Value::Number(_) => Type::Number,
        _ => Type::Any,
    };
    for (number, (type_, _)) in VALUES.iter().enumerate() {
        if *type_ == own_type || *type_ == Type::Any {
            changes.push(Change {
                field: field.into(),
                type_: *type_,
                action: Action::Set(number),
            });
        }
    }
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(item, &format!("{field}/{at}"), changes);
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        let field = format!("{field}/{}", key.replace('/', "~1"));
        collect(item, &field, changes);
        changes.push(Change {
            field,
            type_: Type::Any,
            action: Action::Rename,
        });
    }
}

/// The object as a watch shows it. An annotation that is written as an object becomes a string of JSON.
pub fn to_json(object: &Value) -> String {
    let mut object = object.clone();
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        for value in annotations.values_mut().filter(|value| value.is_object()) {
            *value = fill_in(value).into();
        }
    }
    fill_in(&object)
}

fn fill_in(value: &Value) -> String {
    let json = value.to_string();
    let mut parts = json.split("\"@");
    let mut filled = parts.next().unwrap().to_owned();
    for part in parts {
        let (number, rest) = part.split_once('"').unwrap();
        filled += &VALUES[number.parse::<usize>().unwrap()].1;
        filled += rest;
    }
    filled
}
