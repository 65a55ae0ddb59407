//! What is legal but unwise in a rendered profile.

use berth_api::seccomp::{Action, SeccompProfileSpec};

use super::{
    Filter, Need, When,
    loaded::{Loaded, Table},
    runtimes,
};
use crate::meaning::Advice;

/// Calls that reach the kernel's own code, other processes or the node's mounts.
const DANGEROUS: &str = "bpf delete_module finit_module init_module io_uring_setup ioperm iopl kexec_file_load kexec_load \
    keyctl mount move_mount open_by_handle_at perf_event_open pivot_root process_vm_writev ptrace reboot setns swapon \
    unshare userfaultfd";

/// What is legal but unwise, or keeps some runtime from loading the profile. `own` is the spec as written, for the
/// fields' names.
pub fn advice(content: &str, own: &SeccompProfileSpec) -> Vec<Advice> {
    let (Ok(file), Ok(filter)) = (Loaded::read(content), Filter::read(content)) else {
        return Vec::new();
    };
    let field = |name: &str| place_of(name, own).unwrap_or("spec.defaultAction".into());
    let by_rule = [
        ("not-loadable", runtimes::cannot_load(&file, own)),
        (
            "needed-to-start",
            needed_to_start(&filter.lacks_to_start(), own, field),
        ),
        ("dangerous-syscall", dangerous(&file, own)),
    ];
    let mut advice = Vec::new();
    for (rule, messages) in by_rule {
        advice.extend(messages.into_iter().map(|message| Advice {
            rule,
            // Rendering has refused what no runtime loads.
            is_error: false,
            message,
        }));
    }
    advice
}

/// The field that first names a syscall.
fn place_of(name: &str, own: &SeccompProfileSpec) -> Option<String> {
    own.syscalls.iter().enumerate().find_map(|(index, rule)| {
        let at = rule.names.iter().position(|other| other == name)?;
        Some(format!("spec.syscalls[{index}].names[{at}]"))
    })
}

fn dangerous(file: &Loaded, own: &SeccompProfileSpec) -> Vec<String> {
    let (mut messages, mut by_default) = (Vec::new(), Vec::new());
    for name in DANGEROUS.split(' ') {
        let rules = file.rules(name, Table::NATIVE);
        let runs = matches!(rules.otherwise.action, Action::Allow | Action::Log);
        if !runs || !rules.cases.is_empty() {
            continue;
        }
        if file.given(name, Table::NATIVE).is_empty() {
            by_default.push(name);
            continue;
        }
        messages.push(match place_of(name, own) {
            Some(field) => {
                format!("{field}: {name} is a way out of a container; remove it unless the program needs it")
            }
            None => format!(
                "spec.baseProfileName: {name} is a way out of a container, and a base allows it; name it in \
                 spec.block unless the program needs it"
            ),
        });
    }
    if !by_default.is_empty() {
        by_default.truncate(3);
        messages.push(format!(
            "spec.defaultAction: it allows every syscall that is not listed, such as {}; deny by default",
            by_default.join(", ")
        ));
    }
    messages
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
