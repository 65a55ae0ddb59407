//! Checks a value against the structural schema of a CRD.

use regex_lite::Regex;
use serde_json::{Map, Value};

use super::{Violation, nearest, text};
use crate::message::Quoted;

/// More than these would not be read, and each costs a search for the nearest word.
const MAX_VIOLATIONS: usize = 20;
/// Keys that seccomp JSON has and a `SeccompProfile` lacks.
const DOCKERS_KEYS: [&str; 5] = ["includes", "excludes", "archMap", "errno", "defaultErrno"];

enum Step {
    Key(String),
    Index(usize),
}

/// A walk through a value, and what it has found.
#[derive(Default)]
pub(super) struct Walk<'s> {
    path: Vec<Step>,
    found: Vec<Violation>,
    patterns: Vec<(&'s str, Option<Regex>)>,
}

impl<'s> Walk<'s> {
    pub fn is_clean(&self) -> bool {
        self.found.is_empty()
    }

    pub fn finish(self) -> Vec<Violation> {
        self.found
    }

    /// Notes a fault of the field that `keys` lead to from here.
    pub fn refuse_at(&mut self, keys: &[&str], fault: &str) {
        if self.found.len() == MAX_VIOLATIONS {
            return;
        }
        let further: Vec<Step> = keys.iter().map(|key| Step::Key((*key).into())).collect();
        let (mut path, mut field) = (Vec::new(), String::new());
        for step in self.path.iter().chain(&further) {
            let (step, written) = match step {
                Step::Index(index) => (index.to_string(), format!("[{index}]")),
                Step::Key(key) if is_plain(key) => (key.clone(), format!(".{key}")),
                Step::Key(key) => (key.clone(), format!("[{}]", Quoted(key))),
            };
            path.push(step);
            field.push_str(&written);
        }
        let message = format!("{}: {fault}", field.trim_start_matches('.'));
        self.found.push(Violation { path, message });
    }

    fn refuse(&mut self, fault: &str) {
        self.refuse_at(&[], fault);
    }

