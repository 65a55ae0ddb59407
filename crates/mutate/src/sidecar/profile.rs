//! A pod's own profile is made for its app, and would stop another program. So a sidecar does not inherit it.

use berth_api::{Module, pod::APPARMOR_ANNOTATION};

use super::marker::Markers;
use crate::{
    Draft,
    container::{self, Container, Named},
    draft::{LISTS, Slot},
};

/// Gives a sidecar the runtime's profile if it would inherit one from the node. A policy may then give it another.
pub(super) fn keep_from_inheriting(draft: &mut Draft, slot: &Slot, module: Module) {
    let container = Container::at(draft, slot);
    if container.spec["securityContext"][container::field(module)].is_object()
        || !matches!(container.named(module), Named::Localhost(_))
    {
        return;
    }
    let annotation = format!("{APPARMOR_ANNOTATION}{}", slot.name);
    if module != Module::AppArmor || draft.annotation(&annotation).is_none() {
        container::give(draft, slot, module, &Named::RuntimeDefault);
    }
}

/// The same for every sidecar of a pod that has just been given a profile.
pub(crate) fn keep_all_from_inheriting(draft: &mut Draft, module: Module) {
    let markers = Markers::of(draft.pod());
    for slot in draft.slots(&LISTS) {
        if markers.owner_of_container(&slot.name).is_some() {
            keep_from_inheriting(draft, &slot, module);
        }
    }
}
