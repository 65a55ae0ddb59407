//! A profile stays while a live pod uses it, and then goes.

use anyhow::Result;
use berth_testbed::{BUSYBOX, Cluster, Signal, objects::*};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::support::*;

/// Starts a pod that names the profile in that one way.
async fn use_by(cluster: &Cluster, way: &str, profile: &str) -> Result<()> {
    let (mut pod, context) = (plain_pod(way), security_context(profile));
    let legacy = format!("localhost/operator/{profile}.json");
    match way {
        "pod" => pod["spec"]["securityContext"] = context.clone(),
        "container" => pod["spec"]["containers"][0]["securityContext"] = context.clone(),
        "init" => {
            let init = json!({"name": "init", "image": BUSYBOX, "command": ["true"], "securityContext": context});
            pod["spec"]["initContainers"] = json!([init]);
        }
        "pod-annotation" => {
            pod["metadata"]["annotations"] =
                json!({"seccomp.security.alpha.kubernetes.io/pod": legacy});
        }
        "container-annotation" => {
            pod["metadata"]["annotations"] =
                json!({"container.seccomp.security.alpha.kubernetes.io/probe": legacy});
        }
        _ => {}
    }
    cluster.own_pods().create(&pod).await?;
    cluster.own_pods().until(way, "to run", is_running).await?;
    if way == "ephemeral" {
        let debug = json!({"name": "debug", "image": BUSYBOX, "securityContext": context});
        cluster.own_pods().debug(way, &debug).await?;
    }
    Ok(())
}

#[test]
fn every_way_of_naming_a_profile_holds_it() {
    beside_others(async |cluster| {
        let check = async |way: &str| {
            let (name, user) = (
                &cluster.prefixed(way),
                &format!("{}/{way}", cluster.namespace()),
            );
            cluster
                .install_profile(&profile(name, Version::First))
                .await?;
            use_by(cluster, way, name).await?;
            // No kubelet reads the annotations now, so such a pod does not run under the profile that it holds.
            let confined = if way.ends_with("annotation") {
                Value::Null
            } else {
                json!([user])
            };
            let listed = |profile: &Value| {
                is_held(profile) && profile["status"]["activeWorkloads"] == confined
            };
            let held = cluster
                .profiles()
                .until(
                    name,
                    "to be held, and to list the pod if it is confined",
                    listed,
                )
                .await?;
            assert_eq!(
                held["metadata"]["finalizers"],
                json!(["berth.operator/in-use"])
            );
            cluster.profiles().delete(name).await?;
            until_held_by(cluster, name, user).await?;
            assert!(cluster.profile_file(1, name).is_some());
            cluster.own_pods().delete(way).await?;
            until_removed(cluster, name).await
        };
        let ways = [
            "pod",
            "container",
            "init",
            "ephemeral",
            "pod-annotation",
            "container-annotation",
        ];
        try_join_all(ways.map(check)).await.map(drop)
    });
}

async fn a_container_restarts_under_a_terminating_profile(cluster: &Cluster) -> Result<()> {
    let base_name = &cluster.prefixed("base");
    let child_name = &cluster.prefixed("child");
    let (pods, profiles) = (cluster.own_pods(), cluster.profiles());
    profiles
        .create(&profile(base_name, Version::Second))
        .await?;
    let spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "baseProfileName": base_name});
    profiles.create(&profile_with(child_name, &spec)).await?;
    let mut user = pod("user", child_name);
    user["spec"]["containers"][0]["command"][2] = "mkdir /tmp/probe 2>&1; exec sleep 86400".into();
    pods.create(&user).await?;
    assert_eq!(cluster.confinement("user").await?, Some(Version::Second));
    for name in [base_name, child_name] {
        profiles.until(name, "to be held", is_held).await?;
        profiles.delete(name).await?;
    }
    until_held_by(
        cluster,
        base_name,
        &format!("a base of these profiles: {child_name}"),
    )
    .await?;
    until_held_by(
        cluster,
        child_name,
        &format!("{}/user", cluster.namespace()),
    )
    .await?;

    cluster.signal(cluster.node_pids(1, "sleep 86400")[0], Signal::KILL)?;
    let restarted =
        |pod: &Value| container(pod)["restartCount"] == 1 && container(pod)["ready"] == true;
    pods.until("user", "to restart", restarted).await?;
    assert_eq!(cluster.confinement("user").await?, Some(Version::Second));
    pods.delete("user").await?;
    until_removed(cluster, child_name).await?;
    until_removed(cluster, base_name).await
}

