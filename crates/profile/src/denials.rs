//! Finds denials in a log: the agents' lines of JSON and the kernel's audit records, bare or as log stores wrap them.
//!
//! No store is known by name. A line may have any prefix, and JSON is searched for objects and strings that are denials.

mod json;
mod kernel;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::Module;

/// How many objects, lists and strings may lie around a denial.
pub const MAX_DEPTH: usize = 24;
const MAX_KEPT_BYTES: usize = 32 * 1024 * 1024;
/// What a string in a set takes besides its text.
const OVERHEAD_BYTES: usize = 80;

/// Who was denied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    /// What denied it.
    pub module: Module,
    /// The profile, as a pod names it. The kernel's record of a seccomp filter has none.
    pub profile: Option<String>,
    /// The program's path or, from AppArmor and SELinux, its name. It may be empty.
    pub executable: String,
}

/// What a log, or a part of one, holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// The accesses, in the words of [`crate::learn::widen`].
    pub denials: BTreeMap<Subject, BTreeSet<String>>,
    /// How many lines or entries look like denials, and could not be read.
    pub unreadable: usize,
    /// The line of the first. For JSON of several lines, it is the line on which that starts.
    pub first_unreadable: Option<usize>,
    /// About how much memory `denials` takes.
    bytes: usize,
}

impl Found {
    /// Whether there were more different denials than are kept, which is over 100,000 of the usual length.
    pub fn is_full(&self) -> bool {
        self.bytes > MAX_KEPT_BYTES
    }

    fn one_unreadable() -> Self {
        Self {
            unreadable: 1,
            ..Self::default()
        }
    }

    fn denial(subject: Subject, accesses: Vec<String>) -> Self {
        Self {
            denials: [(subject, accesses.into_iter().collect())].into(),
            ..Self::default()
        }
    }

    fn is_empty(&self) -> bool {
        self.denials.is_empty() && self.unreadable == 0
    }

    fn add(&mut self, other: Self) {
        self.unreadable += other.unreadable;
        for (subject, accesses) in other.denials {
            if self.is_full() {
                return;
            }
            if !self.denials.contains_key(&subject) {
                let profile = subject.profile.as_deref().unwrap_or_default();
                self.bytes += profile.len() + subject.executable.len() + 2 * OVERHEAD_BYTES;
            }
            let kept = self.denials.entry(subject).or_default();
            for access in accesses {
                let bytes = access.len() + OVERHEAD_BYTES;
                if kept.insert(access) {
                    self.bytes += bytes;
                }
            }
        }
    }

    fn add_line(&mut self, other: Self, number: usize) {
        if other.unreadable > 0 {
            self.first_unreadable.get_or_insert(number);
        }
        self.add(other);
    }
}

/// Reads a log.
pub fn read(text: &str) -> Found {
    let mut found = Found::default();
    let (mut rest, mut number) = (text.trim_start_matches('\u{feff}'), 1);
    // JSON of several lines is not looked for again in text where that has failed.
    let mut lines_to_take_singly = 0;
    // The start of a line that a container runtime has cut up, and its number.
    let mut pieces = (String::new(), 0);
    while !rest.is_empty() && !found.is_full() {
        if lines_to_take_singly == 0 && rest.starts_with(['{', '[']) {
            match json::length_of(rest) {
                Ok(length) if rest[..length].contains('\n') => {
                    let (document, after) = rest.split_at(length);
                    found.add_line(json::read(document, 0), number);
                    number += document.matches('\n').count();
                    rest = after;
                    continue;
                }
                Ok(_) => {}
                Err(error) => lines_to_take_singly = error.line(),
            }
        }
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        match runtime_piece(line) {
            Some((piece, is_last)) => {
                if pieces.0.is_empty() {
                    pieces.1 = number;
                }
                pieces.0 += piece;
                if is_last {
                    found.add_line(in_line(&pieces.0, 0), pieces.1);
                    pieces.0.clear();
                }
            }
            None => found.add_line(in_line(line, 0), number),
        }
        lines_to_take_singly = lines_to_take_singly.saturating_sub(1);
        (rest, number) = (after, number + 1);
    }
    found.add_line(in_line(&pieces.0, 0), pieces.1);
    found
}

/// The text in a line such as `TIME stdout P TEXT` from a CRI runtime, and whether it ends the program's line.
fn runtime_piece(line: &str) -> Option<(&str, bool)> {
    let rest = line.split_once(' ')?.1.strip_prefix("stdout ")?;
    match rest.trim_end_matches('\r').split_once(' ')? {
        ("P", piece) => Some((piece, false)),
        ("F", piece) => Some((piece, true)),
        _ => None,
    }
}

/// Whether the text has a word that denials have, however its quotes are escaped.
fn looks_like_a_denial(text: &str) -> bool {
    let has = |word: &str| text.contains(word);
    let keys = ["accesses\"", "accesses\\", "syscallName\"", "syscallName\\"];
    keys.into_iter().any(has)
        || has("apparmor=") && (has("DENIED") || has("ALLOWED") || has("KILL"))
        || has("avc:") && has("denied")
        || has("type=SECCOMP")
        || has("type=1326")
        || has("SECCOMP ") && has("pid=")
}

/// Reads a line, which lies within `depth` objects, lists and strings.
fn in_line(line: &str, depth: usize) -> Found {
    if !looks_like_a_denial(line) {
        return Found::default();
    }
    if depth > MAX_DEPTH {
        return Found::one_unreadable();
    }
    // Whichever of the two starts first holds the other: a file's name in a record may look like JSON.
    let record_start = kernel::start_in(line);
    let (mut part, mut at) = (Found::default(), 0);
    // Whether no JSON broke off in the middle of a denial.
    let mut is_whole = true;
    while let Some(start) = json::start_in(line, at) {
        if record_start.is_some_and(|record| at <= record && record < start) {
            break;
        }
        match json::length_of(&line[start..]) {
            Ok(length) => {
                at = start + length;
                part.add(json::read(&line[start..at], depth));
            }
            Err(error) => {
                at = line.ceil_char_boundary(start + error.column().max(1));
                is_whole &= !looks_like_a_denial(&line[start..at]);
            }
        }
    }
    let rest = &line[at..];
    if !is_whole {
        part.add(Found::one_unreadable());
    } else if let Some(start) = kernel::start_in(rest) {
        part.add(kernel::read(&rest[start..]));
    } else if part.is_empty() && line.contains("\"{\"\"") {
        // A field of CSV has its quotes doubled.
        return in_line(&line.replace("\"\"", "\""), depth + 1);
    } else if part.is_empty() && looks_like_a_denial(rest) {
        return Found::one_unreadable();
    }
    part
}
