//! Turning other formats, and older manifests, into today's resources.

mod apparmor;
mod cil;
mod docker;
mod manifest;

use berth_api::{Kind, spo};
pub use docker::{DEFAULT_CAPABILITIES, Target, kept_rules, seccomp};
pub use manifest::{daemon_fields, upgrade, upgrade_spec};
use serde_json::{Value, json};

/// A resource, and what could not be kept exactly.
#[derive(Debug, Default)]
pub struct Imported {
    /// The resource.
    pub object: Value,
    /// What its owner should know.
    pub notes: Vec<String>,
    /// Where the lines of `spec.policy` stand in the file, in their order. It is empty unless that is raw text.
    pub runs: Vec<Run>,
    /// The parts of the file that have a meaning there, and that the resource lacks.
    pub left_out: Vec<String>,
}

/// The start of lines that follow each other both in `spec.policy` and in the file. Lines are counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    in_policy: usize,
    in_file: usize,
}

impl Run {
    /// The run that starts with the comments in `lead`, which end at a statement on line `statement` of the file.
    fn new(in_policy: usize, lead: &str, statement: usize) -> Self {
        let in_file = statement.saturating_sub(lead.trim_start().matches('\n').count());
        Self { in_policy, in_file }
    }

    /// The line of the file for a line of the policy, or else for the start of the profile.
    pub fn line_in_file(runs: &[Self], in_policy: Option<usize>) -> usize {
        let Some(line) = in_policy else {
            return runs.first().map_or(1, |run| run.in_file);
        };
        // What comes before the first run is the file's preamble, which keeps its place.
        let run = runs.iter().rfind(|run| run.in_policy <= line);
        run.map_or(line, |run| run.in_file + (line - run.in_policy))
    }
}

/// A profile object.
pub fn resource(kind: Kind, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": format!("{}/v1", spo::GROUP), "kind": kind.name(), "metadata": {"name": name}, "spec": spec})
}

/// An object name from any text.
pub fn object_name(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

/// AppArmor text or CIL, if that is what this is. `name` is the one that was asked for, and `fallback` the file's.
///
/// An error starts with its line, as in `line 3: `.
pub fn policy(
    text: &str,
    name: Option<&str>,
    fallback: &str,
) -> Option<Result<Vec<Imported>, String>> {
    if docker::is_json(text) {
        None
    } else if cil::is_cil(text) {
        Some(cil::import(text, name, fallback))
    } else if apparmor::is_apparmor(text) {
        Some(apparmor::import(text, name))
    } else {
        None
    }
}
