//! The leader's part in recording: it carries out [`berth_plan::recording`].

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use berth_api::{
    recording::{Trace, TraceStatus},
    spo,
};
use berth_plan::{
    Notice,
    facts::Identity,
    recording::{self, Step},
};
use berth_profile::import::resource;
use berth_runtime::{RequestError, within};
use futures::StreamExt;
use jiff::Timestamp;
use kube::{Api, Client, api::DynamicObject};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{events, state::State, watches, writes};

const TICK: Duration = Duration::from_secs(1);
/// How long after its pod a trace waits for the agent's last word.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) fn api(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
    watches::dynamic(client, namespace, &spo::resource(spo::RECORDING))
}

pub(crate) async fn run(state: &State) -> Infallible {
    if !state.options.settings.recording {
        return std::future::pending().await;
    }
    let mut over_since: BTreeMap<String, Instant> = BTreeMap::new();
    loop {
        sleep(TICK).await;
        if !*state.current.borrow() {
            continue;
        }
        let steps = {
            let world = state.world.read();
            let over = world
                .traces
                .iter()
                .filter(|(_, trace)| recording::is_over(&world, trace));
            over_since = over
                .map(|(name, _)| {
                    (
                        name.clone(),
                        over_since.get(name).copied().unwrap_or_else(Instant::now),
                    )
                })
                .collect();
            recording::plan(
                &world,
                |name| {
                    over_since
                        .get(name)
                        .is_some_and(|since| since.elapsed() > GRACE)
                },
                Timestamp::now(),
            )
        };
        let mut outcomes = futures::stream::iter(steps)
            .then(|step| within(Duration::from_secs(15), take(state, step)))
            .boxed();
        while let Some(outcome) = outcomes.next().await {
            if let Some(error) = outcome.err().filter(|error| !error.is_stale()) {
                tracing::warn!(%error, "cannot write for a recording");
            }
        }
    }
}

async fn take(state: &State, step: Step) -> kube::Result<()> {
    let client = &state.client;
    let traces = watches::untyped::<Trace>(client, None);
    match step {
        Step::Open(method) => {
            let profile = resource(method.kind(), method.profile(), &method.spec());
            writes::store(&watches::profiles(client, method.kind()), profile).await
        }
        Step::Close(method, id) => watches::profiles(client, method.kind())
            .delete(method.profile(), &writes::seen(&id))
            .await
            .map(drop),
        Step::Status(id, status) => {
            writes::set_status(api(client, id.split().0), id.split().1, &id, &status).await
        }
        Step::Adopt(id, status) => writes::set_status(traces, &id.key, &id, &status).await,
        Step::Discard(id) => traces.delete(&id.key, &writes::seen(&id)).await.map(drop),
        Step::Finish(trace) => finish(state, traces, &trace).await,
    }
}

/// The profile is written first. Doing that twice changes nothing, so a crash in between loses nothing.
async fn finish(state: &State, traces: Api<DynamicObject>, trace: &Trace) -> kube::Result<()> {
    let ((module, name), id) = (
        recording::destination(trace),
        Identity::from(&trace.metadata),
    );
    let (profiles, status) = (
        watches::profiles(&state.client, module.kinds()[0]),
        trace.status.clone().unwrap_or_default(),
    );
    let about = Identity {
        key: format!("{}/{}", trace.spec.namespace, trace.spec.recording),
        uid: status.recording_uid.clone(),
        ..Identity::default()
    };
    let tell = async |notice: Notice| {
        tracing::info!(recording = about.key, event = notice.message, "recorded");
        events::on(
            &state.client,
            &state.options.identity,
            spo::resource(spo::RECORDING),
            &about,
            &[notice],
        )
        .await
        .ok();
    };
    let problem = match recording::fold(
        trace,
        profiles.get_opt(&name).await?.map(|profile| json!(profile)),
    ) {
        Ok((profile, notice)) => {
            let stored = match profile {
                Some(profile) => writes::store(&profiles, profile)
                    .await
                    .map_err(RequestError::from),
                None => Ok(()),
            };
            match stored {
                Ok(()) => {
                    traces.delete(&id.key, &writes::seen(&id)).await?;
                    futures::future::OptionFuture::from(notice.map(tell)).await;
                    return Ok(());
                }
                Err(RequestError::Failed(error)) if !matches!(&error, kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422)) =>
                {
                    return Err(error);
                }
                Err(error) => format!("The API server refuses the profile {name}: {error}"),
            }
        }
        Err(problem) => problem,
    };
    if status.problem.as_ref() != Some(&problem) {
        writes::set_status(
            traces,
            &id.key,
            &id,
            &TraceStatus {
                problem: Some(problem.clone()),
                ..status
            },
        )
        .await?;
        tell(Notice {
            warning: true,
            reason: "CannotCreateProfile",
            message: problem,
        })
        .await;
    } else if !recording::is_awaited(&state.world.read(), trace) {
        traces.delete(&id.key, &writes::seen(&id)).await?;
    }
    Ok(())
}
