//! Why a profile cannot be installed.

use berth_api::seccomp::{Action, Architecture, RUNTIME_DEFAULT};

use super::MAX_FILE_BYTES;
use crate::message::Quoted;

/// Why a profile cannot be installed. The message names the profile at fault, the field and the fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The chain was empty.
    #[error("there is no profile to render")]
    NoProfile,
    /// A runtime would refuse the file.
    #[error("profile {}: {field}: {fault}", Quoted(.profile))]
    Invalid {
        /// The profile that holds the field, which may be a base.
        profile: String,
        /// The path of the field, from `spec`.
        field: String,
        /// What is wrong with it.
        fault: Fault,
    },
    /// The file would be over [`MAX_FILE_BYTES`].
    #[error(
        "profile {}: spec.syscalls: the file would have at least {} KiB, and the limit is {} KiB; remove rules, or join \
         those with the same action",
        Quoted(.profile), .bytes.div_ceil(1024), MAX_FILE_BYTES / 1024
    )]
    TooLarge {
        /// The profile whose file it is.
        profile: String,
        /// The size of the file, or of its syscall names if those alone are too much.
        bytes: usize,
    },
    /// The allow list lacks a syscall that an inspected rule names.
    #[error(
        "profile {}: spec.syscalls[{rule}]: this cluster does not permit {action} for {}; remove the syscall, or have \
         it added to the chart value seccomp.allowedSyscalls",
        Quoted(.profile), Quoted(.syscall)
    )]
    SyscallRefused {
        /// The profile that holds the rule, which may be a base.
        profile: String,
        /// The rule's index there.
        rule: usize,
        /// The rule's action.
        action: Action,
        /// The unlisted syscall.
        syscall: String,
    },
    /// The default action is one that the allow list inspects.
    #[error(
        "profile {}: spec.defaultAction: {action} would reach syscalls outside the chart value \
         seccomp.allowedSyscalls; use an action that seccomp.allowedActions does not inspect",
        Quoted(.profile)
    )]
    DefaultRefused {
        /// The profile being rendered.
        profile: String,
        /// Its default action.
        action: Action,
    },
}

impl Error {
    /// Whether the cluster's allow list, and not a fault in the profile, is the cause.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::SyscallRefused { .. } | Self::DefaultRefused { .. }
        )
    }

    pub(super) fn invalid(profile: &str, field: impl Into<String>, fault: Fault) -> Self {
        Self::Invalid {
            profile: profile.into(),
            field: field.into(),
            fault,
        }
    }
}

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// This text is not an unsigned 64-bit number.
    #[error("{} is not a 64-bit number; use 0 to 18446744073709551615, in decimal or after 0x", Quoted(.0))]
    Value(String),
    /// No argument has this index.
    #[error("there is no argument {0}; use 0 to 5")]
    Index(u32),
    /// A rule has this many conditions.
    #[error("{0} conditions are too many; use at most 6")]
    TooManyArgs(usize),
    /// A rule names no syscall.
    #[error("the list is empty; name a syscall, or remove the rule")]
    NoNames,
    /// A name is the empty string.
    #[error("the name is empty; remove it")]
    EmptyName,
    /// The error number is too large for its action.
    #[error("{errno} is more than runtimes accept; use at most {max}")]
    Errno {
        /// What was written.
        errno: u32,
        /// The most that the action takes.
        max: u32,
    },
    /// An architecture has the other byte order than the nodes.
    #[error(
        "{0} is big-endian, and no runtime on amd64 or arm64 can load a filter that has it; remove it"
    )]
    BigEndian(Architecture),
    /// The program would have at least this many instructions.
    #[error(
        "the filter takes at least {0} instructions, and the kernel loads at most 4096; use fewer rules with args"
    )]
    TooLong(usize),
    /// The default action is to notify.
    #[error("runtimes refuse SCMP_ACT_NOTIFY as the default; put that action on single rules")]
    NotifyByDefault,
    /// A notify rule names `write`.
    #[error(
        "runc needs \"write\" to reach the listener and refuses SCMP_ACT_NOTIFY on it; give it another action"
    )]
    NotifyOnWrite,
    /// A notify rule has nobody to answer it.
    #[error(
        "not set, but spec.syscalls[{rule}] of {} uses SCMP_ACT_NOTIFY; set it to the listener's socket",
        Quoted(.profile)
    )]
    NoListener {
        /// The profile that holds the rule, which may be a base.
        profile: String,
        /// The rule's index there.
        rule: usize,
    },
    /// There is metadata but no listener.
    #[error("there is no listener to receive it; set spec.listenerPath, or remove this field")]
    MetadataWithoutListener,
    /// An item of `spec.block` is not known. The text has the fix.
    #[error("{0}")]
    UnknownCall(String),
    /// A block would cut the rules for this syscall into more, or more intricate ones, than runtimes load.
    #[error(
        "spec.block cannot be taken out of these conditions on {} in rules that runtimes can load; use fewer \
         of them, and compare with SCMP_CMP_EQ",
        Quoted(.0)
    )]
    TooIntricate(String),
    /// The base starts with `builtin://`, and Berth has no such profile.
    #[error("there is no built-in profile {}; use {RUNTIME_DEFAULT}", Quoted(.0))]
    UnknownBuiltin(String),
    /// The default action undoes the built-in base.
    #[error(
        "{0} lets through what {RUNTIME_DEFAULT} denies, because that base only lists what to allow; use \
         SCMP_ACT_ERRNO, or remove the base"
    )]
    OpenOverBuiltin(Action),
    /// A rule for this syscall ends at a comparison that other rules have with another outcome.
    #[error(
        "libseccomp refuses these args for {}, because another rule with another outcome starts with a like comparison; \
         give both the same action, or compare with SCMP_CMP_EQ",
        Quoted(.0)
    )]
    Clash(String),
    /// The same, but only where the upper halves of the numbers are left out.
    #[error(
        "on a 32-bit architecture libseccomp refuses these args for {}, because another rule with another outcome has a \
         like comparison in the lower 32 bits; give both the same action, or list only 64-bit architectures",
        Quoted(.0)
    )]
    ClashOn32Bits(String),
    /// The same, among the rules that libseccomp repeats for a multiplexer.
    #[error(
        "libseccomp repeats the rules of {} for {multiplexer} without their first argument, and refuses two outcomes \
         there; give them the same action, give {multiplexer} a rule without args before them, or list no architecture \
         that has {multiplexer}, such as SCMP_ARCH_X86",
        Quoted(.name)
    )]
    RepeatedClash {
        /// The syscall that the rule names.
        name: String,
        /// `socketcall` or `ipc`.
        multiplexer: String,
    },
    /// libseccomp would loop for ever over the rules of this syscall.
    #[error(
        "libseccomp never finishes compiling these args for {}, because another rule starts with a like range or \
         inequality and goes on differently; compare that argument with SCMP_CMP_EQ, or swap the two rules",
        Quoted(.0)
    )]
    Endless(String),
    /// An earlier rule has these conditions, or starts with them, and has another outcome.
    #[error(
        "spec.syscalls[{earlier}] gives {} another outcome under these conditions, which runtimes refuse; remove one \
         of the two, or change its args",
        Quoted(.syscall)
    )]
    Conflict {
        /// The syscall that both name.
        syscall: String,
        /// The index of the other rule.
        earlier: usize,
    },
}
