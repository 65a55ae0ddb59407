//! Sidecars. Each call is about the one rule that its path names.

use std::sync::Arc;

use berth_admission::Verdict;
use berth_api::{Digest, selector::Labels};
use berth_index::rules::SidecarRule;
use berth_mutate::{Draft, sidecar::Sidecar};
use kube::api::ApiResource;

use super::{Call, Phase};

async fn current(call: &Call<'_>, name: &str) -> Result<Option<SidecarRule>, Verdict> {
    let kind = ApiResource::erase::<berth_api::sidecar::Sidecar>(&());
    let object = call.object(&kind, name).await?;
    if object.is_null() {
        return Ok(None);
    }
    match SidecarRule::read(&object.to_string()) {
        Ok(rule) => Ok(Some(rule)),
        Err(error) => Err(Verdict::refuse(format!(
            "Berth cannot read Sidecar {name}: {error}"
        ))),
    }
}

/// This version of the sidecar and the namespace's labels, if the index has both.
fn cached(
    call: &Call<'_>,
    name: &str,
    version: Digest,
    namespace: &str,
) -> Option<(Arc<Sidecar>, Labels)> {
    let index = call.replica.index.read();
    let sidecar = index.rules().sidecars().get(name)?.version(version)?;
    let namespace = index.rules().namespace(namespace)?;
    Some((sidecar.clone(), namespace.labels.clone()))
}

/// The caches serve if they hold the version that the API server selected the pod by, and have no objection to it.
pub(super) async fn admit(
    call: &Call<'_>,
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
    if let Some((sidecar, labels)) = cached(call, name, version, namespace) {
        let verdict = judge(&sidecar, &labels);
        if verdict.refusal.is_none() {
            return Ok(verdict);
        }
    }
    let (rule, labels) = tokio::try_join!(current(call, name), call.labels(namespace))?;
    let in_force = rule.as_ref().and_then(SidecarRule::in_force);
    let sidecar =
        in_force.filter(|sidecar| sidecar.version == version || sidecar.selects_namespace(&labels));
    Ok(sidecar.map_or_else(Verdict::default, |sidecar| judge(sidecar, &labels)))
}

pub(super) async fn prove(
    call: &Call<'_>,
    name: &str,
    draft: &mut Draft,
) -> Result<Option<Digest>, Verdict> {
    let Some(Ok(sidecar)) = current(call, name).await?.map(|found| found.rule.spec) else {
        return Ok(None);
    };
    sidecar.force(draft)?;
    Ok(Some(sidecar.version))
}
