//! Sidecars and bindings: their webhooks, their proof, and their status.

mod bindings;
pub mod facts;
mod secrets;
mod sidecars;
pub mod spo;
pub(crate) mod survey;
mod webhooks;

use berth_api::{Condition, Digest};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::facts::Rule;
use crate::{Effect, Memory, Notice, Plan, World, Write, condition::Finding};

/// How long a status waits if only its pods have changed, so that a rollout costs few writes.
const POD_PATIENCE: SignedDuration = SignedDuration::from_secs(3);
/// How long a rule may be on its way before its status says so.
const PENDING_PATIENCE: SignedDuration = SignedDuration::from_secs(2);
pub(crate) const PENDING: &str = "Pending";

/// A pod to create as a dry run.
#[derive(Clone, Debug)]
pub struct Canary {
    /// The generation of the rule that it proves.
    pub edit: Digest,
    /// The pod.
    pub pod: Value,
    /// What the webhook must write into it.
    pub proof: String,
}

pub(crate) fn plan(world: &World, memory: &mut Memory, now: Timestamp) -> Plan {
    memory.keep_proofs(|key| world.sidecars.contains_key(key) || world.bindings.contains_key(key));
    let survey = memory.survey.take(world);
    let mut effects = sidecars::plan(world, memory, &survey, now);
    effects.extend(bindings::plan(world, memory, &survey, now));
    effects.extend(secrets::plan(world));
    effects.extend(spo::plan(world, now));
    effects.sort_by_key(Effect::subject);
    Plan {
        effects,
        wake: None,
    }
}

/// Whether this generation has been proved. If not, the canary is added to `effects`.
fn prove<T, S>(
    rule: &Rule<T, S>,
    memory: &Memory,
    effects: &mut Vec<Effect>,
    canary: impl FnOnce() -> (Value, String),
) -> Finding {
    let result = memory.proof(&rule.id.key, rule.edit());
    if rule.is_ready() || matches!(result, Some(Ok(()))) {
        return Finding::yes(
            "Available",
            "A canary pod came back changed by this version.",
        );
    }
    let (pod, proof) = canary();
    effects.push(Effect::new(
        &rule.id,
        Write::Prove(Box::new(Canary {
            edit: rule.edit(),
            pod,
            proof,
        })),
    ));
    match result {
        Some(Err(refusal)) => Finding::no(
            "CanaryFailed",
            format!("The canary pod in Berth's namespace failed: {refusal}"),
        ),
        _ => Finding::no(PENDING, "Waiting for a canary pod."),
    }
}

/// The write of a status that has changed, with an Event if the rule has a new fault.
pub(crate) fn update<T, S>(
    rule: &Rule<T, S>,
    write: Write,
    ready: &Condition,
    only_pods: bool,
) -> Effect {
    let patience = match ready.reason.as_str() {
        _ if only_pods => POD_PATIENCE,
        PENDING => PENDING_PATIENCE,
        _ => SignedDuration::ZERO,
    };
    let is_fault = ready.status == false.into() && ready.reason != PENDING;
    let is_news = rule
        .ready
        .as_ref()
        .is_none_or(|old| old.reason != ready.reason);
    let notice =
        (is_fault && is_news).then(|| Notice::warning("RuleNotReady", ready.message.clone()));
    Effect {
        patience,
        notices: notice.into_iter().collect(),
        ..Effect::new(&rule.id, write)
    }
}
