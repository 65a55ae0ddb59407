//! What a rule changes in each app: its variables, its mounts and its command.

use serde_json::Value;

use super::{Sidecar, copies::Before, variables};
use crate::{Draft, covers, draft::Slot, items, text};

/// The steps of a mount's path, however that is spelt.
pub(super) fn path_of(mount: &Value) -> Vec<&str> {
    text(&mount["mountPath"])
        .split('/')
        .filter(|step| !matches!(*step, "" | "."))
        .collect()
}

/// Whether a container's variable is the one that a rule states.
pub(super) fn is_same_variable(stored: &Value, wanted: &Value) -> bool {
    covers(stored, wanted)
        && text(&stored["value"]) == text(&wanted["value"])
        && stored["valueFrom"].is_null() == wanted["valueFrom"].is_null()
}

/// Whether a container's mount is the one that a rule states, and not one of some folder in that volume.
pub(super) fn is_same_mount(stored: &Value, wanted: &Value) -> bool {
    let mut folders = ["subPath", "subPathExpr"].into_iter();
    covers(stored, wanted) && folders.all(|key| text(&stored[key]) == text(&wanted[key]))
}

impl Sidecar {
    pub(super) fn furnish(
        &self,
        draft: &mut Draft,
        slot: &Slot,
        before: &Before,
    ) -> Result<(), String> {
        for variable in &self.spec.env {
            self.add_variable(draft, slot, variable, before)?;
        }
        for extension in &self.spec.extend_env {
            variables::extend(draft, slot, extension);
        }
        for mount in &self.spec.volume_mounts {
            add_mount(draft, slot, mount, before)?;
        }
        self.wrap(draft, slot, &before.others)
    }

    fn add_variable(
        &self,
        draft: &mut Draft,
        slot: &Slot,
        variable: &Value,
        before: &Before,
    ) -> Result<(), String> {
        let (container, name) = (draft.container(slot), text(&variable["name"]));
        let present = items(&container["env"]);
        let Some(at) = present.iter().rposition(|other| other["name"] == name) else {
            if !variables::from_sources(container, name).is_empty() {
                draft.warnings.push(format!(
                    "If container {} has {name} in its envFrom, Sidecar {} replaces that value. The rule would keep it \
                     with spec.extendEnv in place of spec.env.",
                    slot.name, self.name
                ));
            }
            draft.editor.push(&slot.path(&["env"]), variable.clone());
            return Ok(());
        };
        if before.is_current || is_same_variable(&present[at], variable) {
            return Ok(());
        }
        if !before.is_copy {
            return Err(format!(
                "its variable {name:?} clashes with another value of it in container {:?}; remove one of the two",
                slot.name
            ));
        }
        let at = at.to_string();
        draft
            .editor
            .set(&slot.path(&["env", &at]), variable.clone());
        Ok(())
    }
}

fn add_mount(draft: &mut Draft, slot: &Slot, mount: &Value, before: &Before) -> Result<(), String> {
    let present = items(&draft.container(slot)["volumeMounts"]);
    let mut others = present.iter();
    let Some(at) = others.rposition(|other| path_of(other) == path_of(mount)) else {
        draft
            .editor
            .push(&slot.path(&["volumeMounts"]), mount.clone());
        return Ok(());
    };
    let other = &present[at];
    if before.is_current || is_same_mount(other, mount) {
        return Ok(());
    }
    if !before.is_copy {
        return Err(format!(
            "its mount of {} at {} clashes with the mount of {} at {} in container {:?}; move one of the two",
            mount["name"], mount["mountPath"], other["name"], other["mountPath"], slot.name
        ));
    }
    let at = at.to_string();
    let path = slot.path(&["volumeMounts", &at]);
    draft.editor.set(&path, mount.clone());
    Ok(())
}
