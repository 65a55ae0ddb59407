//! Profiles in, files and messages out.
#![cfg(test)]

mod allow_list;
mod audited;
mod errors;
mod file;
mod filter;
mod hardening;
mod loadable;
mod merge;
mod oracle;
mod properties;
mod samples;
mod startup;
mod warnings;
mod with_libseccomp;

use berth_api::seccomp::SeccompProfileSpec;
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
