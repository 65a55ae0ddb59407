//! Supplying pull secrets to the namespaces that a rule selects. A copy is owned by its rules, and goes with the last.

use berth_api::names;
use berth_index::{Identity, Index, Name, Source, rules::PullSecret};
use berth_mutate::sidecar::Sidecar;
use serde_json::{Value, json};

use crate::effect::{Effect, Write};

fn original<'a>(index: &'a Index, name: &str) -> Option<&'a PullSecret> {
    index.rules().secret(&index.settings().own(name))
}

/// What keeps a sidecar's secrets from being supplied.
pub(super) fn warnings(index: &Index, sidecar: &Sidecar) -> Vec<String> {
    let settings = index.settings();
    let mut warnings = Vec::new();
    for name in sidecar.supplied_secrets() {
        if original(index, name).is_some() {
            continue;
        }
        let fix = if settings.supply_pull_secrets {
            let (namespace, type_) = (&settings.namespace, PullSecret::TYPE);
            format!("create it in the namespace {namespace}, with the type {type_}")
        } else {
            "set the chart value supplyPullSecrets".into()
        };
        warnings.push(format!(
            "spec.supplyPullSecrets: the Secret {name} cannot be supplied; {fix}"
        ));
    }
    warnings
}

/// The sidecars that want this secret in this namespace.
fn wanting<'a>(index: &'a Index, namespace: &str, secret: &str) -> Vec<&'a Identity> {
    let mut rules = Vec::new();
    let Some(facts) = index.rules().namespace(namespace) else {
        return rules;
    };
    if facts.leaving || index.settings().is_exempt(namespace) {
        return rules;
    }
    for rule in index.rules().sidecars().values() {
        if let Some(sidecar) = rule.in_force()
            && !sidecar.spec.dry_run
            && sidecar.supplied_secrets().contains(&secret)
            && sidecar.selects_namespace(&facts.labels)
        {
            rules.push(&rule.rule.id);
        }
    }
    rules
}

pub(crate) fn reconcile(index: &Index, key: &Name) -> Option<Effect> {
    let mut target = Identity::absent(key.clone());
    let original = original(index, target.name())?;
    let rules = wanting(index, target.namespace(), target.name());
    if rules.is_empty() {
        return None;
    }
    if let Some(copy) = index.rules().secret(key) {
        // A Secret that someone else made is theirs.
        let owners = copy.supplied_for.as_ref()?;
        if copy.digest == original.digest && owners.iter().eq(rules.iter().map(|rule| &rule.uid)) {
            return None;
        }
        target = copy.id.clone();
    }
    let (api_version, kind) = Source::Sidecars.api();
    let owner = |rule: &&Identity| json!({"apiVersion": api_version, "kind": kind, "name": rule.key, "uid": rule.uid});
    let owners: Vec<Value> = rules.iter().map(owner).collect();
    let secret = json!({
        "metadata": {"labels": {names::SUPPLIED_LABEL: "true"}, "ownerReferences": owners},
        "type": PullSecret::TYPE,
        "data": {PullSecret::KEY: original.credentials.as_ref()?.0},
    });
    Some(Effect::new(
        Source::PullSecrets,
        &target,
        Write::Put(secret),
    ))
}
