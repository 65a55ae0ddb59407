//! What a profile adds to the start of a pod, on real nodes.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use berth_api::names;
use berth_testbed::objects::{self, Version, is_running};
use berth_testbed::product::Memory;
use berth_testbed::{Cluster, NodeOptions};
use serde_json::{Value, json};

use super::{install, judge, median, moment, note, options, spread};

const STARTS: u32 = 40;
const JOINS: u16 = 7;

pub fn run(image: &Path) -> Result<()> {
    berth_testbed::run(options(image), async |cluster| {
        cluster.install(&[]).await?;
        install(&cluster.profiles(), 0..20).await?;
        let memory = Memory::of(cluster.agent_pid(1).await?)?;
        judge(
            "Agent with 20 profiles: resident",
            memory.resident,
            20.0,
            " MiB",
        );
        judge(
            "Agent with 20 profiles: anonymous",
            memory.anonymous,
            6.0,
            " MiB",
        );
        starts(cluster).await?;
        joins(cluster).await?;
        ensure!(
            cluster.failed_starts().await?.is_empty(),
            "a container failed to start"
        );
        Ok(())
    })
}

/// The kubelet looks at its containers once a second, so the starts are spread evenly over that second.
async fn starts(cluster: &Cluster) -> Result<()> {
    let (pods, profiles) = (cluster.pods("default"), cluster.profiles());
    let time = async |round: u32, pod: Value, profile: Option<Value>| {
        tokio::time::sleep(Duration::from_secs(1) * round / STARTS).await;
        let (name, applied) = (objects::name(&pod), Instant::now());
        if let Some(profile) = profile {
            profiles.create(&profile).await?;
        }
        pods.create(&pod).await?;
        let running = moment(&pods, name, is_running).await?;
        pods.delete(name).await?;
        pods.until_gone(name).await?;
        anyhow::Ok((running - applied).as_secs_f64())
    };
    let (mut plain, mut confined) = (Vec::new(), Vec::new());
    for round in 0..STARTS {
        let name = &format!("start-{round}");
        plain.push(time(round, objects::plain_pod(name), None).await?);
        confined.push(
            time(
                round,
                objects::pod(name, name),
                Some(objects::profile(name, Version::First)),
            )
            .await?,
        );
        profiles.delete(name).await?;
    }
    note("Apply to Running: a pod with no profile", spread(&plain));
    note(
        "Apply to Running: a new profile and its pod",
        spread(&confined),
    );
    judge(
        "Apply to Running: ratio of the medians",
        median(confined) / median(plain),
        1.15,
        "",
    );
    Ok(())
}

/// The pod with no profile tolerates the taint, so it starts as it would without Berth.
async fn joins(cluster: &Cluster) -> Result<()> {
    let (pods, nodes) = (cluster.pods("default"), cluster.nodes());
    cluster
        .install_profile(&objects::profile("join", Version::First))
        .await?;
    let (mut plain, mut confined) = (Vec::new(), Vec::new());
    for n in 3..3 + JOINS {
        let (node, free, held) = (format!("node{n}"), format!("free-{n}"), format!("held-{n}"));
        let mut tolerant = objects::on_node(objects::plain_pod(&free), &node);
        tolerant["spec"]["tolerations"] =
            json!([{"key": names::DEFAULT_TAINT, "operator": "Exists"}]);
        pods.create(&tolerant).await?;
        pods.create(&objects::on_node(objects::pod(&held, "join"), &node))
            .await?;
        let ((), ready, free, held) = tokio::try_join!(
            cluster.node_up(n, NodeOptions::default()),
            moment(
                &nodes,
                &node,
                |node| objects::condition(node, "Ready")["status"] == "True"
            ),
            moment(&pods, &free, is_running),
            moment(&pods, &held, is_running),
        )?;
        plain.push((free - ready).as_secs_f64());
        confined.push((held - ready).as_secs_f64());
        cluster.node_down(n).await?;
        nodes.delete(&node).await?;
    }
    note(
        "Node Ready to Running: a pod with no profile",
        spread(&plain),
    );
    note(
        "Node Ready to Running: a pod with a profile",
        spread(&confined),
    );
    judge(
        "Node Ready to Running: difference of the medians",
        median(confined) - median(plain),
        3.0,
        " s",
    );
    Ok(())
}
