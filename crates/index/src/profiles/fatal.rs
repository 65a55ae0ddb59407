//! An edit under which no container can start is kept from the nodes while the profile is in use.

use berth_api::{Condition, ProfileFile};
use berth_mutate::container::Container;
use berth_profile::seccomp::{Need, When};
use jiff::Timestamp;
use serde_json::Value;

use super::{Entry, Fault, Version};
use crate::{Index, pods::Pod};

impl Index {
    /// The version of a profile that the nodes are to get, or why they get none.
    pub fn version<'a>(&self, entry: &'a Entry) -> Result<&'a Version, Fault> {
        let version = self.catalog().version(entry)?;
        match self.fatal_lack(entry, version) {
            Some(need) => Err(withheld(version, need)),
            None => Ok(version),
        }
    }

    /// A call that runtimes need, that the published version allows, and that this one would take from its users.
    fn fatal_lack(&self, entry: &Entry, version: &Version) -> Option<&'static Need> {
        if version.lacks.is_empty() || version.allow_fatal || version.audit.is_some() {
            return None;
        }
        let published = self.published().of(&entry.file)?;
        let lacked = |call: &str| published.lacks.iter().any(|other| other == call);
        // Without that call no runtime starts anything, so there is no good version to keep.
        if published.digest == version.digest || lacked("execve") {
            return None;
        }
        // The last pod goes before the next one comes in many a rollout, and that must not let the edit through.
        let was_withheld = entry.profile.status.holds(Condition::WITHHELD);
        let is_for_any_pod = was_withheld || self.is_named_by_a_rule(&entry.file);
        let mut newly_lacking = version.lacks.iter().filter(|need| !lacked(need.call));
        let fatal = newly_lacking.find(|need| {
            let mut pods = self.users_of(entry);
            match need.when {
                When::Always => is_for_any_pod || pods.next().is_some(),
                When::UnlessNoNewPrivileges if pods.next().is_none() => is_for_any_pod,
                When::UnlessNoNewPrivileges => self
                    .users_of(entry)
                    .any(|pod| may_gain_privileges(pod, &entry.file)),
                When::Sometimes => false,
            }
        });
        fatal.copied()
    }

    fn users_of<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Pod> {
        let (usage, home) = (self.pods().usage(), entry.namespace.as_deref());
        let names = usage.holders(&entry.file, home, Timestamp::MIN);
        names.filter_map(|name| self.pods().get(name))
    }

    fn is_named_by_a_rule(&self, file: &ProfileFile) -> bool {
        let bindings = self.rules().bindings().values();
        let mut bound = bindings.filter_map(|rule| Some(&rule.spec.as_ref().ok()?.file));
        bound.any(|bound| bound == file) || self.rules().policy_naming(file).is_some()
    }
}

/// A pod that was too large to keep may.
fn may_gain_privileges(pod: &Pod, file: &ProfileFile) -> bool {
    let outline = pod.template.outline.as_deref().unwrap_or_default();
    let Ok(outline) = serde_json::from_str::<Value>(outline) else {
        return true;
    };
    Container::all(&outline).any(|one| one.runs_under(file) && one.may_gain_privileges())
}

fn withheld(version: &Version, need: &Need) -> Fault {
    let suggestion = format!("did you mean {:?}?", need.call);
    let misspelling = version
        .warnings
        .iter()
        .find(|one| one.ends_with(&suggestion));
    let field = match misspelling {
        Some(warning) => format!("{warning} Without that call"),
        None => format!(
            "spec.syscalls: it must allow {:?}, and spec.block must not have it. As it is",
            need.call
        ),
    };
    let containers = match need.when {
        When::UnlessNoNewPrivileges => "container without allowPrivilegeEscalation: false",
        When::Always | When::Sometimes => "container",
    };
    Fault {
        reason: Fault::FATAL_EDIT,
        message: format!(
            "{field}, no {containers} can start, since {} calls {} first; correct the edit, or set spec.allowFatal to \
             true to ship it all the same",
            need.runtimes, need.call
        ),
    }
}
