//! Putting each sidecar in force, and saying how it stands.

use std::collections::BTreeMap;

use berth_api::{
    Condition, names,
    sidecar::{PodCounts, SidecarStatus},
};
use berth_mutate::{canary, sidecar::Injection};
use jiff::Timestamp;
use serde_json::json;

use super::{
    PENDING,
    facts::{INVALID, SidecarRule},
    secrets,
    survey::Survey,
    webhooks::Wanted,
};
use crate::{Effect, Memory, Notice, Subject, World, Write, a_few, condition::Finding};

pub(super) fn plan(
    world: &World,
    memory: &mut Memory,
    survey: &Survey<'_>,
    now: Timestamp,
) -> Vec<Effect> {
    let mut counts: BTreeMap<&str, PodCounts> = BTreeMap::new();
    for (name, injection) in survey.iter().flat_map(|(_, standing)| &standing.sidecars) {
        let PodCounts {
            current,
            outdated,
            missing,
        } = counts.entry(name).or_default();
        *match injection {
            Injection::Current => current,
            Injection::Outdated => outdated,
            Injection::Missing => missing,
        } += 1;
    }
    let webhooks = Wanted::of(world);
    let mut effects: Vec<Effect> = webhooks.effect().into_iter().collect();
    for (name, sidecar) in &world.sidecars {
        let (rule, old) = (&sidecar.rule, &sidecar.rule.status);
        let finding = readiness(sidecar, &webhooks, memory, &mut effects);
        let proved = rule.spec.as_ref().ok().filter(|_| finding.holds);
        let ready = finding.condition(Condition::READY, &old.conditions, rule.generation, now);
        let warnings = rule.spec.iter().flat_map(|spec| {
            spec.warnings
                .iter()
                .cloned()
                .chain(secrets::warnings(world, spec))
        });
        let status = SidecarStatus {
            pods: counts.get(name.as_str()).copied().unwrap_or_default(),
            pod_security: rule
                .spec
                .as_ref()
                .ok()
                .map(|spec| spec.pod_security().into()),
            warnings: warnings.collect(),
            // Comparing digests keeps a null that the API server dropped from causing a write each time.
            last_good: match proved {
                Some(spec)
                    if sidecar
                        .last_good
                        .as_ref()
                        .is_none_or(|good| good.version != spec.version) =>
                {
                    Some(json!(spec.spec))
                }
                _ => old.last_good.clone(),
            },
            conditions: vec![ready.clone()],
        };
        if status != *old {
            let only_pods = status
                == SidecarStatus {
                    pods: status.pods,
                    ..old.clone()
                };
            let is_news = !status.warnings.is_empty() && status.warnings != old.warnings;
            let warning =
                is_news.then(|| Notice::warning("RuleWarning", a_few(&status.warnings, " | ")));
            let mut effect =
                super::update(rule, Write::Sidecar(Box::new(status)), &ready, only_pods);
            effect.notices.extend(warning);
            effects.push(effect);
        }
    }
    effects
}

fn readiness(
    sidecar: &SidecarRule,
    webhooks: &Wanted<'_>,
    memory: &mut Memory,
    effects: &mut Vec<Effect>,
) -> Finding {
    let rule = &sidecar.rule;
    let invalid = |fault: &str| {
        let consequence = if sidecar.last_good.is_some() {
            "The last good version stays in force"
        } else {
            "No pod gets it"
        };
        Finding::no(INVALID, format!("{fault}. {consequence}."))
    };
    let spec = match (&rule.spec, sidecar.sound()) {
        (Err(fault), _) => return invalid(fault),
        (_, None) => {
            return Finding::no(
                INVALID,
                rule.ready.as_ref().map_or("", |ready| &ready.message),
            );
        }
        (_, Some(spec)) => spec,
    };
    if !webhooks.has(spec) {
        memory.keep_proofs(|key| key != rule.id.key);
        let refusal = [Subject::Mutating, Subject::Validating]
            .map(|subject| memory.refusal(subject, names::SIDECAR_WEBHOOKS));
        let cause = refusal
            .into_iter()
            .flatten()
            .next()
            .unwrap_or("if they are gone, install Berth again");
        return Finding::no(
            PENDING,
            format!(
                "Not yet in the webhook configurations {}: {cause}.",
                names::SIDECAR_WEBHOOKS
            ),
        );
    }
    // A policy that refuses the canary says "is forbidden", and is no fault of the rule's.
    if let Some(Err(refusal)) = memory.proof(&rule.id.key, rule.edit())
        && let Some(fault) = refusal.strip_prefix(&format!("Pod \"{}\" is invalid: ", canary::NAME))
    {
        return invalid(&format!(
            "The API server refuses a pod with this injection: {fault}"
        ));
    }
    super::prove(rule, memory, effects, || {
        (
            canary::for_sidecar(spec),
            format!("{} {}", webhooks.revision, spec.version),
        )
    })
}
