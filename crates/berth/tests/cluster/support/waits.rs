//! Waiting for a profile, a rule, a node or a pod to reach a state.

use anyhow::Result;
use berth_testbed::{Cluster, objects::*};
use serde_json::{Value, json};

use super::{container, eventually};

/// Waits for the latest edit to be refused, and gives the reason.
pub async fn fault(cluster: &Cluster, name: &str) -> Result<String> {
    let refused = |profile: &Value| {
        let ready = condition(profile, "Ready");
        profile["status"]["status"] == "Error"
            && ready["observedGeneration"] == profile["metadata"]["generation"]
    };
    let profile = cluster
        .profiles()
        .until(name, "to be refused", refused)
        .await?;
    assert_eq!(condition(&profile, "Ready")["status"], "False");
    Ok(message(&profile, "Ready").into())
}

pub async fn until_held_by(cluster: &Cluster, profile: &str, holder: &str) -> Result<()> {
    let names_it = |profile: &Value| {
        profile["status"]["status"] == "Terminating" && message(profile, "Ready").contains(holder)
    };
    cluster
        .profiles()
        .until(profile, &format!("to be held by {holder}"), names_it)
        .await
        .map(drop)
}

pub async fn until_removed(cluster: &Cluster, profile: &str) -> Result<()> {
    cluster.profiles().until_gone(profile).await?;
    eventually("the file to go", async || {
        Ok(cluster.profile_file(1, profile).is_none())
    })
    .await
}

pub async fn until_counts(
    cluster: &Cluster,
    rule: &str,
    [current, outdated, missing]: [u32; 3],
) -> Result<()> {
    let counts = json!({"current": current, "outdated": outdated, "missing": missing});
    cluster
        .sidecars()
        .until(rule, "to count its pods", |rule| {
            rule["status"]["pods"] == counts
        })
        .await
        .map(drop)
}

pub async fn until_taint(cluster: &Cluster, node: &str, key: &str, wanted: bool) -> Result<()> {
    let what = format!("to {} {key}", if wanted { "have" } else { "lose" });
    cluster
        .nodes()
        .until(node, &what, |node| has_taint(node, key) == wanted)
        .await
        .map(drop)
}

/// Waits for a node to report an error, and checks that it does not count as having the profile.
pub async fn failure(cluster: &Cluster, node: &str, profile: &str, reason: &str) -> Result<String> {
    let failed = |report: &Value| report["spec"]["errors"][0]["reason"] == reason;
    let report = cluster
        .reports()
        .until(node, &format!("to report {reason}"), failed)
        .await?;
    let wanted = cluster
        .resolved()
        .get(&format!("seccomp.{profile}"))
        .await?;
    assert_ne!(
        report["spec"]["profiles"][name(&wanted)],
        wanted["spec"]["digest"]
    );
    cluster
        .nodes()
        .until(node, "to be closed", is_closed)
        .await?;
    let blamed = |profile: &Value| message(profile, "Degraded").contains(&format!("{node} ("));
    Ok(message(
        &cluster
            .profiles()
            .until(profile, "to name the node", blamed)
            .await?,
        "Degraded",
    )
    .into())
}

pub async fn until_binding_reason(
    cluster: &Cluster,
    binding: &str,
    reason: &str,
) -> Result<String> {
    let stored = cluster
        .bindings(cluster.namespace())
        .until(binding, reason, |one| {
            condition(one, "Ready")["reason"] == reason
        })
        .await?;
    Ok(message(&stored, "Ready").into())
}

/// The container that a pod runs, which a restart would change.
pub async fn container_id(cluster: &Cluster, name: &str) -> Result<Value> {
    let pod = cluster.own_pods().until(name, "to run", is_running).await?;
    assert!(
        container(&pod)["state"]["running"].is_object(),
        "{name} has stopped"
    );
    Ok(container(&pod)["containerID"].clone())
}

pub async fn until_logged(
    cluster: &Cluster,
    pod: &str,
    container: &str,
    expected: &str,
) -> Result<()> {
    eventually(&format!("{container} to log {expected}"), async || {
        let log = cluster.kubectl(&["logs", pod, "-c", container]).await?;
        Ok(log.contains(expected))
    })
    .await
}
