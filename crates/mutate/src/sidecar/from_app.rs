//! Copying the apps' variables and mounts into a rule's container.

use berth_api::sidecar::FromApp;
use serde_json::{Value, json};

use super::{Sidecar, furnish::path_of, render::Host, variables};
use crate::{items, text};

/// Where a protected rule has the app's mounts, which could otherwise hide its own programs.
const PROTECTED_FOLDER: &str = "/app";

/// The app that surely has a variable, or else the first that may have it through `envFrom`.
fn giver<'a>(apps: &[&'a Value], name: &str) -> Option<&'a Value> {
    let states_it = |app: &&Value| {
        variables::copies(app, name)
            .iter()
            .any(variables::stands_alone)
    };
    let may_have_it = |app: &&Value| !variables::copies(app, name).is_empty();
    let apps = apps.iter().copied();
    apps.clone()
        .find(states_it)
        .or_else(|| apps.clone().find(may_have_it))
}

/// The entries for these variables, in the app's order, since one may refer to an earlier one.
fn copied_variables(names: &[&String], apps: &[&Value]) -> Vec<Value> {
    let mut copies = Vec::new();
    for name in names {
        let Some(app) = giver(apps, name) else {
            continue;
        };
        let entries = variables::copies(app, name);
        // One with no written value refers to no other, and comes first.
        let is_written = entries.iter().any(|entry| entry["valueFrom"].is_null());
        let mut own = items(&app["env"]).iter();
        let position = own.rposition(|entry| is_written && entry["name"] == **name);
        for mut entry in entries {
            // Such a reference means the container that holds it, unless it names one.
            if let Some(Value::Object(source)) = entry.pointer_mut("/valueFrom/resourceFieldRef")
                && source.get("containerName").map_or("", text).is_empty()
            {
                source.insert("containerName".into(), app["name"].clone());
            }
            copies.push((position, entry));
        }
    }
    copies.sort_by_key(|(position, _)| *position);
    copies.into_iter().map(|(_, entry)| entry).collect()
}

/// The first variable that a value refers to and a container does not have.
fn unknown_reference<'a>(value: &'a Value, container: &Value) -> Option<&'a str> {
    let mut names = variables::references(text(value));
    names.find(|name| variables::entries(container, name).next().is_none())
}

impl Sidecar {
    pub(super) fn copy_from_apps(
        &self,
        container: &mut Value,
        host: &mut Host<'_>,
    ) -> Result<(), String> {
        let Some(from) = &self.spec.from_app else {
            return Ok(());
        };
        self.copy_variables(from, container, host);
        for name in &from.mounts {
            let is_wanted = |mount: &&Value| mount["name"] == **name;
            let mut lists = host.apps.iter().map(|app| items(&app["volumeMounts"]));
            let first = lists.find(|mounts| mounts.iter().any(|mount| is_wanted(&mount)));
            for mount in first.into_iter().flatten().filter(is_wanted) {
                self.copy_mount(from, mount, container)?;
            }
        }
        Ok(())
    }

    /// The container's own variables come last, so they may refer to the app's. One that it has is not copied.
    fn copy_variables(&self, from: &FromApp, container: &mut Value, host: &mut Host<'_>) {
        let mut names: Vec<&String> = from.env.iter().collect();
        names.retain(|name| variables::entries(container, name).next().is_none());
        let mut all = copied_variables(&names, &host.apps);
        let copies = all.len();
        for (variable, field) in [(&from.name_as, "name"), (&from.image_as, "image")] {
            if let Some(variable) = variable {
                let values: Vec<&str> = host.apps.iter().map(|app| text(&app[field])).collect();
                all.push(json!({"name": variable, "value": values.join(",")}));
            }
        }
        if all.is_empty() {
            return;
        }
        all.extend_from_slice(items(&container["env"]));
        container["env"] = all.into();
        for copy in &items(&container["env"])[..copies] {
            if let Some(other) = unknown_reference(&copy["value"], container) {
                host.warnings.push(format!(
                    "The variable {} refers to {other}, which Sidecar {} does not copy. Add that to its spec.fromApp.env.",
                    text(&copy["name"]),
                    self.name
                ));
            }
        }
    }

    fn copy_mount(
        &self,
        from: &FromApp,
        mount: &Value,
        container: &mut Value,
    ) -> Result<(), String> {
        let (volume, path) = (&mount["name"], text(&mount["mountPath"]));
        let mut copy = mount.clone();
        let usual = self.spec.is_protected().then_some(PROTECTED_FOLDER);
        if let Some(folder) = from.mounts_under.as_deref().or(usual) {
            if path_of(mount).contains(&"..") {
                return Err(format!(
                    "spec.fromApp.mounts has {volume}, whose mountPath {path:?} would lead out of {folder}; write that \
                     path without .."
                ));
            }
            let (folder, below) = (folder.trim_end_matches('/'), path_of(mount).join("/"));
            copy["mountPath"] = format!("{folder}/{below}").into();
        }
        // The API server allows this to a privileged container alone.
        if copy["mountPropagation"] == "Bidirectional"
            && container["securityContext"]["privileged"] != true
        {
            copy["mountPropagation"] = "HostToContainer".into();
        }
        if let Some(variable) = unknown_reference(&copy["subPathExpr"], container) {
            return Err(format!(
                "spec.fromApp.mounts has {volume}, whose subPathExpr needs the variable {variable}; add that to \
                 spec.fromApp.env"
            ));
        }
        let mut mounts = items(&container["volumeMounts"]).to_vec();
        match mounts.iter().find(|own| path_of(own) == path_of(&copy)) {
            Some(own) if own["name"] == *volume => return Ok(()),
            Some(own) => {
                return Err(format!(
                    "spec.fromApp.mounts has {volume} at {}, where its container {} mounts {}; move one of the two, or \
                     set spec.fromApp.mountsUnder",
                    copy["mountPath"], container["name"], own["name"]
                ));
            }
            None => mounts.push(copy),
        }
        container["volumeMounts"] = mounts.into();
        Ok(())
    }
}