async fn a_finished_pod_holds_nothing(cluster: &Cluster) -> Result<()> {
    let job_name = &cluster.prefixed("job");
    cluster
        .install_profile(&profile(job_name, Version::First))
        .await?;
    let mut job = pod(job_name, job_name);
    job["spec"]["restartPolicy"] = "Never".into();
    job["spec"]["containers"][0]["command"] = json!(["sleep", "2"]);
    cluster.own_pods().create(&job).await?;
    cluster
        .profiles()
        .until(job_name, "to be held", is_held)
        .await?;
    cluster.profiles().delete(job_name).await?;
    until_removed(cluster, job_name).await?;
    assert_eq!(
        cluster.own_pods().get(job_name).await?["status"]["phase"],
        "Succeeded"
    );
    Ok(())
}

async fn the_list_of_pods_is_capped(cluster: &Cluster) -> Result<()> {
    let popular_name = &cluster.prefixed("popular");
    cluster
        .install_profile(&profile(popular_name, Version::First))
        .await?;
    for n in 0..70 {
        cluster
            .own_pods()
            .create(&on_node(
                pod(&format!("fan-{n:02}"), popular_name),
                "nowhere",
            ))
            .await?;
    }
    let full = |profile: &Value| items(&profile["status"]["activeWorkloads"]).len() == 50;
    cluster
        .profiles()
        .until(popular_name, "to list 50 pods", full)
        .await?;
    cluster.profiles().delete(popular_name).await?;
    // The pods that were never listed hold it too.
    for n in 0..69 {
        cluster.own_pods().delete(&format!("fan-{n:02}")).await?;
    }
    until_held_by(
        cluster,
        popular_name,
        &format!("use it: {}/fan-69.", cluster.namespace()),
    )
    .await?;
    cluster.own_pods().delete("fan-69").await?;
    until_removed(cluster, popular_name).await
}

#[test]
fn a_profile_stays_exactly_as_long_as_it_is_needed() {
    beside_others(async |cluster| {
        a_container_restarts_under_a_terminating_profile(cluster).await?;
        a_finished_pod_holds_nothing(cluster).await?;
        the_list_of_pods_is_capped(cluster).await?;
        assert_eq!(cluster.failed_starts().await?, [""; 0]);
        Ok(())
    });
}

#[test]
fn a_namespace_its_pods_and_their_profile_go_in_every_order() {
    beside_others(async |cluster| {
        let check = async |order: [usize; 3]| {
            let name = &cluster.prefixed(&format!("{}{}{}", order[0], order[1], order[2]));
            cluster.create_namespace(name).await?;
            let mut user = pod("user", name);
            user["metadata"]["namespace"] = name.as_str().into();
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            let objects = [namespace, user, profile(name, Version::First)];
            cluster.profiles().create(&objects[2]).await?;
            cluster.pods(name).create(&objects[1]).await?;
            cluster
                .pods(name)
                .until("user", "to run", is_running)
                .await?;
            cluster
                .profiles()
                .until(name, "to be held", is_held)
                .await?;

            let list = json!({"apiVersion": "v1", "kind": "List", "items": order.map(|index| &objects[index])});
            let delete = ["delete", "--ignore-not-found", "--timeout=2m", "-f", "-"];
            cluster.kubectl_input(&delete, &list.to_string()).await?;
            assert_eq!(cluster.namespaces().find(name).await?, None);
            until_removed(cluster, name).await
        };
        let orders = [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ];
        try_join_all(orders.map(check)).await.map(drop)
    });
}
