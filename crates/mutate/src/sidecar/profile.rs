//! A pod's own profile is made for its app, and would stop another program. So a sidecar does not inherit it.

use berth_api::{Module, pod::APPARMOR_ANNOTATION};

use super::marker::Markers;
use crate::{
    Draft,
    container::{self, Container, Named},
    draft::{LISTS, Slot},
};

/// Whether a container names nothing itself, and so runs under a profile on the node that its pod names.
fn inherits(draft: &Draft, slot: &Slot, module: Module) -> bool {
    let container = Container::at(draft, slot);
    let annotation = || draft.annotation(&format!("{APPARMOR_ANNOTATION}{}", slot.name));
    let has_own = container.spec["securityContext"][container::field(module)].is_object()
        || module == Module::AppArmor && annotation().is_some();
    !has_own && matches!(container.named(module), Named::Localhost(_))
}

/// Gives the runtime's profile to those of these sidecars that would inherit one. A policy may then give them another.
pub(super) fn keep_from_inheriting(
    draft: &mut Draft,
    modules: &[Module],
    is_sidecar: impl Fn(&str) -> bool,
) {
    for slot in draft
        .slots(&LISTS)
        .iter()
        .filter(|slot| is_sidecar(&slot.name))
    {
        for module in modules {
            if inherits(draft, slot, *module) {
                container::give(draft, slot, *module, &Named::RuntimeDefault);
            }
        }
    }
}

/// The same for every sidecar of a pod that has just been given a profile.
pub(crate) fn keep_all_from_inheriting(draft: &mut Draft, module: Module) {
    let markers = Markers::of(draft.pod());
    keep_from_inheriting(draft, &[module], |name| {
        markers.owner_of_container(name).is_some()
    });
}
