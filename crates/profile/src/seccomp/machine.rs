//! The syscall numbers of the architectures that Berth can record on.

use berth_api::seccomp::Architecture;
use syscalls::{aarch64, x86_64};

use super::convention::{AUDIT_ARM, AUDIT_X86, Convention};

/// A 64-bit, little-endian architecture. Its value is the kernel's name for it in filters and audit records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "the usual names")]
pub enum Machine {
    X86_64 = 0xc000_003e,
    Aarch64 = 0xc000_00b7,
}

impl Machine {
    /// Every number in use is lower.
    pub const SYSCALLS: u32 = 512;

    /// The one that this program was built for.
    pub fn own() -> Result<Self, &'static str> {
        match std::env::consts::ARCH {
            "x86_64" => Ok(Self::X86_64),
            "aarch64" => Ok(Self::Aarch64),
            _ => Err("this works only on x86_64 and aarch64"),
        }
    }

    pub(crate) fn of_audit(value: u32) -> Option<Self> {
        [Self::X86_64, Self::Aarch64]
            .into_iter()
            .find(|machine| *machine as u32 == value)
    }

    /// The kernel's name for the 32-bit architecture whose programs it runs too.
    pub fn audit_value_of_32_bits(self) -> u32 {
        match self {
            Self::X86_64 => AUDIT_X86,
            Self::Aarch64 => AUDIT_ARM,
        }
    }

    /// Its name in profiles.
    pub fn architecture(self) -> Architecture {
        match self {
            Self::X86_64 => Architecture::X86_64,
            Self::Aarch64 => Architecture::Aarch64,
        }
    }

    pub(super) fn name(self, number: usize) -> Option<&'static str> {
        let name = match self {
            Self::X86_64 => x86_64::Sysno::new(number)?.name(),
            // From 403 to 423 the table has calls that only 32-bit machines have.
            Self::Aarch64 => aarch64::Sysno::new(number)
                .filter(|_| !(403..=423).contains(&number))?
                .name(),
        };
        Some(if name == "fstatat" {
            "newfstatat"
        } else {
            name.trim_start_matches("r#")
        })
    }

    pub(super) fn names(self) -> impl Iterator<Item = &'static str> {
        (0..Self::SYSCALLS).filter_map(move |number| self.name(number as usize))
    }

    /// The name of a syscall, or words that no profile takes for one.
    pub fn access(self, number: i64) -> String {
        Convention::Native(self).access(number)
    }

    /// The number of a syscall.
    pub fn number(self, name: &str) -> Option<u32> {
        (0..Self::SYSCALLS).find(|number| self.name(*number as usize) == Some(name))
    }
}
