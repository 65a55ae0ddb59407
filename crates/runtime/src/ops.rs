//! `/healthz`, `/readyz` and `/metrics`, over plain HTTP.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    sync::Arc,
};

use anyhow::Context;
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus_client::registry::Registry;

/// Listens on every address, of both families where the machine has IPv6.
pub fn listen(port: u16) -> io::Result<TcpListener> {
    let addresses = [
        SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)),
        SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)),
    ];
    let listener = TcpListener::bind(&addresses[..])?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Serves probes and metrics. `ready` says what is still missing, and `refresh` runs before each scrape.
pub async fn serve(
    port: u16,
    registry: Registry,
    ready: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
    refresh: impl Fn() + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let registry = Arc::new(registry);
    let metrics = move || async move {
        refresh();
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map(|()| {
                (
                    [(
                        CONTENT_TYPE,
                        "application/openmetrics-text; version=1.0.0; charset=utf-8",
                    )],
                    text,
                )
            })
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let readyz = move || async move {
        ready()
            .map(|()| "ok")
            .map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why))
    };
    let router = Router::new()
        .route("/healthz", get(|| async { "ok" }))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics));
    let listener = listen(port)
        .with_context(|| format!("cannot listen on port {port}; choose another metrics port"))?;
    Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await?)
}
