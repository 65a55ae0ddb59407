//! A profile stays while a live pod uses it, and then goes.

use anyhow::Result;
use berth_testbed::{BUSYBOX, Cluster, Signal, objects::*};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::support::*;

/// An agent that forgets a file at once leaves only the guards under test to keep it.
const FORGETFUL: &str = "agent.keepRemoved=0s";

async fn until_held_by(cluster: &Cluster, profile: &str, holder: &str) -> Result<()> {
    let names_it = |profile: &Value| {
        profile["status"]["status"] == "Terminating" && message(profile, "Ready").contains(holder)
    };
    cluster
        .profiles()
        .until(profile, &format!("to be held by {holder}"), names_it)
        .await
        .map(drop)
}

async fn until_removed(cluster: &Cluster, profile: &str) -> Result<()> {
    cluster.profiles().until_gone(profile).await?;
    eventually("the file to go", async || {
        Ok(cluster.profile_file(1, profile).is_none())
    })
    .await
}

/// Starts a pod that names the profile `way` in that one way.
async fn use_by(cluster: &Cluster, way: &str) -> Result<()> {
    let (mut pod, context) = (plain_pod(way), security_context(way));
    let legacy = format!("localhost/operator/{way}.json");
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
    cluster.pods("default").create(&pod).await?;
    cluster
        .pods("default")
        .until(way, "to run", is_running)
        .await?;
    if way == "ephemeral" {
        let debug = json!({"name": "debug", "image": BUSYBOX, "securityContext": context});
        cluster.pods("default").debug(way, &debug).await?;
    }
    Ok(())
}

