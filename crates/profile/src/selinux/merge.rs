//! One profile that allows what any of several allows.
//!
//! The result's type takes the place of every input's, as the source of the rules and as their target.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::selinux::ParentKind;
use serde_json::json;

use super::{BASE, block, check_under_any_limits, family, is_permissive, is_self, scope};
use crate::{
    Spec,
    meaning::{Changed, Written},
};

/// The rules and the templates of the inputs so far.
#[derive(Default)]
struct Union {
    /// The result's block.
    block: String,
    /// The blocks of the inputs.
    merged: BTreeSet<String>,
    templates: BTreeSet<String>,
    allow: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
    warnings: BTreeSet<String>,
}

impl Union {
    fn add(&mut self, input: &Written) -> Result<(), String> {
        let own_block = block(input.name)?;
        for (_, spec) in family(input)? {
            for parent in spec.inherit {
                if parent.kind == ParentKind::System && parent.name != BASE {
                    self.templates.insert(parent.name);
                } else if parent.kind == ParentKind::SelinuxProfile
                    && input.bases.iter().all(|(name, _)| *name != parent.name)
                {
                    let (name, parent) = (input.name, parent.name);
                    return Err(format!(
                        "{name} inherits {parent}, which is not in the input; add it"
                    ));
                }
            }
            for (type_, mut classes) in spec.allow {
                classes.retain(|_, permissions| !permissions.is_empty());
                if classes.is_empty() {
                    continue;
                }
                let target = self.target(&type_, input.name, &own_block)?;
                let allowed = self.allow.entry(target).or_default();
                for (class, permissions) in classes {
                    allowed.entry(class).or_default().extend(permissions);
                }
            }
        }
        Ok(())
    }

    /// What the result calls a type that an input names.
    fn target(&mut self, type_: &str, input: &str, own_block: &str) -> Result<String, String> {
        if is_self(type_, own_block) {
            return Ok("@self".into());
        }
        let Some((block, member)) = scope::split(type_) else {
            return Ok(type_.into());
        };
        if !self.merged.contains(block) {
            if block == self.block {
                return Err(format!(
                    "{input} names the type {type_} of another profile, which would be the result's own; give the \
                     result another name"
                ));
            }
            self.warnings.insert(format!(
                "the result names the type {type_}, so it loads only where the block {block} is loaded"
            ));
            return Ok(type_.into());
        }
        if block != own_block {
            self.warnings.insert(format!(
                "what {input} may do to {type_}, the result may do to itself, and not to pods that keep that type"
            ));
        }
        Ok(if member == "process" {
            "@self".into()
        } else {
            format!("{}.{member}", self.block)
        })
    }
}

/// A spec that stands alone and allows exactly what any of the inputs allows.
pub fn unite(name: &str, inputs: &[Written]) -> Result<Changed, String> {
    if inputs.iter().any(|input| input.spec["policy"].is_string()) {
        return Err(
            "raw text cannot be merged; join it by hand, and check the result with berth profile diff".into(),
        );
    }
    let blocks = inputs.iter().map(|input| block(input.name));
    let mut union = Union {
        block: block(name)?,
        merged: blocks.collect::<Result<_, _>>()?,
        ..Union::default()
    };
    let (mut permissive, mut disabled) = (Vec::new(), Vec::new());
    for input in inputs {
        union.add(input)?;
        // Neither the mode nor the state is inherited.
        let (_, own) = family(input)?.swap_remove(0);
        if is_permissive(&own) {
            permissive.push(input.name);
        }
        if !Spec::Selinux(own).is_enabled() {
            disabled.push(input.name);
        }
    }

    let templates = union.templates.iter().map(String::as_str);
    let parents = [BASE].into_iter().chain(templates);
    let inherit = parents.map(|name| json!({"kind": "System", "name": name}));
    let mut spec = json!({"inherit": inherit.collect::<Vec<_>>()});
    if !union.allow.is_empty() {
        spec["allow"] = json!(union.allow);
    }
    let mut warnings = Vec::new();
    if !permissive.is_empty() {
        spec["mode"] = "Permissive".into();
        if permissive.len() < inputs.len() {
            warnings.push(format!(
                "the result is Permissive, like {}, so it denies nothing that the others deny; to enforce it, remove \
                 spec.mode",
                permissive.join(", ")
            ));
        }
    }
    if disabled.len() == inputs.len() {
        spec["state"] = "Disabled".into();
    } else if !disabled.is_empty() {
        warnings.push(format!(
            "the result is enabled, and has the rules of what is disabled now: {}; leave that out unless you want them",
            disabled.join(", ")
        ));
    }
    warnings.extend(union.warnings);
    let bases = Vec::new();
    check_under_any_limits(&family(&Written {
        name,
        spec: &spec,
        bases,
    })?)?;
    Ok(Changed { spec, warnings })
}
