//! The ways to a call: its own syscall, and the others that do the same work.

use super::{names, rule::Condition, space::INT};

/// Calls of one syscall.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Way {
    pub syscall: &'static str,
    /// Ordered by argument. Each looks only at bits that the kernel reads, and so holds whatever the others are.
    pub when: Vec<Condition>,
}

impl Way {
    pub fn always(syscall: &'static str) -> Self {
        Self::when(syscall, Vec::new())
    }

    pub fn when(syscall: &'static str, when: Vec<Condition>) -> Self {
        Self { syscall, when }
    }
}

/// A syscall that does the work of several, on 32-bit x86 and a few other architectures.
pub(super) struct Multiplexer {
    pub syscall: &'static str,
    /// The bits of the first argument that choose the call. The call's own arguments are out of a filter's sight.
    selector: u64,
    /// The calls in the order of their numbers, from 1.
    calls: &'static str,
}

pub(super) static MULTIPLEXERS: [Multiplexer; 2] = [
    Multiplexer {
        syscall: "socketcall",
        selector: INT,
        calls: "socket bind connect listen accept getsockname getpeername socketpair send recv sendto recvfrom shutdown \
                setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg",
    },
    Multiplexer {
        syscall: "ipc",
        // The upper half holds a version, which most calls ignore.
        selector: 0xffff,
        calls: "semop semget semctl semtimedop - - - - - - msgsnd msgrcv msgget msgctl - - - - - - shmat shmdt shmget \
                shmctl",
    },
];

impl Multiplexer {
    /// The multiplexer that can make this call, and the call's number there.
    pub fn of(syscall: &str) -> Option<(&'static Self, u64)> {
        MULTIPLEXERS.iter().find_map(|multiplexer| {
            let mut numbered = multiplexer.calls.split_whitespace().zip(1..);
            let (_, number) = numbered.find(|(call, _)| *call == syscall && *call != "-")?;
            Some((multiplexer, number))
        })
    }

    pub fn is_one(syscall: &str) -> bool {
        Self::named(syscall).is_some()
    }

    pub fn named(syscall: &str) -> Option<&'static Self> {
        MULTIPLEXERS.iter().find(|one| one.syscall == syscall)
    }

    pub fn calls(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.calls.split_whitespace().filter(|call| *call != "-")
    }
}

pub(super) const IO_URING: &str = "io_uring_setup io_uring_enter io_uring_register";

/// The syscalls whose work a ring can be given.
const DONE_BY_IO_URING: &str = "socket bind listen accept accept4 connect shutdown getsockname getpeername getsockopt \
    setsockopt send sendto sendmsg recv recvfrom recvmsg open openat openat2 close pipe pipe2 read readv pread64 preadv \
    preadv2 write writev pwrite64 pwritev pwritev2 splice tee fsync fdatasync sync_file_range fallocate ftruncate \
    fadvise64 madvise statx rename renameat renameat2 unlink unlinkat rmdir mkdir mkdirat symlink symlinkat link linkat \
    getxattr fgetxattr setxattr fsetxattr epoll_ctl epoll_wait waitid futex_wait futex_waitv futex_wake";

/// What 32-bit architectures add to the name of a syscall for its form with wider numbers.
const TWIN_SUFFIXES: [&str; 3] = ["32", "64", "_time64"];

/// The other forms of a syscall whose names follow no pattern.
const TWINS: [(&str, &str); 24] = [
    ("clone", "clone3"),
    ("fadvise64", "fadvise64_64 arm_fadvise64_64"),
    ("fstat", "oldfstat"),
    ("getdents", "readdir"),
    ("getrlimit", "ugetrlimit"),
    ("lseek", "_llseek"),
    ("lstat", "oldlstat"),
    ("mmap", "mmap2"),
    ("newfstatat", "fstatat64"),
    ("recvfrom", "recv"),
    ("rt_sigaction", "sigaction signal"),
    ("rt_sigpending", "sigpending"),
    ("rt_sigprocmask", "sigprocmask sgetmask ssetmask"),
    ("rt_sigreturn", "sigreturn"),
    ("rt_sigsuspend", "sigsuspend"),
    ("select", "_newselect"),
    ("sendto", "send"),
    ("setpriority", "nice"),
    ("settimeofday", "stime"),
    ("stat", "oldstat"),
    ("sync_file_range", "sync_file_range2 arm_sync_file_range"),
    ("umount2", "umount"),
    ("uname", "olduname oldolduname"),
    ("wait4", "waitpid"),
];

/// Every way to these syscalls, whose names are set apart by spaces.
pub(super) fn ways_to_syscalls(syscalls: &'static str) -> Vec<Way> {
    let mut ways = Vec::new();
    for form in syscalls.split_whitespace().flat_map(forms) {
        ways.push(Way::always(form));
        ways.extend(side_ways(form));
    }
    ways
}

/// Every way to sockets of these kinds, each given by conditions on the family, the type and the protocol.
pub(super) fn ways_to_sockets(kinds: impl IntoIterator<Item = Vec<Condition>>) -> Vec<Way> {
    // socketpair makes both sockets before it asks whether their family has pairs.
    const MAKERS: [&str; 2] = ["socket", "socketpair"];
    let mut ways: Vec<Way> = MAKERS.into_iter().flat_map(side_ways).collect();
    for kind in kinds {
        ways.extend(MAKERS.map(|syscall| Way::when(syscall, kind.clone())));
    }
    ways
}

/// A syscall and its twins.
fn forms(syscall: &'static str) -> Vec<&'static str> {
    let by_suffix = TWIN_SUFFIXES
        .iter()
        .filter_map(|suffix| names::known(&format!("{syscall}{suffix}")))
        .filter(|twin| !names::is_on_64_bits(twin));
    let listed = TWINS
        .iter()
        .filter(|(name, _)| *name == syscall)
        .flat_map(|(_, twins)| twins.split_whitespace());
    [syscall]
        .into_iter()
        .chain(by_suffix)
        .chain(listed)
        .collect()
}

/// The ways to a syscall that hide its arguments.
fn side_ways(syscall: &str) -> Vec<Way> {
    let mut ways = Vec::new();
    if let Some((multiplexer, number)) = Multiplexer::of(syscall) {
        let chosen = Condition::bits(0, multiplexer.selector, number);
        ways.push(Way::when(multiplexer.syscall, vec![chosen]));
    }
    if DONE_BY_IO_URING
        .split_whitespace()
        .any(|name| name == syscall)
    {
        ways.extend(IO_URING.split_whitespace().map(Way::always));
    }
    ways
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seccomp::NAMED_RULES;

    #[test]
    fn every_name_in_the_tables_is_a_syscall() {
        let twins = TWINS.iter().flat_map(|(name, twins)| [*name, *twins]);
        let multiplexed = MULTIPLEXERS.iter().map(|multiplexer| multiplexer.calls);
        let named = NAMED_RULES.iter().flat_map(|rule| (rule.ways)());
        let lists = twins
            .chain(multiplexed)
            .chain([DONE_BY_IO_URING])
            .chain(named.map(|way| way.syscall));
        for name in lists.flat_map(str::split_whitespace) {
            assert!(name == "-" || names::known(name).is_some(), "{name}");
        }
    }
}
