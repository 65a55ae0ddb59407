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
#[derive(Debug)]
pub struct Imported {
    /// The resource.
    pub object: Value,
    /// What its owner should know.
    pub notes: Vec<String>,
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
