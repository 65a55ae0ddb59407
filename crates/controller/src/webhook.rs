//! The admission server. It reads from the API server and never writes.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Context;
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State as Shared},
    http::StatusCode,
    routing::{MethodRouter, post},
};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use berth_admission::{
    Request, Verdict, node,
    pod::{self, Assessment},
};
use berth_api::pod::Pod;
use berth_plan::Check;
use berth_runtime::{ops, within};
use jiff::Timestamp;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use crate::{checks::Findings, state::State, watches};

/// The API server takes objects of up to 3 MiB, and the review wraps one.
const MAX_BODY: usize = 4 << 20;
/// How long the validating webhook lets a profile catch up before it refuses the pod.
const SECOND_THOUGHTS: Duration = Duration::from_secs(3);

pub(crate) async fn serve(state: Arc<State>) -> anyhow::Result<()> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut tls = builder.with_no_client_auth().with_cert_resolver(state.serving.clone());
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let acceptor = RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls))).acceptor(NoDelayAcceptor::new());
    let port = state.options.webhook_port;
    let listener =
        ops::listen(port).with_context(|| format!("cannot listen on port {port}; choose another webhook port"))?;
    let router = Router::new()
        .route("/pods/mutate", route(Webhook::Gate))
        .route("/pods/validate", route(Webhook::Verify))
        .route("/nodes/mutate", route(Webhook::Taint))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(state);
    Ok(axum_server::from_tcp(listener)?.acceptor(acceptor).serve(router.into_make_service()).await?)
}

#[derive(Clone, Copy)]
enum Webhook {
    Gate,
    Verify,
    Taint,
}

fn route(webhook: Webhook) -> MethodRouter<Arc<State>> {
    post(move |Shared(state): Shared<Arc<State>>, body: Bytes| async move {
        let started = Instant::now();
        if !state.synced.load(Ordering::Relaxed) {
            return Err((StatusCode::SERVICE_UNAVAILABLE, "the caches are not filled yet".to_owned()));
        }
        let request = Request::parse(&body)
            .map_err(|error| (StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}")))?;
        let (name, verdict) = match webhook {
            Webhook::Gate => ("gate", gate(&state, &request).await),
            Webhook::Verify => ("verify", verify(&state, &request).await),
            Webhook::Taint => ("taint", Ok(taint(&state, &request).await)),
        };
        let verdict = verdict.unwrap_or_else(|refusal| refusal);
        let result = match &verdict {
            Verdict { refusal: Some(_), .. } => "refused",
            Verdict { patch, .. } if patch.is_empty() => "passed",
            _ => "patched",
        };
        state.metrics.admitted(name, result, started.elapsed());
        Ok(Json(request.answer(&verdict)))
    })
}

/// Judges a pod by the caches. Letting it through needs the API server's word that they hold the latest edits.
async fn assess(state: &State, pod: &Pod) -> Assessment {
    let mut assessment = pod::assess(pod, &state.world.read());
    if assessment.wait.is_none() {
        let check = Check::Standing(std::mem::take(&mut assessment.rests_on));
        assessment.wait = match Findings::gather(&state.client, [&check]).await {
            Ok(findings) if findings.confirm(&check) => None,
            Ok(_) => Some("Its profile has just been edited or deleted.".into()),
            Err(error) => Some(format!("Its profile cannot be read: {error}.")),
        };
    }
    assessment
}

async fn gate(state: &State, request: &Request) -> Result<Verdict, Verdict> {
    let pod = pod::read(&request.object)?;
    Ok(assess(state, &pod).await.gate(&request.object, &pod))
}

/// A profile that is edited between the two webhooks is on the nodes a moment later, so that is no reason to refuse.
async fn verify(state: &State, request: &Request) -> Result<Verdict, Verdict> {
    let pod = pod::read(&request.object)?;
    let deadline = Instant::now() + SECOND_THOUGHTS;
    loop {
        let verdict = assess(state, &pod).await.verify(&pod);
        if verdict.refusal.is_none() || Instant::now() >= deadline {
            return Ok(verdict);
        }
        sleep(Duration::from_millis(50)).await;
    }
}

async fn taint(state: &State, request: &Request) -> Verdict {
    let none_cached = {
        let world = state.world.read();
        world.catalog.entries().len() == 0 && world.published.is_empty()
    };
    // The first profile may be newer than the cache. In doubt the node is closed, since the leader opens it at once.
    if none_cached {
        let profiles = watches::profiles(&state.client);
        let first = within(Duration::from_secs(1), profiles.list_metadata(&ListParams::default().limit(1))).await;
        if first.is_ok_and(|list| list.items.is_empty()) {
            return Verdict::default();
        }
    }
    node::close(&request.object, &state.world.read(), Timestamp::now())
}
