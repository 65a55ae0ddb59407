//! The file of an audit, against the programs that libseccomp makes of it and of the two versions.

use berth_api::seccomp::{Architecture, Arg, SeccompProfileSpec};
use berth_profile::seccomp::{AllowList, Filter, Logged, audited};
use proptest::{prelude::*, sample::subsequence};

use crate::{
    blocking, filter_of, filtered, hardened,
    oracle::{self, AMD64, ARM64, MAX_INSTRUCTIONS, Program, X86},
    render_under, rendered, rule, spec, with,
    with_libseccomp::{ANY, Attempt, BLOCKS, attempts, on_every_abi, profiles, sample},
};

const ALLOW: u32 = 0x7fff_0000;
const LOG: u32 = 0x7ffc_0000;

/// The enforced version, the new one, and the audit.
struct Trial {
    files: [String; 3],
    programs: [Program; 3],
}

/// Those pairs that can be combined, and of which libseccomp loads both.
fn trials(pairs: impl IntoIterator<Item = (String, String)>) -> Vec<Trial> {
    let combine = |(old, new): (String, String)| {
        let audit = audited(Some(&old), &new).ok()?;
        Some([old, new, audit.content])
    };
    let files: Vec<[String; 3]> = pairs.into_iter().filter_map(combine).collect();
    let mut programs = oracle::compile(files.iter().flatten().map(String::as_str)).into_iter();
    let load = |files: [String; 3]| {
        let [old, new, audit] = [(); 3].map(|()| programs.next().unwrap());
        let (old, new) = (old?, new?);
        let audit = audit.unwrap_or_else(|| panic!("the audit does not load: {files:#?}"));
        assert!(audit.instructions() <= MAX_INSTRUCTIONS, "{files:#?}");
        let programs = [old, new, audit];
        Some(Trial { files, programs })
    };
    files.into_iter().filter_map(load).collect()
}

impl Trial {
    fn verdicts(&self, call: &Attempt) -> [u32; 3] {
        let verdict = |program: &Program| program.verdict(call.abi, call.number, call.args);
        self.programs.each_ref().map(verdict)
    }

    fn assert_same_denials(&self, calls: &[Attempt]) {
        for call in calls {
            let [old, _, audit] = self.verdicts(call);
            if matches!(old, ALLOW | LOG) {
                assert!(matches!(audit, ALLOW | LOG), "{call:?} {:#?}", self.files);
            } else {
                assert_eq!(audit, old, "{call:?} {:#?}", self.files);
            }
        }
    }

    /// Gives how many calls were logged.
    fn assert_logs_the_difference(&self, calls: &[Attempt]) -> usize {
        let is_ordinary = |call: &&Attempt| {
            [AMD64, ARM64].contains(&call.abi) && call.args.iter().all(|arg| arg >> 32 == 0)
        };
        let mut logged = 0;
        for call in calls.iter().filter(is_ordinary) {
            let [old, new, audit] = self.verdicts(call);
            if matches!(old, ALLOW | LOG) {
                let expected = if matches!(new, ALLOW | LOG) {
                    ALLOW
                } else {
                    LOG
                };
                assert_eq!(audit, expected, "{call:?} {:#?}", self.files);
                logged += usize::from(audit == LOG);
            }
        }
        logged
    }
}

/// A node adds its own architecture to a file, and the oracle stands for both kinds of node.
fn file(spec: &SeccompProfileSpec) -> Option<String> {
    let mut spec = spec.clone();
    if spec.architectures.is_empty() && spec.base_profile_name.is_none() {
        spec.architectures = vec![Architecture::X86_64, Architecture::Aarch64];
    }
    Some(render_under(&[&spec], &AllowList::default()).ok()?.content)
}

/// Whether no syscall has two rules, which is where libseccomp departs from what the rules say.
fn is_plain(file: &str) -> bool {
    let spec: SeccompProfileSpec = serde_json::from_str(file).unwrap();
    let mut names: Vec<&String> = spec.syscalls.iter().flat_map(|one| &one.names).collect();
    names.sort_unstable();
    let tests_one_twice = |args: &[Arg]| matches!(args, [a, b] if a.index == b.index);
    names.windows(2).all(|pair| pair[0] != pair[1])
        && !spec.syscalls.iter().any(|one| tests_one_twice(&one.args))
}

#[test]
fn an_audit_denies_exactly_what_the_enforced_version_did_and_logs_what_only_the_new_one_does() {
    let with_blocks = || {
        let blocks = prop_oneof![3 => Just(Vec::new()), 1 => subsequence(BLOCKS, 1)];
        (profiles(ANY), blocks).prop_map(|(spec, blocks)| blocking(&spec, &blocks))
    };
    let pairs = sample((with_blocks(), with_blocks()));
    let pairs = pairs
        .iter()
        .filter_map(|(old, new)| file(old).zip(file(new)));
    let (trials, calls) = (trials(pairs), attempts());
    let mut logged = 0;
    for trial in &trials {
        trial.assert_same_denials(&calls);
        if is_plain(&trial.files[0]) && is_plain(&trial.files[1]) {
            logged += trial.assert_logs_the_difference(&calls);
        }
    }
    assert!(
        trials.len() > 150 && logged > 5000,
        "{} {logged}",
        trials.len()
    );
}

