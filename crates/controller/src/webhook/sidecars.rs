//! Sidecars. Each call is about the one rule that its path names.

use std::sync::Arc;

use berth_admission::{Request, Verdict};
use berth_api::{Digest, selector::Labels};
use berth_index::rules::SidecarRule;
use berth_mutate::{
    Draft,
    sidecar::{self, DefaultResources, Sidecar},
};
use k8s_openapi::api::core::v1::LimitRange;
use kube::api::ApiResource;
use serde_json::Value;

use super::{Call, Phase, call::labels_of};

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

fn cached_version(call: &Call<'_>, name: &str, version: Digest) -> Option<Arc<Sidecar>> {
    let index = call.replica.index.read();
    index
        .rules()
        .sidecars()
        .get(name)?
        .version(version)
        .cloned()
}

/// This version of the sidecar and the namespace's labels, if the index has both.
fn cached(
    call: &Call<'_>,
    name: &str,
    version: Digest,
    namespace: &str,
) -> Option<(Arc<Sidecar>, Labels)> {
    let sidecar = cached_version(call, name, version)?;
    let index = call.replica.index.read();
    let namespace = index.rules().namespace(namespace)?;
    Some((sidecar, namespace.labels.clone()))
}

/// This version of the sidecar, or else the one that is in force now.
async fn at_version(
    call: &Call<'_>,
    (name, version): (&str, &str),
) -> Result<Option<Arc<Sidecar>>, Verdict> {
    let version = version.parse().unwrap_or_default();
    if let Some(sidecar) = cached_version(call, name, version) {
        return Ok(Some(sidecar));
    }
    let rule = current(call, name).await?;
    Ok(rule.and_then(|rule| rule.in_force().cloned()))
}

/// Starts on a pod that is to be injected. Few rules leave their amounts open, so limit ranges are read and not watched.
///
/// A pod is not refused for want of them: the API server holds it to them in any case, and a rollback takes away the
/// right to read them before it stops this replica.
async fn draft_for(call: &Call<'_>, sidecar: &Sidecar, namespace: &str, pod: &Value) -> Draft {
    let mut draft = Draft::new(pod.clone());
    if sidecar.needs_default_resources(pod) {
        let kind = ApiResource::erase::<LimitRange>(&());
        match call.rules(&kind, namespace).await {
            Ok(ranges) => draft.default_resources = DefaultResources::of(ranges.objects()),
            Err(failure) => draft.warnings.extend(failure.refusal),
        }
    }
    draft
}

/// The caches serve if they hold the version that the API server selected the pod by, and have no objection to it.
pub(super) async fn admit(
    call: &Call<'_>,
    (name, version): (&str, &str),
    namespace: &str,
    draft: Draft,
    phase: Phase,
) -> Result<Verdict, Verdict> {
    let judge = async |sidecar: &Sidecar, labels: &Labels| {
        let mut draft = draft_for(call, sidecar, namespace, draft.pod()).await;
        match (sidecar.admit(&mut draft, labels), phase) {
            (Err(refusal), _) => Verdict::refuse(refusal),
            (Ok(()), Phase::Mutate) => Verdict::mutate(draft),
            (Ok(()), Phase::Validate) => Verdict::verify(&draft, &format!("Sidecar {name}")),
        }
    };
    let version = version.parse().unwrap_or_default();
    if let Some((sidecar, labels)) = cached(call, name, version, namespace) {
        let verdict = judge(&sidecar, &labels).await;
        if verdict.refusal.is_none() {
            return Ok(verdict);
        }
    }
    let (rule, labels) = tokio::try_join!(current(call, name), call.labels(namespace))?;
    let in_force = rule.as_ref().and_then(SidecarRule::in_force);
    match in_force {
        Some(sidecar) if sidecar.version == version || sidecar.selects_namespace(&labels) => {
            Ok(judge(sidecar, &labels).await)
        }
        _ => Ok(Verdict::default()),
    }
}

/// A new pod that claims to be injected already, before any rule has seen it.
pub(super) async fn distrust(
    call: &Call<'_>,
    rule: (&str, &str),
    mut draft: Draft,
) -> Result<Verdict, Verdict> {
    if let Some(sidecar) = at_version(call, rule).await?
        && sidecar.is_enforced()
    {
        sidecar::distrust(&mut draft)?;
    }
    Ok(Verdict::mutate(draft))
}

pub(super) async fn pod_edit(
    call: &Call<'_>,
    rule: (&str, &str),
    request: &Request,
    pod: &Value,
) -> Result<Verdict, Verdict> {
    if let Some(sidecar) = at_version(call, rule).await? {
        sidecar.check_pod_edit(&request.old_object, pod)?;
    }
    Ok(Verdict::default())
}

pub(super) async fn namespace_edit(
    call: &Call<'_>,
    rule: (&str, &str),
    request: &Request,
    namespace: &Value,
) -> Result<Verdict, Verdict> {
    if let Some(sidecar) = at_version(call, rule).await? {
        sidecar.check_namespace_edit(&labels_of(&request.old_object), &labels_of(namespace))?;
    }
    Ok(Verdict::default())
}

pub(super) async fn prove(
    call: &Call<'_>,
    name: &str,
    draft: &mut Draft,
) -> Result<Option<Digest>, Verdict> {
    let Some(Ok(sidecar)) = current(call, name).await?.map(|found| found.rule.spec) else {
        return Ok(None);
    };
    let namespace = &call.replica.options.settings.namespace;
    *draft = draft_for(call, &sidecar, namespace, draft.pod()).await;
    sidecar.force(draft)?;
    Ok(Some(sidecar.version))
}
