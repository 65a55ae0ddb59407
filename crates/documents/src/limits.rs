//! The limits on what a file may hold.
//!
//! A file's length says little about its memory: the seven bytes of `{a: 1},` take a hundred times as many once they are
//! read, and an alias can stand for anything. So each value is charged about what it takes, before it is made.

use serde_json::Value;

use crate::Error;

/// How deep lists and mappings may nest. It bounds every recursion of this crate.
pub(crate) const MAX_DEPTH: usize = 100;
const MAX_DOCUMENTS: usize = 100_000;
/// 32 MiB of `kubectl get pods -o json` take about two thirds of this.
const MAX_INPUT: usize = 300_000_000;
/// Commands make a few copies of the object that they work on. The API server stores none of half this size.
const MAX_OBJECT: usize = 25_000_000;

/// A value and its place, with the room that a growing list keeps free.
pub(crate) const VALUE: usize = 80;
/// What the allocator adds to the values and the places of a list.
pub(crate) const LIST: usize = 48;

/// A string's own allocation.
pub(crate) fn of_text(text: &str) -> usize {
    text.len() + 24
}

/// A key, in a mapping that has `earlier` ones. The first brings a node of a B-tree, with room for eleven.
pub(crate) fn of_key(key: &str, earlier: usize) -> usize {
    let room = match earlier {
        0 => 640,
        1..11 => 0,
        _ => 200,
    };
    room + of_text(key)
}

/// The memory that the values of some files may take together.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    spent: usize,
}

impl Budget {
    /// For all that a command reads.
    pub fn of_command() -> Self {
        Self {
            limit: MAX_INPUT,
            spent: 0,
        }
    }

    /// For text that should hold one object.
    pub fn of_object() -> Self {
        Self {
            limit: MAX_OBJECT,
            spent: 0,
        }
    }

    pub(crate) fn spend(&mut self, bytes: usize, line: u32) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit {
            return Err(too_large("the input", self.limit, "split it", line));
        }
        Ok(())
    }
}

/// What a copy of a value takes.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub bytes: usize,
    /// The levels of lists and mappings in it.
    pub depth: usize,
    /// The lines that it is printed on.
    lines: usize,
    /// What printing adds to it: the spaces before those lines, and escapes.
    printing: usize,
}

impl Size {
    pub fn of(value: &Value) -> Self {
        let mut size = Self {
            bytes: VALUE,
            depth: usize::from(value.is_array() || value.is_object()),
            lines: 1,
            printing: 0,
        };
        match value {
            Value::String(text) => {
                size.bytes += of_text(text);
                size.lines += text.matches('\n').count();
                size.printing += of_escapes(text);
            }
            Value::Array(items) => {
                size.bytes += LIST;
                for item in items {
                    size.add(item);
                }
            }
            Value::Object(entries) => {
                for (earlier, (key, value)) in entries.iter().enumerate() {
                    size.bytes += of_key(key, earlier);
                    size.printing += of_escapes(key);
                    size.add(value);
                }
            }
            _ => {}
        }
        size
    }

    fn add(&mut self, part: &Value) {
        let part = Self::of(part);
        self.bytes += part.bytes;
        self.depth = self.depth.max(part.depth + 1);
        self.lines += part.lines;
        self.printing += part.printing + 2 * part.lines;
    }
}

fn of_escapes(text: &str) -> usize {
    "u0000".len() * text.bytes().filter(u8::is_ascii_control).count()
}

pub(crate) fn check_object(value: &Value, line: u32) -> Result<(), Error> {
    let size = Size::of(value);
    if size.bytes + size.printing > MAX_OBJECT {
        let fix = "no API server would store it, so split it";
        return Err(too_large("this object", MAX_OBJECT, fix, line));
    }
    Ok(())
}

pub(crate) fn check_depth(depth: usize, line: u32) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(too_deep(line));
    }
    Ok(())
}

/// Whether there is room for another document after `earlier` ones.
pub(crate) fn check_count(earlier: usize, line: u32) -> Result<(), Error> {
    if earlier >= MAX_DOCUMENTS {
        let message = format!("the file has over {MAX_DOCUMENTS} documents or items; split it");
        return Err(past_limit(line, message));
    }
    Ok(())
}

pub(crate) fn too_deep(line: u32) -> Error {
    let message = format!("lists and mappings are nested over {MAX_DEPTH} deep; flatten them");
    past_limit(line, message)
}

fn too_large(what: &str, limit: usize, fix: &str, line: u32) -> Error {
    let (megabytes, mappings) = (limit / 1_000_000, limit / 1000);
    let message = format!(
        "{what} would take over {megabytes} MB once it is read and its aliases are expanded, which is about {mappings} \
         small mappings; {fix}"
    );
    past_limit(line, message)
}

fn past_limit(line: u32, message: String) -> Error {
    Error {
        is_past_limit: true,
        ..Error::new(line, message)
    }
}
