//! The controller is down or being replaced, and the damage stays small.

use std::sync::{atomic::AtomicBool, atomic::Ordering};

use berth_testbed::{BUSYBOX, NodeOptions, objects::*, rules::*, shared};
use serde_json::json;

use crate::support::*;

#[test]
fn with_no_controller_only_pods_that_name_a_profile_wait() {
    alone(async |cluster| {
        let pods = cluster.own_pods();
        holds_and_confines(cluster, "running").await?;
        holds_and_confines(cluster, "leaving").await?;
        let before = container_id(cluster, "running").await?;
        cluster.scale_controller(0).await?;

        let refusal = pods.create(&pod("selected", "running")).await.unwrap_err();
        assert_mentions(&refusal.to_string(), &["gate.berth.operator"]);
        pods.create(&plain_pod("plain")).await?;
        assert_eq!(
            cluster.pod_log(cluster.namespace(), "plain").await?,
            "unconfined\n"
        );
        let mut foreign = plain_pod("foreign");
        foreign["spec"]["securityContext"] =
            json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "site/own.json"}});
        pods.dry_run(&foreign).await?;
        for namespace in ["kube-system", "berth"] {
            cluster
                .pods(namespace)
                .create(&pod("exempt", "running"))
                .await?;
            assert_mentions(
                &cluster.pod_log(namespace, "exempt").await?,
                &["Permission denied"],
            );
        }
        pods.merge(
            "leaving",
            &json!({"metadata": {"labels": {"edited": "yes"}}}),
        )
        .await?;
        pods.delete("leaving").await?;
        pods.until_gone("leaving").await?;

        cluster.node_up(2, NodeOptions::default()).await?;
        pods.create(&on_node(plain_pod("newcomer"), "node2"))
            .await?;
        pods.until("newcomer", "to run", is_running).await?;
        eventually("the agent to install unaided", async || {
            Ok(cluster.profile_file(2, "running").is_some())
        })
        .await?;
        assert_eq!(container_id(cluster, "running").await?, before);

        cluster.scale_controller(2).await?;
        holds_and_confines(cluster, "afterwards").await
    });
}

#[test]
fn pods_that_were_attempted_during_an_outage_all_run_mutated() {
    const PODS: usize = 100;
    alone(async |cluster| {
        join(cluster, 2).await?;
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
            cluster.workloads("ReplicaSet", cluster.namespace()),
        );
        set["spec"]["replicas"] = PODS.into();
        sets.create(&set).await?;
        assert_mentions(
            &cluster.event("cold", "FailedCreate").await?,
            &["cold.sidecar.berth.operator"],
        );
        assert_eq!(cluster.own_pods().list().await?.len(), 0);

        cluster.scale_controller(2).await?;
        let ready =
            async || Ok((sets.get("cold").await?["status"]["readyReplicas"] == PODS).then_some(()));
        berth_testbed::wait::until("every pod to run", PATIENCE * 3, ready).await?;
        let pods = cluster.own_pods().list().await?;
        assert!(pods.len() == PODS && pods.iter().all(|pod| container(pod)["restartCount"] == 0));
        Ok(())
    });
}

#[test]
fn with_no_controller_a_pod_that_a_rule_selects_can_still_be_edited() {
    alone(async |cluster| {
        let (plain, bound) = (cluster.namespace(), &cluster.prefixed("bound"));
        cluster.create_namespace(bound).await?;
        let mut older = labelled(plain_pod("older"), "sensor");
        older["metadata"]["finalizers"] = json!(["example.com/hold"]);
        for namespace in [plain, bound] {
            cluster.pods(namespace).create(&older).await?;
            cluster
                .pods(namespace)
                .until("older", "to run", is_running)
                .await?;
        }
        cluster.install_sidecar(&sidecar("sensor")).await?;
        cluster
            .install_profile(&profile("given", Version::First))
            .await?;
        cluster.enable_bindings(bound).await?;
        cluster
            .install_binding(bound, &binding("all", "given", BUSYBOX))
            .await?;

        // Only creation is ever looked at.
        cluster.scale_controller(0).await?;
        let edit = json!({"metadata": {"labels": {"new": "x"}, "finalizers": null}});
        for namespace in [plain, bound] {
            let before = cluster.pods(namespace).get("older").await?;
            let after = cluster.pods(namespace).merge("older", &edit).await?;
            assert_eq!(after["spec"], before["spec"]);
        }
        let refusal = cluster
            .pods(bound)
            .dry_run(&plain_pod("new"))
            .await
            .unwrap_err();
        assert_mentions(&refusal.to_string(), &["failed calling webhook"]);
        cluster
            .pods(plain)
            .dry_run(&plain_pod("unselected"))
            .await
            .map(drop)
    });
}

#[test]
fn an_upgrade_refuses_no_pod() {
    alone(async |cluster| {
        let upgraded = AtomicBool::new(false);
        let load = async || {
            while !upgraded.load(Ordering::Relaxed) {
                assert!(is_gated(
                    &cluster.own_pods().dry_run(&pod("load", "absent")).await?
                ));
            }
            anyhow::Ok(())
        };
        let upgrade = async {
            let old = cluster.controllers().await?;
            assert_eq!(old.len(), 2);
            let restart = [
                "controller.podAnnotations.upgraded=yes",
                "agent.podAnnotations.upgraded=yes",
            ];
            cluster
                .install(&[shared::VALUES, &restart].concat())
                .await?;
            for replica in old {
                cluster.pods("berth").until_gone(name(&replica)).await?;
            }
            upgraded.store(true, Ordering::Relaxed);
            Ok(())
        };
        tokio::try_join!(load(), load(), load(), load(), upgrade).map(drop)
    });
}
