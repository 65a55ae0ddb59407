//! Seccomp JSON is read as Docker, containerd, Podman and CRI-O read it.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

use berth_profile::{
    import::{self, Imported, Target},
    seccomp::{Convention, Machine},
};
use serde_json::{Value, json};

fn target(architecture: &str) -> Target {
    Target {
        architecture: architecture.into(),
        capabilities: ["CHOWN".into()].into(),
    }
}

fn read(file: &Value) -> Result<Imported, String> {
    import::seccomp(file, "a", &target("amd64"))
}

fn spec(file: &Value) -> Value {
    read(file).unwrap().object["spec"].take()
}

/// A file with one rule for `mkdir`, which has these fields too.
fn with(fields: &Value) -> Value {
    let mut rule = json!({"names": ["mkdir"], "action": "SCMP_ACT_ERRNO"});
    rule.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
}

/// F42: keys in another case were refused.
#[test]
fn a_key_may_have_any_case() {
    let file = json!({
        "DefaultAction": "SCMP_ACT_ALLOW",
        "ARCHMAP": [{"Architecture": "SCMP_ARCH_X86_64", "subarchitectures": ["SCMP_ARCH_X86"]}],
        "Syscalls": [
            {"Name": "mount", "Action": "SCMP_ACT_LOG", "Includes": {"Caps": ["CAP_SYS_ADMIN"]}},
            {"Names": ["clone"], "Action": "SCMP_ACT_ERRNO", "ErrnoRet": 13,
             "Args": [{"Index": 1, "Value": 6, "ValueTwo": 2, "Op": "SCMP_CMP_MASKED_EQ"}]},
        ],
    });
    let expected = json!({
        "defaultAction": "SCMP_ACT_ALLOW",
        "architectures": ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"],
        "syscalls": [{"names": ["clone"], "action": "SCMP_ACT_ERRNO", "errnoRet": 13,
                      "args": [{"index": 1, "value": 6, "valueTwo": 2, "op": "SCMP_CMP_MASKED_EQ"}]}],
    });
    assert_eq!(spec(&file), expected);
    assert_eq!(import::kept_rules(&file, &target("amd64")), [1]);
}

/// F42: a key such as `_comment` was refused.
#[test]
fn comments_nulls_and_empty_values_change_nothing() {
    let plain = with(&json!({}));
    for fields in [
        json!({"_comment": ["a", "b"], "Comment": "c", "comment2": 1, "//": "", "#why": "", "_ticket": 7}),
        json!({"name": "", "args": null, "errno": "", "errnoRet": null, "includes": null, "excludes": {}}),
        json!({"includes": {"caps": null, "arches": [], "$comment": ""}, "excludes": {"minKernel": ""}}),
        json!({"Action": "SCMP_ACT_ERRNO"}),
    ] {
        assert_eq!(spec(&with(&fields)), spec(&plain), "{fields}");
    }
    let mut file = plain.clone();
    for key in [
        "$schema",
        "description",
        "flags",
        "architectures",
        "archMap",
        "defaultErrno",
    ] {
        file[key] = Value::Null;
    }
    let rules = file["syscalls"].as_array_mut().unwrap();
    rules.push(json!({"names": null, "action": "SCMP_ACT_ALLOW"}));
    assert_eq!(spec(&file), spec(&plain));
}

/// F42: only five errors were known by name.
#[test]
fn an_error_may_have_any_name_or_be_digits() {
    let number = |name: &str, architecture: &str| {
        let mut file = with(&json!({"errno": name}));
        file["defaultErrno"] = name.into();
        let object = import::seccomp(&file, "a", &target(architecture))
            .unwrap()
            .object;
        assert_eq!(
            object["spec"]["defaultErrnoRet"],
            object["spec"]["syscalls"][0]["errnoRet"]
        );
        object["spec"]["defaultErrnoRet"].clone()
    };
    for (name, expected) in [
        ("EPERM", 1),
        ("E2BIG", 7),
        ("EAGAIN", 11),
        ("EWOULDBLOCK", 11),
        ("EDEADLOCK", 35),
        ("ENOTSUP", 95),
        ("EAFNOSUPPORT", 97),
        ("EHWPOISON", 133),
        ("38", 38),
    ] {
        assert_eq!(number(name, "amd64"), expected, "{name}");
    }
    assert_eq!(number("EDEADLOCK", "ppc64le"), 58);

    let both = read(&with(&json!({"errno": "ENOSYS", "errnoRet": 1}))).unwrap();
    assert_eq!(both.object["spec"]["syscalls"][0]["errnoRet"], 38);
    assert!(both.notes[0].contains("Docker would return the number 1"));
}

