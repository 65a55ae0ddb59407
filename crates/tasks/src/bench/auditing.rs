//! What an audit and `denials.enabled` cost a process that does nothing but syscalls, beside what recording costs, and
//! how many writes a million denials cause.

use std::path::Path;

use anyhow::{Context, Result};
use berth_testbed::objects::{items, pod, profile_with};
use berth_testbed::{Cluster, Options, wait};
use serde_json::{Value, json};

use super::recording::{install, start_recorded, stop_recorded, until_no_probe};
use super::{PATIENCE, fastest, judge, note, options, spread};

const ROUNDS: usize = 2;
const MILLION: u32 = 1_000_000;
/// The rule of [`sized_reads`] denies reads of this many bytes, and no others.
const DENIED_SIZE: u32 = 7;

/// The seconds that each kind of run took.
#[derive(Default)]
struct Times {
    alone: Vec<f64>,
    recorded: Vec<f64>,
    audited: Vec<f64>,
    beside: Vec<f64>,
}

/// Times a million reads of `size` bytes, and as many writes.
async fn copy(cluster: &Cluster, pod: &str, size: u32) -> Result<f64> {
    let dd =
        format!("dd if=/dev/zero of=/dev/null bs={size} count={MILLION} conv=noerror 2>/dev/null");
    let script = format!("time -f %e sh -c '{dd}' 2>&1");
    let output = cluster
        .kubectl(&["exec", pod, "--", "sh", "-c", &script])
        .await?;
    Ok(output.lines().last().context("no time")?.parse()?)
}

async fn thrice(cluster: &Cluster, pod: &str) -> Result<Vec<f64>> {
    let mut seconds = Vec::new();
    for _ in 0..3 {
        seconds.push(copy(cluster, pod, 1).await?);
    }
    Ok(seconds)
}

/// Installs a profile with one rule, and starts a pod of the same name under it.
async fn start(cluster: &Cluster, name: &str, mut rule: Value, is_audited: bool) -> Result<()> {
    rule["action"] = "SCMP_ACT_ERRNO".into();
    let mut spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]});
    if is_audited {
        spec["mode"] = "Audit".into();
    }
    cluster.install_profile(&profile_with(name, &spec)).await?;
    cluster.pods("default").create(&pod(name, name)).await?;
    cluster.pod_log("default", name).await.map(drop)
}

async fn stop(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.pods("default").force_delete(name).await?;
    cluster.profiles().delete(name).await?;
    cluster.profiles().until_gone(name).await
}

fn sized_reads() -> Value {
    json!({"names": ["read"], "args": [{"index": 2, "op": "SCMP_CMP_EQ", "value": DENIED_SIZE}]})
}

/// The kinds of run take turns, so that a change in the machine's speed touches them alike.
async fn allowed_calls(cluster: &Cluster) -> Result<Times> {
    let mut times = Times::default();
    for _ in 0..ROUNDS {
        until_no_probe(cluster).await?;
        times.alone.extend(thrice(cluster, "neighbour").await?);
        start(cluster, "audited", json!({"names": ["mount"]}), true).await?;
        times.audited.extend(thrice(cluster, "audited").await?);
        times.beside.extend(thrice(cluster, "neighbour").await?);
        stop(cluster, "audited").await?;
        until_no_probe(cluster).await?;
        start_recorded(cluster).await?;
        times.recorded.extend(thrice(cluster, "recorded").await?);
        stop_recorded(cluster).await?;
    }
    until_no_probe(cluster).await?;
    Ok(times)
}

/// Makes a million calls that are, or would be, denied. Gives the seconds, and Berth's writes until `is_counted`.
async fn a_million(
    cluster: &Cluster,
    pod: &str,
    is_counted: impl AsyncFn() -> Result<bool>,
) -> Result<(f64, f64)> {
    let before = cluster.settled_writes().await?;
    let seconds = copy(cluster, pod, DENIED_SIZE).await?;
    let counted = async || Ok(is_counted().await?.then_some(()));
    wait::until("every call to be counted", PATIENCE, counted).await?;
    let writes = u32::try_from(cluster.settled_writes().await? - before)?;
    Ok((seconds, writes.into()))
}

/// Whether a metric of the agent has reached a million.
async fn has_counted(cluster: &Cluster, metric: &str) -> Result<bool> {
    let agents = cluster.pods(berth_testbed::product::NAMESPACE);
    let agents = agents.select("app.kubernetes.io/component=agent").await?;
    let text = cluster.metrics(agents.first().context("no agent")?).await?;
    let million = format!("syscall=\"read\"}} {MILLION}");
    Ok(text
        .lines()
        .any(|line| line.contains(metric) && line.ends_with(&million)))
}

fn ratio(seconds: &[f64], against: &[f64]) -> String {
    let ratio = fastest(seconds) / fastest(against);
    format!("{}, {ratio:.2} times", spread(seconds))
}

async fn audits(cluster: &Cluster) -> Result<Vec<f64>> {
    let times = allowed_calls(cluster).await?;
    start(cluster, "sized", sized_reads(), true).await?;
    let by_argument = thrice(cluster, "sized").await?;
    let is_listed = async || {
        let profile = cluster.profiles().get("sized").await?;
        let calls = items(&profile["status"]["wouldDeny"]);
        Ok(calls.iter().any(|call| call["count"] == MILLION))
    };
    let (seconds, writes) = a_million(cluster, "sized", is_listed).await?;
    stop(cluster, "sized").await?;

    note(
        "2 million allowed syscalls, with no probe attached",
        spread(&times.alone),
    );
    for (what, seconds) in [
        ("The same, recorded", &times.recorded[..]),
        ("The same, audited", &times.audited),
        ("The same, beside an audited pod", &times.beside),
        (
            "The same, audited, and half of them allowed by their arguments",
            &by_argument,
        ),
        (
            "The same, audited, and half of them would be denied",
            &[seconds],
        ),
    ] {
        note(what, ratio(seconds, &times.alone));
    }
    let recorded = fastest(&times.recorded);
    judge(
        "Allowed calls: audited against recorded",
        fastest(&times.audited) / recorded,
        1.0,
        "",
    );
    judge(
        "Calls that would be denied: audited against recorded",
        seconds / recorded,
        1.0,
        "",
    );
    judge(
        "Writes for a million calls that would be denied",
        writes,
        20.0,
        "",
    );
    Ok(times.alone)
}

async fn denials(cluster: &Cluster, alone: &[f64]) -> Result<()> {
    cluster
        .install(&["recording.enabled=true", "denials.enabled=true"])
        .await?;
    start(cluster, "refused", sized_reads(), false).await?;
    let mut seconds = Vec::new();
    for _ in 0..ROUNDS {
        seconds.extend(thrice(cluster, "neighbour").await?);
    }
    note(
        "2 million allowed syscalls, with denials.enabled",
        ratio(&seconds, alone),
    );
    let is_counted = async || has_counted(cluster, "seccomp_profile_audit_total").await;
    let (_, writes) = a_million(cluster, "refused", is_counted).await?;
    judge("Writes for a million denials", writes, 3.0, "");
    Ok(())
}

/// There is one node, since all share a kernel and each would attach a probe.
pub fn run(image: &Path) -> Result<()> {
    let options = Options {
        nodes: 1,
        audit: true,
        ..options(image)
    };
    berth_testbed::run(options, async |cluster| {
        install(cluster).await?;
        let alone = audits(cluster).await?;
        denials(cluster, &alone).await
    })
}
