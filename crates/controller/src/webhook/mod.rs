//! The admission server. It reads from the API server and never writes.

mod bindings;
mod call;
mod context;
mod devices;
mod hold;
mod policies;
mod recordings;
mod sidecars;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State as Shared},
    http::{HeaderValue, StatusCode, Uri, header::CONNECTION},
    middleware::map_response_with_state,
    response::Response,
    routing::post,
};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use berth_admission::{Request, Verdict, profile};
use berth_mutate::{Draft, canary, windows};
use berth_runtime::ops;
use serde_json::Value;
use tokio::time::Instant;

use self::call::{Call, Reads};
use crate::replica::Replica;

/// The API server takes objects of up to 3 MiB, and the review of an update wraps two.
const MAX_BODY: usize = 7 << 20;

/// Serves until `handle` ends it.
pub(crate) async fn serve(replica: Arc<Replica>, handle: Handle<SocketAddr>) -> anyhow::Result<()> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?;
    let mut tls = builder
        .with_no_client_auth()
        .with_cert_resolver(replica.serving.clone());
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let acceptor = RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls)))
        .acceptor(NoDelayAcceptor::new());
    let port = replica.options.webhook_port;
    let listener = ops::listen(port)
        .with_context(|| format!("cannot listen on port {port}; choose another webhook port"))?;
    let router = Router::new()
        .route("/{*webhook}", post(review))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(map_response_with_state(replica.clone(), send_away))
        .with_state((replica, Arc::default()));
    Ok(axum_server::from_tcp(listener)?
        .acceptor(acceptor)
        .handle(handle)
        .serve(router.into_make_service())
        .await?)
}

