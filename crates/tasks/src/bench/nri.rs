//! What NRI adds to the creation of a container, and the memory of the agent and the host plugin.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use berth_testbed::objects::{self, Version, is_running};
use berth_testbed::product::{CONTROLLER_ON_NODE1, HOST_PLUGIN, Memory, NRI};
use berth_testbed::{Cluster, NodeOptions, Options, rules};
use serde_json::{Value, json};

use super::{install, judge, median, moment, note, options};

const STARTS: u32 = 40;
/// The node whose runtime asks both plugins, and the one whose runtime has NRI turned off.
const WITH: u16 = 2;
const WITHOUT: u16 = 3;

pub fn run(image: &Path) -> Result<()> {
    let one_node = Options {
        nodes: 1,
        ..options(image)
    };
    berth_testbed::run(one_node, async |cluster| {
        prepare(cluster).await?;
        let (mut with, mut without) = (Vec::new(), Vec::new());
        for round in 0..STARTS {
            without.push(create_container(cluster, WITHOUT, round).await?);
            with.push(create_container(cluster, WITH, round).await?);
        }
        ensure!(
            cluster.failed_starts().await?.is_empty(),
            "a container was refused"
        );
        let (with, without) = (median(with), median(without));
        note(
            "Creating a container without NRI",
            format!("{without:.1} ms"),
        );
        note(
            "Creating a container with both plugins",
            format!("{with:.1} ms"),
        );
        judge("What NRI adds", with - without, 5.0, " ms");

        // How much of the program is resident differs with how its file came into the page cache.
        let mut resident: f64 = 0.0;
        for n in [1, WITH, WITHOUT] {
            resident = resident.max(Memory::of(cluster.agent_pid(n).await?)?.resident);
        }
        judge(
            "The largest agent with NRI and 20 profiles: resident",
            resident,
            20.0,
            " MiB",
        );
        let plugin = Memory::of(
            cluster
                .host_plugin_pid(WITH)
                .context("the host plugin has ended")?,
        )?;
        judge(
            "Host plugin: resident at its peak",
            plugin.peak,
            5.0,
            " MiB",
        );
        let bytes = u32::try_from(image.with_file_name(HOST_PLUGIN).metadata()?.len())?;
        note(
            "Host plugin: on disk",
            format!("{:.1} MiB", f64::from(bytes) / 1024.0 / 1024.0),
        );
        Ok(())
    })
}

/// Both nodes have 20 profiles and meet a rule.
async fn prepare(cluster: &Cluster) -> Result<()> {
    cluster
        .install(&[&NRI[..], &[CONTROLLER_ON_NODE1]].concat())
        .await?;
    install(&cluster.profiles(), 0..19).await?;
    cluster
        .install_profile(&objects::profile("web", Version::First))
        .await?;
    let spec = json!({"allNodes": true, "allOf": [{"condition": {"type": "Ready"}}]});
    cluster
        .install_prerequisite(&rules::rule("Prerequisite", "ready", &spec))
        .await?;
    let without_nri = NodeOptions {
        without_nri: true,
        ..NodeOptions::default()
    };
    cluster.node_up(WITHOUT, without_nri).await?;
    // The runtime starts the host plugin from the second boot on.
    for state in ["Installed", "Running"] {
        if state == "Running" {
            cluster.node_down(WITH).await?;
        }
        cluster.node_up(WITH, NodeOptions::default()).await?;
        let is_so = |report: &Value| {
            report["spec"]["nri"] == json!({"connected": true, "hostPlugin": state})
        };
        moment(&cluster.reports(), &format!("node{WITH}"), is_so).await?;
    }
    cluster.node_ready(WITH).await
}

/// Starts a pod under a profile, and gives the milliseconds that the kubelet waited for its container to be created.
async fn create_container(cluster: &Cluster, n: u16, round: u32) -> Result<f64> {
    let (pods, name) = (cluster.own_pods(), format!("start-{n}-{round}"));
    let before = seconds_spent_creating(cluster, n).await?;
    pods.create(&objects::on_node(
        objects::pod(&name, "web"),
        &format!("node{n}"),
    ))
    .await?;
    moment(&pods, &name, is_running).await?;
    let spent = seconds_spent_creating(cluster, n).await? - before;
    pods.delete(&name).await?;
    pods.until_gone(&name).await?;
    Ok(spent * 1000.0)
}

async fn seconds_spent_creating(cluster: &Cluster, n: u16) -> Result<f64> {
    const SERIES: &str =
        r#"kubelet_runtime_operations_duration_seconds_sum{operation_type="create_container"} "#;
    let path = format!("/api/v1/nodes/node{n}/proxy/metrics");
    let metrics = cluster.kubectl(&["get", "--raw", &path]).await?;
    let value = metrics.lines().find_map(|line| line.strip_prefix(SERIES));
    Ok(value
        .context("the kubelet has created no container")?
        .parse()?)
}
