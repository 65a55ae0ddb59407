//! The built-in base and blocks, as a probe inside containers sees them.

use anyhow::Result;
use berth_profile::seccomp::{Call, Filter, Machine, NAMED_RULES, RUNTIME_DEFAULT};
use berth_testbed::{
    BUSYBOX, Cluster,
    objects::*,
    probe::{self, Abi, Attempt, Verdict},
};
use serde_json::{Value, json};

use crate::support::*;

const POD: &str = "probe";
const ABIS: [Abi; 3] = [Abi::Native, Abi::X86, Abi::X32];
/// Past the last syscall of x32, which has the highest numbers.
const NUMBERS: u32 = 600;
/// A bit that filters compare, and the kernel drops from an `int`.
const UPPER: u64 = 1 << 32;
const NEWUSER: u64 = 0x1000_0000;
const ENOSYS: u16 = 38;

/// The numbers on 32-bit x86 of the syscalls that are asked for by name.
const ON_X86: [(&str, u32); 24] = [
    ("add_key", 286),
    ("bpf", 357),
    ("clone", 120),
    ("clone3", 435),
    ("finit_module", 350),
    ("fsopen", 430),
    ("io_uring_enter", 426),
    ("io_uring_setup", 425),
    ("ipc", 117),
    ("keyctl", 288),
    ("mount", 21),
    ("perf_event_open", 336),
    ("personality", 136),
    ("pidfd_getfd", 438),
    ("ptrace", 26),
    ("request_key", 287),
    ("setns", 346),
    ("shmget", 395),
    ("socket", 359),
    ("socketcall", 102),
    ("socketpair", 360),
    ("umount", 22),
    ("unshare", 310),
    ("userfaultfd", 374),
];

/// A call through each ABI that has the syscall.
fn everywhere(syscall: &str, args: [u64; 3]) -> Vec<Attempt> {
    let native = Machine::own().unwrap().number(syscall);
    let x86 = ON_X86.iter().find(|(name, _)| *name == syscall).unwrap().1;
    let x32 = if syscall == "ptrace" {
        Some(521)
    } else {
        native
    };
    let numbers = ABIS.into_iter().zip([native, Some(x86), x32]);
    let attempt = |(abi, number): (Abi, Option<u32>)| {
        let number = number?;
        Some(Attempt { abi, number, args })
    };
    numbers.filter_map(attempt).collect()
}

fn each_of(syscalls: &[&str]) -> Vec<Attempt> {
    let calls = syscalls.iter();
    calls.flat_map(|name| everywhere(name, [0; 3])).collect()
}

/// Sockets of some kinds, asked for plainly and by each side way.
fn sockets(kinds: &[[u64; 3]]) -> Vec<Attempt> {
    let mut attempts = each_of(&["io_uring_setup"]);
    attempts.extend(everywhere("socketcall", [1, 0, 0]));
    attempts.extend(everywhere("socketcall", [8, 0, 0]));
    for &[family, kind, protocol] in kinds {
        for syscall in ["socket", "socketpair"] {
            for args in [
                [family, kind, protocol],
                [family | UPPER, kind, protocol],
                [family, kind | UPPER, protocol | UPPER],
            ] {
                attempts.extend(everywhere(syscall, args));
            }
        }
    }
    attempts
}

