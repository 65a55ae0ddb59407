//! Supplying pull secrets to the namespaces that a rule selects. A copy is owned by its rules, and goes with the last.

use std::collections::BTreeMap;

use berth_mutate::sidecar::Sidecar;

use super::facts::PullSecret;
use crate::{Effect, World, Write, facts::Identity};

fn names(sidecar: &Sidecar) -> impl Iterator<Item = &str> {
    let wanted = sidecar
        .spec
        .image_pull_secrets
        .iter()
        .filter(|_| sidecar.spec.supply_pull_secrets);
    wanted.map(|secret| secret.name.as_str())
}

fn source<'a>(world: &'a World, name: &str) -> Option<&'a PullSecret> {
    world
        .secrets
        .get(&format!("{}/{name}", world.settings.namespace))
}

pub(super) fn warnings<'a>(world: &'a World, sidecar: &'a Sidecar) -> impl Iterator<Item = String> {
    names(sidecar)
        .filter(|name| source(world, name).is_none())
        .map(|name| {
            let fix = if world.settings.supply_pull_secrets {
                format!(
                    "create it in the namespace {}, with the type {}",
                    world.settings.namespace,
                    PullSecret::TYPE
                )
            } else {
                "set the chart value supplyPullSecrets".into()
            };
            format!("spec.supplyPullSecrets: the Secret {name} cannot be supplied; {fix}")
        })
}

pub(super) fn plan(world: &World) -> Vec<Effect> {
    let mut wanted: BTreeMap<String, (&PullSecret, Vec<Identity>)> = BTreeMap::new();
    for rule in world.sidecars.values() {
        let Some(sidecar) = rule.in_force().filter(|sidecar| !sidecar.spec.dry_run) else {
            continue;
        };
        for (name, source) in names(sidecar).filter_map(|name| Some((name, source(world, name)?))) {
            for (namespace, facts) in &world.namespaces {
                let exempt = world.settings.exempt().any(|exempt| exempt == namespace);
                if !exempt && !facts.leaving && sidecar.selects_namespace(&facts.labels) {
                    wanted
                        .entry(format!("{namespace}/{name}"))
                        .or_insert((source, Vec::new()))
                        .1
                        .push(rule.rule.id.clone());
                }
            }
        }
    }
    let supply = |(key, (source, rules)): (String, (&PullSecret, Vec<Identity>))| {
        let target = match world.secrets.get(&key) {
            None => Identity {
                key,
                ..Identity::default()
            },
            // A Secret that someone else made is theirs.
            Some(copy) => {
                let owned = copy
                    .supplied_for
                    .as_ref()?
                    .iter()
                    .eq(rules.iter().map(|rule| &rule.uid));
                (!owned || copy.digest != source.digest).then(|| copy.id.clone())?
            }
        };
        Some(Effect::new(
            &target,
            Write::Supply {
                credentials: source.credentials.clone()?,
                rules,
            },
        ))
    };
    wanted.into_iter().filter_map(supply).collect()
}
