//! Keeping a pod's author from faking, changing or switching off a protected sidecar.
//!
//! [`super::distrust`] takes out what the author has sent. The checks here are about all that comes after that.

use berth_api::{
    names, pod::APPARMOR_ANNOTATION, recording::Method, selector::Labels, sidecar::Consent,
};
use serde_json::{Value, json};

use super::{Injection, Sidecar, furnish::path_of, marker::Markers};
use crate::{
    Draft, Refusal,
    confine::Record,
    container::{self, Container, MODULES, Named},
    items,
};

/// The annotations from which the state of a pod's sidecars is read.
fn bookkeeping(pod: &Value) -> Vec<(&String, &Value)> {
    let prefixes = [names::SIDECAR_ANNOTATION, names::RECEIPT_ANNOTATION];
    let all = pod["metadata"]["annotations"].as_object().into_iter();
    let mut found: Vec<_> = all.flatten().collect();
    found.retain(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)));
    found.sort_by_key(|(key, _)| *key);
    found
}

/// Whether a mount may be at or below one of the rule's.
fn may_hide(mount: &Value, own: &Value) -> bool {
    let path = path_of(mount);
    path.starts_with(&path_of(own)) || path.contains(&"..")
}

impl Sidecar {
    /// Whether the rule is protected, and acts.
    pub fn is_enforced(&self) -> bool {
        self.spec.is_protected() && !self.spec.dry_run
    }

    /// Whether a pod has to opt in, by a label or an annotation.
    pub fn needs_pods_consent(&self) -> bool {
        let mut switch = self.spec.switch.iter();
        switch.any(|switch| switch.pods == Consent::OptIn)
    }

    /// Takes out what the pod's author has said of the profiles of the rule's containers.
    pub(super) fn forget_profiles(&self, draft: &mut Draft) {
        for name in &self.marker.containers {
            let key = format!("{APPARMOR_ANNOTATION}{name}");
            if !self.spec.annotations.contains_key(&key) {
                draft.editor.remove(&["metadata", "annotations", &key]);
            }
        }
        Record::forget(draft, &self.marker.containers);
    }

    /// What the rule's validating webhook finds in a pod once all rules have been applied.
    pub(crate) fn verify(&self, pod: &Value) -> Result<(), Refusal> {
        if !self.selects(pod) {
            return Ok(());
        }
        let (_, others) = Markers::split(pod, &self.name);
        let checked = self.check_intact(pod, &others);
        checked.map_err(|problem| self.blame(&problem))
    }

    /// Fails unless a pod that has been injected has the sidecar as the rule states it.
    pub(super) fn check_intact(&self, pod: &Value, others: &Markers) -> Result<(), String> {
        let image = self.other_images(pod).into_iter().next();
        let found = image.map(|image| image.difference);
        if let Some(difference) = found.or_else(|| self.first_difference(pod, others)) {
            return Err(format!(
                "it is protected, and after its injection {}; keep other webhooks from changing that, or write their \
                 result into {}",
                difference.fact, difference.field
            ));
        }
        for app in self.apps(pod, others) {
            self.check_nothing_is_hidden(app)?;
        }
        let mut sidecars = Container::all(pod).filter(|one| self.has_container(one.name()));
        sidecars.try_for_each(|sidecar| self.check_profiles(sidecar))
    }

    fn check_nothing_is_hidden(&self, app: &Value) -> Result<(), String> {
        let own = &self.spec.volume_mounts;
        for mount in items(&app["volumeMounts"]) {
            let is_own = own.iter().any(|own| own["mountPath"] == mount["mountPath"]);
            if let Some(hidden) = own.iter().find(|own| !is_own && may_hide(mount, own)) {
                return Err(format!(
                    "it is protected, and the mount at {} in container {} could hide a part of its spec.volumeMounts at \
                     {}; move that mount",
                    mount["mountPath"], app["name"], hidden["mountPath"]
                ));
            }
        }
        Ok(())
    }

