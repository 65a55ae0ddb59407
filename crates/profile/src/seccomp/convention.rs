//! The ways in which a program can call the kernel. Each numbers the syscalls differently.

use berth_api::seccomp::Architecture;
use syscalls::{arm, x86};

use super::{Machine, names};

/// The kernel's names for the 32-bit architectures, in filters and audit records.
pub(super) const AUDIT_X86: u32 = 0x4000_0003;
pub(super) const AUDIT_ARM: u32 = 0x4000_0028;

/// The calls whose arguments x32 lays out in a way of its own, from number 512. It shares the others with x86-64.
const X32_OWN: &str = "rt_sigaction rt_sigreturn ioctl readv writev recvfrom sendmsg recvmsg execve ptrace \
    rt_sigpending rt_sigtimedwait rt_sigqueueinfo sigaltstack timer_create mq_notify kexec_load waitid \
    set_robust_list get_robust_list vmsplice move_pages preadv pwritev rt_tgsigqueueinfo recvmmsg sendmmsg \
    process_vm_readv process_vm_writev setsockopt getsockopt io_setup io_submit execveat preadv2 pwritev2";
/// The calls that only ARM has, from one above [`Convention::ARM_PRIVATE`].
const ARM_OWN: &str = "breakpoint cacheflush usr26 usr32 set_tls get_tls";

/// A calling convention of a [`Machine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// That of the machine's 64-bit programs.
    Native(Machine),
    /// That of 32-bit programs on x86-64.
    X86,
    /// The instructions of x86-64, with 32-bit pointers.
    X32,
    /// That of 32-bit programs on arm64.
    Arm,
}

impl Convention {
    /// This bit is set in the number of every x32 call.
    pub const X32_BIT: i64 = 0x4000_0000;
    /// The numbers of ARM's private calls lie just above this.
    pub const ARM_PRIVATE: i64 = 0xf_0000;

    /// The convention of a call. The kernel does not count x32 as 32-bit, and tells it by the number.
    pub fn of(machine: Machine, is_32_bit: bool, number: i64) -> Self {
        match machine {
            Machine::X86_64 if is_32_bit => Self::X86,
            Machine::X86_64 if number >= Self::X32_BIT => Self::X32,
            Machine::Aarch64 if is_32_bit => Self::Arm,
            _ => Self::Native(machine),
        }
    }

    /// The convention of the call in an audit record.
    pub(crate) fn of_audit(architecture: u32, number: i64) -> Option<Self> {
        match architecture {
            AUDIT_X86 => Some(Self::X86),
            AUDIT_ARM => Some(Self::Arm),
            _ => Some(Self::of(Machine::of_audit(architecture)?, false, number)),
        }
    }

    /// Splits what [`Self::access`] gives into the convention, unless that is the native one, and the name.
    pub fn split(access: &str) -> (Option<Self>, &str) {
        for convention in [Self::X86, Self::X32, Self::Arm] {
            if let Some(name) = access.strip_prefix(convention.prefix()) {
                return (Some(convention), name);
            }
        }
        (None, access)
    }

    /// Its name in profiles.
    pub fn architecture(self) -> Architecture {
        match self {
            Self::Native(machine) => machine.architecture(),
            Self::X86 => Architecture::X86,
            Self::X32 => Architecture::X32,
            Self::Arm => Architecture::Arm,
        }
    }

    /// A call as traces, denials and audits name it: `mkdir`, or `x86/mkdir`. A number that has no name gives words
    /// with a space, which no profile takes for a syscall.
    pub fn access(self, number: i64) -> String {
        let prefix = self.prefix();
        match self
            .name(number)
            .or_else(|| names::newest(number & !Self::X32_BIT))
        {
            Some(name) => format!("{prefix}{name}"),
            None => format!("{prefix}other syscall {number}"),
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Native(_) => "",
            Self::X86 => "x86/",
            Self::X32 => "x32/",
            Self::Arm => "arm/",
        }
    }

    fn name(self, number: i64) -> Option<&'static str> {
        let above = |first: i64| usize::try_from(number.checked_sub(first)?).ok();
        let name = match self {
            Self::Native(machine) => machine.name(above(0)?)?,
            Self::X86 => x86::Sysno::new(above(0)?)?.name(),
            Self::X32 => match above(Self::X32_BIT + 512) {
                Some(index) => X32_OWN.split(' ').nth(index)?,
                None => Machine::X86_64.name(above(Self::X32_BIT)?)?,
            },
            Self::Arm => match above(Self::ARM_PRIVATE + 1) {
                Some(index) => ARM_OWN.split(' ').nth(index)?,
                None => arm::Sysno::new(above(0)?)?.name(),
            },
        };
        Some(name.trim_start_matches("r#"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_number_is_another_call_in_each_convention() {
        for (machine, is_32_bit, number, access) in [
            (Machine::X86_64, false, 1, "write"),
            (Machine::X86_64, true, 1, "x86/exit"),
            (Machine::X86_64, true, 102, "x86/socketcall"),
            (Machine::X86_64, false, 0x4000_0001, "x32/write"),
            (Machine::X86_64, false, 0x4000_0000 + 520, "x32/execve"),
            (Machine::X86_64, false, 0x4000_0000 + 547, "x32/pwritev2"),
            (Machine::X86_64, false, -1, "other syscall -1"),
            (Machine::X86_64, true, 999, "x86/other syscall 999"),
            (Machine::Aarch64, false, 1, "io_destroy"),
            (Machine::Aarch64, true, 1, "arm/exit"),
            (Machine::Aarch64, true, 0xf_0005, "arm/set_tls"),
        ] {
            let convention = Convention::of(machine, is_32_bit, number);
            assert_eq!(convention.access(number), access);
        }
    }

    #[test]
    fn every_32_bit_name_is_one_that_profiles_know() {
        for (convention, first) in [
            (Convention::X86, 0),
            (Convention::X32, Convention::X32_BIT),
            (Convention::Arm, 0),
            (Convention::Arm, Convention::ARM_PRIVATE),
        ] {
            for number in first..first + 600 {
                let access = convention.access(number);
                let (found, name) = Convention::split(&access);
                assert_eq!(found, Some(convention));
                assert!(name.contains(' ') || names::known(name).is_some(), "{name}");
            }
        }
        assert_eq!(Convention::split("mkdir"), (None, "mkdir"));
    }
}
