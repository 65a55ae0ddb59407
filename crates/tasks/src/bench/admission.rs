//! What Berth adds to the creation of a pod, against a second cluster that has never had it.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow};
use berth_api::names;
use berth_mutate::{Draft, Rules, binding::Binding, sidecar::Sidecar};
use berth_testbed::objects::plain_pod;
use berth_testbed::{BUSYBOX, Cluster, product, rules};
use futures::future::join_all;
use serde_json::{Value, json};

use super::turns::{BOUND, Baseline, Case, install_with_binding, side_by_side};
use super::{judge, median, note};

const BURST: usize = 300;
const DECISIONS: usize = 10_000;
const RULES: usize = 100;

pub fn run(image: &Path) -> Result<()> {
    decision()?;
    decision_for_a_sensor()?;
    side_by_side(image, Baseline::WithoutBerth, async |cluster, turns| {
        install_with_binding(cluster).await?;
        cluster.install_sidecar(&rules::sidecar("side")).await?;

        let unrelated = turns
            .compare(cluster, Case::Unrelated, "An unrelated pod")
            .await?;
        judge("An unrelated pod against no Berth: p50", unrelated, 1.1, "");
        let bound = turns.compare(cluster, Case::Bound, "A bound pod").await?;
        judge("A bound pod against no Berth: p50", bound, 2.5, "");
        turns
            .compare(cluster, Case::WithSidecar, "A pod with a sidecar")
            .await?;
        burst(cluster).await
    })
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
    let label = "The decision with 50 bindings and 50 sidecars: median";
    time_decision(label, &all, &pod)
}

/// The example sensor, which has every field that fits a rule to a pod, beside an app that has all it asks for.
fn decision_for_a_sensor() -> Result<()> {
    let example = std::fs::read_to_string(product::checkout().join("examples/sensor.yaml"))?;
    let rule: Value = serde_saphyr::from_str(&example)?;
    let sensor = Sidecar::new("sensor", &rule["spec"]).map_err(|error| anyhow!(error))?;
    let all = Rules {
        namespace: [("example.com/sensor".into(), "true".into())].into(),
        sidecars: vec![&sensor],
        ..Rules::default()
    };
    let mut pod = plain_pod("pod");
    pod["spec"]["volumes"] = json!([{"name": "logs", "emptyDir": {}}]);
    let app = &mut pod["spec"]["containers"][0];
    app["env"] = (0..20)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": "a"}))
        .collect();
    app["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    app["volumeMounts"] = json!([{"name": "logs", "mountPath": "/logs"}]);
    app["resources"] = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
    time_decision(
        "The decision with a protected sensor: median",
        &all,
        &pod.to_string(),
    )
}

fn time_decision(label: &str, rules: &Rules<'_>, pod: &str) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..DECISIONS {
        let started = Instant::now();
        let mut draft = Draft::new(serde_json::from_str(black_box(pod))?);
        rules.apply(&mut draft).map_err(|error| anyhow!(error))?;
        black_box(serde_json::to_string(&draft.editor.finish())?);
        times.push(started.elapsed().as_secs_f64() * 1e6);
    }
    judge(label, median(times), 200.0, " µs");
    Ok(())
}
