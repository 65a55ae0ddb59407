//! SELinux profiles, as CIL modules.
//!
//! A module holds the rules of the profiles that it inherits, rather than referring to theirs. So each can be loaded,
//! fail and go by itself.

mod advice;
pub(crate) mod cil;
mod classes;
mod diff;
pub(crate) mod grammar;
mod merge;
pub(crate) mod permissive;
pub(crate) mod raw;
pub(crate) mod scope;
mod suggest;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{
    Module, ProfileFile,
    selinux::{Mode, ParentKind, SelinuxProfileSpec},
};
use serde::Deserialize;

pub use self::{advice::advice, diff::diff, merge::unite, raw::render_raw, suggest::suggest};
use crate::{
    Rendered,
    meaning::Written,
    message::{Quoted, Warnings},
};

/// The template that every profile inherits.
pub(crate) const BASE: &str = "container";
/// The templates that every node has: udica's, or else Berth's own with the same names.
pub const TEMPLATES: [&str; 17] = [
    BASE,
    "config_container",
    "config_manage_container",
    "config_rw_container",
    "home_container",
    "home_manage_container",
    "home_rw_container",
    "log_container",
    "log_manage_container",
    "log_rw_container",
    "net_container",
    "restricted_net_container",
    "tmp_container",
    "tmp_rw_container",
    "tty_container",
    "virt_container",
    "x_container",
];
/// Words that CIL reads as operators in a list. `all` would get round the deny lists.
const OPERATORS: [&str; 6] = ["all", "and", "not", "or", "xor", "range"];

/// What profiles may inherit and allow.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The templates that may be inherited.
    pub templates: BTreeSet<String>,
    /// The types that no rule may name.
    pub types: BTreeSet<String>,
    /// The classes that no rule may name.
    pub classes: BTreeSet<String>,
    /// The permissions that no rule may name.
    pub permissions: BTreeSet<String>,
}

impl Default for Limits {
    fn default() -> Self {
        let set = |words: &str| words.split(' ').map(Into::into).collect();
        Self {
            templates: set(BASE),
            types: set("kernel_t kmem_t security_t shadow_t"),
            classes: set("capability capability2 security system"),
            permissions: set(
                "load_policy mac_admin mounton relabelfrom relabelto setbool setenforce setsecparam",
            ),
        }
    }
}

impl Limits {
    fn check_template(&self, name: &str) -> Result<(), String> {
        if name == BASE || is_identifier(name) && self.templates.contains(name) {
            return Ok(());
        }
        Err(format!(
            "this cluster does not permit the template {}; have it added to the chart value selinux.allowedSystemProfiles",
            Quoted(name)
        ))
    }
}

pub(crate) fn is_identifier(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphabetic())
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    text.len() <= 1024 && text.split('.').all(is_part) && !OPERATORS.contains(&text)
}

/// The name of the profile's block.
pub(crate) fn block(name: &str) -> Result<String, String> {
    if !is_identifier(name)
        || name.contains('.')
        || name.len() > 200
        || matches!(name, BASE | "self")
    {
        return Err(
            "metadata.name: a SELinux block needs up to 200 letters, digits and hyphens, starting with a letter, \
                    and no word of CIL or of a template; rename the profile"
                .into(),
        );
    }
    Ok(ProfileFile::of(Module::Selinux, name).map_or_else(|| name.into(), |file| file.block()))
}

fn check_word(word: &str, denied: &BTreeSet<String>, value: &str) -> Result<(), String> {
    if !is_identifier(word) {
        Err(format!(
            "{} is not a name in SELinux; use letters, digits, _ and -",
            Quoted(word)
        ))
    } else if denied.contains(word) {
        Err(format!(
            "this cluster does not permit {word}; remove it, or have it added to the chart value selinux.{value}"
        ))
    } else {
        Ok(())
    }
}

fn is_permissive(spec: &SelinuxProfileSpec) -> bool {
    spec.mode == Mode::Permissive || spec.permissive == Some(true)
}

