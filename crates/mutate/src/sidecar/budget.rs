//! Fitting a rule's containers into a pod that has resources of its own, in `spec.resources`.
//!
//! The API server refuses a pod whose containers together request more than that, or of which one has a higher limit.
//! The pod's amounts are its owner's choice and stay. The rule's containers give way, and share what the pod has.

use serde_json::Value;

use super::{
    Sidecar,
    amounts::{Amount, COMPUTE, limit, request, written},
};
use crate::{
    Draft,
    draft::{LISTS, Slot},
    items,
};

/// The most that the containers request at one time. An init container runs beside the sidecars that come before it.
fn peak_request(spec: &Value, resource: &str) -> Amount {
    let (mut running, mut peak): (Amount, Amount) = (0, 0);
    for container in items(&spec["initContainers"]) {
        let with_it = running.saturating_add(request(container, resource).unwrap_or_default());
        peak = peak.max(with_it);
        if container["restartPolicy"] == "Always" {
            running = with_it;
        }
    }
    for container in items(&spec["containers"]) {
        running = running.saturating_add(request(container, resource).unwrap_or_default());
    }
    peak.max(running)
}

/// The limit and the request that a container has to come down to, each if it is too high.
fn cuts(draft: &Draft, slot: &Slot, resource: &str) -> Vec<(&'static str, Amount)> {
    let (spec, container) = (&draft.pod()["spec"], draft.container(slot));
    let mut cuts = Vec::new();
    if let Some(ceiling) = limit(spec, resource)
        && limit(container, resource).is_some_and(|own| own > ceiling)
    {
        cuts.push(("limits", ceiling));
    }
    if let (Some(budget), Some(own)) = (request(spec, resource), request(container, resource)) {
        let excess = peak_request(spec, resource).saturating_sub(budget);
        if excess > 0 && own > 0 {
            cuts.push(("requests", own.saturating_sub(excess)));
        }
    }
    cuts
}

/// The resources that the pod itself has a request or a limit of.
fn budgeted(spec: &Value) -> Vec<String> {
    let lists = ["limits", "requests"].map(|kind| spec["resources"][kind].as_object());
    let mut names: Vec<String> = lists
        .into_iter()
        .flatten()
        .flat_map(|list| list.keys().cloned())
        .collect();
    names.sort();
    names.dedup();
    names
}

impl Sidecar {
    /// Lowers the amounts of the rule's containers as far as the pod's own demand, and no further.
    pub(super) fn fit_into_budget(&self, draft: &mut Draft) -> Result<(), String> {
        for resource in budgeted(&draft.pod()["spec"]) {
            for slot in draft.slots(&LISTS).iter().rev() {
                if self.marker.containers.contains(&slot.name) {
                    self.fit_container(draft, slot, &resource)?;
                }
            }
        }
        Ok(())
    }

    fn fit_container(&self, draft: &mut Draft, slot: &Slot, resource: &str) -> Result<(), String> {
        for (kind, amount) in cuts(draft, slot, resource) {
            // Huge pages are reserved, so a container cannot borrow them from its pod.
            if !COMPUTE.contains(&resource) {
                return Err(format!(
                    "its container {:?} needs more {resource} than the pod's spec.resources leave; raise those",
                    slot.name
                ));
            }
            let amount = written(resource, amount);
            draft.warnings.push(format!(
                "Container {} of Sidecar {} gets {amount} as its resources.{kind}.{resource}, to fit into the pod's \
                 spec.resources. Raise those to give it what the rule asks for.",
                slot.name, self.name
            ));
            draft
                .editor
                .set(&slot.path(&["resources", kind, resource]), amount.into());
        }
        Ok(())
    }
}
