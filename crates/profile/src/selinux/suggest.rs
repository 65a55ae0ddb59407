//! The rules that would allow what a profile has denied.

use std::collections::BTreeSet;

use berth_api::selinux::SelinuxProfileSpec;

use super::{Limits, block, check_under_any_limits, family, is_self, scope};
use crate::{
    learn::selinux::{allow_selinux, words_of},
    meaning::{Changed, Written},
    message::Quoted,
};

/// About as many as the largest module has room for.
const MAX_ACCESSES: usize = 10_000;

/// The one spelling of a type, in the profile that has this block.
fn spelling<'a>(type_: &'a str, block: &str) -> &'a str {
    if is_self(type_, block) {
        "@self"
    } else {
        type_
    }
}

/// The type, the class and the permission of each access that a profile and its parents allow.
fn allowed<'a>(family: &'a [(&str, SelinuxProfileSpec)], block: &str) -> BTreeSet<[&'a str; 3]> {
    let mut allowed = BTreeSet::new();
    for (type_, classes) in family.iter().flat_map(|(_, spec)| &spec.allow) {
        let type_ = spelling(type_, block);
        for (class, permissions) in classes {
            allowed.extend(permissions.iter().map(|one| [type_, class, one]));
        }
    }
    allowed
}

/// The built-in deny lists, without the words that the profile has already. Its cluster must permit those.
fn limits_beside(allowed: &BTreeSet<[&str; 3]>) -> Limits {
    let mut limits = Limits::default();
    for [type_, class, permission] in allowed {
        limits.types.remove(*type_);
        limits.classes.remove(*class);
        limits.permissions.remove(*permission);
    }
    limits
}

/// The word of an access that is on a deny list, and the chart value that takes it off.
fn barred<'a>(access: [&'a str; 3], limits: &Limits) -> Option<(&'a str, &'static str)> {
    let lists = [
        (&limits.types, "allowedTypes"),
        (&limits.classes, "allowedClasses"),
        (&limits.permissions, "allowedPermissions"),
    ];
    let mut pairs = access.into_iter().zip(lists);
    let (word, (_, value)) = pairs.find(|(word, (list, _))| list.contains(*word))?;
    Some((word, value))
}

/// The smallest change to a profile's own spec that allows the denied accesses too.
pub fn suggest(profile: &Written, denied: &BTreeSet<String>) -> Result<Changed, String> {
    if profile.spec["policy"].is_string() {
        return Err("raw text cannot be changed for you; add the denied accesses by hand".into());
    }
    if denied.len() > MAX_ACCESSES {
        return Err(format!(
            "there are over {MAX_ACCESSES} different denials; take a part of the log"
        ));
    }
    let (own_block, before) = (block(profile.name)?, family(profile)?);
    let allowed = allowed(&before, &own_block);
    let limits = limits_beside(&allowed);
    let (mut spec, mut warnings) = (profile.spec.clone(), Vec::new());
    let mut other_blocks = BTreeSet::new();
    for text in denied {
        let Some([type_, class, permission]) = words_of(text) else {
            let text = Quoted(text);
            warnings.push(format!(
                "{text} stays denied, because spec.allow cannot name it"
            ));
            continue;
        };
        let access = [spelling(type_, &own_block), class, permission];
        if allowed.contains(&access) {
            warnings.push(format!(
                "{text} is allowed already. The denial is older than that rule, or a constraint made it, which no rule \
                 lifts: compare the MCS categories in scontext and tcontext, and set seLinuxOptions.level"
            ));
        } else if let Some((word, value)) = barred(access, &limits) {
            warnings.push(format!(
                "{text} stays denied, because a profile that names {word} is invalid unless the chart value \
                 selinux.{value} has it; if that is so, add it to spec.allow by hand"
            ));
        } else {
            allow_selinux(&mut spec, &access.join(" "));
            let block = scope::split(access[0]).map(|(block, _)| block);
            other_blocks.extend(block.filter(|block| *block != own_block));
        }
    }
    for block in other_blocks {
        warnings.push(format!(
            "the change names a type of the block {block}, so the profile loads only where that is loaded"
        ));
    }
    let changed = Written {
        spec: &spec,
        ..profile.clone()
    };
    if let Err(fault) = check_under_any_limits(&family(&changed)?) {
        warnings.push(format!("the changed profile is invalid: {fault}"));
    }
    Ok(Changed { spec, warnings })
}
