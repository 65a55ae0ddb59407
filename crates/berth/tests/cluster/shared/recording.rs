//! Recording with the probe. Audit records reach only a node with a kernel of its own, so `machines` tests those.

use anyhow::Result;
use berth_api::names::RECORDING_LABEL;
use berth_testbed::{Cluster, objects::*, rules::helper};
use serde_json::{Value, json};

use crate::support::{recording::*, *};

/// Tries each place where a pod can name a profile, in a namespace that is not open to recording.
async fn nobody_else_gets_its_profiles(cluster: &Cluster) -> Result<()> {
    let pods = cluster.own_pods();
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

/// No other test in this tier may record: the probe and the traces are counted.
#[test]
fn the_probe_records_whole_containers() {
    beside_others(async |cluster| {
        assert_eq!(cluster.attached_probes(1).await?, 0);
        a_deployment_replays(cluster, "Bpf", "node1").await?;
        eventually("the probe to go", async || {
            Ok(cluster.attached_probes(1).await? == 0)
        })
        .await?;
        nobody_else_gets_its_profiles(cluster).await
    });
}
