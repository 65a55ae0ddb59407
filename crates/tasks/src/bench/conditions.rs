//! How fast 1,000 simulated nodes follow a change of a condition.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use berth_testbed::{Fleet, product, rules};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;

use super::{PARALLEL, PATIENCE, judge, median, note, options, spread};

const NODES: u32 = 1000;
const ROUNDS: u32 = 6;

async fn for_every_node(write: impl AsyncFn(u32) -> Result<serde_json::Value>) -> Result<()> {
    stream::iter(0..NODES)
        .map(async |n| write(n).await.map(drop))
        .buffer_unordered(PARALLEL)
        .try_collect()
        .await
}

async fn timed(work: impl Future<Output = Result<()>>) -> Result<f64> {
    sleep(Duration::from_secs(2)).await;
    let started = Instant::now();
    work.await?;
    Ok(started.elapsed().as_secs_f64())
}

/// The change is itself a write to every node, and shares the cores with Berth's. So the same change of a condition that
/// no rule reads is timed too, and taken off.
pub fn run(image: &Path) -> Result<()> {
    berth_testbed::run(options(image), async |cluster| {
        cluster.install(&[product::CONTROLLER_ON_NODE1]).await?;
        let (fleet, nodes) = (Fleet::new(cluster)?, cluster.nodes());
        for_every_node(async |n| fleet.register(n).await).await?;
        let report = async |condition: &str, status: &str| {
            let conditions = Fleet::conditions(condition, status, Timestamp::now());
            for_every_node(async |n| nodes.merge_status(&Fleet::name(n), &conditions).await).await
        };
        let requirement = json!({"condition": {"type": "Agent", "defaultStatus": "True"}});
        let spec = json!({"nodeSelector": {"matchLabels": {Fleet::KEY: "true"}}, "hold": "Continuous", "allOf": [requirement]});
        cluster
            .install_prerequisite(&rules::rule("Prerequisite", "agent", &spec))
            .await?;
        let leader = cluster.leader().await?;
        let (mut bare, mut alone, mut followed) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            let (status, waiting) = if round % 2 == 0 {
                ("False", NODES)
            } else {
                ("True", 0)
            };
            if round % 2 == 0 {
                alone.push(timed(report("Other", "False")).await?);
            }
            let patch = json!({"metadata": {"annotations": {"round": round.to_string()}}});
            bare.push(
                timed(for_every_node(async |n| {
                    nodes.merge(&Fleet::name(n), &patch).await
                }))
                .await?,
            );
            let follow = async {
                let started = Instant::now();
                report("Agent", status).await?;
                while (cluster
                    .metric(&leader, "berth_nodes{state=\"waiting\"}")
                    .await?
                    - f64::from(waiting))
                .abs()
                    > 0.5
                {
                    ensure!(started.elapsed() < PATIENCE, "the nodes did not follow");
                    sleep(Duration::from_millis(100)).await;
                }
                Ok(())
            };
            followed.push(timed(follow).await?);
        }
        note("1,000 bare Node patches", spread(&bare));
        note(
            "A condition changed on 1,000 nodes, with no rule on it",
            spread(&alone),
        );
        note(
            "The same with a rule, until every taint has followed",
            spread(&followed),
        );
        judge(
            "The difference, against the bare patches",
            (median(followed) - median(alone)) / median(bare),
            1.5,
            "",
        );
        Ok(())
    })
}
