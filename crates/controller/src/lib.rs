//! The controller: the input and output around the index and the reconcilers.
//!
//! ```text
//! watches --> Index --> webhook            on every replica
//!               |
//!               +-----> work --> execute   on the leader, while it has the lease
//! ```
//!
//! Admission, the lease, and the watches with the work each have threads of their own, so none can starve another.

pub mod canary;
mod confirm;
mod coverage;
mod execute;
mod lease;
mod metrics;
mod options;
mod replica;
mod requests;
mod shared_reads;
mod tenure;
mod tls;
mod watches;
mod webhook;
mod work;

use std::{convert::Infallible, sync::Arc, time::Duration};

use berth_runtime::ops;
use kube::Config;
use prometheus_client::registry::Registry;

pub use crate::options::{Options, Registries};
use crate::{metrics::Metrics, replica::Replica};

/// How long a replica keeps answering after it was told to stop, while it is taken out of the Service.
const DRAIN: Duration = Duration::from_secs(5);
/// How long the calls that are under way by then may take. The API server waits no longer for any.
const LAST_CALLS: Duration = Duration::from_secs(10);

/// Runs a replica until `shutdown` resolves. If any part of it fails before that, the whole does.
pub async fn run(
    config: Config,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut registry = Registry::with_prefix("berth");
    let metrics = Metrics::register(&mut registry);
    let replica = Arc::new(Replica::new(config.clone(), options, metrics)?);
    let (probed, scraped) = (replica.clone(), replica.clone());
    let operations = ops::serve(
        replica.options.metrics_port,
        registry,
        move || probed.readiness(),
        move || scraped.refresh_metrics(),
    );
    let admission = axum_server::Handle::new();
    let leave = async {
        shutdown.await;
        tracing::info!("shutting down");
        replica.stopping.send_replace(true);
        tokio::time::sleep(DRAIN).await;
        admission.graceful_shutdown(Some(LAST_CALLS));
        std::future::pending::<Infallible>().await
    };
    tokio::select! {
        ended = tokio::spawn(operations) => ended?,
        ended = tokio::spawn(webhook::serve(replica.clone(), admission.clone())) => ended?,
        Err(error) = lease::run_on_own_thread(replica.clone(), config) => Err(error),
        never = tls::maintain(&replica) => match never {},
        never = follow_and_lead(&replica) => match never {},
        never = leave => match never {},
    }
}

/// The watches start afresh with each change of role, so that a leader knows at least what the last one knew.
async fn follow_and_lead(replica: &Arc<Replica>) -> Infallible {
    loop {
        let term = tokio::select! {
            term = replica.tenure.begun() => term,
            never = watches::follow(replica) => match never {},
            never = work::as_follower(replica) => match never {},
        };
        tracing::info!("leading");
        replica.lead();
        tokio::select! {
            biased;
            () = replica.tenure.ended(term) => tracing::info!("no longer leading"),
            never = watches::follow(replica) => match never {},
            never = work::as_leader(replica, term) => match never {},
            never = coverage::count_for_ever(replica) => match never {},
        }
        replica.stand_down();
    }
}
