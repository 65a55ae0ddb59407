//! What the statuses of all rules have in common.

use berth_api::{Condition, ConditionStatus};
use berth_index::{
    Identity, Key, Source,
    rules::{INVALID, Rule},
};
use jiff::SignedDuration;

use crate::{
    condition::Finding,
    effect::{Canary, Effect, Event, Write},
    state::{Outcome, State},
};

/// The reason of a rule that is on its way.
pub(super) const PENDING: &str = "Pending";
/// How long a status waits if only its pods have changed, so that a rollout costs few writes.
pub(super) const PODS_DEBOUNCE: SignedDuration = SignedDuration::from_secs(3);
/// How long a rule may be on its way before its status says so.
const PENDING_DEBOUNCE: SignedDuration = SignedDuration::from_secs(2);

/// A canary is wanted until its rule is Ready, and is not repeated once it has passed.
pub(super) fn prove(source: Source, target: &Identity, canary: Canary) -> Effect {
    Effect {
        repeat_after: None,
        ..Effect::new(source, target, Write::Prove(Box::new(canary)))
    }
}

/// What became of the canary that a key wants, if it wants one and has tried it.
pub(super) fn proof<'a>(
    state: &'a State,
    key: &Key,
    canary: Option<Effect>,
) -> Option<&'a Outcome> {
    state.outcome(key, canary?.basis())
}

/// How a rule stands whose spec has a fault.
pub(super) fn invalid(fault: &str, has_last_good: bool) -> Finding {
    let consequence = if has_last_good {
        "The last good version stays in force"
    } else {
        "No pod gets it"
    };
    Finding::no(INVALID, format!("{fault}. {consequence}."))
}

/// How a rule stands that has nothing left to pass but its canary.
pub(super) fn by_canary<T, S>(rule: &Rule<T, S>, proof: Option<&Outcome>) -> Finding {
    let failed = |cause: &str| {
        let message = format!("The canary pod in Berth's namespace failed: {cause}");
        Finding::no("CanaryFailed", message)
    };
    if rule.is_ready() || proof == Some(&Outcome::Done) {
        return Finding::yes(
            "Available",
            "A canary pod came back changed by this version.",
        );
    }
    match proof {
        Some(Outcome::Refused(refusal)) => failed(refusal),
        Some(_) => failed("there was no answer"),
        None => Finding::no(PENDING, "Waiting for a canary pod."),
    }
}

/// The write of a status that has changed, with an Event if the rule has a new fault.
pub(super) fn update<T, S>(
    source: Source,
    rule: &Rule<T, S>,
    status: &impl serde::Serialize,
    ready: &Condition,
) -> Effect {
    let mut effect = Effect::status(source, &rule.id, status);
    if ready.reason == PENDING {
        effect.debounce = PENDING_DEBOUNCE;
    } else if ready.status == ConditionStatus::False && !rule.has_reason(&ready.reason) {
        effect
            .events
            .push(Event::warning("RuleNotReady", &ready.message));
    }
    effect
}
