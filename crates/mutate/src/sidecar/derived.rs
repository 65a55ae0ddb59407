//! What Kubernetes and kubectl work out from all containers of a pod, and which one more container would change.

use serde_json::{Value, json};

use super::{
    Sidecar,
    amounts::{self, Amount, COMPUTE, MEBIBYTE},
    compare::keeps_running,
    marker::Markers,
    render::Host,
};
use crate::{Draft, draft::LISTS, items, text};

/// Without it, `kubectl logs`, `exec`, `attach` and `cp` take the first container.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// The limit of a container in a Guaranteed pod, if neither its rule nor its namespace has one.
fn stand_in(resource: &str) -> Amount {
    if resource == "cpu" {
        100
    } else {
        256 * MEBIBYTE
    }
}

/// The `resources` that a namespace's `LimitRange`s give to a container which states none.
#[derive(Clone, Debug, Default)]
pub struct DefaultResources(Value);

impl DefaultResources {
    /// Reads the `LimitRange`s of one namespace, with or without the defaults that the API server adds to them.
    pub fn of<'a>(limit_ranges: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut holder = json!({});
        let ranges = limit_ranges.into_iter();
        let limits = ranges.flat_map(|range| items(&range["spec"]["limits"]));
        for limit in limits.filter(|limit| limit["type"] == "Container") {
            let kinds = [
                ("limits", &["default", "max"][..]),
                ("requests", &["defaultRequest", "default", "max", "min"][..]),
            ];
            for (kind, keys) in kinds {
                for resource in COMPUTE {
                    let mut given = keys.iter().map(|key| &limit[key][resource]);
                    if let Some(amount) = given.find(|amount| !amount.is_null()) {
                        holder["resources"][kind][resource] = amount.clone();
                    }
                }
            }
        }
        Self(holder)
    }
}

/// Whether a pod has `spec.resources`. Those then decide its class of service and its use, and its containers do not.
fn has_own_amounts(pod: &Value) -> bool {
    let mut resources = COMPUTE.into_iter();
    resources.any(|resource| amounts::request(&pod["spec"], resource).is_some())
}

fn is_guaranteed(pod: &Value) -> bool {
    let is_fixed = |container: &Value, resource: &str| {
        let limit = amounts::limit(container, resource).filter(|limit| *limit > 0);
        limit.is_some() && amounts::request(container, resource) == limit
    };
    let mut containers = LISTS.iter().flat_map(|list| items(&pod["spec"][list]));
    containers.all(|one| COMPUTE.into_iter().all(|resource| is_fixed(one, resource)))
}

fn each_requests(pod: &Value, resource: &str) -> bool {
    let mut containers = items(&pod["spec"]["containers"]).iter();
    containers.all(|container| amounts::request(container, resource).is_some())
}

fn port_names(container: &Value) -> impl Iterator<Item = &str> {
    let ports = items(&container["ports"]).iter();
    ports.filter_map(|port| port["name"].as_str())
}

impl Sidecar {
    /// Whether the namespace's [`DefaultResources`] could change what this pod gets.
    pub fn needs_default_resources(&self, pod: &Value) -> bool {
        let is_open = |resource: &str| {
            let is_sized = |container: &Value| {
                let mut sizings = self.spec.sizing.iter();
                let own = sizings.find(|sizing| container["name"] == *sizing.container);
                own.is_some_and(|own| own.shares().any(|(sized, _)| sized == resource))
            };
            let mut containers = self.containers.iter().map(|(_, container)| container);
            containers.any(|one| amounts::limit(one, resource).is_none() && !is_sized(one))
        };
        let mut resources = COMPUTE.into_iter();
        !has_own_amounts(pod)
            && resources.any(|resource| is_open(resource) && each_requests(pod, resource))
            && !self.is_settled_in(pod)
    }

    /// Gives a container the amounts that keep a Guaranteed pod so, and that let an autoscaler work out the pod's use.
    pub(super) fn keep_amounts(&self, list: &str, container: &mut Value, host: &mut Host<'_>) {
        if has_own_amounts(host.pod) {
            return;
        }
        let runs_once = !keeps_running(list, container);
        let is_guaranteed = is_guaranteed(host.pod);
        for resource in COMPUTE {
            if is_guaranteed {
                self.fix_amount(container, resource, host);
                continue;
            }
            // A HorizontalPodAutoscaler stops if one container has no request. One of zero leaves its sum as it was.
            let has_request = amounts::request(container, resource).is_some()
                || amounts::request(&host.defaults.0, resource).is_some();
            if !has_request && !runs_once && each_requests(host.pod, resource) {
                container["resources"]["requests"][resource] = "0".into();
            }
        }
    }

    /// Makes the request equal to the limit.
    fn fix_amount(&self, container: &mut Value, resource: &str, host: &mut Host<'_>) {
        let request = amounts::request(container, resource).unwrap_or_default();
        if let Some(limit) = amounts::limit(container, resource).filter(|limit| *limit > 0) {
            if request != limit {
                amounts::set(container, "requests", resource, limit);
            }
            return;
        }
        let usual = amounts::limit(&host.defaults.0, resource).unwrap_or(stand_in(resource));
        let amount = usual.max(request);
        amounts::set(container, "requests", resource, amount);
        amounts::set(container, "limits", resource, amount);
        host.warnings.push(format!(
            "Container {} of Sidecar {} gets {} of {resource} as its request and limit, so that the pod stays \
             Guaranteed. Set its limit in the rule to choose another amount.",
            text(&container["name"]),
            self.name,
            amounts::written(resource, amount)
        ));
    }

    /// Sees to what follows from the order of `spec.containers`, once the rule's containers are in their places.
    pub(super) fn keep_what_comes_first(&self, draft: &mut Draft) -> Result<(), String> {
        if self.spec.native_sidecars || self.spec.containers.is_empty() {
            return Ok(());
        }
        self.check_port_names(draft.pod())?;
        if matches!(
            text(&draft.pod()["spec"]["restartPolicy"]),
            "Never" | "OnFailure"
        ) {
            draft.warnings.push(format!(
                "The pod ends only once the containers of Sidecar {} do, because that has nativeSidecars: false.",
                self.name
            ));
        }
        let markers = Markers::of(draft.pod());
        let slots = draft.slots(&["containers"]);
        let mut names = slots.iter().map(|slot| slot.name.as_str()).enumerate();
        let first_own = names.find(|(_, name)| markers.owner_of_container(name).is_none());
        if let Some((1.., name)) = first_own
            && draft.annotation(DEFAULT_CONTAINER).is_none()
        {
            draft.annotate(DEFAULT_CONTAINER, name);
        }
        Ok(())
    }

    /// A Service sends the traffic for a port's name to the first container that has it.
    fn check_port_names(&self, pod: &Value) -> Result<(), String> {
        let mut taken: Vec<&str> = Vec::new();
        for container in items(&pod["spec"]["containers"]) {
            let name = text(&container["name"]);
            if self.marker.has_container(name) {
                taken.extend(port_names(container));
            } else if let Some(port) = port_names(container).find(|port| taken.contains(port)) {
                return Err(format!(
                    "its spec.containers have a port named {port:?}, and would get the traffic for that of container \
                     {name:?}; rename one of the two"
                ));
            }
        }
        Ok(())
    }
}
