//! Sidecars. Each call is about the one rule that its path names.

use berth_admission::Verdict;
use berth_api::{Digest, selector::Labels};
use berth_plan::rules::facts::SidecarRule;
use berth_runtime::within;
use berth_shape::{Draft, sidecar::Sidecar};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;

use super::{Phase, READ_TIMEOUT, unreadable};
use crate::{state::State, watches};

async fn current(state: &State, name: &str) -> Result<Option<SidecarRule>, Verdict> {
    if !berth_api::is_subdomain(name) {
        return Ok(None);
    }
    let found = within(
        READ_TIMEOUT,
        watches::untyped::<berth_api::sidecar::Sidecar>(&state.client, None).get_opt(name),
    )
    .await;
    let found = found.map_err(|error| unreadable(&format!("Sidecar {name}"), &error))?;
    Ok(found.map(|object| SidecarRule::read(&object.metadata, &object.data)))
}

async fn labels(state: &State, namespace: &str) -> Result<Labels, Verdict> {
    let found = within(
        READ_TIMEOUT,
        Api::<Namespace>::all(state.client.clone()).get_metadata(namespace),
    )
    .await;
    Ok(found
        .map_err(|error| unreadable("the pod's namespace", &error))?
        .metadata
        .labels
        .unwrap_or_default())
}

/// The caches serve if they hold the version that the API server selected the pod by, and have no objection to it.
pub(super) async fn admit(
    state: &State,
    (name, version): (&str, &str),
    namespace: &str,
    draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let judge = |sidecar: &Sidecar, labels: &Labels| {
        let mut draft = Draft::new(draft.pod().clone());
        match (sidecar.admit(&mut draft, labels), phase) {
            (Err(refusal), _) => Verdict::refuse(refusal),
            (Ok(()), Phase::Mutate) => Verdict::mutate(draft),
            (Ok(()), Phase::Validate) => Verdict::verify(&draft, &format!("Sidecar {name}")),
        }
    };
    let version = version.parse().unwrap_or_default();
    let (cached, known) = {
        let world = state.world.read();
        let cached = world
            .sidecars
            .get(name)
            .and_then(|rule| rule.version(version))
            .cloned();
        (
            cached,
            world
                .namespaces
                .get(namespace)
                .map(|namespace| namespace.labels.clone()),
        )
    };
    if let Some(verdict) = cached
        .zip(known)
        .map(|(sidecar, labels)| judge(&sidecar, &labels))
        && verdict.refusal.is_none()
    {
        return Ok(verdict);
    }
    let (rule, labels) = tokio::try_join!(current(state, name), labels(state, namespace))?;
    let in_force = rule.as_ref().and_then(SidecarRule::in_force);
    let sidecar =
        in_force.filter(|sidecar| sidecar.version == version || sidecar.selects_namespace(&labels));
    Ok(sidecar.map_or_else(Verdict::default, |sidecar| judge(sidecar, &labels)))
}

pub(super) async fn prove(
    state: &State,
    name: &str,
    draft: &mut Draft,
) -> Result<Option<Digest>, Verdict> {
    let Some(Ok(sidecar)) = current(state, name).await?.map(|found| found.rule.spec) else {
        return Ok(None);
    };
    sidecar.force(draft)?;
    Ok(Some(sidecar.version))
}
