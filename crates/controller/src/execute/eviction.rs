//! Evicting a pod that is missed or outdated, once it is known that a better one would take its place.

use berth_index::{Identity, Source, clip, pods::Pod};
use berth_mutate::{items, replacement, text};
use berth_reconcile::{
    Method, Outcome, Request,
    pod::{job, still_missed},
};
use berth_runtime::RequestError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::writer::Writer;
use crate::canary::dry_run;

pub(super) async fn evict(writer: &Writer, target: &Identity) -> Outcome {
    match try_to_evict(writer, target).await {
        Ok(()) => Outcome::Done,
        Err(outcome) => outcome,
    }
}

async fn try_to_evict(writer: &Writer, target: &Identity) -> Result<(), Outcome> {
    let path = Source::Pods.path_of(&target.key);
    let pod = read(writer, &path, "it cannot be read").await?;
    check_job(writer, target.namespace(), &pod).await?;
    check_replacement(writer, target.namespace(), &pod).await?;
    let eviction = Request {
        method: Method::Create,
        path: format!("{path}/eviction"),
        body: json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": target.name()},
            "deleteOptions": {"preconditions": {"uid": target.uid}},
        }),
    };
    let sent = writer
        .send_with(&writer.replica.plain_client, &eviction)
        .await;
    sent.map_err(|error| failed("the eviction was refused", &error))
}

/// Fails if the pod has a Job that could not bear its loss.
async fn check_job(writer: &Writer, namespace: &str, pod: &Value) -> Result<(), Outcome> {
    let mut owners = items(&pod["metadata"]["ownerReferences"]).iter();
    let Some(owner) = owners.find(|owner| owner["controller"] == true && owner["kind"] == "Job")
    else {
        return Ok(());
    };
    // Whoever creates a pod chooses the text of its owner's name.
    let name = text(&owner["name"]);
    if !berth_api::is_subdomain(name) {
        return Err(Outcome::Refused("its Job does not exist".into()));
    }
    let path = format!("/apis/batch/v1/namespaces/{namespace}/jobs/{name}");
    match job::at_risk(&read(writer, &path, "its Job cannot be read").await?) {
        Some(risk) => Err(Outcome::Refused(format!("{risk}. Create the Job again."))),
        None => Ok(()),
    }
}

/// Fails unless a copy of the pod would be admitted, could be scheduled, and would lack nothing.
async fn check_replacement(writer: &Writer, namespace: &str, pod: &Value) -> Result<(), Outcome> {
    let replica = &writer.replica;
    let admitted = match dry_run(&replica.client, namespace, &replacement(pod)).await {
        Ok(admitted) => admitted,
        // Quota is checked after every webhook, and the eviction frees what the replacement needs.
        Err(error) if is_over_quota(&error) => return Ok(()),
        Err(error) => return Err(failed("a replacement would be refused", &error)),
    };
    // The controller may use every SCC. Whoever creates the real replacement may not.
    if berth_mutate::canary::is_admitted_on_its_creators_rights(&admitted) {
        return Err(Outcome::Refused(
            "a replacement would need an SCC that its service account may not use".into(),
        ));
    }
    let json = admitted.to_string();
    let Ok(admitted) = berth_api::pod::Pod::deserialize(&admitted) else {
        return Err(Outcome::Failed);
    };
    if admitted.spec.is_gated() && !is_gated(pod) {
        return Err(Outcome::Refused(
            "a replacement would wait for its profile".into(),
        ));
    }
    match still_missed(
        &replica.index.read(),
        &Pod::read_with_details(&admitted, &json),
    ) {
        Some(what) => Err(Outcome::Refused(format!(
            "a replacement would lack {what} too"
        ))),
        None => Ok(()),
    }
}

fn is_gated(pod: &Value) -> bool {
    let mut gates = items(&pod["spec"]["schedulingGates"]).iter();
    gates.any(|gate| gate["name"] == berth_api::names::GATE)
}

fn is_over_quota(error: &RequestError) -> bool {
    let status = error.status();
    status.is_some_and(|status| status.message.contains("exceeded quota"))
}

async fn read(writer: &Writer, path: &str, step: &str) -> Result<Value, Outcome> {
    match writer.read(path).await {
        Ok(Some(object)) => Ok(object),
        Ok(None) => Err(Outcome::Stale),
        Err(error) => Err(failed(step, &error)),
    }
}

fn failed(step: &str, error: &RequestError) -> Outcome {
    match error.status() {
        _ if error.is_stale() => Outcome::Stale,
        Some(status) if status.code < 500 => {
            Outcome::Refused(format!("{step}: {}", clip(&status.message, 400)))
        }
        // A webhook that is still starting is no verdict on the pod.
        _ => Outcome::Failed,
    }
}
