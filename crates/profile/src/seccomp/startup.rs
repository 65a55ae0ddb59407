//! What container runtimes call after they have loaded a container's filter, and before its program runs.
//!
//! Only a privileged process may load a filter without `no_new_privs`. So for a container that may gain privileges, the
//! runtime loads it early, and changes the user and the capabilities under it. `shared::startup` checks the list on runc.

use berth_api::seccomp::Action;

use super::{
    Filter, Machine,
    rule::is_open,
    space::{Found, Search, Width},
};
use Refused::{CrunGoesOn, RuncGoesOn, Stops};
use When::{Always, Sometimes, UnlessNoNewPrivileges};

/// A call that a runtime makes under the container's filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    /// The syscall.
    pub call: &'static str,
    /// Who makes it, as the subject of a sentence in the singular.
    pub runtimes: &'static str,
    /// In which starts.
    pub when: When,
    refused: Refused,
}

/// In which starts a runtime makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    /// In every one.
    Always,
    /// In every one of a container without `allowPrivilegeEscalation: false`.
    UnlessNoNewPrivileges,
    /// It depends on timing, on the container's user, or on a runtime other than the current runc.
    Sometimes,
}

/// What the runtime does when the call returns an error. None outlives an action that kills or traps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Refused {
    Stops,
    RuncGoesOn,
    CrunGoesOn,
}

const EVERY: &str = "every runtime";
const RUNC: &str = "runc";
/// These releases began to check each path under `/proc` that they open.
const NEW_RUNC: &str = "runc since 1.2.8 and 1.3.3";
const CRUN: &str = "crun";

const fn need(call: &'static str, runtimes: &'static str, when: When, refused: Refused) -> Need {
    Need {
        call,
        runtimes,
        when,
        refused,
    }
}

/// The calls of runc 1.1 to 1.3 and of crun, ordered by [`When`]. One that runtimes treat differently is listed twice.
pub const NEEDS: &[Need] = &[
    need("close", RUNC, Always, Stops),
    need("execve", EVERY, Always, Stops),
    need("fcntl", NEW_RUNC, Always, RuncGoesOn),
    need("fstat", NEW_RUNC, Always, Stops),
    need("fstatfs", RUNC, Always, Stops),
    need("getdents64", RUNC, Always, Stops),
    need("openat", RUNC, Always, Stops),
    need("openat2", NEW_RUNC, Always, RuncGoesOn),
    need("statx", NEW_RUNC, Always, Stops),
    need("write", RUNC, Always, Stops),
    need("capget", RUNC, UnlessNoNewPrivileges, Stops),
    need("capset", EVERY, UnlessNoNewPrivileges, Stops),
    need("chdir", RUNC, UnlessNoNewPrivileges, Stops),
    need("close_range", NEW_RUNC, UnlessNoNewPrivileges, RuncGoesOn),
    need("epoll_ctl", RUNC, UnlessNoNewPrivileges, RuncGoesOn),
    need("faccessat2", RUNC, UnlessNoNewPrivileges, RuncGoesOn),
    need("getcwd", RUNC, UnlessNoNewPrivileges, Stops),
    need("getpid", RUNC, UnlessNoNewPrivileges, RuncGoesOn),
    need("getppid", RUNC, UnlessNoNewPrivileges, Stops),
    need("newfstatat", RUNC, UnlessNoNewPrivileges, Stops),
    need("prctl", EVERY, UnlessNoNewPrivileges, Stops),
    need("read", RUNC, UnlessNoNewPrivileges, Stops),
    need("setgid", RUNC, UnlessNoNewPrivileges, Stops),
    need("setgroups", RUNC, UnlessNoNewPrivileges, Stops),
    need("setuid", RUNC, UnlessNoNewPrivileges, Stops),
    need("tgkill", NEW_RUNC, UnlessNoNewPrivileges, RuncGoesOn),
    // Go's scheduler and allocator, a signal that arrives meanwhile, and the end of a start that fails.
    need("exit_group", RUNC, Sometimes, Stops),
    need("futex", RUNC, Sometimes, Stops),
    need("mmap", RUNC, Sometimes, Stops),
    need("rt_sigreturn", RUNC, Sometimes, Stops),
    // It hands the standard streams to a user other than root.
    need("fchown", RUNC, Sometimes, RuncGoesOn),
    // Later releases do without it.
    need("openat2", "runc 1.2.8 or 1.3.3", Sometimes, Stops),
    need("close_range", CRUN, Sometimes, CrunGoesOn),
    // These are for a container that may gain privileges.
    need("rt_sigaction", CRUN, Sometimes, Stops),
    need("rt_sigprocmask", CRUN, Sometimes, Stops),
    need("setresgid", CRUN, Sometimes, Stops),
    need("setresuid", CRUN, Sometimes, Stops),
];

impl Filter {
    /// The needs that this filter does not meet whatever the arguments are, with each call once, in the order of
    /// [`NEEDS`].
    pub fn lacks_to_start(&self) -> Vec<&'static Need> {
        let mut lacking: Vec<&'static Need> = Vec::new();
        for need in NEEDS {
            let is_listed = lacking.iter().any(|earlier| earlier.call == need.call);
            if !is_listed && !self.may_meet(need) {
                lacking.push(need);
            }
        }
        lacking
    }

    fn may_meet(&self, need: &Need) -> bool {
        // Nothing traces a runtime, so a traced call fails with ENOSYS.
        let runs = |action: Action| is_open(action) && action != Action::Trace;
        let returns = |action: Action| action >= Action::Errno;
        match need.refused {
            Stops => self.may_give(need.call, runs),
            CrunGoesOn => self.may_give(need.call, returns),
            RuncGoesOn => self.may_give(need.call, returns) || self.is_above_all_rules(need.call),
        }
    }

    /// Whether some arguments get one of the `wanted` actions.
    fn may_give(&self, syscall: &str, wanted: impl Fn(Action) -> bool) -> bool {
        let decision = self.decision(syscall);
        let found = Search::new().find(decision.size(), |space| {
            decision.may_get(&wanted, Width::Bits64, space)
        });
        found != Found::Nothing
    }

    /// runc answers ENOSYS to a syscall whose number is above all that the rules name, in place of a default that denies.
    fn is_above_all_rules(&self, syscall: &str) -> bool {
        [Machine::X86_64, Machine::Aarch64]
            .into_iter()
            .any(|machine| {
                let mut from_it_up = machine.names().skip_while(|name| *name != syscall);
                !from_it_up.any(|name| self.by_syscall.contains_key(name))
            })
    }
}
