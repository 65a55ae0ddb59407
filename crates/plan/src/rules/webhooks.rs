//! One webhook entry for each sidecar, so that the API server asks only about the pods that it selects.
//!
//! An entry's path holds the rule's digest. A replica that has that version applies it with no further read, and one
//! that lacks it knows that it is behind.

use berth_api::{Digest, names, selector::Selector};
use berth_mutate::{canary, covers, sidecar::Sidecar};
use serde_json::{Value, json};

use super::facts::Webhooks;
use crate::{Effect, World, Write};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Both configurations, as they should be.
pub(super) struct Wanted<'a> {
    world: &'a World,
    mutating: Vec<Value>,
    validating: Vec<Value>,
    /// A digest of the mutating entries, which the canary's entry carries.
    pub revision: Digest,
}

impl<'a> Wanted<'a> {
    pub fn of(world: &'a World) -> Self {
        let mut sidecars: Vec<&Sidecar> = world
            .sidecars
            .values()
            .filter_map(|rule| Some(&**rule.in_force()?))
            .collect();
        sidecars.sort_by_key(|sidecar| sidecar.rank());
        let mut mutating: Vec<Value> = sidecars
            .iter()
            .map(|sidecar| entry(world, sidecar, true))
            .collect();
        let enforced = sidecars.iter().filter(|sidecar| !sidecar.spec.dry_run);
        let validating = enforced
            .map(|sidecar| entry(world, sidecar, false))
            .collect();
        let revision = Digest::of(mutating.iter().map(Value::to_string));
        mutating.extend((!sidecars.is_empty()).then(|| canary_entry(world, revision)));
        Self {
            world,
            mutating,
            validating,
            revision,
        }
    }

    /// The validating entries go in second and out first: alone, one would refuse every pod that it selects.
    pub fn effect(&self) -> Option<Effect> {
        let (mutating, validating) = self.stored();
        let write = |stored: &Webhooks, mutating, entries: &[Value]| {
            let same = stored.entries.len() == entries.len()
                && stored
                    .entries
                    .iter()
                    .zip(entries)
                    .all(|(a, b)| covers(a, b));
            (!same).then(|| {
                Effect::new(
                    &stored.id,
                    Write::Webhooks {
                        mutating,
                        entries: entries.to_vec(),
                    },
                )
            })
        };
        let (mutating, validating) = (mutating?, validating?);
        let path = |entry: &Value| {
            entry["clientConfig"]["service"]["path"]
                .as_str()
                .map(|path| path.replacen("/validate/", "/mutate/", 1))
        };
        let has_twin = |entry: &&Value| {
            mutating
                .entries
                .iter()
                .any(|twin| path(twin) == path(entry))
        };
        let ready: Vec<Value> = self.validating.iter().filter(has_twin).cloned().collect();
        write(validating, false, &ready).or_else(|| write(mutating, true, &self.mutating))
    }

    /// Whether both configurations have this version of a rule.
    pub fn has(&self, sidecar: &Sidecar) -> bool {
        let has = |stored: Option<&Webhooks>, mutating| {
            let wanted = entry(self.world, sidecar, mutating);
            stored.is_some_and(|stored| stored.entries.iter().any(|entry| covers(entry, &wanted)))
        };
        let (mutating, validating) = self.stored();
        has(mutating, true) && (sidecar.spec.dry_run || has(validating, false))
    }

    fn stored(&self) -> (Option<&'a Webhooks>, Option<&'a Webhooks>) {
        (
            self.world.mutating.get(names::SIDECAR_WEBHOOKS),
            self.world.validating.get(names::SIDECAR_WEBHOOKS),
        )
    }
}

fn base(
    world: &World,
    name: &str,
    path: &str,
    namespaces: &Selector,
    pods: &Selector,
    condition: &str,
) -> Value {
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
        "clientConfig": {"service": {"name": names::WEBHOOK_SERVICE, "namespace": world.settings.namespace, "path": path}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"], "scope": "Namespaced"}],
        "namespaceSelector": namespaces,
        "objectSelector": pods,
        "matchConditions": [{"name": "applies", "expression": condition}],
    })
}

/// No CEL is made from a rule: one error in it would refuse unrelated pods.
fn entry(world: &World, sidecar: &Sidecar, mutating: bool) -> Value {
    let exempt: Vec<&str> = world.settings.exempt().collect();
    let namespaces = sidecar
        .namespaces
        .clone()
        .and(NAMESPACE_NAME, "NotIn", &exempt);
    let path = format!(
        "/sidecars/{}/{}/{}",
        if mutating { "mutate" } else { "validate" },
        sidecar.name,
        sidecar.version
    );
    let not_mirror = "!('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))";
    let mut entry = base(
        world,
        &format!("{}.sidecar.berth.operator", sidecar.name),
        &path,
        &namespaces,
        &sidecar.pods,
        not_mirror,
    );
    if mutating {
        entry["reinvocationPolicy"] = "IfNeeded".into();
    }
    if sidecar.spec.dry_run {
        (entry["failurePolicy"], entry["timeoutSeconds"]) = ("Ignore".into(), 2.into());
    }
    entry
}

/// The API server loads a configuration whole, so a canary that comes through this entry proves the others.
fn canary_entry(world: &World, revision: Digest) -> Value {
    let own = Selector::default().and(NAMESPACE_NAME, "In", &[&world.settings.namespace]);
    let pods = Selector::default().and(canary::KEY, "In", &[canary::SIDECAR]);
    base(
        world,
        "sidecar-canary.berth.operator",
        &format!("/canary/{revision}"),
        &own,
        &pods,
        "request.dryRun",
    )
}