#[test]
fn every_way_of_naming_a_profile_holds_it() {
    with_berth(nodes(1), &[FORGETFUL], async |cluster| {
        let check = async |way: &str| {
            cluster
                .install_profile(&profile(way, Version::First))
                .await?;
            use_by(cluster, way).await?;
            let listed = |profile: &Value| {
                profile["status"]["activeWorkloads"] == json!([format!("default/{way}")])
            };
            let held = cluster
                .profiles()
                .until(way, "to list its pod", listed)
                .await?;
            assert_eq!(
                held["metadata"]["finalizers"],
                json!(["berth.operator/in-use"])
            );
            cluster.profiles().delete(way).await?;
            until_held_by(cluster, way, &format!("default/{way}")).await?;
            assert!(cluster.profile_file(1, way).is_some());
            cluster.pods("default").delete(way).await?;
            until_removed(cluster, way).await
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
    let (pods, profiles) = (cluster.pods("default"), cluster.profiles());
    profiles.create(&profile("base", Version::Second)).await?;
    let spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "baseProfileName": "base"});
    profiles.create(&profile_with("child", &spec)).await?;
    let mut user = pod("user", "child");
    user["spec"]["containers"][0]["command"][2] = "mkdir /tmp/probe 2>&1; exec sleep 86400".into();
    pods.create(&user).await?;
    assert_eq!(cluster.confinement("user").await?, Some(Version::Second));
    for name in ["base", "child"] {
        profiles.until(name, "to be held", is_held).await?;
        profiles.delete(name).await?;
    }
    until_held_by(cluster, "base", "a base of these profiles: child").await?;
    until_held_by(cluster, "child", "default/user").await?;

    cluster.signal(cluster.node_pids(1, "sleep 86400")[0], Signal::KILL)?;
    let restarted =
        |pod: &Value| container(pod)["restartCount"] == 1 && container(pod)["ready"] == true;
    pods.until("user", "to restart", restarted).await?;
    assert_eq!(cluster.confinement("user").await?, Some(Version::Second));
    pods.delete("user").await?;
    until_removed(cluster, "child").await?;
    until_removed(cluster, "base").await
}

async fn a_finished_pod_holds_nothing(cluster: &Cluster) -> Result<()> {
    cluster
        .install_profile(&profile("job", Version::First))
        .await?;
    let mut job = pod("job", "job");
    job["spec"]["restartPolicy"] = "Never".into();
    job["spec"]["containers"][0]["command"] = json!(["sleep", "2"]);
    cluster.pods("default").create(&job).await?;
    cluster
        .profiles()
        .until("job", "to be held", is_held)
        .await?;
    cluster.profiles().delete("job").await?;
    until_removed(cluster, "job").await?;
    assert_eq!(
        cluster.pods("default").get("job").await?["status"]["phase"],
        "Succeeded"
    );
    Ok(())
}

async fn the_list_of_pods_is_capped(cluster: &Cluster) -> Result<()> {
    cluster
        .install_profile(&profile("popular", Version::First))
        .await?;
    for n in 0..70 {
        cluster
            .pods("default")
            .create(&on_node(pod(&format!("fan-{n:02}"), "popular"), "nowhere"))
            .await?;
    }
    let full = |profile: &Value| items(&profile["status"]["activeWorkloads"]).len() == 50;
    cluster
        .profiles()
        .until("popular", "to list 50 pods", full)
        .await?;
    cluster.profiles().delete("popular").await?;
    // The pods that were never listed hold it too.
    for n in 0..69 {
        cluster
            .pods("default")
            .delete(&format!("fan-{n:02}"))
            .await?;
    }
    until_held_by(cluster, "popular", "use it: default/fan-69.").await?;
    cluster.pods("default").delete("fan-69").await?;
    until_removed(cluster, "popular").await
}

#[test]
fn a_profile_stays_exactly_as_long_as_it_is_needed() {
    with_berth(nodes(1), &[FORGETFUL], async |cluster| {
        a_container_restarts_under_a_terminating_profile(cluster).await?;
        a_finished_pod_holds_nothing(cluster).await?;
        the_list_of_pods_is_capped(cluster).await?;
        assert_eq!(cluster.failed_starts().await?, [""; 0]);
        Ok(())
    });
}

#[test]
fn a_namespace_its_pods_and_their_profile_go_in_every_order() {
    with_berth(nodes(1), &[FORGETFUL], async |cluster| {
        let check = async |order: [usize; 3]| {
            let name = &format!("test-{}{}{}", order[0], order[1], order[2]);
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

#[test]
fn a_node_that_is_off_holds_up_no_deletion() {
    with_berth(
        nodes(2),
        &[CONTROLLER_ON_NODE1, FORGETFUL],
        async |cluster| {
            let pods = cluster.pods("default");
            cluster
                .install_profile(&profile("stranded", Version::First))
                .await?;
            pods.create(&on_node(pod("stranded", "stranded"), "node2"))
                .await?;
            pods.until("stranded", "to run", is_running).await?;
            cluster.node_down(2).await?;
            cluster.profiles().delete("stranded").await?;
            until_held_by(cluster, "stranded", "default/stranded").await?;

            pods.delete("stranded").await?;
            until_removed(cluster, "stranded").await?;
            assert!(
                pods.find("stranded").await?.is_some(),
                "no kubelet can confirm its end"
            );

            cluster
                .node_up(2, berth_testbed::NodeOptions::default())
                .await?;
            eventually("the node to catch up", async || {
                Ok(cluster.profile_file(2, "stranded").is_none())
            })
            .await
        },
    );
}

#[test]
fn a_refused_finalizer_is_reported_and_the_profile_still_works() {
    with_berth(nodes(1), &[FORGETFUL], async |cluster| {
        let (pods, profiles) = (cluster.pods("default"), cluster.profiles());
        let policies =
            cluster.collection("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies");
        let bindings = cluster
            .collection("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings");
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["seccompprofiles"]});
        let check = "request.operation != 'UPDATE' || \
                     object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])";
        let spec = json!({
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": check, "message": "finalizers are frozen"}],
        });
        policies
            .create(&json!({"metadata": {"name": "frozen"}, "spec": spec}))
            .await?;
        let binding = json!({"policyName": "frozen", "validationActions": ["Deny"]});
        bindings
            .create(&json!({"metadata": {"name": "frozen"}, "spec": binding}))
            .await?;
        cluster
            .install_profile(&profile("bare", Version::First))
            .await?;
        let probe = [
            "patch",
            "sp/bare",
            "--dry-run=server",
            "--type=merge",
            "-p",
            r#"{"metadata":{"finalizers":["a/b"]}}"#,
        ];
        eventually("the policy to bite", async || {
            Ok(cluster.kubectl(&probe).await.is_err())
        })
        .await?;

        pods.create(&pod("first", "bare")).await?;
        assert_mentions(
            &cluster.event("bare", "FinalizerRefused").await?,
            &["finalizers are frozen"],
        );
        let stored = cluster
            .install_profile(&profile("bare", Version::Second))
            .await?;
        assert_mentions(
            message(&stored, "FinalizerRefused"),
            &["finalizers are frozen", "berth-controller"],
        );
        pods.create(&pod("second", "bare")).await?;
        assert_eq!(cluster.confinement("second").await?, Some(Version::Second));

        // The object gets away, but its file follows its pods, even to a new node.
        profiles.delete("bare").await?;
        profiles.until_gone("bare").await?;
        cluster
            .node_up(2, berth_testbed::NodeOptions::default())
            .await?;
        eventually("the new node to get it", async || {
            Ok(cluster.profile_file(2, "bare").is_some())
        })
        .await?;
        assert!(cluster.profile_file(1, "bare").is_some());

        profiles.create(&profile("bare", Version::Second)).await?;
        profiles
            .until("bare", "to complain", |profile| {
                !condition(profile, "FinalizerRefused").is_null()
            })
            .await?;
        bindings.delete("frozen").await?;
        let healed =
            |profile: &Value| is_held(profile) && condition(profile, "FinalizerRefused").is_null();
        profiles
            .until("bare", "to be held once the policy is gone", healed)
            .await
            .map(drop)
    });
}
