//! A syscall as a part of a spec.

use serde_json::{Value, json};

use super::{exclude, include, slot};
use crate::seccomp::Convention;

const ALLOW: &str = "SCMP_ACT_ALLOW";

/// A rule holds for every architecture of its profile, so a 32-bit call needs its name and its architecture.
pub(crate) fn allow_syscall(spec: &mut Value, call: &str) -> bool {
    let (convention, name) = Convention::split(call);
    if let Some(convention) = convention {
        include(
            spec,
            &["architectures"],
            &convention.architecture().to_string(),
        );
    }
    if name.is_empty() || name.contains([' ', '/']) {
        return false;
    }
    let mut rules = slot(spec, &["syscalls"])
        .as_array_mut()
        .map(std::mem::take)
        .unwrap_or_default();
    for rule in rules.iter_mut().filter(|rule| rule["action"] != ALLOW) {
        exclude(rule.get_mut("names"), name);
    }
    rules.retain(|rule| rule["names"][0].is_string());
    if spec["defaultAction"] != ALLOW {
        match rules
            .iter_mut()
            .find(|rule| rule["action"] == ALLOW && rule["args"][0].is_null())
        {
            Some(rule) => include(rule, &["names"], name),
            None => rules.push(json!({"action": ALLOW, "names": [name]})),
        }
    }
    spec["syscalls"] = rules.into();
    true
}
