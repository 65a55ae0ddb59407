//! What a rendered profile does, in a form that can be compared and linted.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Action, ArgValue, Rule, SeccompProfileSpec};

use crate::seccomp::{Filter, Need, When};

/// Calls that reach the kernel's own code, other processes or the node's mounts.
const DANGEROUS: &str = "bpf delete_module finit_module init_module io_uring_setup ioperm iopl kexec_file_load kexec_load \
    keyctl mount move_mount open_by_handle_at perf_event_open pivot_root process_vm_writev ptrace reboot setns swapon \
    unshare userfaultfd";

fn allows(action: Action) -> bool {
    matches!(action, Action::Allow | Action::Log)
}

fn outcome(action: Action, errno: Option<u32>) -> String {
    match action {
        Action::Allow => "allowed".into(),
        Action::Log => "allowed and logged".into(),
        Action::Errno => format!("denied with error {}", errno.unwrap_or(1)),
        Action::Kill | Action::KillThread => "denied by killing the thread".into(),
        Action::KillProcess => "denied by killing the process".into(),
        other => format!("handed to {other}"),
    }
}

/// The rules that decide a syscall. As in libseccomp, one with no filter replaces all others.
fn deciding<'a>(spec: &'a SeccompProfileSpec, syscall: &str) -> Vec<&'a Rule> {
    let default = outcome(spec.default_action, spec.default_errno_ret);
    let named = spec
        .syscalls
        .iter()
        .filter(|rule| rule.names.iter().any(|name| name == syscall));
    let rules: Vec<&Rule> = named
        .filter(|rule| outcome(rule.action, rule.errno_ret) != default)
        .collect();
    rules
        .iter()
        .find(|rule| rule.args.is_empty())
        .map_or_else(|| rules.clone(), |rule| vec![rule])
}

fn describe(spec: &SeccompProfileSpec, syscall: &str) -> String {
    let number = |value: &Option<ArgValue>| value.as_ref().and_then(ArgValue::get).unwrap_or(0);
    let case = |rule: &&Rule| {
        let tests = rule.args.iter().map(|arg| {
            let (operator, masked) = (
                arg.op.to_string().replace("SCMP_CMP_", "").to_lowercase(),
                number(&arg.value_two),
            );
            format!(
                "arg{} {operator} {}{}",
                arg.index,
                number(&arg.value),
                if masked > 0 {
                    format!(" {masked}")
                } else {
                    String::new()
                }
            )
        });
        let tests = Vec::from_iter(tests.collect::<BTreeSet<_>>()).join(" and ");
        format!(
            "{}{}{tests}",
            outcome(rule.action, rule.errno_ret),
            if tests.is_empty() { "" } else { " if " }
        )
    };
    let rules = deciding(spec, syscall);
    let rest = rules
        .iter()
        .all(|rule| !rule.args.is_empty())
        .then(|| outcome(spec.default_action, spec.default_errno_ret));
    rules
        .iter()
        .map(case)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .chain(rest)
        .collect::<Vec<_>>()
        .join(", else ")
}

/// What changes between two rendered profiles, a line each. Order, grouping and names play no part.
pub fn diff(old: &str, new: &str) -> Vec<String> {
    let [Ok(old), Ok(new)] = [old, new].map(serde_json::from_str::<SeccompProfileSpec>) else {
        return vec!["(unreadable)".into()];
    };
    let facts = |spec: &SeccompProfileSpec| {
        let list = |words: BTreeSet<String>| {
            if words.is_empty() {
                "none".into()
            } else {
                Vec::from_iter(words).join(" ")
            }
        };
        let named = old
            .syscalls
            .iter()
            .chain(&new.syscalls)
            .flat_map(|rule| &rule.names);
        let mut facts: BTreeMap<String, String> = named
            .map(|name| (name.clone(), describe(spec, name)))
            .collect();
        facts.extend([
            ("(any other syscall)".into(), describe(spec, "")),
            (
                "(architectures)".into(),
                list(spec.architectures.iter().map(ToString::to_string).collect()),
            ),
            (
                "(flags)".into(),
                list(spec.flags.iter().map(ToString::to_string).collect()),
            ),
            (
                "(listener)".into(),
                list(
                    spec.listener_path
                        .iter()
                        .chain(&spec.listener_metadata)
                        .cloned()
                        .collect(),
                ),
            ),
        ]);
        facts
    };
    let changed = facts(&old)
        .into_iter()
        .zip(facts(&new).into_values())
        .filter(|((_, was), is)| was != is);
    changed
        .map(|((what, was), is)| format!("{what}: was {was}; is {is}"))
        .collect()
}

