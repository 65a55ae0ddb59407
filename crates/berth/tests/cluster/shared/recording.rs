//! Recording with the probe. Audit records reach only a node with a kernel of its own, so `machines` tests those.

use anyhow::Result;
use berth_api::names::RECORDING_LABEL;
use berth_testbed::{Cluster, objects::*, probe::i386, rules::*};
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

/// Records a 32-bit program, and runs it under the result.
async fn a_32_bit_program_replays(cluster: &Cluster) -> Result<()> {
    let (namespace, old) = (&cluster.prefixed("i386"), &cluster.prefixed("old"));
    cluster.create_namespace(namespace).await?;
    cluster
        .label_namespace(namespace, RECORDING_LABEL, "true")
        .await?;
    let (pods, recordings) = (cluster.pods(namespace), cluster.recordings(namespace));
    recordings
        .create(&recording(old, "SeccompProfile", "Bpf"))
        .await?;
    recordings.until(old, "to be Ready", is_ready).await?;
    let run = async |mut pod: Value| {
        let source = json!({"path": i386::program()?, "type": "File"});
        pod["spec"]["restartPolicy"] = "Never".into();
        pod["spec"]["volumes"] = json!([{"name": "program", "hostPath": source}]);
        let only = &mut pod["spec"]["containers"][0];
        only["command"] = json!(["/i386"]);
        only["volumeMounts"] = json!([{"name": "program", "mountPath": "/i386"}]);
        pods.create(&pod).await?;
        let has_ended = |pod: &Value| container(pod)["state"]["terminated"].is_object();
        let ended = pods.until(name(&pod), "to end", has_ended).await?;
        let state = &container(&ended)["state"]["terminated"];
        assert_eq!(state["exitCode"], 0, "{}: {state}", name(&pod));
        anyhow::Ok(())
    };

    run(labelled(plain_pod("recorded"), old)).await?;
    let (profiles, result) = (cluster.profiles(), format!("{old}-probe"));
    let profile = profiles.until(&result, "to exist", |_| true).await?;
    recordings.delete(old).await?;
    let both = json!(["SCMP_ARCH_X86", "SCMP_ARCH_X86_64"]);
    assert_eq!(
        (&profile["spec"]["architectures"], gap(&profile)),
        (&both, "")
    );
    let calls = allowed(&profile);
    assert!(calls.contains(i386::OWN_CALL) && !calls.contains(i386::MISTAKEN_CALL));
    run(pod("enforced", &result)).await
}

/// No other test in this tier may record: the probe and the traces are counted.
#[test]
fn the_probe_records_whole_containers() {
    beside_others(async |cluster| {
        assert_eq!(cluster.attached_probes(1).await?, 0);
        a_deployment_replays(cluster, "Bpf", "node1").await?;
        if cfg!(target_arch = "x86_64") {
            a_32_bit_program_replays(cluster).await?;
        }
        eventually("the probe to go", async || {
            Ok(cluster.attached_probes(1).await? == 0)
        })
        .await?;
        nobody_else_gets_its_profiles(cluster).await
    });
}
