//! What a file is said to allow, by itself and against a ceiling.

use berth_api::seccomp::{Architecture, Flag, SeccompProfileSpec};
use berth_profile::seccomp::{Call, Filter, NAMED_RULES};
use serde_json::{Value, json};

use crate::{filter_of, filtered, hardened, rule, spec, with};

fn allows(filter: &Filter, name: &str) -> bool {
    filter.allows(&Call::parse(name).unwrap())
}

fn with_x86(mut spec: SeccompProfileSpec) -> SeccompProfileSpec {
    spec.architectures = vec![Architecture::X86];
    spec
}

fn comparing(action: &str, name: &str, op: &str, value: u64) -> Value {
    let arg = json!({"index": 0, "op": format!("SCMP_CMP_{op}"), "value": value});
    with(rule(action, name), "args", json!([arg]))
}

#[test]
fn the_runtimes_default_follows_the_capabilities() {
    let open = |added: &[&str]| {
        let filter = Filter::of_runtime_default(added);
        let names = NAMED_RULES.iter().map(|rule| rule.name);
        let open = names.filter(|name| allows(&filter, name));
        open.collect::<Vec<_>>().join(" ")
    };
    // It denies vsock by a plain comparison, which upper bits and socketcall get past.
    assert_eq!(
        open(&[]),
        "af-alg ipsec netfilter-netlink packet-sockets ptrace rare-sockets vsock"
    );
    assert_eq!(open(&["NET_ADMIN"]), open(&[]));
    assert!(open(&["CAP_BPF"]).contains("bpf"));
    assert!(open(&["sys_admin"]).contains("user-namespaces"));
    assert!(open(&["ALL"]).contains("kernel-modules"));
    assert!(!open(&["ALL"]).contains("keyring"));
    assert!(!allows(&Filter::of_runtime_default(&[]), "clone3"));
    assert!(allows(&Filter::of_runtime_default(&["ALL"]), "clone3"));
}

#[test]
fn a_call_is_allowed_while_any_way_to_it_is_open() {
    let sockets = |rules: &[Value]| spec("ERRNO", rules);
    let inet = sockets(&[filtered("ALLOW", "socket", &[(0, 2)])]);
    assert!(!allows(&filter_of(&[&inet]), "af-alg"));
    for (way, profile) in [
        ("socketcall", with_x86(inet.clone())),
        (
            "upper bits",
            sockets(&[comparing("ALLOW", "socket", "NE", 38)]),
        ),
        ("socketpair", sockets(&[rule("ALLOW", "socketpair")])),
        ("a ring", sockets(&[rule("ALLOW", "io_uring_setup")])),
        ("a log", sockets(&[rule("LOG", "socket")])),
        ("a tracer", sockets(&[rule("TRACE", "socket")])),
    ] {
        assert!(allows(&filter_of(&[&profile]), "af-alg"), "{way}");
    }
    assert!(allows(&filter_of(&[&inet]), "packet-sockets"));

    let no_chown = spec("ALLOW", &[rule("ERRNO", "chown")]);
    assert!(!allows(&filter_of(&[&no_chown]), "chown"));
    assert!(allows(&filter_of(&[&with_x86(no_chown)]), "chown"));
}