/// A line for each call that every start needs. The others share one if their field and their fix are the same.
fn needed_to_start(
    lacking: &[&Need],
    own: &SeccompProfileSpec,
    field: impl Fn(&str) -> String,
) -> Vec<String> {
    let place = |need: &Need| match own.block.iter().position(|blocked| blocked == need.call) {
        Some(index) => (format!("spec.block[{index}]"), "remove"),
        None => (field(need.call), "allow"),
    };
    let share_a_line = |one: &&Need, other: &&Need| {
        one.when != When::Always
            && (one.when, one.runtimes, place(one)) == (other.when, other.runtimes, place(other))
    };
    let mut lacking = lacking.to_vec();
    lacking.sort_by_cached_key(|need| {
        (
            need.when,
            (need.when != When::Always).then(|| (need.runtimes, place(need))),
        )
    });
    let line = |needs: &[&Need]| {
        let (Need { runtimes, when, .. }, (field, fix)) = (needs[0], place(needs[0]));
        let calls = needs
            .iter()
            .map(|need| need.call)
            .collect::<Vec<_>>()
            .join(", ");
        let (is, it) = if needs.len() == 1 {
            ("is", "it")
        } else {
            ("are", "them")
        };
        let rest = match when {
            When::Always => format!("needs {it} to start the container; {fix} {it}"),
            When::UnlessNoNewPrivileges => format!(
                "needs {it} to start a container that may gain privileges; {fix} {it}, or set \
                 allowPrivilegeEscalation: false in the pods"
            ),
            When::Sometimes => format!("needs {it} in some starts; {fix} {it}"),
        };
        format!("{field}: {calls} {is} denied, and {runtimes} {rest}")
    };
    lacking.chunk_by(share_a_line).map(line).collect()
}

/// What is legal but unwise, each with an id for its kind. `own` is the spec as written, for the fields' names.
pub fn advice(content: &str, own: &SeccompProfileSpec) -> Vec<crate::meaning::Advice> {
    let Ok(spec) = serde_json::from_str::<SeccompProfileSpec>(content) else {
        return Vec::new();
    };
    let freely = |name: &str| {
        deciding(&spec, name)
            .iter()
            .find(|rule| rule.args.is_empty())
            .map(|rule| allows(rule.action))
    };
    let field = |name: &str| {
        let mut places = own.syscalls.iter().enumerate().filter_map(|(rule, one)| {
            Some((rule, one.names.iter().position(|other| other == name)?))
        });
        places.next().map_or_else(
            || "spec.defaultAction".into(),
            |(rule, at)| format!("spec.syscalls[{rule}].names[{at}]"),
        )
    };
    let lacking =
        Filter::read(content).map_or_else(|_| Vec::new(), |filter| filter.lacks_to_start());
    let mut advice: Vec<_> = (needed_to_start(&lacking, own, field).into_iter())
        .map(|text| ("needed-to-start", text))
        .collect();
    for name in DANGEROUS
        .split(' ')
        .filter(|name| freely(name) == Some(true))
    {
        let mut own_names = own.syscalls.iter().flat_map(|rule| &rule.names);
        if !own_names.any(|own| own == name) {
            advice.push((
                "dangerous-syscall",
                format!(
                    "spec.baseProfileName: {name} is a way out of a container, and a base allows it; name it in \
                     spec.block unless the program needs it"
                ),
            ));
            continue;
        }
        advice.push((
            "dangerous-syscall",
            format!(
                "{}: {name} is a way out of a container; remove it unless the program needs it",
                field(name)
            ),
        ));
    }
    let open: Vec<&str> = DANGEROUS
        .split(' ')
        .filter(|name| allows(spec.default_action) && deciding(&spec, name).is_empty())
        .take(3)
        .collect();
    if !open.is_empty() {
        advice.push((
            "dangerous-syscall",
            format!(
                "spec.defaultAction: it allows every syscall that is not listed, such as {}; deny by default",
                open.join(", ")
            ),
        ));
    }
    (advice.into_iter())
        .map(|(rule, message)| crate::meaning::Advice {
            rule,
            is_error: false,
            message,
        })
        .collect()
}
