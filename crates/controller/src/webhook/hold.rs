//! The gate and the taint.

use std::time::Duration;

use berth_admission::{
    Verdict, node,
    pod::{self, Assessment},
};
use berth_api::{Kind, pod::Pod};
use berth_mutate::Draft;
use berth_runtime::within;
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Call;
use crate::{state::State, watches};

/// How long the validating webhook lets a profile catch up before it refuses the pod.
const SECOND_THOUGHTS: Duration = Duration::from_secs(3);

/// Judges a pod by the caches. Letting it through needs the API server's word that they hold the latest edits.
async fn assess(call: &Call<'_>, pod: &Pod) -> Assessment {
    let mut assessment = pod::assess(pod, &call.state.world.read());
    if assessment.wait.is_none() && !pod.spec.is_gated() {
        let edits = std::mem::take(&mut assessment.rests_on);
        assessment.wait = match call.are_standing(edits).await {
            Ok(true) => None,
            Ok(false) => Some("Its profile has just been edited or deleted.".into()),
            Err(error) => Some(format!("Its profile cannot be read: {error}.")),
        };
    }
    assessment
}

pub(super) async fn gate(call: &Call<'_>, mut draft: Draft) -> Result<Verdict, Verdict> {
    let pod = pod::read(draft.pod())?;
    assess(call, &pod).await.gate(&mut draft, &pod);
    Ok(Verdict::mutate(draft))
}

/// A profile that is edited between the two webhooks is on the nodes a moment later, so that is no reason to refuse.
pub(super) async fn verify(call: &Call<'_>, object: &Value) -> Result<Verdict, Verdict> {
    let pod = pod::read(object)?;
    let deadline = call.deadline.min(Instant::now() + SECOND_THOUGHTS);
    loop {
        let verdict = assess(call, &pod).await.verify(&pod);
        if verdict.refusal.is_none() || Instant::now() >= deadline {
            return Ok(verdict);
        }
        sleep(Duration::from_millis(50)).await;
    }
}

pub(super) async fn taint(state: &State, object: &Value) -> Verdict {
    let none_cached = {
        let world = state.world.read();
        world.catalog.entries().len() == 0 && world.published.is_empty()
    };
    // The first profile may be newer than the cache. In doubt the node is closed, since the leader opens it at once.
    let profiles = !none_cached || {
        let kinds = Kind::ALL
            .into_iter()
            .filter(|kind| state.options.policy.is_on(kind.module()));
        let is_empty = async |kind| {
            let (api, one) = (
                watches::profiles(&state.client, kind),
                ListParams::default().limit(1),
            );
            within(Duration::from_secs(1), api.list_metadata(&one))
                .await
                .is_ok_and(|list| list.items.is_empty())
        };
        futures::future::join_all(kinds.map(is_empty))
            .await
            .contains(&false)
    };
    node::close(object, &state.world.read(), profiles, Timestamp::now())
}
