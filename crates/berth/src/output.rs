//! Writing results to standard output.

use std::{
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
pub fn yaml<'a>(objects: impl IntoIterator<Item = &'a Value>) -> anyhow::Result<String> {
    let documents: Result<Vec<String>, _> =
        objects.into_iter().map(serde_saphyr::to_string).collect();
    Ok(documents?.join("---\n"))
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
        print(&match self {
            Self::Yaml => yaml(objects)?,
            Self::Json => json(objects),
        })
    }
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
