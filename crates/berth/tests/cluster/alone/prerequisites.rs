//! A real node that waits for something other than a profile.

use berth_api::names;
use berth_testbed::{NodeOptions, objects::*, rules::*};
use serde_json::json;

use crate::support::*;

#[test]
fn no_workload_starts_before_the_sensor_after_a_join_or_a_reboot() {
    alone(async |cluster| {
        let (pods, sets) = (
            cluster.own_pods(),
            cluster.workloads("DaemonSet", cluster.namespace()),
        );
        let mut sensor = plain_pod("sensor");
        sensor["spec"]["volumes"] = json!([{"name": "run", "hostPath": {"path": "/run"}}]);
        sensor["spec"]["containers"][0]["volumeMounts"] =
            json!([{"name": "run", "mountPath": "/host"}]);
        sensor["spec"]["containers"][0]["readinessProbe"] =
            json!({"exec": {"command": ["test", "-e", "/host/armed"]}, "periodSeconds": 1});
        sets.apply(&workload("DaemonSet", &sensor)).await?;
        let requirements = json!([{"daemonSet": {"namespace": cluster.namespace(), "name": "sensor"}}, {"hostPath": {"path": "/run/aesmd/aesm.socket"}}]);
        let spec = json!({"nodeSelector": {"matchLabels": {"pool": "guarded"}}, "allOf": requirements, "maxHold": "never"});
        cluster
            .prerequisites()
            .create(&rule("Prerequisite", "sensor", &spec))
            .await?;
        assert_mentions(
            &cluster.event("sensor", "RuleNotReady").await?,
            &[
                &format!("{}/sensor", cluster.namespace()),
                "toleration",
                names::DEFAULT_TAINT,
            ],
        );
        sensor["spec"]["tolerations"] =
            json!([{"key": names::DEFAULT_TAINT, "operator": "Exists"}]);
        sets.apply(&workload("DaemonSet", &sensor)).await?;
        berth(cluster, &binary(), &["wait", "prerequisite/sensor"]).await?;

        let options = NodeOptions {
            labels: vec!["pool=guarded".into()],
            ..NodeOptions::default()
        };
        let until_waiting = async |what: &str| {
            cluster
                .prerequisites()
                .until("sensor", what, |rule| {
                    rule["status"]["waiting"].to_string().contains(what)
                })
                .await
        };
        for (boot, pod) in ["joined", "rebooted"].into_iter().enumerate() {
            let workload = on_node(plain_pod(pod), "node2");
            if boot == 0 {
                assert!(!is_gated(&pods.create(&workload).await?));
                cluster.node_up(2, options.clone()).await?;
            } else {
                cluster.node_down(2).await?;
                cluster.node_up(2, options.clone()).await?;
                until_taint(cluster, "node2", names::DEFAULT_TAINT, true).await?;
                pods.create(&workload).await?;
            }
            cluster.node_ready(2).await?;
            until_waiting(&format!(
                "node2: the pod of DaemonSet {}/sensor is not Ready",
                cluster.namespace()
            ))
            .await?;
            cluster.node_exec(2, &["touch", "/run/armed"]).await?;
            until_waiting("node2: there is no /run/aesmd/aesm.socket").await?;
            assert!(is_unschedulable(&pods.get(pod).await?));
            cluster
                .node_exec(2, &["touch", "/run/aesmd/aesm.socket"])
                .await?;
            pods.until(pod, "to run", is_running).await?;
        }
        assert!(!is_closed(&cluster.nodes().get("node1").await?));
        Ok(())
    });
}
