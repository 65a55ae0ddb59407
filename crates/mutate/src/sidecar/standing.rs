//! What a pod that exists has of a rule, and how its sidecars get a new image.

use std::collections::BTreeMap;

use berth_api::{
    Digest,
    sidecar::{Placement, Receipt, SidecarSpec, Swap},
};
use serde_json::{Value, json};

use super::{
    Sidecar,
    compare::keeps_running,
    marker::{self, Marker, Markers},
};
use crate::{Draft, items};

/// Stands for the field that was edited, in a pod from before there were receipts.
const SOME_FIELD: &str = "a field other than the images";

/// What a pod has of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Injection {
    /// What the rule injects today.
    Current,
    /// What it injected before an edit.
    Outdated,
    /// Nothing, or something else in its place.
    Missing,
}

/// The same, with the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assessment {
    /// What it has.
    pub injection: Injection,
    /// If it is `Missing` although the pod says otherwise, how the pod differs.
    pub forgery: Option<String>,
    /// If it is `Outdated`, the field of the rule that keeps it from being updated in place.
    pub obstacle: Option<String>,
    /// Whether it had this version before its last update in place.
    pub is_going_back: bool,
}

impl From<Injection> for Assessment {
    fn from(injection: Injection) -> Self {
        Self {
            injection,
            forgery: None,
            obstacle: None,
            is_going_back: false,
        }
    }
}

/// A digest of each field that cannot be changed in a running pod. Those that have their default are left out.
pub(super) fn fixed_fields(spec: &SidecarSpec) -> BTreeMap<String, Digest> {
    let mut fields: Vec<(String, Value)> = Vec::new();
    let lists = [
        ("initContainers", &spec.init_containers),
        ("containers", &spec.containers),
    ];
    for (list, containers) in lists {
        for (index, container) in containers.iter().enumerate() {
            for (key, value) in container.as_object().into_iter().flatten() {
                if key != "image" || !keeps_running(list, container) {
                    fields.push((format!("{list}[{index}].{key}"), value.clone()));
                }
            }
        }
    }
    let with_defaults = [
        ("nativeSidecars", json!(spec.native_sidecars), json!(true)),
        (
            "placement",
            json!(marker::placement(spec)),
            json!(Placement::Last),
        ),
        ("order", json!(spec.order), json!(0)),
        ("volumes", json!(spec.volumes), json!([])),
        (
            "imagePullSecrets",
            json!(spec.image_pull_secrets),
            json!([]),
        ),
        ("annotations", json!(spec.annotations), json!({})),
        ("labels", json!(spec.labels), json!({})),
        ("env", json!(spec.env), json!([])),
        ("volumeMounts", json!(spec.volume_mounts), json!([])),
    ];
    for (field, value, default) in with_defaults {
        if value != default {
            fields.push((field.into(), value));
        }
    }
    let fittings = marker::fittings(spec).into_iter();
    fields.extend(fittings.map(|(field, value)| (field.into(), value)));
    let digest = |(field, value): (String, Value)| (field, Digest::of([value.to_string()]));
    fields.into_iter().map(digest).collect()
}

impl Sidecar {
    /// What a pod has of this rule. Only its spec can make it current: its annotations can only count against it.
    pub fn assess(&self, pod: &Value) -> Assessment {
        let (marker, others) = Markers::split(pod, &self.name);
        let fixed = self.first_difference(pod, &others);
        let image = self.other_images(pod).into_iter().next();
        let Some(marker) = marker else {
            let has_it_all = fixed.is_none() && image.is_none() && !self.containers.is_empty();
            return Assessment::from(if has_it_all {
                Injection::Current
            } else {
                Injection::Missing
            });
        };
        let receipt = Receipt::of(pod, &self.name);
        let claimed = receipt.as_ref().map_or(marker.digest, |one| one.version);
        let any = fixed.clone().or(image.map(|image| image.difference));
        if claimed == self.marker.digest {
            return match any {
                None => Injection::Current.into(),
                Some(difference) => Assessment {
                    forgery: Some(difference.fact),
                    ..Injection::Missing.into()
                },
            };
        }
        let differing = fixed.map(|difference| difference.field);
        let obstacle = match &receipt {
            Some(receipt) => self.edited_field(receipt).or(differing),
            None if self.had_only_other_images(pod, &marker) => differing,
            None => differing.or(Some(SOME_FIELD.into())),
        };
        if obstacle.is_none() && any.is_none() {
            return Injection::Current.into();
        }
        Assessment {
            obstacle,
            is_going_back: receipt.is_some_and(|one| one.previous == Some(self.marker.digest)),
            ..Injection::Outdated.into()
        }
    }

    /// The first field that has been set, changed or removed since a pod got its receipt.
    fn edited_field(&self, receipt: &Receipt) -> Option<String> {
        let (now, then) = (&self.receipt.fields, &receipt.fields);
        let mut fields = now.keys().chain(then.keys());
        let edited = fields.find(|field| now.get(*field) != then.get(*field))?;
        Some(format!("spec.{edited}"))
    }

    /// Whether a marker is the one that the rule would have with the pod's images.
    fn had_only_other_images(&self, pod: &Value, marker: &Marker) -> bool {
        let mut containers = self.containers.clone();
        for (list, container) in &mut containers {
            let mut present = items(&pod["spec"][*list]).iter();
            if let Some(stored) = present.find(|stored| stored["name"] == container["name"])
                && keeps_running(list, container)
            {
                container["image"] = stored["image"].clone();
            }
        }
        marker::digest(&self.spec, &containers) == marker.digest
    }

    /// Gives an outdated pod the rule's images, and notes that in its receipt. `swap` has the restart counts of all its
    /// sidecars.
    pub fn swap_images(&self, draft: &mut Draft, mut swap: Swap) {
        let earlier = Receipt::of(draft.pod(), &self.name).map(|receipt| receipt.version);
        let (marked, _) = Markers::split(draft.pod(), &self.name);
        let images = self.other_images(draft.pod());
        let is_changed = |name: &String| images.iter().any(|image| image.name == name);
        swap.restarts.retain(|name, _| is_changed(name));
        for image in &images {
            let path = ["spec", image.list, &image.position.to_string(), "image"];
            draft.editor.set(&path, image.wanted.into());
        }
        let receipt = Receipt {
            previous: earlier.or(marked.map(|marker| marker.digest)),
            swap: Some(swap),
            ..self.receipt.clone()
        };
        draft.annotate(&Receipt::key(&self.name), &receipt.to_annotation());
    }
}
