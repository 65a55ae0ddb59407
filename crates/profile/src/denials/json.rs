//! Searches JSON for denials. No tree is built, since one of many small values takes 30 times the memory of its text.

use std::fmt;

use berth_api::Module;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Found, MAX_DEPTH, Subject, in_line, looks_like_a_denial};

/// Far more accesses than one denial has.
const MAX_WORDS: usize = 64;

/// Where JSON may start in a line, at `from` or later: an object, or a string with one, as in `msg="{\"type\"...`.
pub(super) fn start_in(line: &str, from: usize) -> Option<usize> {
    if from == 0 && line.trim_start_matches('[').starts_with('"') {
        return Some(0);
    }
    line[from..].match_indices('{').find_map(|(offset, _)| {
        let at = from + offset;
        let (before, after) = (&line[from..at], &line[at + 1..]);
        if after.trim_start_matches(' ').starts_with('"') {
            Some(at)
        } else if before.ends_with('"') && after.starts_with("\\\"") {
            Some(at - 1)
        } else {
            None
        }
    })
}

/// The length of the value that the text starts with.
pub(super) fn length_of(text: &str) -> serde_json::Result<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next().transpose()?;
    Ok(values.byte_offset())
}

/// Reads one value, which lies within `depth` others.
pub(super) fn read(value: &str, depth: usize) -> Found {
    let mut part = Found::default();
    if !looks_like_a_denial(value) {
        return part;
    }
    let search = Search {
        depth,
        part: &mut part,
        words: None,
    };
    let searched = search.deserialize(&mut serde_json::Deserializer::from_str(value));
    if searched.is_err() {
        part.add(Found::one_unreadable());
    }
    part
}

/// The fields of an agent's line. Each holds its string, or those of its list.
#[derive(Default)]
struct Line {
    type_: Vec<String>,
    profile: Vec<String>,
    executable: Vec<String>,
    accesses: Vec<String>,
    /// The log enricher of the Security Profiles Operator writes lines like the agents', with no accesses.
    enriched: Vec<String>,
}

impl Line {
    fn field(&mut self, key: &str) -> Option<&mut Vec<String>> {
        match key {
            "type" => Some(&mut self.type_),
            "profile" => Some(&mut self.profile),
            "executable" => Some(&mut self.executable),
            "accesses" => Some(&mut self.accesses),
            "syscallName" => Some(&mut self.enriched),
            _ => None,
        }
    }

    /// Nothing if the object is something else.
    fn finish(mut self) -> Option<Found> {
        if self.accesses.is_empty() && self.enriched.is_empty() {
            return None;
        }
        let mut modules = [Module::Seccomp].into_iter().chain(Module::OPTIONAL);
        let module = modules.find(|module| self.type_ == [module.word()])?;
        if self.accesses.is_empty() || self.profile.is_empty() {
            return Some(Found::one_unreadable());
        }
        let subject = Subject {
            module,
            profile: self.profile.pop(),
            executable: self.executable.pop().unwrap_or_default(),
        };
        Some(Found::denial(subject, self.accesses))
    }
}

/// Adds the denials in one value to `part`, and its strings to `words`.
struct Search<'s> {
    depth: usize,
    part: &'s mut Found,
    words: Option<&'s mut Vec<String>>,
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Search<'_> {
    fn check_depth<E: Error>(&self) -> Result<(), E> {
        if self.depth > MAX_DEPTH {
            return Err(E::custom("it is nested too deeply"));
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.check_depth()?;
        let (mut line, mut inside) = (Line::default(), Found::default());
        while let Some(key) = map.next_key::<String>()? {
            map.next_value_seed(Search {
                depth: self.depth + 1,
                part: &mut inside,
                words: line.field(&key),
            })?;
        }
        // A denied program chooses some strings of its line, such as a file's name. They must not pass for denials.
        self.part.add(line.finish().unwrap_or(inside));
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        self.check_depth()?;
        loop {
            let search = Search {
                depth: self.depth + 1,
                part: self.part,
                words: self.words.as_deref_mut(),
            };
            if list.next_element_seed(search)?.is_none() {
                return Ok(());
            }
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if let Some(words) = self.words {
            if words.len() == MAX_WORDS {
                return Err(E::custom("the list is too long"));
            }
            words.push(text.into());
        }
        for line in text.lines() {
            self.part.add(in_line(line, self.depth + 1));
        }
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}
