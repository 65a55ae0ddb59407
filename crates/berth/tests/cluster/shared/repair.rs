//! Replacing pods that are older than their rule.

use berth_api::names;
use berth_testbed::{BUSYBOX, objects::*, rules::*};
use serde_json::json;

use crate::support::{repair::*, *};

#[test]
fn repair_honours_budgets_and_marks() {
    beside_others(async |cluster| {
        let side = &cluster.prefixed("side");
        let quiet = &cluster.prefixed("quiet");
        let given = &cluster.prefixed("given");
        let pods = cluster.own_pods();
        let budgeted = start(cluster, &labelled(plain_pod("budgeted"), side), 2).await?;
        let budgets = cluster.collection(&format!(
            "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
            cluster.namespace()
        ));
        budgets.create(&json!({"metadata": {"name": "b"}, "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "budgeted"}}}})).await?;
        let mut pinned = labelled(plain_pod("pinned"), side);
        pinned["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
        let pinned = start(cluster, &pinned, 1).await?.remove(0);
        let unasked = start(cluster, &labelled(plain_pod("unasked"), quiet), 1)
            .await?
            .remove(0);
        let unbound = start(cluster, &labelled(plain_pod("unbound"), "bind"), 1)
            .await?
            .remove(0);
        let bare = pods.create(&labelled(plain_pod("bare"), side)).await?;

        cluster.sidecars().create(&evicting(side)).await?;
        cluster.sidecars().create(&sidecar(quiet)).await?;
        berth(
            cluster,
            &binary(),
            &[
                "wait",
                &format!("sidecar/{side}"),
                &format!("sidecar/{quiet}"),
            ],
        )
        .await?;
        for (pod, why) in [
            (&pinned, "not to be disrupted"),
            (&unasked, "evictMissed"),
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
                    .all(|pod| listed(pod, "initContainers") == [side.as_str()]))
        })
        .await?;

        cluster.enable_bindings(cluster.namespace()).await?;
        cluster
            .install_profile(&profile(given, Version::First))
            .await?;
        let mut bound = binding("bound", given, BUSYBOX);
        bound["metadata"]["annotations"] = json!({names::EVICT_ANNOTATION: "true"});
        bound["spec"]["podSelector"] = json!({"matchLabels": {"bind": "true"}});
        cluster.bindings(cluster.namespace()).create(&bound).await?;
        berth(
            cluster,
            &binary(),
            &[
                "wait",
                &format!("binding/{}/bound", cluster.namespace()),
                &format!("sidecar/{side}"),
            ],
        )
        .await?;
        pods.until_gone(name(&unbound)).await?;
        assert_eq!(
            cluster
                .confinement(name(&pods.select("app=unbound").await?[0]))
                .await?,
            Some(Version::First)
        );
        for pod in [pinned, unasked, bare] {
            assert_kept(cluster, &pod).await?;
        }
        let error = berth(cluster, &binary(), &["wait", "sgx", "--timeout=0s"])
            .await
            .unwrap_err();
        assert_mentions(&error.to_string(), &["devices.sgx.enabled"]);
        Ok(())
    });
}
