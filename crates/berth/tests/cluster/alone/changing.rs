//! The whole way of an edit, from a recording to its enforcement, with redis and nginx under load.

use anyhow::{Result, ensure};
use berth_api::{names::RECORDING_LABEL, seccomp::RUNTIME_DEFAULT};
use berth_testbed::{Cluster, objects::*, rules::*, servers::Server};
use serde_json::{Value, json};

use crate::support::{load::under_load, *};

const SERVERS: [Server; 2] = [Server::Redis, Server::Nginx];

/// One replica, which stays up for a moment after it has left its Service.
fn deployment(server: Server, name: &str, profile: Option<&str>) -> Value {
    let mut pod = server.pod();
    pod["metadata"]["name"] = name.into();
    let container = &mut pod["spec"]["containers"][0];
    container["readinessProbe"] = json!({"tcpSocket": {"port": server.port()}, "periodSeconds": 1});
    container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 2}}});
    pod["spec"]["terminationGracePeriodSeconds"] = 10.into();
    match profile {
        Some(profile) => pod["spec"]["securityContext"] = security_context(profile),
        None => pod = labelled(pod, "trial"),
    }
    workload("Deployment", &pod)
}

async fn pod_of(cluster: &Cluster, app: &str) -> Result<Value> {
    let serving = async || Ok(load::serving(cluster, app).await?.pop());
    berth_testbed::wait::until(&format!("a pod of {app}"), PATIENCE, serving).await
}

/// Runs busybox in a pod of the app, and gives what it complained of.
async fn busybox(cluster: &Cluster, app: &str, args: &[&str]) -> Result<String> {
    let pod = pod_of(cluster, app).await?;
    let exec = [
        "exec",
        "-n",
        cluster.namespace(),
        name(&pod),
        "--",
        "busybox",
    ];
    let outcome = cluster.kubectl(&[&exec, args].concat()).await;
    Ok(outcome.map_or_else(|error| format!("{error:#}"), |_| String::new()))
}

async fn links_are_denied(cluster: &Cluster) -> Result<()> {
    for server in SERVERS {
        let complaint = busybox(cluster, server.name(), &["ln", "-s", "a", "/tmp/b"]).await?;
        assert_mentions(&complaint, &["/tmp/b: Operation not permitted"]);
    }
    Ok(())
}

/// Asks for a snapshot, and says whether redis could write it.
async fn saves(cluster: &Cluster, app: &str) -> Result<bool> {
    let pod = pod_of(cluster, app).await?;
    if !load::ask_redis(&pod, "BGSAVE").await?.starts_with('+') {
        return Ok(false);
    }
    let ended = async || {
        let info = load::ask_redis(&pod, "INFO persistence").await?;
        Ok(info.contains("rdb_bgsave_in_progress:0").then_some(info))
    };
    let info = berth_testbed::wait::until("the snapshot", PATIENCE, ended).await?;
    Ok(info.contains("rdb_last_bgsave_status:ok"))
}

/// Records both servers from their start to their stop, with no snapshot, and gives the specs.
async fn record(cluster: &Cluster) -> Result<[Value; 2]> {
    let namespace = cluster.namespace();
    let deployments = cluster.workloads("Deployment", namespace);
    cluster
        .label_namespace(namespace, RECORDING_LABEL, "true")
        .await?;
    cluster
        .recordings(namespace)
        .create(&recording("trial", "SeccompProfile", "Bpf"))
        .await?;
    let apps = [
        (Server::Redis, "trial-redis"),
        (Server::Nginx, "trial-nginx"),
    ];
    for (server, app) in apps {
        deployments.create(&deployment(server, app, None)).await?;
    }
    for (_, app) in apps {
        pod_of(cluster, app).await?;
    }
    let exercise = async {
        for (_, app) in apps {
            // All that `ln` calls later, but for the link itself.
            busybox(cluster, app, &["ln", "-s", "a", "b", "/tmp/none"]).await?;
            busybox(cluster, app, &["rmdir", "/tmp/none"]).await?;
        }
        Ok(())
    };
    under_load(cluster, &apps, exercise).await?;
    let mut specs = [Value::Null, Value::Null];
    for (_, app) in apps {
        deployments.delete(app).await?;
    }
    for ((_, app), spec) in apps.iter().zip(&mut specs) {
        cluster
            .profiles()
            .until(app, "to be recorded", |_| true)
            .await?;
        let exported = berth(cluster, &binary(), &["profile", "export", app]).await?;
        *spec = serde_saphyr::from_str::<Value>(&exported)?["spec"].take();
        // The attempt that was recorded may have come as far as the call.
        let names = spec["syscalls"][0]["names"].as_array_mut().unwrap();
        names.retain(|call| call != "symlink");
    }
    Ok(specs)
}

async fn edit(cluster: &Cluster, profile: &str, spec: &Value) -> Result<()> {
    let patch = json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string();
    cluster
        .kubectl(&[
            "patch",
            "seccompprofile",
            profile,
            "--type=json",
            "-p",
            &patch,
        ])
        .await?;
    cluster
        .profiles()
        .until(profile, "to be installed", is_ready)
        .await
        .map(drop)
}

