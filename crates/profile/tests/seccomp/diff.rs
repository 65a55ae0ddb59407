//! The lines of `diff`.

use berth_api::seccomp::SeccompProfileSpec;
use berth_profile::seccomp::diff;
use serde_json::{Value, json};

use crate::{assert_mentions, compared, filtered, rendered, rule, setting, spec, with};

fn lines(old: &SeccompProfileSpec, new: &SeccompProfileSpec) -> Vec<String> {
    diff(&rendered(&[old]).content, &rendered(&[new]).content)
}

fn of_rules(old: &[Value], new: &[Value]) -> Vec<String> {
    lines(&spec("ERRNO", old), &spec("ERRNO", new))
}

#[test]
fn other_words_for_the_same_filter_are_no_difference() {
    let ioctl = |args: &[_]| compared("ALLOW", "ioctl", args);
    let value = |number| ioctl(&[(1, "EQ", number)]);
    let pairs = [
        (vec![value(1), value(2)], vec![value(2), value(1), value(2)]),
        (
            vec![ioctl(&[(1, "EQ", 1), (1, "EQ", 2)])],
            vec![value(1), value(2)],
        ),
        (vec![ioctl(&[(1, "LT", 2)])], vec![value(0), value(1)]),
        (vec![ioctl(&[(1, "GT", 2)])], vec![ioctl(&[(1, "GE", 3)])]),
        (vec![ioctl(&[(1, "MASKED_EQ", 0)])], vec![ioctl(&[])]),
        (vec![value(1), ioctl(&[])], vec![ioctl(&[])]),
        (
            vec![rule("KILL", "read write")],
            vec![rule("KILL_THREAD", "write read")],
        ),
    ];
    for (old, new) in pairs {
        assert_eq!(of_rules(&old, &new), [""; 0], "{old:?}");
    }
}

#[test]
fn two_tests_of_one_argument_are_alternatives() {
    let between = compared("ALLOW", "ioctl", &[(1, "GT", 2), (1, "LT", 2)]);
    assert_eq!(
        of_rules(&[rule("ALLOW", "ioctl")], &[between]),
        [
            "ioctl: was allowed; is allowed if arg1 gt 2, else allowed if arg1 lt 2, else denied with error 1"
        ]
    );
}

#[test]
fn an_order_that_decides_is_a_difference() {
    let bit = |action, mask| compared(action, "ioctl", &[(1, "MASKED_EQ", mask)]);
    let (allow, kill) = (bit("ALLOW", 1), bit("KILL", 2));
    let found = of_rules(&[allow.clone(), kill.clone()], &[kill, allow]);
    assert_mentions(
        &found,
        &["ioctl: was allowed if", "the order of these rules"],
    );
}

#[test]
fn what_only_32_bit_programs_see_is_a_difference() {
    let on_x86 = |rules: &[Value]| {
        setting(
            &spec("ERRNO", rules),
            "architectures",
            json!(["SCMP_ARCH_X86"]),
        )
    };
    let from = |op, number| on_x86(&[compared("ALLOW", "ioctl", &[(1, op, number)])]);
    let found = lines(&from("GT", 0xffff_ffff), &from("GE", 1 << 32));
    assert_mentions(&found, &["ioctl (32-bit): was allowed if arg1 gt"]);

    let hidden = filtered("LOG", "socket", &[(1, 3)]);
    let plain = rule("ALLOW", "socket");
    let found = lines(
        &on_x86(&[plain.clone(), hidden]),
        &on_x86(&[plain, rule("LOG", "socketcall")]),
    );
    assert_mentions(
        &found,
        &[
            "socketcall: was allowed and logged if arg0 eq 1 and arg1 eq 3, else allowed if arg0 eq 1",
        ],
    );
}

#[test]
fn every_setting_counts() {
    let traced = |data: u32| [with(rule("TRACE", "read"), "errnoRet", data)];
    assert_eq!(
        of_rules(&traced(1), &traced(2)),
        ["read: was handed to SCMP_ACT_TRACE; is handed to SCMP_ACT_TRACE with 2"]
    );
    let plain = spec("ALLOW", &[]);
    let listening = |path, metadata| {
        setting(
            &setting(&plain, "listenerPath", path),
            "listenerMetadata",
            metadata,
        )
    };
    assert_eq!(
        lines(&listening("/a", "/b"), &listening("/b", "/a")),
        [
            "(listener): was /a; is /b",
            r#"(listener metadata): was "/b"; is "/a""#
        ]
    );
    for (field, word) in [
        ("flags", "SECCOMP_FILTER_FLAG_LOG"),
        ("architectures", "SCMP_ARCH_X86"),
    ] {
        let found = lines(&plain, &setting(&plain, field, json!([word])));
        assert_eq!(found, [format!("({field}): was none; is {word}")]);
    }
}

/// F40: naming a higher syscall took ENOSYS from clone3, and with it threads, without a word.
#[test]
fn a_higher_syscall_changes_what_gets_enosys() {
    let (old, new) = (
        [rule("ALLOW", "read fspick")],
        [rule("ALLOW", "read fspick faccessat2")],
    );
    let calls =
        "clone3, close_range, openat2, pidfd_getfd and pidfd_open on amd64, and calls on arm64";
    assert_eq!(
        of_rules(&old, &new),
        [
            "faccessat2: was denied with error 1; is allowed".to_owned(),
            format!("(under runc) {calls}: was ENOSYS; is denied with error 1")
        ]
    );
    assert_mentions(
        &of_rules(&new, &old),
        &["was denied with error 1; is ENOSYS"],
    );

    // runc counts a rule that it then skips, and its library may know a name that Berth does not.
    for name in ["faccessat2", "call_of_the_future"] {
        let skipped = [old[0].clone(), rule("ERRNO", name)];
        assert_mentions(&of_rules(&old, &skipped), &["(under runc)", name]);
    }
    assert_eq!(
        of_rules(&old, &[old[0].clone(), rule("ERRNO", "write")]),
        [""; 0]
    );
    let absent = |rules| setting(&spec("ERRNO", rules), "defaultErrnoRet", 38);
    assert_eq!(lines(&absent(&old), &absent(&new)).len(), 1);
}
