//! Making a rule's containers for one pod.

use serde_json::Value;

use super::{DefaultResources, Sidecar, marker::Markers};
use crate::{Draft, items, text};

/// The pod that containers are made for, as it is without them.
pub(super) struct Host<'a> {
    pub pod: &'a Value,
    pub apps: Vec<&'a Value>,
    pub defaults: &'a DefaultResources,
    pub warnings: Vec<String>,
}

impl Sidecar {
    /// Whether the rule is about this item of a pod's `spec.containers`. `others` are the markers of the other rules.
    pub(super) fn is_app(&self, name: &str, others: &Markers) -> bool {
        !self.marker.has_container(name)
            && others.owner_of_container(name).is_none()
            && self.spec.apps.iter().all(|apps| apps.include(name))
    }

    pub(super) fn apps<'a>(&self, pod: &'a Value, others: &Markers) -> Vec<&'a Value> {
        let containers = items(&pod["spec"]["containers"]).iter();
        containers
            .filter(|container| self.is_app(text(&container["name"]), others))
            .collect()
    }

    /// Fits these containers of the rule to the pod.
    pub(super) fn render(
        &self,
        containers: &mut [(&'static str, Value)],
        draft: &mut Draft,
        others: &Markers,
    ) -> Result<(), String> {
        let mut host = Host {
            pod: draft.pod(),
            apps: self.apps(draft.pod(), others),
            defaults: &draft.default_resources,
            warnings: Vec::new(),
        };
        for (list, container) in containers {
            self.copy_from_apps(container, &mut host)?;
            self.size(container, &mut host)?;
            self.keep_amounts(list, container, &mut host);
            self.warn_of_root(container, &mut host);
        }
        let warnings = host.warnings;
        draft.warnings.extend(warnings);
        Ok(())
    }

    /// Only the kubelet knows the image's user, and it would refuse to start the container.
    fn warn_of_root(&self, container: &Value, host: &mut Host<'_>) {
        let (pod, own) = (
            &host.pod["spec"]["securityContext"],
            &container["securityContext"],
        );
        if pod["runAsNonRoot"] == true
            && [&pod["runAsUser"], &own["runAsUser"], &own["runAsNonRoot"]] == [&Value::Null; 3]
        {
            host.warnings.push(format!(
                "Container {} of Sidecar {} inherits runAsNonRoot, and will not start if its image runs as root. Set \
                 its securityContext.runAsUser in the rule.",
                container["name"], self.name
            ));
        }
    }
}
