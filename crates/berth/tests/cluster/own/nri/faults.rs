//! What becomes of a node whose host plugin or agent is in trouble.

use std::fs;

use anyhow::{Context, Result};
use berth_testbed::{Cluster, NodeOptions, Signal, objects::*};

use super::{until_host_plugin_is, until_nodes_count, until_stored, until_warning, values};
use crate::support::{
    health::until_says,
    node_sensor::{self, *},
    *,
};

async fn start_a_pod(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.own_pods().create(&witness(name)).await?;
    until_started(cluster, name).await.map(drop)
}

async fn damaged_orders_hold_nothing(cluster: &Cluster) -> Result<()> {
    cluster.node_down(GUARDED).await?;
    let file = cluster.plugin_dir(GUARDED).join(".berth/orders.json");
    fs::write(&file, &fs::read(&file)?[..40])?;
    power_on(cluster).await?;
    until_started(cluster, "shop").await?;
    until_warning(
        cluster,
        "node2",
        "NriPluginFaulty",
        "cannot read /var/lib/nri/plugins/.berth/orders.json",
    )
    .await?;
    until_says(
        cluster,
        "doctor",
        3,
        &["NriPluginFaulty", "start unchecked"],
    )
    .await?;
    until_stored(cluster, "prerequisite/sensor").await
}

async fn a_plugin_that_hangs_is_dropped(cluster: &Cluster) -> Result<()> {
    until_host_plugin_is(cluster, "node2", "Running").await?;
    cluster.signal(
        cluster.host_plugin_pid(GUARDED).context("no host plugin")?,
        Signal::STOP,
    )?;
    start_a_pod(cluster, "past-the-plugin").await?;
    until_host_plugin_is(cluster, "node2", "Dropped").await?;
    until_nodes_count(cluster, "plugin-failed", 1.0).await?;
    for command in ["status", "doctor"] {
        until_says(
            cluster,
            command,
            3,
            &[
                "Nodes node2: The host plugin does not work",
                "NriPluginDropped",
            ],
        )
        .await?;
    }
    Ok(())
}

async fn an_agent_that_hangs_is_dropped_and_comes_back(cluster: &Cluster) -> Result<()> {
    let agent = cluster.agent_pid(GUARDED).await?;
    cluster.signal(agent, Signal::STOP)?;
    start_a_pod(cluster, "past-the-agent").await?;
    until_nodes_count(cluster, "unguarded", 1.0).await?;
    cluster.signal(agent, Signal::CONT)?;
    until_warning(cluster, "node2", "NriPluginDropped", "dropped the agent").await?;
    until_nodes_count(cluster, "unguarded", 0.0).await
}

async fn a_plugin_that_crashes_at_boot_holds_nothing(cluster: &Cluster) -> Result<()> {
    cluster.node_down(GUARDED).await?;
    let program = cluster.plugin_dir(GUARDED).join("10-berth");
    fs::write(&program, "#!/bin/sh\nkill -SEGV $$\n")?;
    power_on(cluster).await?;
    until_started(cluster, "shop").await?;
    until_warning(cluster, "node2", "NriPluginFaulty", "did not start").await?;
    assert!(
        fs::read(&program)?.starts_with(b"\x7fELF"),
        "the agent has not restored it"
    );

    reboot(cluster).await?;
    assert_eq!(until_started(cluster, "shop").await?, "guarded");
    cluster.signal(
        cluster.host_plugin_pid(GUARDED).context("no host plugin")?,
        Signal::KILL,
    )?;
    until_host_plugin_is(cluster, "node2", "Dropped").await?;
    start_a_pod(cluster, "past-the-crash").await
}

async fn a_full_disk_is_reported(cluster: &Cluster) -> Result<()> {
    const OWN: &str = "/var/lib/nri/plugins/.berth";
    let fill = format!(
        "mount -t tmpfs -o size=64k tmpfs {OWN} && (cat /dev/zero > {OWN}/ballast || true)"
    );
    cluster.node_exec(GUARDED, &["sh", "-c", &fill]).await?;
    // Only a new container sees the mount.
    cluster.signal(cluster.agent_pid(GUARDED).await?, Signal::KILL)?;
    until_warning(cluster, "node2", "NriPluginFaulty", "No space left").await?;
    until_host_plugin_is(cluster, "node2", "Failed").await?;
    start_a_pod(cluster, "on-a-full-disk").await?;
    cluster
        .node_exec(GUARDED, &["rm", &format!("{OWN}/ballast")])
        .await?;
    until_host_plugin_is(cluster, "node2", "Dropped")
        .await
        .map(drop)
}

/// The rule has no maximum hold, so no clock starts these pods.
#[test]
#[ignore = "it takes two minutes"]
fn no_fault_of_a_plugin_keeps_pods_from_starting_and_each_is_reported() {
    with_berth(nodes(2), &values(&["maxHold=never"]), async |cluster| {
        node_sensor::install(cluster, "never").await?;
        cluster
            .install_profile(&profile("web", Version::First))
            .await?;
        start_a_pod(cluster, "shop").await?;
        until_stored(cluster, "prerequisite/sensor").await?;
        until_host_plugin_is(cluster, "node2", "Installed").await?;

        damaged_orders_hold_nothing(cluster).await?;
        a_plugin_that_hangs_is_dropped(cluster).await?;
        an_agent_that_hangs_is_dropped_and_comes_back(cluster).await?;
        a_plugin_that_crashes_at_boot_holds_nothing(cluster).await?;
        a_full_disk_is_reported(cluster).await
    });
}

#[test]
fn a_node_whose_runtime_has_no_nri_is_named_and_still_runs_pods() {
    with_berth(nodes(1), &values(&[]), async |cluster| {
        let without_nri = NodeOptions {
            without_nri: true,
            ..NodeOptions::default()
        };
        cluster.node_up(GUARDED, without_nri).await?;
        until_warning(cluster, "node2", "NriUnavailable", "/var/run/nri/nri.sock").await?;
        start_a_pod(cluster, "shop").await?;
        until_nodes_count(cluster, "plugin-pending", 1.0).await?;
        until_nodes_count(cluster, "unguarded", 1.0).await?;
        for command in ["status", "doctor", "why node/node2"] {
            until_says(
                cluster,
                command,
                3,
                &["node2: Containers are not held", "NriUnavailable"],
            )
            .await?;
        }
        Ok(())
    });
}
