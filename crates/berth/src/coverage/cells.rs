//! Printing text that anyone who may create a pod has chosen, so that it stays text in a terminal and in a spreadsheet.

use std::{borrow::Cow, fmt::Write};

use serde::Serialize;

/// A longer cell pushes the rest of its own row along, and widens no other.
const WIDEST_COLUMN: usize = 72;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Rows of cells. The first row holds the titles.
pub struct Table {
    is_shown: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Takes the title of each column, and whether it is shown.
    pub fn new(columns: &[(&str, bool)]) -> Self {
        let mut table = Self {
            is_shown: columns.iter().map(|(_, is_shown)| *is_shown).collect(),
            rows: Vec::new(),
        };
        table.push(columns.iter().map(|(title, _)| (*title).into()));
        table
    }

    /// Takes a cell for each column, shown or not.
    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        let cells = cells.into_iter().zip(&self.is_shown);
        let shown = cells.filter(|(_, is_shown)| **is_shown);
        self.rows
            .push(shown.map(|(cell, _)| printable(cell)).collect());
    }

    /// The columns, aligned, and then the sentences. A table with no rows has no titles either.
    pub fn with_closing(&self, closing: &[String]) -> String {
        if self.rows.len() == 1 {
            return sentences(closing);
        }
        let mut widths = vec![0; self.is_shown.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
            }
        }
        let mut text = String::new();
        for row in &self.rows {
            for (cell, width) in row.iter().zip(&widths) {
                let cell = if cell.is_empty() { "-" } else { cell };
                let _ = write!(text, "{cell:width$}  ");
            }
            text.truncate(text.trim_end().len());
            text.push('\n');
        }
        text + "\n" + &sentences(closing)
    }

    pub fn csv(&self) -> anyhow::Result<String> {
        // Quotes keep a cell whole where the separator is a semicolon, too.
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::Always)
            .from_writer(Vec::new());
        for row in &self.rows {
            for cell in row {
                writer.write_field(as_text(cell).as_bytes())?;
            }
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

/// One to a line.
pub fn sentences(all: &[String]) -> String {
    all.iter()
        .map(|one| printable(one.clone()) + "\n")
        .collect()
}

/// A number and a noun.
pub fn counted(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// JSON itself escapes only the first 32 control characters.
pub fn json(document: &impl Serialize) -> anyhow::Result<String> {
    let mut text = String::new();
    for letter in serde_json::to_string_pretty(document)?.chars() {
        if letter != '\n' && steers_a_terminal(letter) {
            write!(text, "\\u{:04x}", u32::from(letter))?;
        } else {
            text.push(letter);
        }
    }
    Ok(text + "\n")
}

/// The control characters, the separators of lines, and the marks that change the direction of writing.
fn steers_a_terminal(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn printable(text: String) -> String {
    if !text.contains(steers_a_terminal) {
        return text;
    }
    let mut escaped = String::new();
    for letter in text.chars() {
        if steers_a_terminal(letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// Puts an apostrophe before what a spreadsheet would take for a formula, a number, a date or a truth value.
fn as_text(cell: &str) -> Cow<'_, str> {
    let starts_with_letter = cell.starts_with(|first: char| first.is_ascii_alphabetic());
    let is_truth = cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false");
    if cell.is_empty() || (starts_with_letter && !is_truth && !is_date(cell)) {
        cell.into()
    } else {
        format!("'{cell}").into()
    }
}

/// Whether it is a month and numbers, such as `mar-1` or `sept2`.
fn is_date(cell: &str) -> bool {
    let numbers = cell.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
    let word = &cell[..cell.len() - numbers.len()];
    let is_numeric = |letter: char| letter.is_ascii_digit() || "-./ ,".contains(letter);
    if word.len() < 3 || numbers.is_empty() || !numbers.chars().all(is_numeric) {
        return false;
    }
    let word = word.to_lowercase();
    MONTHS.iter().any(|month| month.starts_with(&word))
}
