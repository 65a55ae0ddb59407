//! When simulated nodes are closed and opened.

use anyhow::Result;
use berth_api::names;
use berth_testbed::{Cluster, Fleet, objects::*};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::support::*;

/// Edits a node's taints as a careful controller does: on the version that it read.
async fn edit_taints(cluster: &Cluster, node: &str, edit: impl Fn(&mut Vec<Value>)) -> Result<()> {
    eventually(&format!("an edit of {node}"), async || {
        let seen = cluster.nodes().get(node).await?;
        let mut taints = items(&seen["spec"]["taints"]).to_vec();
        edit(&mut taints);
        let version = &seen["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
        cluster.nodes().merge(node, &patch).await.map(|_| true)
    })
    .await
}

#[test]
fn another_writers_taints_are_neither_lost_nor_revived() {
    const NODES: u32 = 50;
    const ROUNDS: usize = 12;
    on_api_server(&[], async |cluster, _| {
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        let fleet = &Fleet::new(cluster)?;
        let theirs = |round: usize| format!("example.com/round-{round}");
        let is_theirs = |taint: &Value| {
            taint["key"]
                .as_str()
                .is_some_and(|key| key.starts_with("example.com/"))
        };

        let race = async |n: u32| {
            assert!(is_closed(&fleet.register(n).await?));
            let node = Fleet::name(n);
            for round in 0..ROUNDS {
                if round == 1 + n as usize % 4 {
                    fleet.start_agent(n)?;
                }
                // Each round must find exactly the last round's taint.
                edit_taints(cluster, &node, |taints| {
                    let found: Vec<Value> =
                        taints.extract_if(.., |taint| is_theirs(taint)).collect();
                    let found: Vec<&str> = found
                        .iter()
                        .map(|taint| taint["key"].as_str().unwrap())
                        .collect();
                    assert_eq!(
                        found,
                        Vec::from_iter(round.checked_sub(1).map(theirs)),
                        "on {node}"
                    );
                    taints.push(json!({"key": theirs(round), "effect": "NoSchedule"}));
                })
                .await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..NODES).map(race)).await?;
        fleet.until_open(PATIENCE).await?;
        for node in cluster.nodes().select(Fleet::KEY).await? {
            let found = items(&node["spec"]["taints"])
                .iter()
                .filter(|taint| is_theirs(taint));
            assert_eq!(
                found.map(|taint| &taint["key"]).collect::<Vec<_>>(),
                [&theirs(ROUNDS - 1)]
            );
            assert!(has_taint(&node, Fleet::KEY));
        }
        Ok(())
    });
}

#[test]
fn no_taint_outlives_its_reason() {
    on_api_server(&[], async |cluster, controller| {
        let (fleet, nodes) = (Fleet::new(cluster)?, cluster.nodes());
        assert!(
            !is_closed(&fleet.register(0).await?),
            "there is no profile to wait for"
        );
        fleet.leave(0..1).await?;
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        let windows =
            json!({"metadata": {"name": "windows", "labels": {"kubernetes.io/os": "windows"}}});
        assert!(
            !is_closed(&nodes.dry_run(&windows).await?),
            "it gets no agent"
        );
        for n in 1..4 {
            assert!(is_closed(&fleet.register(n).await?));
        }

        nodes
            .merge(
                "sim1",
                &json!({"metadata": {"labels": {"kubernetes.io/os": "other"}}}),
            )
            .await?;
        nodes
            .until(
                "sim1",
                "to open once the agent no longer selects it",
                is_unmarked,
            )
            .await?;

        // Having been lifted once is no reason to leave it the next time.
        fleet.start_agent(2)?;
        nodes.until("sim2", "to open", is_unmarked).await?;
        let taint = json!({"key": names::DEFAULT_TAINT, "effect": "NoSchedule"});
        edit_taints(cluster, "sim2", |taints| taints.push(taint.clone())).await?;
        nodes.until("sim2", "to open again", is_unmarked).await?;

        assert!(is_closed(&nodes.get("sim3").await?));
        controller.scale(0).await?;
        cluster.profiles().delete("any").await?;
        controller.scale(1).await?;
        nodes
            .until("sim3", "to open once the last profile is gone", is_unmarked)
            .await
            .map(drop)
    });
}
