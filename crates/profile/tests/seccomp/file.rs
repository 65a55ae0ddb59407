use berth_api::seccomp::{Architecture, SeccompProfileSpec};
use berth_profile::seccomp::MAX_FILE_BYTES;
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::{error, filtered, rendered, rule, rules_of, spec, with};

fn every_field() -> Value {
    json!({
        "state": "Enabled",
        "baseProfileName": "base",
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": 38,
        "architectures": ["SCMP_ARCH_X86_64", "SCMP_ARCH_NATIVE", "SCMP_ARCH_X86"],
        "listenerPath": "/var/run/security-profiles-operator/agent.sock",
        "listenerMetadata": "a\"b",
        "flags": ["SECCOMP_FILTER_FLAG_LOG"],
        "syscalls": [
            {"names": ["write", "read"], "action": "SCMP_ACT_ALLOW", "args": []},
            {"names": ["clone"], "action": "SCMP_ACT_ERRNO", "errnoRet": 13, "args": [
                {"index": 1, "value": "0xff", "valueTwo": 16, "op": "SCMP_CMP_MASKED_EQ"},
                {"index": 0, "op": "SCMP_CMP_NE"},
            ]},
        ],
    })
}

#[test]
fn every_field_is_written_in_a_fixed_order() {
    let rendered = rendered(&[&serde_json::from_value(every_field()).unwrap()]);
    let expected = concat!(
        r#"{"defaultAction":"SCMP_ACT_ERRNO","defaultErrnoRet":38,"#,
        r#""architectures":["SCMP_ARCH_X86_64","SCMP_ARCH_X86"],"#,
        r#""listenerPath":"/var/run/security-profiles-operator/agent.sock","listenerMetadata":"a\"b","#,
        r#""syscalls":[{"names":["write","read"],"action":"SCMP_ACT_ALLOW"},"#,
        r#"{"names":["clone"],"action":"SCMP_ACT_ERRNO","errnoRet":13,"args":["#,
        r#"{"index":1,"value":255,"valueTwo":16,"op":"SCMP_CMP_MASKED_EQ"},{"index":0,"value":0,"op":"SCMP_CMP_NE"}]}],"#,
        r#""flags":["SECCOMP_FILTER_FLAG_LOG"]}"#,
    );
    assert_eq!(rendered.content, expected);
    assert_eq!(rendered.warnings, [""; 0]);
}

#[test]
fn empty_lists_and_strings_are_left_out() {
    let mut app = spec("LOG", &[]);
    app.architectures = vec![Architecture::Native];
    app.listener_metadata = Some(String::new());
    assert_eq!(
        rendered(&[&app]).content,
        r#"{"defaultAction":"SCMP_ACT_LOG"}"#
    );
}

#[test]
fn without_a_base_the_rules_stay_as_written() {
    let rules = [
        rule("LOG", "write read"),
        filtered("ALLOW", "socket", &[(1, 1), (0, 2)]),
        rule("LOG", "read"),
    ];
    assert_eq!(rules_of(&rendered(&[&spec("ERRNO", &rules)])), rules);
}

#[test]
fn large_values_and_error_numbers_survive_a_merge_exactly() {
    let arg = |value: Value| json!([{"index": 1, "value": value, "op": "SCMP_CMP_EQ"}]);
    let mut base = spec(
        "ERRNO",
        &[
            with(rule("ERRNO", "clone3"), "errnoRet", 38),
            with(
                rule("ALLOW", "ioctl"),
                "args",
                arg(json!((1_u64 << 53) + 1)),
            ),
            with(
                rule("ALLOW", "ioctl"),
                "args",
                arg(json!("9223372036854775809")),
            ),
        ],
    );
    base.default_errno_ret = Some(22);
    let mask = json!([{"index": 0, "value": "0xffffffffffffffff", "valueTwo": "18446744073709551614", "op": "SCMP_CMP_MASKED_EQ"}]);
    let mut app = spec("ERRNO", &[with(rule("ALLOW", "personality"), "args", mask)]);
    app.default_errno_ret = Some(13);

    let expected = concat!(
        r#"{"defaultAction":"SCMP_ACT_ERRNO","defaultErrnoRet":13,"syscalls":["#,
        r#"{"names":["clone3"],"action":"SCMP_ACT_ERRNO","errnoRet":38},"#,
        r#"{"names":["personality"],"action":"SCMP_ACT_ALLOW","args":[{"index":0,"value":18446744073709551615,"#,
        r#""valueTwo":18446744073709551614,"op":"SCMP_CMP_MASKED_EQ"}]},"#,
        r#"{"names":["ioctl"],"action":"SCMP_ACT_ALLOW","args":[{"index":1,"value":9007199254740993,"op":"SCMP_CMP_EQ"}]},"#,
        r#"{"names":["ioctl"],"action":"SCMP_ACT_ALLOW","args":[{"index":1,"value":9223372036854775809,"op":"SCMP_CMP_EQ"}]}]}"#,
    );
    assert_eq!(rendered(&[&app, &base]).content, expected);
}

/// JSON text in which the keys of every object come in a random order.
fn shuffled(value: &Value, runner: &mut TestRunner) -> String {
    match value {
        Value::Array(items) => {
            format!(
                "[{}]",
                items
                    .iter()
                    .map(|item| shuffled(item, runner))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        }
        Value::Object(object) => {
            let fields: Vec<_> = object
                .iter()
                .map(|(key, value)| format!("{key:?}:{}", shuffled(value, runner)))
                .collect();
            format!(
                "{{{}}}",
                Just(fields)
                    .prop_shuffle()
                    .new_tree(runner)
                    .unwrap()
                    .current()
                    .join(",")
            )
        }
        _ => value.to_string(),
    }
}

#[test]
fn the_order_of_keys_never_changes_the_bytes() {
    let base = spec(
        "ERRNO",
        &[
            rule("ALLOW", "exit close"),
            filtered("LOG", "socket", &[(0, 2)]),
        ],
    );
    let render = |text: &str| {
        let app: SeccompProfileSpec = serde_json::from_str(text).unwrap();
        (rendered(&[&app]), rendered(&[&app, &base]))
    };
    let first = render(&every_field().to_string());
    let mut runner = TestRunner::deterministic();
    for _ in 0..100 {
        assert_eq!(render(&shuffled(&every_field(), &mut runner)), first);
    }
}

#[test]
fn a_file_may_fill_the_limit_but_not_pass_it() {
    let padded = |length| spec("ERRNO", &[rule("ALLOW", &"a".repeat(length))]);
    let room = MAX_FILE_BYTES - rendered(&[&padded(1)]).content.len() + 1;
    assert_eq!(rendered(&[&padded(room)]).content.len(), MAX_FILE_BYTES);

    let message = r#"profile "app": spec.syscalls: the file would have at least 257 KiB, and the limit is 256 KiB; remove rules, or join those with the same action"#;
    assert_eq!(error(&[&padded(room + 1)]), message);
    assert_eq!(
        error(&[&padded(room), &spec("ERRNO", &[rule("ALLOW", "read")])]),
        message
    );
    assert!(error(&[&padded(300 * 1024)]).contains("at least 301 KiB"));
}
