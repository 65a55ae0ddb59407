//! A process or a node dies, and the damage stays small.

use berth_testbed::{NodeOptions, Signal, objects::*};
use serde_json::Value;

use crate::support::*;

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
