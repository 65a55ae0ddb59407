//! The leader's loop: plan, confirm, write, and plan again.

use std::{convert::Infallible, time::Duration};

use berth_plan::{Effect, Lane, Outcome, Write};
use berth_runtime::{RequestError, within};
use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use crate::{canary, checks::Findings, events, eviction, state::State, writes};

/// The most effects that are carried out on one plan, which keeps plans fresh and lets urgent work overtake.
const BATCH: usize = 128;
/// The most requests that one lane has under way.
const CONCURRENCY: usize = 16;
/// No longer than the time between one leader's last write and the next one's first.
const WRITE_TIMEOUT: Duration =
    berth_plan::lease::DURATION.saturating_sub(berth_plan::lease::TENURE);
const MIN_PAUSE: Duration = Duration::from_millis(5);

pub(crate) async fn run(state: &State) -> Infallible {
    futures::future::select_all(Lane::ALL.map(|lane| Box::pin(run_lane(state, lane))))
        .await
        .0
}

async fn run_lane(state: &State, lane: Lane) -> Infallible {
    let mut changes = state.current.subscribe();
    loop {
        // Nothing is decided on a view with a broken watch in it.
        let _ = changes.wait_for(|current| *current).await;
        let started = Instant::now();
        let mut plan = berth_plan::plan(
            lane,
            &state.world.read(),
            &mut state.memory.lock(),
            Timestamp::now(),
        );
        let cost = started.elapsed();
        state.metrics.planned(lane, cost);
        if plan.effects.is_empty() {
            let until_wake = plan.wake.map(|wake| {
                Timestamp::now()
                    .duration_until(wake)
                    .try_into()
                    .unwrap_or_default()
            });
            let _ = timeout(until_wake.unwrap_or(Duration::MAX), changes.changed()).await;
        } else {
            // A list of all pods is dear, so every removal that is due shares one.
            plan.effects.truncate(if lane == Lane::Deletion {
                usize::MAX
            } else {
                BATCH
            });
            execute(state, &plan.effects).await;
        }
        // The larger the cluster, the more changes are folded into one plan. All lanes together take under
        // a quarter of a core.
        sleep((cost * 25).saturating_sub(started.elapsed()).max(MIN_PAUSE)).await;
    }
}

async fn execute(state: &State, effects: &[Effect]) {
    let findings =
        Findings::gather(&state.client, effects.iter().map(|effect| &effect.check)).await;
    if let Err(error) = &findings {
        tracing::warn!(%error, "cannot confirm a plan");
    }
    let findings = findings.as_ref();
    let carry_out = async |effect: &Effect| {
        let outcome = match findings.map(|findings| findings.confirm(&effect.check)) {
            Ok(true) => apply(state, effect).await,
            Ok(false) => Outcome::Stale,
            Err(_) => Outcome::Failed,
        };
        state.metrics.wrote(effect.subject(), &outcome);
        let went_wrong = matches!(outcome, Outcome::Refused(_) | Outcome::Failed);
        state
            .memory
            .lock()
            .record(effect, outcome, Timestamp::now());
        if went_wrong {
            // Another lane may have to put this in a status.
            state.current.send_modify(|_| {});
        }
    };
    futures::stream::iter(effects)
        .for_each_concurrent(CONCURRENCY, carry_out)
        .await;
}

async fn apply(state: &State, effect: &Effect) -> Outcome {
    let (write, object) = (effect.subject(), &effect.target.key);
    let post = || {
        within(
            WRITE_TIMEOUT,
            events::post(&state.client, &state.options.identity, effect),
        )
    };
    let result = match &effect.write {
        Write::Tell | Write::Report => post().await,
        Write::Evict { .. } => match eviction::evict(state, &effect.target).await {
            Outcome::Done => Ok(()),
            outcome => return outcome,
        },
        Write::Prove(canary) => {
            return canary::prove(&state.client, &state.options.settings.namespace, canary).await;
        }
        Write::Webhooks { mutating, entries } => {
            let (mut entries, bundle) = (entries.clone(), state.serving.bundle());
            for entry in &mut entries {
                entry["clientConfig"]["caBundle"] = bundle.as_str().into();
            }
            let write = Write::Webhooks {
                mutating: *mutating,
                entries,
            };
            within(
                WRITE_TIMEOUT,
                writes::apply(&state.client, &effect.target, &write),
            )
            .await
        }
        change => {
            within(
                WRITE_TIMEOUT,
                writes::apply(&state.client, &effect.target, change),
            )
            .await
        }
    };
    if let Err(error) = result {
        let outcome = classify(&error);
        if outcome != Outcome::Stale {
            tracing::warn!(?write, object, %error, "write failed");
        }
        return outcome;
    }
    tracing::info!(
        ?write,
        object,
        event = effect.notices.first().map(|notice| &notice.message),
        "wrote"
    );
    // The change is made, so a lost Event is not worth making it again.
    if !matches!(effect.write, Write::Tell | Write::Report)
        && let Err(error) = post().await
    {
        tracing::warn!(object, %error, "cannot post an Event");
    }
    Outcome::Done
}

fn classify(error: &RequestError) -> Outcome {
    match error.status() {
        _ if error.is_stale() => Outcome::Stale,
        Some(status) if matches!(status.code, 400 | 403 | 413 | 422) => {
            Outcome::Refused(events::clip(&status.message, 400).into())
        }
        _ => Outcome::Failed,
    }
}
