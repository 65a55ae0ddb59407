//! What the BPF recorder costs a process that does nothing but syscalls.

use std::path::Path;

use anyhow::{Context, Result};
use berth_api::names;
use berth_testbed::objects::{is_ready, plain_pod};
use berth_testbed::product::Memory;
use berth_testbed::{Cluster, Options, rules, wait};
use serde_json::json;

use super::{PATIENCE, fastest, judge, note, options, spread};

const ROUNDS: usize = 10;

/// Six million reads and writes of one byte.
async fn time(cluster: &Cluster, pod: &str, samples: &mut Vec<f64>) -> Result<()> {
    let script = "time -f %e dd if=/dev/zero of=/dev/null bs=1 count=3000000 2>&1";
    for _ in 0..3 {
        let output = cluster
            .kubectl(&["exec", pod, "--", "sh", "-c", script])
            .await?;
        samples.push(output.lines().last().context("no time")?.parse()?);
    }
    Ok(())
}

/// Installs Berth for recording, and starts the pod `neighbour` under the runtime's default profile.
pub async fn install(cluster: &Cluster) -> Result<()> {
    cluster.install(&["recording.enabled=true"]).await?;
    cluster
        .label_namespace("default", names::RECORDING_LABEL, "true")
        .await?;
    let mut neighbour = plain_pod("neighbour");
    neighbour["spec"]["securityContext"] = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    cluster.pods("default").create(&neighbour).await?;
    cluster.pod_log("default", "neighbour").await?;
    Ok(())
}

/// Starts the pod `recorded`.
pub async fn start_recorded(cluster: &Cluster) -> Result<()> {
    let (pods, recordings) = (cluster.pods("default"), cluster.recordings("default"));
    recordings
        .create(&rules::recording("loop", "SeccompProfile", "Bpf"))
        .await?;
    recordings.until("loop", "to be Ready", is_ready).await?;
    pods.create(&rules::labelled(plain_pod("recorded"), "loop"))
        .await?;
    cluster.pod_log("default", "recorded").await?;
    Ok(())
}

pub async fn stop_recorded(cluster: &Cluster) -> Result<()> {
    let (pods, recordings) = (cluster.pods("default"), cluster.recordings("default"));
    pods.delete("recorded").await?;
    pods.until_gone("recorded").await?;
    recordings.delete("loop").await?;
    Ok(())
}

pub async fn until_no_probe(cluster: &Cluster) -> Result<()> {
    let detached = async || Ok((cluster.attached_probes(1).await? == 0).then_some(()));
    wait::until("the probe to go", PATIENCE, detached).await
}

/// There is one node, since all share a kernel and each would attach a probe.
pub fn run(image: &Path) -> Result<()> {
    berth_testbed::run(
        Options {
            nodes: 1,
            ..options(image)
        },
        async |cluster| {
            install(cluster).await?;
            let (mut alone, mut beside, mut recorded, mut memory) =
                (Vec::new(), Vec::new(), Vec::new(), (0.0, 0.0));
            for _ in 0..ROUNDS {
                until_no_probe(cluster).await?;
                time(cluster, "neighbour", &mut alone).await?;
                start_recorded(cluster).await?;
                time(cluster, "recorded", &mut recorded).await?;
                time(cluster, "neighbour", &mut beside).await?;
                let now = Memory::of(cluster.agent_pid(1).await?)?;
                memory = (now.resident.max(memory.0), now.peak);
                stop_recorded(cluster).await?;
            }
            note("6 million syscalls, with no probe attached", spread(&alone));
            note("The same, recorded", spread(&recorded));
            note("The same, beside a recorded pod", spread(&beside));
            // The loop's work is fixed, so whatever a run takes above the fastest is another load on the machine.
            judge(
                "Recorded: ratio of the fastest runs",
                fastest(&recorded) / fastest(&alone),
                1.15,
                "",
            );
            judge(
                "Beside: ratio of the fastest runs",
                fastest(&beside) / fastest(&alone),
                1.05,
                "",
            );
            judge("Agent while recording: resident", memory.0, 40.0, " MiB");
            judge("Agent: peak, as it loads the probe", memory.1, 40.0, " MiB");
            Ok(())
        },
    )
}
