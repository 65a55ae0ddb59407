use berth_api::seccomp::SeccompProfileSpec;
use serde_json::{Value, json};

use crate::{error, filtered, rendered, rule, spec, with};

fn valued(key: &str, text: &str) -> Value {
    with(
        rule("ALLOW", "ioctl"),
        "args",
        json!([with(json!({"index": 0, "op": "SCMP_CMP_EQ"}), key, text)]),
    )
}

fn listening(mut spec: SeccompProfileSpec) -> SeccompProfileSpec {
    spec.listener_path = Some("/var/run/security-profiles-operator/agent.sock".into());
    spec
}

#[test]
fn a_bad_rule_is_named_with_its_profile_field_and_fix() {
    let cases = [
        (
            valued("value", "18446744073709551616"),
            r#"args[0].value: "18446744073709551616" is not a 64-bit number; use 0 to 18446744073709551615, in decimal or after 0x"#,
        ),
        (
            valued("valueTwo", "-1"),
            r#"args[0].valueTwo: "-1" is not a 64-bit number; use 0 to 18446744073709551615, in decimal or after 0x"#,
        ),
        (
            filtered("ALLOW", "ioctl", &[(0, 0), (6, 0)]),
            "args[1].index: there is no argument 6; use 0 to 5",
        ),
        (
            filtered("ALLOW", "ioctl", &[(0, 0); 7]),
            "args: 7 conditions are too many; use at most 6",
        ),
        (
            with(rule("ALLOW", ""), "names", json!([])),
            "names: the list is empty; name a syscall, or remove the rule",
        ),
        (
            rule("ALLOW", "open "),
            "names[1]: the name is empty; remove it",
        ),
        (
            with(rule("ERRNO", "open"), "errnoRet", 4095),
            "errnoRet: 4095 is more than runtimes accept; use at most 4094",
        ),
        (
            with(rule("TRACE", "open"), "errnoRet", 65536),
            "errnoRet: 65536 is more than runtimes accept; use at most 65535",
        ),
        (
            rule("NOTIFY", "open write"),
            r#"names[1]: runc needs "write" to reach the listener and refuses SCMP_ACT_NOTIFY on it; give it another action"#,
        ),
    ];
    for (bad, message) in cases {
        let bad = spec("ERRNO", &[rule("ALLOW", "read"), bad]);
        assert_eq!(
            error(&[&bad]),
            format!(r#"profile "app": spec.syscalls[1].{message}"#)
        );
        assert_eq!(
            error(&[&spec("ERRNO", &[]), &bad]),
            format!(r#"profile "base": spec.syscalls[1].{message}"#)
        );
    }
}

#[test]
fn bad_settings_fail_their_profile_and_not_its_children() {
    let cases = [
        (
            spec("NOTIFY", &[]),
            "defaultAction: runtimes refuse SCMP_ACT_NOTIFY as the default; put that action on single rules",
        ),
        (
            SeccompProfileSpec {
                default_errno_ret: Some(70000),
                ..spec("ERRNO", &[])
            },
            "defaultErrnoRet: 70000 is more than runtimes accept; use at most 4094",
        ),
        (
            SeccompProfileSpec {
                listener_metadata: Some("a".into()),
                ..spec("ERRNO", &[])
            },
            "listenerMetadata: there is no listener to receive it; set spec.listenerPath, or remove this field",
        ),
    ];
    for (bad, message) in cases {
        assert_eq!(error(&[&bad]), format!(r#"profile "app": spec.{message}"#));
        assert_eq!(
            rendered(&[&spec("LOG", &[]), &bad]).content,
            r#"{"defaultAction":"SCMP_ACT_LOG"}"#
        );
    }
}

#[test]
fn a_notify_rule_needs_the_listener_of_the_rendered_profile() {
    let notifying = spec("ERRNO", &[rule("NOTIFY", "mount")]);
    let message = |owner| {
        format!(
            "profile \"app\": spec.listenerPath: not set, but spec.syscalls[0] of \"{owner}\" uses SCMP_ACT_NOTIFY; \
             set it to the listener's socket"
        )
    };
    assert_eq!(error(&[&notifying]), message("app"));
    assert_eq!(
        error(&[&spec("ERRNO", &[]), &listening(notifying.clone())]),
        message("base")
    );
    rendered(&[&listening(spec("ERRNO", &[])), &notifying]);
    rendered(&[&spec("ERRNO", &[rule("ALLOW", "mount")]), &notifying]);
}

#[test]
fn two_outcomes_that_libseccomp_cannot_hold_are_an_error() {
    let socket = |action, args| filtered(action, "socket", args);
    let pairs = [
        [socket("ALLOW", &[(0, 2)]), socket("LOG", &[(0, 2)])],
        [
            socket("ALLOW", &[(0, 2), (1, 1)]),
            socket("LOG", &[(1, 1), (0, 2)]),
        ],
        [socket("ALLOW", &[(0, 2), (1, 1)]), socket("LOG", &[(0, 2)])],
        [socket("ALLOW", &[(0, 1), (0, 2)]), socket("LOG", &[(0, 2)])],
        [
            socket("ERRNO", &[(0, 2)]),
            with(socket("ERRNO", &[(0, 2)]), "errnoRet", 13),
        ],
    ];
    for pair in pairs {
        assert_eq!(
            error(&[&spec("KILL", &pair)]),
            "profile \"app\": spec.syscalls[1].args: spec.syscalls[0] gives \"socket\" another outcome under these \
             conditions, which runtimes refuse; remove one of the two, or change its args"
        );
    }
}

#[test]
fn overlaps_that_runtimes_load_are_no_error() {
    let socket = |action| filtered(action, "socket", &[(0, 2)]);
    rendered(&[&spec("ERRNO", &[socket("ALLOW"), socket("ERRNO")])]);
    rendered(&[&spec("ALLOW", &[socket("KILL"), socket("KILL_THREAD")])]);
    rendered(&[&spec(
        "ALLOW",
        &[socket("ERRNO"), with(socket("ERRNO"), "errnoRet", 1)],
    )]);
    rendered(&[&spec(
        "ERRNO",
        &[rule("ALLOW", "socket"), socket("LOG"), socket("KILL")],
    )]);
}

#[test]
fn quoted_text_is_escaped_and_cut() {
    let message = error(&[&spec(
        "ERRNO",
        &[valued("value", &format!("\n\"{}", "é".repeat(9999)))],
    )]);
    assert!(
        message.contains(&format!(r#": "\n\"{}"... is not"#, "é".repeat(62))),
        "{message}"
    );
}

#[test]
fn an_empty_chain_is_an_error() {
    assert_eq!(error(&[]), "there is no profile to render");
}
