//! What a rule adds to the creation of a pod.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow};
use berth_api::names;
use berth_shape::{Draft, Rules, binding::Binding, sidecar::Sidecar};
use berth_testbed::objects::{Version, plain_pod, profile};
use berth_testbed::{BUSYBOX, Cluster, rules};
use futures::future::join_all;
use serde_json::json;

use super::{judge, median, note, options};

const ROUNDS: usize = 1000;
const RULES: usize = 100;

pub fn run(image: &Path) -> Result<()> {
    decision()?;
    berth_testbed::run(options(image), async |cluster| {
        cluster.install(&[]).await?;
        cluster.create_namespace("test-bound").await?;
        cluster.enable_bindings("test-bound").await?;
        cluster
            .install_profile(&profile("bound", Version::First))
            .await?;
        cluster
            .install_binding("test-bound", &rules::binding("bound", "bound", BUSYBOX))
            .await?;
        cluster.install_sidecar(&rules::sidecar("side")).await?;
        creation(cluster).await?;
        let pods = cluster.pods("test-bound");
        let client = async |client| {
            let mut refused = 0;
            for n in 0..10 {
                refused += u32::from(
                    pods.create(&plain_pod(&format!("pod-{client}-{n}")))
                        .await
                        .is_err(),
                );
            }
            refused
        };
        let refused: u32 = join_all((0..10).map(client)).await.into_iter().sum();
        judge(
            "Refusals of 100 bound pods from 10 clients",
            refused.into(),
            0.0,
            "",
        );
        Ok(())
    })
}

/// Dry runs with distinct names, taking turns so that any drift meets all three alike.
async fn creation(cluster: &Cluster) -> Result<()> {
    let cases = [
        ("no rule", "default", "plain"),
        ("a binding", "test-bound", "plain"),
        ("a sidecar", "default", "side"),
    ];
    let mut times = [const { Vec::new() }; 3];
    for round in 0..ROUNDS {
        for ((_, namespace, label), times) in cases.iter().zip(&mut times) {
            let (pod, started) = (
                rules::labelled(plain_pod(&format!("pod-{round}")), label),
                Instant::now(),
            );
            cluster.pods(namespace).dry_run(&pod).await?;
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    let results = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        (times[ROUNDS / 2], times[ROUNDS * 99 / 100])
    });
    for ((what, ..), (p50, p99)) in cases.iter().zip(results) {
        note(
            &format!("Pod creation under {what}: p50 and p99"),
            format!("{p50:.2} and {p99:.2} ms"),
        );
    }
    judge(
        "Binding against no rule: p50",
        results[1].0 / results[0].0,
        2.5,
        "",
    );
    judge(
        "Binding against no rule: p99",
        results[1].1 / results[0].1,
        3.0,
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
    for _ in 0..ROUNDS * 10 {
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
