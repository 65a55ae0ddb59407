//! Which pods a policy makes depend on Berth, and what its author is told.

use anyhow::Result;
use berth_api::names;
use berth_testbed::{Cluster, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

/// The profile that a new pod's container would get.
async fn given(cluster: &Cluster, namespace: &str, pod: &Value) -> Result<String> {
    let admitted = cluster.pods(namespace).dry_run(pod).await?;
    let field = &admitted["spec"]["containers"][0]["securityContext"]["seccompProfile"];
    Ok(field["localhostProfile"]
        .as_str()
        .unwrap_or_default()
        .into())
}

fn for_pods(name: &str, mut spec: Value) -> Value {
    spec["podSelector"] = json!({"matchLabels": {"app": name}});
    spec["profileRef"] = json!({"kind": "SeccompProfile", "name": "p"});
    policy(name, &spec)
}

fn of_app(app: &str) -> Value {
    let mut pod = plain_pod("pod");
    pod["metadata"] = json!({"generateName": "pod-", "labels": {"app": app}});
    pod
}

async fn calls(cluster: &Cluster) -> Result<u64> {
    let series = "admission_webhook_request_total";
    let mut calls = 0;
    for name in [
        "gate",
        "verify",
        "mutate-0.policy",
        "validate-0.policy",
        "mutate-1.policy",
        "validate-1.policy",
    ] {
        calls += cluster
            .api_server_count(series, &format!("name=\"{name}.berth.operator\""))
            .await?;
    }
    Ok(calls)
}

#[test]
fn a_policy_acts_once_it_is_ready_and_only_its_pods_depend_on_berth() {
    on_api_server(&[], async |cluster, controller| {
        let (pods, policies) = (cluster.pods("default"), cluster.policies());
        policies
            .create(&for_pods("refusing", json!({"mode": "Required"})))
            .await?;
        let is_missing = |policy: &Value| condition(policy, "Ready")["reason"] == "ProfileMissing";
        policies
            .until("refusing", "to lack its profile", is_missing)
            .await?;
        eventually("the pod to be held", async || {
            Ok(is_gated(&pods.dry_run(&of_app("refusing")).await?))
        })
        .await?;
        cluster
            .install_profile(&profile("p", Version::First))
            .await?;
        for n in 0..5 {
            let app = format!("app-{n}");
            cluster.install_policy(&for_pods(&app, json!({}))).await?;
            assert_eq!(
                given(cluster, "default", &of_app(&app)).await?,
                "operator/p.json"
            );
        }
        cluster
            .install_policy(&for_pods("admitting", json!({"whileDown": "Admit"})))
            .await?;
        cluster
            .install_policy(&for_pods("dry", json!({"dryRun": true})))
            .await?;
        assert_mentions(
            &cluster.warnings_about(&of_app("dry")).await?,
            &["ProfilePolicy dry would give operator/p.json"],
        );

        let before = calls(cluster).await?;
        let confined = pods.create(&of_app("refusing")).await?;
        assert!(!is_gated(&confined));
        assert_eq!(calls(cluster).await? - before, 2);

        let relabel = |app: &str| json!({"metadata": {"labels": {"app": app}}});
        pods.create(&plain_pod("outside")).await?;
        for (refused, cause) in [
            (
                pods.merge(name(&confined), &relabel("none")).await,
                "out of ProfilePolicy refusing",
            ),
            (
                pods.merge_by_status(name(&confined), &relabel("none"))
                    .await,
                "out of ProfilePolicy refusing",
            ),
            (
                pods.merge("outside", &relabel("refusing")).await,
                "ProfilePolicy refusing admits only",
            ),
        ] {
            assert_mentions(&refused.unwrap_err().to_string(), &[cause]);
        }

        let account = ["create", "serviceaccount", "default", "-n", "kube-system"];
        cluster.kubectl(&account).await?;
        controller.scale(0).await?;
        let refusal = given(cluster, "default", &of_app("refusing"))
            .await
            .unwrap_err();
        assert_mentions(&refusal.to_string(), &["policy.berth.operator"]);
        for (namespace, app) in [
            ("default", "unrelated"),
            ("default", "dry"),
            ("kube-system", "refusing"),
        ] {
            assert_eq!(given(cluster, namespace, &of_app(app)).await?, "");
        }
        pods.merge(
            name(&confined),
            &json!({"metadata": {"annotations": {"a": "b"}}}),
        )
        .await?;
        let slipped_in = pods.create(&of_app("admitting")).await?;
        controller.scale(1).await?;
        assert_mentions(
            &cluster.event(name(&slipped_in), "MissedMutation").await?,
            &["ProfilePolicy admitting"],
        );

        let configurations = cluster
            .collection("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations");
        configurations.delete(names::POLICY_WEBHOOKS).await?;
        let has_no_webhook =
            |policy: &Value| condition(policy, "Ready")["reason"] == "WebhookMissing";
        policies
            .until("refusing", "to say so", has_no_webhook)
            .await
            .map(drop)
    });
}

#[test]
fn mistakes_in_a_policy_or_a_binding_are_named_and_weaken_nothing() {
    on_api_server(&[], async |cluster, _| {
        let policies = cluster.policies();
        cluster
            .install_profile(&profile("p", Version::First))
            .await?;
        let refusal = policies.create(&policy("p", &json!({}))).await.unwrap_err();
        assert_mentions(
            &refusal.to_string(),
            &["spec.namespaceSelector", "allPods: true"],
        );

        let mut all = policy("p", &json!({"allPods": true}));
        eventually("its author to be told of whileDown", async || {
            Ok(cluster
                .warnings_about(&all)
                .await?
                .contains("spec.whileDown to Admit"))
        })
        .await?;
        all["spec"]["whileDown"] = "Refuse".into();
        assert_eq!(cluster.warnings_about(&all).await?, "");

        let mut by_label = policy(
            "p",
            &json!({"namespaceSelector": {"matchLabels": {"tier": "prod"}}}),
        );
        let stored = cluster.install_policy(&by_label).await?;
        assert_mentions(
            &stored["status"]["warnings"].to_string(),
            &["spec.namespaceSelector", "no namespace"],
        );
        cluster.label_namespace("default", "tier", "prod").await?;
        by_label["spec"]["images"] = json!(["Shop"]);
        policies.apply(&by_label).await?;
        let is_invalid = |policy: &Value| condition(policy, "Ready")["reason"] == "Invalid";
        let stored = policies.until("p", "to be refused", is_invalid).await?;
        assert_mentions(
            message(&stored, "Ready"),
            &["spec.images[0]", "lower case", "stays in force"],
        );
        assert_eq!(
            given(cluster, "default", &plain_pod("pod")).await?,
            "operator/p.json"
        );
        policies.delete("p").await?;
        eventually("the policy to go", async || {
            Ok(given(cluster, "default", &plain_pod("pod"))
                .await?
                .is_empty())
        })
        .await?;

        a_binding_says_what_it_does_not_confine(cluster).await
    });
}

async fn a_binding_says_what_it_does_not_confine(cluster: &Cluster) -> Result<()> {
    let pods = cluster.pods("default");
    let bindings = cluster.bindings("default");
    cluster.enable_bindings("default").await?;
    bindings.create(&binding("pattern", "p", "shop:*")).await?;
    assert_mentions(
        &until_binding_reason(cluster, "pattern", "Invalid").await?,
        &["spec.image", "ProfilePolicy"],
    );
    let stored = cluster
        .install_binding("default", &binding("shop", "p", "shop:1"))
        .await?;
    assert_mentions(
        &stored["status"]["warnings"].to_string(),
        &["matches no container"],
    );
    cluster
        .install_binding("default", &for_label(binding("any", "p", "*"), "any"))
        .await?;

    let mut respelt = plain_pod("respelt");
    respelt["spec"]["containers"][0]["image"] = "docker.io/library/shop:1".into();
    let mut opted_out = labelled(plain_pod("opted-out"), "any");
    opted_out["spec"]["containers"][0]["securityContext"] =
        json!({"seccompProfile": {"type": "Unconfined"}});
    for (pod, warning) in [
        (&respelt, "for exactly shop:1"),
        (&opted_out, "names Unconfined"),
    ] {
        assert_mentions(
            &cluster.warnings_about(pod).await?,
            &["does not get the profile", warning],
        );
        pods.create(pod).await?;
    }
    let names_it = |binding: &Value| {
        binding["status"]["warnings"]
            .to_string()
            .contains("default/respelt has docker.io")
    };
    bindings
        .until("shop", "to name the near miss", names_it)
        .await?;
    pods.create(&labelled(plain_pod("under"), "any")).await?;
    let lists_one =
        |object: &Value| object["status"]["activeWorkloads"] == json!(["default/under"]);
    bindings
        .until("any", "to list only its pod", lists_one)
        .await?;
    cluster
        .profiles()
        .until("p", "to list only its pod", lists_one)
        .await
        .map(drop)
}
