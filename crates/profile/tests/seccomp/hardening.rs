//! The built-in base and `spec.block`.

use berth_api::{Kind, seccomp::SeccompProfileSpec};
use berth_profile::{
    Spec,
    seccomp::{AllowList, Call, Filter, NAMED_RULES, RUNTIME_DEFAULT, runtime_default},
};
use serde_json::{Value, json};

use crate::{
    blocking, error, filter_of, filtered, hardened, render_under, rendered, rule, rules_of, spec,
    with,
};

fn allows(chain: &[&SeccompProfileSpec], name: &str) -> bool {
    filter_of(chain).allows(&Call::parse(name).unwrap())
}

fn absent(names: &str) -> Value {
    with(rule("ERRNO", names), "errnoRet", 38)
}

#[test]
fn the_builtin_base_alone_gives_the_runtimes_default() {
    let child = hardened(&[]);
    assert_eq!(filter_of(&[&child]), Filter::of_runtime_default(&[]));
    assert_eq!(rendered(&[&child]).warnings, [""; 0]);
    assert_eq!(rendered(&[runtime_default()]).warnings, [""; 0]);
    assert_eq!(Spec::Seccomp(child).parents().1, [""; 0]);
}

#[test]
fn only_a_profile_over_the_builtin_may_leave_out_its_default_action() {
    let read = |base| Spec::read(Kind::Seccomp, &json!({"baseProfileName": base}));
    assert_eq!(read(RUNTIME_DEFAULT).unwrap(), Spec::Seccomp(hardened(&[])));
    let error = read("other").unwrap_err().to_string();
    assert!(error.contains("defaultAction"), "{error}");
}

#[test]
fn the_builtins_architectures_reach_a_grandchild_unless_it_lists_its_own() {
    let architectures = |child: &SeccompProfileSpec| {
        let file = rendered(&[child, &hardened(&[])]).content;
        serde_json::from_str::<SeccompProfileSpec>(&file)
            .unwrap()
            .architectures
    };
    let mut child = spec("ERRNO", &[]);
    assert_eq!(architectures(&child), runtime_default().architectures);
    child.architectures = vec!["SCMP_ARCH_X86_64".parse().unwrap()];
    assert_eq!(architectures(&child), child.architectures);
}

#[test]
fn a_default_action_that_undoes_the_builtin_is_refused_or_warned_of() {
    let base = hardened(&[]);
    for default in ["ALLOW", "TRACE"] {
        let message = error(&[&spec(default, &[]), &base]);
        assert!(message.starts_with("profile \"app\": spec.defaultAction: "));
        assert!(message.contains("use SCMP_ACT_ERRNO"), "{message}");
    }
    let warnings = rendered(&[&spec("LOG", &[]), &base]).warnings;
    assert!(warnings[0].starts_with("spec.defaultAction: SCMP_ACT_LOG lets through"));
}

#[test]
fn an_unknown_builtin_is_named_with_the_fix() {
    let mut typo = hardened(&[]);
    typo.base_profile_name = Some("builtin://default".into());
    assert_eq!(
        error(&[&spec("ERRNO", &[]), &typo]),
        "profile \"base\": spec.baseProfileName: there is no built-in profile \"builtin://default\"; use \
         builtin://runtime-default"
    );
}

#[test]
fn an_unknown_block_is_named_with_its_field_and_a_near_name() {
    for (typo, near) in [
        ("AF_ALG", "af-alg"),
        ("io_uring", "io-uring"),
        ("user-namespace", "user-namespaces"),
        ("mkdri", "mkdir"),
    ] {
        let message = error(&[&hardened(&["bpf", typo])]);
        let start = format!("profile \"app\": spec.block[1]: {typo:?} is neither");
        assert!(message.starts_with(&start), "{message}");
        assert!(message.contains(&format!("mean {near:?}?")), "{message}");
        assert!(message.contains("af-alg, bpf, "), "{message}");
    }
    assert!(Call::parse(&"x".repeat(1 << 20)).unwrap_err().len() < 500);
}

#[test]
fn every_named_rule_is_closed_in_any_profile_and_closes_no_other() {
    let mut open = spec("ALLOW", &[]);
    open.architectures = runtime_default().architectures.clone();
    let logged = SeccompProfileSpec {
        syscalls: spec("LOG", &[rule("ALLOW", "socket clone socketcall bpf")]).syscalls,
        default_action: "SCMP_ACT_LOG".parse().unwrap(),
        ..open.clone()
    };
    for rule in NAMED_RULES {
        assert!(!allows(&[&hardened(&[rule.name])], rule.name));
        for before in [&open, &logged] {
            let after = filter_of(&[&blocking(before, &[rule.name])]);
            assert_eq!(after.exceeds(&filter_of(&[before])), None);
            for other in NAMED_RULES.iter().filter(|other| other.name != "io-uring") {
                let is_allowed = after.allows(&Call::parse(other.name).unwrap());
                let names = (rule.name, other.name);
                assert_eq!(is_allowed, rule.name != other.name, "{names:?}");
            }
        }
    }
}

