//! The cluster's limit on what profiles may permit.

use std::collections::BTreeSet;

use berth_api::seccomp::{Action, SeccompProfileSpec};

use super::{Error, rule::Entry};

/// The syscalls that profiles may permit.
#[derive(Clone, Debug, Default)]
pub struct AllowList {
    /// The permitted syscalls. While this is empty, every profile is accepted.
    pub syscalls: BTreeSet<String>,
    /// The actions whose rules are inspected. Empty means those that can let a call run: allow, log, trace and notify.
    pub actions: BTreeSet<Action>,
}

impl AllowList {
    /// Whether a file that was rendered earlier would still be accepted. An active list accepts no unreadable file.
    pub fn accepts(&self, content: &str) -> bool {
        // The file's fields are a subset of the spec's.
        self.syscalls.is_empty()
            || serde_json::from_str::<SeccompProfileSpec>(content).is_ok_and(|file| {
                !self.inspects(file.default_action)
                    && file.syscalls.iter().all(|rule| {
                        rule.names
                            .iter()
                            .all(|name| self.permits(rule.action, name))
                    })
            })
    }

    /// Refuses the first thing in a merged profile that goes beyond the list.
    pub(super) fn judge(
        &self,
        profile: &str,
        default: Action,
        entries: &[Entry],
    ) -> Result<(), Error> {
        if self.inspects(default) {
            return Err(Error::DefaultRefused {
                profile: profile.into(),
                action: default,
            });
        }
        match entries
            .iter()
            .find(|entry| !self.permits(entry.outcome.action, entry.syscall))
        {
            Some(entry) => Err(Error::SyscallRefused {
                profile: entry.profile.into(),
                rule: entry.rule,
                action: entry.outcome.action,
                syscall: entry.syscall.into(),
            }),
            None => Ok(()),
        }
    }

    fn permits(&self, action: Action, syscall: &str) -> bool {
        !self.inspects(action) || self.syscalls.contains(syscall)
    }

    fn inspects(&self, action: Action) -> bool {
        if self.syscalls.is_empty() {
            false
        } else if self.actions.is_empty() {
            matches!(
                action,
                Action::Allow | Action::Log | Action::Trace | Action::Notify
            )
        } else {
            self.actions.contains(&action)
        }
    }
}
