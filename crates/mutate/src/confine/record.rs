//! The annotation that tells what a policy gave a container from what the container chose.
//!
//! Whoever may edit the pod may edit it. So it only ever lets a policy replace a profile, and never stands in for one.

use std::collections::BTreeMap;

use berth_api::{Module, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Draft, container::Container, policy::Policy, text};

/// One profile that a policy gave.
#[derive(Debug, Deserialize, Serialize)]
pub struct Gift {
    /// The policy's name.
    pub policy: String,
    profile: String,
}

/// The gifts in a pod, by container and module.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Record(BTreeMap<String, BTreeMap<String, Gift>>);

impl Record {
    /// Reads a pod's. One that is malformed says nothing.
    pub fn of(pod: &Value) -> Self {
        let written = text(&pod["metadata"]["annotations"][names::POLICY_ANNOTATION]);
        serde_json::from_str(written).unwrap_or_default()
    }

    /// Whether the pod has the annotation, whatever that says.
    pub fn is_in(pod: &Value) -> bool {
        !pod["metadata"]["annotations"][names::POLICY_ANNOTATION].is_null()
    }

    /// The gift that a container still has.
    pub fn gift(&self, container: Container<'_>, module: Module) -> Option<&Gift> {
        let gift = self.0.get(container.name())?.get(module.word())?;
        (gift.profile == container.named(module).to_string()).then_some(gift)
    }

    /// Takes these containers out of a pod's record.
    pub(crate) fn forget(draft: &mut Draft, containers: &[String]) {
        let mut record = Self::of(draft.pod());
        if containers.iter().any(|name| record.0.contains_key(name)) {
            record.0.retain(|name, _| !containers.contains(name));
            record.write(draft);
        }
    }

    pub(super) fn add(&mut self, container: &str, policy: &Policy) {
        let gift = Gift {
            policy: policy.name.clone(),
            profile: policy.profile().to_string(),
        };
        let gifts = self.0.entry(container.into()).or_default();
        gifts.insert(policy.module().word().into(), gift);
    }

    pub(super) fn write(&self, draft: &mut Draft) {
        draft.annotate(names::POLICY_ANNOTATION, &json!(self).to_string());
    }
}
