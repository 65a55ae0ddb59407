//! Turns what a container did into rules, for recordings and for suggestions.

use std::collections::BTreeSet;

use berth_api::{Module, seccomp::Architecture};
use serde_json::{Value, json};

/// What a runtime calls under the filter in only some starts, when a signal or another thread gets in its way,
/// or its heap has to grow. runc 1.3 calls `mmap` in about one start of six, and dies without it.
const NOW_AND_THEN: [&str; 5] = ["exit_group", "futex", "mmap", "rt_sigreturn", "sched_yield"];
const ALLOW: &str = "SCMP_ACT_ALLOW";

/// The spec that a recording starts from.
pub fn blank(module: Module) -> Value {
    match module {
        Module::Seccomp => {
            json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"action": ALLOW, "names": NOW_AND_THEN}]})
        }
        Module::AppArmor => json!({}),
        Module::Selinux => json!({"inherit": [{"kind": "System", "name": "container"}]}),
    }
}

/// The value below `spec` at `path`, made if it is absent.
fn slot<'a>(spec: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(spec, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[key]
    })
}

/// Adds a word to a sorted list.
pub fn include(spec: &mut Value, path: &[&str], word: &str) {
    let list = slot(spec, path);
    let mut words = list.as_array_mut().map(std::mem::take).unwrap_or_default();
    if !words.iter().any(|other| other == word) {
        words.insert(
            words.partition_point(|other| other.as_str() < Some(word)),
            word.into(),
        );
    }
    *list = words.into();
}

/// Removes a word from a list, and says whether it was there.
fn exclude(list: Option<&mut Value>, word: &str) -> bool {
    list.and_then(Value::as_array_mut)
        .is_some_and(|list| list.extract_if(.., |other| other == word).count() > 0)
}

/// Makes a spec allow these accesses too. Gives those that it has no field for.
pub fn widen<'a>(module: Module, spec: &mut Value, accesses: &'a BTreeSet<String>) -> Vec<&'a str> {
    let allow = match module {
        Module::Seccomp => allow_syscall,
        Module::AppArmor => allow_apparmor,
        Module::Selinux => allow_selinux,
    };
    accesses
        .iter()
        .map(String::as_str)
        .filter(|access| !allow(spec, access))
        .collect()
}

/// A call's convention, unless that is the node's own, and the rest of its name.
pub fn split_call(call: &str) -> (Option<Architecture>, &str) {
    match call.split_once('/') {
        Some(("x86", name)) => (Some(Architecture::X86), name),
        Some(("x32", name)) => (Some(Architecture::X32), name),
        Some(("arm", name)) => (Some(Architecture::Arm), name),
        _ => (None, call),
    }
}

/// A rule holds for every architecture of its profile, so a 32-bit call needs its name and its architecture.
fn allow_syscall(spec: &mut Value, call: &str) -> bool {
    let (architecture, name) = split_call(call);
    if let Some(architecture) = architecture {
        include(spec, &["architectures"], &architecture.to_string());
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

fn allow_apparmor(spec: &mut Value, access: &str) -> bool {
    let mut allow_file = |path: &str, only: &str, opposite: &str| {
        let files = slot(spec, &["abstract", "filesystem"]);
        let both =
            exclude(files.get_mut(opposite), path) | exclude(files.get_mut("readWritePaths"), path);
        include(files, &[if both { "readWritePaths" } else { only }], path);
    };
    match access.split_once(' ') {
        Some(("read", path)) => allow_file(path, "readOnlyPaths", "writeOnlyPaths"),
        Some(("write", path)) => allow_file(path, "writeOnlyPaths", "readOnlyPaths"),
        Some(("run", path)) => include(
            spec,
            &["abstract", "executable", "allowedExecutables"],
            path,
        ),
        Some(("map", path)) => include(spec, &["abstract", "executable", "allowedLibraries"], path),
        Some(("capability", name)) => include(
            spec,
            &["abstract", "capability", "allowedCapabilities"],
            name,
        ),
        Some(("network", "raw")) => *slot(spec, &["abstract", "network", "allowRaw"]) = true.into(),
        Some(("network", protocol @ ("tcp" | "udp"))) => {
            let field = if protocol == "tcp" {
                "allowTcp"
            } else {
                "allowUdp"
            };
            *slot(spec, &["abstract", "network", "allowedProtocols", field]) = true.into();
        }
        _ => return false,
    }
    true
}

fn allow_selinux(spec: &mut Value, access: &str) -> bool {
    let [type_, class, permission] = access.split(' ').collect::<Vec<_>>()[..] else {
        return false;
    };
    include(spec, &["allow", type_, class], permission);
    true
}
