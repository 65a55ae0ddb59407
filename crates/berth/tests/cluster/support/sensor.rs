//! The example sensor, and its upgrade.

use std::fs::{self, File};

use anyhow::Result;
use berth_testbed::{
    BUSYBOX, Cluster,
    objects::*,
    sensors::{CRASHING_SENSOR, NEXT_SENSOR},
};
use serde_json::{Value, json};

use super::{
    assert_mentions, berth_outcome, binary, eventually,
    gitops::{example, gitops_health},
    repair::start,
};

/// The rule of `examples/sensor.yaml` under this name, for the test's namespace alone.
pub async fn example_sensor(cluster: &Cluster, name: &str) -> Result<Value> {
    let read = ["create", "--dry-run=client", "-o", "json", "-f", "-"];
    let json = cluster
        .kubectl_input(&read, &example("sensor.yaml"))
        .await?;
    let mut rule: Value = serde_json::from_str(&json)?;
    rule["metadata"] = json!({"name": name});
    rule["spec"]["namespaceSelector"] = json!({"matchLabels": {name: "true"}});
    cluster
        .label_namespace(cluster.namespace(), name, "true")
        .await?;
    Ok(rule)
}

/// Waits until the update of the rule's latest edit is in this state, and has these counts.
pub async fn until_update(
    cluster: &Cluster,
    rule: &str,
    state: &str,
    counts: &Value,
) -> Result<String> {
    let is_there = |rule: &Value| {
        let updated = condition(rule, "Updated");
        updated["reason"] == state
            && updated["observedGeneration"] == rule["metadata"]["generation"]
            && berth_mutate::covers(&rule["status"]["update"], counts)
    };
    let stored = cluster.sidecars().until(rule, state, is_there).await?;
    Ok(message(&stored, "Updated").into())
}

async fn count_with(cluster: &Cluster, image: &str) -> Result<usize> {
    let mut pods = cluster.own_pods().list().await?;
    pods.retain(|pod| pod["spec"]["initContainers"][0]["image"] == image);
    Ok(pods.len())
}

fn app_containers(pods: &[Value]) -> Vec<[&Value; 2]> {
    let statuses = pods.iter().map(super::container);
    statuses
        .map(|app| [&app["containerID"], &app["restartCount"]])
        .collect()
}

/// Gives the example sensor a crashing image, its own again, and then a new one. No app may restart.
pub async fn upgrade_in_place(cluster: &Cluster, pod: &Value, replicas: u32) -> Result<()> {
    let sensor = &cluster.prefixed("sensor");
    let (all, canary) = (
        usize::try_from(replicas)?,
        usize::try_from(replicas.div_ceil(10))?,
    );
    cluster.load_sensors(1).await?;
    let mut rule = example_sensor(cluster, sensor).await?;
    rule["spec"]["update"]["minReadySeconds"] = 2.into();
    cluster.install_sidecar(&rule).await?;
    let before = start(cluster, pod, replicas).await?;
    let set_image = async |rule: &mut Value, image: &str| {
        rule["spec"]["containers"][0]["image"] = image.into();
        cluster.sidecars().apply(rule).await
    };

    rule["spec"]["update"]["maxUnavailable"] = canary.into();
    set_image(&mut rule, CRASHING_SENSOR).await?;
    let stopped = json!({"failed": canary, "waiting": all - canary});
    let reason = until_update(cluster, sensor, "Failed", &stopped).await?;
    assert_mentions(&reason, &[cluster.namespace(), "earlier image"]);
    let (code, why) = berth_outcome(cluster, &["why", &format!("sidecar/{sensor}")]).await?;
    assert_ne!(code, 0, "{why}");
    assert_mentions(
        &why,
        &["Update Failed", &format!("{} waiting", all - canary)],
    );
    let health = gitops_health(cluster, &cluster.sidecars().get(sensor).await?).await?;
    assert_eq!(health, ("Degraded".into(), false));
    eventually("the metrics to show the failure", async || {
        let series = r#"berth_sidecar_updates{state="failed"}"#;
        Ok(cluster.metric(&cluster.leader().await?, series).await? >= 1.0)
    })
    .await?;
    // Without the canary's share, only the failure holds the update.
    let share = rule["spec"]["update"]["canary"].take();
    cluster.install_sidecar(&rule).await?;
    until_update(cluster, sensor, "Failed", &stopped).await?;
    assert_eq!(count_with(cluster, CRASHING_SENSOR).await?, canary);

    rule["spec"]["update"]["canary"] = share;
    set_image(&mut rule, BUSYBOX).await?;
    until_update(cluster, sensor, "Complete", &json!({"updated": all})).await?;

    rule["spec"]["update"]["maxUnavailable"] = "50%".into();
    set_image(&mut rule, NEXT_SENSOR).await?;
    let tried = json!({"updated": canary, "waiting": all - canary});
    until_update(cluster, sensor, "Canary", &tried).await?;
    let shown = cluster.dir().join(format!("{sensor}.status"));
    let mut watch = cluster.command(binary());
    watch.args(["status", "--watch"]).kill_on_drop(true);
    let _watch = watch.stdout(File::create(&shown)?).spawn()?;
    let until_shown = async |parts: [&str; 2]| {
        let is_it =
            |line: &str| line.contains(sensor) && parts.iter().all(|part| line.contains(part));
        eventually(parts[1], async || {
            Ok(fs::read_to_string(&shown)?.lines().any(is_it))
        })
        .await
    };
    let progress = format!("Update Canary: {canary} updated, {} waiting.", all - canary);
    until_shown([&format!("{canary}/{all} pods"), &progress]).await?;
    rule["spec"]["update"]["canary"].take();
    cluster.sidecars().apply(&rule).await?;
    until_update(cluster, sensor, "Complete", &json!({"updated": all})).await?;
    assert_eq!(count_with(cluster, NEXT_SENSOR).await?, all);
    until_shown(["yes", &format!("{all}/{all} pods")]).await?;

    eventually("every sensor to have restarted", async || {
        let pods = cluster.own_pods().list().await?;
        let mut sensors = pods
            .iter()
            .map(|pod| &pod["status"]["initContainerStatuses"][0]);
        Ok(sensors.all(|sensor| sensor["ready"] == true && sensor["restartCount"] != 0))
    })
    .await?;
    let after = cluster.own_pods().list().await?;
    assert_eq!(app_containers(&after), app_containers(&before));
    Ok(())
}
