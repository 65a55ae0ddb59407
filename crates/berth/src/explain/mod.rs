//! `berth status`, `berth why` and `berth doctor`. They ask the controller's own reconcilers, on a snapshot.

mod agentless;
mod bindings;
mod containers;
pub mod doctor;
mod events;
mod health;
mod missed;
mod modes;
mod moving;
mod nri;
mod own_pods;
mod policies;
mod prerequisites;
mod sidecars;
pub mod snapshot;
pub mod status;
mod unseen;
mod warnings;
pub mod why;

use std::{fmt, process::ExitCode};

use berth_index::{Index, Key, Name};
use berth_reconcile::{Effect, State, reconcile};
use jiff::Timestamp;
use serde_json::json;

use crate::output;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Wide,
    Json,
    Yaml,
}

impl Format {
    /// Prints data as JSON or YAML, or else the text.
    fn print(
        self,
        data: &impl serde::Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        output::print(&match self {
            Self::Json => format!("{:#}\n", json!(data)),
            Self::Yaml => output::yaml([&json!(data)])?,
            Self::Text | Self::Wide => text(),
        })
    }
}

/// A cause, and the next step.
#[derive(Clone, PartialEq, serde::Serialize)]
struct Finding {
    level: &'static str,
    subject: String,
    cause: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    next: String,
}

impl Finding {
    fn new(
        level: &'static str,
        subject: impl Into<String>,
        cause: impl Into<String>,
        next: impl Into<String>,
    ) -> Self {
        Self {
            level,
            subject: subject.into(),
            cause: cause.into(),
            next: next.into(),
        }
    }

    /// A note is worth knowing, and asks for nothing.
    fn needs_attention(&self) -> bool {
        !matches!(self.level, "ok" | "note")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = output::paint(self.level);
        writeln!(f, "{level}: {}: {}", self.subject, self.cause)?;
        if !self.next.is_empty() {
            writeln!(f, "  next: {}", self.next)?;
        }
        Ok(())
    }
}

fn report(findings: &[Finding], format: Format) -> anyhow::Result<ExitCode> {
    format.print(&findings, || {
        findings.iter().map(Finding::to_string).collect()
    })?;
    Ok(output::attention(
        findings.iter().any(Finding::needs_attention),
    ))
}

/// What a new leader would do about this key, including what it would first wait a moment with.
fn intention(index: &Index, key: &Key) -> Option<Effect> {
    reconcile(key, index, &State::default(), Timestamp::now()).effect
}

/// The live pods that lack what a Ready rule gives.
fn missed_pods(index: &Index) -> impl Iterator<Item = &Name> {
    let lacking = index.pods().survey().lacking();
    lacking.filter(|&pod| intention(index, &Key::Miss(pod.clone())).is_some())
}

/// The first few, and how many more there are.
fn some(items: &[impl AsRef<str>]) -> String {
    let named: Vec<&str> = items.iter().take(3).map(AsRef::as_ref).collect();
    format!(
        "{}{}",
        named.join(", "),
        if items.len() > 3 {
            format!(" and {} more", items.len() - 3)
        } else {
            String::new()
        }
    )
}