#[test]
fn a_blocked_syscall_takes_its_twins_and_side_ways_with_it() {
    let rules = |name| rules_of(&rendered(&[&blocking(&spec("ALLOW", &[]), &[name])]));
    assert_eq!(rules("chown"), [rule("ERRNO", "chown chown32")]);
    assert_eq!(rules("getdents64"), [rule("ERRNO", "getdents64")]);
    assert_eq!(rules("getdents"), [rule("ERRNO", "getdents readdir")]);
    assert_eq!(rules("clone"), [rule("ERRNO", "clone"), absent("clone3")]);
    assert_eq!(
        rules("semtimedop"),
        [rule("ERRNO", "semtimedop semtimedop_time64"), absent("ipc")]
    );
    let ring = "io_uring_enter io_uring_register io_uring_setup listen";
    assert_eq!(rules("listen"), [rule("ERRNO", ring), absent("socketcall")]);
}

#[test]
fn a_multiplexer_is_closed_by_a_rule_that_differs_from_the_default() {
    let mut enosys = blocking(&spec("ERRNO", &[rule("ALLOW", "socket")]), &["af-alg"]);
    enosys.default_errno_ret = Some(38);
    assert_eq!(
        rules_of(&rendered(&[&enosys]))[0],
        rule("ERRNO", "socketcall")
    );
}

#[test]
fn a_block_keeps_a_denial_that_the_profile_has_already() {
    let killing = spec("ALLOW", &[rule("KILL_PROCESS", "bpf")]);
    assert_eq!(
        rules_of(&rendered(&[&blocking(&killing, &["bpf"])])),
        [rule("KILL_PROCESS", "bpf")]
    );
}

#[test]
fn a_bases_block_holds_for_its_children_and_they_are_told() {
    let (child, base) = (
        spec("ERRNO", &[rule("ALLOW", "unshare keyctl")]),
        hardened(&["keyring", "user-namespaces"]),
    );
    assert!(allows(&[&child, &base], "unshare"));
    assert!(!allows(&[&child, &base], "user-namespaces"));
    assert!(!allows(&[&child, &base], "keyctl"));
    assert_eq!(
        rendered(&[&child, &base]).warnings,
        [
            "spec.syscalls[0]: has no effect on \"keyctl\", because a base blocks it; remove the syscall, or use another base"
        ]
    );
}

#[test]
fn a_rule_that_denies_what_the_builtin_allows_is_pointed_to_block() {
    let mut child = hardened(&[]);
    child.syscalls = spec("ERRNO", &[rule("ERRNO", "ptrace")]).syscalls;
    assert!(rendered(&[&child]).warnings[0].ends_with("name it in spec.block"));
}

#[test]
fn a_block_that_runtimes_could_not_load_is_refused() {
    let rules: Vec<Value> = (0..60)
        .map(|kind| filtered("ALLOW", "socket", &[(1, kind)]))
        .collect();
    let message = error(&[&blocking(&spec("ERRNO", &rules), &["af-alg"])]);
    assert!(message.contains("].args: spec.block cannot"), "{message}");

    let range = |index| json!({"index": index, "op": "SCMP_CMP_GT", "value": 2});
    let ranges = with(rule("ALLOW", "socket"), "args", json!([range(1), range(2)]));
    let message = error(&[&blocking(&spec("ERRNO", &[ranges]), &["af-alg"])]);
    assert!(message.contains("[0].args: spec.block cannot"), "{message}");
}

#[test]
fn the_allow_list_judges_what_remains_after_the_block() {
    let allow = AllowList {
        syscalls: ["read".into()].into(),
        ..AllowList::default()
    };
    let both = spec("ERRNO", &[rule("ALLOW", "read bpf")]);
    assert!(render_under(&[&both], &allow).is_err());
    assert!(render_under(&[&blocking(&both, &["bpf"])], &allow).is_ok());
}

#[test]
fn the_page_and_the_schema_list_the_named_rules() {
    let page = include_str!("../../../../docs/hardening.md");
    for rule in NAMED_RULES {
        let start = format!("| `{}` |", rule.name);
        let row = page.lines().find(|line| line.starts_with(&start));
        assert!(row.is_some_and(|row| row.contains(rule.reason)), "{start}");
    }
    let names: Vec<&str> = NAMED_RULES.iter().map(|rule| rule.name).collect();
    let (last, others) = names.split_last().unwrap();
    let schemas = serde_json::to_string(&berth_api::crds()).unwrap();
    let sentence = format!("The named rules are {} and {last}.", others.join(", "));
    assert!(schemas.replace("\\n", " ").contains(&sentence));
}
