//! What an agent is sent.

use anyhow::Result;
use berth_testbed::{Fleet, objects::*};
use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "adds a node, and takes a minute; run `cargo xtask test --all`"]
fn an_agent_is_not_sent_the_pods_of_other_nodes() {
    const PODS: u64 = 200;
    const BALLAST: u64 = 50_000;
    alone(async |cluster| {
        join(cluster, 2).await?;
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        Fleet::new(cluster)?.register(1).await?;
        let received = async || -> Result<u64> {
            let table = cluster.node_exec(2, &["cat", "/proc/net/dev"]).await?;
            let line = table
                .lines()
                .find_map(|line| line.trim().strip_prefix("eth0:"))
                .expect("the node's link");
            Ok(line.split_whitespace().next().unwrap().parse()?)
        };
        let before = received().await?;
        for n in 0..PODS {
            let mut heavy = pod(&format!("heavy-{n}"), "any");
            heavy["spec"]["nodeName"] = "sim1".into();
            heavy["metadata"]["annotations"] =
                json!({"ballast": "x".repeat(usize::try_from(BALLAST)?)});
            cluster.own_pods().create(&heavy).await?;
        }
        // Its own node's pod comes after those in the same watch, had they been sent.
        cluster
            .own_pods()
            .create(&on_node(pod("own", "any"), "node2"))
            .await?;
        assert_eq!(cluster.confinement("own").await?, Some(Version::First));
        let sent = received().await? - before;
        assert!(sent < PODS * BALLAST / 10, "node2 received {sent} bytes");
        Ok(())
    });
}
