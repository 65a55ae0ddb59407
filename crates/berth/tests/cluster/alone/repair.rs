//! Repair that does not help.

use std::time::Duration;

use berth_testbed::{objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::{repair::*, *};

#[test]
fn repair_cannot_loop() {
    alone(async |cluster| {
        let pods = cluster.own_pods();
        let undone = start(
            cluster,
            &labelled(labelled(plain_pod("undone"), "side"), "zzz-undo"),
            1,
        )
        .await?
        .remove(0);
        let undo = |request: &Value| match request["object"]["spec"]["initContainers"] {
            Value::Null => json!([]),
            _ => json!([{"op": "remove", "path": "/spec/initContainers"}]),
        };
        cluster.add_injector("zzz-undo", undo).await?;
        start(cluster, &plain_pod("late"), 1).await?;
        cluster.install_sidecar(&evicting("side")).await?;
        assert_mentions(
            &cluster.event(name(&undone), "RepairBlocked").await?,
            &["a replacement would be refused"],
        );

        // These pods get their label only once they exist, so a dry run passes and every real replacement is missed.
        let label_late = async || {
            for pod in pods.select("app=late,!side").await? {
                pods.merge(
                    name(&pod),
                    &json!({"metadata": {"labels": {"side": "true"}}}),
                )
                .await?;
            }
            anyhow::Ok(())
        };
        tokio::time::sleep(Duration::from_secs(1)).await;
        let given_up = async |times| {
            eventually("Berth to give up", async || {
                label_late().await?;
                assert!(
                    cluster.events("Repaired").await?.len() <= 1,
                    "a replacement was evicted too"
                );
                let events = cluster.events("MissedMutation").await?;
                Ok(events
                    .iter()
                    .filter(|event| event["message"].to_string().contains("did not help"))
                    .count()
                    == times)
            })
            .await
        };
        given_up(1).await?;
        cluster
            .pods("berth")
            .delete(name(&cluster.leader().await?))
            .await?;
        given_up(2).await?;
        assert_eq!(cluster.events("Repaired").await?.len(), 1);
        assert_kept(cluster, &undone).await
    });
}