    /// The depth of the recursion is the schema's, whatever the value.
    pub fn check(&mut self, value: &Value, schema: &'s Value) {
        if self.found.len() == MAX_VIOLATIONS {
            return;
        }
        if let Some(fault) = wrong_type(value, schema).or_else(|| not_listed(value, schema)) {
            return self.refuse(&fault);
        }
        match value {
            Value::Object(fields) => self.check_fields(fields, schema),
            Value::Array(items) => self.check_items(items, schema),
            Value::String(string) => self.check_string(string, schema),
            Value::Number(number) => self.check_number(number.as_f64().unwrap_or_default(), schema),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn check_below(&mut self, step: Step, value: &Value, schema: &'s Value) {
        self.path.push(step);
        self.check(value, schema);
        self.path.pop();
    }

    fn check_fields(&mut self, fields: &Map<String, Value>, schema: &'s Value) {
        for (key, value) in fields {
            let known = schema["properties"].get(key);
            match known.or(schema.get("additionalProperties")) {
                // The API server drops a null, and a status that comes with the object.
                Some(_) if value.is_null() || self.path.is_empty() && key == "status" => {}
                Some(inner) => self.check_below(Step::Key(key.clone()), value, inner),
                None if takes_any_field(schema) || self.found.len() == MAX_VIOLATIONS => {}
                None => self.refuse_at(&[key], &unknown_field(key, schema)),
            }
        }
        for key in schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .map(text)
        {
            let has_default = schema["properties"][key].get("default").is_some();
            if fields.get(key).is_none_or(Value::is_null) && !has_default {
                self.refuse_at(&[key], "it is required; add it");
            }
        }
    }

    fn check_items(&mut self, items: &[Value], schema: &'s Value) {
        self.check_count(
            items.len(),
            "items",
            &schema["minItems"],
            &schema["maxItems"],
        );
        if let Some(inner) = schema.get("items") {
            for (index, item) in items.iter().enumerate() {
                self.check_below(Step::Index(index), item, inner);
            }
        }
    }

    fn check_string(&mut self, string: &str, schema: &'s Value) {
        let length = string.chars().count();
        self.check_count(
            length,
            "characters",
            &schema["minLength"],
            &schema["maxLength"],
        );
        if let Some(pattern) = schema["pattern"].as_str()
            && !self.matches(pattern, string)
        {
            let string = Quoted(string);
            self.refuse(&format!("{string} is not allowed; make it match {pattern}"));
        }
    }

    fn check_count(&mut self, count: usize, unit: &str, least: &Value, most: &Value) {
        if least.as_u64().is_some_and(|least| (count as u64) < least) {
            self.refuse(&format!("it has {count} {unit}; give it at least {least}"));
        }
        if most.as_u64().is_some_and(|most| count as u64 > most) {
            self.refuse(&format!(
                "it has {count} {unit}, and the limit is {most}; remove or join some"
            ));
        }
    }

    fn check_number(&mut self, number: f64, schema: &Value) {
        if let Some(least) = schema["minimum"].as_f64().filter(|least| number < *least) {
            self.refuse(&format!("{number} is too small; write at least {least}"));
        }
        if let Some(most) = schema["maximum"].as_f64().filter(|most| number > *most) {
            self.refuse(&format!("{number} is too large; write at most {most}"));
        }
    }

    fn matches(&mut self, pattern: &'s str, string: &str) -> bool {
        if self.patterns.iter().all(|(known, _)| *known != pattern) {
            self.patterns.push((pattern, Regex::new(pattern).ok()));
        }
        let compiled = self.patterns.iter().find(|(known, _)| *known == pattern);
        let regex = compiled.and_then(|(_, regex)| regex.as_ref());
        regex.is_none_or(|regex| regex.is_match(string))
    }
}

/// Whether a key can stand in a field's path without quotes.
fn is_plain(key: &str) -> bool {
    (1..64).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn takes_any_field(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema.get("properties").is_none()
}

fn unknown_field(key: &str, schema: &Value) -> String {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let known: Vec<&str> = fields.map(|(name, _)| name.as_str()).collect();
    let is_seccomp = known.contains(&"names") || known.contains(&"syscalls");
    let fix = if is_seccomp && DOCKERS_KEYS.contains(&key) {
        "it belongs to seccomp JSON, so give that file to berth profile import".into()
    } else if let Some(near) = nearest(key, known.iter().copied()) {
        format!("did you mean {near}?")
    } else {
        format!(
            "remove it, or check its indent. The fields here are {}",
            known.join(", ")
        )
    };
    format!("there is no such field; {fix}")
}

fn wrong_type(value: &Value, schema: &Value) -> Option<String> {
    let takes_either = schema["x-kubernetes-int-or-string"] == true;
    let (fits, wanted) = match text(&schema["type"]) {
        _ if takes_either => (value.is_i64() || value.is_string(), "a whole number"),
        "object" => (value.is_object(), "a map of fields"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "text"),
        "integer" => (value.is_i64(), "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    if fits || value.is_null() && schema["nullable"] == true {
        return None;
    }
    let is_huge = value.as_f64().is_some_and(|number| number > 9e18);
    Some(match value {
        Value::Number(_) if takes_either && is_huge => {
            "Kubernetes keeps no number over 9223372036854775807 exactly; put it in quotes".into()
        }
        Value::Number(_) | Value::Bool(_) if schema["type"] == "string" => {
            format!("it is read as {value}, and must be text; put it in quotes")
        }
        Value::Number(_) | Value::Bool(_) => format!("it is {value}; write {wanted}"),
        Value::String(string) => format!("it is the text {}; write {wanted}", Quoted(string)),
        Value::Array(_) => format!("it is a list; write {wanted}"),
        Value::Object(_) => format!("it is a map; write {wanted}"),
        Value::Null => format!("it is empty; write {wanted}, or remove it"),
    })
}

fn not_listed(value: &Value, schema: &Value) -> Option<String> {
    let listed = schema["enum"].as_array()?;
    if listed.contains(value) {
        return None;
    }
    let words: Vec<&str> = listed.iter().filter_map(Value::as_str).collect();
    let fix = match nearest(text(value), words.iter().copied()) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("write one of {}", words.join(", ")),
    };
    Some(format!("{} is not allowed; {fix}", Quoted(text(value))))
}