async fn restart(cluster: &Cluster) -> Result<()> {
    let (code, printed) = berth_outcome(
        cluster,
        &[
            "restart",
            "--min-ready=1s",
            "--parallel=3",
            "-n",
            cluster.namespace(),
        ],
    )
    .await?;
    ensure!(code == 0, "{printed}");
    Ok(())
}

async fn until_audited(cluster: &Cluster, profile: &str, reason: &str) -> Result<Value> {
    let has_reason = |one: &Value| condition(one, "Audited")["reason"] == reason;
    cluster.profiles().until(profile, reason, has_reason).await
}

fn would_deny<'a>(profile: &'a Value, call: &str) -> Option<&'a Value> {
    let mut calls = items(&profile["status"]["wouldDeny"]).iter();
    calls.find(|one| one["call"] == call)
}

async fn audit_and_enforce(cluster: &Cluster, recorded: &[Value; 2]) -> Result<()> {
    links_are_denied(cluster).await?;
    for (server, spec) in SERVERS.into_iter().zip(recorded) {
        let mut spec = spec.clone();
        spec["mode"] = "Audit".into();
        edit(cluster, server.name(), &spec).await?;
    }
    edit(cluster, "blunt", &recorded[0]).await?;
    let unrestarted = until_audited(cluster, "redis", "Outdated").await?;
    assert!(unrestarted["status"]["wouldDeny"].is_null());
    restart(cluster).await?;
    links_are_denied(cluster).await?;
    let quiet = until_audited(cluster, "redis", "Watching").await?;
    assert!(would_deny(&quiet, "rename").is_none(), "{quiet}");

    assert!(saves(cluster, "redis").await?);
    let has_snapshot = |one: &Value| {
        ["clone", "rename", "wait4"]
            .iter()
            .all(|call| would_deny(one, call).is_some())
    };
    let redis = cluster
        .profiles()
        .until("redis", "to list the calls of a snapshot", has_snapshot)
        .await?;
    let workload = format!("{}/deployment/redis", cluster.namespace());
    assert_eq!(
        would_deny(&redis, "rename").unwrap()["workloads"],
        json!([workload])
    );
    the_same_edit_without_an_audit_is_named(cluster).await?;

    for server in SERVERS {
        let suggest = ["profile", "suggest", server.name(), "-o", "json"];
        let suggested: Value = serde_json::from_str(&berth(cluster, &binary(), &suggest).await?)?;
        let mut spec = suggested["spec"].clone();
        let mode = spec.as_object_mut().unwrap().remove("mode");
        assert_eq!(mode, Some("Audit".into()));
        edit(cluster, server.name(), &spec).await?;
    }
    restart(cluster).await?;
    links_are_denied(cluster).await?;
    assert!(saves(cluster, "redis").await?);
    let denials = json!(cluster.events("ProfileDenial").await?).to_string();
    assert!(
        denials.contains("was denied symlink by") && !denials.contains("open_tree"),
        "{denials}"
    );
    let complaint = busybox(cluster, "redis", &["mkfifo", "/tmp/pipe"]).await?;
    assert_mentions(&complaint, &["Operation not permitted"]);
    Ok(())
}

/// F32. The snapshot fails at its first call that the recording lacks.
async fn the_same_edit_without_an_audit_is_named(cluster: &Cluster) -> Result<()> {
    assert!(!saves(cluster, "blunt").await?);
    let pod = pod_of(cluster, "blunt").await?;
    let call = "clone";
    eventually("an Event that names the call", async || {
        let events = cluster.events("ProfileDenial").await?;
        let mut own = events
            .iter()
            .filter(|one| one["involvedObject"]["name"] == name(&pod));
        Ok(own.any(|one| one["message"].to_string().contains(call)))
    })
    .await?;

    let agents = cluster
        .pods("berth")
        .select("app.kubernetes.io/component=agent")
        .await?;
    let metrics = cluster.metrics(&agents[0]).await?;
    let labels = [
        format!("pod=\"{}\"", name(&pod)),
        format!("syscall=\"{call}\""),
    ];
    let is_about_it = |line: &str| labels.iter().all(|label| line.contains(label));
    assert!(metrics.lines().any(is_about_it), "{metrics}");

    let about = format!("pod/{}", name(&pod));
    let (_, why) = berth_outcome(cluster, &["why", "-n", cluster.namespace(), &about]).await?;
    assert_mentions(&why, &["blunt", call, "berth profile history"]);
    Ok(())
}

#[test]
fn an_edit_is_audited_and_enforced_with_no_failed_request() {
    alone(async |cluster| {
        cluster.load_servers(1).await?;
        let deployments = cluster.workloads("Deployment", cluster.namespace());
        let first = json!({"baseProfileName": RUNTIME_DEFAULT, "block": ["symlink"]});
        let apps = [
            (Server::Redis, "redis"),
            (Server::Nginx, "nginx"),
            (Server::Redis, "blunt"),
        ];
        for (server, app) in apps {
            cluster.install_profile(&profile_with(app, &first)).await?;
            deployments
                .create(&deployment(server, app, Some(app)))
                .await?;
        }
        let recorded = record(cluster).await?;
        for (_, app) in apps {
            pod_of(cluster, app).await?;
        }
        let requests =
            under_load(cluster, &apps[..2], audit_and_enforce(cluster, &recorded)).await?;
        assert!(requests > 100, "{requests}");
        Ok(())
    });
}
