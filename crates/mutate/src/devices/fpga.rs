//! Pods ask for FPGAs by the name of a mapping. Nodes offer them by their ids.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use berth_api::names::FPGA_RESOURCES;
use serde_json::{Value, json};

use super::{counts, grant};
use crate::{
    Draft, Refusal,
    draft::{LISTS, Slot},
    items, text,
};

/// More units than any node has. Each costs two variables.
const MAX_UNITS: u64 = 1024;
const REGION: &str = "FPGA_REGION";
const AFU: &str = "FPGA_AFU";

/// The mappings of one namespace, by the resource that each defines. One that cannot be used says why.
#[derive(Clone, Debug, Default)]
pub struct Mappings(BTreeMap<String, Result<Mapping, String>>);

#[derive(Clone, Debug)]
struct Mapping {
    /// The mode that the node's plugin must run in.
    mode: &'static str,
    /// The resource that the plugin offers.
    target: String,
    /// The ids of the interface and the function, if the node is to program it.
    program: Option<[String; 2]>,
}

fn is_hex(text: &str) -> bool {
    text.len() >= 8
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether no plugin could offer this resource, so that it can only be the name of a mapping.
pub(super) fn is_alias(resource: &str) -> bool {
    resource.strip_prefix(FPGA_RESOURCES).is_some_and(|name| {
        let is_function = name
            .strip_prefix("af-")
            .is_some_and(|ids| ids.split('.').map(str::len).take(2).eq([3, 3]));
        !is_function && !name.strip_prefix("region-").is_some_and(is_hex)
    })
}

impl Mapping {
    fn read(kind: &str, spec: &Value) -> Result<Self, String> {
        let id = |field| {
            Some(text(&spec[field]))
                .filter(|id| is_hex(id))
                .ok_or(format!("spec.{field} is not an id in hex"))
        };
        let interface = id("interfaceId")?;
        let region = format!("{FPGA_RESOURCES}region-{interface}");
        if kind == "FpgaRegion" {
            return Ok(Self {
                mode: "regiondevel",
                target: region,
                program: None,
            });
        }
        let afu = id("afuId")?;
        match text(&spec["mode"]) {
            "region" => Ok(Self {
                mode: "region",
                target: region,
                program: Some([interface.into(), afu.into()]),
            }),
            "af" => {
                let hex = format!("{interface}{afu}");
                let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
                let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
                let encoded = BASE64_URL_SAFE_NO_PAD
                    .encode(bytes.ok_or("its two ids add up to an odd number of digits")?);
                Ok(Self {
                    mode: "af",
                    target: format!(
                        "{FPGA_RESOURCES}af-{}.{}.{encoded}",
                        &interface[..3],
                        &afu[..3]
                    ),
                    program: None,
                })
            }
            other => Err(format!("its mode {other:?} is neither af nor region")),
        }
    }
}

impl Mappings {
    /// Adds an `AcceleratorFunction` or an `FpgaRegion`.
    pub fn add(&mut self, kind: &str, name: &str, spec: &Value) {
        let mapping = Mapping::read(kind, spec)
            .map_err(|fault| format!("{kind} {name} cannot be used, as {fault}; correct it"));
        let twice = || Err(format!("two mappings are called {name}; rename one"));
        self.0
            .entry(format!("{FPGA_RESOURCES}{name}"))
            .and_modify(|first| *first = twice())
            .or_insert(mapping);
    }

    fn leading_to<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Mapping> {
        self.0
            .values()
            .flatten()
            .filter(move |mapping| mapping.target == target)
    }
}

pub(super) fn apply(draft: &mut Draft, mappings: &Mappings) -> Result<(), Refusal> {
    // A node runs its plugin in one mode, so the whole pod must keep to one.
    let mut first: Option<(&str, String)> = None;
    for slot in draft.slots(&LISTS) {
        let asked = counts(draft, &slot, FPGA_RESOURCES)?;
        let (targets, aliases): (Vec<_>, Vec<_>) = asked
            .iter()
            .partition(|(name, _)| mappings.leading_to(name).next().is_some());
        let mut wanted = Vec::new();
        for (name, count) in aliases {
            let place = format!("container {:?}, resource {name}", slot.name);
            let unknown = "no AcceleratorFunction or FpgaRegion of this namespace has that name; create one, or correct the name";
            let mapping = mappings
                .0
                .get(name)
                .map_or(Err(unknown), |found| found.as_ref().map_err(String::as_str));
            let mapping = mapping.map_err(|problem| format!("{place}: {problem}"))?;
            let (mode, other) = first.get_or_insert_with(|| (mapping.mode, place.clone()));
            if *mode != mapping.mode {
                return Err(format!(
                    "{place}: its mode is {}, but that of {other} is {mode}; use one mode in a pod",
                    mapping.mode
                ));
            }
            if *count > MAX_UNITS {
                return Err(format!(
                    "{place}: no node has {count} units; ask for at most {MAX_UNITS}"
                ));
            }
            wanted.push((name.as_str(), mapping, *count));
        }
        if targets.is_empty() {
            translate(draft, &slot, &wanted);
            continue;
        }
        draft.warnings.extend(wanted.iter().map(|(name, ..)| {
            format!(
                "Container {} also asks for a device by its ids, so {name} is left as it is and no node offers it.",
                slot.name
            )
        }));
        let routes: Vec<&Mapping> = targets
            .iter()
            .flat_map(|(name, _)| mappings.leading_to(name))
            .collect();
        if routes.iter().all(|mapping| mapping.program.is_some()) {
            drop_unmapped_programs(draft, &slot, &routes);
        }
    }
    Ok(())
}

fn is_program(variable: &Value) -> bool {
    [REGION, AFU]
        .iter()
        .any(|prefix| text(&variable["name"]).starts_with(prefix))
}

fn translate(draft: &mut Draft, slot: &Slot, wanted: &[(&str, &Mapping, u64)]) {
    let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
    for (alias, mapping, count) in wanted {
        for kind in ["limits", "requests"] {
            draft.editor.remove(&slot.path(&["resources", kind, alias]));
        }
        *totals.entry(&mapping.target).or_default() += count;
    }
    for (target, count) in totals {
        grant(draft, slot, target, count);
    }
    let env = slot.path(&["env"]);
    if wanted
        .iter()
        .any(|(_, mapping, _)| mapping.program.is_some())
    {
        draft.editor.remove_where(&env, is_program);
    }
    let units = wanted
        .iter()
        .flat_map(|(_, mapping, count)| (0..*count).filter_map(|_| mapping.program.as_ref()));
    for (number, ids) in (1..).zip(units) {
        for (prefix, id) in [REGION, AFU].iter().zip(ids) {
            draft.editor.push(
                &env,
                json!({"name": format!("{prefix}_{number}"), "value": id}),
            );
        }
    }
}

/// Naming a region by its id must not let a pod have the node program a function that no mapping offers.
fn drop_unmapped_programs(draft: &mut Draft, slot: &Slot, routes: &[&Mapping]) {
    let env = slot.path(&["env"]);
    let present = items(draft.editor.get(&env)).to_vec();
    let is_mapped = |variable: &Value| {
        let name = text(&variable["name"]);
        let unit = name
            .strip_prefix(REGION)
            .or(name.strip_prefix(AFU))
            .unwrap_or_default();
        // Of two variables with one name, the last counts.
        let value = |prefix| {
            present
                .iter()
                .rfind(|other| other["name"] == format!("{prefix}{unit}"))
                .map(|other| text(&other["value"]))
        };
        let mut programs = routes.iter().filter_map(|mapping| mapping.program.as_ref());
        programs.any(|[interface, afu]| value(REGION) == Some(interface) && value(AFU) == Some(afu))
    };
    draft.editor.remove_where(&env, |variable| {
        is_program(variable) && !is_mapped(variable)
    });
}
