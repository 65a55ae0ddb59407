//! Recording. Audit records reach only a node with a kernel of its own, so `modules` tests what reads those.

use std::collections::BTreeSet;

use anyhow::Result;
use berth_api::names::{INCOMPLETE_ANNOTATION, RECORDING_LABEL};
use berth_testbed::{BUSYBOX, Cluster, Signal, host_calls, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

const NAMESPACE: &str = "test-recorded";
const BRIEF: [&str; 2] = ["usleep", "10000"];
/// Each replica is told apart by nothing but its name, so all make the same calls.
const WORK: &str =
    "uname >/dev/null; usleep 10000; renice 1 0; [ -z \"$TRY\" ] || mkdir /tmp/new 2>&1; echo done";

fn allowed(profile: &Value) -> BTreeSet<String> {
    items(&profile["spec"]["syscalls"][0]["names"])
        .iter()
        .map(|name| name.as_str().unwrap().into())
        .collect()
}

fn gap(profile: &Value) -> &str {
    profile["metadata"]["annotations"][INCOMPLETE_ANNOTATION]
        .as_str()
        .unwrap_or_default()
}

/// Records three replicas beside a neighbour, and runs a fourth under the result.
pub async fn a_deployment_replays(cluster: &Cluster, recorder: &str, node: &str) -> Result<()> {
    cluster.create_namespace(NAMESPACE).await?;
    cluster
        .label_namespace(NAMESPACE, RECORDING_LABEL, "true")
        .await?;
    let (pods, deployments, recordings) = (
        cluster.pods(NAMESPACE),
        cluster.workloads("Deployment", NAMESPACE),
        cluster.recordings(NAMESPACE),
    );
    recordings
        .create(&recording("shop", "SeccompProfile", recorder))
        .await?;
    let mut neighbour = on_node(plain_pod("neighbour"), node);
    neighbour["spec"]["containers"][0]["command"][2] =
        "while mkdir -p /tmp/new; do echo made; sleep 2; done".into();
    // Under `Logs`, its calls are in the audit records too.
    cluster
        .profiles()
        .create(&profile_with(
            "logs-mkdir",
            &json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
                {"names": ["mkdir"], "action": if recorder == "Logs" { "SCMP_ACT_LOG" } else { "SCMP_ACT_ALLOW" }},
            ]}),
        ))
        .await?;
    neighbour["spec"]["securityContext"] = security_context("logs-mkdir");
    pods.create(&neighbour).await?;
    cluster.pod_log(NAMESPACE, "neighbour").await?;

    let mut pod = on_node(plain_pod("web"), node);
    pod["spec"]["containers"][0]["command"][2] = format!("{WORK}; exec sleep infinity").into();
    pod["spec"]["initContainers"] = json!([{"name": "brief", "image": BUSYBOX, "command": BRIEF}]);
    let mut deployment = workload("Deployment", &labelled(pod.clone(), "shop"));
    deployment["spec"]["replicas"] = 3.into();
    deployments.create(&deployment).await?;
    deployments
        .until("web", "to be ready", |one| {
            one["status"]["readyReplicas"] == 3
        })
        .await?;
    for replica in pods.select("app=web").await? {
        assert_eq!(cluster.pod_log(NAMESPACE, name(&replica)).await?, "done\n");
    }
    recordings
        .until("shop", "to list its pods", |one| {
            is_ready(one) && items(&one["status"]["activeWorkloads"]).len() == 3
        })
        .await?;
    cluster
        .kubectl(&[
            "delete",
            "-n",
            NAMESPACE,
            "deployment/web",
            "profilerecording/shop",
        ])
        .await?;
    let traces = cluster.collection("/apis/berth.operator/v1/traces");
    eventually("the traces to be taken in", async || {
        Ok(traces.list().await?.is_empty())
    })
    .await?;
    pods.force_delete("neighbour").await?;

    for (container, command) in [("brief", &BRIEF[..]), ("probe", &["sh", "-c", WORK])] {
        let profile = cluster
            .profiles()
            .until(&format!("shop-{container}"), "to exist", |_| true)
            .await?;
        let missing: Vec<_> = host_calls(command)?
            .difference(&allowed(&profile))
            .cloned()
            .collect();
        assert!(
            missing.is_empty() && gap(&profile).is_empty(),
            "{missing:?} are missing in {profile}"
        );
        // The neighbour's, and what the runtime does before it loads the filter.
        assert!(
            ["mkdir", "mount", "pivot_root"]
                .iter()
                .all(|call| !allowed(&profile).contains(*call)),
            "{profile}"
        );
        assert_eq!(
            allowed(&profile).contains("setpriority"),
            container == "probe"
        );
    }
    cluster.enable_bindings(NAMESPACE).await?;
    cluster
        .bindings(NAMESPACE)
        .create(&binding("shop", "shop-probe", "*"))
        .await?;
    pod["spec"]["initContainers"][0]["securityContext"] = security_context("shop-brief");
    pod["spec"]["containers"][0]["env"] = json!([{"name": "TRY", "value": "mkdir"}]);
    pods.create(&pod).await?;
    let finished = async || Ok(cluster.pod_log(NAMESPACE, "web").await?.ends_with("done\n"));
    eventually("the replay", finished).await?;
    assert_mentions(
        &cluster.pod_log(NAMESPACE, "web").await?,
        &["/tmp/new': Operation not permitted"],
    );
    pods.force_delete("web").await
}