/// libseccomp 2.5.4 and 2.6.1 both let `socket(AF_INET, SOCK_PACKET, 0)` through on x32 here, with the first rule.
#[test]
fn a_denial_that_libseccomp_may_miss_does_not_count() {
    let bits = |index, mask: u32, bits| json!({"index": index, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": bits});
    let denial = |names, args| with(rule("ERRNO", names), "args", args);
    let unrelated = json!([
        {"index": 0, "op": "SCMP_CMP_NE", "value": 12},
        {"index": 1, "op": "SCMP_CMP_LE", "value": 2},
    ]);
    let old_spelling = json!([bits(0, u32::MAX, 2), bits(1, 0xf, 10)]);
    let rules = [
        denial("socket", unrelated),
        denial("socket socketpair", old_spelling),
        denial("socket socketpair", json!([bits(0, u32::MAX, 17)])),
        rule("ERRNO", "io_uring_setup io_uring_enter io_uring_register"),
    ];
    let is_allowed = |rules| allows(&filter_of(&[&spec("ALLOW", rules)]), "packet-sockets");
    assert!(is_allowed(&rules));
    assert!(!is_allowed(&rules[1..]));
}

#[test]
fn a_rule_that_libseccomp_overrides_denies_nothing() {
    for (rules, denies_nothing) in [
        (vec![], true),
        (vec![rule("LOG", "bpf"), rule("ERRNO", "bpf")], true),
        (
            vec![
                comparing("LOG", "bpf", "MASKED_EQ", 0),
                rule("ERRNO", "bpf"),
            ],
            true,
        ),
        (vec![rule("ERRNO", "bfp")], true),
        (vec![filtered("ERRNO", "bpf", &[(0, 5)])], false),
    ] {
        let filter = filter_of(&[&spec("ALLOW", &rules)]);
        assert_eq!(filter.denies_nothing(), denies_nothing, "{rules:?}");
        assert!(allows(&filter, "bpf"));
    }
    assert!(!filter_of(&[&spec("ERRNO", &[])]).denies_nothing());
}

#[test]
fn only_a_rendered_file_can_be_read() {
    assert!(Filter::read("profile x {}").is_err());
    let unrendered = serde_json::to_string(&hardened(&["bpf"])).unwrap();
    assert!(Filter::read(&unrendered).is_err());
}

#[test]
fn the_builtin_with_any_block_stays_within_the_builtin() {
    let ceiling = Filter::of_runtime_default(&[]);
    let mut names: Vec<&str> = NAMED_RULES.iter().map(|rule| rule.name).collect();
    names.extend(["clone", "connect", "shmget", "socketcall"]);
    let all = filter_of(&[&hardened(&names[..NAMED_RULES.len()])]);
    assert_eq!(all.exceeds(&ceiling), None);
    for name in &names {
        let one = filter_of(&[&hardened(&[name])]);
        assert_eq!(one.exceeds(&ceiling), None, "{name}");
        let takes_something = allows(&ceiling, name);
        assert!(
            !takes_something || ceiling.exceeds(&one).is_some(),
            "{name}"
        );
    }
    for name in &names[..NAMED_RULES.len()] {
        assert_eq!(all.exceeds(&filter_of(&[&hardened(&[name])])), None);
    }
}

#[test]
fn what_exceeds_a_ceiling_is_named_with_its_field() {
    let allowing = |rule: Value| spec("ERRNO", &[rule]);
    let edited = |edit: fn(&mut SeccompProfileSpec)| {
        let mut spec = spec("ERRNO", &[]);
        edit(&mut spec);
        spec
    };
    let ceiling = Filter::of_runtime_default(&[]);
    for (profile, words) in [
        (spec("LOG", &[]), "spec.defaultAction: SCMP_ACT_LOG"),
        (allowing(rule("TRACE", "bpf")), "allows \"bpf\""),
        (allowing(rule("LOG", "newer")), "allows \"newer\""),
        (
            allowing(rule("ALLOW", "socket")),
            "\"socket\" when argument 0 is 0x28",
        ),
        (
            with_x86(allowing(filtered(
                "ALLOW",
                "socket",
                &[(0, 1 << 32 | 0x28)],
            ))),
            "\"socket\" to 32-bit programs",
        ),
        // runc reads two tests of one argument as alternatives.
        (
            allowing(filtered("ALLOW", "personality", &[(0, 8), (0, 9)])),
            "argument 0 is 0x9",
        ),
        (
            edited(|spec| spec.architectures = vec![Architecture::Ppc64Le]),
            "spec.architectures",
        ),
        (
            edited(|spec| spec.listener_path = Some("/run/a".into())),
            "spec.listenerPath",
        ),
        (
            edited(|spec| spec.flags = vec![Flag::SpecAllow]),
            "spec.flags",
        ),
    ] {
        let filter = filter_of(&[&profile]);
        let message = filter.exceeds(&ceiling).unwrap_or_default();
        assert!(message.contains(words), "{words}: {message}");
        assert_eq!(filter.exceeds(&filter), None);
    }
    let narrower = spec(
        "KILL",
        &[rule("LOG", "read"), comparing("ALLOW", "socket", "LT", 17)],
    );
    assert_eq!(filter_of(&[&narrower]).exceeds(&ceiling), None);
}

#[test]
fn a_socket_rule_exceeds_a_ceiling_that_has_closed_socketcall() {
    let ceiling = filter_of(&[&hardened(&["af-alg"])]);
    let inet = spec("ERRNO", &[filtered("ALLOW", "socket", &[(0, 2)])]);
    assert_eq!(filter_of(&[&inet]).exceeds(&ceiling), None);
    let message = filter_of(&[&with_x86(inet)]).exceeds(&ceiling).unwrap();
    assert!(message.ends_with("add \"socketcall\" to spec.block"));
}

#[test]
fn a_ceiling_that_traces_a_call_does_not_permit_allowing_it() {
    let filter = |action| filter_of(&[&spec("ERRNO", &[rule(action, "bpf")])]);
    assert!(filter("ALLOW").exceeds(&filter("TRACE")).is_some());
    assert_eq!(filter("TRACE").exceeds(&filter("ALLOW")), None);
}

#[test]
fn filters_too_intricate_to_compare_exceed() {
    let unequal = |index| json!({"index": index, "op": "SCMP_CMP_NE", "value": 7});
    let tests = |count| (0..count).map(unequal).collect::<Value>();
    let filter = |count| {
        let rule = with(rule("ALLOW", "ioctl"), "args", tests(count));
        filter_of(&[&spec("ERRNO", &[rule])])
    };
    assert_eq!(filter(2).exceeds(&filter(1)), None);
    let message = filter(6).exceeds(&filter(5)).unwrap();
    assert!(message.contains("too intricate"), "{message}");
}