#[test]
fn a_condition_matches_only_as_the_loaders_spell_it() {
    for (fields, applies, note) in [
        (
            json!({"includes": {"caps": ["CAP_CHOWN"]}}),
            true,
            "see --caps",
        ),
        (
            json!({"includes": {"caps": ["CAP_CHOWN", "CAP_BPF"]}}),
            false,
            "see --caps",
        ),
        (
            json!({"excludes": {"caps": ["CAP_CHOWN", "CAP_BPF"]}}),
            false,
            "see --caps",
        ),
        (
            json!({"includes": {"caps": ["CHOWN"]}}),
            false,
            "matches no container",
        ),
        (
            json!({"excludes": {"caps": ["CHOWN"]}}),
            true,
            "matches no container",
        ),
        (
            json!({"includes": {"arches": ["x32", "amd64"]}}),
            true,
            "see --arch",
        ),
        (
            json!({"includes": {"arches": ["x86_64"]}}),
            false,
            "matches no machine",
        ),
        (json!({"includes": {"minKernel": "4.8"}}), true, "Linux 4.8"),
        (
            json!({"excludes": {"minKernel": "4.8"}}),
            false,
            "Linux 4.8",
        ),
    ] {
        let Imported { object, notes, .. } = read(&with(&fields)).unwrap();
        assert_eq!(object["spec"]["syscalls"].is_array(), applies, "{fields}");
        assert!(notes.concat().contains(note), "{fields}: {notes:?}");
    }
}

#[test]
fn a_name_with_stray_characters_is_kept_and_noted() {
    let Imported { object, notes, .. } = read(&with(&json!({"names": ["mkdir "]}))).unwrap();
    assert_eq!(object["spec"]["syscalls"][0]["names"], json!(["mkdir "]));
    assert!(notes[0].contains("runtimes skip it"), "{notes:?}");
}

#[test]
fn only_the_first_entry_for_the_machine_gives_its_architectures() {
    let entry = |own: &str, others: Value| json!({"architecture": own, "subArchitectures": others});
    let file = json!({"defaultAction": "SCMP_ACT_LOG", "archMap": [
        entry("SCMP_ARCH_LOONGARCH64", Value::Null),
        entry("SCMP_ARCH_X86_64", json!(["SCMP_ARCH_X86"])),
        entry("SCMP_ARCH_X86_64", json!(["SCMP_ARCH_X32"])),
    ]});
    assert_eq!(
        spec(&file)["architectures"],
        json!(["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"])
    );
}

#[test]
fn an_error_starts_with_the_field_as_the_file_spells_it() {
    for (fields, field, fix) in [
        (json!({"Arg": []}), ".Arg", "did you mean \"args\"?"),
        (json!({"_args": []}), "._args", "did you mean \"args\"?"),
        (
            json!({"Includes": {"cap": []}}),
            ".Includes.cap",
            "did you mean \"caps\"?",
        ),
        (
            json!({"includes": {"distros": []}}),
            ".includes.distros",
            "arches, caps, minKernel",
        ),
        (
            json!({"Args": [{"OP": "EQ"}]}),
            ".Args[0].OP",
            "SCMP_CMP_EQ",
        ),
        (
            json!({"args": [{"value": 1}]}),
            ".args[0].op",
            "it is missing",
        ),
        (
            json!({"args": [{"value": -1}]}),
            ".args[0].value",
            "no sign",
        ),
        (json!({"args": {"index": 0}}), ".args", "write it in [ ]"),
        (json!({"names": ["read", 2]}), ".names[1]", "in quotes"),
        (
            json!({"action": "SCMP_ACT_DENY"}),
            ".action",
            "SCMP_ACT_ERRNO",
        ),
        (json!({"Action": "SCMP_ACT_ALLOW"}), ".action", "remove one"),
        (json!({"errno": "ENOPE"}), ".errno", "such as EPERM"),
        (json!({"name": "rmdir"}), "", "keep one"),
    ] {
        let error = read(&with(&fields)).unwrap_err();
        let is_placed = error.starts_with(&format!("syscalls[0]{field}: "));
        assert!(is_placed && error.contains(fix), "{error}");
    }
    assert!(read(&json!({})).unwrap_err().starts_with("defaultAction: "));
}

/// F46: a denial of a syscall after Linux 6.18 had no name.
#[test]
fn the_newest_syscalls_have_their_numbers() {
    assert_eq!(Machine::X86_64.access(470), "listns");
    assert_eq!(Machine::Aarch64.access(471), "rseq_slice_yield");
    assert_eq!(
        Convention::X32.access(Convention::X32_BIT + 470),
        "x32/listns"
    );
    assert_eq!(Convention::Arm.access(472), "arm/other syscall 472");
}
