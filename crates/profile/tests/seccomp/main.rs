//! Profiles in, files and messages out.
#![cfg(test)]

mod allow_list;
mod audited;
mod diff;
mod drawn;
mod errors;
mod file;
mod filter;
mod growth;
mod hardening;
mod judged;
mod loadable;
mod merge;
mod oracle;
mod properties;
mod samples;
mod startup;
mod suggest;
mod unite;
mod warnings;
mod with_libseccomp;

use berth_api::seccomp::SeccompProfileSpec;
use berth_profile::meaning::{Changed, Written};
use berth_profile::seccomp::{AllowList, Error, Filter, RUNTIME_DEFAULT, Rendered, render};
use serde_json::{Value, json};

/// A spec with this default action, written without `SCMP_ACT_`.
fn spec(default: &str, rules: &[Value]) -> SeccompProfileSpec {
    serde_json::from_value(
        json!({"defaultAction": format!("SCMP_ACT_{default}"), "syscalls": rules}),
    )
    .unwrap()
}

fn blocking(spec: &SeccompProfileSpec, names: &[&str]) -> SeccompProfileSpec {
    SeccompProfileSpec {
        block: names.iter().map(ToString::to_string).collect(),
        ..spec.clone()
    }
}

/// The built-in base with these blocks.
fn hardened(names: &[&str]) -> SeccompProfileSpec {
    SeccompProfileSpec {
        base_profile_name: Some(RUNTIME_DEFAULT.into()),
        ..blocking(&spec("ERRNO", &[]), names)
    }
}

/// A rule without arguments for the syscalls in `names`, which are separated by spaces.
fn rule(action: &str, names: &str) -> Value {
    json!({"names": names.split(' ').collect::<Vec<_>>(), "action": format!("SCMP_ACT_{action}")})
}

/// A rule that applies when each argument, given by its index, equals its value.
fn filtered(action: &str, names: &str, args: &[(u32, u64)]) -> Value {
    let args = args
        .iter()
        .map(|(index, value)| json!({"index": index, "value": value, "op": "SCMP_CMP_EQ"}));
    with(rule(action, names), "args", args.collect::<Value>())
}

/// A rule that applies when each argument, given by its index, compares so with its value.
fn compared(action: &str, names: &str, args: &[(u32, &str, u64)]) -> Value {
    let arg = |(index, op, value): &(u32, &str, u64)| json!({"index": index, "value": value, "op": format!("SCMP_CMP_{op}")});
    with(
        rule(action, names),
        "args",
        args.iter().map(arg).collect::<Value>(),
    )
}

/// The same spec with another value in one field.
fn setting(spec: &SeccompProfileSpec, key: &str, value: impl Into<Value>) -> SeccompProfileSpec {
    serde_json::from_value(with(json!(spec), key, value)).unwrap()
}

/// The merge of profiles without bases, which are called "a", "b" and "c".
fn united(specs: &[&SeccompProfileSpec]) -> Result<Changed, String> {
    let specs: Vec<Value> = specs.iter().map(|spec| json!(spec)).collect();
    let written = |(name, spec)| Written {
        name,
        spec,
        bases: Vec::new(),
    };
    let inputs: Vec<Written> = ["a", "b", "c"]
        .into_iter()
        .zip(&specs)
        .map(written)
        .collect();
    berth_profile::seccomp::unite("merged", &inputs)
}

/// The suggestion for a spec whose base, if it is given, is called "base".
fn suggested(spec: &Value, base: Option<&Value>, calls: &[&str]) -> Result<Changed, String> {
    let profile = Written {
        name: "app",
        spec,
        bases: base.map(|base| ("base", base)).into_iter().collect(),
    };
    berth_profile::seccomp::suggest(&profile, &calls.iter().map(ToString::to_string).collect())
}

fn spec_of(changed: &Changed) -> SeccompProfileSpec {
    serde_json::from_value(changed.spec.clone()).unwrap()
}

#[track_caller]
fn assert_mentions(lines: &[String], parts: &[&str]) {
    for part in parts {
        assert!(
            lines.iter().any(|line| line.contains(part)),
            "{part} is not in {lines:#?}"
        );
    }
}

fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

/// Renders the profiles "app", "base" and "root", as far as they are given.
fn render_under(chain: &[&SeccompProfileSpec], allow: &AllowList) -> Result<Rendered, Error> {
    render(
        &["app", "base", "root"]
            .into_iter()
            .zip(chain.iter().copied())
            .collect::<Vec<_>>(),
        allow,
    )
}

fn rendered(chain: &[&SeccompProfileSpec]) -> Rendered {
    render_under(chain, &AllowList::default()).unwrap()
}

fn filter_of(chain: &[&SeccompProfileSpec]) -> Filter {
    Filter::read(&rendered(chain).content).unwrap()
}

/// The message of an error that is not the allow list's.
fn error(chain: &[&SeccompProfileSpec]) -> String {
    let error = render_under(chain, &AllowList::default()).unwrap_err();
    assert!(!error.is_refusal());
    error.to_string()
}

fn rules_of(rendered: &Rendered) -> Vec<Value> {
    let file: Value = serde_json::from_str(&rendered.content).unwrap();
    file["syscalls"].as_array().cloned().unwrap_or_default()
}
