//! Time and memory with simulated nodes, 100 profiles and ten pods a node.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use berth_testbed::product::{self, Memory};
use berth_testbed::{Cluster, Fleet, objects};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::time::sleep;

use super::{
    PARALLEL, PATIENCE, install, judge, large_profile, median, moment, note, options, spread,
};

const PROFILES: u32 = 100;
const ROUNDS: u32 = 5;
/// Lets one measurement's last writes pass before the next.
const PAUSE: Duration = Duration::from_secs(5);

pub fn run(image: &Path, nodes: u32) -> Result<()> {
    berth_testbed::run(options(image), async |cluster| {
        let label = |measure: &str| format!("{nodes} nodes: {measure}");
        cluster.install(&[product::CONTROLLER_ON_NODE1]).await?;
        install(&cluster.profiles(), 0..PROFILES).await?;
        let fleet = Fleet::new(cluster)?;
        let (earlier, started) = (cluster.nodes_let_through().await?, Instant::now());
        fleet.join(0..nodes).await?;
        fleet.until_open(PATIENCE).await?;
        note(
            &label("all join and open"),
            format!("{:.1} s", started.elapsed().as_secs_f64()),
        );
        note(
            &label("registered without the webhook's answer"),
            cluster.nodes_let_through().await? - earlier,
        );

        let agent = cluster.agent_pid(2).await?;
        let agent_before = Memory::of(agent)?;
        run_pods(cluster, 0..nodes * 10, nodes).await?;
        sleep(PAUSE * 4).await;
        let (bare, rollout) = rollouts(cluster, nodes).await?;
        note(&label("a bare patch of every report"), spread(&bare));
        note(&label("a new profile to Ready"), spread(&rollout));
        judge(
            &label("ratio of the medians"),
            median(rollout) / median(bare),
            1.5,
            "",
        );
        let refused = cluster
            .api_server_count("flowcontrol_rejected_requests_total", "")
            .await?;
        note(&label("requests turned away so far"), refused);

        let leader = cluster.leader().await?;
        let peak = Memory::of(cluster.berth_pid(&leader)?)?.peak;
        judge(
            &label(&format!(
                "leader's peak resident memory, {} pods",
                nodes * 10
            )),
            peak,
            100.0,
            " MiB",
        );
        // A new leader lists everything at once.
        cluster
            .pods(product::NAMESPACE)
            .delete(objects::name(&leader))
            .await?;
        cluster
            .pods(product::NAMESPACE)
            .until_gone(objects::name(&leader))
            .await?;
        install(&cluster.profiles(), PROFILES..PROFILES + 1).await?;
        let peak = Memory::of(cluster.berth_pid(&cluster.leader().await?)?)?.peak;
        judge(&label("the next leader's peak"), peak, 100.0, " MiB");

        run_pods(cluster, nodes * 10..nodes * 15, nodes).await?;
        let (before, after) = (agent_before.resident, Memory::of(agent)?.resident);
        note(
            &label(&format!(
                "agent before and after {} pods elsewhere",
                nodes * 15
            )),
            format!("{before:.1} and {after:.1} MiB"),
        );
        Ok(())
    })
}

/// Binds pods to the simulated nodes, and reports them running as their kubelets would.
async fn run_pods(cluster: &Cluster, numbers: Range<u32>, nodes: u32) -> Result<()> {
    let pods = cluster.pods("default");
    let run = async |n: u32| {
        let mut pod = objects::pod(&format!("pod-{n}"), &format!("profile-{}", n % PROFILES));
        pod["spec"]["nodeName"] = Fleet::name(n % nodes).into();
        pods.create(&pod).await?;
        pods.merge_status(objects::name(&pod), &json!({"phase": "Running"}))
            .await
            .map(drop)
    };
    stream::iter(numbers)
        .map(run)
        .buffer_unordered(PARALLEL)
        .try_collect()
        .await
}

/// A rollout cannot cost less than one write for each node, so that is timed beside it.
async fn rollouts(cluster: &Cluster, nodes: u32) -> Result<(Vec<f64>, Vec<f64>)> {
    let (reports, profiles) = (cluster.reports(), cluster.profiles());
    let (mut bare, mut rollout) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let patch = json!({"metadata": {"annotations": {"round": round.to_string()}}});
        let write = async |n| reports.merge(&Fleet::name(n), &patch).await.map(drop);
        let started = Instant::now();
        stream::iter(0..nodes)
            .map(write)
            .buffer_unordered(PARALLEL)
            .try_collect::<()>()
            .await?;
        bare.push(started.elapsed().as_secs_f64());
        sleep(PAUSE).await;

        let name = format!("rollout-{round}");
        let started = Instant::now();
        profiles.create(&large_profile(&name)).await?;
        // `Ready` alone could be had by closing the slowest nodes.
        let everywhere = |profile: &_| {
            objects::is_ready(profile)
                && objects::condition(profile, "Degraded")["status"] == "False"
        };
        rollout.push((moment(&profiles, &name, everywhere).await? - started).as_secs_f64());
        sleep(PAUSE).await;
    }
    Ok((bare, rollout))
}
