use berth_api::seccomp::{Action, SeccompProfileSpec};
use berth_profile::seccomp::AllowList;

use crate::{render_under, rendered, rule, spec};

fn list(syscalls: &[&str], actions: &[Action]) -> AllowList {
    AllowList {
        syscalls: syscalls.iter().map(ToString::to_string).collect(),
        actions: actions.iter().copied().collect(),
    }
}

/// The refusal, if any. The verdict on the finished file must be the same.
fn refusal(chain: &[&SeccompProfileSpec], allow: &AllowList) -> Option<String> {
    let error = render_under(chain, allow).err();
    assert_eq!(allow.accepts(&rendered(chain).content), error.is_none());
    error
        .inspect(|error| assert!(error.is_refusal()))
        .map(|error| error.to_string())
}

#[test]
fn a_list_without_syscalls_accepts_everything() {
    assert_eq!(
        refusal(
            &[&spec("ALLOW", &[rule("LOG", "bpf")])],
            &list(&[], &[Action::Allow])
        ),
        None
    );
}

#[test]
fn an_unlisted_syscall_is_refused_where_it_was_written() {
    let wide = spec("ERRNO", &[rule("ALLOW", "read"), rule("LOG", "write bpf")]);
    let allow = list(&["read", "write"], &[]);
    let message = |owner| {
        Some(format!(
            "profile \"{owner}\": spec.syscalls[1]: this cluster does not permit SCMP_ACT_LOG for \"bpf\"; remove the \
             syscall, or have it added to the chart value seccomp.allowedSyscalls"
        ))
    };
    assert_eq!(refusal(&[&wide], &allow), message("app"));
    assert_eq!(
        refusal(&[&spec("ERRNO", &[rule("KILL", "bpf")]), &wide], &allow),
        message("base")
    );
}

#[test]
fn an_inspected_default_is_refused_but_not_in_a_base() {
    let allow = list(&["read"], &[]);
    assert_eq!(
        refusal(&[&spec("LOG", &[])], &allow).unwrap(),
        "profile \"app\": spec.defaultAction: SCMP_ACT_LOG would reach syscalls outside the chart value \
         seccomp.allowedSyscalls; use an action that seccomp.allowedActions does not inspect"
    );
    assert_eq!(
        refusal(&[&spec("ERRNO", &[]), &spec("LOG", &[])], &allow),
        None
    );
}

#[test]
fn only_the_chosen_actions_are_inspected() {
    assert_eq!(
        refusal(
            &[&spec("ERRNO", &[rule("KILL", "bpf")])],
            &list(&["read"], &[])
        ),
        None
    );
    let allow = list(&["read"], &[Action::Allow]);
    assert_eq!(
        refusal(&[&spec("LOG", &[rule("TRACE", "bpf")])], &allow),
        None
    );
    assert!(refusal(&[&spec("LOG", &[rule("ALLOW", "bpf")])], &allow).is_some());
}

#[test]
fn an_active_list_accepts_no_unreadable_file() {
    assert!(!list(&["read"], &[]).accepts("{}"));
}
