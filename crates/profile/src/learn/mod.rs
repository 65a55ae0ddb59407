//! Turns what a container did into rules, for recordings.

mod apparmor;
mod seccomp;
pub(crate) mod selinux;

use std::collections::BTreeSet;

use berth_api::{Module, seccomp::Architecture};
use serde_json::{Value, json};

use self::{apparmor::allow_apparmor, seccomp::allow_syscall, selinux::allow_selinux};
use crate::seccomp::NEEDS;

/// What any program may call in one run and not in another, for reasons that are not of its own choosing.
const ANY_PROGRAM: [&str; 4] = [
    // The kernel makes it call these: to resume a sleep after a stop or a freeze, and to return from a signal handler.
    "restart_syscall rt_sigreturn",
    // To end, or to die of a signal that it has caught, by restoring the default action and raising it again.
    "exit exit_group getpid gettid rt_sigaction rt_sigprocmask tgkill tkill",
    // The vDSO answers these with no syscall, but only on a node whose processor and clock source let it.
    "clock_getres clock_gettime getcpu gettimeofday time",
    // When threads happen to meet at a lock, or one needs memory of its own.
    "futex mmap sched_yield",
];
/// The forms of those calls that only 32-bit programs have.
const ANY_32_BIT_PROGRAM: &str = "clock_getres_time64 clock_gettime64 futex_time64 mmap2 sigreturn";

/// The spec that a recording starts from.
pub fn blank(module: Module) -> Value {
    match module {
        Module::Seccomp => {
            let mut spec = blank_without_runtimes();
            for need in NEEDS {
                allow_syscall(&mut spec, need.call);
            }
            spec
        }
        Module::AppArmor => json!({}),
        Module::Selinux => json!({"inherit": [{"kind": "System", "name": "container"}]}),
    }
}

/// The seccomp spec that a recording starts from if its program will run in no container.
pub fn blank_without_runtimes() -> Value {
    let mut spec = json!({"defaultAction": "SCMP_ACT_ERRNO"});
    for name in ANY_PROGRAM.iter().flat_map(|names| names.split(' ')) {
        allow_syscall(&mut spec, name);
    }
    spec
}

/// Adds to a recorded seccomp spec the architecture of its machine, and what its 32-bit programs may need, if it has any.
pub fn cover_architectures(spec: &mut Value, of_machine: &str) {
    include(spec, &["architectures"], of_machine);
    let is_listed = |architecture: Architecture| {
        let listed = spec["architectures"].as_array();
        listed.is_some_and(|listed| listed.contains(&json!(architecture)))
    };
    if is_listed(Architecture::X86) || is_listed(Architecture::Arm) {
        for name in ANY_32_BIT_PROGRAM.split(' ') {
            allow_syscall(spec, name);
        }
    }
}

/// The value below `spec` at `path`, made if it is absent.
pub(crate) fn slot<'a>(spec: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(spec, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[key]
    })
}

/// Adds a word to a sorted list.
pub(crate) fn include(spec: &mut Value, path: &[&str], word: &str) {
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
pub(crate) fn exclude(list: Option<&mut Value>, word: &str) -> bool {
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
    let left_out = accesses
        .iter()
        .map(String::as_str)
        .filter(|access| !allow(spec, access))
        .collect();
    if module == Module::AppArmor {
        apparmor::lift_denials(spec);
    }
    left_out
}