/// The calls that a block must stop.
fn ways_to(block: &str) -> Vec<Attempt> {
    match block {
        "af-alg" => sockets(&[[38, 5, 0]]),
        "bpf" | "userfaultfd" => each_of(&[block]),
        "ptrace" => each_of(&["ptrace", "pidfd_getfd"]),
        "io-uring" => each_of(&["io_uring_setup", "io_uring_enter"]),
        "ipsec" => sockets(&[[15, 3, 2], [16, 3, 6]]),
        "kernel-modules" => each_of(&["finit_module"]),
        "keyring" => each_of(&["add_key", "keyctl", "request_key"]),
        "mounts" => each_of(&["mount", "umount", "fsopen"]),
        "netfilter-netlink" => sockets(&[[16, 3, 12]]),
        "packet-sockets" => sockets(&[[17, 3, 0], [2, 10, 0], [2, 0x8_000a, 0]]),
        "perf-events" => each_of(&["perf_event_open"]),
        "rare-sockets" => sockets(&[[21, 5, 0], [29, 3, 1], [30, 5, 0], [33, 2, 2]]),
        "user-namespaces" => [
            everywhere("clone", [NEWUSER | 0x11, 0, 0]),
            everywhere("unshare", [NEWUSER, 0, 0]),
            everywhere("unshare", [NEWUSER | UPPER, 0, 0]),
            everywhere("setns", [3, NEWUSER, 0]),
            everywhere("setns", [3, UPPER, 0]),
            each_of(&["clone3", "setns"]),
        ]
        .concat(),
        "vsock" => sockets(&[[40, 1, 0]]),
        // The upper half of the first argument is a version, which the kernel ignores.
        "shmget" => [each_of(&["shmget"]), everywhere("ipc", [0x1_0017, 0, 0])].concat(),
        other => panic!("add the ways to {other}"),
    }
}

fn blocks() -> Vec<&'static str> {
    let named = NAMED_RULES.iter().map(|rule| rule.name);
    named.chain(["shmget"]).collect()
}

fn every_syscall() -> Vec<Attempt> {
    let args = [0; 3];
    let on = |abi| (0..NUMBERS).map(move |number| Attempt { abi, number, args });
    let all = ABIS.into_iter().flat_map(on);
    all.filter(Attempt::is_filtered).collect()
}

/// Each value that the default profile treats in a way of its own, and its neighbours.
fn every_filtered_case() -> Vec<Attempt> {
    let bits = || (0..64).map(|bit| 1 << bit);
    let families = (0..64).flat_map(|family| [family, family | UPPER]);
    let personalities = [0, 0x8, 0x2_0000, 0x2_0008, 0xffff_ffff];
    let near = |value: u64| bits().map(move |bit| value ^ bit).chain([value]);
    let firsts = families.map(|family| ("socket", family));
    let firsts = firsts
        .chain(bits().map(|flag| ("clone", flag)))
        .chain((personalities.into_iter().flat_map(near)).map(|value| ("personality", value)))
        .chain((0..26).flat_map(|call| [("socketcall", call), ("ipc", call)]));
    firsts
        .flat_map(|(syscall, first)| everywhere(syscall, [first, 0, 0]))
        .collect()
}

/// Starts a pod with a container for each profile, and two under the runtime's own.
async fn start(cluster: &Cluster) -> Result<()> {
    let architectures = ["SCMP_ARCH_X86", "SCMP_ARCH_X32"];
    let open = |block: Vec<&str>| json!({"defaultAction": "SCMP_ACT_ALLOW", "architectures": architectures, "block": block});
    let hardened = json!({"baseProfileName": RUNTIME_DEFAULT, "block": blocks()});
    let runtime = json!({"type": "RuntimeDefault"});
    let mut contexts = vec![
        ("runtime", json!({"seccompProfile": runtime})),
        (
            "capable",
            json!({"seccompProfile": runtime, "capabilities": {"add": ["ALL"]}}),
        ),
    ];
    for (name, spec) in [
        ("builtin", json!({"baseProfileName": RUNTIME_DEFAULT})),
        ("builtin-blocked", hardened),
        ("open", open(Vec::new())),
        ("open-blocked", open(blocks())),
    ] {
        let profile = profile_with(&cluster.prefixed(name), &spec);
        cluster.profiles().create(&profile).await?;
        contexts.push((name, security_context(&cluster.prefixed(name))));
    }
    let container = |(name, context): (&str, Value)| json!({"name": name, "image": BUSYBOX, "securityContext": context});
    let mut pod = plain_pod(POD);
    pod["spec"]["containers"] = contexts.into_iter().map(container).collect();
    probe::mount(&mut pod["spec"])?;
    let pods = cluster.own_pods();
    pods.create(&pod).await?;
    let has_settled = |pod: &Value| {
        let mut containers = items(&pod["status"]["containerStatuses"]).iter();
        is_ready_pod(pod) || containers.any(|one| one["restartCount"] != 0)
    };
    let pod = pods.until(POD, "to start", has_settled).await?;
    assert!(is_ready_pod(&pod), "{:#}", pod["status"]);
    Ok(())
}

