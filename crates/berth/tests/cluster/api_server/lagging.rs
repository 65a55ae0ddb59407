//! Which nodes are blamed when a profile is slow to arrive.

use std::{fs, time::Duration};

use anyhow::Result;
use berth_testbed::{Cluster, Fleet, objects::*};
use serde_json::{Value, json};

use crate::support::{health::*, *};

/// Joins nodes with agents, and waits for their reports.
async fn join_reporting(cluster: &Cluster, fleet: &Fleet<'_>, count: u32) -> Result<()> {
    until_newer_than_the_install(cluster).await?;
    fleet.join(0..count).await?;
    eventually("every report", async || {
        Ok(cluster.reports().list().await?.len() == count as usize)
    })
    .await
}

#[test]
fn nodes_that_never_run_an_agent_hold_up_no_profile_and_shield_no_other_node() {
    let values = ["controller.replicas=1", "taint.lagGrace=1s"];
    on_api_server(&values, async |cluster, _| {
        let (fleet, profiles) = (Fleet::new(cluster)?, cluster.profiles());
        join_reporting(cluster, &fleet, 3).await?;
        for n in [8, 9] {
            assert!(!is_closed(&fleet.register(n).await?));
        }

        profiles.create(&profile("first", Version::First)).await?;
        let is_ready_without_them = |profile: &Value| {
            let degraded = message(profile, "Degraded");
            is_ready(profile) && degraded.contains("sim8") && degraded.contains("sim9")
        };
        profiles
            .until("first", "to be Ready, and name both", is_ready_without_them)
            .await?;

        fleet.stop_agent(0);
        profiles.create(&profile("second", Version::First)).await?;
        cluster
            .nodes()
            .until("sim0", "to be closed", is_closed)
            .await?;
        profiles
            .until("second", "to be Ready", is_ready)
            .await
            .map(drop)
    });
}

#[test]
fn no_node_is_closed_while_a_slow_rollout_makes_progress() {
    const NODES: u32 = 20;
    /// All nodes together take over one and a half times the grace.
    const PAUSE: Duration = Duration::from_millis(400);
    let values = ["controller.replicas=1", "taint.lagGrace=5s"];
    on_api_server(&values, async |cluster, _| {
        let fleet = Fleet::new(cluster)?;
        join_reporting(cluster, &fleet, NODES).await?;
        let before = cluster.nodes().list().await?;
        (0..NODES).for_each(|n| fleet.stop_agent(n));

        cluster
            .profiles()
            .create(&profile("slow", Version::First))
            .await?;
        for n in 0..NODES {
            tokio::time::sleep(PAUSE).await;
            fleet.start_agent(n)?;
        }
        cluster
            .profiles()
            .until("slow", "to be Ready", is_ready)
            .await?;

        // A node that was closed and opened again has a new version.
        let mut written = cluster.nodes().list().await?;
        written.retain(|node| !before.contains(node));
        let written: Vec<&str> = written.iter().map(name).collect();
        assert!(written.is_empty(), "these nodes were closed: {written:?}");
        Ok(())
    });
}

fn pod_for_sim0(name: &str, profile: &str) -> Value {
    let mut pod = on_node(pod(name, profile), "sim0");
    pod["spec"]["tolerations"] = json!([{"key": Fleet::KEY, "operator": "Exists"}]);
    pod
}

#[test]
fn the_maximum_hold_excuses_a_node_only_for_the_profile_that_it_lacked() {
    const COMMON: [&str; 2] = ["controller.replicas=1", "taint.lagGrace=2s"];
    on_api_server(
        &[COMMON[0], COMMON[1], "maxHold=1s"],
        async |cluster, controller| {
            let (fleet, nodes, pods) = (Fleet::new(cluster)?, cluster.nodes(), cluster.own_pods());
            // No file can take the place of a folder.
            fs::create_dir_all(cluster.dir().join("fleet/sim0/operator/failing.json/inner"))?;
            join_reporting(cluster, &fleet, 2).await?;
            cluster
                .profiles()
                .create(&profile("failing", Version::First))
                .await?;
            nodes
                .until("sim0", "to be opened by the maximum hold", is_expired)
                .await?;

            // From here on the hold is long, so a node that is closed stays closed.
            controller
                .install(&[COMMON[0], COMMON[1], "maxHold=1h"])
                .await?;
            pods.create(&pod_for_sim0("excused", "failing")).await?;
            pods.until("excused", "to be released", |pod| !is_gated(pod))
                .await?;
            assert!(is_expired(&nodes.get("sim0").await?));

            fleet.stop_agent(0);
            assert!(is_gated(
                &pods.create(&pod_for_sim0("guarded", "other")).await?
            ));
            cluster
                .profiles()
                .create(&profile("other", Version::First))
                .await?;
            pods.until("guarded", "to be released", |pod| !is_gated(pod))
                .await?;
            assert!(
                is_closed(&nodes.get("sim0").await?),
                "the pod was released while its node was open and lacked the profile"
            );
            Ok(())
        },
    );
}
