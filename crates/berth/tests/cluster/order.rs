//! No container starts before its profile. Each scenario gives the pods that were let down, and runs twice: as shipped
//! there are none, and with the gate and the taint switched off there must be some.

use std::time::Duration;

use anyhow::Result;
use berth_testbed::{Cluster, NodeOptions, Options, Signal, objects::*};

use crate::support::*;

const UNGUARDED: &[&str] = &["gate.enabled=false", "taint.enabled=false"];

/// Those of the pods that failed to start, or run under anything but `version`.
async fn let_down(cluster: &Cluster, pods: &[String], version: Version) -> Result<Vec<String>> {
    let mut victims = Vec::new();
    for name in pods {
        if cluster.confinement(name).await? != Some(version) {
            victims.push(name.clone());
        }
    }
    victims.extend(cluster.failed_starts().await?);
    Ok(victims)
}

async fn together(cluster: &Cluster, rounds: usize) -> Result<Vec<String>> {
    let (pods, profiles) = (cluster.pods("default"), cluster.profiles());
    let names: Vec<String> = (0..rounds).map(|round| format!("round-{round}")).collect();
    for (round, name) in names.iter().enumerate() {
        let (pod, profile) = (pod(name, name), profile(name, Version::First));
        if round % 2 == 0 {
            profiles.create(&profile).await?;
            pods.create(&pod).await?;
            continue;
        }
        pods.create(&pod).await?;
        // Now and then the profile is as late as in a long `kubectl apply`, so that luck cannot win the race.
        if round % 10 == 1 {
            pods.until(name, "to be held or refused", |pod| {
                is_gated(pod) || is_refused(pod)
            })
            .await?;
        }
        profiles.create(&profile).await?;
    }
    let_down(cluster, &names, Version::First).await
}

async fn edit_with_a_paused_agent(cluster: &Cluster) -> Result<Vec<String>> {
    let pods = cluster.pods("default");
    cluster
        .install_profile(&profile("edited", Version::First))
        .await?;
    let agent = cluster.agent_pid(1).await?;
    cluster.signal(agent, Signal::STOP)?;
    cluster
        .profiles()
        .apply(&profile("edited", Version::Second))
        .await?;
    let names: Vec<String> = (0..6).map(|n| format!("pod-{n}")).collect();
    for (n, name) in names.iter().enumerate() {
        let pod = pod(name, "edited");
        pods.create(&if n % 2 == 0 {
            on_node(pod, "node1")
        } else {
            pod
        })
        .await?;
    }
    tokio::time::sleep(Duration::from_secs(4)).await;
    let settled = |pod: &_| is_gated(pod) || is_unschedulable(pod) || is_running(pod);
    pods.until(&names[0], "to be held or to run", settled)
        .await?;
    cluster.signal(agent, Signal::CONT)?;
    let_down(cluster, &names, Version::Second).await
}

async fn node_joins(cluster: &Cluster) -> Result<Vec<String>> {
    let pods = cluster.pods("default");
    let names: Vec<String> = (0..9).map(|n| format!("pod-{n}")).collect();
    for name in &names {
        cluster
            .profiles()
            .create(&profile(name, Version::First))
            .await?;
        pods.create(&on_node(pod(name, name), "node2")).await?;
    }
    for name in &names {
        assert!(!is_gated(
            &pods
                .until(name, "to be unschedulable", is_unschedulable)
                .await?
        ));
    }
    join_without_agent(cluster, 2, NodeOptions::default()).await?;
    if is_closed(&cluster.nodes().get("node2").await?) {
        assert_mentions(&cluster.event(&names[0], "NodesClosed").await?, &["node2"]);
    } else {
        pods.until(&names[0], "to be refused", is_refused).await?;
    }
    cluster.load_image(2, image()).await?;
    let_down(cluster, &names, Version::First).await
}

fn holds(options: Options, scenario: impl AsyncFnOnce(&Cluster) -> Result<Vec<String>> + Send) {
    with_berth(options, &[], async move |cluster| {
        assert_eq!(scenario(cluster).await?, [""; 0]);
        Ok(())
    });
}

fn fails_unguarded(
    options: Options,
    scenario: impl AsyncFnOnce(&Cluster) -> Result<Vec<String>> + Send,
) {
    with_berth(options, UNGUARDED, async move |cluster| {
        assert_ne!(scenario(cluster).await?, [""; 0]);
        Ok(())
    });
}

#[test]
fn profile_and_pod_together() {
    holds(nodes(2), async |cluster| together(cluster, 40).await);
}

#[test]
fn profile_and_pod_together_fail_unguarded() {
    fails_unguarded(nodes(2), async |cluster| together(cluster, 10).await);
}

#[test]
fn an_edit_and_its_pods_together() {
    holds(nodes(2), edit_with_a_paused_agent);
}

#[test]
fn an_edit_and_its_pods_together_fail_unguarded() {
    fails_unguarded(nodes(2), edit_with_a_paused_agent);
}

#[test]
fn a_node_joins_while_pods_wait() {
    holds(nodes(1), node_joins);
}

#[test]
fn a_node_that_joins_fails_unguarded() {
    fails_unguarded(nodes(1), node_joins);
}

#[test]
fn the_order_holds_on_the_oldest_kubernetes() {
    holds(
        Options {
            kubernetes: "1.30".into(),
            ..nodes(1)
        },
        async |cluster| {
            assert_mentions(
                &cluster.client().apiserver_version().await?.git_version,
                &["v1.30."],
            );
            let mut victims = node_joins(cluster).await?;
            victims.extend(together(cluster, 10).await?);
            Ok(victims)
        },
    );
}
