//! A rule is Ready only while its webhook is there and acts. A rule's own canary proves that once. From then on the
//! configurations are watched, and one canary for all rules is repeated.

use berth_api::{Digest, names};
use berth_index::{Configuration, Identity, Index, Key, Source, rules::Rule};
use berth_mutate::canary;
use jiff::SignedDuration;
use serde_json::Value;

use super::entries;
use crate::{
    condition::Finding,
    effect::{Canary, Effect, Write},
    state::State,
};

const PERIOD: SignedDuration = SignedDuration::from_secs(30);
/// With the queue's backoff, this many tries take about 8 seconds, which outlasts the restart of a replica.
const FAILURES_TOLERATED: u32 = 5;
const FAILING: &str = "WebhookFailing";
pub(super) const MISSING: &str = "WebhookMissing";

pub(crate) fn reconcile(index: &Index) -> Option<Effect> {
    let rules = index.rules();
    let counts = [
        rules.sidecars().len(),
        rules.bindings().len(),
        rules.policies().len(),
        rules.recordings().len(),
    ];
    if counts == [0; 4] {
        return None;
    }
    let configuration = rules.webhooks(Configuration::MutatingBuiltin)?;
    let canary = Canary {
        basis: Digest::of([&configuration.id.version]),
        pod: canary::asking_for(canary::BUILTIN, ""),
        proof: None,
    };
    let target = Identity::absent(canary::NAME);
    Some(Effect {
        repeat_after: Some(PERIOD),
        ..Effect::new(Source::Pods, &target, Write::Prove(Box::new(canary)))
    })
}

/// Why the webhooks do not act, if they do not.
pub(crate) fn failure<T, S>(state: &State, rule: &Rule<T, S>) -> Option<Finding> {
    let failures = state.failures(&Key::Probe);
    let has_passed = state.last_try(&Key::Probe).is_some() && failures == 0;
    // A new leader takes the finding back only once it has seen the canary pass.
    if let Some(ready) = rule.ready.as_ref().filter(|ready| ready.reason == FAILING)
        && !has_passed
    {
        return Some(Finding::no(FAILING, &ready.message));
    }
    if failures <= FAILURES_TOLERATED || !rule.is_ready() {
        return None;
    }
    let cause = state.refusal(&Key::Probe).unwrap_or("there was no answer");
    let message =
        format!("Berth's webhooks no longer act on a canary pod: {cause}. Run berth doctor.");
    Some(Finding::no(FAILING, message))
}

/// Why the chart's webhook at this path would not be called, if it would not. For pods, give their namespace.
pub(crate) fn missing_webhook(
    index: &Index,
    path: &str,
    namespace: Option<&str>,
) -> Option<Finding> {
    let mut stored = entries::stored(index, Configuration::MutatingBuiltin).iter();
    let entry = stored.find(|entry| entry["clientConfig"]["service"]["path"] == path);
    let name = names::WEBHOOK_CONFIGURATION;
    let message = match (entry, namespace) {
        (None, _) => format!(
            "The MutatingWebhookConfiguration {name} is gone, or has no webhook for {path}. Install Berth again."
        ),
        (Some(entry), Some(namespace)) if !covers(index, entry, namespace) => format!(
            "The webhook for {path} in the MutatingWebhookConfiguration {name} has been changed, and can miss the \
             pods of {namespace}. Install Berth again."
        ),
        _ => return None,
    };
    Some(Finding::no(MISSING, message))
}

fn covers(index: &Index, entry: &Value, namespace: &str) -> bool {
    let selector = |field: &str| entries::selector(entry, field);
    let labels = index.rules().namespace(namespace).map(|one| &one.labels);
    entry["failurePolicy"] != "Ignore"
        && selector("objectSelector").tests() == 0
        && labels.is_some_and(|labels| selector("namespaceSelector").matches(labels))
}
