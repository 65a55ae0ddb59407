//! The smallest change that allows what a profile has denied.

use std::collections::BTreeSet;

use berth_api::apparmor::Abstract;
use serde_json::{Value, json};

use super::{
    capability,
    changed::{self, RAW_UNIX_SOCKETS},
    check_path, complains,
    lists::{self, Entry, LINK_AND_LOCK, List, MAP, Permissions, READ, RUN, WRITE},
    paths::{Regions, Settled},
    raw_text,
};
use crate::{
    learn::{include, slot},
    meaning::{Changed, Written},
    message::Quoted,
};

/// A denied access to a file.
#[derive(Clone, Copy)]
struct Need<'a> {
    access: &'a str,
    entry: Entry<'a>,
    permissions: Permissions,
}

impl<'a> Need<'a> {
    fn of(access: &'a str) -> Option<Self> {
        let (verb, path) = access.split_once(' ')?;
        let (list, permissions) = match verb {
            "read" => (List::ReadOnly, READ),
            "write" => (List::WriteOnly, WRITE | LINK_AND_LOCK),
            "run" => (List::Executables, RUN),
            "map" => (List::Libraries, MAP),
            _ => return None,
        };
        Some(Self {
            access,
            entry: (list, path),
            permissions,
        })
    }

    fn path(&self) -> &'a str {
        self.entry.1
    }
}

/// The profile's spec with these accesses allowed. A warning names each that stays denied, and all else that is allowed.
pub fn suggest(profile: &Written, denied: &BTreeSet<String>) -> Result<Changed, String> {
    let own = changed::read(profile.spec)?;
    if raw_text(&own).is_some() {
        return Err("spec.policy: raw text is not changed for you; add rules for the denials by hand, and check them with berth profile diff".into());
    }
    let allowed = own.allowed.clone().unwrap_or_default();
    let mut spec = profile.spec.clone();
    if spec.is_null() {
        spec = json!({});
    }
    let (mut needs, mut warnings) = (Vec::new(), Vec::new());
    for access in denied {
        match Need::of(access) {
            Some(need) => match check_path(need.path()) {
                Ok(()) => needs.push(need),
                Err(fix) => warnings.push(stays(access, &format!("the path {fix}"))),
            },
            None => warnings.extend(allow_other(&mut spec, &allowed, access)),
        }
    }
    let network = &spec["abstract"]["network"];
    let newly_denies_raw = allowed.network.is_none() && network.is_object();
    if newly_denies_raw && network["allowRaw"] != true && !complains(&own) {
        warnings.push(RAW_UNIX_SOCKETS.into());
    }
    if needs.is_empty() {
        return Ok(Changed { spec, warnings });
    }

    let entries = lists::entries(&allowed);
    let paths = entries.iter().map(|(_, path)| *path);
    let regions = Regions::of(paths.chain(needs.iter().map(Need::path)))?;
    let before = regions.allowed(&entries);
    let listed = regions.spread(entries.iter().map(|(list, path)| (*path, list.allows())));
    needs.retain(|need| {
        let (path, asked) = (need.path(), need.permissions);
        if regions.somewhere(path, &regions.guarded) & asked != 0 {
            let why = "every enforcing abstract profile denies it, to guard the kernel; only spec.policy can allow it";
            warnings.push(stays(need.access, why));
            if regions.everywhere(path, &regions.guarded) & asked != 0 {
                return false;
            }
        }
        // The node did deny it, so what `abstractions/base` usually allows is no reason to leave it out.
        let is_allowed = regions.everywhere(path, &before) & regions.everywhere(path, &listed);
        is_allowed & asked != asked
    });
    let mut settled = settle(&regions, &entries, &needs);
    // A profile in complain mode has no deny rules to keep.
    while !settled.leaks.is_empty() && !complains(&own) {
        if !give_up(&regions, (&entries, &settled), &mut needs, &mut warnings) {
            return Err("spec.abstract.filesystem: no rules allow only what was denied; write spec.policy by hand".into());
        }
        settled = settle(&regions, &entries, &needs);
    }
    warnings.extend(side_effects(&regions, &entries, &needs));
    changed::finish(profile.name, &mut spec, (&regions, &settled), &mut warnings)?;
    Ok(Changed { spec, warnings })
}

fn stays(access: &str, why: &str) -> String {
    format!("{} stays denied: {why}", Quoted(access))
}

