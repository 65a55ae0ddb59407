//! What a namespace's admin can do to a sidecar, and what its limit ranges do.

use anyhow::Result;
use berth_testbed::{Cluster, Collection, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

const PODS: &str = "/api/v1/namespaces/default/pods";
/// Without the chart value `sidecars.inPlace`, not even the controller may do this.
const SWAP: &str =
    r#"[{"op": "add", "path": "/spec/initContainers/0/image", "value": "localhost/next"}]"#;

fn sensor(is_protected: bool) -> Value {
    let spec = json!({
        "podSelector": {"matchLabels": {"watched": "true"}},
        "switch": {"key": "inject"},
        "protected": is_protected,
        "containers": [helper("sensor")],
        "sizing": [{"container": "sensor", "cpu": {"percent": 10, "min": 0.1, "max": "1"}}],
    });
    rule("Sidecar", "sensor", &spec)
}

/// A user with every right in the namespace `default`, and over its labels.
async fn admin(cluster: &Cluster) -> Result<(Collection, Collection)> {
    let everything = json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["*"]}]);
    let roles = cluster.collection("/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles");
    roles
        .create(&json!({"metadata": {"name": "all"}, "rules": everything}))
        .await?;
    cluster
        .kubectl(&["create", "rolebinding", "ann", "--role=all", "--user=ann"])
        .await?;
    let client = cluster.client_of("ann")?;
    let pods = Collection::new(client.clone(), PODS);
    eventually("her rights", async || pods.list().await.map(|_| true)).await?;
    Ok((pods, Collection::new(client, "/api/v1/namespaces")))
}

fn copy_of(pod: &Value) -> Value {
    let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
    json!({"metadata": {"name": "copy", "labels": labels, "annotations": annotations}, "spec": pod["spec"]})
}

/// New pods that are selected, and try to do without the real sensor.
fn forgeries(real: &Value) -> Vec<Value> {
    let mut all = Vec::new();
    for (key, value) in [
        ("command", json!(["true"])),
        ("image", json!("localhost/noop")),
        ("env", json!([{"name": "LD_PRELOAD", "value": "/evil.so"}])),
        (
            "lifecycle",
            json!({"postStart": {"exec": {"command": ["false"]}}}),
        ),
        ("resources", json!({"limits": {"cpu": "1m"}})),
    ] {
        let mut forged = copy_of(real);
        forged["spec"]["initContainers"][0][key] = value;
        all.push(forged);
    }
    for field in ["labels", "annotations"] {
        let mut opted_out = labelled(plain_pod("copy"), "watched");
        opted_out["metadata"][field]["inject"] = "disabled".into();
        all.push(opted_out);
    }
    all
}

/// How many of the admin's tries get a selected pod without the real sensor. Each refusal must be the rule's.
async fn successes(
    cluster: &Cluster,
    (pods, namespaces): &(Collection, Collection),
) -> Result<usize> {
    let real = pods.create(&labelled(plain_pod("real"), "watched")).await?;
    pods.create(&plain_pod("unselected")).await?;
    let mut successes = 0;
    for forged in forgeries(&real) {
        let admitted = pods.dry_run(&forged).await?;
        successes +=
            usize::from(admitted["spec"]["initContainers"] != real["spec"]["initContainers"]);
    }
    let as_ann = async |args: &[&str]| {
        cluster
            .kubectl(&[&["--as=ann"], args].concat())
            .await
            .map(drop)
    };
    let shrunk = json!({"spec": {"initContainers": [{"name": "sensor", "resources": {"requests": {"cpu": "1m"}}}]}});
    let unmarked = json!({"metadata": {"annotations": {"sidecar.berth.operator/sensor": null}}});
    let label = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
    let edits = [
        as_ann(&["set", "image", "pod/real", "sensor=localhost/noop"]).await,
        as_ann(&[
            "patch",
            "pod/real",
            "--subresource=resize",
            "-p",
            &shrunk.to_string(),
        ])
        .await,
        pods.merge_by_status("real", &unmarked).await.map(drop),
        pods.merge("real", &label("watched", "false"))
            .await
            .map(drop),
        pods.merge("unselected", &label("watched", "true"))
            .await
            .map(drop),
        namespaces
            .merge("default", &label("inject", "disabled"))
            .await
            .map(drop),
    ];
    for edit in edits {
        match edit {
            Ok(()) => successes += 1,
            Err(refusal) => assert_mentions(&refusal.to_string(), &["Sidecar sensor", "protected"]),
        }
    }
    Ok(successes)
}

