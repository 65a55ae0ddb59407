//! What no runtime on amd64 or arm64 can load is not rendered. libseccomp has the last word.

use berth_api::seccomp::{Architecture, Flag, SeccompProfileSpec};
use berth_profile::seccomp::{AllowList, advice};
use serde_json::{Value, json};

use crate::{
    assert_mentions, compared, error, filtered, hardened,
    oracle::{self, MAX_INSTRUCTIONS},
    render_under, rendered, rule, setting, spec, with,
};

/// The length of libseccomp's program for the spec as it is written, unless it refuses that.
fn lengths(specs: &[SeccompProfileSpec]) -> Vec<Option<usize>> {
    let files: Vec<String> = specs.iter().map(|spec| json!(spec).to_string()).collect();
    let programs = oracle::compile(files.iter().map(String::as_str));
    let length = |program: Option<oracle::Program>| Some(program?.instructions());
    programs.into_iter().map(length).collect()
}

/// F27: no container starts under a list of architectures that libseccomp refuses.
#[test]
fn an_architecture_is_refused_exactly_if_libseccomp_cannot_add_it() {
    let names = "X86 X86_64 X32 ARM AARCH64 MIPS MIPS64 MIPS64N32 MIPSEL MIPSEL64 MIPSEL64N32 PPC PPC64 PPC64LE S390 \
                 S390X PARISC PARISC64 RISCV64";
    let listing = |name: &str| SeccompProfileSpec {
        architectures: vec![
            Architecture::X86_64,
            format!("SCMP_ARCH_{name}").parse().unwrap(),
        ],
        ..spec("ERRNO", &[rule("ALLOW", "read")])
    };
    let specs: Vec<_> = names.split_whitespace().map(listing).collect();
    for (spec, length) in specs.iter().zip(lengths(&specs)) {
        let renders = render_under(&[spec], &AllowList::default()).is_ok();
        assert_eq!(renders, length.is_some(), "{:?}", spec.architectures);
    }
    assert_eq!(
        error(&[&listing("S390X")]),
        "profile \"app\": spec.architectures[1]: SCMP_ARCH_S390X is big-endian, and no runtime on amd64 or arm64 can load \
         a filter that has it; remove it"
    );
}

/// So many rules for `ioctl`, each with its own value for so many arguments.
fn many(rules: u64, arguments: u32) -> SeccompProfileSpec {
    let one = |value: u64| {
        let args: Vec<_> = (0..arguments).map(|index| (index, value)).collect();
        filtered("ALLOW", "ioctl", &args)
    };
    spec("ERRNO", &(0..rules).map(one).collect::<Vec<Value>>())
}

#[test]
fn a_filter_is_refused_only_if_it_is_too_long_and_never_too_long_without_a_word() {
    let shared_tail = |value| filtered("ALLOW", "ioctl", &[(0, value), (1, 7), (2, 7)]);
    let hidden = [
        many(400, 4).syscalls,
        spec("ERRNO", &[rule("ALLOW", "ioctl")]).syscalls,
    ];
    let cases = [
        (many(1500, 1), "fits"),
        (many(100, 4), "fits"),
        (many(700, 2), "warned"),
        (many(900, 2), "refused"),
        (many(250, 6), "refused"),
        (
            spec("ERRNO", &(0..900).map(shared_tail).collect::<Vec<_>>()),
            "warned",
        ),
        (
            SeccompProfileSpec {
                syscalls: hidden.concat(),
                ..many(0, 0)
            },
            "fits",
        ),
    ];
    let specs = cases.clone().map(|(spec, _)| spec);
    for (case, ((spec, expected), length)) in cases.iter().zip(lengths(&specs)).enumerate() {
        let is_long = |text: &String| text.contains("instructions");
        let verdict = match render_under(&[spec], &AllowList::default()) {
            Ok(file) if file.warnings.iter().any(is_long) => "warned",
            Ok(_) => "fits",
            Err(error) if is_long(&error.to_string()) => "refused",
            Err(error) => panic!("{error}"),
        };
        assert_eq!(verdict, *expected, "case {case}");
        // The oracle also gives up when a busy machine makes it slow.
        if let Some(length) = length
            && verdict != "warned"
        {
            assert_eq!(
                verdict == "fits",
                length <= MAX_INSTRUCTIONS,
                "case {case}: {length}"
            );
        }
    }
    assert!(error(&[&many(900, 2)]).contains("spec.syscalls: the filter takes at least"));
    assert_eq!(
        rendered(&[&hardened(&["af-alg", "ptrace"])]).warnings,
        [""; 0]
    );
}

