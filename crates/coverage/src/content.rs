//! What the content of a profile denies. Each is worked out once, however many containers run under it.

use std::collections::BTreeMap;

use berth_api::{Digest, Module, ProfileFile, recording::Method};
use berth_index::profiles::{Publications, Published};
use berth_profile::seccomp::{Call, Filter, capabilities_that_widen};

/// The flags with which an AppArmor profile lets through what it does not list.
const LAX_FLAGS: [&str; 3] = ["complain", "unconfined", "default_allow"];

/// What one text denies.
#[derive(Debug)]
pub(crate) struct Strength {
    pub denies_nothing: bool,
    /// For each call that is asked about. Only a seccomp filter has any.
    pub allows: Vec<bool>,
}

/// The calls that are asked about, and what the profiles seen so far say to them.
#[derive(Debug)]
pub struct Contents {
    calls: Vec<Call>,
    /// By the digest of the text. `None` for one that cannot be read.
    learnt: BTreeMap<Digest, Option<Strength>>,
    /// The runtime's default with one capability added, or with none.
    runtime_defaults: BTreeMap<Option<&'static str>, Vec<bool>>,
}

impl Contents {
    /// Knows no profile yet.
    pub fn new(calls: Vec<Call>) -> Self {
        let mut runtime_defaults = BTreeMap::new();
        if !calls.is_empty() {
            for added in capabilities_that_widen().map(Some).chain([None]) {
                let filter = Filter::of_runtime_default(added.as_slice());
                runtime_defaults.insert(added, answers(&filter, &calls));
            }
        }
        Self {
            calls,
            learnt: BTreeMap::new(),
            runtime_defaults,
        }
    }

    /// The calls, in the order of every list of answers.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Whether [`Self::learn`] has been given the text of this version.
    pub fn knows(&self, version: &Published) -> bool {
        self.learnt.contains_key(&version.content_digest)
    }

    /// Takes in the text of a file.
    pub fn learn(&mut self, module: Module, text: &str) {
        let without_calls = |denies_nothing| Strength {
            denies_nothing,
            allows: Vec::new(),
        };
        let strength = || match module {
            Module::Seccomp => Filter::read(text).ok().map(|filter| Strength {
                denies_nothing: filter.denies_nothing(),
                allows: answers(&filter, &self.calls),
            }),
            Module::AppArmor => Some(without_calls(has_lax_flag(text))),
            Module::Selinux => Some(without_calls(text.contains("typepermissive"))),
        };
        self.learnt
            .entry(Digest::of([text]))
            .or_insert_with(strength);
    }

    /// Forgets the texts that are no longer published.
    pub fn keep_only(&mut self, published: &Publications) {
        let mut earlier = std::mem::take(&mut self.learnt);
        for version in published.all() {
            self.learnt
                .extend(earlier.remove_entry(&version.content_digest));
        }
    }

    pub(crate) fn of(&self, version: &Published) -> Option<&Strength> {
        self.learnt.get(&version.content_digest)?.as_ref()
    }

    /// Which calls containerd's default allows a container that adds these capabilities. Each only ever opens more.
    pub(crate) fn runtime_default(&self, added: &[&str]) -> Vec<bool> {
        let added: Vec<String> = added.iter().map(|name| name.to_uppercase()).collect();
        let is_added = |capability: &str| {
            let mut names = added.iter().map(|name| name.trim_start_matches("CAP_"));
            names.any(|name| name == "ALL" || name == capability)
        };
        let mut allows = vec![false; self.calls.len()];
        for (capability, opened) in &self.runtime_defaults {
            if capability.is_none_or(is_added) {
                for (so_far, is_open) in allows.iter_mut().zip(opened) {
                    *so_far |= is_open;
                }
            }
        }
        allows
    }
}

/// Whether containers are recorded under this file. One of those denies a marker, and that protects nothing.
pub(crate) fn is_for_recording(file: &ProfileFile) -> bool {
    Method::of(file).is_some()
}

fn answers(filter: &Filter, calls: &[Call]) -> Vec<bool> {
    calls.iter().map(|call| filter.allows(call)).collect()
}

/// Flags stand in round brackets. Those of a child profile count too, since a process can enter it.
fn has_lax_flag(policy: &str) -> bool {
    let lines = policy.lines();
    let code: Vec<&str> = lines
        .filter(|line| !line.trim_start().starts_with('#'))
        .collect();
    code.join("\n").split('(').skip(1).any(|rest| {
        let inside = rest.split(')').next().unwrap_or_default();
        let mut words = inside.split(|c: char| c == ',' || c.is_whitespace());
        words.any(|word| LAX_FLAGS.contains(&word))
    })
}

#[cfg(test)]
mod tests {
    use berth_profile::seccomp::NAMED_RULES;

    use super::*;

    #[test]
    fn only_a_flag_makes_an_apparmor_profile_lax() {
        assert!(has_lax_flag("profile a flags=(audit,\n complain) {}"));
        assert!(has_lax_flag("profile a (unconfined) {}"));
        assert!(!has_lax_flag(
            "# not (complain)\nprofile complain flags=(audit) { signal (receive) peer=unconfined, }"
        ));
    }

    #[test]
    fn capabilities_taken_one_by_one_open_what_they_open_together() {
        let rules = NAMED_RULES.iter().map(|rule| Call::parse(rule.name));
        let contents = Contents::new(rules.collect::<Result<_, _>>().unwrap());
        for added in [
            &[][..],
            &["NET_RAW"],
            &["cap_bpf", "SYS_MODULE"],
            &["SYS_ADMIN", "PERFMON"],
            &["ALL"],
        ] {
            let together = answers(&Filter::of_runtime_default(added), contents.calls());
            assert_eq!(contents.runtime_default(added), together, "{added:?}");
        }
    }
}
