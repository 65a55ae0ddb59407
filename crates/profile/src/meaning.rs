//! What profiles do: how two differ, what is unwise in one, and how to make one allow more.
//!
//! Each function here only chooses the module that answers.

use std::collections::BTreeSet;

use berth_api::Module;
use serde_json::Value;

use crate::{Spec, apparmor, seccomp, selinux};

/// What `lint` says of a profile that the controller takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// The id of its kind, such as `needed-to-start`.
    pub rule: &'static str,
    /// Whether no node could load the profile.
    pub is_error: bool,
    /// The field, the fault and the fix.
    pub message: String,
}

/// A profile as its owner wrote it.
#[derive(Clone, Debug)]
pub struct Written<'a> {
    /// The object's name.
    pub name: &'a str,
    /// Its spec.
    pub spec: &'a Value,
    /// The name and the spec of each profile that it is built on, the nearest first. A built-in base is not among them.
    pub bases: Vec<(&'a str, &'a Value)>,
}

/// A new spec.
#[derive(Clone, Debug, PartialEq)]
pub struct Changed {
    /// The spec, as it goes into a manifest.
    pub spec: Value,
    /// Where it allows more or less than was asked for.
    pub warnings: Vec<String>,
}

/// What changes between two rendered profiles, a line each. There is no line only if they surely mean the same.
pub fn diff(module: Module, old: &str, new: &str) -> Vec<String> {
    match module {
        Module::Seccomp => seccomp::diff(old, new),
        Module::AppArmor => apparmor::diff(old, new),
        Module::Selinux => selinux::diff(old, new),
    }
}

/// What is unwise in a profile, or keeps a node from loading it. `content` is its rendering.
pub fn advice(own: &Spec, content: &str) -> Vec<Advice> {
    match own {
        Spec::Seccomp(own) => seccomp::advice(content, own),
        Spec::AppArmor(own) => apparmor::advice(content, own),
        Spec::Selinux(_) | Spec::RawSelinux(_) => selinux::advice(content, own),
    }
}

/// A spec that stands alone and allows exactly what any of the inputs allows, or why there is none.
///
/// The inputs are valid and of one kind, and `name` is the result's.
pub fn merge(module: Module, name: &str, inputs: &[Written]) -> Result<Changed, String> {
    match module {
        Module::Seccomp => seccomp::unite(name, inputs),
        Module::AppArmor => apparmor::unite(name, inputs),
        Module::Selinux => selinux::unite(name, inputs),
    }
}

/// The smallest change to a profile's own spec that allows the denied accesses too.
///
/// A warning names each access that stays denied, and all else that becomes allowed.
pub fn suggest(
    module: Module,
    profile: &Written,
    denied: &BTreeSet<String>,
) -> Result<Changed, String> {
    match module {
        Module::Seccomp => seccomp::suggest(profile, denied),
        Module::AppArmor => apparmor::suggest(profile, denied),
        Module::Selinux => selinux::suggest(profile, denied),
    }
}
