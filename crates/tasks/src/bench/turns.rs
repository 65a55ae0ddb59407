//! Timing the creation of pods on two clusters. They take turns, so that any drift meets both alike.

use std::path::Path;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use berth_testbed::objects::{self, Version, plain_pod, profile};
use berth_testbed::{BUSYBOX, Cluster, rules};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{median, note, options};

const TURNS: usize = 100;
const PODS_IN_A_TURN: usize = 10;
/// The namespace with a binding.
pub(super) const BOUND: &str = "test-bound";
/// The namespace that a policy selects.
pub(super) const SELECTED: &str = "test-selected";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Unrelated,
    Bound,
    UnderPolicy,
    WithSidecar,
}

impl Case {
    fn namespace(self) -> &'static str {
        match self {
            Self::Bound => BOUND,
            Self::UnderPolicy => SELECTED,
            Self::Unrelated | Self::WithSidecar => "default",
        }
    }

    /// No scheduler takes the pod, so it is stored and never runs.
    pub fn pod(self) -> Value {
        let mut pod = plain_pod("pod");
        pod["metadata"] = json!({"generateName": "pod-"});
        pod["spec"]["schedulerName"] = "none".into();
        if self == Self::WithSidecar {
            pod = rules::labelled(pod, "side");
        }
        pod
    }

    /// The case that a stored pod shows.
    fn of(pod: &Value) -> Self {
        let context = &pod["spec"]["containers"][0]["securityContext"];
        if *context == objects::security_context("bound") {
            Self::Bound
        } else if *context == objects::security_context("selected") {
            Self::UnderPolicy
        } else if pod["spec"]["initContainers"][0]["name"] == "side" {
            Self::WithSidecar
        } else {
            Self::Unrelated
        }
    }
}

/// The cluster that the other is compared with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Baseline {
    /// It has never had Berth, and creates the same pods.
    WithoutBerth,
    /// It has Berth and one binding, and creates bound pods.
    WithBinding,
}

/// Asks the baseline to take a turn, and to send back its times.
type Turn = (Case, oneshot::Sender<Vec<f64>>);

/// The way to the baseline, from the other cluster.
pub(super) struct Turns {
    baseline: Baseline,
    requests: mpsc::Sender<Turn>,
}

/// Starts both clusters. A cluster's clients run on the threads of its own network, so each times its own turns.
pub(super) fn side_by_side(
    image: &Path,
    baseline: Baseline,
    measure: impl AsyncFnOnce(&Cluster, &Turns) -> Result<()> + Send,
) -> Result<()> {
    let (requests, asked) = mpsc::channel(1);
    thread::scope(|scope| {
        let other = scope.spawn(|| serve_as(baseline, image, asked));
        let turns = Turns { baseline, requests };
        let measured = berth_testbed::run(options(image), async move |cluster| {
            measure(cluster, &turns).await
        });
        other
            .join()
            .map_err(|_| anyhow!("the baseline panicked"))??;
        measured
    })
}

fn serve_as(baseline: Baseline, image: &Path, mut asked: mpsc::Receiver<Turn>) -> Result<()> {
    berth_testbed::run(options(image), async move |cluster| {
        match baseline {
            Baseline::WithoutBerth => cluster.create_namespace(BOUND).await?,
            Baseline::WithBinding => install_with_binding(cluster).await?,
        }
        while let Some((case, answer)) = asked.recv().await {
            let times = match baseline {
                Baseline::WithoutBerth => take_turn(cluster, case, Case::Unrelated).await?,
                Baseline::WithBinding => take_turn(cluster, Case::Bound, Case::Bound).await?,
            };
            answer.send(times).ok();
        }
        Ok(())
    })
}

pub(super) async fn install_with_binding(cluster: &Cluster) -> Result<()> {
    cluster.install(&[]).await?;
    cluster.create_namespace(BOUND).await?;
    cluster.enable_bindings(BOUND).await?;
    cluster
        .install_profile(&profile("bound", Version::First))
        .await?;
    let binding = rules::binding("bound", "bound", BUSYBOX);
    cluster.install_binding(BOUND, &binding).await.map(drop)
}

impl Turns {
    /// Prints the times of both clusters, and gives the ratio of their medians.
    pub async fn compare(&self, cluster: &Cluster, case: Case, what: &str) -> Result<f64> {
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for _ in 0..TURNS {
            let (answer, times) = oneshot::channel();
            self.requests.send((case, answer)).await.ok();
            others.extend(times.await.context("the baseline has ended")?);
            own.extend(take_turn(cluster, case, case).await?);
        }
        let baseline = match self.baseline {
            Baseline::WithoutBerth => "The same without Berth",
            Baseline::WithBinding => "A bound pod meanwhile",
        };
        for (side, times) in [(what, &mut own), (baseline, &mut others)] {
            times.sort_by(f64::total_cmp);
            let (p50, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
            note(
                &format!("{side}: p50 and p99"),
                format!("{p50:.2} and {p99:.2} ms"),
            );
        }
        Ok(median(own) / median(others))
    }
}

/// Creates pods one after another, and gives the milliseconds that each took. All must be stored as `expected`.
async fn take_turn(cluster: &Cluster, case: Case, expected: Case) -> Result<Vec<f64>> {
    let (pods, pod) = (cluster.pods(case.namespace()), case.pod());
    let mut times = Vec::new();
    for _ in 0..PODS_IN_A_TURN {
        let started = Instant::now();
        let stored = pods.create(&pod).await?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
        ensure!(
            Case::of(&stored) == expected && !objects::is_gated(&stored),
            "admission did not do what is being measured: {stored}"
        );
    }
    Ok(times)
}
