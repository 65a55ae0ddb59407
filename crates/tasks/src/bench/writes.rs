//! Berth's writes on 40 nodes, from the API server's audit log.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use berth_testbed::{Cluster, Fleet, NodeOptions, Options, objects, product};
use tokio::time::sleep;

use super::{PATIENCE, install, judge, large_profile, moment, note, options};

/// How long a count waits for late writes. It is longer than any delay that the controller plans with.
const TAIL: Duration = Duration::from_secs(15);

pub fn run(image: &Path) -> Result<()> {
    berth_testbed::run(
        Options {
            audit: true,
            ..options(image)
        },
        async |cluster| {
            cluster.install(&[product::CONTROLLER_ON_NODE1]).await?;
            let (fleet, profiles) = (Fleet::new(cluster)?, cluster.profiles());
            fleet.join(0..38).await?;
            sleep(TAIL).await;

            count(
                cluster,
                "Writes to install 20 profiles on 40 nodes",
                400,
                install(&profiles, 0..20),
            )
            .await?;
            count(
                cluster,
                "Writes when a node joins, 20 profiles",
                6,
                join(cluster, 3),
            )
            .await?;
            let rest = async {
                sleep(Duration::from_mins(1).saturating_sub(TAIL)).await;
                Ok(())
            };
            count(cluster, "Writes in a minute at rest", 0, rest).await?;

            // The node is still `Ready` as far as Kubernetes knows, which is the slowest case.
            cluster.node_down(3).await?;
            let applied = Instant::now();
            profiles.create(&large_profile("despite")).await?;
            let ready = moment(&profiles, "despite", objects::is_ready).await?;
            judge(
                "New profile Ready with one node dead",
                (ready - applied).as_secs_f64(),
                15.0,
                " s",
            );
            cluster.nodes().delete("node3").await?;

            install(&profiles, 20..999).await?;
            fleet.until_open(PATIENCE).await?;
            sleep(TAIL).await;
            count(
                cluster,
                "Writes when a node joins, 1,000 profiles",
                6,
                join(cluster, 4),
            )
            .await?;
            let memory = product::Memory::of(cluster.agent_pid(4).await?)?;
            note(
                "Agent with 1,000 profiles: resident",
                format!("{:.1} MiB", memory.resident),
            );
            Ok(())
        },
    )
}

async fn join(cluster: &Cluster, n: u16) -> Result<()> {
    cluster.node_up(n, NodeOptions::default()).await?;
    cluster.node_ready(n).await?;
    moment(&cluster.nodes(), &format!("node{n}"), |node| {
        !objects::is_closed(node)
    })
    .await
    .map(drop)
}

async fn count(
    cluster: &Cluster,
    measure: &str,
    limit: u32,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let before = cluster.berth_writes()?.len();
    work.await?;
    sleep(TAIL).await;
    let mut kinds: BTreeMap<String, u32> = BTreeMap::new();
    for write in cluster.berth_writes()?.split_off(before) {
        *kinds.entry(write.resource).or_default() += 1;
    }
    judge(
        measure,
        kinds.values().sum::<u32>().into(),
        limit.into(),
        "",
    );
    for (resource, writes) in kinds {
        note(&format!("... to {resource}"), writes);
    }
    Ok(())
}
