//! Pods that pass no gate, and an edit of their profile.

use anyhow::Result;
use berth_testbed::{Cluster, objects::*};
use serde_json::{Value, json};

use super::until_nodes_count;
use crate::support::{health::until_says, node_sensor::until_held, *};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Keeps the controller from publishing edits, until the binding is deleted.
async fn stop_publishing(cluster: &Cluster) -> Result<()> {
    let rule = json!({"apiGroups": ["berth.operator"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["resolvedprofiles"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let binding = json!({"policyName": "stall", "validationActions": ["Deny"]});
    for (kind, spec) in [("policies", policy), ("policybindings", binding)] {
        let all = cluster.collection(&format!("{ADMISSION}/validatingadmission{kind}"));
        all.create(&json!({"metadata": {"name": "stall"}, "spec": spec}))
            .await?;
    }
    eventually("the policy to act", async || {
        Ok(cluster
            .resolved()
            .merge("seccomp.web", &json!({}))
            .await
            .is_err())
    })
    .await
}

async fn publish_again(cluster: &Cluster) -> Result<()> {
    let bindings = cluster.collection(&format!("{ADMISSION}/validatingadmissionpolicybindings"));
    bindings.delete("stall").await
}

fn placed(name: &str) -> Value {
    let mut pod = pod(name, "web");
    pod["spec"]["nodeName"] = "node1".into();
    pod["spec"]["restartPolicy"] = "Never".into();
    pod
}

/// Starts a pod with `nodeName` and a static pod, and gives their names.
async fn start_both(cluster: &Cluster, round: &str) -> Result<[String; 2]> {
    let (named, fixed) = (format!("named-{round}"), format!("static-{round}"));
    cluster.own_pods().create(&placed(&named)).await?;
    cluster.add_static_pod(1, &pod(&fixed, "web"))?;
    Ok([named, format!("{fixed}-node1")])
}

#[test]
fn a_pod_with_a_node_name_and_a_static_pod_wait_for_an_edit_only_with_nri() {
    with_berth(nodes(1), &["controller.replicas=1"], async |cluster| {
        cluster
            .install_profile(&profile("web", Version::First))
            .await?;
        stop_publishing(cluster).await?;
        cluster
            .profiles()
            .apply(&profile("web", Version::Second))
            .await?;
        for pod in start_both(cluster, "off").await? {
            assert_eq!(cluster.confinement(&pod).await?, Some(Version::First));
        }

        cluster
            .install(&["controller.replicas=1", "nri.enabled=true"])
            .await?;
        until_nodes_count(cluster, "agent", 1.0).await?;
        let pods = start_both(cluster, "on").await?;
        for pod in &pods {
            assert_mentions(
                &until_held(cluster, pod).await?,
                &["latest edit of operator/web.json"],
            );
        }
        until_says(
            cluster,
            "why pod/named-on",
            3,
            &["waiting: Pod default/named-on: Container probe: Berth holds"],
        )
        .await?;
        cluster.own_pods().create(&plain_pod("plain")).await?;
        assert_eq!(cluster.confinement("plain").await?, None);
        publish_again(cluster).await?;
        for pod in &pods {
            assert_eq!(cluster.confinement(pod).await?, Some(Version::Second));
            assert_eq!(
                container(&cluster.own_pods().get(pod).await?)["restartCount"],
                0
            );
        }

        // A pod that has passed the gate is not held again.
        holds_and_confines(cluster, "gated").await?;
        assert_eq!(cluster.failed_starts().await?, pods);
        Ok(())
    });
}

#[test]
#[ignore = "it takes over a minute"]
fn a_container_waits_for_a_file_that_cannot_be_written_until_the_maximum_hold() {
    let values = ["controller.replicas=1", "nri.enabled=true", "maxHold=30s"];
    with_berth(nodes(1), &values, async |cluster| {
        cluster
            .install_profile(&profile("web", Version::First))
            .await?;
        // The agent writes each file under this name first.
        cluster
            .node_exec(
                1,
                &["mkdir", "/var/lib/kubelet/seccomp/operator/.berth/next"],
            )
            .await?;
        cluster
            .profiles()
            .apply(&profile("web", Version::Second))
            .await?;
        cluster.own_pods().create(&placed("late")).await?;
        assert_mentions(
            &until_held(cluster, "late").await?,
            &["its node has the latest version", "at most 30 s"],
        );
        assert_eq!(cluster.confinement("late").await?, Some(Version::First));
        Ok(())
    });
}