/// Tries each place where a pod can name a profile, in a namespace that is not open to recording.
async fn nobody_else_gets_its_profiles(cluster: &Cluster) -> Result<()> {
    let pods = cluster.pods("default");
    let seccomp =
        |path: &str| json!({"seccompProfile": {"type": "Localhost", "localhostProfile": path}});
    let contexts = [
        security_context("berth-recording-bpf"),
        seccomp("./operator//berth-recording-logs.json/."),
        json!({"appArmorProfile": {"type": "Localhost", "localhostProfile": "berth-recording"}}),
        json!({"seLinuxOptions": {"type": "berth-recording.process"}}),
    ];
    let mut bystander = plain_pod("bystander");
    bystander["spec"]["initContainers"] = json!([helper("first")]);
    bystander["spec"]["nodeSelector"] = json!({"nowhere": "true"});
    let mut annotated = bystander.clone();
    annotated["metadata"]["annotations"] = json!({"container.apparmor.security.beta.kubernetes.io/first": "localhost/berth-recording"});
    let mut attempts = vec![annotated];
    for place in ["/spec", "/spec/containers/0", "/spec/initContainers/0"] {
        for context in &contexts {
            let mut pod = bystander.clone();
            pod.pointer_mut(place).unwrap()["securityContext"] = context.clone();
            attempts.push(pod);
        }
    }
    for pod in attempts {
        let refusal = pods
            .dry_run(&pod)
            .await
            .expect_err(&pod.to_string())
            .to_string();
        assert_mentions(&refusal, &["only for recordings", RECORDING_LABEL]);
    }

    pods.create(&bystander).await?;
    let debug = async |context: &Value| {
        let mut container = helper("debug");
        container["securityContext"] = context.clone();
        pods.debug("bystander", &container).await
    };
    assert_mentions(
        &debug(&contexts[0]).await.unwrap_err().to_string(),
        &["only for recordings"],
    );
    debug(&seccomp("other.json")).await?;
    pods.force_delete("bystander").await
}

#[test]
fn the_probe_records_whole_containers_or_says_that_it_did_not() {
    with_berth(
        nodes(1),
        &["recording.enabled=true", "taint.lagGrace=5m"],
        async |cluster| {
            assert_eq!(cluster.attached_probes(1).await?, 0);
            a_deployment_replays(cluster, "Bpf", "node1").await?;
            eventually("the probe to go", async || {
                Ok(cluster.attached_probes(1).await? == 0)
            })
            .await?;
            nobody_else_gets_its_profiles(cluster).await?;

            let (pods, profiles, recordings) = (
                cluster.pods("default"),
                cluster.profiles(),
                cluster.recordings("default"),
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
                .label_namespace("default", RECORDING_LABEL, "true")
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
                &cluster.event("cut", "CannotCreateProfile").await?,
                &["cut-probe", "left alone"],
            );
            assert_eq!(profiles.get("cut-probe").await?["spec"], own["spec"]);
            profiles.delete("cut-probe").await?;
            let result = profiles
                .until("cut-probe", "to be recorded", |one| !gap(one).is_empty())
                .await?;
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
                .workloads("Job", "default")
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
        },
    );
}
