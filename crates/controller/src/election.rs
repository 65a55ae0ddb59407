//! Holding the Lease.

use berth_api::names;
use berth_plan::lease::{Candidate, DURATION, PERIOD, TENURE};
use berth_runtime::{RequestError, within};
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};
use tokio::time::{Instant, sleep, timeout_at};

use crate::state::State;

pub(crate) struct Election {
    api: Api<Lease>,
    identity: String,
    candidate: Candidate,
    started: Instant,
    /// When the last successful claim was sent.
    claimed: Instant,
}

impl Election {
    pub fn new(state: &State) -> Self {
        let identity = state.options.identity.clone();
        let api = Api::namespaced(state.client.clone(), &state.options.settings.namespace);
        Self {
            api,
            candidate: Candidate::new(identity.clone()),
            identity,
            started: Instant::now(),
            claimed: Instant::now(),
        }
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) {
        while self.try_claim().await != Some(true) {
            sleep(PERIOD / 2).await;
        }
    }

    /// Renews the lease, and returns once this replica may no longer act on it.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.claimed + TENURE;
            let renewal = async {
                sleep(PERIOD).await;
                self.try_claim().await
            };
            if !matches!(timeout_at(deadline, renewal).await, Ok(Some(true) | None)) {
                return;
            }
        }
    }

    /// Frees the lease if it is ours, so that the next leader need not wait for it to run out.
    pub async fn resign(&self) {
        let free = async {
            let mut lease = self.api.get(names::CONTROLLER).await?;
            if lease
                .spec
                .get_or_insert_default()
                .holder_identity
                .take()
                .as_ref()
                == Some(&self.identity)
            {
                self.api
                    .replace(names::CONTROLLER, &PostParams::default(), &lease)
                    .await?;
            }
            Ok(())
        };
        if let Err(error) = within(PERIOD, free).await {
            tracing::warn!(%error, "cannot free the lease");
        }
    }

    /// Whether the lease is ours now; `None` if that could not be found out.
    async fn try_claim(&mut self) -> Option<bool> {
        let log = |error: &RequestError| {
            if error.status().is_none_or(|status| status.code != 409) {
                tracing::warn!(%error, "cannot claim the lease");
            }
        };
        within(TENURE / 2, self.claim()).await.inspect_err(log).ok()
    }

    async fn claim(&mut self) -> kube::Result<bool> {
        let mut lease = self
            .api
            .get_opt(names::CONTROLLER)
            .await?
            .unwrap_or_default();
        let version = lease.metadata.resource_version.clone().unwrap_or_default();
        let spec = lease.spec.get_or_insert_default();
        if !self.candidate.may_claim(
            spec.holder_identity.as_deref(),
            &version,
            self.started.elapsed(),
        ) {
            return Ok(false);
        }
        let (sent, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .map_or(0, |count| count.saturating_add(1)),
            );
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = DURATION.as_secs().try_into().ok();
        lease.metadata.name = Some(names::CONTROLLER.into());
        if version.is_empty() {
            self.api.create(&PostParams::default(), &lease).await?;
        } else {
            self.api
                .replace(names::CONTROLLER, &PostParams::default(), &lease)
                .await?;
        }
        self.claimed = sent;
        Ok(true)
    }
}
