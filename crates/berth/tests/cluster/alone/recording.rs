//! Recordings that go wrong.

use anyhow::Result;
use berth_api::names::RECORDING_LABEL;
use berth_testbed::{BUSYBOX, Cluster, Signal, objects::*, rules::*};
use serde_json::json;

use crate::support::{recording::*, *};

async fn a_recorder_that_cannot_start_holds_its_pod(cluster: &Cluster) -> Result<()> {
    let (pods, recordings) = (cluster.own_pods(), cluster.recordings(cluster.namespace()));
    // This node gets no audit records, so that recorder does not start and its profile is kept off the node.
    recordings
        .create(&recording("deaf", "SeccompProfile", "Logs"))
        .await?;
    pods.create(&labelled(plain_pod("deaf"), "deaf")).await?;
    assert_mentions(
        &cluster.event("deaf", "ProfileFailing").await?,
        &["node1", "itself a container"],
    );
    assert!(
        is_gated(&pods.get("deaf").await?)
            && cluster.profile_file(1, "berth-recording-logs").is_none()
    );
    Ok(())
}

#[test]
fn a_recording_says_what_it_missed_and_leaves_other_profiles_alone() {
    alone(async |cluster| {
        let (pods, profiles, recordings) = (
            cluster.own_pods(),
            cluster.profiles(),
            cluster.recordings(cluster.namespace()),
        );
        let agent = cluster.agent_pid(1).await?;
        cluster.signal(agent, Signal::STOP)?;
        recordings
            .create(&recording("cut", "SeccompProfile", "bpf"))
            .await?;
        recordings
            .until("cut", "to miss its label", |one| {
                message(one, "Ready").contains(RECORDING_LABEL)
            })
            .await?;
        cluster
            .label_namespace(cluster.namespace(), RECORDING_LABEL, "true")
            .await?;
        assert!(is_gated(
            &pods.create(&labelled(plain_pod("cut"), "cut")).await?
        ));
        assert_mentions(
            &cluster.event("cut", "WaitingForNodes").await?,
            &["berth-recording-bpf", "node1"],
        );
        cluster.signal(agent, Signal::CONT)?;
        let traces = cluster.collection("/apis/berth.operator/v1/traces");
        eventually("a trace", async || {
            Ok(json!(traces.list().await?)
                .to_string()
                .contains("\"mkdir\""))
        })
        .await?;
        assert_eq!(cluster.attached_probes(1).await?, 1);
        cluster.signal(agent, Signal::KILL)?;
        eventually("the gap to be noted", async || {
            Ok(traces.list().await?[0]["spec"]["incomplete"].is_string())
        })
        .await?;

        let own = profiles
            .create(&profile("cut-probe", Version::First))
            .await?;
        pods.delete("cut").await?;
        assert_mentions(
            &cluster.event("cut", "ProfileKept").await?,
            &["cut-probe is not this recording's", "left alone"],
        );
        assert_eq!(profiles.get("cut-probe").await?["spec"], own["spec"]);
        let result = profiles.get("cut-probe-next").await?;
        assert!(
            allowed(&result).contains("mkdir") && gap(&result).contains("restarted"),
            "{result}"
        );
        assert_mentions(
            &cluster.event("cut", "RecordingIncomplete").await?,
            &["Record it again"],
        );

        let apart = json!({"spec": {"mergeStrategy": "None", "disableProfileAfterRecording": true, "containers": ["probe"]}});
        recordings.merge("cut", &apart).await?;
        let mut job = labelled(plain_pod("job"), "cut");
        job["spec"]["containers"][0]["command"] = json!(["true"]);
        job["spec"]["initContainers"] =
            json!([{"name": "other", "image": BUSYBOX, "command": ["true"]}]);
        cluster
            .workloads("Job", cluster.namespace())
            .create(&workload("Job", &job))
            .await?;
        eventually("a disabled result", async || {
            Ok(profiles
                .select("spo.x-k8s.io/recording-id=cut")
                .await?
                .len()
                > 1)
        })
        .await?;
        let replica = name(&pods.select("app=job").await?[0]).replace("job-", "cut-probe-");
        let result = profiles.get(&replica).await?;
        assert!(
            result["spec"]["state"] == "Disabled" && gap(&result).is_empty(),
            "{result}"
        );
        assert!(
            profiles
                .select("spo.x-k8s.io/container-id=other")
                .await?
                .is_empty()
        );

        a_recorder_that_cannot_start_holds_its_pod(cluster).await?;
        Ok(())
    });
}
