//! Sizing a rule's container by the apps beside it, or by the pod's annotation.

use berth_api::{names, sidecar::Share};
use serde_json::Value;

use super::{
    Sidecar,
    amounts::{self, Amount, MEBIBYTE},
    render::Host,
};
use crate::text;

/// What the apps request together, and their common limit if each has one. A pod's own amounts say that for all.
fn totals(host: &Host<'_>, resource: &str) -> (Amount, Option<Amount>) {
    let spec = &host.pod["spec"];
    let (mut request, mut limit): (Amount, Option<Amount>) = (0, Some(0));
    for app in &host.apps {
        request = request.saturating_add(amounts::request(app, resource).unwrap_or_default());
        let both = limit.zip(amounts::limit(app, resource));
        limit = both.map(|(so_far, own)| so_far.saturating_add(own));
    }
    (
        amounts::request(spec, resource).unwrap_or(request),
        amounts::limit(spec, resource).or(limit),
    )
}

fn bounds(share: &Share) -> (Amount, Amount) {
    let bound = |quantity: &Value| amounts::read(quantity).unwrap_or_default();
    (bound(&share.min), bound(&share.max))
}

/// The request and the limit that a share comes to.
fn by_share(host: &Host<'_>, resource: &str, share: &Share) -> (Amount, Amount) {
    let (min, max) = bounds(share);
    let unit = if resource == "cpu" { 1 } else { MEBIBYTE };
    let part_of = |total: Amount| {
        let units = total
            .saturating_mul(share.percent.into())
            .div_ceil(100 * unit);
        units.saturating_mul(unit).clamp(min, max)
    };
    let (request, limit) = totals(host, resource);
    let limit = limit.map_or(max, part_of);
    (part_of(request).min(limit), limit)
}

impl Sidecar {
    /// Sets the amounts that `spec.sizing` has for this container.
    pub(super) fn size(&self, container: &mut Value, host: &mut Host<'_>) -> Result<(), String> {
        let name = text(&container["name"]).to_owned();
        let Some(sizing) = self.spec.sizing.iter().find(|one| one.container == name) else {
            return Ok(());
        };
        for (resource, share) in sizing.shares() {
            let (request, limit) = match self.chosen_amount(host, &name, resource, share)? {
                Some(chosen) => (chosen, chosen),
                None => by_share(host, resource, share),
            };
            amounts::set(container, "requests", resource, request);
            amounts::set(container, "limits", resource, limit);
        }
        Ok(())
    }

    /// What the pod's annotation asks for, within the bounds.
    fn chosen_amount(
        &self,
        host: &mut Host<'_>,
        container: &str,
        resource: &str,
        share: &Share,
    ) -> Result<Option<Amount>, String> {
        let key = format!("{resource}.{}{container}", names::SIDECAR_ANNOTATION);
        let annotation = &host.pod["metadata"]["annotations"][&key];
        if annotation.is_null() {
            return Ok(None);
        }
        let Some(asked) = amounts::read(annotation) else {
            return Err(format!(
                "the pod's annotation {key} is {annotation}, which is not a quantity; write it like 100m or 64Mi"
            ));
        };
        let (min, max) = bounds(share);
        let given = asked.clamp(min, max);
        if given != asked {
            host.warnings.push(format!(
                "The annotation {key} is outside the bounds in spec.sizing of Sidecar {}, so the container gets {}.",
                self.name,
                amounts::written(resource, given)
            ));
        }
        Ok(Some(given))
    }
}
