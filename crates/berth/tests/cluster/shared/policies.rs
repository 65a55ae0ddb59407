//! Policies, judged by what containers can really do.

use anyhow::Result;
use berth_api::names;
use berth_testbed::{BUSYBOX, Cluster, Collection, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::{repair::*, *};

/// What `mkdir` says under the first version of a profile.
const DENIED: &str = "Permission denied";

/// Labels the test's namespace, and gives a policy that selects it by that label.
async fn policy_for_own_namespace(cluster: &Cluster, name: &str) -> Result<Value> {
    cluster
        .label_namespace(cluster.namespace(), "tier", name)
        .await?;
    cluster
        .install_profile(&profile(name, Version::First))
        .await?;
    Ok(policy(
        name,
        &json!({"namespaceSelector": {"matchLabels": {"tier": name}}}),
    ))
}

#[track_caller]
fn assert_refused(result: Result<Value>, policy: &str, cause: &str) {
    assert_mentions(
        &result.unwrap_err().to_string(),
        &[&format!("ProfilePolicy {policy}"), cause],
    );
}

/// The stock role `admin`, and more: a role with every right in a namespace lets its holder edit the namespace too.
async fn as_admin(cluster: &Cluster) -> Result<impl Fn(&str) -> Collection> {
    let namespace = cluster.namespace();
    let grant = [
        "create",
        "rolebinding",
        "admin",
        "--clusterrole=cluster-admin",
        "--user=tenant",
        "-n",
        namespace,
    ];
    cluster.kubectl(&grant).await?;
    let client = cluster.client_of("tenant")?;
    let open = move |url: &str| Collection::new(client.clone(), url);
    let namespaces = open("/api/v1/namespaces");
    eventually("the admin's rights", async || {
        namespaces.get(namespace).await.map(|_| true)
    })
    .await?;
    Ok(open)
}

fn unconfined() -> Value {
    json!({"seccompProfile": {"type": "Unconfined"}})
}

fn with_context(name: &str, context: &Value) -> Value {
    let mut pod = plain_pod(name);
    pod["spec"]["containers"][0]["securityContext"] = context.clone();
    pod
}

/// What the admin tries with new pods, with the running pod `older`, and with the namespace.
async fn every_way_out_is_refused(cluster: &Cluster, strict: &str, lenient: &str) -> Result<()> {
    let (namespace, client) = (cluster.namespace(), cluster.client_of("tenant")?);
    let pods = Collection::new(
        client.clone(),
        &format!("/api/v1/namespaces/{namespace}/pods"),
    );
    let admits = format!("admits only operator/{strict}.json");
    for context in [
        unconfined(),
        json!({"privileged": true}),
        security_context(lenient),
    ] {
        assert_refused(
            pods.create(&with_context("free", &context)).await,
            strict,
            &admits,
        );
        let mut debug = helper("debug");
        debug["securityContext"] = context;
        assert_refused(pods.debug("older", &debug).await, strict, &admits);
    }
    let another_tag =
        json!({"spec": {"containers": [{"name": "probe", "image": "localhost/busybox:2"}]}});
    let patch = [
        "patch",
        "pod",
        "older",
        "--as=tenant",
        "-p",
        &another_tag.to_string(),
    ];
    assert_refused(
        cluster.kubectl(&patch).await.map(Value::from),
        strict,
        &admits,
    );

    let namespaces = Collection::new(client, "/api/v1/namespaces");
    let leaving = json!({"metadata": {"labels": {"tier": "none"}}});
    assert_refused(
        namespaces.merge(namespace, &leaving).await,
        strict,
        "out of",
    );
    assert_refused(
        namespaces.merge_by_status(namespace, &leaving).await,
        strict,
        "out of",
    );
    Ok(())
}

#[test]
fn a_namespace_admin_cannot_run_anything_outside_a_required_policy() {
    beside_others(async |cluster| {
        let (namespace, strict) = (cluster.namespace(), &cluster.prefixed("strict"));
        let (side, lenient) = (&cluster.prefixed("side"), &cluster.prefixed("lenient"));
        let open = as_admin(cluster).await?;
        let pods = open(&format!("/api/v1/namespaces/{namespace}/pods"));
        let spo = format!("/apis/{}/v1/namespaces/{namespace}", berth_api::spo::GROUP);

        pods.create(&plain_pod("older")).await?;
        let mut required = policy_for_own_namespace(cluster, strict).await?;
        required["spec"]["mode"] = "Required".into();
        cluster.install_policy(&required).await?;
        cluster.install_sidecar(&sidecar(side)).await?;
        cluster
            .profiles()
            .create(&profile(lenient, Version::Second))
            .await?;

        every_way_out_is_refused(cluster, strict, lenient).await?;

        let namespaces = open("/api/v1/namespaces");
        let turning_on =
            json!({"metadata": {"labels": {names::BINDING_LABEL: "", names::RECORDING_LABEL: ""}}});
        namespaces.merge(namespace, &turning_on).await?;

        let (bindings, recordings) = (
            open(&format!("{spo}/profilebindings")),
            open(&format!("{spo}/profilerecordings")),
        );
        bindings.create(&binding("aaa", lenient, BUSYBOX)).await?;
        bindings.create(&binding("any", lenient, "*")).await?;
        recordings
            .create(&recording("record", "SeccompProfile", "Bpf"))
            .await?;
        let mut pod = labelled(labelled(plain_pod("tried"), "record"), side);
        pod["spec"]["initContainers"] = json!([{"name": "init", "image": BUSYBOX, "command": ["sh", "-c", "mkdir /tmp/a 2>&1; true"]}]);
        eventually("both to be overruled", async || {
            let warnings = cluster.warnings_about(&pod).await?;
            Ok(warnings.contains("aaa is not applied")
                && warnings.contains("record cannot record it"))
        })
        .await?;
        pods.create(&pod).await?;
        pods.debug("older", &helper("debug")).await?;

        // Webhooks are not called for the copy of a static pod, and no kubelet runs one.
        let mut mirror = with_context("mirror", &unconfined());
        mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "a"});
        mirror["spec"]["nodeName"] = "node1".into();
        pods.create(&mirror).await?;

        for (pod, container) in [
            ("tried", "init"),
            ("tried", side),
            ("tried", "probe"),
            ("older", "debug"),
        ] {
            until_logged(cluster, pod, container, DENIED).await?;
        }
        let mirror = pods.find("mirror").await?.unwrap_or_default();
        assert!(container(&mirror).is_null(), "{mirror}");

        assert_mentions(
            &cluster.event("older", "MissedMutation").await?,
            &[&format!("ProfilePolicy {strict}")],
        );
        let counts = json!({"current": 1, "missing": 1, "optedOut": 0});
        cluster
            .policies()
            .until(strict, "to count its pods", |policy| {
                policy["status"]["pods"] == counts
            })
            .await?;
        Ok(())
    });
}

