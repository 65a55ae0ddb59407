use serde_json::Value;

use crate::{error, filtered, rendered, rule, rules_of, spec, with};

#[test]
fn an_unknown_name_is_kept_and_gets_a_suggestion_if_one_is_close() {
    let cases = [
        ("opnat", r#"did you mean "openat"?"#),
        ("raed", r#"did you mean "read"?"#),
        ("MKDIR", r#"did you mean "mkdir"?"#),
        ("execv", r#"did you mean "execve"?"#),
        ("teleport", "keep it only if a later kernel has it"),
    ];
    for (name, fix) in cases {
        let rules = [rule("ALLOW", &format!("exit {name}")), rule("ALLOW", name)];
        let rendered = rendered(&[&spec("ERRNO", &rules)]);
        let expected = format!(
            "spec.syscalls[0].names[1]: {name:?} is not a known syscall up to Linux 7.2, and runtimes skip names they do not know; {fix}"
        );
        assert_eq!(rendered.warnings, [expected]);
        assert_eq!(rules_of(&rendered), rules);
    }
}

#[test]
fn the_names_of_every_architecture_are_known() {
    let names = "newfstatat fstatat64 _llseek mmap2 clock_gettime64 cacheflush set_tls breakpoint break riscv_hwprobe \
                 s390_runtime_instr swapcontext mseal file_setattr";
    assert_eq!(
        rendered(&[&spec("ERRNO", &[rule("ALLOW", names)])]).warnings,
        [""; 0]
    );
}

fn unknown_names(thousands: usize) -> Vec<Value> {
    let names = |rule| {
        (0..1000)
            .map(|name| format!("x{rule}_{name}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    (0..thousands)
        .map(|index| rule("ALLOW", &names(index)))
        .collect()
}

#[test]
fn a_flood_of_unknown_names_gives_ten_warnings_and_a_count() {
    let warnings = rendered(&[&spec("ERRNO", &unknown_names(20))]).warnings;
    assert_eq!(warnings[10..], ["and 19990 more"]);
    let refusal = error(&[&spec("ERRNO", &unknown_names(100))]);
    assert!(
        refusal.contains("at least 957 KiB, and the limit is 256 KiB"),
        "{refusal}"
    );
}

#[test]
fn an_error_number_of_zero_is_kept() {
    let rules = [
        with(rule("ERRNO", "chown"), "errnoRet", 0),
        with(rule("TRACE", "open"), "errnoRet", 0),
    ];
    let rendered = rendered(&[&spec("ALLOW", &rules)]);
    assert_eq!(rules_of(&rendered), rules);
    assert_eq!(
        rendered.warnings,
        [
            "spec.syscalls[0].errnoRet: with 0, a blocked call appears to succeed; remove the field to return EPERM"
        ]
    );
}

#[test]
fn an_error_number_on_an_action_without_one_is_left_out() {
    let mut app = spec(
        "LOG",
        &[
            with(rule("ALLOW", "read"), "errnoRet", 0),
            with(rule("KILL", "bpf"), "errnoRet", 1),
        ],
    );
    app.default_errno_ret = Some(38);
    let rendered = rendered(&[&app]);
    assert!(!rendered.content.contains("rrnoRet"));
    assert_eq!(
        rendered.warnings,
        [
            "spec.defaultErrnoRet: left out, because SCMP_ACT_LOG returns no error number; remove the field",
            "spec.syscalls[1].errnoRet: left out, because SCMP_ACT_KILL returns no error number; remove the field",
        ]
    );
}

#[test]
fn two_conditions_on_one_argument_are_pointed_out() {
    assert_eq!(
        rendered(&[&spec(
            "ERRNO",
            &[filtered("ALLOW", "socket", &[(0, 1), (0, 2)])]
        )])
        .warnings,
        [
            "spec.syscalls[0].args: an argument is tested twice, so runtimes apply the rule when any one condition \
          holds; test each argument once, and write alternatives as separate rules"
        ]
    );
}

#[test]
fn a_rule_that_an_unconditional_one_overrides_is_pointed_out() {
    let cases = [
        (
            [
                filtered("ALLOW", "socket", &[(0, 2)]),
                rule("ALLOW", "socket"),
            ],
            0,
            1,
        ),
        ([rule("ALLOW", "socket"), rule("KILL", "socket")], 1, 0),
        // The first is skipped, because it restates the default.
        ([rule("ERRNO", "socket"), rule("ALLOW", "socket")], 0, 1),
    ];
    for (rules, loser, winner) in cases {
        let expected = format!(
            "spec.syscalls[{loser}]: has no effect on \"socket\", because spec.syscalls[{winner}] gives every call of \
             it SCMP_ACT_ALLOW; remove the syscall from one of the two"
        );
        assert_eq!(rendered(&[&spec("ERRNO", &rules)]).warnings, [expected]);
    }
}

#[test]
fn restating_the_default_beside_a_filter_is_no_mistake() {
    let app = spec(
        "ERRNO",
        &[
            rule("ERRNO", "socket"),
            filtered("ALLOW", "socket", &[(0, 2)]),
        ],
    );
    assert_eq!(rendered(&[&app]).warnings, [""; 0]);
    assert_eq!(rendered(&[&app, &spec("ERRNO", &[])]).warnings, [""; 0]);
}

#[test]
fn a_base_keeps_its_warnings_to_itself() {
    let root = spec("ERRNO", &[rule("ALLOW", "read")]);
    let base = spec(
        "ERRNO",
        &[
            rule("KILL", "raed read"),
            filtered("ALLOW", "socket", &[(0, 1), (0, 2)]),
        ],
    );
    assert_eq!(rendered(&[&base, &root]).warnings.len(), 3);
    assert_eq!(
        rendered(&[&spec("ERRNO", &[]), &base, &root]).warnings,
        [""; 0]
    );
}
