//! A real node that lags.

use berth_testbed::{Signal, objects::*};
use serde_json::Value;

use crate::support::*;

#[test]
fn a_lagging_node_is_closed_and_opened_at_the_maximum_hold() {
    with_berth(
        nodes(2),
        &["taint.lagGrace=2s", "maxHold=15s"],
        async |cluster| {
            let (pods, nodes) = (cluster.pods("default"), cluster.nodes());
            cluster
                .install_profile(&profile("edited", Version::First))
                .await?;
            let agent = cluster.agent_pid(2).await?;
            cluster.signal(agent, Signal::STOP)?;
            cluster
                .profiles()
                .apply(&profile("edited", Version::Second))
                .await?;
            pods.create(&pod("elsewhere", "edited")).await?;

            assert_mentions(
                &cluster.event("node2", "NodeClosed").await?,
                &["operator/edited.json"],
            );
            assert_eq!(
                cluster.confinement("elsewhere").await?,
                Some(Version::Second)
            );
            assert_eq!(pods.get("elsewhere").await?["spec"]["nodeName"], "node1");
            let degraded = |profile: &Value| message(profile, "Degraded").contains("node2");
            cluster
                .profiles()
                .until("edited", "to name the node", degraded)
                .await?;

            assert_mentions(
                &cluster.event("node2", "MaximumHoldReached").await?,
                &["operator/edited.json"],
            );
            assert!(!is_closed(&nodes.get("node2").await?));
            cluster.signal(agent, Signal::CONT).ok();
            nodes.until("node2", "to catch up", is_unmarked).await?;
            let healthy = |profile: &Value| {
                is_ready(profile) && condition(profile, "Degraded")["status"] == "False"
            };
            cluster
                .profiles()
                .until("edited", "to recover", healthy)
                .await
                .map(drop)
        },
    );
}
