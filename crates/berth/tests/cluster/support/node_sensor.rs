//! A sensor that takes a while to come up on each node, and a workload that tells whether it started before that.

use anyhow::Result;
use berth_api::names;
use berth_testbed::{Cluster, NodeOptions, objects::*, rules::*};
use serde_json::{Value, json};

use super::{container, eventually};

/// The node that the rule selects. The controller is on the other.
pub const GUARDED: u16 = 2;

/// A pod that sees the node's `/run`, which a reboot empties.
fn seeing_run(name: &str, script: &str) -> Value {
    let mut pod = plain_pod(name);
    pod["spec"]["volumes"] = json!([{"name": "run", "hostPath": {"path": "/run"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "run", "mountPath": "/host"}]);
    pod["spec"]["containers"][0]["command"] =
        json!(["sh", "-c", format!("{script}; exec sleep infinity")]);
    on_node(pod, "node2")
}

/// It also adds what it logs to the node's `/run/NAME`, for when there is no API server to ask.
pub fn witness(name: &str) -> Value {
    let verdict = "if test -e /host/armed; then echo guarded; else echo early; fi";
    seeing_run(name, &format!("{verdict} | tee -a /host/{name}"))
}

/// Installs the sensor and a rule that waits for it, and waits until the node meets that.
pub async fn install(cluster: &Cluster, max_hold: &str) -> Result<()> {
    let mut sensor = seeing_run("sensor", "sleep 6; touch /host/armed");
    sensor["spec"]["tolerations"] = json!([{"key": names::DEFAULT_TAINT, "operator": "Exists"}]);
    sensor["spec"]["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["test", "-e", "/host/armed"]}, "periodSeconds": 1});
    let sets = cluster.workloads("DaemonSet", cluster.namespace());
    sets.apply(&workload("DaemonSet", &sensor)).await?;
    let spec = json!({
        "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "node2"}},
        "allOf": [{"daemonSet": {"namespace": cluster.namespace(), "name": "sensor"}}],
        "maxHold": max_hold,
    });
    cluster
        .install_prerequisite(&rule("Prerequisite", "sensor", &spec))
        .await?;
    let is_met = |node: &Value| {
        let records = node["metadata"]["annotations"][names::RECORDS_ANNOTATION].as_str();
        records.is_some_and(|records| records.contains("\"Met\""))
    };
    cluster
        .nodes()
        .until("node2", "to meet the rule", is_met)
        .await
        .map(drop)
}

pub async fn power_on(cluster: &Cluster) -> Result<()> {
    // The images are on its disk.
    let options = NodeOptions {
        skip_images: true,
        ..NodeOptions::default()
    };
    cluster.node_up(GUARDED, options).await
}

pub async fn reboot(cluster: &Cluster) -> Result<()> {
    cluster.node_down(GUARDED).await?;
    power_on(cluster).await
}

/// What a witness has seen in this boot, if it has started.
pub async fn testimony(cluster: &Cluster, name: &str) -> Option<String> {
    let file = cluster
        .node_exec(GUARDED, &["cat", &format!("/run/{name}")])
        .await;
    file.ok()
        .map(|text| text.trim().to_owned())
        .filter(|text| !text.is_empty())
}

/// Waits for that.
pub async fn until_started(cluster: &Cluster, name: &str) -> Result<String> {
    eventually(&format!("{name} to start"), async || {
        Ok(testimony(cluster, name).await.is_some())
    })
    .await?;
    Ok(testimony(cluster, name).await.unwrap())
}

/// Waits until a pod's container is held through NRI, and gives the message.
pub async fn until_held(cluster: &Cluster, name: &str) -> Result<String> {
    let message = |pod: &Value| container(pod)["state"]["waiting"]["message"].to_string();
    let is_held = |pod: &Value| message(pod).contains(berth_nri::REFUSAL);
    Ok(message(
        &cluster
            .own_pods()
            .until(name, "to be held", is_held)
            .await?,
    ))
}
