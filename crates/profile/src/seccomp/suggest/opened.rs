//! What a suggestion allows besides the calls that were denied.

use std::collections::BTreeSet;

use super::{Denials, allows_all};
use crate::seccomp::{
    Convention, enosys,
    loaded::{Loaded, Table},
    names,
    rule::Outcome,
    ways::{IO_URING, MULTIPLEXERS, Multiplexer, ways_to_syscalls},
    words,
};

/// Syscalls that can do each other's work. The table of [ways](crate::seccomp::ways) has their 32-bit forms.
const FAMILIES: [&str; 24] = [
    "accept accept4",
    "access faccessat faccessat2",
    "chmod fchmod fchmodat fchmodat2",
    "chown fchown fchownat lchown",
    "clone clone3 fork vfork",
    "clone clone3 unshare",
    "creat open openat openat2 open_by_handle_at",
    "dup dup2 dup3",
    "execve execveat",
    "kill pidfd_send_signal rt_sigqueueinfo tgkill tkill",
    "link linkat",
    "mkdir mkdirat",
    "mknod mknodat",
    "mount fsmount fsopen mount_setattr move_mount open_tree",
    "mprotect pkey_mprotect",
    "ptrace process_vm_readv process_vm_writev",
    "rename renameat renameat2",
    "rmdir unlink unlinkat",
    "send sendmmsg sendmsg sendto",
    "setrlimit prlimit64",
    "setxattr fsetxattr lsetxattr setxattrat",
    "socket socketpair",
    "symlink symlinkat",
    "init_module finit_module",
];

/// `edited` are the syscalls that have got a rule which allows all their calls.
pub(super) fn warnings(
    old: &Loaded,
    new: &Loaded,
    denials: &Denials,
    edited: &BTreeSet<&str>,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let restricted = restricted(new);
    for name in edited {
        let shown = words::name(name);
        let before = old.rules(name, Table::NATIVE);
        if before == new.rules(name, Table::NATIVE) {
            continue;
        }
        if !before.cases.is_empty() {
            warnings.push(format!(
                "a denial does not tell the arguments, so the filter on {shown} is cancelled; to keep it, add a rule with \
                 the args that the program needs instead"
            ));
        } else if before.otherwise.is_handed_on() {
            let was = words::outcome(before.otherwise);
            warnings.push(format!("{shown} was {was}, and now simply runs"));
        }
        if !denials[name].contains(&None) && names::is_on_64_bits(name) {
            warnings.push(format!(
                "only a 32-bit program was denied {shown}, but a rule holds for 64-bit programs too"
            ));
        }
        let others = got_round(name, new, &restricted);
        if !others.is_empty() {
            warnings.push(format!(
                "{shown} can do the work of {}, so allowing it gets round the rules for that; {}",
                words::some_of(&others),
                instead_of(name)
            ));
        }
    }
    warnings.extend(still_multiplexed(new, denials, edited));
    warnings.extend(unsettled_multiplexers(old, new));
    for (convention, _) in new.conventions() {
        if !old.covers(convention) {
            warnings.push(format!(
                "spec.architectures: with {}, programs for it may make every call that the profile allows, and not only \
                 those that were denied",
                convention.architecture()
            ));
        }
    }
    if let Some(calls) = enosys::lost(old, new) {
        warnings.push(format!(
            "runc answers ENOSYS above the highest syscall of a profile, which is now higher, so {calls} are now {}; \
             give those that programs try first, such as clone3, a rule with errnoRet: 38",
            words::outcome(new.default)
        ));
    }
    warnings
}

/// Each syscall of which some calls do not simply run, and the syscalls that are a way to it.
fn restricted(file: &Loaded) -> Vec<(&'static str, Vec<&'static str>)> {
    let is_restricted = |name: &&str| {
        let mut outcomes = file.rules(name, Table::NATIVE).outcomes();
        outcomes.any(|outcome| outcome.blocks() || outcome.is_handed_on())
    };
    let with_ways = |name: &'static str| {
        let mut ways: Vec<&str> = ways_to_syscalls(name).iter().map(|it| it.syscall).collect();
        let families = FAMILIES.iter().map(|family| family.split(' '));
        ways.extend(
            families
                .filter(|it| it.clone().any(|member| member == name))
                .flatten(),
        );
        (name, ways)
    };
    names::all().filter(is_restricted).map(with_ways).collect()
}

/// The restricted syscalls whose work this one can do.
fn got_round(
    name: &str,
    file: &Loaded,
    restricted: &[(&'static str, Vec<&str>)],
) -> Vec<&'static str> {
    let is_unreachable = Multiplexer::is_one(name) && !file.covers(Convention::X86);
    if is_unreachable || names::known(name).is_none() {
        return Vec::new();
    }
    // An allow list lacks most relatives of any call. That is worth a word only if one call stands for many.
    let stands_for_many = Multiplexer::is_one(name) || IO_URING.split(' ').any(|it| it == name);
    let has_a_rule = |other: &str| !file.given(other, Table::NATIVE).is_empty();
    let reached = restricted.iter().filter(|(other, ways)| {
        *other != name && ways.contains(&name) && (stands_for_many || has_a_rule(other))
    });
    let mut others: Vec<&str> = reached.map(|(other, _)| *other).collect();
    // A profile turns clone3 away only so that programs use clone.
    if name == "clone" {
        others.retain(|other| *other != "clone3");
    }
    others.sort_by_key(|other| !has_a_rule(other));
    others
}

fn instead_of(name: &str) -> &'static str {
    if ["clone3", "openat2"].contains(&name) || name.starts_with("io_uring") {
        "a filter cannot see its arguments, and most programs do without it if it gets errnoRet: 38"
    } else {
        "leave it out unless the program needs it"
    }
}

/// No rule can allow a multiplexer under a default that allows, so it keeps the denials that it gets from its calls.
fn still_multiplexed(new: &Loaded, denials: &Denials, edited: &BTreeSet<&str>) -> Vec<String> {
    let mut warnings = Vec::new();
    for name in edited {
        let on_x86 = new.rules(name, Table::X86);
        let is_wanted_on_x86 = denials[name].contains(&Some(Convention::X86));
        if is_wanted_on_x86
            && allows_all(new.rules(name, Table::NATIVE))
            && on_x86.outcomes().any(Outcome::blocks)
        {
            warnings.push(format!(
                "{name} stays denied for the calls whose own rules deny them; allow the one that the program needs"
            ));
        }
    }
    warnings
}

/// A rule that libseccomp repeats for a multiplexer joins its other rules, and calls that go astray there can meet it.
fn unsettled_multiplexers(old: &Loaded, new: &Loaded) -> Vec<String> {
    let mut warnings = Vec::new();
    for name in MULTIPLEXERS.iter().map(|multiplexer| multiplexer.syscall) {
        let [was, is] = [old, new].map(|file| file.rules(name, Table::X86));
        let can_go_astray = is.cases.iter().chain(was.cases).any(|it| it.when.len() > 1);
        if old.covers(Convention::X86) && was != is && !is.cases.is_empty() && can_go_astray {
            warnings.push(format!(
                "on 32-bit x86 the change also reaches {name}, where libseccomp may apply a rule to other calls; give \
                 {name} a rule without args, or remove SCMP_ARCH_X86"
            ));
        }
    }
    warnings
}
