//! One profile that allows what any of several does.

use std::collections::BTreeSet;

use berth_api::{apparmor::AppArmorProfileSpec, seccomp::State};
use serde_json::{Value, json};

use super::{
    capability,
    changed::{self, RAW_UNIX_SOCKETS},
    complains,
    lists::{self, Entry, List},
    paths::{Regions, Settled},
    raw_text,
};
use crate::{
    learn::slot,
    meaning::{Changed, Written},
    message::Quoted,
};

struct Input<'a> {
    name: &'a str,
    spec: &'a AppArmorProfileSpec,
    entries: BTreeSet<Entry<'a>>,
}

/// A spec that allows exactly what any input allows, or why there is none.
pub fn unite(name: &str, written: &[Written]) -> Result<Changed, String> {
    let specs = written.iter().map(|one| changed::read(one.spec));
    let specs = specs.collect::<Result<Vec<_>, _>>()?;
    let mut inputs = Vec::new();
    for (one, spec) in written.iter().zip(&specs) {
        if raw_text(spec).is_some() {
            return Err(format!(
                "spec.policy of {}: raw text cannot be merged; join it by hand, and check the result with berth profile diff",
                one.name
            ));
        }
        inputs.push(Input {
            name: one.name,
            spec,
            entries: spec.allowed.iter().flat_map(lists::entries).collect(),
        });
    }
    let (mut spec, mut warnings) = (json!({"abstract": {}}), Vec::new());
    unite_settings(&inputs, &mut spec, &mut warnings);
    unite_network(&inputs, &mut spec, &mut warnings);
    let sections = specs.iter().flat_map(|spec| &spec.allowed);
    let capabilities: BTreeSet<&str> = sections
        .flat_map(|allowed| &allowed.capability)
        .flat_map(|section| &section.allowed_capabilities)
        .filter_map(|written| capability(written))
        .collect();
    if !capabilities.is_empty() {
        spec["abstract"]["capability"] = json!({"allowedCapabilities": capabilities});
    }

    let entries: BTreeSet<Entry> = inputs
        .iter()
        .flat_map(|one| &one.entries)
        .copied()
        .collect();
    let regions = Regions::of(entries.iter().map(|(_, path)| *path))?;
    let mut wanted = vec![0; regions.all.len()];
    for input in &inputs {
        for (wanted, allowed) in wanted.iter_mut().zip(regions.allowed(&input.entries)) {
            *wanted |= allowed;
        }
    }
    let settled = regions.settle(&entries, &wanted);
    if let Some(leak) = settled.leaks.first()
        && !specs.iter().any(complains)
    {
        return Err(refusal(&inputs, &regions, &settled, *leak));
    }
    changed::finish(name, &mut spec, (&regions, &settled), &mut warnings)?;
    Ok(Changed { spec, warnings })
}

fn unite_settings(inputs: &[Input], spec: &mut Value, warnings: &mut Vec<String>) {
    let first = |test: &dyn Fn(&AppArmorProfileSpec) -> bool| {
        let found = inputs.iter().find(|input| test(input.spec));
        found.map(|input| input.name)
    };
    if let Some(complaining) = first(&complains) {
        spec["mode"] = "Complain".into();
        if let Some(enforcing) = first(&|spec| !complains(spec)) {
            warnings.push(format!(
                "the result enforces nothing, although {enforcing} does, because {complaining} is in Complain mode; \
                 to enforce the rules of all, set spec.mode of {complaining} to Enforce and merge again"
            ));
        }
    }
    // A disabled profile may be waiting for a review, which a merge must not spare it.
    let is_disabled =
        |spec: &AppArmorProfileSpec| spec.state != State::Enabled || spec.disabled == Some(true);
    if let Some(disabled) = first(&is_disabled) {
        spec["state"] = "Disabled".into();
        if let Some(enabled) = first(&|spec| !is_disabled(spec)) {
            warnings.push(format!(
                "the result is disabled, although {enabled} is not, because {disabled} is; to have it loaded, set spec.state to Enabled"
            ));
        }
    }
}

fn unite_network(inputs: &[Input], spec: &mut Value, warnings: &mut Vec<String>) {
    let sections: Vec<_> = inputs
        .iter()
        .filter_map(|input| input.spec.allowed.as_ref())
        .filter_map(|allowed| allowed.network.as_ref())
        .collect();
    let mut network = json!({});
    for section in &sections {
        let protocols = section.allowed_protocols.clone().unwrap_or_default();
        for (is_on, keys) in [
            (section.allow_raw, &["allowRaw"][..]),
            (protocols.allow_tcp, &["allowedProtocols", "allowTcp"]),
            (protocols.allow_udp, &["allowedProtocols", "allowUdp"]),
        ] {
            if is_on == Some(true) {
                *slot(&mut network, keys) = true.into();
            }
        }
    }
    if sections.len() < inputs.len() {
        if network == json!({}) {
            return;
        }
        if network["allowRaw"] != true && spec["mode"] != "Complain" {
            warnings.push(RAW_UNIX_SOCKETS.into());
        }
    }
    spec["abstract"]["network"] = network;
}

/// Names the deny rule that can neither stay nor go, and the path that it is in the way of.
fn refusal(inputs: &[Input], regions: &Regions, settled: &Settled, leak: usize) -> String {
    let describe = |entry: Entry| {
        let owner = inputs.iter().find(|input| input.entries.contains(&entry));
        let owner = owner.map_or("", |input| input.name);
        format!("{} in {} of {owner}", Quoted(entry.1), entry.0.name())
    };
    let entries_at = |region| {
        let paths = regions.paths_at(region);
        paths.flat_map(|path| List::ALL.map(|list| (list, path)))
    };
    let lifted = entries_at(leak).find_map(|entry| Some((entry, *settled.lifted.get(&entry)?)));
    let Some((denying, clash)) = lifted else {
        return "spec.abstract.filesystem: no rules allow exactly what the profiles do; write spec.policy by hand".into();
    };
    let denied = denying.0.denies();
    let mut allowing = inputs
        .iter()
        .filter(|input| regions.allowed(&input.entries)[clash] & denied != 0);
    let other = allowing.next().and_then(|input| {
        entries_at(clash)
            .find(|entry| entry.0.allows() & denied != 0 && input.entries.contains(entry))
    });
    format!(
        "spec.abstract.filesystem: {} denies {} {}, which {} allows, and it is also all that denies {}, which no profile allows; \
         narrow one of the two paths until they do not overlap, or write spec.policy by hand",
        describe(denying),
        denying.0.denied_deed(),
        Quoted(&regions.all[clash].example),
        other.map_or_else(|| "abstractions/base".into(), describe),
        Quoted(&regions.all[leak].example),
    )
}