/// The API server speaks HTTP/1.1 to a Service, and goes on using a connection after its replica has left the Service.
/// Closing that would race with the next call, which is not repeated, so a replica that stops asks the caller to.
async fn send_away(Shared(replica): Shared<Arc<Replica>>, mut response: Response) -> Response {
    if *replica.stopping.borrow() {
        response
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Which of a rule's two webhooks is asking.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Mutate,
    Validate,
}

async fn review(
    Shared((replica, reads)): Shared<(Arc<Replica>, Arc<Reads>)>,
    uri: Uri,
    body: Bytes,
) -> Result<Json<Value>, (StatusCode, String)> {
    let started = Instant::now();
    let call = Call::new(&replica, &reads, uri.query());
    if !replica.is_synced() {
        return Err((
            StatusCode::SERVICE_UNAVAILABLE,
            "the caches are not filled yet".into(),
        ));
    }
    let mut request = Request::parse(&body).map_err(|error| {
        (
            StatusCode::BAD_REQUEST,
            format!("not an AdmissionReview: {error}"),
        )
    })?;
    note_windows_node(&replica, &mut request);
    let draft = Draft::new(request.object.take());
    let Some((name, verdict)) = route(&call, uri.path(), &request, draft).await else {
        return Err((StatusCode::NOT_FOUND, "no such webhook".into()));
    };
    let verdict = verdict.unwrap_or_else(|refusal| refusal);
    let result = match &verdict {
        Verdict {
            refusal: Some(_), ..
        } => "refused",
        Verdict { patch, .. } if patch.is_empty() => "passed",
        _ => "patched",
    };
    replica.metrics.admitted(name, result, started.elapsed());
    Ok(Json(request.answer(&verdict)))
}

/// A pod that has its node is a Windows pod if that is a Windows node, whatever its selector says.
fn note_windows_node(replica: &Replica, request: &mut Request) {
    let node = request.object["spec"]["nodeName"].as_str();
    if node.is_some_and(|node| replica.index.read().nodes().is_windows(node)) {
        windows::declare(&mut request.object);
        windows::declare(&mut request.old_object);
    }
}

/// Asks the webhook with this path, if there is one. Gives its name for the metrics, and its answer.
async fn route(
    call: &Call<'_>,
    path: &str,
    request: &Request,
    draft: Draft,
) -> Option<(&'static str, Result<Verdict, Verdict>)> {
    let namespace = request.namespace.as_str();
    let steps: Vec<&str> = path.split('/').skip(1).collect();
    let phase = if steps.get(1) == Some(&"validate") {
        Phase::Validate
    } else {
        Phase::Mutate
    };
    Some(match steps.as_slice() {
        ["nodes", "mutate"] => ("taint", Ok(hold::taint(call.replica, draft.pod()).await)),
        ["pods", "mutate"] => ("gate", hold::gate(call, draft).await),
        ["pods", "validate"] => ("verify", hold::verify(call, draft.pod()).await),
        ["bindings", "mutate"] => (
            "binding",
            bindings::mutate(call, request, draft.pod()).await,
        ),
        ["bindings", "validate"] => (
            "verify-binding",
            bindings::validate(call, request, draft.pod()).await,
        ),
        ["ephemeral", "mutate" | "validate"] => (
            "ephemeral",
            bindings::ephemeral(call, request, draft.pod(), phase).await,
        ),
        ["sidecars", "mutate" | "validate", rule, version] => (
            if phase == Phase::Mutate {
                "sidecar"
            } else {
                "verify-sidecar"
            },
            sidecars::admit(call, (rule, version), namespace, draft, phase).await,
        ),
        ["sidecars", "copies", rule, version] => (
            "sidecar-copy",
            sidecars::distrust(call, (rule, version), draft).await,
        ),
        ["sidecars", "pod-edit", rule, version] => (
            "pod-edit",
            sidecars::pod_edit(call, (rule, version), request, draft.pod()).await,
        ),
        ["sidecars", "namespace-edit", rule, version] => (
            "namespace-edit",
            sidecars::namespace_edit(call, (rule, version), request, draft.pod()).await,
        ),
        ["devices", "mutate" | "validate"] => (
            "devices",
            devices::admit(call, namespace, draft, phase).await,
        ),
        ["recordings", "mutate" | "validate"] => (
            "recording",
            recordings::admit(call, namespace, draft, phase).await,
        ),
        ["policies", "mutate" | "validate", revision] => (
            if phase == Phase::Mutate {
                "policy"
            } else {
                "verify-policy"
            },
            policies::admit(call, revision, request, draft.pod(), phase).await,
        ),
        ["policies", "pod-images" | "pod-labels", revision] => (
            "pod-edit",
            policies::pod_edit(call, revision, request, draft.pod()).await,
        ),
        ["policies", "namespace-labels", revision] => (
            "namespace-edit",
            policies::namespace_edit(call, revision, request, draft.pod()).await,
        ),
        ["profiles", "validate"] => (
            "quota",
            Ok(profile::check_quota(
                draft.pod(),
                &call.replica.index.read(),
            )),
        ),
        ["canary", revision] => ("canary", prove(call, revision, draft).await),
        _ => return None,
    })
}

/// Applies the rule that a canary pod asks for, and says in the pod which version that was.
async fn prove(call: &Call<'_>, revision: &str, mut draft: Draft) -> Result<Verdict, Verdict> {
    let (kind, rule) = canary::request(draft.pod());
    let (kind, rule) = (kind.to_owned(), rule.to_owned());
    let proof = if kind == canary::POLICY {
        // The answer is that of the entry, so it shows which entries the API server has loaded.
        call.policies_at(revision).await?;
        Some(revision.into())
    } else if kind == canary::SIDECAR {
        sidecars::prove(call, &rule, &mut draft)
            .await?
            .map(|version| format!("{revision} {version}"))
    } else if rule.is_empty() {
        let settings = &call.replica.options.settings;
        let features = [
            ("bindings", true),
            ("gate", settings.gate),
            ("sgx", settings.devices.sgx),
            ("fpga", settings.devices.fpga),
        ];
        Some(
            features
                .into_iter()
                .filter_map(|(name, on)| on.then_some(name))
                .collect::<Vec<_>>()
                .join(" "),
        )
    } else {
        bindings::prove(call, &rule, &mut draft)
            .await?
            .map(|version| version.to_string())
    };
    canary::answer(&mut draft, &proof.unwrap_or_default());
    Ok(Verdict::mutate(draft))
}
