//! Reading JSON as the loaders do, with Go's `encoding/json`: a key may have any case, and `null` is the same as nothing.
//!
//! They also skip every key that they do not know. Here only a comment is skipped, since another key could be a
//! misspelt condition.

use std::{collections::BTreeMap, str::FromStr};

use serde_json::Value;

use crate::message::Quoted;

/// The most edits between a key and its suggestion.
const MAX_DISTANCE: usize = 2;
const MAX_KEY_CHARS: usize = 64;

/// A value, and its path as the file spells it.
#[derive(Clone)]
pub(super) struct Field<'a> {
    path: String,
    value: &'a Value,
}

/// The fields of an object, by the usual spelling of their keys.
pub(super) struct Object<'a> {
    own: Field<'a>,
    fields: BTreeMap<&'static str, Field<'a>>,
}

impl<'a> Object<'a> {
    /// The field, which is `null` if it is absent.
    pub fn get(&self, key: &str) -> Field<'a> {
        let found = self.fields.get(key).cloned();
        found.unwrap_or_else(|| self.own.child(key, &Value::Null))
    }

    pub fn has(&self, key: &str) -> bool {
        self.fields.contains_key(key)
    }
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        let path = String::new();
        Self { path, value }
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        let mut path = format!("{}{dot}", self.path);
        path.extend(key.escape_debug().take(MAX_KEY_CHARS));
        Self { path, value }
    }

    pub fn as_json(&self) -> String {
        self.value.to_string()
    }

    pub fn fault(&self, fault: &str) -> String {
        if self.path.is_empty() {
            return fault.into();
        }
        format!("{}: {fault}", self.path)
    }

    /// An object that may have these keys, which are separated by spaces.
    pub fn object(&self, keys: &'static str) -> Result<Object<'a>, String> {
        if !self.value.is_object() && !self.value.is_null() {
            return Err(self.fault("it is not an object; write it in { }"));
        }
        let mut fields = BTreeMap::new();
        for (key, value) in self.value.as_object().into_iter().flatten() {
            let field = self.child(key, value);
            let Some(known) = keys
                .split(' ')
                .find(|known| known.eq_ignore_ascii_case(key))
            else {
                field.check_is_comment(key, keys)?;
                continue;
            };
            // The loaders go by the order of the two, which is not known here.
            if let Some(other) = fields.insert(known, field.clone())
                && other.value != value
            {
                return Err(field.fault(&format!(
                    "{} gives it another value; remove one",
                    other.path
                )));
            }
        }
        let own = self.clone();
        Ok(Object { own, fields })
    }

    fn check_is_comment(&self, key: &str, keys: &'static str) -> Result<(), String> {
        let word = key.trim_start_matches(['_', '$']).to_ascii_lowercase();
        let is_comment =
            word.starts_with("comment") || word == "description" || key.starts_with(['#', '/']);
        if is_comment {
            return Ok(());
        }
        let fix = match nearest(key, keys.split(' ')) {
            Some(near) => format!("did you mean {near:?}?"),
            None if key.starts_with(['_', '$']) => return Ok(()),
            None => format!("remove it, or use one of {}", keys.replace(' ', ", ")),
        };
        Err(self.fault(&format!(
            "this key is not known, and runtimes would skip it; {fix}"
        )))
    }

    pub fn items(&self) -> Result<impl Iterator<Item = Self> + use<'a>, String> {
        let items = match self.value {
            Value::Array(items) => items.as_slice(),
            Value::Null => &[],
            _ => return Err(self.fault("it is not a list; write it in [ ]")),
        };
        let path = self.path.clone();
        Ok(items.iter().enumerate().map(move |(index, value)| Self {
            path: format!("{path}[{index}]"),
            value,
        }))
    }

    /// The string, unless it is empty.
    pub fn text(&self) -> Result<Option<&'a str>, String> {
        match self.value {
            Value::String(text) if !text.is_empty() => Ok(Some(text)),
            Value::String(_) | Value::Null => Ok(None),
            _ => Err(self.fault("it is not a string; write one, in quotes")),
        }
    }

    pub fn texts(&self) -> Result<Vec<&'a str>, String> {
        let texts = self
            .items()?
            .map(|item| Ok(item.text()?.unwrap_or_default()));
        texts.collect()
    }

    pub fn number<T: TryFrom<u64>>(&self) -> Result<Option<T>, String> {
        if self.value.is_null() {
            return Ok(None);
        }
        let Some(Ok(number)) = self.value.as_u64().map(T::try_from) else {
            let bits = 8 * size_of::<T>();
            let fault = format!(
                "it is not a whole number of {bits} bits; write one with no quotes and no sign"
            );
            return Err(self.fault(&fault));
        };
        Ok(Some(number))
    }

    /// A word such as `SCMP_ACT_ALLOW`, which runtimes take only in upper case.
    pub fn keyword<T: FromStr<Err = String>>(&self) -> Result<T, String> {
        let text = self.text()?;
        text.unwrap_or_default().parse().map_err(|fix| match text {
            Some(text) => self.fault(&format!("{} is not known; {fix}", Quoted(text))),
            None => self.fault(&format!("it is missing; {fix}")),
        })
    }
}

fn nearest<'k>(key: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let key = key.to_ascii_lowercase();
    // Comparing lengths first keeps a huge key from costing anything.
    let known = known.filter(|known| known.len().abs_diff(key.len()) <= MAX_DISTANCE);
    let distances = known.map(|known| {
        (
            strsim::osa_distance(&key, &known.to_ascii_lowercase()),
            known,
        )
    });
    let (distance, near) = distances.min()?;
    (distance <= MAX_DISTANCE.min(near.len() / 2)).then_some(near)
}