/// Allows an access that is not to a file, and gives a warning unless that is exact.
fn allow_other(spec: &mut Value, allowed: &Abstract, access: &str) -> Option<String> {
    let words: Vec<&str> = access.split(' ').collect();
    match words[..] {
        ["capability", written] => {
            let Some(name) = capability(written) else {
                return Some(stays(access, "there is no capability of that name"));
            };
            let listed = allowed.capability.iter();
            let mut listed = listed.flat_map(|section| &section.allowed_capabilities);
            if !listed.any(|other| capability(other) == Some(name)) {
                let keys = ["abstract", "capability", "allowedCapabilities"];
                include(spec, &keys, name);
            }
            None
        }
        ["network", protocol @ ("tcp" | "udp")] => {
            let field = if protocol == "tcp" {
                "allowTcp"
            } else {
                "allowUdp"
            };
            *slot(spec, &["abstract", "network", "allowedProtocols", field]) = true.into();
            None
        }
        ["network", "raw"] | ["network", _, "raw"] => {
            let allow_raw = slot(spec, &["abstract", "network", "allowRaw"]);
            if *allow_raw == true {
                return None;
            }
            *allow_raw = true.into();
            Some(format!(
                "{} needs allowRaw, which also allows raw sockets of every other family: IP, packet and netlink; \
                 only spec.policy can allow one family",
                Quoted(access)
            ))
        }
        _ => Some(stays(
            access,
            "spec.abstract has no field for it; only spec.policy can allow it",
        )),
    }
}

/// The entries with those for programs and libraries that are needed. These yield to the profile's deny rules.
fn with_code<'a>(entries: &BTreeSet<Entry<'a>>, needs: &[Need<'a>]) -> BTreeSet<Entry<'a>> {
    let code = needs.iter().filter(|need| need.entry.0.denies() == 0);
    let code = code.map(|need| need.entry);
    entries.iter().copied().chain(code).collect()
}

fn settle<'a>(
    regions: &Regions<'a>,
    entries: &BTreeSet<Entry<'a>>,
    needs: &[Need<'a>],
) -> Settled<'a> {
    let mut entries = with_code(entries, needs);
    let mut wanted = regions.allowed(&entries);
    let needed = regions.spread(needs.iter().map(|need| (need.path(), need.permissions)));
    for (region, wanted) in wanted.iter_mut().enumerate() {
        *wanted |= needed[region] & !regions.guarded[region];
    }
    entries.extend(needs.iter().map(|need| need.entry));
    regions.settle(&entries, &wanted)
}

/// Drops the needs behind a deny rule that cannot go without allowing more, and says whether there was one.
fn give_up(
    regions: &Regions,
    (entries, settled): (&BTreeSet<Entry>, &Settled),
    needs: &mut Vec<Need>,
    warnings: &mut Vec<String>,
) -> bool {
    let denying_at = |region| {
        let paths = regions.paths_at(region);
        paths.flat_map(|path| [(List::ReadOnly, path), (List::WriteOnly, path)])
    };
    let must_stay: BTreeSet<Entry> = (settled.leaks.iter())
        .flat_map(|region| denying_at(*region))
        .filter(|entry| entries.contains(entry) && settled.lifted.contains_key(entry))
        .collect();
    let count = needs.len();
    needs.retain(|need| {
        let mut overlapping = regions.of_path(need.path()).flat_map(denying_at);
        let blocks =
            |entry: &Entry| must_stay.contains(entry) && entry.0.denies() & need.permissions != 0;
        let Some((list, path)) = overlapping.find(blocks) else {
            return true;
        };
        let why = format!(
            "{} in {} denies it, and without that other rules would allow more; narrow that path",
            Quoted(path),
            list.name()
        );
        warnings.push(stays(need.access, &why));
        false
    });
    needs.len() < count
}

/// What the new entries allow besides that which was denied.
fn side_effects(regions: &Regions, entries: &BTreeSet<Entry>, needs: &[Need]) -> Vec<String> {
    let needed = regions.spread(needs.iter().map(|need| (need.path(), need.permissions)));
    let mut unasked = regions.allowed(&with_code(entries, needs));
    for (region, before) in regions.allowed(entries).into_iter().enumerate() {
        unasked[region] &= !before & !needed[region];
    }
    let mut warnings = Vec::new();
    for need in needs {
        let access = Quoted(need.access);
        if need.path().contains(['?', '*']) || need.path().contains("@{") {
            warnings.push(format!(
                "{access} is a pattern, so every file that it matches is allowed: \
                 ? stands for a character that a path may not hold, and * or a variable for a part that changes"
            ));
        }
        let list = need.entry.0;
        if list.denies() == 0 && regions.somewhere(need.path(), &unasked) & READ != 0 {
            warnings.push(format!(
                "{access} goes into {}, which also allows reading the file",
                list.name()
            ));
        }
    }
    if needs.iter().any(|need| need.entry.0 == List::WriteOnly) {
        warnings.push(
            "a path that may be written may also be created, deleted, linked and locked (wlk), whichever of those was denied".into(),
        );
    }
    warnings
}
