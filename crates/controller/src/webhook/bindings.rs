//! Bindings. In their namespaces this webhook does the gate's work too, which halves the calls for each pod.

use berth_admission::{Request, Verdict};
use berth_api::{Digest, is_subdomain};
use berth_mutate::{Draft, confine::Bound};
use serde_json::Value;

use super::{
    Call, Phase,
    context::{Context, current_bindings},
    hold,
};

const RULE: &str = "a ProfileBinding";

fn bound(context: &Context, request: &Request, pod: &Value) -> (Draft, Bound) {
    let (selection, mut draft) = (context.select_with_bindings(pod), Draft::new(pod.clone()));
    let bound = if request.old_object.is_null() {
        selection.bind(&mut draft)
    } else {
        selection.bind_ephemeral(&mut draft, &request.old_object)
    };
    (draft, bound)
}

/// Policies come from the cache. One that it lacks has its own webhook later, but one that is gone must not keep a
/// binding from acting.
async fn confirmed(
    call: &Call<'_>,
    cached: &Context,
    request: &Request,
    pod: &Value,
) -> Result<Context, Verdict> {
    let context = cached.with_current_bindings(call).await?;
    if !context.policies.is_empty() && bound(&context, request, pod).1.is_overruled {
        return Context::current(call, &request.namespace).await;
    }
    Ok(context)
}

/// The cache is nearly always right, so the answer is worked out from it while the API server confirms it.
pub(super) async fn mutate(
    call: &Call<'_>,
    request: &Request,
    pod: &Value,
) -> Result<Verdict, Verdict> {
    let cached = Context::cached(call, &request.namespace);
    let (current, verdict) = tokio::join!(
        confirmed(call, &cached, request, pod),
        hold::gate(call, bound(&cached, request, pod).0)
    );
    match current? {
        current if current == cached => verdict,
        current => hold::gate(call, bound(&current, request, pod).0).await,
    }
}

/// The mutating webhook is never skipped here, and has had the bindings and profiles confirmed. So they are read again only
/// before a refusal.
pub(super) async fn validate(
    call: &Call<'_>,
    request: &Request,
    pod: &Value,
) -> Result<Verdict, Verdict> {
    let (again, _) = bound(&Context::cached(call, &request.namespace), request, pod);
    if again.first_change().is_some() {
        let current = Context::current(call, &request.namespace).await?;
        let (again, _) = bound(&current, request, pod);
        if again.first_change().is_some() {
            return Err(Verdict::verify(&again, RULE));
        }
    }
    hold::verify_again(call, pod).await
}

pub(super) async fn ephemeral(
    call: &Call<'_>,
    request: &Request,
    pod: &Value,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let current = Context::current(call, &request.namespace).await?;
    let (draft, _) = bound(&current, request, pod);
    Ok(if phase == Phase::Mutate {
        Verdict::mutate(draft)
    } else {
        Verdict::verify(&draft, RULE)
    })
}

pub(super) async fn prove(
    call: &Call<'_>,
    key: &str,
    draft: &mut Draft,
) -> Result<Option<Digest>, Verdict> {
    let Some((namespace, name)) = key
        .split_once('/')
        .filter(|(namespace, _)| is_subdomain(namespace))
    else {
        return Ok(None);
    };
    let Some(found) = current_bindings(call, namespace)
        .await?
        .into_iter()
        .find(|binding| binding.name == name)
    else {
        return Ok(None);
    };
    found.force(draft);
    Ok(Some(found.version))
}
