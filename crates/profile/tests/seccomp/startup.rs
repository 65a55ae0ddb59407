//! Which calls of the runtimes a filter lacks.

use berth_api::seccomp::SeccompProfileSpec;
use berth_profile::seccomp::{Call, NEEDS, When};

use crate::{filter_of, filtered, hardened, rule, spec};

fn lacks(spec: &SeccompProfileSpec, when: When) -> Vec<&'static str> {
    let lacking = filter_of(&[spec]).lacks_to_start().into_iter();
    let lacking = lacking.filter(|need| need.when == when);
    lacking.map(|need| need.call).collect()
}

/// Allows the needs of every start, but for these, and denies the rest with the action.
fn without(missing: &[&str], default: &str) -> SeccompProfileSpec {
    let always = NEEDS.iter().filter(|need| need.when == When::Always);
    let calls = always.map(|need| need.call);
    let kept: Vec<&str> = calls.filter(|call| !missing.contains(call)).collect();
    spec(default, &[rule("ALLOW", &kept.join(" "))])
}

#[test]
fn the_needs_are_syscalls_in_the_order_of_their_certainty() {
    assert!(NEEDS.is_sorted_by_key(|need| need.when));
    for need in NEEDS {
        Call::parse(need.call).unwrap();
    }
}

#[test]
fn the_runtimes_default_and_a_profile_that_logs_lack_nothing() {
    for spec in [hardened(&[]), spec("LOG", &[]), spec("ALLOW", &[])] {
        assert!(filter_of(&[&spec]).lacks_to_start().is_empty());
    }
}

#[test]
fn a_misspelt_execve_is_lacking() {
    let mut misspelt = without(&["execve"], "ERRNO");
    misspelt.syscalls[0].names.push("exceve".into());
    assert_eq!(lacks(&misspelt, When::Always), ["execve"]);
    assert!(lacks(&misspelt, When::UnlessNoNewPrivileges).contains(&"setgroups"));
}

#[test]
fn a_call_is_lacking_only_if_no_arguments_get_through() {
    let some = spec("ALLOW", &[filtered("ERRNO", "write", &[(0, 9)])]);
    assert!(lacks(&some, When::Always).is_empty());
    for action in ["ERRNO", "TRACE", "TRAP", "KILL"] {
        let none = spec("ALLOW", &[rule(action, "write")]);
        assert_eq!(lacks(&none, When::Always), ["write"], "{action}");
    }
    // io_uring can open files too, but no runtime uses it.
    let mut ring = without(&["openat"], "ERRNO");
    ring.syscalls[0].names.push("io_uring_setup".into());
    assert_eq!(lacks(&ring, When::Always), ["openat"]);
}

#[test]
fn a_call_whose_error_runc_outlives_is_lacking_where_it_kills() {
    assert!(lacks(&without(&["fcntl"], "ERRNO"), When::Always).is_empty());
    for action in ["KILL", "KILL_PROCESS", "TRAP"] {
        assert_eq!(lacks(&without(&["fcntl"], action), When::Always), ["fcntl"]);
    }
}

#[test]
fn runc_does_not_kill_for_a_call_above_all_rules() {
    let mut old = without(&["openat2"], "KILL");
    assert!(lacks(&old, When::Always).is_empty());
    assert!(!lacks(&old, When::UnlessNoNewPrivileges).contains(&"close_range"));
    assert!(lacks(&old, When::Sometimes).contains(&"close_range"));

    old.syscalls[0].names.push("faccessat2".into());
    assert_eq!(lacks(&old, When::Always), ["openat2"]);
    assert!(!lacks(&old, When::Sometimes).contains(&"openat2"));
}
