//! Proving each sidecar, and saying how it stands.

use berth_api::{
    Condition, Digest, names,
    sidecar::{PodCounts, SidecarStatus},
};
use berth_index::{
    Configuration, Index, Key, Name, Source,
    rules::{INVALID, SidecarRule},
};
use berth_mutate::canary;
use jiff::Timestamp;
use serde_json::json;

use super::{
    missed::{self, Misses},
    probe, pull_secrets,
    readiness::{self, PENDING},
    rollout::Plan,
    rollout_status::{self, BLOCKED, FAILED},
    sidecar_webhooks,
};
use crate::{
    condition::Finding,
    effect::{Canary, Decision, Effect, Event},
    state::{Outcome, State},
    text::a_few,
};

pub(crate) fn reconcile(
    index: &Index,
    state: &State,
    name: &Name,
    now: Timestamp,
) -> Option<Decision> {
    let sidecar = index.rules().sidecars().get(name)?;
    let (rule, old) = (&sidecar.rule, &sidecar.rule.status);
    let (mut status, ready) = status_without_update(index, state, sidecar, now);
    let mut decision = Decision::default();
    if let Some(plan) = Plan::of(index, sidecar, now) {
        let choice = plan.choose(state);
        let finding = rollout_status::judge(index, sidecar, &plan, &choice);
        let updated = finding.condition(Condition::UPDATED, &old.conditions, rule.generation, now);
        status.conditions.push(updated);
        status.update = Some(plan.counts());
        decision.followers = choice.pods.iter().map(|pod| plan.key_of(pod)).collect();
        decision.objects_visited = choice.visited + plan.progress.unavailable();
        decision.wake = plan.progress.changes_at;
    }
    if status != *old {
        decision.effect = Some(write(sidecar, status, &ready));
    }
    Some(decision)
}

/// The status, and its `Ready` condition.
fn status_without_update(
    index: &Index,
    state: &State,
    sidecar: &SidecarRule,
    now: Timestamp,
) -> (SidecarStatus, Condition) {
    let (rule, old) = (&sidecar.rule, &sidecar.rule.status);
    let finding = judge(index, state, sidecar);
    let is_proved = finding.holds;
    let ready = finding.condition(Condition::READY, &old.conditions, rule.generation, now);
    let misses = Misses::of_sidecar(index, sidecar);
    let mut status = SidecarStatus {
        pods: index.pods().survey().counts(&rule.id.key),
        last_good: old.last_good.clone(),
        conditions: missed::conditions(&ready, misses, &old.conditions, now),
        ..SidecarStatus::default()
    };
    if let Ok(spec) = &rule.spec {
        status.pod_security = Some(spec.pod_security().into());
        status.warnings.clone_from(&spec.warnings);
        status.warnings.extend(pull_secrets::warnings(index, spec));
        // Comparing digests keeps a null that the API server dropped from causing a write each time.
        let last_good = sidecar.last_good.as_ref().map(|good| good.version);
        if is_proved && last_good != Some(spec.version) {
            status.last_good = Some(json!(spec.spec));
        }
    }
    (status, ready)
}

fn write(sidecar: &SidecarRule, status: SidecarStatus, ready: &Condition) -> Effect {
    let (rule, old) = (&sidecar.rule, &sidecar.rule.status);
    let mut effect = readiness::update(Source::Sidecars, rule, &status, ready);
    if !status.warnings.is_empty() && status.warnings != old.warnings {
        let warnings = a_few(&status.warnings, " | ");
        effect.events.push(Event::warning("RuleWarning", warnings));
    }
    if let Some(updated) = status.updated()
        && [FAILED, BLOCKED].contains(&updated.reason.as_str())
        && old.updated().is_none_or(|old| old.reason != updated.reason)
    {
        effect
            .events
            .push(Event::warning("UpdateStopped", &updated.message));
    }
    if without_pods(status) == without_pods(old.clone()) {
        effect.debounce = readiness::PODS_DEBOUNCE;
    }
    effect
}

/// The status without what changes with each pod.
fn without_pods(mut status: SidecarStatus) -> SidecarStatus {
    status.pods = PodCounts::default();
    status.update = None;
    for condition in &mut status.conditions {
        if condition.type_ == Condition::UPDATED {
            condition.message.clear();
        }
    }
    status
}

pub(crate) fn canary(index: &Index, name: &str) -> Option<Effect> {
    let sidecar = index.rules().sidecars().get(name)?;
    let (rule, spec) = (&sidecar.rule, sidecar.sound()?);
    if rule.is_ready() || !sidecar_webhooks::are_stored(index, spec) {
        return None;
    }
    let proof = format!("{} {}", sidecar_webhooks::revision(index), spec.version);
    let stored = index.rules().webhooks(Configuration::MutatingSidecars)?;
    let canary = Canary {
        basis: Digest::of([&rule.edit().to_string(), &proof, &stored.id.version]),
        pod: canary::for_sidecar(spec),
        proof: Some(proof),
    };
    Some(readiness::prove(Source::Sidecars, &rule.id, canary))
}

fn judge(index: &Index, state: &State, sidecar: &SidecarRule) -> Finding {
    let rule = &sidecar.rule;
    let spec = match (&rule.spec, &rule.ready) {
        (Err(fault), _) => return readiness::invalid(fault, sidecar.last_good.is_some()),
        // The API server has refused this generation's canary, and only an edit can change that.
        (_, Some(ready)) if ready.reason == INVALID => return Finding::no(INVALID, &ready.message),
        (Ok(spec), _) => spec,
    };
    let configurations = names::SIDECAR_WEBHOOKS;
    if !sidecar_webhooks::configurations_exist(index) {
        let message =
            format!("The webhook configurations {configurations} are gone. Install Berth again.");
        return Finding::no(probe::MISSING, message);
    }
    if !sidecar_webhooks::are_stored(index, spec) {
        let cause = state.refusal(&Key::SidecarWebhooks);
        let cause = cause.unwrap_or("the write is on its way");
        let message = format!("Not yet in the webhook configurations {configurations}: {cause}.");
        return Finding::no(PENDING, message);
    }
    if index
        .rules()
        .webhooks(Configuration::MutatingBuiltin)
        .is_some()
        && let Some(failure) = probe::failure(state, rule)
    {
        return failure;
    }

    let key = Key::SidecarCanary(rule.id.key.clone());
    let proof = readiness::proof(state, &key, canary(index, &rule.id.key));
    // A policy that refuses the canary says "is forbidden", and is no fault of the rule's.
    if let Some(Outcome::Refused(refusal)) = proof
        && let Some(fault) = refusal.strip_prefix(&format!("Pod \"{}\" is invalid: ", canary::NAME))
    {
        let fault = format!("The API server refuses a pod with this injection: {fault}");
        return readiness::invalid(&fault, sidecar.last_good.is_some());
    }
    readiness::by_canary(rule, proof)
}
