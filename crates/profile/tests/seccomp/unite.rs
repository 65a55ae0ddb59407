//! The results and the warnings of `merge`.

use berth_api::seccomp::SeccompProfileSpec;
use berth_profile::{
    meaning::Written,
    seccomp::{diff, unite},
};
use serde_json::{Value, json};

use crate::{
    assert_mentions, blocking, compared, filtered, hardened,
    oracle::{self, AMD64},
    rendered, rule, setting, spec, spec_of, united, with,
};

fn rules(specs: &[&SeccompProfileSpec]) -> Value {
    united(specs).unwrap().spec["syscalls"].take()
}

/// F36: two deny lists were joined, so the result denied what either denies.
#[test]
fn deny_lists_keep_only_what_all_deny() {
    let denying = |names| spec("ALLOW", &[rule("ERRNO", names)]);
    let merged = united(&[&denying("mkdir bpf"), &denying("chmod bpf")]).unwrap();
    let expected = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule("ERRNO", "bpf")]});
    assert_eq!((merged.spec, merged.warnings.len()), (expected, 2));
    let lifted = [
        "\"a\": spec.syscalls: calls of mkdir that it denies",
        "calls of chmod that it denies",
    ];
    assert_mentions(&merged.warnings, &lifted);

    let family = |number| filtered("ERRNO", "socket", &[(0, number)]);
    let (one, other) = (
        spec("ALLOW", &[family(17), family(38)]),
        spec("ALLOW", &[family(38), family(40)]),
    );
    assert_eq!(rules(&[&one, &other]), json!([family(38)]));
    let raw = spec("ALLOW", &[filtered("ERRNO", "socket", &[(1, 3)])]);
    assert_eq!(
        rules(&[&spec("ALLOW", &[family(2)]), &raw]),
        json!([filtered("ERRNO", "socket", &[(0, 2), (1, 3)])])
    );
}

#[test]
fn an_allow_list_opens_what_a_deny_list_denies() {
    let allowing = spec(
        "ERRNO",
        &[
            rule("ALLOW", "mkdir"),
            filtered("ALLOW", "socket", &[(0, 2)]),
        ],
    );
    let merged = united(&[
        &allowing,
        &spec("ALLOW", &[rule("ERRNO", "mkdir bpf socket")]),
    ])
    .unwrap();
    let expected = [
        rule("ERRNO", "bpf"),
        compared("ERRNO", "socket", &[(0, "NE", 2)]),
    ];
    assert_eq!(merged.spec["syscalls"], json!(expected));
    assert_mentions(&merged.warnings, &["profile \"a\": spec.defaultAction"]);
}

#[test]
fn a_rule_without_args_wins_over_a_filter_and_filters_add_up() {
    let allowing = |args: &[_]| spec("ERRNO", &[filtered("ALLOW", "ioctl", args)]);
    assert_eq!(
        rules(&[&allowing(&[(1, 5)]), &allowing(&[])]),
        json!([rule("ALLOW", "ioctl")])
    );
    let huge = rules(&[&allowing(&[(1, 5)]), &allowing(&[(1, u64::MAX)])]);
    assert_eq!(huge[0]["args"][0]["value"], 5);
    assert_eq!(huge[1]["args"][0]["value"], "18446744073709551615");
}

/// F37: libseccomp's program for the joined rules allowed (0, 1), and other joined rules did not load.
#[test]
fn overlapping_filters_give_a_right_program_or_a_refusal() {
    let priority = |action, args: &[_]| compared(action, "getpriority", args);
    let widening = [
        vec![priority("ALLOW", &[(0, "EQ", 1)])],
        vec![priority("ALLOW", &[(0, "NE", 2), (1, "EQ", 2)])],
    ];
    let reordering = [
        vec![priority("ERRNO", &[(1, "EQ", 1)])],
        vec![
            priority("KILL", &[(0, "NE", 2)]),
            priority("ALLOW", &[(0, "NE", 1), (1, "EQ", 2)]),
        ],
    ];
    for pair in [widening, reordering] {
        let [one, other] = pair.map(|rules| spec("ERRNO", &rules));
        let merged = match united(&[&one, &other]) {
            Ok(merged) => spec_of(&merged),
            Err(error) => {
                assert_mentions(
                    &[error],
                    &["\"getpriority\"", "give it the same rules in each"],
                );
                continue;
            }
        };
        let files = [&one, &other, &merged].map(|spec| rendered(&[spec]).content);
        let programs = oracle::compile(files.iter().map(String::as_str));
        for args in (0..16).map(|both| [both / 4, both % 4, 0]) {
            let allows = |at: usize| programs[at].as_ref().unwrap().allows(AMD64, 140, args);
            assert_eq!(allows(2), allows(0) || allows(1), "{args:?}: {}", files[2]);
        }
    }
}

