//! The tools for SELinux profiles, against the real compiler of CIL. Nothing is loaded.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]
#![allow(clippy::disallowed_methods, reason = "the real tools take files")]

mod advice;
mod diff;
mod import;
mod modules;
mod oracle;
mod raw;
mod widen;

use berth_api::Kind;
use berth_profile::{Spec, selinux};
use serde_json::{Value, json};

/// How many cases a property gets.
fn cases(usual: u64) -> u64 {
    std::env::var("BERTH_TEST_CASES").map_or(usual, |cases| cases.parse().unwrap())
}

fn limits() -> selinux::Limits {
    let more = ["extra_container", "nte_container"];
    let templates = selinux::TEMPLATES.into_iter().chain(more);
    selinux::Limits {
        templates: templates.map(Into::into).collect(),
        ..selinux::Limits::default()
    }
}

fn render_raw(name: &str, policy: &str) -> Result<String, String> {
    let spec = serde_json::from_value(json!({"policy": policy})).unwrap();
    selinux::render_raw(name, &spec, &limits()).map(|rendered| rendered.content)
}

/// Renders a profile, which comes before all that it inherits.
fn render(family: &[(&str, &Value)]) -> String {
    let read = |spec: &Value| serde_json::from_value(spec.clone()).unwrap();
    let specs: Vec<_> = family
        .iter()
        .map(|(name, spec)| (*name, read(spec)))
        .collect();
    let family: Vec<_> = specs.iter().map(|(name, spec)| (*name, spec)).collect();
    selinux::render(&family, &limits()).unwrap().content
}

fn spec_of(kind: Kind, spec: &Value) -> Spec {
    Spec::read(kind, spec).unwrap()
}
