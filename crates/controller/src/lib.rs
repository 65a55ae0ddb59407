//! The controller. Every replica serves admission and looks after the certificate; the leader also reconciles.

mod bases;
pub mod canary;
pub mod checks;
mod election;
mod events;
mod eviction;
mod lanes;
mod metrics;
mod recordings;
mod state;
mod tls;
pub mod watches;
mod webhook;
pub mod writes;

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use berth_plan::{Memory, Settings};
use berth_profile::Policy;
use berth_runtime::ops;
use kube::Config;
use prometheus_client::registry::Registry;

pub use crate::bases::Registries;
use crate::{election::Election, metrics::Metrics, state::State};

/// How long a replica keeps answering after it was told to stop, while it is taken out of the Service.
const DRAIN: Duration = Duration::from_secs(5);
/// How long the calls that are under way by then may take. The API server waits no longer for any.
const LAST_CALLS: Duration = Duration::from_secs(10);

/// How a replica is configured.
#[derive(Clone, Debug)]
pub struct Options {
    /// The name of this replica's pod.
    pub identity: String,
    /// How pods and nodes are held.
    pub settings: Settings,
    /// What profiles may allow.
    pub policy: Policy,
    /// How bases in registries are pulled, if they are.
    pub registries: Option<Registries>,
    /// The port of the webhooks.
    pub webhook_port: u16,
    /// The port of the probes and metrics.
    pub metrics_port: u16,
    /// A Secret with a certificate that someone else issues.
    pub tls_secret: Option<String>,
    /// How long a certificate that Berth issues is valid.
    pub certificate_lifetime: Duration,
}

/// Runs a replica until `shutdown` resolves. If any part of it ends before that, the whole does.
pub async fn run(
    config: Config,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut registry = Registry::with_prefix("berth");
    let state = Arc::new(State::new(
        config,
        options,
        Metrics::register(&mut registry),
    )?);
    let (probed, scraped) = (state.clone(), state.clone());
    let operations = ops::serve(
        state.options.metrics_port,
        registry,
        move || probed.readiness(),
        move || {
            scraped
                .metrics
                .refresh(&scraped.world.read(), &mut scraped.memory.lock());
        },
    );
    let admission = axum_server::Handle::new();
    let lead_until_shutdown = async {
        let mut election = Election::new(&state);
        tokio::select! {
            never = reconcile(&state, &mut election) => match never {},
            () = shutdown => tracing::info!("shutting down"),
        }
        state.stopping.store(true, Ordering::Relaxed);
        let leave = async {
            tokio::join!(election.resign(), tokio::time::sleep(DRAIN));
            admission.graceful_shutdown(Some(LAST_CALLS));
        };
        tokio::join!(watches::follow(&state, false), leave).0
    };
    // The servers get tasks of their own, so that no amount of planning delays an admission.
    tokio::select! {
        ended = tokio::spawn(operations) => ended?,
        ended = tokio::spawn(webhook::serve(state.clone(), admission.clone())) => ended?,
        never = tls::maintain(&state) => match never {},
        never = lead_until_shutdown => match never {},
    }
}

async fn reconcile(state: &State, election: &mut Election) -> Infallible {
    loop {
        tokio::select! {
            never = watches::follow(state, false) => match never {},
            () = election.win() => tracing::info!("leading"),
        }
        state.metrics.leader.set(1);
        // The watches start afresh, so that this leader knows at least what the last one knew.
        // The lease is polled first, so that a process that was frozen gives up before it writes.
        tokio::select! {
            biased;
            () = election.hold() => tracing::warn!("lost the lease"),
            never = watches::follow(state, true) => match never {},
            never = lanes::run(state) => match never {},
            never = Box::pin(recordings::run(state)) => match never {},
            never = Box::pin(bases::run(state)) => match never {},
        }
        state.metrics.leader.set(0);
        state.world.write().stand_down();
        *state.memory.lock() = Memory::default();
    }
}
