//! One webhook entry for each sidecar, so that the API server asks only about the pods that it selects.
//!
//! An entry's path holds the rule's digest. A replica that has that version applies it with no further read, and one
//! that lacks it knows that it is behind.

use berth_api::Digest;
use berth_index::{
    Configuration::{self, MutatingSidecars, ValidatingSidecars},
    Index,
};
use berth_mutate::{canary, sidecar::Sidecar, text};
use serde_json::{Value, json};

use super::{
    entries::{self, write},
    sidecar_guards,
};
use crate::effect::Effect;

/// The validating entries go in second and out first: alone, one would refuse every pod that it selects.
pub(crate) fn reconcile(index: &Index) -> Option<Effect> {
    if !configurations_exist(index) {
        return None;
    }
    let stored = entries::stored(index, MutatingSidecars).iter();
    let paths: Vec<&str> = stored
        .map(|entry| text(&entry["clientConfig"]["service"]["path"]))
        .collect();
    let mut injecting = sidecars_in_order(index);
    injecting.retain(|sidecar| paths.contains(&path(sidecar, "mutate").as_str()));
    let validating = entries_of(index, &injecting, ValidatingSidecars);
    if let Some(effect) = write(index, ValidatingSidecars, validating) {
        return Some(effect);
    }
    let mut mutating = mutating_entries(index);
    if !mutating.is_empty() {
        mutating.push(entries::for_canary(index, canary::SIDECAR, revision(index)));
    }
    write(index, MutatingSidecars, mutating)
}

pub(super) fn configurations_exist(index: &Index) -> bool {
    let both = [MutatingSidecars, ValidatingSidecars];
    both.into_iter()
        .all(|which| index.rules().webhooks(which).is_some())
}

/// Whether both configurations have this version of a rule.
pub(super) fn are_stored(index: &Index, sidecar: &Sidecar) -> bool {
    let has = |which: Configuration| {
        let stored = entries::stored(index, which);
        let is_stored =
            |wanted: &Value| stored.iter().any(|one| entries::is_as_wanted(one, wanted));
        entries_of(index, &[sidecar], which).iter().all(is_stored)
    };
    has(MutatingSidecars) && has(ValidatingSidecars)
}

/// A digest of the mutating entries, which the canary's entry carries.
pub(super) fn revision(index: &Index) -> Digest {
    Digest::of(mutating_entries(index).iter().map(Value::to_string))
}

fn sidecars_in_order(index: &Index) -> Vec<&Sidecar> {
    let in_force = index.rules().sidecars_in_force();
    let mut sidecars: Vec<&Sidecar> = in_force.map(AsRef::as_ref).collect();
    sidecars.sort_by_key(|sidecar| sidecar.rank());
    sidecars
}

fn mutating_entries(index: &Index) -> Vec<Value> {
    entries_of(index, &sidecars_in_order(index), MutatingSidecars)
}

/// The guards come first: one that came after a rule's injection would take that for the author's.
fn entries_of(index: &Index, sidecars: &[&Sidecar], which: Configuration) -> Vec<Value> {
    let mut all = Vec::new();
    for sidecar in sidecars.iter().filter(|sidecar| sidecar.is_enforced()) {
        if which.is_mutating() {
            all.push(sidecar_guards::for_copies(index, sidecar));
        } else {
            all.push(sidecar_guards::for_pod_edits(index, sidecar));
            all.extend(sidecar_guards::for_namespace_edits(index, sidecar));
        }
    }
    for sidecar in sidecars {
        if which.is_mutating() || !sidecar.spec.dry_run {
            all.push(for_new_pods(index, sidecar, which));
        }
    }
    all
}

fn path(sidecar: &Sidecar, purpose: &str) -> String {
    format!("/sidecars/{purpose}/{}/{}", sidecar.name, sidecar.version)
}

/// An entry for the pods that a rule selects. Its name is the rule's, in the domain `family` under Berth's.
pub(super) fn entry(
    index: &Index,
    sidecar: &Sidecar,
    (family, purpose): (&str, &str),
    condition: &str,
) -> Value {
    let name = format!("{}.{family}.berth.operator", sidecar.name);
    let mut entry = entries::base(index, &name, &path(sidecar, purpose), condition);
    entry["namespaceSelector"] = json!(entries::without_exempt(index, sidecar.namespaces.clone()));
    entry["objectSelector"] = json!(sidecar.pods);
    entry
}

/// The condition that a new pod is of the system that a rule is for, as far as the API server can tell.
pub(super) fn is_of_its_system(sidecar: &Sidecar) -> String {
    if sidecar.spec.is_for_windows() {
        entries::NOT_MIRROR.into()
    } else {
        entries::for_linux_pods()
    }
}

fn for_new_pods(index: &Index, sidecar: &Sidecar, which: Configuration) -> Value {
    let phase = if which.is_mutating() {
        "mutate"
    } else {
        "validate"
    };
    let mut entry = entry(
        index,
        sidecar,
        ("sidecar", phase),
        &is_of_its_system(sidecar),
    );
    if which.is_mutating() {
        entry["reinvocationPolicy"] = "IfNeeded".into();
    }
    if sidecar.spec.dry_run {
        entries::make_advisory(&mut entry);
    }
    entry
}
