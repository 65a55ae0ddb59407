//! What `merge` and `suggest` share: reading a spec, and writing the one that results.

use berth_api::apparmor::AppArmorProfileSpec;
use serde::Deserialize;
use serde_json::Value;

use super::{
    complains, lists,
    paths::{Regions, Settled},
    render, rules, text,
};
use crate::message::Warnings;

/// `abstractions/base` allows every type of Unix socket, and a deny rule for raw sockets is for every family.
pub(super) const RAW_UNIX_SOCKETS: &str = "spec.abstract.network denies raw sockets, so Unix sockets of the type SOCK_RAW, \
    which a profile without that section allows, are now denied; few programs use one";

pub(super) fn read(spec: &Value) -> Result<AppArmorProfileSpec, String> {
    if spec.is_null() {
        return Ok(AppArmorProfileSpec::default());
    }
    Deserialize::deserialize(spec).map_err(|error| format!("spec: {error}"))
}

/// Puts the paths into a spec that has all else. If its lists cannot say what is meant, it becomes raw text.
pub(super) fn finish(
    name: &str,
    spec: &mut Value,
    (regions, settled): (&Regions, &Settled),
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    lists::store(spec, &settled.entries);
    let typed = read(spec)?;
    warnings.extend(regions.doubt());
    if let Some(obstacle) = settled.obstacle(regions) {
        if complains(&typed) {
            // The lists render no deny rule in this mode, so they are right for now. Raw text would lack the guards later.
            warnings.push(format!(
                "once the profile is enforced, {obstacle}; narrow that path first"
            ));
        } else {
            let mut rules = rules(&typed.allowed.unwrap_or_default(), &mut Warnings::default())?;
            settled.correct(&mut rules);
            spec["policy"] = text(name, false, &rules).into();
            if let Some(fields) = spec.as_object_mut() {
                fields.remove("abstract");
            }
            warnings.push(format!(
                "the result is raw text in spec.policy, because {obstacle} whatever another list says; \
                 to keep spec.abstract, narrow that path or move it to readWritePaths"
            ));
        }
    }
    render(name, &read(spec)?).map(drop)
}
