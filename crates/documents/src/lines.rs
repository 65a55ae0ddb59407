//! Where the parts of a document are in its file.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::{
    Error,
    limits::{self, Budget},
};

/// The place of a value. Places form a tree of the same shape as the values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    /// The digest of its key, if it is in a mapping. The keys themselves would double the memory.
    pub key: u64,
    /// The line of its key, or else its own first.
    pub line: u32,
    /// The line of a different value for the same key, which this one replaced; or 0.
    pub replaced: u32,
    pub parts: Parts,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Parts {
    #[default]
    None,
    /// A string after `|`, whose lines are those of the file from this one on.
    Literal(u32),
    List(Box<[Place]>),
    /// Sorted by [`Place::key`].
    Mapping(Box<[Place]>),
}

pub(crate) fn digest(key: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

impl Place {
    fn part(&self, step: &str) -> Option<&Self> {
        match &self.parts {
            Parts::List(items) => items.get(step.parse::<usize>().ok()?),
            Parts::Mapping(entries) => entries.get(position(entries, step)?),
            Parts::None | Parts::Literal(_) => None,
        }
    }

    /// Takes the place of a key's value out of a mapping's.
    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Parts::Mapping(entries) = &mut self.parts else {
            return None;
        };
        let entry = &mut entries[position(entries, key)?];
        let parts = std::mem::take(&mut entry.parts);
        Some(Self { parts, ..*entry })
    }
}

fn position(entries: &[Place], key: &str) -> Option<usize> {
    let found = entries.binary_search_by_key(&digest(key), |entry| entry.key);
    found.ok()
}

/// The lines of a document's parts.
#[derive(Debug, Default)]
pub struct Lines(pub(crate) Place);

impl Lines {
    /// The line of the deepest part of `path` that exists, or else the document's first. A step is a key or an index.
    /// The time that it takes does not grow with the size of a list.
    pub fn of(&self, path: &[&str]) -> u64 {
        self.deepest(path).line.max(1).into()
    }

    /// The line of the file that holds line `number`, from 1, of the string at `path`.
    ///
    /// Only a string after `|` has the lines of the file. For any other this is the line of its key.
    pub fn within(&self, path: &[&str], number: u64) -> u64 {
        match self.deepest(path).parts {
            Parts::Literal(first) => number.saturating_sub(1).saturating_add(first.into()),
            _ => self.of(path),
        }
    }

    fn deepest(&self, path: &[&str]) -> &Place {
        let mut place = &self.0;
        for step in path {
            match place.part(step) {
                Some(part) => place = part,
                None => break,
            }
        }
        place
    }
}

/// A key with two different values in one mapping. A reviewer may see one, and kubectl takes the other.
#[derive(Debug, PartialEq, Eq)]
pub struct Duplicate {
    /// The field, such as `spec.syscalls[0].action`.
    pub path: String,
    /// The line of the value that counts.
    pub line: u64,
    /// The line of the one that does not.
    pub ignored_line: u64,
}

impl std::fmt::Display for Duplicate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: it has two values, and the one on line {} replaces the one on line {}; remove one",
            self.path, self.line, self.ignored_line
        )
    }
}

/// Adds the duplicates at and under a value, which is at `path`.
pub(crate) fn find_duplicates(
    (value, place): (&Value, &Place),
    path: &mut String,
    budget: &mut Budget,
    found: &mut Vec<Duplicate>,
) -> Result<(), Error> {
    let length = path.len();
    if place.replaced != 0 {
        budget.spend(limits::VALUE + limits::of_text(path), place.line)?;
        found.push(Duplicate {
            path: path.trim_start_matches('.').into(),
            line: place.line.into(),
            ignored_line: place.replaced.into(),
        });
    }
    if let (Value::Array(items), Parts::List(places)) = (value, &place.parts) {
        for (index, item) in items.iter().zip(places).enumerate() {
            path.extend(["[", &index.to_string(), "]"]);
            find_duplicates(item, path, budget, found)?;
            path.truncate(length);
        }
    }
    for (key, value) in value.as_object().into_iter().flatten() {
        if let Some(place) = place.part(key) {
            path.push('.');
            path.extend(key.escape_debug());
            find_duplicates((value, place), path, budget, found)?;
            path.truncate(length);
        }
    }
    Ok(())
}
