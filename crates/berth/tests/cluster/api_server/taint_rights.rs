//! What a kubelet, and the controller's own account, can get done to a node.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use berth_api::{names, node::register};
use berth_testbed::{Cluster, Collection, Fleet, objects::*, rules::*};
use kube::Client;
use serde_json::{Value, json};

use crate::support::*;

const NODES: &str = "/api/v1/nodes";
const SERVICES: &str = "/api/v1/namespaces/berth/services";
const PREREQUISITES: &str = "/apis/berth.operator/v1/prerequisites";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn as_kubelet(cluster: &Cluster, node: &str) -> Result<Collection> {
    let mut config = cluster.config();
    config.auth_info.impersonate = Some(format!("system:node:{node}"));
    config.auth_info.impersonate_groups = Some(vec!["system:nodes".into()]);
    Ok(Collection::new(Client::try_from(config)?, NODES))
}

fn as_controller(cluster: &Cluster, url: &str) -> Result<Collection> {
    let client = cluster.client_of("system:serviceaccount:berth:berth-controller")?;
    Ok(Collection::new(client, url))
}

fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "NoSchedule"})
}

fn unmeetable(name: &str, is_dry_run: bool) -> Value {
    let spec = json!({
        "nodeSelector": {"matchLabels": {"pool": "waiting"}},
        "allOf": [{"csiDriver": "never"}],
        "taint": {"key": format!("example.com/{name}")},
        "dryRun": is_dry_run,
    });
    rule("Prerequisite", name, &spec)
}

async fn install_a_dry_run_and_a_real_rule(cluster: &Cluster) -> Result<()> {
    cluster
        .install_prerequisite(&unmeetable("trial", true))
        .await?;
    cluster
        .install_prerequisite(&unmeetable("waiting", false))
        .await?;
    Ok(())
}

fn hold(reason: &str, key: &str) -> Value {
    let hold = json!({"reason": reason, "since": LONG_AGO, "taint": key});
    json!({names::HOLD_ANNOTATION: hold.to_string()})
}

fn records(state: &str, key: &str) -> Value {
    let record =
        json!({"uid": "", "boot": "", "state": state, "since": LONG_AGO, "taint": taint(key)});
    json!({names::RECORDS_ANNOTATION: json!({"gone": record}).to_string()})
}

