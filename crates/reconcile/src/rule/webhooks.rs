//! One webhook entry for each sidecar, so that the API server asks only about the pods that it selects.
//!
//! An entry's path holds the rule's digest. A replica that has that version applies it with no further read, and one
//! that lacks it knows that it is behind.

use berth_api::{Digest, names, selector::Selector};
use berth_index::{
    Configuration::{self, MutatingSidecars, ValidatingSidecars},
    Index, Source,
};
use berth_mutate::{canary, covers, sidecar::Sidecar, text};
use serde_json::{Value, json};

use crate::effect::{Effect, Write};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The validating entries go in second and out first: alone, one would refuse every pod that it selects.
pub(crate) fn reconcile(index: &Index) -> Option<Effect> {
    if !configurations_exist(index) {
        return None;
    }
    let path = |entry: &Value| text(&entry["clientConfig"]["service"]["path"]).to_owned();
    let stored = index.rules().webhooks(MutatingSidecars)?;
    let stored_paths: Vec<String> = stored.entries.iter().map(path).collect();
    let mut validating = entries(index, ValidatingSidecars);
    validating
        .retain(|entry| stored_paths.contains(&path(entry).replacen("/validate/", "/mutate/", 1)));
    if let Some(effect) = write(index, ValidatingSidecars, validating) {
        return Some(effect);
    }
    let mut mutating = entries(index, MutatingSidecars);
    if !mutating.is_empty() {
        mutating.push(canary_entry(index));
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
        let wanted = entry(index, sidecar, which);
        let stored = index.rules().webhooks(which);
        stored.is_some_and(|stored| stored.entries.iter().any(|entry| covers(entry, &wanted)))
    };
    has(MutatingSidecars) && (sidecar.spec.dry_run || has(ValidatingSidecars))
}

/// A digest of the mutating entries, which the canary's entry carries.
pub(super) fn revision(index: &Index) -> Digest {
    Digest::of(
        entries(index, MutatingSidecars)
            .iter()
            .map(Value::to_string),
    )
}

fn write(index: &Index, which: Configuration, wanted: Vec<Value>) -> Option<Effect> {
    let stored = index.rules().webhooks(which)?;
    let mut pairs = stored.entries.iter().zip(&wanted);
    if stored.entries.len() == wanted.len() && pairs.all(|(stored, wanted)| covers(stored, wanted))
    {
        return None;
    }
    Some(Effect::new(
        Source::Webhooks(which),
        &stored.id,
        Write::Webhooks(wanted),
    ))
}

fn entries(index: &Index, which: Configuration) -> Vec<Value> {
    let mut sidecars: Vec<_> = index.rules().sidecars_in_force().collect();
    sidecars.retain(|sidecar| which.is_mutating() || !sidecar.spec.dry_run);
    sidecars.sort_by_key(|sidecar| sidecar.rank());
    sidecars
        .iter()
        .map(|sidecar| entry(index, sidecar, which))
        .collect()
}

fn base(index: &Index, name: &str, path: &str, condition: &str) -> Value {
    let namespace = &index.settings().namespace;
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
        "clientConfig": {"service": {"name": names::WEBHOOK_SERVICE, "namespace": namespace, "path": path}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"], "scope": "Namespaced"}],
        "matchConditions": [{"name": "applies", "expression": condition}],
    })
}

/// No CEL is made from a rule: one error in it would refuse unrelated pods.
fn entry(index: &Index, sidecar: &Sidecar, which: Configuration) -> Value {
    let phase = if which.is_mutating() {
        "mutate"
    } else {
        "validate"
    };
    let name = format!("{}.sidecar.berth.operator", sidecar.name);
    let path = format!("/sidecars/{phase}/{}/{}", sidecar.name, sidecar.version);
    let not_mirror = "!('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))";
    let exempt: Vec<&str> = index.settings().exempt().collect();
    let namespaces = sidecar.namespaces.clone();

    let mut entry = base(index, &name, &path, not_mirror);
    entry["namespaceSelector"] = json!(namespaces.and(NAMESPACE_NAME, "NotIn", &exempt));
    entry["objectSelector"] = json!(sidecar.pods);
    if which.is_mutating() {
        entry["reinvocationPolicy"] = "IfNeeded".into();
    }
    if sidecar.spec.dry_run {
        entry["failurePolicy"] = "Ignore".into();
        entry["timeoutSeconds"] = 2.into();
    }
    entry
}

/// The API server loads a configuration whole, so a canary that comes through this entry proves the others.
fn canary_entry(index: &Index) -> Value {
    let own = Selector::default().and(NAMESPACE_NAME, "In", &[&index.settings().namespace]);
    let path = format!("/canary/{}", revision(index));
    let mut entry = base(
        index,
        "sidecar-canary.berth.operator",
        &path,
        "request.dryRun",
    );
    entry["namespaceSelector"] = json!(own);
    entry["objectSelector"] = json!(Selector::default().and(canary::KEY, "In", &[canary::SIDECAR]));
    entry
}
