//! The status as a person reads it.

use std::collections::BTreeMap;

use super::{report::Status, rows::Row};
use crate::{
    explain::{Finding, sidecars::Update},
    output,
};

/// How many nodes, and how many warnings, are shown unless the output is wide.
const MAX_SHOWN: usize = 10;

pub(super) fn of(status: &Status, wide: bool) -> String {
    let shown = if wide { usize::MAX } else { MAX_SHOWN };
    let parts = [
        table(status, wide),
        nodes(status, shown) + &nri(status) + &pods(status),
        first_few(status.warnings.iter().map(Finding::to_string), shown),
        status.problems.iter().map(Finding::to_string).collect(),
        status.not_checked.iter().map(Finding::to_string).collect(),
    ];
    let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("\n")
}

fn first_few(lines: impl ExactSizeIterator<Item = String>, shown: usize) -> String {
    let left_out = lines.len().saturating_sub(shown);
    let text: String = lines.take(shown).collect();
    if left_out == 0 {
        return text;
    }
    format!("{text}  and {left_out} more; see -o wide\n")
}

/// A policy always says what it is, and so do an audit and an update. The message of anything that is Ready is shown only if the output is wide.
fn message(row: &Row, wide: bool) -> String {
    let own = if wide || !row.ready {
        &*row.message
    } else {
        ""
    };
    if let Some(summary) = row.update.as_ref().and_then(Update::summary) {
        return format!("{summary} {own}");
    }
    match (&row.policy, &row.seccomp) {
        (Some(policy), _) => format!("{}. {own}", policy.summary),
        (_, Some(profile)) if !profile.summary.is_empty() => format!("{} {own}", profile.summary),
        _ => own.into(),
    }
}

fn table(status: &Status, wide: bool) -> String {
    let rows: Vec<&Row> = status.profiles.iter().chain(&status.rules).collect();
    if rows.is_empty() {
        return String::new();
    }
    let width =
        |field: fn(&Row) -> &String| rows.iter().map(|row| field(row).len()).fold(5, usize::max);
    let (names, states, coverages) = (
        width(|row| &row.name),
        width(|row| &row.state),
        width(|row| &row.coverage),
    );
    let line = |name: &str, ready: &str, state: &str, coverage: &str, message: &str| {
        let padded =
            format!("{name:names$}  {ready}  {state:states$}  {coverage:coverages$}  {message}");
        format!("{}\n", padded.trim_end())
    };
    let mut text = line("NAME", "READY", "STATE", "ON", "MESSAGE");
    for row in rows {
        let ready = output::paint(if row.ready { "yes  " } else { "no   " });
        let message = message(row, wide);
        text += &line(&row.name, &ready, &row.state, &row.coverage, &message);
    }
    text
}

fn nodes(status: &Status, shown: usize) -> String {
    let (Some(counts), Some(exceptions)) = (&status.nodes, &status.exceptions) else {
        return "Nodes: unknown\n".into();
    };
    let exceptions = exceptions
        .iter()
        .map(|(node, lacks)| format!("  {node}: {}\n", lacks.join("; ")));
    let exceptions = first_few(exceptions, shown);
    format!("Nodes: {}\n{exceptions}", counted(counts))
}

fn nri(status: &Status) -> String {
    if status.nri.is_empty() {
        return String::new();
    }
    format!("NRI: {}\n", counted(&status.nri))
}

fn counted(counts: &BTreeMap<&str, usize>) -> String {
    if counts.is_empty() {
        return "none".into();
    }
    let each: Vec<String> = counts
        .iter()
        .map(|(state, count)| format!("{count} {state}"))
        .collect();
    each.join(", ")
}

fn pods(status: &Status) -> String {
    let which = match &status.pods_namespace {
        Some(namespace) => format!("Pods in {namespace}"),
        None => "Pods".into(),
    };
    match (status.pods_held, status.pods_missed) {
        (Some(held), Some(missed)) => format!("{which}: {held} held, {missed} missed\n"),
        (Some(held), None) => {
            format!("{which}: {held} held; how many a rule has missed is unknown\n")
        }
        (None, _) => format!("{which}: unknown\n"),
    }
}
