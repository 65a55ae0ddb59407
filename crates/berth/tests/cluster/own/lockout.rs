//! Rules that no node meets, with a taint that the controller does not tolerate.

use anyhow::Result;
use berth_testbed::{Cluster, objects::*, product::NAMESPACE, rules::*};
use serde_json::{Value, json};

use crate::support::{health::until_says, *};

const KEY: &str = "example.com/network-not-up";

fn unmet_rule(effect: &str, max_hold: &str) -> Value {
    let spec = json!({
        "allNodes": true,
        "allOf": [{"condition": {"type": "example.com/NetworkUp"}}],
        "taint": {"key": KEY, "effect": effect},
        "maxHold": max_hold,
    });
    rule("Prerequisite", "network", &spec)
}

async fn controller_uids(cluster: &Cluster) -> Result<Vec<Value>> {
    let pods = cluster.controllers().await?;
    let staying = pods
        .iter()
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    Ok(staying.map(|pod| pod["metadata"]["uid"].clone()).collect())
}

/// Waits until this many of the two nodes have the rule's taint, and this many Berth's own.
async fn until_taints(cluster: &Cluster, of_rule: usize, own: usize) -> Result<()> {
    eventually(
        &format!("{of_rule} and {own} nodes to have each taint"),
        async || {
            let nodes = cluster.nodes().list().await?;
            let with_key = nodes.iter().filter(|node| has_taint(node, KEY)).count();
            Ok((
                with_key,
                nodes.iter().filter(|node| is_closed(node)).count(),
            ) == (of_rule, own))
        },
    )
    .await
}

#[test]
fn no_rule_evicts_or_keeps_out_the_controller_and_its_taint_always_goes() {
    with_berth(nodes(2), &["controller.replicas=1"], async |cluster| {
        let (rules, before) = (cluster.prerequisites(), controller_uids(cluster).await?);
        rules.apply(&unmet_rule("NoExecute", "10s")).await?;
        until_taints(cluster, 1, 1).await?;
        until_taints(cluster, 0, 0).await?;
        assert_eq!(controller_uids(cluster).await?, before);
        rules.delete("network").await?;

        rules.apply(&unmet_rule("NoSchedule", "never")).await?;
        until_taints(cluster, 1, 1).await?;
        let words = [
            "closes every node",
            "is kept off node",
            "controller.tolerations",
        ];
        until_says(cluster, "doctor", 3, &words).await?;
        cluster.own_pods().create(&plain_pod("shop")).await?;
        let words = [
            "Prerequisite network keeps it off node1, node2",
            "no condition example.com/NetworkUp",
        ];
        until_says(cluster, "why pod/shop", 3, &words).await?;

        for pod in cluster.controllers().await? {
            cluster.pods(NAMESPACE).force_delete(name(&pod)).await?;
        }
        cluster.scale_controller(1).await?;
        rules.delete("network").await?;
        until_taints(cluster, 0, 0).await?;

        rules.apply(&unmet_rule("NoExecute", "never")).await?;
        until_taints(cluster, 1, 1).await?;
        cluster
            .helm(&["uninstall", "berth", "-n", NAMESPACE, "--wait"])
            .await?;
        until_taints(cluster, 0, 0).await
    });
}