#[test]
fn a_profile_merged_with_itself_or_a_narrower_one_stays_the_same() {
    let wide = hardened(&["af-alg", "netfilter-netlink"]);
    for narrow in [
        &wide,
        &hardened(&["af-alg", "netfilter-netlink", "ptrace", "ipsec"]),
    ] {
        let merged = united(&[narrow, &wide]).unwrap();
        assert_eq!(
            merged.spec["block"],
            json!(["af-alg", "netfilter-netlink"]),
            "{:#?}",
            merged.warnings
        );
        let [was, is] = [&wide, &spec_of(&merged)].map(|spec| rendered(&[spec]).content);
        assert_eq!(diff(&was, &is), [""; 0]);
    }
}

#[test]
fn blocks_of_different_sockets_are_both_reopened() {
    let merged = united(&[
        &hardened(&["af-alg", "ipsec"]),
        &hardened(&["packet-sockets", "ipsec"]),
    ])
    .unwrap();
    assert_eq!(
        merged.spec["block"],
        json!(["ipsec"]),
        "{:#?}",
        merged.warnings
    );
    assert_mentions(
        &merged.warnings,
        &["allows af-alg", "allows packet-sockets"],
    );
}

/// F36: enforcement ended without a word.
#[test]
fn whatever_is_enforced_less_gets_a_warning() {
    let plain = spec("ERRNO", &[rule("ALLOW", "read fspick")]);
    let also = |more: Value| spec("ERRNO", &[rule("ALLOW", "read fspick"), more]);
    let cases = [
        (
            also(rule("KILL", "bpf")),
            "bpf that it has denied by killing the thread are denied with error 1",
        ),
        (
            setting(&plain, "defaultAction", "SCMP_ACT_KILL_PROCESS"),
            "any syscall without a rule",
        ),
        (
            spec("ERRNO", &[rule("LOG", "read")]),
            "read that it has allowed and logged are allowed",
        ),
        (blocking(&plain, &["read"]), "the result allows read"),
        (setting(&plain, "mode", "Audit"), "\"b\": spec.mode"),
        (setting(&plain, "state", "Disabled"), "\"b\": spec.state"),
        (also(rule("ALLOW", "faccessat2")), "so clone3, close_range"),
        (
            setting(&plain, "flags", json!(["SECCOMP_FILTER_FLAG_SPEC_ALLOW"])),
            "\"a\": spec.flags",
        ),
        (
            setting(&plain, "architectures", json!(["SCMP_ARCH_X86"])),
            "\"a\": spec.architectures",
        ),
    ];
    assert_eq!(
        united(&[&plain, &also(rule("ALLOW", "write"))])
            .unwrap()
            .warnings,
        [""; 0]
    );
    for (other, warning) in cases {
        assert_mentions(&united(&[&plain, &other]).unwrap().warnings, &[warning]);
    }
}

#[test]
fn enosys_stays_where_an_input_asks_for_it() {
    let absent = with(rule("ERRNO", "clone3"), "errnoRet", 38);
    let inputs = [
        spec("ERRNO", std::slice::from_ref(&absent)),
        spec("ERRNO", &[rule("ERRNO", "openat2")]),
    ];
    assert_eq!(
        rules(&[&inputs[0], &inputs[1]]),
        json!([rule("ERRNO", "openat2"), absent])
    );
}

#[test]
fn two_listeners_are_refused() {
    let listening = |path| {
        setting(
            &spec("ALLOW", &[rule("NOTIFY", "mount")]),
            "listenerPath",
            path,
        )
    };
    let error = united(&[&listening("/a"), &listening("/b")]).unwrap_err();
    assert!(
        error.starts_with("profile \"b\": spec.listenerPath"),
        "{error}"
    );
    assert_eq!(
        rules(&[&listening("/a"), &listening("/a")]),
        json!([rule("NOTIFY", "mount")])
    );
}

#[test]
fn the_filters_of_hundreds_of_profiles_add_up() {
    let one = |number: u64| {
        json!(spec(
            "ERRNO",
            &[filtered("ALLOW", "ioctl", &[(1, 7919 * number)])]
        ))
    };
    let specs: Vec<Value> = (0..500).map(one).collect();
    let written = |spec| Written {
        name: "one",
        spec,
        bases: Vec::new(),
    };
    let merged = unite("all", &specs.iter().map(written).collect::<Vec<_>>()).unwrap();
    assert_eq!(spec_of(&merged).syscalls.len(), 500);
}

#[test]
fn ranges_around_a_value_give_way_to_a_wider_inequality() {
    let family = |op, number| compared("ALLOW", "socket", &[(0, op, number)]);
    let ranges = spec(
        "ERRNO",
        &[family("LT", 38), family("EQ", 39), family("GT", 40)],
    );
    let wider = [family("NE", 40)];
    assert_eq!(rules(&[&ranges, &spec("ERRNO", &wider)]), json!(wider));
}
