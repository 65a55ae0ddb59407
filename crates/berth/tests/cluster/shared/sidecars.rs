//! Sidecars that run.

use berth_testbed::{objects::*, rules::*};
use serde_json::json;

use crate::support::*;

#[test]
fn privileged_workloads_of_every_kind_get_a_sidecar_and_run() {
    beside_others(async |cluster| {
        let sensor = &cluster.prefixed("sensor");
        let apparmor = &format!("container.apparmor.security.beta.kubernetes.io/{sensor}");
        let pods = cluster.own_pods();
        let older = labelled(plain_pod("older"), sensor);

        pods.create(&older).await?;
        let mut rule = sidecar(sensor);
        rule["spec"]["annotations"] = json!({apparmor: "unconfined"});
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
            let mut pod = labelled(plain_pod(&kind.to_lowercase()), sensor);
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
                .workloads(kind, cluster.namespace())
                .create(&workload(kind, &pod))
                .await?;
        }
        cluster
            .workloads("Job", cluster.namespace())
            .until("job", "to end", |job| job["status"]["succeeded"] == 1)
            .await?;
        until_counts(cluster, sensor, [4, 0, 1]).await?;
        for pod in pods.select("app").await? {
            assert_eq!(pod["metadata"]["annotations"][apparmor], "unconfined");
            assert_eq!(
                (listed(&pod, "initContainers"), listed(&pod, "volumes")),
                (vec![sensor.as_str()], vec!["a", "b"])
            );
            if pod["metadata"]["labels"]["app"] != "job" {
                assert_eq!(
                    cluster.pod_log(cluster.namespace(), name(&pod)).await?,
                    "on\n"
                );
            }
        }
        rule["spec"]["env"][0]["value"] = "louder".into();
        cluster.install_sidecar(&rule).await?;
        until_counts(cluster, sensor, [0, 4, 1]).await
    });
}

#[test]
fn pod_security_is_explained() {
    beside_others(async |cluster| {
        let strict_namespace = &cluster.prefixed("strict");
        let careful_rule = &cluster.prefixed("careful");
        let careless = &cluster.prefixed("careless");
        cluster.create_namespace(strict_namespace).await?;
        cluster
            .label_namespace(
                strict_namespace,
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
        let mut careful = sidecar(careful_rule);
        careful["spec"]["containers"][0]["securityContext"] = hardened.clone();
        assert_eq!(
            cluster.install_sidecar(&careful).await?["status"]["podSecurity"],
            "restricted"
        );
        cluster.install_sidecar(&sidecar(careless)).await?;
        let (pods, mut pod) = (cluster.pods(strict_namespace), plain_pod("strict"));
        pod["spec"]["containers"][0]["securityContext"] = hardened.clone();
        let admitted = pods.create(&labelled(pod.clone(), careful_rule)).await?;
        assert_eq!(
            admitted["spec"]["initContainers"][0]["securityContext"],
            hardened
        );
        let refusal = pods
            .dry_run(&labelled(pod, careless))
            .await
            .unwrap_err()
            .to_string();
        assert_mentions(
            &refusal,
            &[
                &format!("Sidecar {careless}"),
                "spec.containers[0].securityContext.allowPrivilegeEscalation",
            ],
        );
        pods.until("strict", "to run", is_running).await?;
        until_counts(cluster, careful_rule, [1, 0, 0]).await
    });
}

#[test]
fn a_pull_secret_reaches_a_new_namespace_that_opts_in() {
    beside_others(async |cluster| {
        let pull = &cluster.prefixed("pull");
        let inject = &cluster.prefixed("inject");
        let private = &cluster.prefixed("private");
        let with_own = &cluster.prefixed("with-own");
        let fresh = &cluster.prefixed("fresh");
        let secrets = |namespace: &str| {
            cluster.collection(&format!("/api/v1/namespaces/{namespace}/secrets"))
        };
        let secret = |host: &str| {
            let data = json!({".dockerconfigjson": json!({"auths": {host: {}}}).to_string()});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": pull}, "type": "kubernetes.io/dockerconfigjson", "stringData": data})
        };
        let spec = json!({
            "switch": {"key": inject, "namespaces": "OptIn"},
            "containers": [helper("side")],
            "imagePullSecrets": [{"name": pull}],
            "supplyPullSecrets": true,
        });
        let stored = cluster
            .install_sidecar(&rule("Sidecar", private, &spec))
            .await?;
        assert_mentions(
            &stored["status"]["warnings"].to_string(),
            &[&format!("Secret {pull}"), "namespace berth"],
        );
        let source = secrets("berth").apply(&secret("one.test")).await?;
        cluster.create_namespace(with_own).await?;
        let own = secrets(with_own).apply(&secret("own.test")).await?;
        cluster.label_namespace(with_own, inject, "enabled").await?;

        cluster
            .namespaces()
            .create(&json!({"metadata": {"name": fresh, "labels": {inject: "enabled"}}}))
            .await?;
        let (pods, mut pod) = (cluster.pods(fresh), plain_pod("a"));
        pod["spec"]["imagePullSecrets"] = json!([{"name": "theirs"}]);
        eventually("the first pod", async || {
            pods.create(&pod).await.map(|_| true)
        })
        .await?;
        assert_eq!(
            listed(&pods.get("a").await?, "imagePullSecrets"),
            ["theirs", pull.as_str()]
        );
        secrets(fresh)
            .until(pull, "to be supplied", |copy| {
                copy["data"] == source["data"]
            })
            .await?;
        let renewed = secrets("berth").apply(&secret("two.test")).await?;
        secrets(fresh)
            .until(pull, "to be renewed", |copy| {
                copy["data"] == renewed["data"]
            })
            .await?;
        assert_eq!(
            (
                secrets(with_own).get(pull).await?,
                secrets(cluster.namespace()).find(pull).await?
            ),
            (own, None)
        );

        pod["metadata"] = json!({"name": "b", "annotations": {inject: "disabled"}});
        assert_eq!(
            listed(&pods.dry_run(&pod).await?, "initContainers"),
            [""; 0]
        );
        assert_eq!(
            listed(
                &cluster.own_pods().dry_run(&plain_pod("c")).await?,
                "initContainers"
            ),
            [""; 0]
        );
        cluster.sidecars().delete(private).await?;
        secrets(fresh).until_gone(pull).await
    });
}
