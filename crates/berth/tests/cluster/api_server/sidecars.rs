//! Sidecar rules, good and bad, whose pods need not run.

use anyhow::Result;
use berth_testbed::{Cluster, Fleet, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

async fn until_invalid(cluster: &Cluster, rule: &str) -> Result<String> {
    let invalid = |rule: &Value| {
        let ready = condition(rule, "Ready");
        ready["reason"] == "Invalid"
            && ready["observedGeneration"] == rule["metadata"]["generation"]
    };
    Ok(message(
        &cluster
            .sidecars()
            .until(rule, "to be invalid", invalid)
            .await?,
        "Ready",
    )
    .into())
}

async fn bad_rules_stall_nothing(cluster: &Cluster) -> Result<()> {
    let (sidecars, pods) = (cluster.sidecars(), cluster.pods("default"));
    let everything = rule(
        "Sidecar",
        "all",
        &json!({"podSelector": {}, "containers": [helper("all")]}),
    );
    assert_mentions(
        &sidecars.create(&everything).await.unwrap_err().to_string(),
        &["spec.podSelector", "allPods"],
    );
    assert_mentions(
        &sidecars
            .create(&sidecar(&"a".repeat(64)))
            .await
            .unwrap_err()
            .to_string(),
        &["63"],
    );
    sidecars
        .create(&rule(
            "Sidecar",
            "selector",
            &json!({"podSelector": {"matchLabels": {"a b": "c"}}}),
        ))
        .await?;
    assert_mentions(
        &until_invalid(cluster, "selector").await?,
        &["spec.podSelector.matchLabels"],
    );
    assert_mentions(&cluster.event("selector", "RuleNotReady").await?, &["a b"]);

    let mut edited = sidecar("edited");
    cluster.install_sidecar(&edited).await?;
    edited["spec"]["containers"][0]["ports"] = json!([{"containerPort": 70_000}]);
    sidecars.apply(&edited).await?;
    assert_mentions(
        &until_invalid(cluster, "edited").await?,
        &["containerPort", "last good"],
    );
    let selected = labelled(plain_pod("a"), "edited");
    eventually("the last good version", async || {
        Ok(listed(&pods.dry_run(&selected).await?, "initContainers") == ["edited"])
    })
    .await?;

    cluster.install_sidecar(&sidecar("probe")).await?;
    let refusal = pods
        .create(&labelled(plain_pod("a"), "probe"))
        .await
        .unwrap_err();
    assert_mentions(&refusal.to_string(), &["Sidecar probe", "the pod's own"]);
    sidecars.delete("probe").await?;
    eventually("the rule to stop", async || {
        pods.dry_run(&labelled(plain_pod("a"), "probe"))
            .await
            .map(|_| true)
    })
    .await
}

async fn a_dry_run_counts_and_changes_nothing(cluster: &Cluster) -> Result<()> {
    let mut trial = sidecar("trial");
    trial["spec"]["dryRun"] = true.into();
    cluster.install_sidecar(&trial).await?;
    assert_eq!(
        listed(
            &cluster
                .pods("default")
                .create(&labelled(plain_pod("trial"), "trial"))
                .await?,
            "initContainers"
        ),
        [""; 0]
    );
    until_counts(cluster, "trial", [0, 0, 1]).await
}

async fn no_token_is_needed(cluster: &Cluster) -> Result<()> {
    cluster.install_sidecar(&sidecar("token")).await?;
    let accounts = cluster.collection("/api/v1/namespaces/default/serviceaccounts");
    accounts
        .create(&json!({"metadata": {"name": "none"}, "automountServiceAccountToken": false}))
        .await?;
    for (automount, account, volumes) in [
        (json!(false), "default", 0),
        (json!(null), "none", 0),
        (json!(null), "default", 1),
    ] {
        let mut pod = labelled(plain_pod("a"), "token");
        (
            pod["spec"]["automountServiceAccountToken"],
            pod["spec"]["serviceAccountName"],
        ) = (automount, account.into());
        let admitted = cluster.pods("default").dry_run(&pod).await?;
        assert_eq!(
            (
                listed(&admitted, "initContainers"),
                listed(&admitted, "volumes").len()
            ),
            (vec!["token"], volumes)
        );
    }
    Ok(())
}

#[test]
fn bad_rules_are_explained_and_a_settled_cluster_is_silent() {
    on_api_server(&[], async |cluster, controller| {
        bad_rules_stall_nothing(cluster).await?;

        no_token_is_needed(cluster).await?;
        a_dry_run_counts_and_changes_nothing(cluster).await?;
        cluster
            .own_pods()
            .create(&labelled(plain_pod("injected"), "token"))
            .await?;
        until_counts(cluster, "token", [1, 0, 0]).await?;

        controller.install(&["logLevel=debug"]).await?;
        controller.leader().await?;
        let before = cluster.berth_writes()?.len();
        Fleet::new(cluster)?.register(1).await?;
        tokio::time::sleep(std::time::Duration::from_secs(12)).await;
        let later = cluster.berth_writes()?.split_off(before);
        assert!(later.is_empty(), "{later:#?}");
        assert_eq!(
            listed(
                &cluster
                    .pods("default")
                    .dry_run(&labelled(plain_pod("a"), "edited"))
                    .await?,
                "initContainers"
            ),
            ["edited"]
        );
        Ok(())
    });
}
