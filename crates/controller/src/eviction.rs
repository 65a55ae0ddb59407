//! Evicting a missed pod, once it is known that a better one would take its place.

use std::time::Duration;

use berth_mutate::{canary::replacement, items, text};
use berth_plan::{Outcome, facts::Identity, repair, rules::facts::Workload};
use berth_runtime::{RequestError, within};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::api::{DeleteParams, EvictParams, Preconditions};
use serde_json::json;

use crate::{canary::dry_run, events::clip, state::State, watches::untyped};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn evict(state: &State, target: &Identity) -> Outcome {
    let failed = |step: &str, error: RequestError| match error.status() {
        _ if error.is_stale() => Outcome::Stale,
        Some(status) if status.code < 500 => {
            Outcome::Refused(format!("{step}: {}", clip(&status.message, 400)))
        }
        // A webhook that is still starting is no verdict on the pod.
        _ => Outcome::Failed,
    };
    let (namespace, name) = target.split();
    let attempt = async {
        let pod = within(TIMEOUT, untyped::<Pod>(&state.client, namespace).get(name)).await;
        let pod = json!(pod.map_err(|error| failed("it cannot be read", error))?);
        let owners = items(&pod["metadata"]["ownerReferences"]);
        if let Some(owner) = owners
            .iter()
            .find(|owner| owner["controller"] == true && owner["kind"] == "Job")
        {
            let job = within(
                TIMEOUT,
                untyped::<Job>(&state.client, namespace).get(text(&owner["name"])),
            )
            .await;
            if let Some(risk) = repair::job::at_risk(
                &job.map_err(|error| failed("its Job cannot be read", error))?
                    .data,
            ) {
                return Err(Outcome::Refused(format!("{risk}. Create the Job again.")));
            }
        }
        match dry_run(
            &state.client,
            namespace.unwrap_or_default(),
            &replacement(&pod),
        )
        .await
        {
            Ok(admitted) => {
                let admitted = serde_json::from_value(admitted)
                    .ok()
                    .as_ref()
                    .and_then(Workload::read)
                    .ok_or(Outcome::Failed)?;
                if let Some(what) = repair::still_missed(&state.world.read(), &admitted) {
                    return Err(Outcome::Refused(format!(
                        "a replacement would lack {what} too"
                    )));
                }
            }
            // Quota is checked after every webhook, and the eviction frees what the replacement needs.
            Err(error)
                if error
                    .status()
                    .is_some_and(|status| status.message.contains("exceeded quota")) => {}
            Err(error) => return Err(failed("a replacement would be refused", error)),
        }
        let preconditions = Preconditions {
            uid: Some(target.uid.clone()),
            resource_version: None,
        };
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(preconditions)),
            ..EvictParams::default()
        };
        let pods =
            kube::Api::<Pod>::namespaced(state.plain_client.clone(), namespace.unwrap_or_default());
        within(TIMEOUT, pods.evict(name, &params))
            .await
            .map_err(|error| failed("the eviction was refused", error))
    };
    attempt
        .await
        .map_or_else(|outcome| outcome, |_| Outcome::Done)
}
