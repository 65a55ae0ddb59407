//! Checks, merges and renders security profiles.
//!
//! Everything here is a function of its arguments: the same input gives the same bytes and the same messages.

pub mod apparmor;
pub mod audit;
pub mod denials;
pub mod import;
pub mod learn;
pub mod meaning;
mod message;
pub mod seccomp;
pub mod selinux;
mod spec;
pub mod validity;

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
                "spec: the policy would have {} KiB, and the limit is {} KiB; remove rules, or use wildcards",
                content.len().div_ceil(1024),
                limit / 1024
            ));
        }
        Ok(Self {
            content,
            warnings: warnings.finish(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_past_its_limit_is_refused_with_that_and_its_size() {
        for (start, limit) in [("profile ", 256), ("(block ", 512)] {
            let of_size = |bytes: usize| {
                let content = start.to_owned() + &" ".repeat(bytes - start.len());
                Rendered::of(content, message::Warnings::default())
            };
            assert!(of_size(limit * 1024).is_ok());
            let message = of_size(limit * 1024 + 1).unwrap_err();
            let sizes = format!("have {} KiB, and the limit is {limit} KiB", limit + 1);
            assert!(message.contains(&sizes), "{message}");
        }
    }
}
