//! Pods that are already bound when their node boots.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;
use berth_api::names;
use berth_testbed::{Cluster, objects::*};
use serde_json::json;

use super::{until_host_plugin_is, until_nodes_count, until_stored, values};
use crate::support::{
    health::until_says,
    node_sensor::{self, *},
    *,
};

/// Runs the sensor and the witness `shop` on the guarded node.
async fn start_shop(cluster: &Cluster, max_hold: &str) -> Result<()> {
    node_sensor::install(cluster, max_hold).await?;
    cluster.own_pods().create(&witness("shop")).await?;
    assert_eq!(until_started(cluster, "shop").await?, "guarded");
    Ok(())
}

async fn until_plugin_is_gone(cluster: &Cluster) -> Result<()> {
    eventually("the host plugin to go", async || {
        let is_gone = |n| {
            cluster.host_plugin_pid(n).is_none()
                && fs::read_dir(cluster.plugin_dir(n)).unwrap().count() == 0
        };
        Ok(is_gone(1) && is_gone(2))
    })
    .await
}

#[test]
fn a_bound_pod_waits_for_the_sensor_after_a_reboot_until_the_host_plugin_is_turned_off() {
    with_berth(nodes(2), &values(&[]), async |cluster| {
        start_shop(cluster, "never").await?;
        let mut tolerant = witness("tolerant");
        tolerant["spec"]["tolerations"] =
            json!([{"key": names::DEFAULT_TAINT, "operator": "Exists"}]);
        let tolerant = cluster.own_pods().create(&tolerant).await?;
        until_stored(cluster, tolerant["metadata"]["uid"].as_str().unwrap()).await?;
        until_host_plugin_is(cluster, "node2", "Installed").await?;

        reboot(cluster).await?;
        assert_mentions(
            &until_held(cluster, "shop").await?,
            &["Prerequisite sensor", "DaemonSet default/sensor"],
        );
        assert_eq!(until_started(cluster, "tolerant").await?, "early");
        assert_eq!(until_started(cluster, "shop").await?, "guarded");
        let runs = |pod: &serde_json::Value| container(pod)["state"]["running"].is_object();
        let shop = cluster
            .own_pods()
            .until("shop", "to run again", runs)
            .await?;
        assert_eq!(
            container(&shop)["restartCount"],
            1,
            "only the reboot counts"
        );
        assert_mentions(
            &cluster.event("shop", "Failed").await?,
            &["Berth holds this container"],
        );

        until_host_plugin_is(cluster, "node2", "Running").await?;
        until_says(
            cluster,
            "status",
            0,
            &["NRI: 1 host-plugin, 1 plugin-pending"],
        )
        .await?;
        until_says(cluster, "why node/node2", 0, &["also right after a boot"]).await?;
        until_nodes_count(cluster, "host-plugin", 1.0).await?;

        // An agent that only restarts leaves the plugin alone.
        let plugin = cluster.host_plugin_pid(2);
        cluster.install(&values(&["logLevel=warn"])).await?;
        assert!(plugin.is_some() && cluster.host_plugin_pid(2) == plugin);
        cluster.install(&[CONTROLLER_ON_NODE1]).await?;
        until_plugin_is_gone(cluster).await?;

        reboot(cluster).await?;
        assert_eq!(until_started(cluster, "shop").await?, "early");
        Ok(())
    });
}

#[test]
#[ignore = "it takes three minutes"]
fn in_ten_reboots_a_bound_pod_never_starts_early_and_uninstalling_removes_the_plugin() {
    with_berth(nodes(2), &values(&[]), async |cluster| {
        start_shop(cluster, "never").await?;
        until_stored(cluster, "prerequisite/sensor").await?;
        until_host_plugin_is(cluster, "node2", "Installed").await?;
        for boot in 1..=10 {
            reboot(cluster).await?;
            assert_eq!(
                until_started(cluster, "shop").await?,
                "guarded",
                "in boot {boot}"
            );
        }
        cluster
            .helm(&["uninstall", "berth", "-n", "berth", "--wait"])
            .await?;
        until_plugin_is_gone(cluster).await?;
        reboot(cluster).await?;
        assert_eq!(until_started(cluster, "shop").await?, "early");
        Ok(())
    });
}

/// With no API server a kubelet knows only its static pods.
#[test]
#[ignore = "it takes two minutes"]
fn a_node_that_boots_with_no_api_server_runs_its_pods_after_the_maximum_hold() {
    const MAX_HOLD: Duration = Duration::from_secs(40);
    with_berth(nodes(2), &values(&[]), async |cluster| {
        start_shop(cluster, "40s").await?;
        let mut etcd = witness("etcd");
        etcd["metadata"]["namespace"] = "kube-system".into();
        for pod in [witness("static"), etcd] {
            cluster.add_static_pod(GUARDED, &pod)?;
            until_started(cluster, name(&pod)).await?;
        }
        until_stored(cluster, "prerequisite/sensor").await?;
        until_host_plugin_is(cluster, "node2", "Installed").await?;

        cluster.apiserver_stop().await?;
        cluster.node_down(GUARDED).await?;
        let booted = Instant::now();
        power_on(cluster).await?;
        assert_eq!(until_started(cluster, "etcd").await?, "early");
        assert_eq!(
            testimony(cluster, "static").await,
            None,
            "the control plane has waited too"
        );
        assert_eq!(until_started(cluster, "static").await?, "early");
        assert!(
            booted.elapsed() >= MAX_HOLD,
            "it started before the maximum hold had passed"
        );

        // The hold has run out for this boot, so the agent starts none anew.
        cluster.apiserver_start().await?;
        assert_eq!(until_started(cluster, "shop").await?, "early");
        Ok(())
    });
}
