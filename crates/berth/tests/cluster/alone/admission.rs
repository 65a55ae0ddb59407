//! What admission does to a pod, and what waiting pods are told.

use berth_api::names;
use berth_testbed::{BUSYBOX, NodeOptions, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn only_the_gate_is_added_and_only_the_gate_is_removed() {
    alone(async |cluster| {
        let pods = cluster.own_pods();
        // Berth's own type for a pod has none of these fields.
        let mut rich = pod("rich", "late");
        rich["metadata"]["annotations"] = json!({"example.com/a": "kept"});
        rich["spec"]["schedulingGates"] = json!([{"name": "example.com/quota"}]);
        rich["spec"]["securityContext"] = json!({"appArmorProfile": {"type": "Unconfined"}});
        rich["spec"]["initContainers"] = json!([{
            "name": "sidecar",
            "image": BUSYBOX,
            "restartPolicy": "Always",
            "lifecycle": {"preStop": {"sleep": {"seconds": 1}}},
        }]);
        let untouched = cluster.pods("kube-system").dry_run(&rich).await?;
        let mut held = pods.create(&rich).await?;
        assert_eq!(
            held["spec"]["schedulingGates"],
            json!([{"name": "example.com/quota"}, {"name": names::GATE}])
        );
        held["spec"]["schedulingGates"] = rich["spec"]["schedulingGates"].clone();
        assert_eq!(held["spec"], untouched["spec"]);

        assert_mentions(
            &cluster.event("rich", "ProfileMissing").await?,
            &["SeccompProfile late", "does not exist"],
        );
        let leader = cluster.leader().await?;
        assert_eq!(
            cluster
                .metric(&leader, "berth_pods_held")
                .await?
                .to_string(),
            "1"
        );

        cluster
            .install_profile(&profile("late", Version::First))
            .await?;
        let released = pods
            .until("rich", "to be released", |pod| !is_gated(pod))
            .await?;
        assert_eq!(released["spec"], untouched["spec"]);
        for field in ["annotations", "labels", "finalizers"] {
            assert_eq!(released["metadata"][field], untouched["metadata"][field]);
        }
        // With the profile in place, a pod passes as it is.
        rich["metadata"]["name"] = "second".into();
        eventually("a pod to pass untouched", async || {
            Ok(pods.dry_run(&rich).await?["spec"] == untouched["spec"])
        })
        .await?;

        let logs = cluster
            .kubectl(&["logs", "-n", "berth", name(&leader)])
            .await?;
        let lines: Vec<Value> = logs
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert!(
            lines.iter().any(|line| line
                .to_string()
                .contains(&format!("{}/rich", cluster.namespace()))),
            "{logs}"
        );
        Ok(())
    });
}

#[test]
fn pods_that_are_already_bound_are_explained_and_never_gated() {
    alone(async |cluster| {
        let pods = cluster.own_pods();
        let bound = |name: &str, node: &str| {
            let mut pod = pod(name, "pinned");
            pod["spec"]["nodeName"] = node.into();
            pod
        };
        cluster
            .install_profile(&profile("pinned", Version::First))
            .await?;
        assert!(!is_gated(&pods.create(&bound("ready", "node1")).await?));
        assert_eq!(cluster.confinement("ready").await?, Some(Version::First));

        join_without_agent(cluster, 2, NodeOptions::default()).await?;
        let mut create = cluster.command("kubectl");
        let manifest = cluster.dir().join("unready.json");
        std::fs::write(&manifest, bound("unready", "node2").to_string())?;
        let output = create.args(["create", "-f"]).arg(manifest).output().await?;
        assert!(output.status.success());
        assert_mentions(
            &String::from_utf8(output.stderr)?,
            &["Warning", "node2", "cannot be held"],
        );
        assert_mentions(
            &cluster.event("unready", "ProfileNotOnNode").await?,
            &["node2", "operator/pinned.json"],
        );
        pods.until("unready", "to be refused", is_refused).await?;
        cluster.load_image(2, &image()).await?;
        assert_eq!(cluster.confinement("unready").await?, Some(Version::First));

        // A kubelet has to be able to show its static pods while Berth is down.
        cluster.scale_controller(0).await?;
        let mut mirror = bound("mirror", "node1");
        mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
        assert!(!is_gated(&pods.dry_run(&mirror).await?));
        Ok(())
    });
}

#[test]
fn a_daemon_set_pod_waits_for_its_own_node_only() {
    alone(async |cluster| {
        cluster
            .install_profile(&profile("daemon", Version::First))
            .await?;
        join_without_agent(cluster, 2, NodeOptions::default()).await?;
        let mut template = pod("daemon", "daemon");
        template["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        let set = workload("DaemonSet", &template);
        cluster
            .workloads("DaemonSet", cluster.namespace())
            .create(&set)
            .await?;
        let pods = cluster.own_pods();
        eventually("one pod to run and one to wait", async || {
            let all = pods.list().await?;
            Ok(all.iter().any(is_running) && all.iter().any(is_gated))
        })
        .await?;
        cluster.load_image(2, &image()).await?;
        for pod in pods.list().await? {
            assert_eq!(cluster.confinement(name(&pod)).await?, Some(Version::First));
        }
        assert_eq!(cluster.failed_starts().await?, [""; 0]);
        Ok(())
    });
}
