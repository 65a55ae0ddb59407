//! Policies. For the pods that one changes, these webhooks do the gate's work too, so such a pod causes two calls in all.

use berth_admission::{Request, Verdict};
use berth_mutate::{
    Draft, Refusal,
    confine::{Record, check_namespace_edit, check_pod_edit},
};
use serde_json::Value;

use super::{Call, Phase, call::labels_of, context::Context, hold};

fn confined(context: &Context, request: &Request, pod: &Value) -> Result<Draft, Refusal> {
    let (selection, mut draft) = (context.select(pod), Draft::new(pod.clone()));
    if request.old_object.is_null() {
        selection.confine(&mut draft)?;
    } else {
        selection.confine_ephemeral(&mut draft, &request.old_object)?;
    }
    Ok(draft)
}

/// Whether this is a new pod whose gate no other webhook sees to.
fn needs_gate(request: &Request, pod: &Value) -> bool {
    request.old_object.is_null() && Record::is_in(pod)
}

/// The cache serves if it has this revision, selects the pod as the API server has, and has no objection to it.
async fn mutate(
    call: &Call<'_>,
    revision: &str,
    request: &Request,
    pod: &Value,
) -> Result<Verdict, Verdict> {
    let mut context = Context::cached(call, &request.namespace);
    if !(context.is_whole_at(revision) && context.select(pod).has_policy()) {
        context = context.at_revision(call, revision).await?;
    }
    let draft = if let Ok(draft) = confined(&context, request, pod) {
        draft
    } else {
        // What looks like the pod's own choice may come from a binding that the cache lacks.
        let current = Context::current(call, &request.namespace).await?;
        confined(&current, request, pod)?
    };
    if needs_gate(request, draft.pod()) {
        hold::gate(call, draft).await
    } else {
        Ok(Verdict::mutate(draft))
    }
}

/// The mutating webhook has had the profile confirmed, so nothing is read again but before a refusal.
async fn validate(
    call: &Call<'_>,
    revision: &str,
    request: &Request,
    pod: &Value,
) -> Result<Verdict, Verdict> {
    let cached = Context::cached(call, &request.namespace);
    let finds_nothing_to_do =
        confined(&cached, request, pod).is_ok_and(|again| again.first_change().is_none());
    if !(cached.is_whole_at(revision) && finds_nothing_to_do) {
        let current = Context::current(call, &request.namespace).await?;
        let again = confined(&current, request, pod)?;
        if again.first_change().is_some() {
            return Err(Verdict::verify(&again, "a ProfilePolicy"));
        }
    }
    if needs_gate(request, pod) {
        hold::verify_again(call, pod).await
    } else {
        Ok(Verdict::default())
    }
}

/// A new pod, or new ephemeral containers in one.
pub(super) async fn admit(
    call: &Call<'_>,
    revision: &str,
    request: &Request,
    pod: &Value,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    match phase {
        Phase::Mutate => mutate(call, revision, request, pod).await,
        Phase::Validate => validate(call, revision, request, pod).await,
    }
}

pub(super) async fn pod_edit(
    call: &Call<'_>,
    revision: &str,
    request: &Request,
    pod: &Value,
) -> Result<Verdict, Verdict> {
    let cached = Context::cached(call, &request.namespace);
    let context = cached.at_revision(call, revision).await?;
    check_pod_edit(&request.old_object, pod, &context.labels, &context.policies)?;
    Ok(Verdict::default())
}

pub(super) async fn namespace_edit(
    call: &Call<'_>,
    revision: &str,
    request: &Request,
    namespace: &Value,
) -> Result<Verdict, Verdict> {
    let policies = call.policies_at(revision).await?;
    check_namespace_edit(
        &labels_of(&request.old_object),
        &labels_of(namespace),
        &policies,
    )?;
    Ok(Verdict::default())
}
