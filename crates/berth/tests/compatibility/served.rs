//! The routes and the metrics of a controller and an agent that run against a bare API server.
//!
//! Series that appear only after a denial or a failed install are checked by a unit test of the agent.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use berth_testbed::objects::{Version, is_gated, items, pod, profile};
use berth_testbed::rules::{labelled, sidecar};
use berth_testbed::{API_ADDRESS, Cluster, Fleet, LocalController, Options, Replica, wait};
use regex_lite::Regex;
use serde_json::json;

use crate::{Build, Offer};

/// These turn on every webhook.
const VALUES: &[&str] = &[
    "controller.replicas=1",
    "devices.sgx.enabled=true",
    "recording.enabled=true",
];
const AGENT_PORT: u16 = 9781;
const PATIENCE: Duration = Duration::from_mins(5);

pub fn metrics_and_routes(build: &Build) -> Offer {
    berth_testbed::run(Options::api_server_only(), async |cluster| {
        let mut controller = LocalController::new(cluster, &build.binary, &build.chart);
        controller.install(VALUES).await?;
        Fleet::new(cluster)?.register(1).await?;
        std::fs::create_dir_all(cluster.dir().join("kubelet/seccomp"))?;
        let mut agent = cluster.command(&build.binary);
        agent.args([
            "agent",
            "--node=sim1",
            &format!("--metrics-port={AGENT_PORT}"),
        ]);
        let _agent = agent
            .arg("--kubelet-dir")
            .arg(cluster.dir().join("kubelet"))
            .spawn()?;

        give_every_counter_a_count(cluster).await?;

        let mut offer = webhooks(cluster, &controller.replicas[0]).await?;
        let agent = SocketAddr::new(API_ADDRESS.parse()?, AGENT_PORT);
        for (role, server) in [
            ("controller", controller.replicas[0].metrics),
            ("agent", agent),
        ] {
            for route in ["/healthz", "/readyz", "/metrics"] {
                let answers = async || cluster.http_get(server, route).await.map(Some);
                wait::until(&format!("the {role} to serve {route}"), PATIENCE, answers).await?;
                offer.insert(format!("{role} GET {route}"));
            }
            offer.extend(series(role, &cluster.http_get(server, "/metrics").await?));
        }
        Ok(offer)
    })
    .unwrap()
}

/// A metric with labels is served only once it has a series.
async fn give_every_counter_a_count(cluster: &Cluster) -> Result<()> {
    let pods = cluster.own_pods();
    cluster
        .reports()
        .until("sim1", "to exist", |_| true)
        .await?;
    cluster.install_sidecar(&sidecar("helper")).await?;
    pods.create(&labelled(pod("early", "late"), "helper"))
        .await?;
    cluster
        .install_profile(&profile("late", Version::First))
        .await?;
    pods.until("early", "to be released", |pod| !is_gated(pod))
        .await
        .map(drop)
}

/// The paths that the API server is told to call, if the replica answers there.
async fn webhooks(cluster: &Cluster, replica: &Replica) -> Result<Offer> {
    let digest = Regex::new("[0-9a-f]{16,}")?;
    let review = json!({"request": {"uid": "1", "namespace": "default", "object": {}}});
    let mut offer = Offer::new();
    for kind in ["mutating", "validating"] {
        let url = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
        for configuration in cluster.collection(&url).list().await? {
            for webhook in items(&configuration["webhooks"]) {
                let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
                if replica.review(path, &review).await.is_ok() {
                    offer.insert(format!(
                        "controller POST {}",
                        digest.replace_all(path, "DIGEST")
                    ));
                }
            }
        }
    }
    Ok(offer)
}

/// Each metric's name and type, each name of a label, and each value of a label that does not depend on what happened.
fn series(role: &str, text: &str) -> Offer {
    let label = Regex::new(r#"(\w+)="([^"]*)""#).unwrap();
    let mut offer = Offer::new();
    let mut type_ = "";
    for line in text.lines() {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            type_ = declared.split(' ').nth(1).unwrap();
        }
        if line.starts_with('#') {
            continue;
        }
        let name = line.split([' ', '{']).next().unwrap();
        offer.insert(format!("{role} {name} is a {type_}"));
        for found in label.captures_iter(line) {
            if type_ == "gauge" {
                offer.insert(format!("{role} {name} has {}", &found[0]));
            } else {
                offer.insert(format!("{role} {name} has {}", &found[1]));
            }
        }
    }
    offer
}
