use berth_api::{names, selector::Labels};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Draft, Refusal,
    binding::Binding,
    confine::Selection,
    devices::{Devices, Mappings},
    policy::Policies,
    sidecar::{self, DefaultResources, Sidecar},
};

/// Reads a value, and names the field that is wrong.
pub fn decode<T: DeserializeOwned>(value: &Value, field: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let below = Some(error.path().to_string())
            .filter(|path| path != ".")
            .map(|path| format!(".{path}"));
        format!(
            "{field}{}: {}; correct it",
            below.unwrap_or_default(),
            error.inner()
        )
    })
}

/// Every rule that could act in one namespace.
#[derive(Default)]
pub struct Rules<'a> {
    /// The labels of the namespace.
    pub namespace: Labels,
    /// The cluster's sidecars, in any order.
    pub sidecars: Vec<&'a Sidecar>,
    /// The namespace's bindings.
    pub bindings: Vec<&'a Binding>,
    /// The cluster's policies.
    pub policies: Policies,
    /// The device mutations that are on.
    pub devices: Devices,
    /// The namespace's FPGA mappings.
    pub mappings: Mappings,
    /// What the namespace's `LimitRange`s give.
    pub default_resources: DefaultResources,
}

impl Rules<'_> {
    /// Applies them to a fresh draft, in the order in which the API server calls their webhooks.
    pub fn apply(&self, draft: &mut Draft) -> Result<(), Refusal> {
        draft.default_resources = self.default_resources.clone();
        let mut protected = self.sidecars.clone();
        protected.retain(|sidecar| {
            sidecar.is_enforced()
                && sidecar.selects_namespace(&self.namespace)
                && sidecar.pods.picks(|key| draft.label(key))
        });
        if protected.is_empty() {
            return self.apply_in_order(draft);
        }
        // Injecting a pod afresh is no change if it then is as it was.
        let mut trial = Draft::new(draft.pod().clone());
        trial.default_resources = self.default_resources.clone();
        sidecar::distrust(&mut trial)?;
        self.apply_in_order(&mut trial)?;
        for sidecar in protected {
            sidecar.verify(trial.pod())?;
        }
        if trial.pod() != draft.pod() {
            *draft = trial;
        }
        Ok(())
    }

    fn apply_in_order(&self, draft: &mut Draft) -> Result<(), Refusal> {
        let mut sidecars = self.sidecars.clone();
        sidecars.sort_by_key(|sidecar| sidecar.rank());
        for sidecar in sidecars
            .into_iter()
            .filter(|sidecar| sidecar.selects_namespace(&self.namespace))
        {
            sidecar.admit(draft, &self.namespace)?;
        }
        let name = self
            .namespace
            .get(names::NAMESPACE_NAME_LABEL)
            .map_or("", String::as_str);
        self.devices.apply(draft, name, &self.mappings)?;
        let are_bindings_on = self.namespace.contains_key(names::BINDING_LABEL);
        let bindings = self.bindings.iter().copied().filter(|_| are_bindings_on);
        let selection = Selection::new(draft.pod(), &self.namespace, &self.policies, bindings);
        selection.bind(draft);
        selection.confine(draft)
    }
}