/// Whether a key of `spec.allow` is the type of the profile that has this block.
fn is_self(type_: &str, block: &str) -> bool {
    matches!(type_, "@self" | "self" | "process") || scope::split(type_) == Some((block, "process"))
}

/// The name and the spec of a profile, and then those of all that it inherits.
fn family<'a>(profile: &Written<'a>) -> Result<Vec<(&'a str, SelinuxProfileSpec)>, String> {
    let mut family = Vec::new();
    for &(name, spec) in [(profile.name, profile.spec)].iter().chain(&profile.bases) {
        let empty = serde_json::json!({});
        let spec = SelinuxProfileSpec::deserialize(if spec.is_null() { &empty } else { spec });
        family.push((
            name,
            spec.map_err(|error| format!("{name}: spec: {error}"))?,
        ));
    }
    Ok(family)
}

/// Why no cluster would take this family, whatever its limits are.
fn check_under_any_limits(family: &[(&str, SelinuxProfileSpec)]) -> Result<(), String> {
    let parents = family.iter().flat_map(|(_, spec)| &spec.inherit);
    let limits = Limits {
        templates: parents.map(|parent| parent.name.clone()).collect(),
        types: BTreeSet::new(),
        classes: BTreeSet::new(),
        permissions: BTreeSet::new(),
    };
    let family: Vec<_> = family.iter().map(|(name, spec)| (*name, spec)).collect();
    render(&family, &limits).map(drop)
}

/// The templates that a rendered module inherits.
pub fn inherited_templates(content: &str) -> Vec<&str> {
    let statements = cil::parse(content).unwrap_or_default();
    let templates = raw::templates(&statements).into_iter();
    templates.map(|(_, name)| name).collect()
}

/// Checks, merges and renders a profile. `family` holds its name and spec, and then those of all that it inherits.
pub fn render(family: &[(&str, &SelinuxProfileSpec)], limits: &Limits) -> Result<Rendered, String> {
    let &(name, own) = family.first().ok_or("there is no profile")?;
    let block = block(name)?;
    let mut templates = BTreeSet::new();
    let mut allowed: BTreeMap<(&str, &str), BTreeSet<&str>> = BTreeMap::new();
    for (member, spec) in family {
        let blame = |field: String, fault: String| {
            format!(
                "{field}{}: {fault}",
                if *member == name {
                    String::new()
                } else {
                    format!(" of {member}")
                }
            )
        };
        for (index, parent) in spec
            .inherit
            .iter()
            .enumerate()
            .filter(|(_, parent)| parent.kind == ParentKind::System)
        {
            limits
                .check_template(&parent.name)
                .map_err(|fault| blame(format!("spec.inherit[{index}]"), fault))?;
            templates.extend(Some(parent.name.as_str()).filter(|template| *template != BASE));
        }
        for (type_, classes) in &spec.allow {
            let target = if type_ == "@self" { "process" } else { type_ };
            check_word(target, &limits.types, "allowedTypes")
                .map_err(|fault| blame("spec.allow".into(), fault))?;
            for (class, permissions) in classes {
                check_word(class, &limits.classes, "allowedClasses")
                    .map_err(|fault| blame(format!("spec.allow.{type_}"), fault))?;
                for permission in permissions {
                    let checked = check_word(permission, &limits.permissions, "allowedPermissions");
                    checked.map_err(|fault| blame(format!("spec.allow.{type_}.{class}"), fault))?;
                    allowed
                        .entry((target, class))
                        .or_default()
                        .insert(permission);
                }
            }
        }
    }
    let mut lines = vec![format!("(block {block}")];
    lines.extend(
        [BASE]
            .into_iter()
            .chain(templates)
            .map(|template| format!("(blockinherit {template})")),
    );
    lines.extend(is_permissive(own).then(|| "(typepermissive process)".into()));
    for ((target, class), permissions) in allowed {
        lines.push(format!(
            "(allow process {target} ({class} ({})))",
            Vec::from_iter(permissions).join(" ")
        ));
    }
    Rendered::of(lines.join("\n  ") + ")\n", Warnings::default())
}
