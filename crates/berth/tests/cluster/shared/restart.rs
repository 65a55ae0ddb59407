//! Replacing the pods that run under an earlier version of their profile.

use std::collections::BTreeSet;

use anyhow::Result;
use berth_testbed::{Cluster, objects::*, rules::workload};
use serde_json::{Value, json};

use crate::support::*;

const WORKLOADS: [(&str, &str, u32); 4] = [
    ("Deployment", "pair", 2),
    ("Deployment", "solo", 1),
    ("StatefulSet", "stateful", 2),
    ("DaemonSet", "daemon", 1),
];

/// A pod that crashes under the third version of its profile, and that stops at once when it is told to.
fn fussy(name: &str, profile: &str) -> Value {
    let script = "mkdir /tmp/probe 2>&1 | tee /dev/stderr | grep -q 'Too many links' && exit 7; \
                  trap exit TERM; sleep infinity & wait";
    let mut pod = pod(name, profile);
    pod["spec"]["containers"][0]["command"][2] = script.into();
    pod
}

/// The UIDs of the Ready pods that stay.
async fn serving(cluster: &Cluster, labels: &str) -> Result<BTreeSet<String>> {
    let mut pods = cluster.own_pods().select(labels).await?;
    pods.retain(|pod| {
        condition(pod, "Ready")["status"] == "True"
            && pod["metadata"]["deletionTimestamp"].is_null()
    });
    let uids = pods.iter().map(|pod| pod["metadata"]["uid"].to_string());
    Ok(uids.collect())
}

async fn run(cluster: &Cluster, command: &str) -> Result<(i32, String)> {
    let mut args: Vec<&str> = command.split(' ').collect();
    args.extend(["-n", cluster.namespace()]);
    berth_outcome(cluster, &args).await
}

async fn deploy(cluster: &Cluster, profile: &str) -> Result<()> {
    for (kind, name, replicas) in WORKLOADS {
        let mut object = workload(kind, &fussy(name, profile));
        if kind != "DaemonSet" {
            object["spec"]["replicas"] = replicas.into();
        }
        let all = cluster.workloads(kind, cluster.namespace());
        all.create(&object).await?;
    }
    cluster.own_pods().create(&fussy("bare", profile)).await?;
    eventually("all to be Ready", async || {
        Ok(serving(cluster, "").await?.len() == 7)
    })
    .await
}

/// The budget keeps `pair` while the others are replaced, and `solo` is never without a pod.
async fn check_budget_and_success(cluster: &Cluster, profile_name: &str) -> Result<()> {
    let namespace = cluster.namespace();
    let path = format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets");
    let budgets = cluster.collection(&path);
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "pair"}}});
    let budget = json!({"metadata": {"name": "both"}, "spec": spec});
    budgets.create(&budget).await?;
    let (before, pair) = (
        serving(cluster, "").await?,
        serving(cluster, "app=pair").await?,
    );

    // The command itself waits for the edit to reach the node.
    let edit = profile(profile_name, Version::Second);
    cluster.profiles().apply(&edit).await?;
    let (code, text) = run(cluster, "restart --dry-run").await?;
    assert_eq!((code, &serving(cluster, "").await?), (3, &before), "{text}");
    let plan = [
        "deployment/pair: left, since the eviction is refused",
        "deployment/solo: would start a second pod",
        "statefulset/stateful: would evict 2 pods",
        "daemonset/daemon: would evict 1 pod",
        "pod/bare: left, since nothing would replace it",
    ];
    assert_mentions(&text, &plan);
    assert_eq!(run(cluster, "coverage --outdated").await?.0, 3);

    let lift_the_budget = async {
        eventually("the others to be replaced", async || {
            assert!(!serving(cluster, "app=solo").await?.is_empty());
            assert_eq!(serving(cluster, "app=pair").await?, pair);
            let others = serving(cluster, "app in (solo,daemon)").await?;
            Ok(others.len() == 2 && others.is_disjoint(&before))
        })
        .await?;
        budgets.delete("both").await
    };
    let restart = run(cluster, "restart --parallel=4 --min-ready=0s");
    let ((code, text), ()) = tokio::try_join!(restart, lift_the_budget)?;
    assert_eq!(code, 3, "{text}");
    assert_mentions(
        &text,
        &[
            "disruption budget both",
            "(2 of 2)",
            "Restarted 4 workloads",
        ],
    );
    for pod in cluster.own_pods().list().await? {
        let is_bare = name(&pod) == "bare";
        let version = if is_bare {
            Version::First
        } else {
            Version::Second
        };
        assert_eq!(cluster.confinement(name(&pod)).await?, Some(version));
    }

    cluster.own_pods().force_delete("bare").await?;
    for command in ["coverage --outdated", "restart"] {
        let (code, text) = run(cluster, command).await?;
        assert_eq!(code, 0, "{text}");
    }
    Ok(())
}

/// An edit that is refused starts nothing, and one that crashes a pod costs only that one.
async fn check_failure(cluster: &Cluster, profile_name: &str) -> Result<()> {
    let before = serving(cluster, "").await?;
    let command = format!("restart --profile={profile_name} --parallel=1 --min-ready=1m");
    let mut edit = profile(profile_name, Version::Third);
    edit["spec"]["baseProfileName"] = "absent".into();
    cluster.profiles().apply(&edit).await?;
    let (code, text) = run(cluster, &command).await?;
    assert!(code == 1 && text.contains("no profile absent"), "{text}");

    let edit = profile(profile_name, Version::Third);
    cluster.profiles().apply(&edit).await?;
    let (code, text) = run(cluster, &command).await?;
    assert_eq!(code, 1, "{text}");
    let back = format!("berth profile history {profile_name}");
    assert_mentions(&text, &["the pod pair-", "exit code 7", &back]);
    let after = serving(cluster, "").await?;
    assert_eq!(before.difference(&after).count(), 1, "{text}");
    Ok(())
}

#[test]
fn restart_honours_a_budget_leaves_no_gap_and_stops_at_a_pod_that_fails() {
    beside_others(async |cluster| {
        let name = &cluster.prefixed("edited");
        let first = profile(name, Version::First);
        cluster.install_profile(&first).await?;
        deploy(cluster, name).await?;
        check_budget_and_success(cluster, name).await?;
        check_failure(cluster, name).await
    });
}
