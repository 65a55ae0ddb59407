//! Bindings. In their namespaces this webhook does the gate's work too, which halves the calls for each pod.

use std::sync::Arc;

use berth_admission::{Request, Verdict, pod};
use berth_api::{Digest, binding::ProfileBinding, is_subdomain};
use berth_runtime::within;
use berth_shape::{
    Draft,
    binding::{self, Binding},
};
use kube::{ResourceExt, api::ListParams};

use super::{Phase, READ_TIMEOUT, hold, unreadable};
use crate::{state::State, watches};

type Bindings = Vec<Arc<Binding>>;

fn cached(state: &State, namespace: &str) -> Bindings {
    state.world.read().bindings_in(namespace).cloned().collect()
}

/// A binding that was stored a moment before its pod must act on it, whichever replica is asked.
async fn current(state: &State, namespace: &str) -> Result<Bindings, Verdict> {
    let api = watches::untyped::<ProfileBinding>(&state.client, Some(namespace));
    let listed = within(READ_TIMEOUT, api.list(&ListParams::default())).await;
    let listed = listed.map_err(|error| unreadable("the namespace's ProfileBindings", &error))?;
    Ok(listed
        .iter()
        .filter_map(|object| Binding::new(&object.name_any(), &object.data["spec"]).ok())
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
    state: &State,
    namespace: &str,
    draft: Draft,
) -> Result<Verdict, Verdict> {
    let cached = cached(state, namespace);
    let (current, verdict) = tokio::join!(
        current(state, namespace),
        hold::gate(state, bound(&draft, &cached))
    );
    match current? {
        current if current == cached => verdict,
        current => hold::gate(state, bound(&draft, &current)).await,
    }
}

/// The mutating webhook is never skipped here, and has had the bindings and profiles confirmed. So they are read again only
/// before a refusal.
pub(super) async fn validate(
    state: &State,
    namespace: &str,
    draft: Draft,
) -> Result<Verdict, Verdict> {
    let again = bound(&draft, &cached(state, namespace));
    let again = if again.first_change().is_some() {
        bound(&draft, &current(state, namespace).await?)
    } else {
        again
    };
    if again.first_change().is_some() {
        return Err(Verdict::verify(&again, "a ProfileBinding"));
    }
    let pod = pod::read(draft.pod())?;
    let objects = pod::assess(&pod, &state.world.read())
        .verify(&pod)
        .refusal
        .is_some();
    if objects {
        hold::verify(state, draft.pod()).await
    } else {
        Ok(Verdict::default())
    }
}

pub(super) async fn ephemeral(
    state: &State,
    request: &Request,
    mut draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let bindings = current(state, &request.namespace).await?;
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
    state: &State,
    key: &str,
    draft: &mut Draft,
) -> Result<Option<Digest>, Verdict> {
    let Some((namespace, name)) = key
        .split_once('/')
        .filter(|(namespace, _)| is_subdomain(namespace))
    else {
        return Ok(None);
    };
    let Some(found) = current(state, namespace)
        .await?
        .into_iter()
        .find(|binding| binding.name == name)
    else {
        return Ok(None);
    };
    found.force(draft);
    Ok(Some(found.version))
}