#[test]
fn the_usual_edits_can_be_audited() {
    let recorded = spec(
        "ERRNO",
        &[rule("ALLOW", "socket clone personality read mount")],
    );
    let deny_list = spec("ALLOW", &[rule("ERRNO", "unshare")]);
    let edits = [
        (hardened(&[]), recorded.clone()),
        (recorded.clone(), hardened(&[])),
        (recorded.clone(), hardened(&["af-alg"])),
        (hardened(&[]), hardened(&["af-alg"])),
        (hardened(&[]), hardened(&["packet-sockets", "keyring"])),
        (hardened(&["af-alg"]), hardened(&[])),
        (hardened(&["af-alg"]), hardened(&["af-alg", "rare-sockets"])),
        (hardened(&["netfilter-netlink"]), recorded.clone()),
        (deny_list.clone(), recorded.clone()),
        (
            deny_list.clone(),
            blocking(&deny_list, &["user-namespaces", "af-alg"]),
        ),
    ];
    let mut calls = attempts();
    for persona in [0, 8, 9, 0x2_0000, 0xffff_ffff] {
        let personality = ("personality", [135, 135, 136, 92, 136]);
        calls.extend(on_every_abi(&[personality], [persona, 0, 0]));
    }
    let mut refused = Vec::new();
    let mut pairs = Vec::new();
    for (old, new) in &edits {
        let (old, new, edit) = (
            file(old).unwrap(),
            file(new).unwrap(),
            (&old.block, &new.block),
        );
        match audited(Some(&old), &new) {
            Ok(_) => pairs.push((old, new)),
            Err(error) => refused.push((edit, error)),
        }
    }
    assert_eq!(refused, []);
    let trials = trials(pairs);
    assert_eq!(trials.len(), edits.len());
    for trial in trials {
        trial.assert_same_denials(&calls);
        trial.assert_logs_the_difference(&calls);
    }
}

#[test]
fn a_new_profile_denies_nothing_on_any_architecture() {
    let recorded = spec("KILL_PROCESS", &[rule("ALLOW", "socket")]);
    let audits = [recorded, hardened(&["af-alg", "netfilter-netlink"])]
        .map(|new| audited(None, &file(&new).unwrap()).unwrap());
    let programs = oracle::compile(audits.iter().map(|audit| &*audit.content));
    for program in programs.iter().map(|one| one.as_ref().unwrap()) {
        for call in attempts() {
            assert!(program.allows(call.abi, call.number, call.args), "{call:?}");
        }
        assert_eq!(program.verdict(AMD64, 41, [2, 1, 0]), ALLOW);
        assert_eq!(program.verdict(AMD64, 165, [0; 3]), LOG);
    }
    let logged = Logged::read(&audits[0].content);
    assert!(logged.includes("mount") && !logged.includes("socket"));
}

#[test]
fn a_32_bit_program_shows_when_the_new_version_drops_its_architecture() {
    let (old, new) = (hardened(&[]), spec("ALLOW", &[]));
    let audit = audited(file(&old).as_deref(), &file(&new).unwrap()).unwrap();
    let program = oracle::compile([&*audit.content]).remove(0).unwrap();
    let mmap2 = 192;
    assert_eq!(program.verdict(X86, mmap2, [0; 3]), LOG);
    let logged = Logged::read(&audit.content);
    assert!(logged.includes("x86/mmap2") && !logged.includes("mmap"));
    assert!(audit.warnings[0].contains("SCMP_ARCH_X86,"), "{audit:?}");
}

/// runc answers ENOSYS in place of the default for the syscalls above the highest that a file names.
#[test]
fn under_a_default_that_denies_the_audit_names_the_same_syscalls() {
    let old = spec("ERRNO", &[rule("ALLOW", "read"), rule("ERRNO", "openat2")]);
    let new = spec("ERRNO", &[rule("ALLOW", "read mseal")]);
    let audit = audited(file(&old).as_deref(), &file(&new).unwrap()).unwrap();
    assert!(audit.content.contains("openat2") && !audit.content.contains("mseal"));
}

#[test]
fn a_refusal_names_the_rule() {
    let refusal = |old: &SeccompProfileSpec, new: &SeccompProfileSpec| {
        audited(Some(&rendered(&[old]).content), &rendered(&[new]).content).unwrap_err()
    };
    let large = spec("ERRNO", &[filtered("ALLOW", "mmap", &[(1, 1 << 40)])]);
    let error = refusal(&spec("ERRNO", &[rule("ALLOW", "mmap")]), &large);
    assert!(
        error.contains("rules for \"mmap\" have conditions"),
        "{error}"
    );

    let traced = spec("ERRNO", &[with(rule("TRACE", "mount"), "errnoRet", 3)]);
    let error = refusal(&traced, &spec("ERRNO", &[]));
    assert!(
        error.contains("\"mount\" hand calls to a listener"),
        "{error}"
    );
}

#[test]
fn an_audit_of_a_block_is_known_to_deny_what_the_built_in_base_does() {
    let (old, new) = (hardened(&[]), hardened(&["af-alg", "packet-sockets"]));
    let audit = audited(file(&old).as_deref(), &file(&new).unwrap()).unwrap();
    let filter = Filter::read(&audit.content).unwrap();
    assert!(filter.allows(&"af-alg".parse().unwrap()));
    assert_eq!(filter.exceeds(&filter_of(&[&old])), None);
}

#[test]
fn versions_that_fit_the_kernel_only_apart_are_refused() {
    let names = [
        "read", "write", "close", "fstat", "lseek", "ioctl", "dup", "fcntl", "flock", "fsync",
    ];
    let one_value =
        |(name, step): (&&str, u64)| filtered("ALLOW", name, &[(0, step * 0x0123_4567)]);
    let narrow: Vec<_> = names.iter().zip(1..).map(one_value).collect();
    let mut old = spec("ERRNO", &[rule("ALLOW", &names.join(" "))]);
    old.architectures = berth_profile::seccomp::runtime_default()
        .architectures
        .clone();
    let new = file(&spec("ERRNO", &narrow)).unwrap();
    let error = audited(file(&old).as_deref(), &new).unwrap_err();
    assert!(error.contains("may not fit"), "{error}");
}
