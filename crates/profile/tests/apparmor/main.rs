//! The tools for AppArmor profiles, judged by `apparmor_parser`. Nothing is loaded.
#![cfg(test)]
#![expect(
    clippy::disallowed_methods,
    reason = "the tests hand files to the parser, and read their number of cases"
)]

mod advice;
mod compiled;
mod debian;
mod diff;
mod guards;
mod import;
mod merge;

mod suggest;
mod texts;

use berth_profile::apparmor;
use serde_json::{Value, json};

/// How many cases a property gets.
fn cases(default: u64) -> u64 {
    let asked = std::env::var("BERTH_TEST_CASES").ok();
    asked.map_or(default, |count| count.parse().unwrap())
}

fn render(name: &str, spec: &Value) -> Result<String, String> {
    let spec = serde_json::from_value(spec.clone()).unwrap();
    apparmor::render(name, &spec).map(|rendered| rendered.content)
}

/// The errors that `lint` gives for a spec that renders.
fn errors(name: &str, spec: &Value) -> Vec<String> {
    let content = render(name, spec).unwrap();
    let advice = apparmor::advice(&content, &serde_json::from_value(spec.clone()).unwrap());
    assert!(advice.iter().all(|one| one.rule == "not-loadable"));
    let errors = advice.into_iter().filter(|one| one.is_error);
    errors.map(|one| one.message).collect()
}

/// A spec with these read-only, write-only and read-write paths.
fn files(read: &[&str], write: &[&str], both: &[&str]) -> Value {
    let mut lists = json!({"readOnlyPaths": read, "writeOnlyPaths": write, "readWritePaths": both});
    lists
        .as_object_mut()
        .unwrap()
        .retain(|_, list| *list != json!([]));
    json!({"abstract": {"filesystem": lists}})
}

#[track_caller]
fn assert_says(messages: &[String], parts: &[&str]) {
    let says = |message: &String| parts.iter().all(|part| message.contains(part));
    assert!(messages.iter().any(says), "{parts:?} in {messages:#?}");
}
