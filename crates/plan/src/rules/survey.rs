//! Running the admission functions over the pods that exist.

use std::{collections::BTreeMap, sync::Arc};

use berth_api::{Digest, names};
use berth_mutate::{
    Draft,
    binding::{self, Uses},
    sidecar::Injection,
};

use super::facts::{Namespace, Workload};
use crate::World;

/// What the rules say of one pod.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Standing {
    /// The sidecars that select it, and what it has of each.
    pub sidecars: Vec<(String, Injection)>,
    /// The bindings that decide for it, and whether it lacks their profile.
    pub bindings: Uses,
    /// The resource whose device mutation it lacks.
    pub device: Option<String>,
}

/// The pods that some rule is about.
pub(crate) type Survey<'a> = Vec<(&'a Workload, Arc<Standing>)>;

/// Remembers each standing for as long as the rules, the namespace and the outline stay the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct Surveyor {
    rules: Digest,
    known: BTreeMap<(Digest, Digest), Arc<Standing>>,
}

impl Surveyor {
    pub fn take<'a>(&mut self, world: &'a World) -> Survey<'a> {
        let sidecars = world
            .sidecars
            .values()
            .filter_map(|rule| rule.in_force())
            .map(|one| (&one.name, one.version));
        let bindings = world
            .bindings
            .iter()
            .filter_map(|(key, rule)| Some((key, rule.spec.as_ref().ok()?.version)));
        let rules: Vec<String> = sidecars
            .chain(bindings)
            .map(|(name, version)| format!("{name} {version}"))
            .collect();
        let mut earlier = std::mem::take(&mut self.known);
        if std::mem::replace(&mut self.rules, Digest::of(&rules)) != self.rules {
            earlier.clear();
        }
        if rules.is_empty() && !world.settings.devices.any() {
            return Vec::new();
        }
        let judge = |pod: &'a Workload| {
            let name = pod
                .id
                .split()
                .0
                .filter(|name| !world.settings.exempt().any(|exempt| exempt == *name))?;
            // A namespace's labels hold its name.
            let namespace = world.namespaces.get(name)?;
            let key = (namespace.digest, pod.digest);
            let fresh = || {
                earlier
                    .remove(&key)
                    .unwrap_or_else(|| Arc::new(standing(world, name, namespace, &pod.outline)))
            };
            let standing = self.known.entry(key).or_insert_with(fresh);
            (**standing != Standing::default()).then(|| (pod, standing.clone()))
        };
        world
            .workloads
            .values()
            .filter(|pod| !pod.leaving)
            .filter_map(judge)
            .collect()
    }
}

pub(crate) fn standing(
    world: &World,
    name: &str,
    namespace: &Namespace,
    outline: &str,
) -> Standing {
    let mut draft = Draft::new(serde_json::from_str(outline).unwrap_or_default());
    let in_force = world.sidecars.values().filter_map(|rule| rule.in_force());
    let selecting =
        in_force.filter(|one| one.selects_namespace(&namespace.labels) && one.selects(&draft));
    let sidecars = selecting
        .map(|sidecar| (sidecar.name.clone(), sidecar.injection(&draft)))
        .collect();
    let enabled = namespace.labels.contains_key(names::BINDING_LABEL);
    let bindings = binding::bind(
        &mut draft,
        world
            .bindings_in(name)
            .map(AsRef::as_ref)
            .filter(|_| enabled),
    );
    Standing {
        sidecars,
        bindings,
        device: world.settings.devices.missed(&draft),
    }
}
