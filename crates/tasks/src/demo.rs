//! A guided run of Berth's main job on a real cluster.

use std::path::Path;

use anyhow::{Result, ensure};
use berth_testbed::objects::{self, Version, is_closed, is_gated, is_unschedulable};
use berth_testbed::{Cluster, NodeOptions, Options, product};
use xtask::{DEMO, Step};

use crate::cargo;

/// Runs the demo. With `keep` the cluster stays until this process is ended.
pub fn run(keep: bool) -> Result<()> {
    Step::Fetch.announce(DEMO);
    berth_testbed::programs(&Options::default())?;
    Step::StartCluster.announce(DEMO);
    let image = product::image_of(&cargo::development_binary()?)?;
    step("Starting a cluster with two nodes");
    berth_testbed::run(
        Options {
            images: vec![image.clone()],
            ..Options::default()
        },
        async |cluster| {
            step("Installing the chart");
            cluster.install(&[]).await?;
            Step::Show.announce(DEMO);
            show(cluster, &["get", "pods", "-n", "berth"]).await?;
            pod_before_profile(cluster).await?;
            node_joins(cluster, &image).await?;
            ensure!(
                cluster.failed_starts().await?.is_empty(),
                "a container failed to start"
            );
            step("No container failed to start");
            if keep {
                let (netns, kubeconfig) =
                    (cluster.netns().display(), cluster.kubeconfig().display());
                println!("Ctrl-C removes the cluster. Until then, from another shell:");
                println!("  nsenter --net={netns} kubectl --kubeconfig {kubeconfig} get pods");
                std::future::pending::<()>().await;
            }
            Ok(())
        },
    )
}

async fn pod_before_profile(cluster: &Cluster) -> Result<()> {
    step("A pod names a profile that does not exist yet, and is held");
    ensure!(
        is_gated(
            &cluster
                .pods("default")
                .create(&objects::pod("early", "no-mkdir"))
                .await?
        ),
        "it is not held"
    );
    show(cluster, &["get", "pod", "early"]).await?;
    println!("Event: {}", cluster.event("early", "ProfileMissing").await?);

    step("The profile arrives. It denies mkdir, which the pod tries as it starts");
    cluster
        .install_profile(&objects::profile("no-mkdir", Version::First))
        .await?;
    show(cluster, &["get", "seccompprofiles"]).await?;
    confined(cluster, "early").await
}

async fn node_joins(cluster: &Cluster, image: &Path) -> Result<()> {
    step(
        "A pod needs a node that does not exist yet. It has no gate, so an autoscaler would see it",
    );
    let pods = cluster.pods("default");
    pods.create(&objects::on_node(
        objects::pod("newcomer", "no-mkdir"),
        "node3",
    ))
    .await?;
    pods.until("newcomer", "to be unschedulable", is_unschedulable)
        .await?;
    show(cluster, &["get", "pod", "newcomer"]).await?;

    step("The node joins. It is closed while its agent waits for an image");
    let taints = [
        "get",
        "nodes",
        "-o",
        "custom-columns=NAME:.metadata.name,TAINTS:.spec.taints[*].key",
    ];
    cluster
        .node_up(
            3,
            NodeOptions {
                skip_images: true,
                ..NodeOptions::default()
            },
        )
        .await?;
    cluster.node_ready(3).await?;
    show(cluster, &taints).await?;

    step("The agent starts and installs the profile. The node opens");
    cluster.load_image(3, image).await?;
    cluster
        .nodes()
        .until("node3", "to open", |node| !is_closed(node))
        .await?;
    show(cluster, &taints).await?;
    confined(cluster, "newcomer").await
}

async fn confined(cluster: &Cluster, pod: &str) -> Result<()> {
    ensure!(
        cluster.confinement(pod).await? == Some(Version::First),
        "{pod} is not confined"
    );
    show(cluster, &["logs", pod]).await
}

fn step(text: &str) {
    println!("\n== {text}");
}

async fn show(cluster: &Cluster, args: &[&str]) -> Result<()> {
    println!(
        "$ kubectl {}\n{}",
        args.join(" "),
        cluster.kubectl(args).await?.trim_end()
    );
    Ok(())
}