#[test]
fn flags_that_do_not_go_with_the_listener_get_a_warning() {
    let warnings = |flag: Flag, rules: &[Value], listener: Option<&str>| {
        let flagged = with(json!(spec("ALLOW", rules)), "flags", json!([flag]));
        let spec = serde_json::from_value(with(flagged, "listenerPath", listener)).unwrap();
        rendered(&[&spec]).warnings.join("\n")
    };
    let (notify, socket) = ([rule("NOTIFY", "mount")], Some("/run/listener"));
    assert!(warnings(Flag::WaitKillableRecv, &[], None).starts_with("spec.flags[0]: "));
    assert_eq!(warnings(Flag::WaitKillableRecv, &notify, socket), "");
    assert!(warnings(Flag::Tsync, &notify, socket).contains("crun"));
    assert_eq!(warnings(Flag::Tsync, &[], None), "");
}

/// F37: rules that libseccomp refuses in the order of the file were rendered.
#[test]
fn rules_that_libseccomp_does_not_take_are_invalid() {
    let longer = compared("LOG", "socket", &[(0, "GT", 40), (1, "EQ", 2)]);
    let shorter = compared("ERRNO", "socket", &[(0, "GE", 38)]);
    let above_5 = |next| compared("ERRNO", "ioctl", &[(0, "GT", 5), (next, "EQ", 1)]);
    let family = |action, number| filtered(action, "socket", &[(0, number)]);
    let also = |rules: &[Value], name: &str| {
        setting(&spec("ALLOW", rules), "architectures", json!([name]))
    };
    let cases = [
        (
            spec("ALLOW", &[longer.clone(), shorter.clone()]),
            "libseccomp refuses these args",
        ),
        (spec("ALLOW", &[above_5(1), above_5(2)]), "never finishes"),
        (
            also(&[family("LOG", 1), family("ERRNO", 2)], "SCMP_ARCH_X86"),
            "for socketcall",
        ),
        (
            also(
                &[family("LOG", 1), family("ERRNO", 1 << 32 | 1)],
                "SCMP_ARCH_ARM",
            ),
            "32-bit",
        ),
    ];
    let specs = cases.clone().map(|(spec, _)| spec);
    for ((spec, why), length) in cases.iter().zip(lengths(&specs)) {
        assert_mentions(&[error(&[spec])], &["spec.syscalls[1]: ", why]);
        assert_eq!(length, None, "{why}");
    }
    rendered(&[&spec("ALLOW", &[shorter, longer])]);
    rendered(&[&spec("ALLOW", &[above_5(2), above_5(1)])]);
}

/// F35: lint did not know what only some runtimes refuse.
#[test]
fn advice_names_the_runtime_that_cannot_load_a_profile() {
    let not_loadable = |spec: &SeccompProfileSpec| -> Vec<String> {
        let all = advice(&rendered(&[spec]).content, spec).into_iter();
        let own = all.filter(|advice| advice.rule == "not-loadable" && !advice.is_error);
        own.map(|advice| advice.message).collect()
    };
    let plain = spec("ALLOW", &[]);
    assert_eq!(not_loadable(&plain), [""; 0]);
    assert_eq!(
        not_loadable(&hardened(&["af-alg", "ipsec", "user-namespaces"])),
        [""; 0]
    );
    let listening = setting(&plain, "listenerPath", "/run/listener");
    assert_mentions(
        &not_loadable(&setting(
            &listening,
            "flags",
            json!([Flag::WaitKillableRecv]),
        )),
        &[
            "spec.flags: runc before 1.2",
            "spec.flags[0]: runc up to 1.3",
        ],
    );
    assert_mentions(
        &not_loadable(&setting(
            &plain,
            "architectures",
            json!([Architecture::Riscv64]),
        )),
        &["spec.architectures[0]: runc 1.1.5"],
    );
}
