//! How long `berth coverage` takes, against listing the pods that it reads.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use berth_api::names;
use berth_runtime::feed::{self, Collection};
use berth_testbed::{Cluster, Fleet, LocalController, Options, objects, product, rules};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{PARALLEL, PATIENCE, judge, median, note, spread};

const ROUNDS: usize = 5;
const REPLICAS: u32 = 5;
const PODS_PER_NODE: u32 = 100;
const PODS_PER_NAMESPACE: u32 = 150;
/// There are as many policies, each for the namespaces of one team.
const PROFILES: u32 = 20;
/// One workload in this many is older than the policies.
const ONE_OLDER_IN: u32 = 10;
const COMMANDS: [&str; 2] = ["coverage -A", "coverage -A --allows af-alg -o json"];

pub fn run(binary: &Path, pods: u32) -> Result<()> {
    berth_testbed::run(Options::api_server_only(), async |cluster| {
        // The pods come first, as admission would leave them. That takes half as long as admitting them.
        create_pods(cluster, pods).await?;
        let mut controller = LocalController::new(cluster, binary, &product::chart());
        controller.install(&[]).await?;
        let fleet = Fleet::new(cluster)?;
        fleet.join(0..pods.div_ceil(PODS_PER_NODE)).await?;
        install_rules(cluster).await?;
        until_reported(cluster, binary).await?;
        // Its Events about the older pods would compete for the API server.
        controller.scale(0).await?;
        measure(cluster, binary, pods).await
    })
}

async fn measure(cluster: &Cluster, binary: &Path, pods: u32) -> Result<()> {
    let (mut raw, mut kubectl) = (Vec::new(), Vec::new());
    let (mut commands, mut bytes) = (COMMANDS.map(|_| Vec::new()), 0);
    for _ in 0..ROUNDS {
        let (all, started) = (Collection::at("/api/v1/pods"), Instant::now());
        bytes = 0;
        feed::list(&cluster.client(), &all, |json| bytes += json.len()).await?;
        raw.push(started.elapsed().as_secs_f64());

        let started = Instant::now();
        cluster.kubectl(&["get", "pods", "-A"]).await?;
        kubectl.push(started.elapsed().as_secs_f64());

        for (command, times) in COMMANDS.iter().zip(&mut commands) {
            let started = Instant::now();
            berth(cluster, binary, command).await?;
            times.push(started.elapsed().as_secs_f64());
        }
    }
    let label = |measure: &str| format!("{pods} pods: {measure}");
    let weight = format!("{} bytes", bytes / usize::try_from(pods)?);
    note(&label("the JSON of one"), weight);
    note(&label("a paged list that decodes nothing"), spread(&raw));
    note(&label("`kubectl get pods -A`"), spread(&kubectl));
    let quickest = median(raw).min(median(kubectl));
    for (command, times) in COMMANDS.iter().zip(commands) {
        note(&label(&format!("`berth {command}`")), spread(&times));
        let ratio = median(times) / quickest;
        judge(&label("that against the quicker list"), ratio, 2.0, "");
    }
    Ok(())
}

/// Runs a command that has to find the older pods, and gives its output.
async fn berth(cluster: &Cluster, binary: &Path, command: &str) -> Result<Vec<u8>> {
    let mut berth = cluster.command(binary);
    let output = berth.args(command.split(' ')).output().await?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.code() == Some(3), "{command}: {errors}");
    Ok(output.stdout)
}

/// Waits until every node has every profile, so that each container is judged to the end.
async fn until_reported(cluster: &Cluster, binary: &Path) -> Result<()> {
    berth_testbed::wait::until("every container to be known", PATIENCE, async || {
        let output = berth(cluster, binary, COMMANDS[1]).await?;
        let counts = serde_json::from_slice::<Value>(&output)?["counts"].take();
        let is_known = counts["unknown"] == 0 && counts["allowed"]["no"] != 0;
        ensure!(is_known, "the counts are {counts}");
        Ok(Some(()))
    })
    .await
}

