//! Bindings. In their namespaces this webhook does the gate's work too, which halves the calls for each pod.

use std::sync::Arc;

use berth_admission::{Request, Verdict, pod};
use berth_api::{Digest, binding::ProfileBinding, is_subdomain};
use berth_mutate::{
    Draft,
    binding::{self, Binding},
};
use kube::api::ApiResource;

use super::{Call, Phase, hold};

type Bindings = Vec<Arc<Binding>>;

fn cached(call: &Call<'_>, namespace: &str) -> Bindings {
    let index = call.replica.index.read();
    index.rules().bindings_in(namespace).cloned().collect()
}

/// A binding that was stored a moment before its pod must act on it, whichever replica is asked.
async fn current(call: &Call<'_>, namespace: &str) -> Result<Bindings, Verdict> {
    let kind = ApiResource::erase::<ProfileBinding>(&());
    let listed = call.rules(&kind, namespace).await?;
    Ok(listed
        .iter()
        .filter_map(|(name, spec)| Binding::new(name, spec).ok())
        .map(Arc::new)
        .collect())
}

fn bound(draft: &Draft, bindings: &Bindings) -> Draft {
    let mut draft = Draft::new(draft.pod().clone());
    binding::bind(&mut draft, bindings.iter().map(AsRef::as_ref));
    draft
}

/// The cache is nearly always right, so the answer is worked out from it while the API server confirms it.
pub(super) async fn mutate(
    call: &Call<'_>,
    namespace: &str,
    draft: Draft,
) -> Result<Verdict, Verdict> {
    let cached = cached(call, namespace);
    let (current, verdict) = tokio::join!(
        current(call, namespace),
        hold::gate(call, bound(&draft, &cached))
    );
    match current? {
        current if current == cached => verdict,
        current => hold::gate(call, bound(&draft, &current)).await,
    }
}

/// The mutating webhook is never skipped here, and has had the bindings and profiles confirmed. So they are read again only
/// before a refusal.
pub(super) async fn validate(
    call: &Call<'_>,
    namespace: &str,
    draft: Draft,
) -> Result<Verdict, Verdict> {
    let again = bound(&draft, &cached(call, namespace));
    let again = if again.first_change().is_some() {
        bound(&draft, &current(call, namespace).await?)
    } else {
        again
    };
    if again.first_change().is_some() {
        return Err(Verdict::verify(&again, "a ProfileBinding"));
    }
    let pod = pod::read(draft.pod())?;
    let objects = pod::assess(&pod, &call.replica.index.read())
        .verify(&pod)
        .refusal
        .is_some();
    if objects {
        hold::verify(call, draft.pod()).await
    } else {
        Ok(Verdict::default())
    }
}

pub(super) async fn ephemeral(
    call: &Call<'_>,
    request: &Request,
    mut draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let bindings = current(call, &request.namespace).await?;
    binding::bind_ephemeral(
        &mut draft,
        &request.old_object,
        bindings.iter().map(AsRef::as_ref),
    );
    Ok(if phase == Phase::Mutate {
        Verdict::mutate(draft)
    } else {
        Verdict::verify(&draft, "a ProfileBinding")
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
    let Some(found) = current(call, namespace)
        .await?
        .into_iter()
        .find(|binding| binding.name == name)
    else {
        return Ok(None);
    };
    found.force(draft);
    Ok(Some(found.version))
}
