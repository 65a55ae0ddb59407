//! The file, in the format of `linux.seccomp` in the OCI runtime specification.

use std::collections::BTreeMap;

use berth_api::seccomp::{Action, Architecture, Flag, SeccompProfileSpec};
use serde::Serialize;

use super::{
    Error, MAX_FILE_BYTES,
    rule::{Condition, Entry, Outcome, Profile},
};

/// Fields are written in this order. Changing it changes every digest, and so rewrites every file on every node.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File<'a> {
    default_action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_errno_ret: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    architectures: Vec<Architecture>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listener_path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listener_metadata: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    syscalls: Vec<FileRule<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    flags: &'a [Flag],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileRule<'a> {
    names: Vec<&'a str>,
    action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    errno_ret: Option<u32>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    args: &'a [Condition],
}

impl<'a> File<'a> {
    pub fn new(
        spec: &'a SeccompProfileSpec,
        default: Outcome,
        architectures: &[Architecture],
        syscalls: Vec<FileRule<'a>>,
    ) -> Self {
        Self {
            default_action: default.action,
            default_errno_ret: default.errno,
            // runc does not know this name, and a filter always covers the node's own architecture.
            architectures: architectures
                .iter()
                .copied()
                .filter(|arch| *arch != Architecture::Native)
                .collect(),
            listener_path: present(spec.listener_path.as_ref()),
            listener_metadata: present(spec.listener_metadata.as_ref()),
            syscalls,
            flags: &spec.flags,
        }
    }

    pub fn encode(&self, profile: &str) -> Result<String, Error> {
        #[expect(
            clippy::expect_used,
            reason = "only maps and hand-written serializers can fail, and there are none"
        )]
        let content =
            serde_json::to_string(self).expect("strings, numbers and lists are valid JSON");
        require_size(profile, content.len())?;
        Ok(content)
    }
}

impl<'a> FileRule<'a> {
    pub fn new(names: Vec<&'a str>, outcome: Outcome, args: &'a [Condition]) -> Self {
        Self {
            names,
            action: outcome.action,
            errno_ret: outcome.errno,
            args,
        }
    }
}

/// A profile's rules in its author's order.
pub(super) fn as_written<'a>(profile: &'a Profile) -> Vec<FileRule<'a>> {
    let rules = profile.rules.iter();
    rules
        .map(|rule| {
            FileRule::new(
                rule.names.iter().map(String::as_str).collect(),
                rule.outcome,
                &rule.args,
            )
        })
        .collect()
}

/// One rule for each filter and outcome, with the names in the order of `entries`.
///
/// Sorting by filter puts each before those that start with it. libseccomp can refuse the other order.
pub(super) fn grouped<'a>(entries: &[Entry<'a>]) -> Vec<FileRule<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        groups
            .entry((entry.filter, entry.outcome))
            .or_default()
            .push(entry.syscall);
    }
    groups
        .into_iter()
        .map(|((filter, outcome), names)| FileRule::new(names, outcome, &filter.written))
        .collect()
}

/// Fails early if the names alone, each with its quotes and a comma, would overfill a file.
pub(super) fn require_room<'a>(
    profile: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), Error> {
    require_size(profile, names.map(|name| name.len() + r#""","#.len()).sum())
}

fn require_size(profile: &str, bytes: usize) -> Result<(), Error> {
    if bytes > MAX_FILE_BYTES {
        Err(Error::TooLarge {
            profile: profile.into(),
            bytes,
        })
    } else {
        Ok(())
    }
}

/// Runtimes take an empty string for an absent one.
pub(super) fn present(text: Option<&String>) -> Option<&str> {
    text.map(String::as_str).filter(|text| !text.is_empty())
}
