//! One odd object, missing CRD or hanging webhook stops only what depends on it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use berth_api::{names, spo};
use berth_testbed::{API_ADDRESS, Cluster, Fleet, objects::*, rules::*};
use serde_json::json;
use tokio::{net::TcpListener, time::timeout};

use crate::support::{health::*, *};

const SHORT_HOLDS: [&str; 3] = ["controller.replicas=1", "maxHold=1s", "taint.lagGrace=1s"];

/// A node that registers closed, and gets no agent, is opened by the maximum hold.
async fn the_maximum_hold_runs(cluster: &Cluster) -> Result<()> {
    let nodes = cluster.nodes();
    let node = json!({
        "metadata": {"name": "no-agent", "labels": {"kubernetes.io/os": "linux"}},
        "spec": {"taints": [{"key": names::DEFAULT_TAINT, "effect": "NoSchedule"}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    nodes.create(&node).await?;
    nodes
        .until("no-agent", "to be opened by the maximum hold", is_expired)
        .await?;
    nodes.delete("no-agent").await
}

/// A new profile is Ready, its pod is released, a new node opens, and the maximum hold runs. Each call needs a new `n`.
async fn the_main_job_goes_on(cluster: &Cluster, fleet: &Fleet<'_>, n: u32) -> Result<()> {
    let (name, pods) = (&format!("new-{n}"), cluster.own_pods());
    assert!(is_gated(&pods.create(&pod(name, name)).await?));
    cluster
        .install_profile(&profile(name, Version::First))
        .await?;
    pods.until(name, "to be released", |pod| !is_gated(pod))
        .await?;
    pods.force_delete(name).await?;

    assert!(is_closed(&fleet.register(n).await?));
    fleet.start_agent(n)?;
    cluster
        .nodes()
        .until(&Fleet::name(n), "to open", is_unmarked)
        .await?;
    assert!(fleet.profile_file(n, name).is_some());
    fleet.leave(n..n + 1).await?;

    the_maximum_hold_runs(cluster).await
}

#[test]
fn a_pod_with_a_time_that_cannot_be_read_stops_nothing_and_holds_its_profile() {
    on_api_server(&SHORT_HOLDS, async |cluster, controller| {
        let (fleet, profiles) = (Fleet::new(cluster)?, cluster.profiles());
        cluster
            .install_profile(&profile("used", Version::First))
            .await?;
        cluster.own_pods().create(&pod("odd", "used")).await?;
        profiles.until("used", "to be held", is_held).await?;
        give_the_last_second(cluster, "odd").await?;
        the_main_job_goes_on(cluster, &fleet, 1).await?;

        // A new leader meets the pod in a list, and not in a watch.
        controller.scale(0).await?;
        profiles.delete("used").await?;
        controller.scale(1).await?;
        until_held_by(cluster, "used", "default/odd").await?;
        the_main_job_goes_on(cluster, &fleet, 2).await?;
        assert!(is_held(&profiles.get("used").await?));

        cluster.own_pods().force_delete("odd").await?;
        profiles.until_gone("used").await
    });
}

#[test]
fn a_report_that_cannot_be_read_counts_for_nothing_and_stops_nothing() {
    const UNREADABLE: &str = r#"berth_objects_unreadable{resource="nodereports"}"#;
    on_api_server(&SHORT_HOLDS, async |cluster, controller| {
        let (fleet, nodes, reports) = (Fleet::new(cluster)?, cluster.nodes(), cluster.reports());
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        until_newer_than_the_install(cluster).await?;
        // A profile that is on no node at all is not Ready, so one node stays healthy.
        fleet.join(0..2).await?;
        for node in ["sim0", "sim1"] {
            nodes.until(node, "to open", is_unmarked).await?;
        }
        fleet.stop_agent(0);

        // The report still has every profile, so only being unreadable can make the node lack one.
        reports
            .merge("sim0", &json!({"spec": {"epcBytes": -1}}))
            .await?;
        nodes
            .until(
                "sim0",
                "to be closed, and opened by the maximum hold",
                is_expired,
            )
            .await?;
        until_metric(cluster, controller, UNREADABLE, 1).await?;
        until_says(cluster, "doctor", 3, &["NodeReport sim0", "epcBytes"]).await?;
        the_main_job_goes_on(cluster, &fleet, 2).await?;

        reports
            .merge("sim0", &json!({"spec": {"epcBytes": null}}))
            .await?;
        fleet.start_agent(0)?;
        nodes.until("sim0", "to count again", is_unmarked).await?;
        eventually("the report to leave the metric", async || {
            Ok(metric(cluster, controller, UNREADABLE).await?.unwrap_or(0) == 0)
        })
        .await
    });
}

#[test]
fn a_missing_crd_stops_only_what_needs_it() {
    on_api_server(&SHORT_HOLDS, async |cluster, controller| {
        let fleet = Fleet::new(cluster)?;
        let unneeded = [
            "securityprofilesoperatordaemons",
            "apparmorprofiles",
            "selinuxprofiles",
            "rawselinuxprofiles",
        ]
        .map(|plural| format!("{plural}.{}", spo::GROUP));
        for name in &unneeded {
            delete_crd(cluster, name).await?;
        }
        the_main_job_goes_on(cluster, &fleet, 1).await?;
        controller.scale(0).await?;
        controller.scale(1).await?;
        the_main_job_goes_on(cluster, &fleet, 2).await?;
        until_says(
            cluster,
            "doctor",
            3,
            &unneeded.each_ref().map(String::as_str),
        )
        .await?;
        let current = r#"berth_watch_current{resource="securityprofilesoperatordaemons"}"#;
        until_metric(cluster, controller, current, 0).await?;

        delete_crd(cluster, "nodereports.berth.operator").await?;
        the_maximum_hold_runs(cluster).await?;

        delete_crd(cluster, &format!("seccompprofiles.{}", spo::GROUP)).await?;
        cluster.install_sidecar(&sidecar("web")).await.map(drop)
    });
}

/// Has each update of a pod in `namespace` sent to a webhook that never answers. Gives the count of its calls.
async fn hang_pod_updates(
    cluster: &Cluster,
    namespace: &str,
    pod: &str,
) -> Result<Arc<AtomicUsize>> {
    let listener = TcpListener::bind((API_ADDRESS, 0)).await?;
    let webhook = json!({
        "name": "hangs.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{}/", listener.local_addr()?)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}],
    });
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    // No connection gets past the TLS handshake, so each call opens one of its own.
    tokio::spawn(async move {
        let mut kept_open = Vec::new();
        while let Ok((connection, _)) = listener.accept().await {
            kept_open.push(connection);
            counter.fetch_add(1, Ordering::Relaxed);
        }
    });
    cluster
        .collection("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")
        .create(&json!({"metadata": {"name": "hangs"}, "webhooks": [webhook]}))
        .await?;
    eventually("the webhook to be called", async || {
        let (pods, nothing) = (cluster.pods(namespace), json!({}));
        timeout(Duration::from_millis(300), pods.merge(pod, &nothing))
            .await
            .ok();
        Ok(calls.load(Ordering::Relaxed) > 0)
    })
    .await?;
    Ok(calls)
}

#[test]
fn writes_that_hang_in_one_namespace_hold_up_no_other() {
    const STUCK: usize = 130;
    on_api_server(&["controller.replicas=1"], async |cluster, _| {
        cluster.create_namespace("busy").await?;
        let (busy, own) = (cluster.pods("busy"), cluster.own_pods());
        for n in 0..STUCK {
            busy.create(&pod(&format!("stuck-{n}"), "theirs")).await?;
        }
        assert!(is_gated(&own.create(&pod("free", "ours")).await?));
        let calls = hang_pod_updates(cluster, "busy", "stuck-0").await?;
        let probes = calls.load(Ordering::Relaxed);
        let hung_writes = || calls.load(Ordering::Relaxed) - probes;

        cluster
            .profiles()
            .create(&profile("theirs", Version::First))
            .await?;
        eventually("a release to hang", async || Ok(hung_writes() > 0)).await?;
        cluster
            .profiles()
            .create(&profile("ours", Version::First))
            .await?;
        own.until("free", "to be released", |pod| !is_gated(pod))
            .await?;

        let ahead = hung_writes();
        assert!(
            ahead < STUCK / 2,
            "the pod waited behind {ahead} writes that hung"
        );
        assert!(busy.list().await?.iter().all(is_gated));
        Ok(())
    });
}
