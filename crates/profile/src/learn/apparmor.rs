//! An AppArmor access as a part of a spec.

use berth_api::apparmor::Abstract;
use serde::Deserialize;
use serde_json::Value;

use super::{exclude, include, slot};
use crate::apparmor::{
    lists::{self, List},
    paths,
};

pub(crate) fn allow_apparmor(spec: &mut Value, access: &str) -> bool {
    let mut allow_file = |path: &str, only: &str, opposite: &str| {
        let files = slot(spec, &["abstract", "filesystem"]);
        let both =
            exclude(files.get_mut(opposite), path) | exclude(files.get_mut("readWritePaths"), path);
        include(files, &[if both { "readWritePaths" } else { only }], path);
    };
    match access.split_once(' ') {
        Some(("read", path)) => allow_file(path, "readOnlyPaths", "writeOnlyPaths"),
        Some(("write", path)) => allow_file(path, "writeOnlyPaths", "readOnlyPaths"),
        Some(("run", path)) => include(
            spec,
            &["abstract", "executable", "allowedExecutables"],
            path,
        ),
        Some(("map", path)) => include(spec, &["abstract", "executable", "allowedLibraries"], path),
        Some(("capability", name)) => include(
            spec,
            &["abstract", "capability", "allowedCapabilities"],
            name,
        ),
        Some(("network", socket)) if socket == "raw" || socket.ends_with(" raw") => {
            *slot(spec, &["abstract", "network", "allowRaw"]) = true.into();
        }
        Some(("network", protocol @ ("tcp" | "udp"))) => {
            let field = if protocol == "tcp" {
                "allowTcp"
            } else {
                "allowUdp"
            };
            *slot(spec, &["abstract", "network", "allowedProtocols", field]) = true.into();
        }
        _ => return false,
    }
    true
}

/// Moves to `readWritePaths` each path whose deny rule would beat what the program was seen to do, or did unseen because
/// `abstractions/base` allows it.
pub(super) fn lift_denials(spec: &mut Value) {
    let Ok(allowed) = Abstract::deserialize(&spec["abstract"]) else {
        return;
    };
    let mut entries = lists::entries(&allowed);
    for (list, path) in paths::overriding(&entries) {
        entries.remove(&(list, path));
        entries.insert((List::ReadWrite, path));
    }
    lists::store(spec, &entries);
}
