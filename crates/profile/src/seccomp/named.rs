//! The named rules: parts of the kernel that exploits have needed, and that few programs do.

use super::{
    rule::Condition,
    space::INT,
    ways::{IO_URING, Way, ways_to_sockets, ways_to_syscalls},
};

/// A part of the kernel that can be blocked by name.
#[derive(Debug)]
pub struct NamedRule {
    /// What `spec.block` calls it.
    pub name: &'static str,
    /// Why one would block it, as one sentence.
    pub reason: &'static str,
    pub(super) ways: fn() -> Vec<Way>,
}

/// Every named rule, ordered by name.
pub static NAMED_RULES: &[NamedRule] = &[
    NamedRule {
        name: "af-alg",
        reason: "Sockets of this family hand any user the kernel's ciphers, where bugs have overwritten cached files.",
        ways: || ways_to_sockets([vec![family(AF_ALG)]]),
    },
    NamedRule {
        name: "bpf",
        reason: "It loads programs into the kernel, and one mistake of the verifier lets them write anywhere.",
        ways: || ways_to_syscalls("bpf"),
    },
    NamedRule {
        name: "io-uring",
        reason: "It has a long record of memory bugs, and the work that it is given passes no seccomp filter.",
        ways: || ways_to_syscalls(IO_URING),
    },
    NamedRule {
        name: "ipsec",
        reason: "These sockets set up the kernel's packet transforms, which have had overflows and stray writes.",
        ways: || ways_to_sockets([vec![family(AF_KEY)], netlink(NETLINK_XFRM)]),
    },
    NamedRule {
        name: "kernel-modules",
        reason: "Whoever loads a module or another kernel owns the node.",
        ways: || {
            ways_to_syscalls("init_module finit_module delete_module kexec_load kexec_file_load")
        },
    },
    NamedRule {
        name: "keyring",
        reason: "Containers share the kernel's keys, and exploits use them to place chosen bytes in its memory.",
        ways: || ways_to_syscalls("add_key keyctl request_key"),
    },
    NamedRule {
        name: "mounts",
        reason: "Mounting reaches the parsers of every file system, and is a step in most escapes from a container.",
        ways: || {
            ways_to_syscalls(
                "mount umount2 pivot_root mount_setattr move_mount open_tree open_tree_attr fsopen fsconfig fsmount \
                 fspick",
            )
        },
    },
    NamedRule {
        name: "netfilter-netlink",
        reason: "These sockets configure nftables, whose bugs have given root many times.",
        ways: || ways_to_sockets([netlink(NETLINK_NETFILTER)]),
    },
    NamedRule {
        name: "packet-sockets",
        reason: "They forge and capture frames, their rings have had overflows, and the default capabilities permit them.",
        // The kernel turns the second, an old spelling, into the first.
        ways: || {
            let old_spelling = vec![
                family(AF_INET),
                Condition::bits(1, SOCKET_TYPE, SOCK_PACKET),
            ];
            ways_to_sockets([vec![family(AF_PACKET)], old_spelling])
        },
    },
    NamedRule {
        name: "perf-events",
        reason: "Performance counters are a large interface with a record of races, and they show what others run.",
        ways: || ways_to_syscalls("perf_event_open"),
    },
    NamedRule {
        name: "ptrace",
        reason: "It reads and changes other processes, with their secrets and their descriptors.",
        ways: || ways_to_syscalls("ptrace process_vm_readv process_vm_writev pidfd_getfd"),
    },
    NamedRule {
        name: "rare-sockets",
        reason: "Asking for a family such as RDS, TIPC, CAN or RxRPC makes the kernel load code that few people test.",
        ways: || ways_to_sockets(RARE_FAMILIES.map(|(first, count)| vec![families(first, count)])),
    },
    NamedRule {
        name: "user-namespaces",
        reason: "In a new one any user has every capability, and so reaches kernel code that was written for root.",
        ways: ways_to_user_namespaces,
    },
    NamedRule {
        name: "userfaultfd",
        reason: "It halts the kernel in the middle of a copy, which makes a race easy to win.",
        ways: || ways_to_syscalls("userfaultfd"),
    },
    NamedRule {
        name: "vsock",
        reason: "These sockets reach the hypervisor, and no network policy sees them.",
        ways: || ways_to_sockets([vec![family(AF_VSOCK)]]),
    },
];

const AF_INET: u64 = 2;
const AF_KEY: u64 = 15;
const AF_NETLINK: u64 = 16;
const AF_PACKET: u64 = 17;
const AF_ALG: u64 = 38;
pub(super) const AF_VSOCK: u64 = 40;
/// The families under 48 but for Unix (1), IPv4 (2), IPv6 (10), netlink (16) and those that have a rule of their own.
/// Each run is its first family, and a length that is a power of two and divides it.
const RARE_FAMILIES: [(u64, u64); 15] = [
    (3, 1),
    (4, 4),
    (8, 2),
    (11, 1),
    (12, 2),
    (14, 1),
    (18, 2),
    (20, 4),
    (24, 8),
    (32, 4),
    (36, 2),
    (39, 1),
    (41, 1),
    (42, 2),
    (44, 4),
];
/// The other bits of that argument are flags.
const SOCKET_TYPE: u64 = 0xf;
const SOCK_PACKET: u64 = 10;
const NETLINK_XFRM: u64 = 6;
const NETLINK_NETFILTER: u64 = 12;
const CLONE_NEWUSER: u64 = 0x1000_0000;

fn family(number: u64) -> Condition {
    families(number, 1)
}

fn families(first: u64, count: u64) -> Condition {
    Condition::bits(0, INT & !(count - 1), first)
}

fn netlink(protocol: u64) -> Vec<Condition> {
    vec![family(AF_NETLINK), Condition::bits(2, INT, protocol)]
}

fn ways_to_user_namespaces() -> Vec<Way> {
    let flag = |index| vec![Condition::bits(index, CLONE_NEWUSER, CLONE_NEWUSER)];
    vec![
        Way::when("clone", flag(0)),
        Way::when("unshare", flag(0)),
        Way::when("setns", flag(1)),
        // With no type of namespace named, setns joins whichever its descriptor stands for.
        Way::when("setns", vec![Condition::bits(1, NAMESPACE_TYPES, 0)]),
        // Its flags are in memory, where a filter cannot look.
        Way::always("clone3"),
    ]
}

/// Time, mount, cgroup, UTS, IPC, user, PID and network.
const NAMESPACE_TYPES: u64 = 0x7e02_0080;
