//! Time and memory with simulated nodes and 100 profiles.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use berth_api::NodeReport;
use berth_runtime::feed::{self, Collection, News};
use berth_testbed::product::{self, Memory};
use berth_testbed::{Cluster, Fleet, objects, rules};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{
    PARALLEL, PATIENCE, install, judge, large_profile, median, moment, note, options, spread,
};

const PROFILES: u32 = 100;
const ROUNDS: u32 = 3;
/// Lets one measurement's last writes pass before the next.
const PAUSE: Duration = Duration::from_secs(5);
const VALUES: [&str; 2] = [product::CONTROLLER_ON_NODE1, "agent.listProfiles=false"];

pub fn run(image: &Path, nodes: u32) -> Result<()> {
    let label = |measure: &str| format!("{nodes} nodes: {measure}");
    note(
        &label("the simulated agents"),
        format!(
            "share their watches and connections, write no files, and work {PARALLEL} at a time"
        ),
    );
    let bare = berth_testbed::run(options(image), async |cluster| {
        register(cluster, nodes).await
    })?;
    note(&label("register without Berth"), format!("{bare:.1} s"));
    // Kubernetes creates and schedules a pod on each new node for any DaemonSet, and so for the agent's.
    let with_daemon_set = berth_testbed::run(options(image), async |cluster| {
        let mut pod = objects::plain_pod("idle");
        pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        let daemon_sets = cluster.workloads("DaemonSet", "default");
        daemon_sets
            .create(&rules::workload("DaemonSet", &pod))
            .await?;
        register(cluster, nodes).await
    })?;
    note(
        &label("the same with one idle DaemonSet"),
        format!("{with_daemon_set:.1} s"),
    );

    berth_testbed::run(options(image), async |cluster| {
        cluster.install(&VALUES).await?;
        install(&cluster.profiles(), 0..PROFILES).await?;
        let fleet = Fleet::large(cluster, PARALLEL)?;
        let joined = join(cluster, &fleet, nodes, &label).await?;
        judge(
            &label("joining against registering"),
            joined / bare,
            2.0,
            "",
        );
        note(
            &label("joining against registering with a DaemonSet"),
            format!("{:.2}", joined / with_daemon_set),
        );
        sleep(PAUSE).await;

        let agent = cluster.agent_pid(2).await?;
        let agent_before = Memory::of(agent)?.resident;
        run_a_pod_on_each(cluster, nodes).await?;
        sleep(PAUSE).await;
        rollouts(cluster, nodes, &label).await?;
        let largest = largest_spec(&cluster.reports().list().await?)?;
        judge(
            &label("the largest report's spec"),
            largest.into(),
            1000.0,
            " bytes",
        );
        let refused = cluster
            .api_server_count("flowcontrol_rejected_requests_total", "")
            .await?;
        note(&label("requests turned away so far"), refused);

        leaders(cluster, &label).await?;
        note(
            &label("a real agent before the pods start"),
            format!("{agent_before:.1} MiB"),
        );
        let agent_after = Memory::of(agent)?.resident;
        judge(&label("that agent at the end"), agent_after, 20.0, " MiB");
        Ok(())
    })
}

async fn for_each(numbers: Range<u32>, work: impl AsyncFn(u32) -> Result<()>) -> Result<()> {
    stream::iter(numbers)
        .map(|n| work(n))
        .buffer_unordered(PARALLEL)
        .try_collect()
        .await
}

/// The seconds until every node has registered and is open, with no agents.
async fn register(cluster: &Cluster, nodes: u32) -> Result<f64> {
    let fleet = Fleet::new(cluster)?;
    let work = for_each(0..nodes, async |n| fleet.register(n).await.map(drop));
    time_until_open(cluster, nodes, work).await
}

/// The seconds until every node has registered, has reported and is open.
async fn join(
    cluster: &Cluster,
    fleet: &Fleet<'_>,
    nodes: u32,
    label: &impl Fn(&str) -> String,
) -> Result<f64> {
    let earlier = cluster.nodes_let_through().await?;
    let join_one = async |n| {
        fleet.register(n).await?;
        fleet.start_agent(n)
    };
    // A node that the webhook missed is open before it has reported.
    let reports = Collection::all::<NodeReport>();
    let join_all = async {
        let reported = until_all(cluster, &reports, nodes, |_| true);
        tokio::try_join!(for_each(0..nodes, join_one), reported).map(drop)
    };
    let seconds = time_until_open(cluster, nodes, join_all).await?;
    note(&label("all join and open"), format!("{seconds:.1} s"));
    note(
        &label("registered without the webhook's answer"),
        cluster.nodes_let_through().await? - earlier,
    );
    Ok(seconds)
}