    /// Whoever may create a binding could give the sidecar a profile under which it does nothing.
    fn check_profiles(&self, sidecar: Container<'_>) -> Result<(), String> {
        for module in MODULES {
            let named = sidecar.named(module);
            let Some(file) = named.file(module) else {
                continue;
            };
            let is_allowed = Method::of(&file).is_some()
                || Record::of(sidecar.pod).gift(sidecar, module).is_some()
                || self.stated_profile(sidecar.name(), module) == named;
            if !is_allowed {
                return Err(format!(
                    "it is protected, and its container {:?} would get {named} as its securityContext.{}; keep \
                     ProfileBindings off its image, and name its profile in the rule or in a ProfilePolicy",
                    sidecar.name(),
                    container::field(module)
                ));
            }
        }
        Ok(())
    }

    fn stated_profile(&self, name: &str, module: berth_api::Module) -> Named {
        let pod = json!({"metadata": {"annotations": self.spec.annotations}});
        let Some((list, spec)) = self.container_named(name) else {
            return Named::Nothing;
        };
        let pod = &pod;
        Container { pod, list, spec }.named(module)
    }

    /// Refuses an edit of a pod in a selected namespace that would leave it selected without the real sidecar.
    pub fn check_pod_edit(&self, old: &Value, new: &Value) -> Result<(), Refusal> {
        if !self.is_enforced() {
            return Ok(());
        }
        let checked = match (self.selects(old), self.selects(new)) {
            (false, false) => Ok(()),
            (false, true) => Err(
                "this change of metadata would select a pod that was created without it; create a new pod with these \
                 labels and annotations"
                    .into(),
            ),
            (true, false) => Err(
                "this change of metadata would take the pod out of it; keep the labels and annotations that it selects by"
                    .into(),
            ),
            (true, true) => self.check_edit_of_selected(old, new),
        };
        checked.map_err(|problem| self.blame(&format!("it is protected, and {problem}")))
    }

    fn check_edit_of_selected(&self, old: &Value, new: &Value) -> Result<(), String> {
        if bookkeeping(old) != bookkeeping(new) {
            return Err(format!(
                "this would change its record in metadata.annotations; keep {}{} and the like as they are",
                names::SIDECAR_ANNOTATION,
                self.name
            ));
        }
        let (marker, _) = Markers::split(old, &self.name);
        let marker = marker.unwrap_or_default();
        for (before, after) in Container::all(old).zip(Container::all(new)) {
            let name = before.name();
            let is_sidecar = self.has_container(name) || marker.has_container(name);
            if is_sidecar && before.spec["resources"] != after.spec["resources"] {
                return Err(format!(
                    "this would change the resources of its container {name:?}; size it by the rule's spec.sizing"
                ));
            }
            let stated = self.container_named(name);
            let is_the_rules = stated.is_some_and(|(_, own)| own["image"] == after.image());
            if before.image() == after.image() || is_the_rules {
                continue;
            }
            if is_sidecar {
                return Err(format!(
                    "this would change the image of its container {name:?}; change that in the rule"
                ));
            }
            if self.assess(old).injection == Injection::Missing {
                return Err(format!(
                    "this would start a new image in container {name:?} of a pod that lacks it; create a new pod"
                ));
            }
        }
        Ok(())
    }

    /// One of the rule's containers, and the list that it goes in.
    fn container_named(&self, name: &str) -> Option<&(&'static str, Value)> {
        let mut containers = self.containers.iter();
        containers.find(|(_, container)| container["name"] == name)
    }

    /// Someone who may not edit sidecars may not take a namespace out of a protected one.
    pub fn check_namespace_edit(&self, old: &Labels, new: &Labels) -> Result<(), Refusal> {
        if self.is_enforced() && self.selects_namespace(old) && !self.selects_namespace(new) {
            return Err(self.blame(
                "it is protected, and this change of metadata.labels would take the namespace out of it; ask someone \
                 who may update sidecars",
            ));
        }
        Ok(())
    }
}