#[test]
fn only_a_pod_whose_replacement_is_better_is_evicted() {
    beside_others(async |cluster| {
        let given = &cluster.prefixed("given");
        let pods = cluster.own_pods();
        let plain = start(cluster, &plain_pod("plain"), 1).await?.remove(0);
        let opted_out = labelled(with_context("opted-out", &unconfined()), "bound");
        let opted_out = start(cluster, &opted_out, 1).await?.remove(0);

        let mut default = policy_for_own_namespace(cluster, given).await?;
        cluster.enable_bindings(cluster.namespace()).await?;
        let mut any = for_label(binding("any", given, "*"), "bound");
        any["metadata"]["annotations"] = json!({names::EVICT_ANNOTATION: "true"});
        cluster.install_binding(cluster.namespace(), &any).await?;
        default["spec"]["evictMissed"] = true.into();
        cluster.install_policy(&default).await?;

        pods.until_gone(name(&plain)).await?;
        let replacement = pods.select("app=plain").await?.remove(0);
        assert_eq!(
            cluster.confinement(name(&replacement)).await?,
            Some(Version::First)
        );
        let counts = json!({"current": 1, "missing": 0, "optedOut": 1});
        cluster
            .policies()
            .until(given, "to count its pods", |policy| {
                policy["status"]["pods"] == counts
            })
            .await?;
        assert_kept(cluster, &opted_out).await
    });
}
