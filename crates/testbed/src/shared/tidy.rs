//! Taking away what a test has left on the shared cluster.

use anyhow::{Result, bail};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::PATIENCE;
use crate::objects::{condition, items, name};
use crate::product::NAMESPACE;
use crate::{Cluster, wait};

const SPO: &str = "/apis/security-profiles-operator.x-k8s.io/v1";
const OWN: &str = "/apis/berth.operator/v1";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// What tests create, and what Berth makes of that. Each kind comes before those that it would bring back or hold.
const KINDS: [(&str, &str); 23] = [
    (ADMISSION, "mutatingwebhookconfigurations"),
    (ADMISSION, "validatingadmissionpolicybindings"),
    (ADMISSION, "validatingadmissionpolicies"),
    ("/apis/apps/v1", "deployments"),
    ("/apis/apps/v1", "replicasets"),
    ("/apis/apps/v1", "statefulsets"),
    ("/apis/apps/v1", "daemonsets"),
    ("/apis/batch/v1", "jobs"),
    ("/api/v1", "nodes"),
    ("/api/v1", "pods"),
    (OWN, "sidecars"),
    (OWN, "profilepolicies"),
    (OWN, "prerequisites"),
    (SPO, "profilebindings"),
    (SPO, "profilerecordings"),
    (OWN, "traces"),
    (SPO, "seccompprofiles"),
    (SPO, "apparmorprofiles"),
    (SPO, "selinuxprofiles"),
    (SPO, "rawselinuxprofiles"),
    (OWN, "resolvedprofiles"),
    (OWN, "profilehistories"),
    (OWN, "nodereports"),
];

/// Deletes what is in the test's namespaces or has its prefix. The empty namespaces stay: removing one is slow.
pub(super) async fn remove_own(cluster: &Cluster) -> Result<()> {
    let is_own = |object: &Value| {
        let namespace = object["metadata"]["namespace"].as_str();
        namespace
            .unwrap_or(name(object))
            .starts_with(cluster.namespace())
    };
    delete_all(cluster, is_own).await.map(drop)
}

/// Brings the cluster back to how it was just after the install.
pub(super) async fn restore(cluster: &Cluster) -> Result<()> {
    for paused in cluster.node_pids(1, "/berth ") {
        // It may have ended since it was listed.
        cluster.signal(paused, Signal::CONT).ok();
    }
    cluster.remove_added_nodes().await?;
    let is_surplus = |object: &Value| !is_part_of_the_install(object);
    delete_all(cluster, is_surplus).await?;
    cluster.scale_controller(2).await?;
    wait::until("the cluster to be empty", PATIENCE, async || {
        let found = delete_all(cluster, is_surplus).await?;
        if !found.is_empty() {
            bail!("it has {}", found.join(", "));
        }
        Ok(Some(()))
    })
    .await?;
    cluster.leader().await?;
    wait::until(
        "node1 to be open, and its agent ready",
        PATIENCE,
        async || {
            let agents = cluster
                .pods(NAMESPACE)
                .select("app.kubernetes.io/component=agent")
                .await?;
            let is_ready =
                matches!(&agents[..], [agent] if condition(agent, "Ready")["status"] == "True");
            let is_open = items(&cluster.nodes().get("node1").await?["spec"]["taints"]).is_empty();
            Ok((is_ready && is_open).then_some(()))
        },
    )
    .await?;
    // Events about nodes, profiles and rules are kept here, and the next test may use the same names.
    cluster
        .collection("/api/v1/namespaces/default/events")
        .delete_all()
        .await
}

fn is_part_of_the_install(object: &Value) -> bool {
    let is_berths = object["metadata"]["labels"]["app.kubernetes.io/name"] == "berth";
    let is_on_added_node = object["spec"]["nodeName"]
        .as_str()
        .is_some_and(|node| node != "node1");
    let is_node1_or_its_report =
        name(object) == "node1" && object["metadata"]["namespace"].is_null();
    is_node1_or_its_report || (is_berths && !is_on_added_node)
}

/// Asks for the deletion of the chosen objects, and gives their names.
async fn delete_all(cluster: &Cluster, is_chosen: impl Fn(&Value) -> bool) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (api, plural) in KINDS {
        let all = cluster
            .collection(&format!("{api}/{plural}"))
            .list()
            .await?;
        for object in all.iter().filter(|object| is_chosen(object)) {
            found.push(format!("{plural}/{}", name(object)));
            let siblings = match object["metadata"]["namespace"].as_str() {
                Some(namespace) => {
                    cluster.collection(&format!("{api}/namespaces/{namespace}/{plural}"))
                }
                None => cluster.collection(&format!("{api}/{plural}")),
            };
            if plural == "pods" && !object["metadata"]["finalizers"].is_null() {
                let release = json!({"metadata": {"finalizers": null}});
                unless_gone(siblings.merge(name(object), &release).await.map(drop))?;
            }
            unless_gone(siblings.force_delete(name(object)).await)?;
        }
    }
    Ok(found)
}

fn unless_gone(result: Result<()>) -> Result<()> {
    let is_gone = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404);
    match result {
        Err(error) if is_gone(&error) => Ok(()),
        other => other,
    }
}
