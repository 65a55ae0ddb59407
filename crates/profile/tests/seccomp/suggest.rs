//! The changes and the warnings of `suggest`.

use berth_profile::{meaning::Changed, seccomp::RUNTIME_DEFAULT};
use serde_json::{Value, json};

use crate::{assert_mentions, compared, filtered, rule, suggested, with};

fn allow_list(rules: &[Value]) -> Value {
    json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules})
}

fn without_namespaces() -> Value {
    allow_list(&[
        rule("ALLOW", "read"),
        compared("ALLOW", "clone", &[(0, "MASKED_EQ", 0x7e02_0000)]),
        with(rule("ERRNO", "clone3"), "errnoRet", 38),
    ])
}

fn suggest(spec: &Value, calls: &[&str]) -> Changed {
    suggested(spec, None, calls).unwrap()
}

#[test]
fn a_plain_denial_adds_one_name_and_no_warning() {
    let changed = suggest(
        &allow_list(&[rule("ALLOW", "chdir statx"), rule("KILL", "mkdir bpf")]),
        &["mkdir"],
    );
    assert_eq!(
        changed.spec,
        allow_list(&[rule("ALLOW", "chdir mkdir statx"), rule("KILL", "bpf")])
    );
    assert_eq!(changed.warnings, [""; 0]);

    let denying =
        |names| json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule("ERRNO", names)]});
    assert_eq!(
        suggest(&denying("mkdir bpf"), &["mkdir"]).spec,
        denying("bpf")
    );
    assert_mentions(
        &suggest(&denying("bpf"), &["mkdir"]).warnings,
        &["already allows mkdir"],
    );
}

#[test]
fn a_32_bit_call_adds_its_name_and_its_architecture() {
    let spec = json!({"defaultAction": "SCMP_ACT_ERRNO", "mode": "Audit"});
    let Changed {
        spec: new,
        warnings,
    } = suggest(&spec, &["fsync", "x86/mmap2"]);
    assert_eq!(new["syscalls"], json!([rule("ALLOW", "fsync mmap2")]));
    assert_eq!(new["architectures"], json!(["SCMP_ARCH_X86"]));
    assert_eq!(new["mode"], spec["mode"]);
    assert_mentions(
        &warnings,
        &["with SCMP_ARCH_X86, programs for it may make every call"],
    );
}

#[test]
fn a_call_that_lacks_only_its_architecture_keeps_its_filter() {
    let changed = suggest(&without_namespaces(), &["x86/clone"]);
    assert_eq!(
        changed.spec,
        with(
            without_namespaces(),
            "architectures",
            json!(["SCMP_ARCH_X86"])
        )
    );
}

#[test]
fn a_profile_on_the_builtin_base_keeps_what_it_inherits() {
    let direct = json!({"baseProfileName": RUNTIME_DEFAULT});
    let indirect = json!({"baseProfileName": "base", "defaultAction": "SCMP_ACT_ERRNO"});
    for (spec, base) in [(&direct, None), (&indirect, Some(&direct))] {
        let changed = suggested(spec, base, &["x86/keyctl"]).unwrap();
        assert_eq!(
            changed.spec,
            with(spec.clone(), "syscalls", json!([rule("ALLOW", "keyctl")]))
        );
        assert_eq!(
            changed.warnings,
            ["only a 32-bit program was denied keyctl, but a rule holds for 64-bit programs too"]
        );
    }
}

#[test]
fn a_call_that_would_stay_denied_gets_a_warning_and_no_rule() {
    let own = filtered("ALLOW", "personality", &[(0, 4)]);
    let spec = json!({"baseProfileName": RUNTIME_DEFAULT, "block": ["chroot", "keyring"], "syscalls": [own]});
    let changed = suggest(
        &spec,
        &["x86/chroot", "keyctl", "personality", "other syscall 999"],
    );
    assert_eq!(changed.spec, spec);
    assert_mentions(
        &changed.warnings,
        &[
            "chroot stays denied until you remove it from spec.block",
            "keyctl stays denied until you remove keyring",
            "personality stays denied for the arguments that a base's filter denies",
            "no field for other syscall 999",
        ],
    );
}

#[test]
fn a_denial_by_a_base_is_overruled_under_any_default() {
    let base = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule("ERRNO", "mkdir")]});
    let child = json!({"defaultAction": "SCMP_ACT_ALLOW", "baseProfileName": "base"});
    let changed = suggested(&child, Some(&base), &["mkdir"]).unwrap();
    assert_eq!(changed.spec["syscalls"], json!([rule("ALLOW", "mkdir")]));
}

/// F38: clone3 was allowed, and the filter of clone cancelled, with no warning.
#[test]
fn all_else_that_is_opened_gets_a_warning() {
    let spec = with(
        without_namespaces(),
        "architectures",
        json!(["SCMP_ARCH_X86"]),
    );
    for (call, warning) in [
        ("clone", "the filter on clone is cancelled"),
        ("clone3", "clone3 can do the work of clone,"),
        ("x86/socketcall", "socketcall can do the work of accept,"),
        (
            "io_uring_setup",
            "io_uring_setup can do the work of accept,",
        ),
        (
            "faccessat2",
            "so close_range, openat2 and pidfd_getfd on amd64",
        ),
    ] {
        assert_mentions(&suggest(&spec, &[call]).warnings, &[warning]);
    }
    let read_only = allow_list(&[compared("ALLOW", "openat", &[(2, "MASKED_EQ", 3)])]);
    assert_mentions(
        &suggest(&read_only, &["openat2"]).warnings,
        &["the work of openat,"],
    );

    let child = json!({"defaultAction": "SCMP_ACT_ERRNO", "baseProfileName": "base"});
    let changed = suggested(&child, Some(&spec), &["clone"]).unwrap();
    assert_eq!(changed.spec, child);
    assert_mentions(&changed.warnings, &["clone stays denied"]);
}