/// The seconds until `work` is done and every simulated node takes pods. Kubernetes too taints a node that registers,
/// and lifts that taint.
async fn time_until_open(
    cluster: &Cluster,
    nodes: u32,
    work: impl Future<Output = Result<()>>,
) -> Result<f64> {
    let is_open = |node: &Value| {
        let taints = objects::items(&node["spec"]["taints"]);
        taints.iter().all(|taint| taint["key"] == Fleet::KEY)
    };
    let (all, started) = (Collection::at("/api/v1/nodes"), Instant::now());
    tokio::try_join!(work, until_all(cluster, &all, nodes, is_open))?;
    Ok(started.elapsed().as_secs_f64())
}

/// Waits until the object of each simulated node passes a test. Polling would take time from what is being timed.
async fn until_all(
    cluster: &Cluster,
    collection: &Collection,
    nodes: u32,
    test: impl Fn(&Value) -> bool + Send,
) -> Result<()> {
    let names: BTreeSet<String> = (0..nodes).map(Fleet::name).collect();
    let (sender, mut left) = watch::channel(names.clone());
    let on = move |news: News<'_>| {
        let News::Put(json) = news else { return };
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let name = objects::name(&object);
        sender.send_modify(|left| {
            if test(&object) {
                left.remove(name);
            } else if names.contains(name) {
                left.insert(name.into());
            }
        });
    };
    let client = cluster.client();
    let finished = tokio::select! {
        never = feed::follow(&client, collection, on) => match never {},
        waited = timeout(PATIENCE, left.wait_for(BTreeSet::is_empty)) => waited.is_ok(),
    };
    let (path, count) = (&collection.path, left.borrow().len());
    ensure!(finished, "gave up waiting for {count} of {path}");
    Ok(())
}

/// Binds a pod to each simulated node.
async fn run_a_pod_on_each(cluster: &Cluster, nodes: u32) -> Result<()> {
    let pods = cluster.pods("default");
    for_each(0..nodes, async |n| {
        let mut pod = objects::pod(&format!("pod-{n}"), &format!("profile-{}", n % PROFILES));
        pod["spec"]["nodeName"] = Fleet::name(n).into();
        pods.create(&pod).await.map(drop)
    })
    .await
}

/// A rollout cannot cost less than one write for each node, so that is timed beside it.
async fn rollouts(cluster: &Cluster, nodes: u32, label: &impl Fn(&str) -> String) -> Result<()> {
    let (reports, profiles) = (cluster.reports(), cluster.profiles());
    let (mut bare, mut rollout) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let patch = json!({"metadata": {"annotations": {"round": round.to_string()}}});
        let write = async |n| reports.merge(&Fleet::name(n), &patch).await.map(drop);
        let started = Instant::now();
        for_each(0..nodes, write).await?;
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
    note(&label("a bare patch of every report"), spread(&bare));
    note(&label("a new profile to Ready"), spread(&rollout));
    let ratio = median(rollout) / median(bare);
    judge(&label("the profile against the patches"), ratio, 1.3, "");
    Ok(())
}

fn largest_spec(reports: &[Value]) -> Result<u32> {
    let sizes = reports.iter().map(|one| one["spec"].to_string().len());
    Ok(sizes.max().unwrap_or_default().try_into()?)
}

/// The memory of the leader, and of the next, which lists everything at once.
async fn leaders(cluster: &Cluster, label: &impl Fn(&str) -> String) -> Result<()> {
    let leader = cluster.leader().await?;
    let peak = Memory::of(cluster.berth_pid(&leader)?)?.peak;
    judge(&label("the leader's peak, resident"), peak, 200.0, " MiB");

    let pods = cluster.pods(product::NAMESPACE);
    pods.delete(objects::name(&leader)).await?;
    pods.until_gone(objects::name(&leader)).await?;
    install(&cluster.profiles(), PROFILES..PROFILES + 1).await?;
    let peak = Memory::of(cluster.berth_pid(&cluster.leader().await?)?)?.peak;
    judge(&label("the next leader's peak"), peak, 200.0, " MiB");
    Ok(())
}
