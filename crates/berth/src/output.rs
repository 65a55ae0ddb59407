//! Writing results to standard output.

use std::{
    borrow::Borrow,
    io::{ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Context;
use serde_json::{Value, json};

/// Prints text. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes text to a file, or prints it for `-`.
pub fn save(path: &std::path::Path, text: &str) -> anyhow::Result<()> {
    if path == "-" {
        print(text)
    } else {
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Objects as YAML documents.
#[expect(
    clippy::unnecessary_wraps,
    reason = "its callers chain it with steps that can fail"
)]
pub fn yaml<'a>(objects: impl IntoIterator<Item = &'a Value>) -> anyhow::Result<String> {
    let documents: Vec<String> = objects.into_iter().map(berth_documents::to_yaml).collect();
    Ok(documents.join("---\n"))
}

/// One object as JSON, or several as a `List`.
pub fn json(objects: &[Value]) -> String {
    match objects {
        [object] => format!("{object:#}\n"),
        _ => format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        ),
    }
}

/// How objects are printed.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Yaml,
    Json,
}

impl Format {
    pub fn print(self, objects: &[Value]) -> anyhow::Result<()> {
        self.print_each(objects.iter().map(Ok))
    }

    /// Prints each object as it comes, so that only one is in memory as text. The result is that of [`yaml`] or [`json`].
    pub fn print_each(
        self,
        objects: impl ExactSizeIterator<Item = anyhow::Result<impl Borrow<Value>>>,
    ) -> anyhow::Result<()> {
        let (start, separator, end) = match (self, objects.len()) {
            (Self::Yaml, _) => ("", "---\n", ""),
            (Self::Json, 0) => return print(&json(&[])),
            (Self::Json, 1) => ("", "", "\n"),
            (Self::Json, _) => (
                "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n    ",
                ",\n    ",
                "\n  ],\n  \"kind\": \"List\"\n}\n",
            ),
        };
        let is_alone = objects.len() == 1;
        for (index, object) in objects.enumerate() {
            let object = object?;
            let object = object.borrow();
            print(if index == 0 { start } else { separator })?;
            print(&match self {
                Self::Yaml => berth_documents::to_yaml(object),
                Self::Json if is_alone => format!("{object:#}"),
                Self::Json => format!("{object:#}").replace('\n', "\n    "),
            })?;
        }
        print(end)
    }
}

/// The changes between two texts, as `diff -u` prints them.
pub fn unified_diff(old: &str, new: &str, [old_name, new_name]: [&str; 2]) -> String {
    let changes = similar::TextDiff::from_lines(old, new);
    changes
        .unified_diff()
        .header(old_name, new_name)
        .to_string()
}

/// 3 if a command that worked has found something to act on. 1 is for errors, and 2 for wrong arguments.
pub fn attention(needed: bool) -> ExitCode {
    ExitCode::from(if needed { 3 } else { 0 })
}

/// A verdict in its colour, on a terminal.
pub fn paint(word: &str) -> String {
    let colour = match word.trim_end() {
        "ok" | "yes" => 32,
        "error" | "no" => 31,
        _ => 33,
    };
    let wanted = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if wanted {
        format!("\x1b[{colour}m{word}\x1b[0m")
    } else {
        word.into()
    }
}

/// Replaces the line of progress, on a terminal.
pub fn progress(text: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K{text}");
    }
}
