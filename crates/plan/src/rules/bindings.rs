//! Saying how each binding stands. Admission reads the bindings themselves, so nothing has to be published.

use std::collections::BTreeMap;

use berth_api::{Condition, binding::ProfileBindingStatus, names};
use berth_mutate::{binding::Binding, canary};
use jiff::Timestamp;

use super::{facts::INVALID, survey::Survey};
use crate::{Effect, Memory, World, Write, condition::Finding, usage::MAX_LISTED};

pub(super) fn plan(
    world: &World,
    memory: &Memory,
    survey: &Survey<'_>,
    now: Timestamp,
) -> Vec<Effect> {
    let mut bound: BTreeMap<(Option<&str>, &str), Vec<String>> = BTreeMap::new();
    for (pod, standing) in survey {
        for (name, _) in standing.bindings.iter().filter(|(_, lacks)| !**lacks) {
            let listed = bound.entry((pod.id.split().0, name)).or_default();
            listed.extend((listed.len() < MAX_LISTED).then(|| pod.id.key.clone()));
        }
    }
    let mut effects = Vec::new();
    for (key, rule) in &world.bindings {
        let finding = match &rule.spec {
            Err(fault) => Finding::no(INVALID, format!("{fault}. No pod gets the profile.")),
            Ok(binding) => obstacle(world, rule.id.split().0.unwrap_or_default(), binding)
                .unwrap_or_else(|| {
                    let canary = || {
                        (
                            canary::asking_for(canary::BUILTIN, key),
                            binding.version.to_string(),
                        )
                    };
                    super::prove(rule, memory, &mut effects, canary)
                }),
        };
        let ready = finding.condition(
            Condition::READY,
            &rule.status.conditions,
            rule.generation,
            now,
        );
        let active_workloads = bound.remove(&rule.id.split()).unwrap_or_default();
        let status = ProfileBindingStatus {
            active_workloads,
            conditions: vec![ready.clone()],
        };
        if status != rule.status {
            let only_pods = status.conditions == rule.status.conditions;
            effects.push(super::update(
                rule,
                Write::Binding(Box::new(status)),
                &ready,
                only_pods,
            ));
        }
    }
    effects
}

fn obstacle(world: &World, namespace: &str, binding: &Binding) -> Option<Finding> {
    let (kind, name) = (
        binding.spec.profile_ref.kind,
        &binding.spec.profile_ref.name,
    );
    if world.settings.exempt().any(|exempt| exempt == namespace) {
        let message = format!(
            "Berth leaves the pods of {namespace} alone. The chart value kubeSystem changes that for kube-system."
        );
        return Some(Finding::no("NamespaceExempt", message));
    }
    if !world
        .namespaces
        .get(namespace)
        .is_some_and(|namespace| namespace.labels.contains_key(names::BINDING_LABEL))
    {
        let message = format!(
            "No pod is bound until you run: kubectl label namespace {namespace} {}=true",
            names::BINDING_LABEL
        );
        return Some(Finding::no("NamespaceNotEnabled", message));
    }
    let message = || {
        format!(
            "spec.profileRef: there is no {kind:?} {name}, so the pods that get it wait. Create it."
        )
    };
    world
        .catalog
        .owner(&binding.file)
        .is_none()
        .then(|| Finding::no("ProfileMissing", message()))
}
