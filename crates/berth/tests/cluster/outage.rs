//! Berth or a node is down, and the damage stays small.

use anyhow::Result;
use berth_testbed::{Cluster, NodeOptions, Signal, objects::*};
use serde_json::{Value, json};

use crate::support::*;

/// The container that a pod runs, which a restart would change.
async fn container_id(cluster: &Cluster, name: &str) -> Result<Value> {
    let pod = cluster
        .pods("default")
        .until(name, "to run", is_running)
        .await?;
    assert!(
        container(&pod)["state"]["running"].is_object(),
        "{name} has stopped"
    );
    Ok(container(&pod)["containerID"].clone())
}

#[test]
fn with_no_controller_only_pods_that_name_a_profile_wait() {
    with_berth(nodes(1), &[], async |cluster| {
        let pods = cluster.pods("default");
        holds_and_confines(cluster, "running").await?;
        holds_and_confines(cluster, "leaving").await?;
        let before = container_id(cluster, "running").await?;
        cluster.scale_controller(0).await?;

        let refusal = pods.create(&pod("selected", "running")).await.unwrap_err();
        assert_mentions(&refusal.to_string(), &["gate.berth.operator"]);
        pods.create(&plain_pod("plain")).await?;
        assert_eq!(cluster.pod_log("default", "plain").await?, "unconfined\n");
        let mut foreign = plain_pod("foreign");
        foreign["spec"]["securityContext"] =
            json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "site/own.json"}});
        pods.dry_run(&foreign).await?;
        for namespace in ["kube-system", "berth"] {
            cluster
                .pods(namespace)
                .create(&pod("exempt", "running"))
                .await?;
            assert_mentions(
                &cluster.pod_log(namespace, "exempt").await?,
                &["Permission denied"],
            );
        }
        pods.merge(
            "leaving",
            &json!({"metadata": {"labels": {"edited": "yes"}}}),
        )
        .await?;
        pods.delete("leaving").await?;
        pods.until_gone("leaving").await?;

        cluster.node_up(2, NodeOptions::default()).await?;
        pods.create(&on_node(plain_pod("newcomer"), "node2"))
            .await?;
        pods.until("newcomer", "to run", is_running).await?;
        eventually("the agent to install unaided", async || {
            Ok(cluster.profile_file(2, "running").is_some())
        })
        .await?;
        assert_eq!(container_id(cluster, "running").await?, before);

        cluster.scale_controller(2).await?;
        holds_and_confines(cluster, "afterwards").await
    });
}

/// How often the API server has called one of Berth's webhooks.
async fn webhook_calls(cluster: &Cluster) -> Result<u64> {
    cluster
        .api_server_count(
            "admission_webhook_admission_duration_seconds_count",
            ".berth.operator",
        )
        .await
}

#[test]
fn a_hung_webhook_is_not_asked_about_other_writes() {
    with_berth(nodes(1), &[], async |cluster| {
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        for replica in cluster.controllers().await? {
            cluster.signal(cluster.berth_pid(&replica)?, Signal::STOP)?;
        }
        let before = webhook_calls(cluster).await?;
        let event = json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}});
        for (url, object) in [
            (
                "/apis/coordination.k8s.io/v1/namespaces/default/leases",
                json!({"metadata": {"name": "a"}}),
            ),
            (
                "/api/v1/namespaces/default/configmaps",
                json!({"metadata": {"name": "a"}}),
            ),
            ("/api/v1/namespaces/default/events", event),
            ("/api/v1/namespaces/default/pods", plain_pod("a")),
        ] {
            let collection = cluster.collection(url);
            collection.create(&object).await?;
            collection
                .merge("a", &json!({"metadata": {"labels": {"b": "c"}}}))
                .await?;
            collection.delete("a").await?;
        }
        cluster
            .nodes()
            .merge("node1", &json!({"metadata": {"labels": {"b": "c"}}}))
            .await?;
        cluster
            .nodes()
            .merge_status("node1", &json!({"capacity": {"example.com/things": "1"}}))
            .await?;
        assert_eq!(webhook_calls(cluster).await?, before);

        // A registration is the one other call, and it goes through unanswered.
        let node = json!({"metadata": {"name": "new", "labels": {"kubernetes.io/os": "linux"}}});
        let let_through = cluster.nodes_let_through().await?;
        assert!(!is_closed(&cluster.nodes().create(&node).await?));
        assert_eq!(cluster.nodes_let_through().await?, let_through + 1);
        assert_eq!(webhook_calls(cluster).await?, before + 1);
        Ok(())
    });
}

#[test]
fn a_killed_leader_a_kubelet_restart_and_a_reboot_harm_no_other_pod() {
    with_berth(nodes(2), &[], async |cluster| {
        let pods = cluster.pods("default");
        cluster
            .install_profile(&profile("kept", Version::First))
            .await?;
        for node in ["node1", "node2"] {
            pods.create(&on_node(pod(node, "kept"), node)).await?;
        }
        let running = async || {
            anyhow::Ok([
                container_id(cluster, "node1").await?,
                container_id(cluster, "node2").await?,
            ])
        };
        let before = running().await?;

        cluster.signal(cluster.berth_pid(&cluster.leader().await?)?, Signal::KILL)?;
        cluster
            .install_profile(&profile("after-kill", Version::First))
            .await?;
        assert_eq!(running().await?, before);

        for n in [1, 2] {
            cluster.kubelet_restart(n).await?;
            // A pod that runs shows that the new kubelet has been through its admission of the old ones.
            let name = format!("after-restart-{n}");
            pods.create(&on_node(plain_pod(&name), &format!("node{n}")))
                .await?;
            pods.until(&name, "to run", is_running).await?;
        }
        assert_eq!(running().await?, before);

        cluster.node_down(2).await?;
        cluster.node_up(2, NodeOptions::default()).await?;
        cluster.node_ready(2).await?;
        let restarted =
            |pod: &Value| container(pod)["restartCount"] != 0 && container(pod)["ready"] == true;
        pods.until("node2", "to start again", restarted).await?;
        assert_eq!(cluster.confinement("node2").await?, Some(Version::First));
        let boot = cluster.nodes().get("node2").await?["status"]["nodeInfo"]["bootID"].clone();
        cluster
            .reports()
            .until("node2", "to be of the new boot", |report| {
                report["spec"]["bootId"] == boot
            })
            .await?;
        cluster.until_admitting().await?;
        assert_eq!(container_id(cluster, "node1").await?, before[0]);
        assert_eq!(cluster.failed_starts().await?, [""; 0]);
        Ok(())
    });
}
