//! Holding the Lease. This has a thread and a connection of its own, so no amount of work delays a renewal. In return
//! it looks for the work's sign of life, and lets the Lease run out if there is none.

use std::{convert::Infallible, sync::Arc};

use berth_api::names;
use berth_reconcile::lease::{Candidate, DURATION, PERIOD, TENURE};
use berth_runtime::within;
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, Client, Config, ResourceExt, api::PostParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{replica::Replica, tenure::Term};

/// Takes part in the election until the replica stops.
pub(crate) async fn run_on_own_thread(replica: Arc<Replica>, config: Config) -> anyhow::Result<()> {
    let thread = tokio::task::spawn_blocking(move || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder
            .enable_all()
            .build()?
            .block_on(run(&replica, config))
    });
    thread.await?
}

async fn run(replica: &Replica, config: Config) -> anyhow::Result<()> {
    let options = &replica.options;
    let mut election = Election {
        replica,
        api: Api::namespaced(Client::try_from(config)?, &options.settings.namespace),
        candidate: Candidate::new(options.identity.clone()),
        started: Instant::now(),
    };
    let mut stopping = replica.stopping.subscribe();
    tokio::select! {
        never = election.take_part() => match never {},
        _ = stopping.wait_for(|stopping| *stopping) => {}
    }
    replica.tenure.end();
    if let Err(error) = within(PERIOD, election.resign()).await {
        tracing::warn!(%error, "cannot free the lease");
    }
    Ok(())
}

struct Election<'a> {
    replica: &'a Replica,
    api: Api<Lease>,
    candidate: Candidate,
    started: Instant,
}

enum Claim {
    /// The lease is ours, by a request that was sent at this time.
    Won(Instant),
    HeldByAnother,
    /// There was no clear answer.
    Unknown,
}

/// Why a term ended.
enum End {
    Lost,
    SteppedDown(String),
}

impl Election<'_> {
    async fn take_part(&mut self) -> Infallible {
        loop {
            let began = self.win().await;
            let end = self.hold(Term { began }).await;
            self.replica.tenure.end();
            match end {
                End::Lost => tracing::warn!("lost the lease"),
                End::SteppedDown(reason) => {
                    tracing::error!(reason, "stepping down");
                    self.replica.metrics.step_downs.inc();
                    // By then the lease has run out, and any other replica has had its chance.
                    sleep(DURATION + 2 * PERIOD).await;
                }
            }
        }
    }

    /// Returns once this replica leads.
    async fn win(&mut self) -> Instant {
        loop {
            let is_fit = self.replica.pulse.lock().reason_not_to_lead().is_none();
            if is_fit && let Claim::Won(sent) = self.try_claim().await {
                return sent;
            }
            sleep(PERIOD / 2).await;
        }
    }

    /// Renews the lease, and returns once this replica may no longer act on it.
    async fn hold(&mut self, term: Term) -> End {
        let mut until = term.began + TENURE;
        while Instant::now() < until {
            if let Some(reason) = self.replica.pulse.lock().reason_not_to_lead() {
                return End::SteppedDown(reason);
            }
            self.replica.tenure.extend(term, until);
            let renewal = async {
                sleep(PERIOD).await;
                self.try_claim().await
            };
            match timeout_at(until, renewal).await {
                Ok(Claim::Won(sent)) if sent < until => until = sent + TENURE,
                Ok(Claim::Unknown) => {}
                _ => break,
            }
        }
        End::Lost
    }

    /// Frees the lease if it is ours, so that the next leader need not wait for it to run out.
    async fn resign(&self) -> kube::Result<()> {
        let mut lease = self.api.get(names::CONTROLLER).await?;
        let holder = lease.spec.get_or_insert_default().holder_identity.take();
        if holder.as_ref() == Some(&self.replica.options.identity) {
            self.store(&lease).await?;
        }
        Ok(())
    }

    async fn try_claim(&mut self) -> Claim {
        match within(TENURE / 2, self.claim()).await {
            Ok(claim) => claim,
            Err(error) => {
                if error.status().is_none_or(|status| status.code != 409) {
                    tracing::warn!(%error, "cannot claim the lease");
                }
                Claim::Unknown
            }
        }
    }

    async fn claim(&mut self) -> kube::Result<Claim> {
        let stored = self.api.get_opt(names::CONTROLLER).await?;
        let mut lease = stored.unwrap_or_default();
        let version = lease.resource_version().unwrap_or_default();
        let holder = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.holder_identity.as_deref());
        if !self
            .candidate
            .may_claim(holder, &version, self.started.elapsed())
        {
            return Ok(Claim::HeldByAnother);
        }
        self.sign(&mut lease);
        let sent = Instant::now();
        self.store(&lease).await?;
        Ok(Claim::Won(sent))
    }

    /// Writes this replica in as the holder, with its problems.
    fn sign(&self, lease: &mut Lease) {
        let identity = &self.replica.options.identity;
        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(identity) {
            spec.holder_identity = Some(identity.clone());
            spec.acquire_time.clone_from(&now);
            let earlier = spec.lease_transitions;
            spec.lease_transitions = Some(earlier.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = DURATION.as_secs().try_into().ok();

        lease.metadata.name = Some(names::CONTROLLER.into());
        let (annotations, pulse) = (lease.annotations_mut(), self.replica.pulse.lock());
        if pulse.problems.is_empty() {
            annotations.remove(names::PROBLEMS_ANNOTATION);
        } else {
            let problems = json!(pulse.problems).to_string();
            annotations.insert(names::PROBLEMS_ANNOTATION.into(), problems);
        }
    }

    async fn store(&self, lease: &Lease) -> kube::Result<Lease> {
        let params = PostParams::default();
        if lease.metadata.resource_version.is_some() {
            self.api.replace(names::CONTROLLER, &params, lease).await
        } else {
            self.api.create(&params, lease).await
        }
    }
}