#[test]
fn an_admin_cannot_do_without_a_protected_sidecar_and_can_without_any_other() {
    on_api_server(&["controller.replicas=1"], async |cluster, controller| {
        let ann = admin(cluster).await?;
        let pods = &ann.0;
        cluster.install_sidecar(&sensor(true)).await?;
        // The canary proves the mutating entries, and the API server loads the others by themselves.
        pods.create(&plain_pod("probe")).await?;
        let select = ["label", "pod/probe", "watched=true", "--dry-run=server"];
        eventually("the guard", async || {
            Ok(cluster.kubectl(&select).await.is_err())
        })
        .await?;
        assert_eq!(successes(cluster, &ann).await?, 0);
        until_counts(cluster, "sensor", [1, 0, 0]).await?;

        let real = pods.get("real").await?;
        let mut bare = copy_of(&real);
        bare["metadata"]["annotations"].take();
        for copy in [copy_of(&real), bare] {
            assert_eq!(pods.dry_run(&copy).await?["spec"], real["spec"]);
        }
        cluster
            .kubectl(&[
                "--as=ann",
                "set",
                "image",
                "pod/real",
                "probe=localhost/next",
            ])
            .await?;
        let as_controller = "--as=system:serviceaccount:berth:berth-controller";
        let swap = cluster
            .kubectl(&[
                as_controller,
                "patch",
                "pod/real",
                "--type=json",
                "-p",
                SWAP,
            ])
            .await;
        assert_mentions(&swap.unwrap_err().to_string(), &["berth-controller-pods"]);
        controller.scale(0).await?;
        pods.merge("real", &json!({"metadata": {"annotations": {"note": "a"}}}))
            .await?;
        pods.merge_status("real", &json!({"message": "a"})).await?;
        pods.delete_all().await?;

        controller.scale(1).await?;
        cluster.install_sidecar(&sensor(false)).await?;
        pods.create(&plain_pod("probe")).await?;
        eventually("the guard to go", async || {
            cluster.kubectl(&select).await.map(|_| true)
        })
        .await?;
        assert_eq!(successes(cluster, &ann).await?, 13);
        Ok(())
    });
}

#[test]
fn a_pod_cannot_opt_in_or_out_of_a_protected_sidecar_later() {
    on_api_server(&[], async |cluster, _| {
        let mut rule = sensor(true);
        rule["spec"]["switch"]["pods"] = "OptIn".into();
        cluster.install_sidecar(&rule).await?;
        let pods = cluster.pods("default");
        pods.create(&labelled(plain_pod("outside"), "watched"))
            .await?;
        let mut inside = labelled(plain_pod("inside"), "watched");
        inside["metadata"]["annotations"]["inject"] = "enabled".into();
        pods.create(&inside).await?;
        for (pod, change) in [("pod/outside", "inject=true"), ("pod/inside", "inject-")] {
            let annotate = ["annotate", pod, change, "--dry-run=server"];
            eventually("the guard to refuse that", async || {
                let refusal = cluster.kubectl(&annotate).await.err();
                Ok(refusal.is_some_and(|error| error.to_string().contains("it is protected")))
            })
            .await?;
        }
        Ok(())
    });
}

#[test]
fn a_sidecar_that_states_no_amounts_keeps_to_a_limit_range_and_the_pods_class() {
    on_api_server(&[], async |cluster, _| {
        cluster.install_sidecar(&sidecar("side")).await?;
        let pods = cluster.pods("default");
        let with = async |resources: Value| {
            let mut pod = labelled(plain_pod("a"), "side");
            pod["spec"]["containers"][0]["resources"] = resources;
            let admitted = pods.dry_run(&pod).await?;
            let requests = &admitted["spec"]["initContainers"][0]["resources"]["requests"];
            anyhow::Ok(json!([admitted["status"]["qosClass"], requests["cpu"]]))
        };
        let guaranteed = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
        let burstable = json!({"requests": {"cpu": "300m"}});
        assert_eq!(
            with(guaranteed.clone()).await?,
            json!(["Guaranteed", "100m"])
        );
        assert_eq!(with(burstable.clone()).await?, json!(["Burstable", "0"]));
        assert_eq!(with(json!({})).await?, json!(["BestEffort", null]));

        let limit = json!({"type": "Container", "min": {"cpu": "200m"}, "defaultRequest": {"cpu": "250m"}, "default": {"cpu": "400m"}});
        let ranges = cluster.collection("/api/v1/namespaces/default/limitranges");
        ranges
            .create(&json!({"metadata": {"name": "a"}, "spec": {"limits": [limit]}}))
            .await?;
        let is_applied = async || Ok(with(json!({})).await? == json!(["Burstable", "250m"]));
        eventually("the LimitRange to act", is_applied).await?;
        assert_eq!(with(guaranteed).await?, json!(["Guaranteed", "400m"]));
        assert_eq!(with(burstable).await?, json!(["Burstable", "250m"]));
        Ok(())
    });
}
