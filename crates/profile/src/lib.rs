//! Checks, merges and renders security profiles.
//!
//! Everything here is a function of its arguments: the same input gives the same bytes and the same messages.

pub mod apparmor;
pub mod audit;
pub mod import;
pub mod learn;
pub mod meaning;
mod message;
pub mod seccomp;
pub mod selinux;
mod spec;

use std::collections::BTreeSet;

use berth_api::Module;
pub use spec::Spec;

/// The largest file that is installed.
pub const MAX_FILE_BYTES: usize = 256 * 1024;

/// What the administrator lets profiles do.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The optional modules that are on.
    pub modules: BTreeSet<Module>,
    /// For seccomp.
    pub seccomp: seccomp::AllowList,
    /// For SELinux.
    pub selinux: selinux::Limits,
}

impl Policy {
    /// Whether profiles of this module are installed.
    pub fn is_on(&self, module: Module) -> bool {
        module == Module::Seccomp || self.modules.contains(&module)
    }
}

/// A profile that can be installed.
#[derive(Clone, Debug, PartialEq)]
pub struct Rendered {
    /// The text of the file.
    pub content: String,
    /// What looks like a mistake.
    pub warnings: Vec<String>,
}

impl Rendered {
    fn of(content: String, warnings: message::Warnings) -> Result<Self, String> {
        // SELinux's raw kind has always taken more than the others.
        let limit = if content.starts_with("(block ") {
            2 * MAX_FILE_BYTES
        } else {
            MAX_FILE_BYTES
        };
        if content.len() > limit {
            return Err(format!(
                "spec: the policy would be over {} KiB; remove rules, or use wildcards",
                limit / 1024
            ));
        }
        Ok(Self {
            content,
            warnings: warnings.finish(),
        })
    }
}
