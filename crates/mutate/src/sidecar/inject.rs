//! The changes that a rule makes. Nothing that the pod or another injector set is overwritten.

use berth_api::sidecar::{Placement, Receipt};
use serde_json::{Value, json};

use super::{Sidecar, copies::Before, marker::Markers, profile};
use crate::{Draft, container::MODULES, covers, draft::LISTS, items, text};

const VOLUMES: [&str; 2] = ["spec", "volumes"];

/// Whose a container or a volume is, in words.
fn whose(rule: Option<&str>) -> String {
    rule.map_or_else(
        || "the pod's own".into(),
        |rule| format!("Sidecar {rule}'s"),
    )
}

impl Sidecar {
    pub(super) fn inject(&self, draft: &mut Draft) -> Result<(), String> {
        let before = self.take_stock(draft)?;
        if self.spec.is_protected() && !before.is_current {
            self.forget_profiles(draft);
        }
        self.share_processes(draft)?;
        let added = self.add_containers(draft, &before)?;
        self.add_volumes(draft, &before)?;
        self.furnish_apps(draft, &before)?;
        self.add_pull_secrets(draft);
        self.add_metadata(draft, &before);
        if !before.is_current {
            self.marker.write(draft, &self.name);
            draft.annotate(&Receipt::key(&self.name), &self.receipt.to_annotation());
        }
        arrange(draft);
        if !added.is_empty() {
            profile::keep_from_inheriting(draft, &MODULES, |name| {
                added.iter().any(|one| one == name)
            });
            self.keep_what_comes_first(draft)?;
        }
        self.fit_into_budget(draft)?;
        if self.spec.is_protected() {
            self.check_intact(draft.pod(), &before.others)?;
        }
        Ok(())
    }

    fn share_processes(&self, draft: &mut Draft) -> Result<(), String> {
        if !self.spec.shares_processes() {
            return Ok(());
        }
        let spec = &draft.pod()["spec"];
        for (field, value) in [("hostPID", true), ("shareProcessNamespace", false)] {
            if spec[field] == value {
                return Err(format!(
                    "its spec.shareProcessNamespace cannot go with the pod's spec.{field}: {value}; remove that from the \
                     pod, or keep the pod out of the rule"
                ));
            }
        }
        draft
            .editor
            .set(&["spec", "shareProcessNamespace"], true.into());
        Ok(())
    }

    /// Gives the names of those that the pod did not have yet.
    fn add_containers(&self, draft: &mut Draft, before: &Before) -> Result<Vec<String>, String> {
        let slots = draft.slots(&LISTS);
        let mut lacking = Vec::new();
        for (list, container) in &self.containers {
            let name = text(&container["name"]);
            match slots.iter().find(|slot| slot.name == name) {
                Some(slot) if before.is_current && slot.list == *list => {}
                Some(slot) => {
                    return Err(format!(
                        "its container {name:?} has the same name as {} in spec.{}; rename one of the two",
                        whose(before.others.owner_of_container(name)),
                        slot.list
                    ));
                }
                None => lacking.push((*list, container.clone())),
            }
        }
        self.render(&mut lacking, draft, &before.others)?;
        let mut added = Vec::new();
        for (list, container) in lacking {
            added.push(text(&container["name"]).to_owned());
            draft.editor.push(&["spec", list], container);
        }
        Ok(added)
    }

    fn add_volumes(&self, draft: &mut Draft, before: &Before) -> Result<(), String> {
        for volume in &self.spec.volumes {
            let (name, present) = (text(&volume["name"]), items(draft.editor.get(&VOLUMES)));
            let Some(at) = present.iter().position(|other| other["name"] == name) else {
                draft.editor.push(&VOLUMES, volume.clone());
                continue;
            };
            let owner = before.others.owner_of_volume(name);
            // Rules may share a volume that they define alike.
            let is_shared = owner.is_some() && covers(&present[at], volume);
            if before.is_current || is_shared && !self.spec.is_protected() {
                continue;
            }
            let was_ours = owner.is_none() && before.had_volume(name);
            if !is_shared && !was_ours {
                return Err(format!(
                    "its volume {name:?} has the same name as {} in spec.volumes; rename one of the two",
                    whose(owner)
                ));
            }
            let path = ["spec", "volumes", &at.to_string()];
            draft.editor.set(&path, volume.clone());
        }
        let present = items(draft.editor.get(&VOLUMES));
        match self
            .mounts()
            .find(|mount| !present.iter().any(|volume| volume["name"] == mount["name"]))
        {
            Some(mount) => Err(format!(
                "it mounts the volume {} at {}, which neither it nor the pod has; add that to spec.volumes of either",
                mount["name"], mount["mountPath"]
            )),
            None => Ok(()),
        }
    }

    fn furnish_apps(&self, draft: &mut Draft, before: &Before) -> Result<(), String> {
        let mut apps = draft.slots(&["containers"]);
        apps.retain(|slot| self.is_app(&slot.name, &before.others));
        if apps.is_empty() && self.spec.apps.is_some() {
            draft.warnings.push(format!(
                "Sidecar {} changes no container of the pod, because its spec.apps has none of them.",
                self.name
            ));
        }
        apps.iter()
            .try_for_each(|slot| self.furnish(draft, slot, before))
    }

    fn add_pull_secrets(&self, draft: &mut Draft) {
        let path = ["spec", "imagePullSecrets"];
        for secret in &self.spec.image_pull_secrets {
            let mut listed = items(draft.editor.get(&path)).iter();
            if !listed.any(|listed| listed["name"] == *secret.name) {
                draft.editor.push(&path, json!(secret));
            }
        }
    }

    /// A label that was overwritten could take the pod from its ReplicaSet, which would then make pods without end.
    fn add_metadata(&self, draft: &mut Draft, before: &Before) {
        for (field, entries) in [
            ("labels", &self.spec.labels),
            ("annotations", &self.spec.annotations),
        ] {
            for (key, value) in entries {
                let path = ["metadata", field, key];
                match draft.editor.get(&path).as_str() {
                    None => draft.editor.set(&path, value.as_str().into()),
                    Some(own) if own == value || before.is_current => {}
                    Some(_) if field == "annotations" && self.spec.is_protected() => {
                        draft.editor.set(&path, value.as_str().into());
                    }
                    Some(_) => draft.warnings.push(format!(
                        "The pod keeps its own value of {key} in metadata.{field}; Sidecar {} has another.",
                        self.name
                    )),
                }
            }
        }
    }
}

/// Puts the containers of all rules in their places, around the others. The markers say all that this needs, so every
/// rule arrives at the same order.
fn arrange(draft: &mut Draft) {
    let markers = Markers::of(draft.pod());
    let place = |container: &Value| {
        let ranked = markers.iter().find_map(|(rule, marker)| {
            let position = marker
                .containers
                .iter()
                .position(|name| container["name"] == **name)?;
            Some((
                if marker.placement == Placement::First {
                    -1
                } else {
                    1
                },
                marker.order,
                rule,
                position,
            ))
        });
        ranked.unwrap_or((0, 0, "", 0))
    };
    for list in LISTS {
        draft.editor.sort(&["spec", list], place);
    }
}
