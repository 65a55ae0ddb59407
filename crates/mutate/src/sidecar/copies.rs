//! Pods that come with an injection: on a second pass, as the copy of an injected pod, or as a forgery of one.

use berth_api::sidecar::Receipt;
use serde_json::Value;

use super::{
    Sidecar, command,
    marker::{Marker, Markers},
    variables,
};
use crate::{Draft, Refusal, draft::LISTS, image::Image, items, text};

/// What is known of the pod before this pass.
pub(super) struct Before {
    /// This rule's marker.
    own: Option<Marker>,
    /// Whether the pod says that it has this version of the rule. What others have changed since is then left alone.
    pub is_current: bool,
    /// Whether it has had some version, so that what has the rule's names is the rule's to replace.
    pub is_copy: bool,
    pub others: Markers,
}

impl Before {
    /// Whether a volume of the pod came from this rule.
    pub fn had_volume(&self, name: &str) -> bool {
        match &self.own {
            Some(marker) => marker.has_volume(name),
            None => self.is_copy,
        }
    }
}

fn remove_containers(draft: &mut Draft, is_unwanted: impl Fn(&str) -> bool) {
    for list in LISTS {
        let path = ["spec", list];
        draft
            .editor
            .remove_where(&path, |container| is_unwanted(text(&container["name"])));
    }
}

/// Takes out the containers that a marker lists, and what its rule has put into the commands and values of the others.
fn take_out(draft: &mut Draft, marker: &Marker, others: &Markers) {
    remove_containers(draft, |name| marker.has_container(name));
    for slot in draft.slots(&["containers"]) {
        command::unwrap(draft, &slot, &marker.prefix, others);
        for extension in &marker.extensions {
            variables::retract(draft, &slot, extension);
        }
    }
}

/// Takes every injection out of a pod as its author has sent it, so that each rule injects it afresh.
///
/// A pass cannot tell what the author has put into a sidecar from what another webhook has, nor a forged marker from a
/// real one. So for a protected rule this is done once, before the first pass.
pub fn distrust(draft: &mut Draft) -> Result<(), Refusal> {
    let markers = Markers::of(draft.pod());
    markers.check_size()?;
    for (rule, marker) in markers.iter() {
        take_out(draft, marker, &markers);
        let remains = Marker {
            volumes: marker.volumes.clone(),
            ..Marker::default()
        };
        remains.write(draft, rule);
    }
    Ok(())
}

/// Takes out the containers that the markers of a pod list. Its owner would create another pod without them.
pub(crate) fn without_sidecars(pod: Value) -> Value {
    let markers = Markers::of(&pod);
    let mut draft = Draft::new(pod);
    remove_containers(&mut draft, |name| {
        markers.owner_of_container(name).is_some()
    });
    draft.pod().clone()
}

/// Whether a marker in the pod lists this container.
pub fn is_injected(pod: &Value, container: &str) -> bool {
    Markers::of(pod).owner_of_container(container).is_some()
}

impl Sidecar {
    /// Whether the pod says that it has this version. An update in place changes the receipt, and leaves the marker.
    fn is_claimed(&self, pod: &Value, own: Option<&Marker>) -> bool {
        own == Some(&self.marker)
            && Receipt::of(pod, &self.name).is_none_or(|one| one.version == self.marker.digest)
    }

    /// Whether a pass would add no container to the pod.
    pub(super) fn is_settled_in(&self, pod: &Value) -> bool {
        let has = |(list, wanted): &(&str, Value)| {
            let mut present = items(&pod["spec"][list]).iter();
            present.any(|container| container["name"] == wanted["name"])
        };
        self.containers.iter().all(has)
            && self.is_claimed(pod, Markers::split(pod, &self.name).0.as_ref())
    }

    /// Finds out what the pod has of the rule, and takes out what this pass has to inject again.
    pub(super) fn take_stock(&self, draft: &mut Draft) -> Result<Before, String> {
        let markers = Markers::of(draft.pod());
        markers.check_size()?;
        let (own, others) = markers.without(&self.name);
        let is_current = self.is_claimed(draft.pod(), own.as_ref());
        let mut is_copy = own.is_some();
        if !is_current {
            if let Some(earlier) = &own {
                take_out(draft, earlier, &others);
            }
            is_copy |= self.take_out_unmarked(draft, &others);
        }
        Ok(Before {
            own,
            is_current,
            is_copy,
            others,
        })
    }

    /// Takes out the rule's containers where no marker lists them, as after `kubectl debug --copy-to`. Says whether the
    /// pod is such a copy.
    fn take_out_unmarked(&self, draft: &mut Draft, others: &Markers) -> bool {
        if self.containers.is_empty() {
            return !self.spec.volume_mounts.is_empty()
                && self.first_difference(draft.pod(), others).is_none();
        }
        let mut names: Vec<&str> = Vec::new();
        for (list, wanted) in &self.containers {
            let name = text(&wanted["name"]);
            let mut present = items(&draft.pod()["spec"][list]).iter();
            if present.any(|other| other["name"] == name && self.may_replace(other, wanted))
                && others.owner_of_container(name).is_none()
            {
                names.push(name);
            }
        }
        let mut own = items(&draft.pod()["spec"]["containers"]).iter();
        if names.is_empty() || own.all(|one| names.contains(&text(&one["name"]))) {
            return false;
        }
        remove_containers(draft, |name| names.contains(&name));
        draft.warnings.push(format!(
            "The pod came with {}, which Sidecar {} has replaced with its own.",
            names.join(" and "),
            self.name
        ));
        true
    }

    /// Whether a container of the same name is some version of the rule's, or has to give way in any case.
    fn may_replace(&self, present: &Value, wanted: &Value) -> bool {
        let image = |container: &Value| Image::parse(text(&container["image"]));
        let mut words = ["command", "args"].into_iter();
        self.spec.is_protected()
            || image(present).has_repository_of(&image(wanted))
                && words.all(|key| items(&present[key]) == items(&wanted[key]))
    }
}
