//! What Berth adds to the creation of a pod, against a second cluster that has never had it.

use std::hint::black_box;
use std::path::Path;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use berth_api::names;
use berth_mutate::{Draft, Rules, binding::Binding, sidecar::Sidecar};
use berth_testbed::objects::{self, Version, plain_pod, profile};
use berth_testbed::{BUSYBOX, Cluster, rules};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{judge, median, note, options};

const TURNS: usize = 100;
const PODS_IN_A_TURN: usize = 10;
const BURST: usize = 300;
const DECISIONS: usize = 10_000;
const RULES: usize = 100;
/// The namespace with a binding.
const BOUND: &str = "test-bound";

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Unrelated,
    Bound,
    WithSidecar,
}

impl Case {
    fn namespace(self) -> &'static str {
        match self {
            Self::Bound => BOUND,
            Self::Unrelated | Self::WithSidecar => "default",
        }
    }

    /// No scheduler takes the pod, so it is stored and never runs.
    fn pod(self) -> Value {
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
        if pod["spec"]["containers"][0]["securityContext"] == objects::security_context("bound") {
            Self::Bound
        } else if pod["spec"]["initContainers"][0]["name"] == "side" {
            Self::WithSidecar
        } else {
            Self::Unrelated
        }
    }
}

/// Asks the cluster without Berth to take a turn, and to send back its times.
type Turn = (Case, oneshot::Sender<Vec<f64>>);

pub fn run(image: &Path) -> Result<()> {
    decision()?;
    // A cluster's clients run on the threads of its own network, so each cluster times its own turns.
    let (turns, asked) = mpsc::channel(1);
    thread::scope(|scope| {
        let baseline = scope.spawn(|| without_berth(image, asked));
        let measured = with_berth(image, turns);
        baseline
            .join()
            .map_err(|_| anyhow!("the cluster without Berth panicked"))??;
        measured
    })
}

fn without_berth(image: &Path, mut asked: mpsc::Receiver<Turn>) -> Result<()> {
    berth_testbed::run(options(image), async move |cluster| {
        cluster.create_namespace(BOUND).await?;
        while let Some((case, answer)) = asked.recv().await {
            let times = take_turn(cluster, case, Case::Unrelated).await?;
            answer.send(times).ok();
        }
        Ok(())
    })
}

fn with_berth(image: &Path, turns: mpsc::Sender<Turn>) -> Result<()> {
    berth_testbed::run(options(image), async move |cluster| {
        cluster.install(&[]).await?;
        cluster.create_namespace(BOUND).await?;
        cluster.enable_bindings(BOUND).await?;
        cluster
            .install_profile(&profile("bound", Version::First))
            .await?;
        cluster
            .install_binding(BOUND, &rules::binding("bound", "bound", BUSYBOX))
            .await?;
        cluster.install_sidecar(&rules::sidecar("side")).await?;

        let unrelated = compare(cluster, &turns, Case::Unrelated, "An unrelated pod").await?;
        judge("An unrelated pod against no Berth: p50", unrelated, 1.1, "");
        let bound = compare(cluster, &turns, Case::Bound, "A bound pod").await?;
        judge("A bound pod against no Berth: p50", bound, 2.5, "");
        compare(cluster, &turns, Case::WithSidecar, "A pod with a sidecar").await?;
        burst(cluster).await
    })
}

/// The clusters take turns with the same pods, so that any drift meets both alike. Gives the ratio of the medians.
async fn compare(
    cluster: &Cluster,
    turns: &mpsc::Sender<Turn>,
    case: Case,
    what: &str,
) -> Result<f64> {
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        let (answer, times) = oneshot::channel();
        turns.send((case, answer)).await.ok();
        without.extend(times.await.context("the cluster without Berth has ended")?);
        with.extend(take_turn(cluster, case, case).await?);
    }
    for (side, times) in [("without", &mut without), ("with", &mut with)] {
        times.sort_by(f64::total_cmp);
        let (p50, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        note(
            &format!("{what} {side} Berth: p50 and p99"),
            format!("{p50:.2} and {p99:.2} ms"),
        );
    }
    Ok(median(with) / median(without))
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

async fn burst(cluster: &Cluster) -> Result<()> {
    let (pods, pod) = (cluster.tenant_pods(BOUND).await?, Case::Bound.pod());
    let started = Instant::now();
    let results = join_all((0..BURST).map(|_| pods.create(&pod))).await;
    let seconds = started.elapsed().as_secs_f64();
    note(
        &format!("{BURST} bound pods at once"),
        format!("{seconds:.2} s"),
    );
    let refused = results.iter().filter(|result| result.is_err()).count();
    judge(
        "Refusals among them",
        u32::try_from(refused)?.into(),
        0.0,
        "",
    );
    Ok(())
}

/// From the pod's JSON to the patch's. Every binding selects the pod and is ranked; three sidecars inject.
fn decision() -> Result<()> {
    let binding = |n: usize| {
        let mut spec = rules::binding(
            "b",
            "p",
            &if n == 0 {
                BUSYBOX.into()
            } else {
                format!("image-{n}")
            },
        )["spec"]
            .take();
        spec["podSelector"] = json!({"matchLabels": {"side-0": "true"}});
        Binding::new(&format!("binding-{n}"), &spec)
    };
    let sidecar = |n: usize| {
        Sidecar::new(
            &format!("side-{n}"),
            &rules::sidecar(&format!("side-{n}"))["spec"],
        )
    };
    let bindings: Vec<_> = (0..RULES / 2)
        .map(binding)
        .collect::<Result<_, _>>()
        .map_err(|error| anyhow!(error))?;
    let sidecars: Vec<_> = (0..RULES / 2)
        .map(sidecar)
        .collect::<Result<_, _>>()
        .map_err(|error| anyhow!(error))?;
    let namespace = [(names::BINDING_LABEL.into(), String::new())].into();
    let all = Rules {
        namespace,
        sidecars: sidecars.iter().collect(),
        bindings: bindings.iter().collect(),
        ..Rules::default()
    };
    let pod = ["side-0", "side-1", "side-2"]
        .into_iter()
        .fold(plain_pod("pod"), rules::labelled)
        .to_string();
    let mut times = Vec::new();
    for _ in 0..DECISIONS {
        let started = Instant::now();
        let mut draft = Draft::new(serde_json::from_str(black_box(&pod))?);
        all.apply(&mut draft).map_err(|error| anyhow!(error))?;
        black_box(serde_json::to_string(&draft.editor.finish())?);
        times.push(started.elapsed().as_secs_f64() * 1e6);
    }
    judge(
        "The decision with 50 bindings and 50 sidecars: median",
        median(times),
        200.0,
        " µs",
    );
    Ok(())
}
