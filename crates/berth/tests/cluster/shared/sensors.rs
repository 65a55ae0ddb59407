//! The example sensor beside programs that run.

use anyhow::Result;
use berth_testbed::{
    BUSYBOX, Cluster, objects::*, rules::*, sensors::NEXT_SENSOR, servers::Server,
};
use serde_json::{Value, json};

use crate::support::{repair::*, sensor::*, *};

/// Debian's nginx, with a variable of each kind and a folder for logs.
fn nginx() -> Value {
    let mut pod = Server::Nginx.pod();
    pod["spec"]["volumes"] = json!([{"name": "logs", "emptyDir": {}}]);
    let app = &mut pod["spec"]["containers"][0];
    app["env"] =
        json!([{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    app["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    app["volumeMounts"] = json!([{"name": "logs", "mountPath": "/logs"}]);
    app["resources"] = json!({"limits": {"cpu": "100m", "memory": "128Mi"}});
    pod
}

/// The app has a variable more than once, which must not get in the way.
async fn can_be_edited_and_copied(cluster: &Cluster, running: &Value) -> Result<()> {
    let (namespace, pods) = (cluster.namespace(), cluster.own_pods());
    cluster
        .kubectl(&[
            "label",
            "-n",
            namespace,
            "pod/nginx",
            "a=b",
            "--field-manager=other",
        ])
        .await?;
    pods.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "nginx", "labels": {"c": "d"}}})).await?;
    let set_image = [
        "set",
        "image",
        "pod/nginx",
        "nginx=localhost/next",
        "--dry-run=server",
    ];
    cluster
        .kubectl(&[&set_image[..], &["-n", namespace]].concat())
        .await?;
    let copy = [
        "debug",
        "-n",
        namespace,
        "nginx",
        "--copy-to=copy",
        "--image",
        BUSYBOX,
        "-c",
        "debugger",
        "--profile=general",
        "--",
        "sleep",
        "infinity",
    ];
    cluster.kubectl(&copy).await?;
    let copy = pods.until("copy", "to run", is_running).await?;
    assert_eq!(listed(&copy, "initContainers"), ["sensor"]);
    assert_eq!(
        copy["spec"]["containers"][0],
        running["spec"]["containers"][0]
    );
    Ok(())
}

