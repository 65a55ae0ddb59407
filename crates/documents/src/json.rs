//! Reading a stream of JSON values. `serde_json` tells no positions, so it gets the text through a reader that keeps them.

use std::{
    cell::{Cell, RefCell},
    fmt, io,
};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess};
use serde_json::Value;

use crate::{
    Error,
    limits::{self, Budget},
    scalar,
    tree::{List, Mapping, Node},
};

/// Why the text is not read as JSON.
pub(crate) enum Failure {
    /// It may yet be YAML.
    Syntax(Error),
    /// Reading it as YAML would do no good.
    Final(Error),
}

/// No string in JSON spans lines, so a line that starts with `//` can only be a comment.
fn is_comment(line: &str) -> bool {
    line.trim_start_matches([' ', '\t']).starts_with("//")
}

fn without_leading_comments(text: &str) -> &str {
    let mut rest = text.trim_ascii_start();
    while is_comment(rest) {
        let (_, after) = rest.split_once('\n').unwrap_or_default();
        rest = after.trim_ascii_start();
    }
    rest
}

pub(crate) fn looks_like(text: &str) -> bool {
    without_leading_comments(text).starts_with(['{', '['])
}

/// The values of text that [`looks_like`] JSON.
pub(crate) fn read(text: &str, budget: &mut Budget) -> Result<Vec<Node>, Failure> {
    let source = Source {
        text,
        offset: Cell::new(0),
        line: Cell::new(1),
        token_line: Cell::new(1),
        refusal: RefCell::new(None),
    };
    let mut deserializer = serde_json::Deserializer::from_reader(&source);
    let mut roots = Vec::new();
    // `end` looks at the next token, and leaves it unread.
    while deserializer.end().is_err() {
        limits::check_count(roots.len(), source.token_line.get()).map_err(Failure::Final)?;
        let seed = Seed {
            source: &source,
            budget,
            depth: 0,
        };
        let root = seed.deserialize(&mut deserializer);
        roots.push(root.map_err(|error| source.failure(&error))?);
    }
    Ok(roots)
}

/// The text, and how far it has been read.
struct Source<'a> {
    text: &'a str,
    offset: Cell<usize>,
    line: Cell<u32>,
    /// The line of the last byte that was no white space.
    token_line: Cell<u32>,
    /// The limit that ended the reading. The errors of `serde_json` carry only text.
    refusal: RefCell<Option<Error>>,
}

impl io::Read for &Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (bytes, mut offset) = (self.text.as_bytes(), self.offset.get());
        let starts_line = offset == 0 || bytes[offset - 1] == b'\n';
        if starts_line && is_comment(&self.text[offset..]) {
            let rest = &self.text[offset..];
            offset += rest.find('\n').unwrap_or(rest.len());
        }
        let (Some(&byte), Some(slot)) = (bytes.get(offset), buffer.first_mut()) else {
            return Ok(0);
        };
        *slot = byte;
        self.offset.set(offset + 1);
        if byte == b'\n' {
            self.line.set(self.line.get().saturating_add(1));
        } else if !byte.is_ascii_whitespace() {
            self.token_line.set(self.line.get());
        }
        Ok(1)
    }
}

impl Source<'_> {
    fn failure(&self, error: &serde_json::Error) -> Failure {
        if let Some(refusal) = self.refusal.take() {
            return Failure::Final(refusal);
        }
        let line = self.token_line.get();
        // YAML would take such a comment and the next value for one string.
        let from_last_byte = &self.text.as_bytes()[self.offset.get().saturating_sub(1)..];
        if from_last_byte.starts_with(b"//") || from_last_byte.starts_with(b"/*") {
            let message = "JSON has no such comment; remove it, or give it a line of its own that starts with //";
            return Failure::Final(Error::new(line, message));
        }
        let message = error.to_string();
        let (fault, _) = message.rsplit_once(" at line ").unwrap_or((&message, ""));
        let fix = if error.is_eof() {
            "close what is open, or save the whole file again"
        } else {
            "check the commas, quotes and brackets here and on the line before"
        };
        Failure::Syntax(Error::new(line, format!("{fault}; {fix}")))
    }

    /// The float that was just read, with the byte after it. `serde_json`'s own result can be off in the last digit.
    fn last_float(&self) -> Option<f64> {
        let before = self.text.get(..self.offset.get())?;
        let before = before.trim_end_matches(|c: char| !c.is_ascii_digit());
        let mut words = before.rsplit(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c));
        words.next()?.parse().ok()
    }

    fn refuse<E: de::Error>(&self, refusal: Error) -> E {
        self.refusal.replace(Some(refusal));
        E::custom("past a limit")
    }
}

/// Reads one value, which is inside `depth` lists and mappings.
struct Seed<'a> {
    source: &'a Source<'a>,
    budget: &'a mut Budget,
    depth: usize,
}

impl Seed<'_> {
    fn line(&self) -> u32 {
        self.source.token_line.get()
    }

    fn scalar<E: de::Error>(self, value: impl Into<Value>) -> Result<Node, E> {
        Node::scalar(value.into(), self.line(), self.budget).map_err(|e| self.source.refuse(e))
    }

    fn inner(&mut self) -> Seed<'_> {
        Seed {
            source: self.source,
            budget: self.budget,
            depth: self.depth + 1,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Seed<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Node, E> {
        let exact = self.source.last_float().unwrap_or(value);
        self.scalar(scalar::float(exact))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Node, A::Error> {
        let (source, line, mut list) = (self.source, self.line(), List::default());
        limits::check_depth(self.depth + 1, line).map_err(|e| source.refuse(e))?;
        while let Some(item) = items.next_element_seed(self.inner())? {
            list.push(item);
        }
        list.finish(line, self.budget).map_err(|e| source.refuse(e))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Node, A::Error> {
        let (source, line, mut mapping) = (self.source, self.line(), Mapping::default());
        limits::check_depth(self.depth + 1, line).map_err(|e| source.refuse(e))?;
        while let Some(key) = entries.next_key()? {
            let key_line = self.line();
            let value = entries.next_value_seed(self.inner())?;
            let inserted = mapping.insert(key, key_line, value, self.budget);
            inserted.map_err(|e| source.refuse(e))?;
        }
        let node = mapping.finish(line, self.budget);
        node.map_err(|e| source.refuse(e))
    }
}
