//! Creating pods as a dry run, to see what admission makes of them.

use std::time::Duration;

use berth_index::clip;
use berth_reconcile::{Canary, Outcome};
use berth_runtime::{RequestError, within};
use kube::{Client, api::PostParams, core::Request};
use serde_json::Value;
use tokio::time::sleep;

/// The API server loads a changed webhook configuration a moment after it has stored it.
const TRIES: u32 = 8;

/// The pod as it would be stored.
pub async fn dry_run(client: &Client, namespace: &str, pod: &Value) -> Result<Value, RequestError> {
    let params = PostParams {
        dry_run: true,
        field_manager: None,
    };
    let request = Request::new(format!("/api/v1/namespaces/{namespace}/pods"))
        .create(&params, pod.to_string().into());
    within(
        Duration::from_secs(15),
        client.request(request.map_err(kube::Error::BuildRequest)?),
    )
    .await
}

/// The API server's own words, if it gave any.
fn refusal(error: &RequestError) -> Outcome {
    error.status().map_or(Outcome::Failed, |status| {
        Outcome::Refused(clip(&status.message, 600).into())
    })
}

fn is_proved(canary: &Canary, admitted: &Value) -> bool {
    let proof = berth_mutate::canary::proof(admitted);
    match &canary.proof {
        Some(expected) => proof == expected,
        None => !proof.is_empty(),
    }
}

pub(crate) async fn prove(client: &Client, namespace: &str, canary: &Canary) -> Outcome {
    for attempt in 1..=TRIES {
        match dry_run(client, namespace, &canary.pod).await {
            Ok(pod) if is_proved(canary, &pod) => return Outcome::Done,
            Ok(_) => sleep(Duration::from_millis(20) * attempt).await,
            Err(error) => return refusal(&error),
        }
    }
    let lack = match canary.proof {
        Some(_) => "it came back without this version of the rule",
        None => "it came back unchanged",
    };
    Outcome::Refused(lack.into())
}
