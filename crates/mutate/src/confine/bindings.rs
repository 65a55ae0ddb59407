//! Applying bindings.

use std::collections::BTreeMap;

use berth_api::Module;
use serde_json::Value;

use super::selection::Selection;
use crate::{
    Draft,
    binding::Binding,
    container::{self, Container, MODULES, Named},
    draft::{LISTS, Slot},
    sidecar,
};

/// The bindings whose profile confines some container of a pod, and for each whether that took a change.
pub type Uses = BTreeMap<String, bool>;

/// What the bindings made of a pod.
#[derive(Debug, Default)]
pub struct Bound {
    /// Those that confine something.
    pub uses: Uses,
    /// Those that are for another version or spelling of an image in the pod, each with that image.
    pub near_misses: BTreeMap<String, String>,
    /// Whether a `Required` policy kept one from acting.
    pub is_overruled: bool,
}

impl Selection<'_> {
    /// Applies the bindings to a new pod.
    pub fn bind(&self, draft: &mut Draft) -> Bound {
        let (slots, mut bound) = (draft.slots(&LISTS), Bound::default());
        for module in MODULES {
            if self.bindings_of(module).next().is_none() {
                continue;
            }
            let named = |slot: &Slot| Container::at(draft, slot).named(module);
            let before: Vec<Named> = slots.iter().map(named).collect();
            self.bind_pod(draft, &slots, module, &mut bound);
            for (slot, before) in slots.iter().zip(&before) {
                if let Some(binding) = self.binding_of_image(Container::at(draft, slot), module) {
                    let has_changed = self.bind_container(draft, slot, binding, &mut bound);
                    if has_changed {
                        container::mark_as_given(draft, &binding.file);
                    }
                }
                self.note_use(Container::at(draft, slot), module, before, &mut bound);
                self.warn_of_gaps(draft, slot, module, &mut bound);
            }
        }
        bound
    }

    /// Applies them to the ephemeral containers that `old` lacks. Nothing else in a running pod can change, so a default
    /// that the pod is too old to have goes on the container.
    pub fn bind_ephemeral(&self, draft: &mut Draft, old: &Value) -> Bound {
        let mut bound = Bound::default();
        for slot in draft.new_ephemeral_slots(old) {
            for module in MODULES {
                let container = Container::at(draft, &slot);
                let default = self.binding_of_any_image(module);
                let default = default.filter(|_| container.named(module) == Named::Nothing);
                if let Some(binding) = self.binding_of_image(container, module).or(default) {
                    self.bind_container(draft, &slot, binding, &mut bound);
                }
                self.warn_of_gaps(draft, &slot, module, &mut bound);
            }
        }
        bound
    }

    /// Makes the profile of a `*` binding the pod's default, unless no container may have it.
    fn bind_pod(&self, draft: &mut Draft, slots: &[Slot], module: Module, bound: &mut Bound) {
        let Some(binding) = self.binding_of_any_image(module) else {
            return;
        };
        let overruling = |slot: &Slot| self.overruling(Container::at(draft, slot), &binding.file);
        let policies: Option<Vec<_>> = slots.iter().map(overruling).collect();
        if let Some([policy, ..]) = policies.as_deref() {
            bound.is_overruled = true;
            return draft.warnings.push(overruled(binding, &policy.name));
        }
        self.warn_of_rival(draft, binding);
        let before = draft.editor.operations().len();
        container::give_as_default(draft, &binding.file);
        if draft.editor.operations().len() > before {
            container::mark_as_given(draft, &binding.file);
            sidecar::keep_all_from_inheriting(draft, module);
        }
    }

    /// Sets a container's own field, and says whether that changed it.
    fn bind_container(
        &self,
        draft: &mut Draft,
        slot: &Slot,
        binding: &Binding,
        bound: &mut Bound,
    ) -> bool {
        if let Some(policy) = self.overruling(Container::at(draft, slot), &binding.file) {
            bound.is_overruled = true;
            draft.warnings.push(overruled(binding, &policy.name));
            return false;
        }
        self.warn_of_rival(draft, binding);
        let before = draft.editor.operations().len();
        container::give(
            draft,
            slot,
            binding.module(),
            &Named::of_file(&binding.file),
        );
        draft.editor.operations().len() > before
    }

    fn note_use(
        &self,
        container: Container<'_>,
        module: Module,
        before: &Named,
        bound: &mut Bound,
    ) {
        let Some(binding) = self.binding_behind(container, module) else {
            return;
        };
        let had_it = before.is(&binding.file);
        let would_lose_it = !had_it && self.overruling(container, &binding.file).is_some();
        if !container.is_privileged() && !would_lose_it {
            *bound.uses.entry(binding.name.clone()).or_default() |= !had_it;
        }
    }

    /// Tells the client of a container that a binding seems to be meant for, and does not confine.
    fn warn_of_gaps(&self, draft: &mut Draft, slot: &Slot, module: Module, bound: &mut Bound) {
        let (container, name) = (Container::at(draft, slot), &slot.name);
        let named = container.named(module);
        let exact = self.binding_of_image(container, module);
        let mut warnings = Vec::new();
        if let Some(binding) = self.near_miss(container, module) {
            let image = container.image();
            bound.near_misses.insert(binding.name.clone(), image.into());
            warnings.push(format!(
                "Container {name} does not get the profile of ProfileBinding {}, which is for exactly {} and not for \
                 {image}. A ProfilePolicy matches every tag and spelling.",
                binding.name, binding.spec.image
            ));
        }
        if let Some(binding) = exact.or_else(|| self.binding_of_any_image(module)) {
            let has_own_profile = matches!(named, Named::Localhost(_))
                || named == Named::RuntimeDefault && sidecar::is_injected(container.pod, name);
            if container.is_privileged() {
                warnings.push(format!(
                    "Container {name} is privileged, so the runtime may ignore the profile from ProfileBinding {}.",
                    binding.name
                ));
            } else if !has_own_profile && self.overruling(container, &binding.file).is_none() {
                warnings.push(format!(
                    "Container {name} does not get the profile of ProfileBinding {}, because its {} names {named}.",
                    binding.name,
                    container::field(module)
                ));
            }
        }
        draft.warnings.extend(warnings);
    }

    fn warn_of_rival(&self, draft: &mut Draft, winner: &Binding) {
        let is_rival = |other: &&Binding| {
            other.spec.image == winner.spec.image
                && other.tests() == winner.tests()
                && other.file != winner.file
        };
        if let Some(rival) = self.bindings_of(winner.module()).find(is_rival) {
            draft.warnings.push(format!(
                "The ProfileBindings {0} and {1} are equally specific, and {0} wins by its name. Narrow one of them.",
                winner.name, rival.name
            ));
        }
    }
}

fn overruled(binding: &Binding, policy: &str) -> String {
    format!(
        "ProfileBinding {} is not applied, because ProfilePolicy {policy} does not admit {}.",
        binding.name, binding.file
    )
}
