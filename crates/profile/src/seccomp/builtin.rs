//! Berth's own base profile, which gives the verdicts of containerd 2.1's default.

use std::sync::LazyLock;

use berth_api::seccomp::{
    Action, Architecture, Arg, ArgValue, Operator, RUNTIME_DEFAULT, Rule, SeccompProfileSpec, State,
};

use super::{named::AF_VSOCK, rule::ENOSYS};

/// What every container may call with any arguments. A line holds one subject.
const ALLOWED: &str = include_str!("runtime-default.txt");

/// The flags of `clone` that make a namespace: mount, cgroup, UTS, IPC, user, PID and network.
const NEW_NAMESPACES: u64 = 0x7e02_0000;
/// Linux and 32-bit Linux, each with and without the version number of 2.6, and the value that only asks.
const PERSONALITIES: [u64; 5] = [0, 0x8, 0x2_0000, 0x2_0008, 0xffff_ffff];

/// What containerd allows besides, to a container that has a capability which is not among the default ones.
const WITH_CAPABILITY: [(&str, &str); 13] = [
    ("BPF", "bpf"),
    ("DAC_READ_SEARCH", "open_by_handle_at"),
    ("PERFMON", "perf_event_open"),
    ("SYSLOG", "syslog"),
    (
        "SYS_ADMIN",
        "clone clone3 unshare setns sethostname setdomainname mount umount umount2 mount_setattr move_mount open_tree \
         fsopen fsconfig fsmount fspick quotactl quotactl_fd bpf perf_event_open fanotify_init lookup_dcookie syslog",
    ),
    ("SYS_BOOT", "reboot"),
    ("SYS_MODULE", "init_module finit_module delete_module"),
    (
        "SYS_NICE",
        "mbind get_mempolicy set_mempolicy set_mempolicy_home_node",
    ),
    ("SYS_PACCT", "acct"),
    ("SYS_PTRACE", "kcmp pidfd_getfd process_madvise"),
    ("SYS_RAWIO", "ioperm iopl"),
    (
        "SYS_TIME",
        "clock_settime clock_settime64 settimeofday stime",
    ),
    ("SYS_TTY_CONFIG", "vhangup"),
];

static SPEC: LazyLock<SeccompProfileSpec> = LazyLock::new(|| {
    let listed = ALLOWED.lines().filter(|line| !line.starts_with('#'));
    let mut syscalls = vec![
        allow(listed.flat_map(str::split_whitespace)),
        allow_if("socket", Operator::Ne, AF_VSOCK),
        allow_if("clone", Operator::MaskedEq, NEW_NAMESPACES),
        // A filter cannot see the flags of clone3. With this error, C libraries use clone.
        Rule {
            action: Action::Errno,
            errno_ret: Some(ENOSYS),
            ..allow(["clone3"])
        },
    ];
    syscalls.extend(PERSONALITIES.map(|value| allow_if("personality", Operator::Eq, value)));
    SeccompProfileSpec {
        state: State::Enabled,
        disabled: None,
        mode: None,
        allow_fatal: false,
        base_profile_name: None,
        block: Vec::new(),
        default_action: Action::Errno,
        default_errno_ret: None,
        architectures: vec![
            Architecture::X86_64,
            Architecture::X86,
            Architecture::X32,
            Architecture::Aarch64,
            Architecture::Arm,
        ],
        listener_path: None,
        listener_metadata: None,
        syscalls,
        flags: Vec::new(),
    }
});

/// The profile that [`RUNTIME_DEFAULT`] names: what containerd allows a container with the default capabilities.
pub fn runtime_default() -> &'static SeccompProfileSpec {
    &SPEC
}

/// The capabilities for which containerd allows more, without `CAP_`.
pub fn capabilities_that_widen() -> impl Iterator<Item = &'static str> {
    WITH_CAPABILITY.iter().map(|(capability, _)| *capability)
}

/// The built-in profile that a spec names as its base.
pub(super) fn base_of(spec: &SeccompProfileSpec) -> Option<&'static SeccompProfileSpec> {
    (spec.base_profile_name.as_deref() == Some(RUNTIME_DEFAULT)).then(runtime_default)
}

/// What containerd makes of `RuntimeDefault` for a container that adds these capabilities.
pub(super) fn with_capabilities(added: &[&str]) -> SeccompProfileSpec {
    let added: Vec<String> = added.iter().map(|name| name.to_uppercase()).collect();
    let is_added = |capability: &str| {
        added
            .iter()
            .any(|name| name == "ALL" || name.strip_prefix("CAP_").unwrap_or(name) == capability)
    };
    let mut spec = runtime_default().clone();
    for (capability, names) in WITH_CAPABILITY {
        if is_added(capability) {
            // In front, because the first rule without arguments decides a syscall.
            spec.syscalls.insert(0, allow(names.split_whitespace()));
        }
    }
    spec
}

fn allow<'a>(names: impl IntoIterator<Item = &'a str>) -> Rule {
    Rule {
        names: names.into_iter().map(Into::into).collect(),
        action: Action::Allow,
        errno_ret: None,
        args: Vec::new(),
    }
}

/// Allows a syscall by its first argument.
fn allow_if(name: &str, op: Operator, value: u64) -> Rule {
    Rule {
        args: vec![Arg {
            index: 0,
            value: Some(ArgValue::Number(value)),
            value_two: None,
            op,
        }],
        ..allow([name])
    }
}
