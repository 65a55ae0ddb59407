//! Running the admission functions over a pod that exists.

use berth_api::names;
use berth_mutate::{
    Draft,
    binding::{self, Uses},
    sidecar::Injection,
};

use super::pod::Pod;
use crate::{Settings, rules::Rules};

/// What the rules say of one pod.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// The sidecars that select it, and what it has of each.
    pub sidecars: Vec<(String, Injection)>,
    /// The bindings that decide for it, and whether it lacks their profile.
    pub bindings: Uses,
    /// The resource whose device mutation it lacks.
    pub device: Option<String>,
    /// Whether a rule may be about it, and its outline is too large to have been kept.
    pub unchecked: bool,
}

impl Standing {
    /// Judges a pod.
    pub fn of(pod: &Pod, rules: &Rules, settings: &Settings) -> Self {
        let name = pod.id.namespace();
        let Some(namespace) = rules.namespace(name) else {
            return Self::default();
        };
        if settings.is_exempt(name) || pod.is_leaving() || pod.template.mirror {
            return Self::default();
        }
        let mut sidecars: Vec<_> = rules.sidecars_in_force().collect();
        sidecars.retain(|sidecar| sidecar.selects_namespace(&namespace.labels));
        let mut bindings = Vec::new();
        if namespace.labels.contains_key(names::BINDING_LABEL) {
            bindings.extend(rules.bindings_in(name).map(AsRef::as_ref));
        }
        if sidecars.is_empty() && bindings.is_empty() && !settings.devices.any() {
            return Self::default();
        }

        let Some(outline) = &pod.template.outline else {
            return Self {
                unchecked: true,
                ..Self::default()
            };
        };
        let mut draft = Draft::new(serde_json::from_str(outline).unwrap_or_default());
        sidecars.retain(|sidecar| sidecar.selects(&draft));
        let injections = sidecars
            .iter()
            .map(|sidecar| (sidecar.name.clone(), sidecar.injection(&draft)));
        Self {
            sidecars: injections.collect(),
            bindings: binding::bind(&mut draft, bindings),
            device: settings.devices.missed(&draft),
            unchecked: false,
        }
    }

    /// Whether the pod lacks anything, be the rule Ready or not.
    pub fn lacks_something(&self) -> bool {
        let mut injections = self.sidecars.iter().map(|(_, injection)| *injection);
        self.device.is_some()
            || injections.any(|injection| injection == Injection::Missing)
            || self.bindings.values().any(|lacks| *lacks)
    }
}