fn is_ready_pod(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
}

/// The verdicts on the calls of the ABIs that this machine has.
async fn verdicts(
    cluster: &Cluster,
    container: &str,
    attempts: &[Attempt],
) -> Result<Vec<(Attempt, Verdict)>> {
    let namespace = cluster.namespace();
    let verdicts = cluster.probe(namespace, POD, container, attempts).await?;
    let pairs = attempts.iter().copied().zip(verdicts);
    Ok(pairs.filter(|pair| pair.1 != Verdict::Absent).collect())
}

async fn the_builtin_gives_containerds_verdicts(cluster: &Cluster) -> Result<()> {
    let attempts = [every_syscall(), every_filtered_case()].concat();
    let expected = verdicts(cluster, "runtime", &attempts).await?;
    let found = verdicts(cluster, "builtin", &attempts).await?;
    let differing = expected.iter().zip(&found).filter(|(a, b)| a != b);
    assert_eq!(differing.collect::<Vec<_>>(), []);
    for kind in [
        Verdict::Allowed,
        Verdict::Denied(1),
        Verdict::Denied(ENOSYS),
    ] {
        let count = found.iter().filter(|pair| pair.1 == kind).count();
        assert!(count > 50, "{kind:?} of {} calls: {count}", found.len());
    }
    Ok(())
}

async fn the_model_follows_containerds_capabilities(cluster: &Cluster) -> Result<()> {
    let machine = Machine::own().unwrap();
    let mut attempts = every_syscall();
    attempts.retain(|attempt| attempt.abi == Abi::Native);
    for (container, added) in [("runtime", &[][..]), ("capable", &["ALL"])] {
        let model = Filter::of_runtime_default(added);
        for (attempt, verdict) in verdicts(cluster, container, &attempts).await? {
            // Some numbers are no syscall.
            if let Ok(call) = Call::parse(&machine.access(attempt.number.into())) {
                let is_allowed = verdict == Verdict::Allowed;
                assert_eq!(model.allows(&call), is_allowed, "{call} in {container}");
            }
        }
    }
    Ok(())
}

async fn each_block_closes_every_way(cluster: &Cluster) -> Result<()> {
    let ways: Vec<Attempt> = blocks().into_iter().flat_map(ways_to).collect();
    for (attempt, verdict) in verdicts(cluster, "open", &ways).await? {
        assert_eq!(verdict, Verdict::Allowed, "{attempt:?}");
    }
    let kinds = [
        [1, 1, 0],
        [2, 0x8_0001, 6],
        [2, 3, 1],
        [10, 2, 0],
        [16, 3, 0],
    ];
    let mut usual = everywhere("clone", [17, 0, 0]);
    usual.extend(
        kinds
            .into_iter()
            .flat_map(|args| everywhere("socket", args)),
    );
    for container in ["builtin-blocked", "open-blocked"] {
        let attempts = [&ways[..], &usual].concat();
        for (attempt, verdict) in verdicts(cluster, container, &attempts).await? {
            let is_right = match verdict {
                Verdict::Allowed => usual.contains(&attempt),
                Verdict::Denied(errno) if each_of(&["clone3"]).contains(&attempt) => {
                    errno == ENOSYS
                }
                Verdict::Denied(_) => ways.contains(&attempt),
                _ => false,
            };
            assert!(is_right, "{container}: {attempt:?} is {verdict:?}");
        }
    }
    Ok(())
}

#[test]
fn the_builtin_base_matches_the_runtimes_default_and_blocks_close_every_way() {
    beside_others(async |cluster| {
        start(cluster).await?;
        tokio::try_join!(
            the_builtin_gives_containerds_verdicts(cluster),
            the_model_follows_containerds_capabilities(cluster),
            each_block_closes_every_way(cluster),
        )?;
        Ok(())
    });
}
