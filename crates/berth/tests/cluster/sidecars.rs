//! Sidecar injection.

use anyhow::Result;
use berth_testbed::{Cluster, Fleet, Options, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

const APPARMOR: &str = "container.apparmor.security.beta.kubernetes.io/sensor";

async fn until_counts(
    cluster: &Cluster,
    rule: &str,
    [current, outdated, missing]: [u32; 3],
) -> Result<()> {
    let counts = json!({"current": current, "outdated": outdated, "missing": missing});
    cluster
        .sidecars()
        .until(rule, "to count its pods", |rule| {
            rule["status"]["pods"] == counts
        })
        .await
        .map(drop)
}

#[test]
fn privileged_workloads_of_every_kind_get_a_sidecar_and_run() {
    with_berth(nodes(1), &[], async |cluster| {
        let pods = cluster.pods("default");
        let mut older = labelled(plain_pod("older"), "sensor");
        older["metadata"]["finalizers"] = json!(["example.com/hold"]);
        pods.create(&older).await?;
        let mut rule = sidecar("sensor");
        rule["spec"]["annotations"] = json!({APPARMOR: "unconfined"});
        rule["spec"]["volumes"] =
            json!([{"name": "a", "emptyDir": {}}, {"name": "b", "emptyDir": {}}]);
        rule["spec"]["volumeMounts"] = json!([{"name": "a", "mountPath": "/a"}]);
        rule["spec"]["env"] = json!([{"name": "SENSOR", "value": "on"}]);
        cluster.install_sidecar(&rule).await?;

        for kind in [
            "ReplicaSet",
            "StatefulSet",
            "Deployment",
            "DaemonSet",
            "Job",
        ] {
            let mut pod = labelled(plain_pod(&kind.to_lowercase()), "sensor");
            pod["spec"]["containers"][0]["securityContext"] = json!({"privileged": true});
            let script = format!(
                "test -d /a && echo $SENSOR; {}",
                if kind == "Job" {
                    ""
                } else {
                    "exec sleep infinity"
                }
            );
            pod["spec"]["containers"][0]["command"][2] = script.into();
            cluster
                .workloads(kind, "default")
                .create(&workload(kind, &pod))
                .await?;
        }
        cluster
            .workloads("Job", "default")
            .until("job", "to end", |job| job["status"]["succeeded"] == 1)
            .await?;
        until_counts(cluster, "sensor", [4, 0, 1]).await?;
        for pod in pods.select("app").await? {
            assert_eq!(pod["metadata"]["annotations"][APPARMOR], "unconfined");
            assert_eq!(
                (listed(&pod, "initContainers"), listed(&pod, "volumes")),
                (vec!["sensor"], vec!["a", "b"])
            );
            if pod["metadata"]["labels"]["app"] != "job" {
                assert_eq!(cluster.pod_log("default", name(&pod)).await?, "on\n");
            }
        }
        rule["spec"]["env"][0]["value"] = "louder".into();
        cluster.install_sidecar(&rule).await?;
        until_counts(cluster, "sensor", [0, 4, 1]).await?;

        // Only creation is ever looked at.
        cluster.scale_controller(0).await?;
        let before = pods.get("older").await?;
        let after = pods
            .merge(
                "older",
                &json!({"metadata": {"labels": {"new": "x"}, "finalizers": null}}),
            )
            .await?;
        assert_eq!(after["spec"], before["spec"]);
        pods.dry_run(&plain_pod("unselected")).await.map(drop)
    });
}

#[test]
fn pods_that_were_attempted_during_an_outage_all_run_mutated() {
    const PODS: usize = 100;
    with_berth(nodes(2), &[], async |cluster| {
        let rule = rule(
            "Sidecar",
            "cold",
            &json!({"podSelector": {"matchLabels": {"app": "cold"}}, "env": [{"name": "SEEN", "value": "yes"}]}),
        );
        cluster.install_sidecar(&rule).await?;
        cluster.scale_controller(0).await?;
        let mut pod = plain_pod("cold");
        pod["spec"]["hostNetwork"] = true.into();
        pod["spec"]["containers"][0]["command"][2] =
            "test $SEEN = yes && exec sleep infinity".into();
        let (mut set, sets) = (
            workload("ReplicaSet", &pod),
            cluster.workloads("ReplicaSet", "default"),
        );
        set["spec"]["replicas"] = PODS.into();
        sets.create(&set).await?;
        assert_mentions(
            &cluster.event("cold", "FailedCreate").await?,
            &["cold.sidecar.berth.operator"],
        );
        assert_eq!(cluster.pods("default").list().await?.len(), 0);

        cluster.scale_controller(2).await?;
        let ready =
            async || Ok((sets.get("cold").await?["status"]["readyReplicas"] == PODS).then_some(()));
        berth_testbed::wait::until("every pod to run", PATIENCE * 3, ready).await?;
        let pods = cluster.pods("default").list().await?;
        assert!(pods.len() == PODS && pods.iter().all(|pod| container(pod)["restartCount"] == 0));
        Ok(())
    });
}

async fn until_invalid(cluster: &Cluster, rule: &str) -> Result<String> {
    let invalid = |rule: &Value| {
        let ready = condition(rule, "Ready");
        ready["reason"] == "Invalid"
            && ready["observedGeneration"] == rule["metadata"]["generation"]
    };
    Ok(message(
        &cluster
            .sidecars()
            .until(rule, "to be invalid", invalid)
            .await?,
        "Ready",
    )
    .into())
}

async fn bad_rules_stall_nothing(cluster: &Cluster) -> Result<()> {
    let (sidecars, pods) = (cluster.sidecars(), cluster.pods("default"));
    let everything = rule(
        "Sidecar",
        "all",
        &json!({"podSelector": {}, "containers": [helper("all")]}),
    );
    assert_mentions(
        &sidecars.create(&everything).await.unwrap_err().to_string(),
        &["spec.podSelector", "allPods"],
    );
    assert_mentions(
        &sidecars
            .create(&sidecar(&"a".repeat(64)))
            .await
            .unwrap_err()
            .to_string(),
        &["63"],
    );
    sidecars
        .create(&rule(
            "Sidecar",
            "selector",
            &json!({"podSelector": {"matchLabels": {"a b": "c"}}}),
        ))
        .await?;
    assert_mentions(
        &until_invalid(cluster, "selector").await?,
        &["spec.podSelector.matchLabels"],
    );
    assert_mentions(&cluster.event("selector", "RuleNotReady").await?, &["a b"]);

    let mut edited = sidecar("edited");
    cluster.install_sidecar(&edited).await?;
    edited["spec"]["containers"][0]["ports"] = json!([{"containerPort": 70_000}]);
    sidecars.apply(&edited).await?;
    assert_mentions(
        &until_invalid(cluster, "edited").await?,
        &["containerPort", "last good"],
    );
    let selected = labelled(plain_pod("a"), "edited");
    eventually("the last good version", async || {
        Ok(listed(&pods.dry_run(&selected).await?, "initContainers") == ["edited"])
    })
    .await?;

    cluster.install_sidecar(&sidecar("probe")).await?;
    let refusal = pods
        .create(&labelled(plain_pod("a"), "probe"))
        .await
        .unwrap_err();
    assert_mentions(&refusal.to_string(), &["Sidecar probe", "the pod's own"]);
    sidecars.delete("probe").await?;
    eventually("the rule to stop", async || {
        pods.dry_run(&labelled(plain_pod("a"), "probe"))
            .await
            .map(|_| true)
    })
    .await
}

async fn pod_security_is_explained(cluster: &Cluster) -> Result<()> {
    cluster.create_namespace("test-strict").await?;
    cluster
        .label_namespace(
            "test-strict",
            "pod-security.kubernetes.io/enforce",
            "restricted",
        )
        .await?;
    let hardened = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true,
        "runAsUser": 7,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let mut careful = sidecar("careful");
    careful["spec"]["containers"][0]["securityContext"] = hardened.clone();
    assert_eq!(
        cluster.install_sidecar(&careful).await?["status"]["podSecurity"],
        "restricted"
    );
    cluster.install_sidecar(&sidecar("careless")).await?;
    let (pods, mut pod) = (cluster.pods("test-strict"), plain_pod("strict"));
    pod["spec"]["containers"][0]["securityContext"] = hardened.clone();
    let admitted = pods.create(&labelled(pod.clone(), "careful")).await?;
    assert_eq!(
        admitted["spec"]["initContainers"][0]["securityContext"],
        hardened
    );
    let refusal = pods
        .dry_run(&labelled(pod, "careless"))
        .await
        .unwrap_err()
        .to_string();
    assert_mentions(
        &refusal,
        &[
            "Sidecar careless",
            "spec.containers[0].securityContext.allowPrivilegeEscalation",
        ],
    );
    pods.until("strict", "to run", is_running).await.map(drop)
}

async fn a_dry_run_counts_and_changes_nothing(cluster: &Cluster) -> Result<()> {
    let mut trial = sidecar("trial");
    trial["spec"]["dryRun"] = true.into();
    cluster.install_sidecar(&trial).await?;
    assert_eq!(
        listed(
            &cluster
                .pods("default")
                .create(&labelled(plain_pod("trial"), "trial"))
                .await?,
            "initContainers"
        ),
        [""; 0]
    );
    until_counts(cluster, "trial", [0, 0, 1]).await
}

async fn no_token_is_needed(cluster: &Cluster) -> Result<()> {
    cluster.install_sidecar(&sidecar("token")).await?;
    let accounts = cluster.collection("/api/v1/namespaces/default/serviceaccounts");
    accounts
        .create(&json!({"metadata": {"name": "none"}, "automountServiceAccountToken": false}))
        .await?;
    for (automount, account, volumes) in [
        (json!(false), "default", 0),
        (json!(null), "none", 0),
        (json!(null), "default", 1),
    ] {
        let mut pod = labelled(plain_pod("a"), "token");
        (
            pod["spec"]["automountServiceAccountToken"],
            pod["spec"]["serviceAccountName"],
        ) = (automount, account.into());
        let admitted = cluster.pods("default").dry_run(&pod).await?;
        assert_eq!(
            (
                listed(&admitted, "initContainers"),
                listed(&admitted, "volumes").len()
            ),
            (vec!["token"], volumes)
        );
    }
    Ok(())
}

#[test]
fn bad_rules_are_explained_and_a_settled_cluster_is_silent() {
    with_berth(
        Options {
            audit: true,
            ..simulated()
        },
        &[],
        async |cluster| {
            bad_rules_stall_nothing(cluster).await?;
            pod_security_is_explained(cluster).await?;
            no_token_is_needed(cluster).await?;
            a_dry_run_counts_and_changes_nothing(cluster).await?;
            until_counts(cluster, "careful", [1, 0, 0]).await?;

            cluster.install(&["logLevel=debug"]).await?;
            cluster.leader().await?;
            let before = cluster.berth_writes()?.len();
            Fleet::new(cluster)?.register(1).await?;
            tokio::time::sleep(std::time::Duration::from_secs(12)).await;
            let later = cluster.berth_writes()?.split_off(before);
            assert!(later.is_empty(), "{later:#?}");
            assert_eq!(
                listed(
                    &cluster
                        .pods("default")
                        .dry_run(&labelled(plain_pod("a"), "edited"))
                        .await?,
                    "initContainers"
                ),
                ["edited"]
            );
            Ok(())
        },
    );
}

#[test]
fn a_pull_secret_reaches_a_new_namespace_that_opts_in() {
    with_berth(nodes(1), &["supplyPullSecrets=true"], async |cluster| {
        let secrets = |namespace: &str| {
            cluster.collection(&format!("/api/v1/namespaces/{namespace}/secrets"))
        };
        let secret = |host: &str| {
            let data = json!({".dockerconfigjson": json!({"auths": {host: {}}}).to_string()});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "type": "kubernetes.io/dockerconfigjson", "stringData": data})
        };
        let spec = json!({
            "switch": {"key": "inject", "namespaces": "OptIn"},
            "containers": [helper("side")],
            "imagePullSecrets": [{"name": "pull"}],
            "supplyPullSecrets": true,
        });
        let stored = cluster
            .install_sidecar(&rule("Sidecar", "private", &spec))
            .await?;
        assert_mentions(
            &stored["status"]["warnings"].to_string(),
            &["Secret pull", "namespace berth"],
        );
        let source = secrets("berth").apply(&secret("one.test")).await?;
        cluster.create_namespace("test-own").await?;
        let own = secrets("test-own").apply(&secret("own.test")).await?;
        cluster
            .label_namespace("test-own", "inject", "enabled")
            .await?;

        cluster
            .namespaces()
            .create(&json!({"metadata": {"name": "test-new", "labels": {"inject": "enabled"}}}))
            .await?;
        let (pods, mut pod) = (cluster.pods("test-new"), plain_pod("a"));
        pod["spec"]["imagePullSecrets"] = json!([{"name": "theirs"}]);
        eventually("the first pod", async || {
            pods.create(&pod).await.map(|_| true)
        })
        .await?;
        assert_eq!(
            listed(&pods.get("a").await?, "imagePullSecrets"),
            ["theirs", "pull"]
        );
        secrets("test-new")
            .until("pull", "to be supplied", |copy| {
                copy["data"] == source["data"]
            })
            .await?;
        let renewed = secrets("berth").apply(&secret("two.test")).await?;
        secrets("test-new")
            .until("pull", "to be renewed", |copy| {
                copy["data"] == renewed["data"]
            })
            .await?;
        assert_eq!(
            (
                secrets("test-own").get("pull").await?,
                secrets("default").find("pull").await?
            ),
            (own, None)
        );

        pod["metadata"] = json!({"name": "b", "annotations": {"inject": "disabled"}});
        assert_eq!(
            listed(&pods.dry_run(&pod).await?, "initContainers"),
            [""; 0]
        );
        assert_eq!(
            listed(
                &cluster.pods("default").dry_run(&plain_pod("c")).await?,
                "initContainers"
            ),
            [""; 0]
        );
        cluster.sidecars().delete("private").await?;
        secrets("test-new").until_gone("pull").await
    });
}
