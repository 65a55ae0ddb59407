//! Workloads that are older than their rule.

use anyhow::Result;
use berth_testbed::{Cluster, objects::name, rules::*};
use serde_json::Value;

pub fn evicting(name: &str) -> Value {
    let mut rule = sidecar(name);
    rule["spec"]["evictMissed"] = true.into();
    rule
}

/// Starts a ReplicaSet, and gives its pods once they are Ready.
pub async fn start(cluster: &Cluster, pod: &Value, replicas: u32) -> Result<Vec<Value>> {
    let (sets, mut set) = (
        cluster.workloads("ReplicaSet", cluster.namespace()),
        workload("ReplicaSet", pod),
    );
    set["spec"]["replicas"] = replicas.into();
    sets.create(&set).await?;
    sets.until(name(pod), "to be Ready", |set| {
        set["status"]["readyReplicas"] == replicas
    })
    .await?;
    cluster
        .own_pods()
        .select(&format!("app={}", name(pod)))
        .await
}

pub async fn assert_kept(cluster: &Cluster, pod: &Value) -> Result<()> {
    assert!(cluster.own_pods().get(name(pod)).await?["metadata"]["deletionTimestamp"].is_null());
    Ok(())
}
