//! Injecting containers, and what they need.

mod amounts;
mod budget;
mod check;
mod check_fittings;
mod command;
mod compare;
mod copies;
mod derived;
mod from_app;
mod furnish;
mod inject;
mod marker;
mod profile;
mod protect;
mod render;
mod security;
mod sizing;
mod standing;
mod variables;

use berth_api::{
    Digest,
    selector::{Labels, Selector},
    sidecar::{Consent, Receipt, SidecarSpec, Switch},
};
use serde_json::{Value, json};

use self::{compare::Expected, marker::Marker};
pub(crate) use self::{copies::without_sidecars, profile::keep_all_from_inheriting};
pub use self::{
    copies::{distrust, is_injected},
    derived::DefaultResources,
    standing::{Assessment, Injection},
};
use crate::{Draft, Refusal, items, text, windows::is_windows_pod};

/// A `Sidecar` that has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Sidecar {
    /// Its name.
    pub name: String,
    /// What it says.
    pub spec: SidecarSpec,
    /// A digest of all of that.
    pub version: Digest,
    /// What looks like a mistake.
    pub warnings: Vec<String>,
    /// The namespaces that it selects, with the switch folded in.
    pub namespaces: Selector,
    /// As much of its choice of pods as the API server can make, which is all but the annotation.
    pub pods: Selector,
    /// Each container as it is injected, and the list that it goes in.
    containers: Vec<(&'static str, Value)>,
    marker: Marker,
    receipt: Receipt,
    expected: Expected,
}

/// Whether a pod has one of these words as the switch's label or annotation.
fn says(pod: &Value, switch: &Switch, words: [&str; 2]) -> bool {
    let mut said = ["labels", "annotations"].into_iter();
    said.any(|field| words.contains(&text(&pod["metadata"][field][&switch.key])))
}

impl Sidecar {
    /// Checks a spec. The error names the field and the fix.
    pub fn new(name: &str, spec: &Value) -> Result<Self, String> {
        let spec: SidecarSpec = crate::rules::decode(spec, "spec")?;
        let warnings = check::check(name, &spec)?;
        let mut containers: Vec<_> = spec
            .init_containers
            .iter()
            .map(|init| ("initContainers", init.clone()))
            .collect();
        for mut container in spec.containers.iter().cloned() {
            if spec.native_sidecars {
                container["restartPolicy"] = "Always".into();
            }
            containers.push((
                if spec.native_sidecars {
                    "initContainers"
                } else {
                    "containers"
                },
                container,
            ));
        }
        let mut namespaces = spec.namespace_selector.clone().unwrap_or_default();
        let mut pods = spec.pod_selector.clone().unwrap_or_default();
        if let Some(Switch {
            key,
            namespaces: consent,
            ..
        }) = &spec.switch
        {
            if !spec.is_protected() {
                pods = pods.and(key, "NotIn", &Switch::OFF);
            }
            namespaces = match consent {
                Consent::OptOut => namespaces.and(key, "NotIn", &Switch::OFF),
                Consent::OptIn => namespaces.and(key, "In", &Switch::ON),
            };
        }
        let (version, marker) = (
            Digest::of([json!(spec).to_string()]),
            Marker::new(&spec, &containers),
        );
        let receipt = Receipt {
            version: marker.digest,
            previous: None,
            fields: standing::fixed_fields(&spec),
            swap: None,
        };
        Ok(Self {
            name: name.into(),
            expected: Expected::new(&spec, &containers),
            receipt,
            spec,
            version,
            warnings,
            namespaces,
            pods,
            containers,
            marker,
        })
    }

    /// Its place among the rules.
    pub fn rank(&self) -> (i32, &str) {
        (self.spec.order, &self.name)
    }

    /// Whether it acts in a namespace with these labels.
    pub fn selects_namespace(&self, labels: &Labels) -> bool {
        self.namespaces.matches(labels)
    }

    /// Whether it acts on this pod of a selected namespace.
    pub fn selects(&self, pod: &Value) -> bool {
        let consents = |switch: &Switch| {
            (self.spec.is_protected() || !says(pod, switch, Switch::OFF))
                && (switch.pods == Consent::OptOut || says(pod, switch, Switch::ON))
        };
        self.spec.is_for_windows() == is_windows_pod(pod)
            && self
                .pods
                .picks(|key| pod["metadata"]["labels"][key].as_str())
            && self.spec.switch.iter().all(consents)
    }

    /// Whether one of its containers has this name.
    pub fn has_container(&self, name: &str) -> bool {
        self.marker.has_container(name)
    }

    /// Does to a pod of a selected namespace what the rule says, if it selects the pod.
    pub fn admit(&self, draft: &mut Draft, namespace: &Labels) -> Result<(), Refusal> {
        if !self.selects(draft.pod()) {
            return Ok(());
        }
        if let Some(switch) = &self.spec.switch
            && says(draft.pod(), switch, Switch::OFF)
        {
            draft.warnings.push(format!(
                "Sidecar {} is protected, so a pod cannot opt out by {}.",
                self.name, switch.key
            ));
        }
        let act = |draft: &mut Draft| {
            security::enforce(self, draft, namespace)
                .and_then(|()| self.inject(draft))
                .map_err(|problem| self.blame(&problem))
        };
        if !self.spec.dry_run {
            return act(draft);
        }
        let outcome = act(&mut Draft::new(draft.pod().clone()));
        draft.warnings.push(match outcome {
            Ok(()) => format!("Sidecar {} would be injected, but is a dry run.", self.name),
            Err(refusal) => format!("A dry run would refuse this pod: {refusal}"),
        });
        Ok(())
    }

    /// Injects into any pod, for a canary.
    pub fn force(&self, draft: &mut Draft) -> Result<(), Refusal> {
        self.inject(draft).map_err(|problem| self.blame(&problem))
    }

    /// The strictest level of Pod Security that admits what the rule adds.
    pub fn pod_security(&self) -> &'static str {
        security::level(self)
    }

    fn blame(&self, problem: &str) -> Refusal {
        format!("Sidecar {}: {problem}", self.name)
    }

    /// The names of the pull secrets that Berth is to copy into the namespaces that the rule selects.
    pub fn supplied_secrets(&self) -> Vec<&str> {
        if !self.spec.supply_pull_secrets {
            return Vec::new();
        }
        let secrets = self.spec.image_pull_secrets.iter();
        secrets.map(|secret| secret.name.as_str()).collect()
    }

    /// Every mount that the rule adds.
    pub(crate) fn mounts(&self) -> impl Iterator<Item = &Value> {
        let own = self
            .containers
            .iter()
            .flat_map(|(_, container)| items(&container["volumeMounts"]));
        own.chain(&self.spec.volume_mounts)
    }
}
