//! Keeps text for a status bounded, however large the profile is.

use std::fmt;

const MAX_WARNINGS: usize = 10;
/// Longer than any syscall name or number, and than most object names.
const MAX_QUOTED_CHARS: usize = 64;

/// Prints a user's text in quotes, escaped and cut short.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(MAX_QUOTED_CHARS) {
            Some((end, _)) => write!(f, "{:?}...", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// The first warnings, and a count of the rest.
#[derive(Default)]
pub(crate) struct Warnings {
    shown: Vec<String>,
    hidden: usize,
}

impl Warnings {
    /// Calls `text` only if it will be shown, so it may be costly.
    pub fn add(&mut self, text: impl FnOnce() -> String) {
        if self.shown.len() < MAX_WARNINGS {
            self.shown.push(text());
        } else {
            self.hidden += 1;
        }
    }

    pub fn finish(mut self) -> Vec<String> {
        if self.hidden > 0 {
            self.shown.push(format!("and {} more", self.hidden));
        }
        self.shown
    }
}