fn team(namespace: u32) -> String {
    format!("team-{}", namespace % PROFILES)
}

async fn install_rules(cluster: &Cluster) -> Result<()> {
    for number in 0..PROFILES {
        // No two have the same content.
        let own = json!({"names": ["acct"], "action": "SCMP_ACT_ERRNO", "errnoRet": number + 2});
        let spec = json!({
            "baseProfileName": "builtin://runtime-default",
            "defaultAction": "SCMP_ACT_ERRNO",
            "block": ["af-alg"],
            "syscalls": [own],
        });
        let name = team(number);
        let profile = objects::profile_with(&name, &spec);
        cluster.profiles().create(&profile).await?;
        let selector = json!({"namespaceSelector": {"matchLabels": {"team": name}}});
        let policy = rules::policy(&name, &selector);
        cluster.policies().create(&policy).await?;
    }
    Ok(())
}

async fn create_pods(cluster: &Cluster, pods: u32) -> Result<()> {
    for number in 0..pods.div_ceil(PODS_PER_NAMESPACE) {
        let name = format!("space-{number}");
        cluster.create_namespace(&name).await?;
        let labels = json!({"metadata": {"labels": {"team": team(number)}}});
        cluster.namespaces().merge(&name, &labels).await?;
    }
    // The containers are to have started under profiles that do not exist yet.
    let status = status(Timestamp::now() + SignedDuration::from_hours(1));
    let create = async |number: u32| {
        let siblings = cluster.pods(&format!("space-{}", number / PODS_PER_NAMESPACE));
        let pod = siblings.create(&pod(number, pods)).await?;
        let name = objects::name(&pod);
        siblings.merge_status(name, &status).await.map(drop)
    };
    let all = stream::iter(0..pods).map(create);
    all.buffer_unordered(PARALLEL).try_collect().await
}

/// A replica of a Deployment with two containers.
fn pod(number: u32, pods: u32) -> Value {
    let workload = number / REPLICAS;
    let (app, team) = (format!("app-{workload}"), team(number / PODS_PER_NAMESPACE));
    let owner = format!("{app}-7c9d8b5f64");
    let container = |name: &str, port: u16| {
        json!({
            "name": name,
            "image": format!("registry.example/{team}/{name}:1.{workload}"),
            "ports": [{"containerPort": port}],
            "env": [{"name": "APP", "value": app}, {"name": "LOG_LEVEL", "value": "info"}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": port}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    let mut pod = json!({
        "metadata": {
            "generateName": format!("{owner}-"),
            "labels": {"app": app, "pod-template-hash": "7c9d8b5f64"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true}],
        },
        "spec": {
            "nodeName": Fleet::name(number % pods.div_ceil(PODS_PER_NODE)),
            "containers": [container("server", 8080), container("proxy", 8443)],
        },
    });
    if !workload.is_multiple_of(ONE_OLDER_IN) {
        let profile = objects::security_context(&team)["seccompProfile"].take();
        let gift = json!({"seccomp": {"policy": team, "profile": profile["localhostProfile"]}});
        let record = json!({"server": gift, "proxy": gift}).to_string();
        pod["metadata"]["annotations"] = json!({names::POLICY_ANNOTATION: record});
        for container in 0..2 {
            pod["spec"]["containers"][container]["securityContext"]["seccompProfile"] =
                profile.clone();
        }
    }
    pod
}

fn status(started: Timestamp) -> Value {
    let started = format!("{started:.0}");
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": started}));
    let digest = "0123456789abcdef".repeat(4);
    let containers = ["proxy", "server"].map(|name| {
        json!({
            "name": name,
            "image": format!("registry.example/{name}"),
            "imageID": format!("registry.example/{name}@sha256:{digest}"),
            "containerID": format!("containerd://{digest}"),
            "ready": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": started}},
        })
    });
    json!({"phase": "Running", "startTime": started, "conditions": conditions, "containerStatuses": containers})
}
