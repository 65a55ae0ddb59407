//! Profile bindings.

use anyhow::Result;
use berth_testbed::{BUSYBOX, Cluster, Options, objects::*, rules::*};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::support::*;

async fn until_reason(cluster: &Cluster, binding: &str, reason: &str) -> Result<String> {
    let stored = cluster
        .bindings("default")
        .until(binding, reason, |one| {
            condition(one, "Ready")["reason"] == reason
        })
        .await?;
    Ok(message(&stored, "Ready").into())
}

fn for_label(mut binding: Value, label: &str) -> Value {
    binding["spec"]["podSelector"] = json!({"matchLabels": {label: "true"}});
    binding
}

async fn log(cluster: &Cluster, pod: &str, container: &str, expected: &str) -> Result<()> {
    eventually(&format!("{container} to log {expected}"), async || {
        Ok(cluster
            .kubectl(&["logs", pod, "-c", container])
            .await?
            .contains(expected))
    })
    .await
}

#[test]
fn a_missing_profile_holds_the_pod_and_every_container_is_covered() {
    with_berth(nodes(1), &[], async |cluster| {
        let (pods, bindings) = (cluster.pods("default"), cluster.bindings("default"));
        let mut older = labelled(plain_pod("older"), "late");
        older["metadata"]["finalizers"] = json!(["example.com/hold"]);
        pods.create(&older).await?;
        bindings
            .create(&for_label(binding("late", "late", BUSYBOX), "late"))
            .await?;
        assert_mentions(
            &until_reason(cluster, "late", "NamespaceNotEnabled").await?,
            &["kubectl label namespace default"],
        );
        cluster.enable_bindings("default").await?;
        assert_mentions(
            &until_reason(cluster, "late", "ProfileMissing").await?,
            &["SeccompProfile late"],
        );

        cluster.install_sidecar(&sidecar("side")).await?;
        let mut pod = labelled(labelled(plain_pod("bound"), "late"), "side");
        pod["spec"]["initContainers"] =
            json!([{"name": "init", "image": BUSYBOX, "command": ["sh", "-c", "! mkdir /tmp/a"]}]);
        assert!(is_gated(&pods.create(&pod).await?));
        assert_mentions(
            &cluster.event("bound", "ProfileMissing").await?,
            &["SeccompProfile late"],
        );
        pods.create(&plain_pod("unmatched")).await?;
        assert_eq!(cluster.confinement("unmatched").await?, None);

        cluster
            .profiles()
            .create(&profile("late", Version::Second))
            .await?;
        assert_eq!(cluster.confinement("bound").await?, Some(Version::Second));
        log(cluster, "bound", "side", "Disk quota exceeded").await?;
        let is_used = |binding: &Value| {
            is_ready(binding) && binding["status"]["activeWorkloads"] == json!(["default/bound"])
        };
        bindings.until("late", "to list its pod", is_used).await?;

        pods.debug("older", &helper("debug")).await?;
        log(cluster, "older", "debug", "Disk quota exceeded").await?;
        assert_eq!(cluster.failed_starts().await?, [""; 0]);

        cluster.scale_controller(0).await?;
        let before = pods.get("older").await?;
        let after = pods
            .merge(
                "older",
                &json!({"metadata": {"labels": {"new": "x"}, "finalizers": null}}),
            )
            .await?;
        assert_eq!(after["spec"], before["spec"]);
        assert_mentions(
            &pods.dry_run(&pod).await.unwrap_err().to_string(),
            &["failed calling webhook"],
        );
        Ok(())
    });
}

#[test]
fn a_binding_acts_at_once_and_admission_writes_nothing() {
    with_berth(
        Options {
            audit: true,
            ..nodes(1)
        },
        &[],
        async |cluster| {
            let (pods, bindings) = (cluster.pods("default"), cluster.bindings("default"));
            let bound_to = async |pod: &Value| {
                let admitted = pods.dry_run(pod).await?;
                let holders = [&admitted["spec"]["containers"][0], &admitted["spec"]];
                let named = holders.iter().find_map(|holder| {
                    holder["securityContext"]["seccompProfile"]["localhostProfile"].as_str()
                });
                anyhow::Ok(named.unwrap_or_default().to_owned())
            };
            cluster.enable_bindings("default").await?;
            cluster
                .install_profile(&profile("any", Version::First))
                .await?;
            cluster
                .install_binding("default", &binding("any", "any", "*"))
                .await?;

            let before = cluster.settled_writes().await?;
            let client = async |client| {
                for n in 0..10 {
                    assert_eq!(
                        bound_to(&plain_pod(&format!("pod-{client}-{n}"))).await?,
                        "operator/any.json"
                    );
                }
                anyhow::Ok(())
            };
            try_join_all((0..10).map(client)).await?;
            assert_eq!(cluster.berth_writes()?.len(), before);

            // The most specific comes first here, and last in the unit tests' other orders.
            let web = labelled(plain_pod("web"), "web");
            for added in [
                for_label(binding("both", "both", BUSYBOX), "web"),
                binding("image", "image", BUSYBOX),
                for_label(binding("tier", "tier", "*"), "web"),
            ] {
                bindings.create(&added).await?;
                assert_eq!(bound_to(&web).await?, "operator/both.json");
            }
            assert_eq!(bound_to(&plain_pod("plain")).await?, "operator/image.json");
            for round in 0..20 {
                bindings
                    .apply(&binding("image", &format!("p{round}"), BUSYBOX))
                    .await?;
                assert_eq!(
                    bound_to(&plain_pod("plain")).await?,
                    format!("operator/p{round}.json")
                );
            }

            let mut beta = for_label(binding("beta", "any", "*"), "not a key");
            beta["apiVersion"] = "security-profiles-operator.x-k8s.io/v1alpha1".into();
            cluster
                .kubectl_input(&["apply", "-f", "-"], &beta.to_string())
                .await?;
            assert_mentions(
                &until_reason(cluster, "beta", "Invalid").await?,
                &["spec.podSelector"],
            );
            assert_eq!(bound_to(&web).await?, "operator/both.json");
            Ok(())
        },
    );
}