#[test]
fn the_sensor_sees_and_wraps_nginx_and_a_job_with_it_ends() {
    beside_others(async |cluster| {
        let (namespace, pods) = (cluster.namespace(), cluster.own_pods());
        cluster.load_servers(1).await?;
        let rule = example_sensor(cluster, &cluster.prefixed("sensor")).await?;
        cluster.install_sidecar(&rule).await?;
        let maps = cluster.collection(&format!("/api/v1/namespaces/{namespace}/configmaps"));
        let settings =
            json!({"SERVICE_NAME": "shop", "JAVA_TOOL_OPTIONS": "-Xmx2g", "PASSWORD": "secret"});
        maps.create(&json!({"metadata": {"name": "settings"}, "data": settings}))
            .await?;
        maps.create(&json!({"metadata": {"name": "empty"}})).await?;
        pods.create(&nginx()).await?;
        let mut task = plain_pod("task");
        task["spec"]["containers"][0]["command"][2] = r#"echo "options:$JAVA_TOOL_OPTIONS""#.into();
        task["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "empty"}}]);
        let jobs = cluster.workloads("Job", namespace);
        jobs.create(&workload("Job", &task)).await?;

        let running = pods.until("nginx", "to run", is_running).await?;
        assert_eq!(running["status"]["qosClass"], "Guaranteed");
        let ping = async || {
            Server::Nginx
                .ping(cluster, namespace, "nginx")
                .await
                .map(|()| true)
        };
        eventually("nginx to answer", ping).await?;
        let run = async |container: &str, script: &str| {
            let exec = [
                "exec", "-n", namespace, "nginx", "-c", container, "--", "sh", "-c", script,
            ];
            cluster.kubectl(&exec).await
        };
        let in_app = run("nginx", "echo line >/logs/access; echo $JAVA_TOOL_OPTIONS").await?;
        assert_eq!(in_app.trim(), "-Xmx2g -Dsensor=on");
        let seen = run(
            "sensor",
            "ps; cat /app/logs/access; echo password:$PASSWORD.",
        )
        .await?;
        assert_mentions(
            &seen,
            &[
                "nginx: master process",
                "nginx: worker process",
                "line",
                "password:.",
            ],
        );
        let told = "watching nginx from localhost/servers:test, service shop in nginx";
        until_logged(cluster, "nginx", "sensor", told).await?;
        until_logged(cluster, "nginx", "nginx", "started by the sensor").await?;

        jobs.until("task", "to end", |job| job["status"]["succeeded"] == 1)
            .await?;
        let log = cluster
            .kubectl(&["logs", "-n", namespace, "job/task"])
            .await?;
        assert_eq!(log.trim(), "started by the sensor\noptions: -Dsensor=on");

        can_be_edited_and_copied(cluster, &running).await?;
        until_counts(cluster, name(&rule), [2, 0, 0]).await
    });
}

#[test]
fn an_upgrade_in_place_stops_when_it_fails_and_restarts_no_app() {
    beside_others(async |cluster| upgrade_in_place(cluster, &plain_pod("app"), 3).await);
}

#[test]
fn an_edit_that_cannot_be_made_in_place_is_made_by_evictions_within_the_budget() {
    beside_others(async |cluster| {
        let (side, namespace) = (&cluster.prefixed("side"), cluster.namespace());
        let mut rule = sidecar(side);
        rule["spec"]["update"] = json!({"strategy": "InPlace", "minReadySeconds": 0});
        cluster.install_sidecar(&rule).await?;
        let old = start(cluster, &labelled(plain_pod("app"), side), 2).await?;
        rule["spec"]["containers"][0]["env"] = json!([{"name": "MODE", "value": "loud"}]);
        cluster.sidecars().apply(&rule).await?;
        let reason = until_update(cluster, side, "Blocked", &json!({"blocked": 2})).await?;
        assert_mentions(&reason, &["spec.containers[0].env", "Evict"]);
        let pod = format!("pod/{namespace}/{}", name(&old[0]));
        assert_mentions(
            &berth_outcome(cluster, &["why", &pod]).await?.1,
            &["earlier version", "spec.containers[0].env"],
        );

        let budget = [
            "create",
            "pdb",
            "-n",
            namespace,
            "all",
            "--selector=app=app",
            "--min-available=2",
        ];
        cluster.kubectl(&budget).await?;
        rule["spec"]["update"]["strategy"] = "Evict".into();
        cluster.sidecars().apply(&rule).await?;
        let reason = until_update(cluster, side, "Blocked", &json!({"waiting": 2})).await?;
        assert_mentions(&reason, &["disruption budget"]);
        cluster
            .kubectl(&["delete", "pdb", "-n", namespace, "all"])
            .await?;
        until_update(cluster, side, "Complete", &json!({"updated": 2})).await?;
        for pod in &old {
            cluster.own_pods().until_gone(name(pod)).await?;
        }
        Ok(())
    });
}

#[test]
fn a_sidecar_runs_beside_a_profile_that_would_stop_it_and_not_beside_a_required_one() {
    beside_others(async |cluster| {
        let (side, apps) = (&cluster.prefixed("side"), &cluster.prefixed("apps"));
        let (namespace, pods) = (cluster.namespace(), cluster.own_pods());
        cluster.load_sensors(1).await?;
        cluster
            .install_profile(&profile(apps, Version::Second))
            .await?;
        cluster.enable_bindings(namespace).await?;
        cluster
            .install_binding(namespace, &binding("any", apps, "*"))
            .await?;
        cluster.install_sidecar(&sidecar(side)).await?;
        pods.create(&labelled(plain_pod("bound"), side)).await?;
        assert_eq!(cluster.confinement("bound").await?, Some(Version::Second));
        until_logged(cluster, "bound", side, "unconfined").await?;
        let (_, why) =
            berth_outcome(cluster, &["why", &format!("binding/{namespace}/any")]).await?;
        assert!(!why.contains("does not confine"), "{why}");

        let spec = json!({"mode": "Required", "podSelector": {"matchLabels": {apps: "true"}}});
        cluster.install_policy(&policy(apps, &spec)).await?;
        pods.create(&labelled(labelled(plain_pod("required"), side), apps))
            .await?;
        until_logged(cluster, "required", side, "Disk quota exceeded").await?;

        until_counts(cluster, side, [2, 0, 0]).await?;
        let marker = format!("sidecar.berth.operator/{side}-");
        cluster
            .kubectl(&["annotate", "-n", namespace, "pod/required", &marker])
            .await?;
        let swap = format!("{side}={NEXT_SENSOR}");
        cluster
            .kubectl(&["set", "image", "-n", namespace, "pod/bound", &swap])
            .await?;
        until_counts(cluster, side, [1, 0, 1]).await?;
        let (_, why) = berth_outcome(cluster, &["why", &format!("pod/{namespace}/bound")]).await?;
        assert_mentions(&why, &[&format!("lacks Sidecar {side}"), NEXT_SENSOR]);
        Ok(())
    });
}
