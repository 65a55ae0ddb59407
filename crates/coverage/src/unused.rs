//! The profiles and rules that match no live pod.

use std::collections::BTreeSet;

use berth_api::{Kind, ProfileFile, names, spo};
use berth_index::{Identity, Index, Name, pods::Pod, profiles::Entry};
use berth_mutate::{
    binding::Binding,
    confine::Selection,
    container::{Container, MODULES},
};
use serde::Serialize;
use serde_json::Value;

use crate::{content::is_for_recording, reason::recording_of};

const POLICY: &str = "ProfilePolicy";
const BINDING: &str = "ProfileBinding";
const SIDECAR: &str = "Sidecar";

/// A profile or a rule that matches no live pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unused {
    /// One of [`Self::kinds`].
    pub kind: &'static str,
    /// Its namespace; empty if it has none.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What is known of why.
    pub why: String,
}

impl Unused {
    /// The kinds that can be unused, by their names in the API.
    pub fn kinds() -> impl Iterator<Item = &'static str> {
        let profiles = Kind::ALL.into_iter().map(Kind::name);
        profiles.chain([POLICY, BINDING, spo::RECORDING, SIDECAR])
    }
}

/// The rules that select some pod, whether or not they win, and the files that some pod names.
#[derive(Debug, Default)]
pub struct Matches {
    files: BTreeSet<ProfileFile>,
    /// Each by its kind and its key.
    rules: BTreeSet<(&'static str, String)>,
    /// Whether some pod was too large to be compared with the rules.
    pub has_unchecked_pod: bool,
}

impl Matches {
    pub(crate) fn add(
        &mut self,
        index: &Index,
        pod: &Pod,
        outline: &Value,
        acting: &Selection<'_>,
    ) {
        self.files.extend(pod.template.uses.iter().cloned());
        let name = pod.id.namespace();
        if index.settings().is_exempt(name) || pod.template.mirror {
            return;
        }
        self.has_unchecked_pod |= pod.template.outline.is_none();
        for container in Container::all(outline) {
            for module in MODULES {
                for policy in acting.policies_for(container, module) {
                    self.rules.insert((POLICY, policy.name.clone()));
                }
                if let Some(recording) = recording_of(container, module) {
                    let key = format!("{name}/{recording}");
                    self.rules.insert((spo::RECORDING, key));
                }
            }
        }
        let Some(namespace) = index.rules().namespace(name) else {
            return;
        };
        if namespace.labels.contains_key(names::BINDING_LABEL) {
            for binding in index.rules().bindings_in(name) {
                if selects(binding, outline) {
                    let key = format!("{name}/{}", binding.name);
                    self.rules.insert((BINDING, key));
                }
            }
        }
        for sidecar in index.rules().sidecars_in_force() {
            if sidecar.selects_namespace(&namespace.labels) && sidecar.selects(outline) {
                self.rules.insert((SIDECAR, sidecar.name.clone()));
            }
        }
    }

    /// What the index has and these pods do not match: the profiles, and then the rules.
    pub fn unused(&self, index: &Index) -> Vec<Unused> {
        let mut unused = self.unused_profiles(index);
        let rules = index.rules();
        let mut add = |kind, id: &Identity, obstacle: Option<String>| {
            if !self.has(kind, id) {
                unused.push(Unused {
                    kind,
                    namespace: id.namespace().into(),
                    name: id.name().into(),
                    why: obstacle.unwrap_or_else(|| "it selects no live pod".into()),
                });
            }
        };
        for policy in rules.policies().values() {
            add(POLICY, &policy.rule.id, invalid(&policy.rule.spec));
        }
        for binding in rules.bindings().values() {
            let closed = closed(index, &binding.id, names::BINDING_LABEL);
            add(BINDING, &binding.id, invalid(&binding.spec).or(closed));
        }
        for recording in rules.recordings().values() {
            let closed = closed(index, &recording.id, names::RECORDING_LABEL);
            let obstacle = invalid(&recording.spec).or(closed);
            let obstacle = obstacle.unwrap_or_else(|| "it records no live pod".into());
            add(spo::RECORDING, &recording.id, Some(obstacle));
        }
        for sidecar in rules.sidecars().values() {
            add(SIDECAR, &sidecar.rule.id, invalid(&sidecar.rule.spec));
        }
        unused
    }

    fn has(&self, kind: &'static str, id: &Identity) -> bool {
        self.rules.contains(&(kind, id.key.to_string()))
    }

    fn unused_profiles(&self, index: &Index) -> Vec<Unused> {
        let (catalog, in_use) = (index.catalog(), self.profiles_in_use(index));
        let mut unused = Vec::new();
        for entry in catalog.entries() {
            // A recording's profile comes and goes with the recording.
            if in_use.contains(entry.name()) || is_for_recording(&entry.file) {
                continue;
            }
            let (kind, name) = Kind::split(entry.name());
            let why = match catalog.built_on(entry.name()).next() {
                Some(child) => format!("it is a base of {}, which is unused", child.title()),
                None => "no live pod names it, and no rule that selects one".into(),
            };
            unused.push(Unused {
                kind: kind.name(),
                namespace: String::new(),
                name: name.into(),
                why,
            });
        }
        unused
    }

    /// Those that a pod names, or that a rule which selects a pod gives or allows, the ceiling, and their bases.
    fn profiles_in_use<'a>(&self, index: &'a Index) -> BTreeSet<&'a Name> {
        let (catalog, rules) = (index.catalog(), index.rules());
        let mut files: Vec<&ProfileFile> = self.files.iter().collect();
        for policy in rules.policies().values() {
            if self.has(POLICY, &policy.rule.id) {
                files.extend(policy.in_force().into_iter().flat_map(|own| own.files()));
            }
        }
        for binding in rules.bindings().values() {
            if self.has(BINDING, &binding.id) {
                files.extend(binding.spec.iter().map(|own| &own.file));
            }
        }
        let mut entries: Vec<&Entry> = files
            .into_iter()
            .filter_map(|file| catalog.owner(file))
            .collect();
        if let Some(tenants) = &index.settings().tenants {
            entries.extend(catalog.get(&tenants.ceiling));
        }
        let with_bases = |entry: &'a Entry| entry.bases().chain([entry.name()]);
        entries.into_iter().flat_map(with_bases).collect()
    }
}

fn selects(binding: &Binding, pod: &Value) -> bool {
    let label = |key: &str| pod["metadata"]["labels"][key].as_str();
    let mut images = Container::all(pod).map(|container| container.image());
    binding.spec.pod_selector.iter().all(|by| by.picks(label))
        && images.any(|image| binding.is_for_any_image() || image == binding.spec.image)
}

fn invalid<T>(spec: &Result<T, String>) -> Option<String> {
    let fault = spec.as_ref().err()?;
    Some(format!("it is invalid: {fault}"))
}

/// Why a rule cannot act in its namespace, if it cannot.
fn closed(index: &Index, rule: &Identity, label: &str) -> Option<String> {
    if index.settings().is_exempt(rule.namespace()) {
        return Some("no rule acts in its namespace".into());
    }
    let is_labelled = index.rules().namespace_has(rule.namespace(), label);
    (!is_labelled).then(|| format!("its namespace lacks the label {label}"))
}
