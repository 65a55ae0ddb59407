//! Replacing pods that are older than their rule.

use std::time::Duration;

use anyhow::Result;
use berth_api::names;
use berth_testbed::{BUSYBOX, Cluster, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

fn evicting(name: &str) -> Value {
    let mut rule = sidecar(name);
    rule["spec"]["evictMissed"] = true.into();
    rule
}

/// Starts a ReplicaSet, and gives its pods once they are Ready.
async fn start(cluster: &Cluster, pod: &Value, replicas: u32) -> Result<Vec<Value>> {
    let (sets, mut set) = (
        cluster.workloads("ReplicaSet", "default"),
        workload("ReplicaSet", pod),
    );
    set["spec"]["replicas"] = replicas.into();
    sets.create(&set).await?;
    sets.until(name(pod), "to be Ready", |set| {
        set["status"]["readyReplicas"] == replicas
    })
    .await?;
    cluster
        .pods("default")
        .select(&format!("app={}", name(pod)))
        .await
}

async fn assert_kept(cluster: &Cluster, pod: &Value) -> Result<()> {
    assert!(
        cluster.pods("default").get(name(pod)).await?["metadata"]["deletionTimestamp"].is_null()
    );
    Ok(())
}

#[test]
fn repair_honours_budgets_and_marks() {
    with_berth(nodes(1), &[], async |cluster| {
        let pods = cluster.pods("default");
        let budgeted = start(cluster, &labelled(plain_pod("budgeted"), "side"), 2).await?;
        let budgets = cluster.collection("/apis/policy/v1/namespaces/default/poddisruptionbudgets");
        budgets.create(&json!({"metadata": {"name": "b"}, "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "budgeted"}}}})).await?;
        let mut pinned = labelled(plain_pod("pinned"), "side");
        pinned["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
        let pinned = start(cluster, &pinned, 1).await?.remove(0);
        let quiet = start(cluster, &labelled(plain_pod("quiet"), "quiet"), 1)
            .await?
            .remove(0);
        let unbound = start(cluster, &labelled(plain_pod("unbound"), "bind"), 1)
            .await?
            .remove(0);
        let bare = pods.create(&labelled(plain_pod("bare"), "side")).await?;

        cluster.sidecars().create(&evicting("side")).await?;
        cluster.sidecars().create(&sidecar("quiet")).await?;
        berth(cluster, &binary(), &["wait"]).await?;
        for (pod, why) in [
            (&pinned, "not to be disrupted"),
            (&quiet, "evictMissed"),
            (&bare, "no owner"),
        ] {
            assert_mentions(&cluster.event(name(pod), "MissedMutation").await?, &[why]);
        }
        for pod in &budgeted {
            assert_mentions(
                &cluster.event(name(pod), "RepairBlocked").await?,
                &["disruption budget"],
            );
            assert_kept(cluster, pod).await?;
        }
        budgets.delete("b").await?;
        eventually("both to be replaced, one at a time", async || {
            let all = pods.select("app=budgeted").await?;
            let serving = all.iter().filter(|pod| {
                condition(pod, "Ready")["status"] == "True"
                    && pod["metadata"]["deletionTimestamp"].is_null()
            });
            assert!(serving.count() > 0, "both were evicted at once");
            Ok(all.len() == 2
                && all
                    .iter()
                    .all(|pod| listed(pod, "initContainers") == ["side"]))
        })
        .await?;

        cluster.enable_bindings("default").await?;
        cluster
            .install_profile(&profile("p", Version::First))
            .await?;
        let mut bound = binding("bound", "p", BUSYBOX);
        bound["metadata"]["annotations"] = json!({names::EVICT_ANNOTATION: "true"});
        bound["spec"]["podSelector"] = json!({"matchLabels": {"bind": "true"}});
        cluster.bindings("default").create(&bound).await?;
        berth(
            cluster,
            &binary(),
            &["wait", "binding/default/bound", "sidecar/side"],
        )
        .await?;
        pods.until_gone(name(&unbound)).await?;
        assert_eq!(
            cluster
                .confinement(name(&pods.select("app=unbound").await?[0]))
                .await?,
            Some(Version::First)
        );
        for pod in [pinned, quiet, bare] {
            assert_kept(cluster, &pod).await?;
        }
        let error = berth(cluster, &binary(), &["wait", "sgx", "--timeout=0s"])
            .await
            .unwrap_err();
        assert_mentions(&error.to_string(), &["devices.sgx.enabled"]);
        Ok(())
    });
}

#[test]
fn repair_cannot_loop() {
    with_berth(nodes(1), &["controller.replicas=1"], async |cluster| {
        let pods = cluster.pods("default");
        let undone = start(
            cluster,
            &labelled(labelled(plain_pod("undone"), "side"), "zzz-undo"),
            1,
        )
        .await?
        .remove(0);
        let undo = |request: &Value| match request["object"]["spec"]["initContainers"] {
            Value::Null => json!([]),
            _ => json!([{"op": "remove", "path": "/spec/initContainers"}]),
        };
        cluster.add_injector("zzz-undo", undo).await?;
        start(cluster, &plain_pod("late"), 1).await?;
        cluster.install_sidecar(&evicting("side")).await?;
        assert_mentions(
            &cluster.event(name(&undone), "RepairBlocked").await?,
            &["a replacement would be refused"],
        );

        // These pods get their label only once they exist, so a dry run passes and every real replacement is missed.
        let label_late = async || {
            for pod in pods.select("app=late,!side").await? {
                pods.merge(
                    name(&pod),
                    &json!({"metadata": {"labels": {"side": "true"}}}),
                )
                .await?;
            }
            anyhow::Ok(())
        };
        tokio::time::sleep(Duration::from_secs(1)).await;
        let given_up = async |times| {
            eventually("Berth to give up", async || {
                label_late().await?;
                assert!(
                    cluster.events("Repaired").await?.len() <= 1,
                    "a replacement was evicted too"
                );
                let events = cluster.events("MissedMutation").await?;
                Ok(events
                    .iter()
                    .filter(|event| event["message"].to_string().contains("did not help"))
                    .count()
                    == times)
            })
            .await
        };
        given_up(1).await?;
        cluster
            .pods("berth")
            .delete(name(&cluster.leader().await?))
            .await?;
        given_up(2).await?;
        assert_eq!(cluster.events("Repaired").await?.len(), 1);
        assert_kept(cluster, &undone).await
    });
}