fn annotating(annotations: &Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

#[track_caller]
fn assert_refused(answer: Result<Value>, reason: &str) {
    match answer {
        Ok(object) => panic!("it was allowed, and not refused as {reason:?}: {object}"),
        Err(error) => assert_mentions(&error.to_string(), &[reason]),
    }
}

/// One taint is nobody's but the administrator's, and one is named only by a dry run.
const FOREIGN: [&str; 2] = ["example.com/quarantine", "example.com/trial"];

async fn assert_keeps_foreign_taints(cluster: &Cluster, node: &str) -> Result<()> {
    let node = cluster.nodes().get(node).await?;
    for key in FOREIGN {
        assert!(has_taint(&node, key), "{key} was lifted: {}", node["spec"]);
    }
    Ok(())
}

async fn forged_annotations_lift_nothing(cluster: &Cluster) -> Result<()> {
    let kubelet = as_kubelet(cluster, "sim1")?;
    for key in FOREIGN {
        for forged in [hold("Joining", key), records("Waiting", key)] {
            let patch = annotating(&forged);
            let forge = async || kubelet.merge("sim1", &patch).await.map(|_| true);
            eventually("the policy to be gone", forge).await?;
            let is_cleared = |node: &Value| node["metadata"]["annotations"].is_null();
            cluster
                .nodes()
                .until("sim1", "to be put right", is_cleared)
                .await?;
            assert_keeps_foreign_taints(cluster, "sim1").await?;
        }
    }
    let told = cluster.event("sim1", "ForeignTaintKept").await?;
    assert_mentions(&told, &["example.com/", "kubectl taint"]);
    Ok(())
}

/// The webhook's own annotations pass the policy, and take the place of the kubelet's.
async fn registration_starts_afresh(cluster: &Cluster) -> Result<()> {
    let metadata = json!({"name": "new", "labels": {"pool": "waiting"}, "annotations": hold("Expired", FOREIGN[0])});
    let kubelet = as_kubelet(cluster, "new")?;
    let node = kubelet.dry_run(&json!({"metadata": metadata})).await?;
    assert!(has_taint(&node, "example.com/waiting"));
    assert!(node["metadata"]["annotations"][names::HOLD_ANNOTATION].is_null());

    cluster
        .profiles()
        .create(&profile("any", Version::First))
        .await?;
    let linux = json!({"metadata": {"name": "new", "labels": {"kubernetes.io/os": "linux"}}});
    let is_held = async || Ok(is_closed(&kubelet.dry_run(&linux).await?));
    eventually("a new node to be held for the profile", is_held).await
}

/// With no webhook, only the policy stands in the way.
async fn a_kubelet_cannot_excuse_its_node(cluster: &Cluster) -> Result<()> {
    let key = names::DEFAULT_TAINT;
    let escaped = json!({names::RECORDS_ANNOTATION: r#"{"rule":{"state":"\u004det"}}"#});
    for forged in [
        hold("Expired", key),
        records("Met", key),
        records("Expired", key),
        escaped,
    ] {
        let (kubelet, patch) = (as_kubelet(cluster, "sim1")?, annotating(&forged));
        assert_refused(kubelet.merge("sim1", &patch).await, "may not change");
        assert_refused(
            kubelet.merge_by_status("sim1", &patch).await,
            "may not change",
        );
        let new = json!({"metadata": {"name": "new", "annotations": forged}});
        assert_refused(
            as_kubelet(cluster, "new")?.dry_run(&new).await,
            "may not register",
        );
    }
    let other = annotating(&json!({"example.com/note": "allowed"}));
    as_kubelet(cluster, "sim1")?
        .merge("sim1", &other)
        .await
        .map(drop)
}

#[test]
fn a_kubelet_gets_no_foreign_taint_lifted() {
    on_api_server(&["controller.replicas=1"], async |cluster, controller| {
        let (nodes, bindings) = (cluster.nodes(), cluster.collection(BINDINGS));
        Fleet::new(cluster)?.register(1).await?;
        nodes
            .merge("sim1", &json!({"spec": {"taints": FOREIGN.map(taint)}}))
            .await?;
        install_a_dry_run_and_a_real_rule(cluster).await?;

        // The controller must not need any policy for this.
        let all = bindings
            .select("app.kubernetes.io/component=taints")
            .await?;
        for binding in &all {
            bindings.delete(name(binding)).await?;
        }
        forged_annotations_lift_nothing(cluster).await?;
        controller.apply_chart(&["controller.replicas=1"]).await?;
        let (kubelet, patch) = (
            as_kubelet(cluster, "sim1")?,
            annotating(&hold("Joining", "a")),
        );
        let is_back = async || Ok(kubelet.merge("sim1", &patch).await.is_err());
        eventually("the policy to be back", is_back).await?;
        registration_starts_afresh(cluster).await?;

        controller.scale(0).await?;
        a_kubelet_cannot_excuse_its_node(cluster).await?;
        let mut forged = hold("Joining", FOREIGN[0]);
        json_patch::merge(&mut forged, &records("Waiting", FOREIGN[1]));
        let metadata = json!({"name": "late", "annotations": forged});
        let late = json!({"metadata": metadata, "spec": {"taints": FOREIGN.map(taint)}});
        as_kubelet(cluster, "late")?.create(&late).await?;
        let (_, why) = berth_outcome(cluster, &["why", "node/late"]).await?;
        assert_mentions(
            &why,
            &["kubectl taint node late example.com/quarantine:NoSchedule-"],
        );
        let printed = berth(cluster, &binary(), &["uninstall"]).await?;
        assert_keeps_foreign_taints(cluster, "late").await?;
        assert_mentions(
            &printed,
            &["kept the taint example.com/quarantine:NoSchedule on late"],
        );
        Ok(())
    });
}

async fn foreign_parts_of_a_node_are_refused(cluster: &Cluster) -> Result<()> {
    let (nodes, theirs) = (as_controller(cluster, NODES)?, taint(FOREIGN[0]));
    let with_value = json!({"key": FOREIGN[0], "value": "other", "effect": "NoSchedule"});
    let evicting = |key: &str| json!({"key": key, "effect": "NoExecute"});
    for taints in [
        json!([]),
        json!([with_value]),
        json!([theirs, taint("example.com/new")]),
        json!([theirs, taint("example.com/trial")]),
        json!([theirs, taint("node.kubernetes.io/unschedulable")]),
        json!([theirs, evicting(names::DEFAULT_TAINT)]),
        json!([theirs, evicting("example.com/waiting")]),
    ] {
        let patch = json!({"spec": {"taints": taints}});
        assert_refused(nodes.merge("sim1", &patch).await, "only its own taints");
    }
    let cordon = json!({"spec": {"unschedulable": true}});
    assert_refused(nodes.merge("sim1", &cordon).await, "only taints");
    for metadata in [
        json!({"labels": {"pool": "other"}}),
        json!({"labels": {"kubernetes.io/os": null}}),
        json!({"annotations": {"example.com/note": "a"}}),
        json!({"finalizers": ["example.com/stay"]}),
    ] {
        let patch = json!({"metadata": metadata});
        assert_refused(nodes.merge("sim1", &patch).await, "only its own labels");
        assert_refused(
            nodes.merge_by_status("sim1", &patch).await,
            "only its own labels",
        );
    }
    for status in [
        json!({"conditions": []}),
        json!({"capacity": {"cpu": "1"}}),
        json!({"allocatable": {"example.com/gpu": "1"}}),
    ] {
        assert_refused(nodes.merge_status("sim1", &status).await, names::SGX_EPC);
    }

    let own = json!({
        "metadata": {"labels": {"berth.operator/no-selinux": "true"}},
        "spec": {"taints": [theirs, taint(names::DEFAULT_TAINT), taint("example.com/waiting")]},
    });
    nodes.merge("sim1", &own).await?;
    let memory = json!({"capacity": {names::SGX_EPC: "1"}, "allocatable": {names::SGX_EPC: "1"}});
    nodes.merge_status("sim1", &memory).await.map(drop)
}

async fn no_foreign_taint_can_be_registered(cluster: &Cluster) -> Result<()> {
    let services = as_controller(cluster, SERVICES)?;
    let rules = as_controller(cluster, PREREQUISITES)?;
    let listing = |entry: &str| annotating(&json!({register::ENTRIES: entry}));
    let labelling =
        |value: Value| json!({"metadata": {"labels": {register::REGISTERING_LABEL: value}}});
    let foreign = listing("example.com/quarantine:NoSchedule");
    assert_refused(
        services.merge(register::NAME, &foreign).await,
        "may register only",
    );
    assert_refused(
        services.merge_by_status(register::NAME, &foreign).await,
        "berth-taint-claims",
    );
    for (rule, entry) in [
        ("waiting", "example.com/quarantine:NoSchedule"),
        ("waiting", "example.com/waiting:NoExecute"),
        ("trial", "example.com/trial:NoSchedule"),
    ] {
        rules.merge(rule, &labelling("true".into())).await?;
        eventually("the API server to see the label", async || {
            let answer = services
                .merge_by_status(register::NAME, &listing(entry))
                .await;
            Ok(answer
                .unwrap_err()
                .to_string()
                .contains("may register only"))
        })
        .await?;
        rules.merge(rule, &labelling(Value::Null)).await?;
    }
    for (patch, reason) in [
        (
            annotating(&json!({register::KEY: FOREIGN[0]})),
            "only its own label",
        ),
        (
            json!({"spec": {"externalIPs": ["192.0.2.1"]}}),
            "only its own label",
        ),
        (
            annotating(&json!({register::ENFORCED: null})),
            "may not stop",
        ),
        (listing(&",".repeat(20_000)), "16 KiB"),
    ] {
        assert_refused(services.merge(register::NAME, &patch).await, reason);
    }
    let edit = json!({"spec": {"taint": {"key": FOREIGN[0]}}});
    assert_refused(rules.merge("waiting", &edit).await, "only its own label");
    Ok(())
}

#[test]
fn the_controllers_account_changes_only_its_own_parts_of_a_node() {
    let values = ["controller.replicas=1", "devices.sgx.enabled=true"];
    on_api_server(&values, async |cluster, controller| {
        install_a_dry_run_and_a_real_rule(cluster).await?;
        Fleet::new(cluster)?.register(1).await?;
        let foreign = json!({"spec": {"taints": [taint(FOREIGN[0])]}});
        cluster.nodes().merge("sim1", &foreign).await?;
        let is_unlabelled = |rule: &Value| rule["metadata"]["labels"].is_null();
        let rules = cluster.prerequisites();
        rules
            .until("waiting", "to lose the label", is_unlabelled)
            .await?;
        controller.scale(0).await?;

        foreign_parts_of_a_node_are_refused(cluster).await?;
        no_foreign_taint_can_be_registered(cluster).await?;

        // No other party's write depends on the register.
        cluster.collection(SERVICES).delete(register::NAME).await?;
        let lift = json!({"spec": {"taints": []}});
        cluster.nodes().merge("sim1", &lift).await.map(drop)
    });
}

#[test]
#[ignore = "it waits for the API server to drop the policies, and installs twice"]
fn the_register_is_followed_after_a_second_install() {
    on_api_server(&["controller.replicas=1"], async |cluster, controller| {
        let nodes = as_controller(cluster, NODES)?;
        Fleet::new(cluster)?.register(1).await?;
        controller.scale(0).await?;
        cluster
            .helm(&["uninstall", "berth", "-n", "berth", "--no-hooks"])
            .await?;
        let (kubelet, forged) = (
            as_kubelet(cluster, "sim1")?,
            annotating(&hold("Joining", "a")),
        );
        let forge = async || kubelet.merge("sim1", &forged).await.map(|_| true);
        eventually("the policies to be gone", forge).await?;

        controller.install(&["controller.replicas=1"]).await?;
        let pool = json!({"metadata": {"labels": {"pool": "waiting"}}});
        cluster.nodes().merge("sim1", &pool).await?;
        cluster
            .install_prerequisite(&unmeetable("waiting", false))
            .await?;
        until_taint(cluster, "sim1", "example.com/waiting", true).await?;
        // The API server takes a moment to load the policy, and until then lets each of these through.
        let tries = AtomicU32::new(0);
        eventually("the policy to be in force", async || {
            let key = format!("example.com/try{}", tries.fetch_add(1, Ordering::Relaxed));
            let foreign = json!({"spec": {"taints": [taint(&key)]}});
            let refusal = nodes.merge("sim1", &foreign).await.err();
            Ok(refusal.is_some_and(|error| error.to_string().contains("berth-controller-taints")))
        })
        .await?;
        let foreign = json!({"spec": {"taints": [taint("example.com/foreign")]}});
        cluster.nodes().merge("sim1", &foreign).await?;
        let lift = json!({"spec": {"taints": []}});
        assert_refused(nodes.merge("sim1", &lift).await, "only its own taints");
        Ok(())
    });
}
