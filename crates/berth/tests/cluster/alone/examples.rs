//! The files in `examples`.

use std::{fs, process::Command};

use anyhow::Result;
use berth_testbed::{BUSYBOX, Cluster, objects::*, product, tools};
use serde_json::{Value, json};

use crate::support::*;

fn example(file: &str) -> String {
    let text = fs::read_to_string(product::checkout().join("examples").join(file)).unwrap();
    text.replace("image: busybox", &format!("image: {BUSYBOX}"))
}

fn lua(value: &Value) -> String {
    match value {
        Value::Object(map) => format!(
            "{{{}}}",
            map.iter()
                .map(|(key, inner)| format!("[{key:?}]={}", lua(inner)))
                .collect::<Vec<_>>()
                .join(",")
        ),
        Value::Array(list) => format!("{{{}}}", list.iter().map(lua).collect::<Vec<_>>().join(",")),
        other => other.to_string(),
    }
}

/// What Argo CD's script makes of an object, by a real Lua.
fn argo_health(object: &Value) -> Result<String> {
    let checks: Value = serde_saphyr::from_str(&example("argocd-health.yaml"))?;
    let group = object["apiVersion"]
        .as_str()
        .unwrap()
        .trim_end_matches("/v1");
    let script = checks["data"][format!(
        "resource.customizations.health.{group}_{}",
        object["kind"].as_str().unwrap()
    )]
    .as_str()
    .unwrap();
    let program = format!(
        "obj = {}\nio.write((function() {script} end)().status)",
        lua(object)
    );
    Ok(String::from_utf8(
        Command::new(tools::lua()?)
            .args(["-e", &program])
            .output()?
            .stdout,
    )?)
}

/// Has the API server evaluate Flux's expression, as the rule that a default in a CRD must pass.
async fn flux_says_current(cluster: &Cluster, object: &Value) -> Result<bool> {
    let checks: Value = serde_saphyr::from_str(&example("flux-health.yaml"))?;
    let check = items(&checks["spec"]["healthCheckExprs"])
        .iter()
        .find(|check| check["kind"] == object["kind"])
        .unwrap();
    let rule = check["current"]
        .as_str()
        .unwrap()
        .replacen("status.conditions", "self.conditions", 1)
        .replace("metadata.", "self.");
    let (word, number) = (
        json!({"type": "string", "maxLength": 64}),
        json!({"type": "integer"}),
    );
    let fields = json!({"type": word, "status": word, "observedGeneration": number});
    let condition = json!({"type": "object", "properties": fields, "x-kubernetes-preserve-unknown-fields": true});
    let checked = json!({
        "type": "object",
        "properties": {"generation": number, "conditions": {"type": "array", "maxItems": 9, "items": condition}},
        "default": {"generation": object["metadata"]["generation"], "conditions": object["status"]["conditions"]},
        "x-kubernetes-validations": [{"rule": rule, "message": "not current"}],
    });
    let schema = json!({"type": "object", "properties": {"a": checked}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"plural": "checks", "kind": "Check"}, "versions": [version]});
    let crds = cluster.collection("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
    match crds
        .dry_run(&json!({"metadata": {"name": "checks.example.com"}, "spec": spec}))
        .await
    {
        Err(error) if error.to_string().contains(": not current") => Ok(false),
        other => other.map(|_| true),
    }
}

#[test]
fn every_example_applies_and_both_health_checks_follow_ready() {
    alone(async |cluster| {
        for file in ["seccomp.yaml", "sidecar.yaml", "binding.yaml"] {
            // Rules act once they are Ready, so a file's workload has to come after that.
            for document in example(file).split("---\n") {
                cluster
                    .kubectl_input(&["apply", "-f", "-"], document)
                    .await?;
                berth(cluster, &binary(), &["wait"]).await?;
            }
        }
        assert_mentions(
            &cluster.pod_log(cluster.namespace(), "no-mkdir").await?,
            &["Operation not permitted"],
        );
        cluster
            .workloads("Job", cluster.namespace())
            .until("report", "to end", |job| job["status"]["succeeded"] == 1)
            .await?;
        cluster
            .label_namespace(
                cluster.namespace(),
                berth_api::names::RECORDING_LABEL,
                "true",
            )
            .await?;
        cluster
            .kubectl_input(&["apply", "-f", "-"], &example("recording.yaml"))
            .await?;
        cluster
            .kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "pod/web"])
            .await?;
        cluster.own_pods().delete("web").await?;
        cluster
            .profiles()
            .until("web-server", "to be recorded", |one| {
                one["spec"].to_string().contains("listen")
            })
            .await?;
        for file in [
            "falcon-style.yaml",
            "policy.yaml",
            "prerequisite-aesmd.yaml",
            "prerequisite-sensor.yaml",
        ] {
            cluster
                .kubectl_input(&["apply", "-f", "-"], &example(file))
                .await?;
        }
        berth(cluster, &binary(), &["wait"]).await?;

        let stored = tokio::try_join!(
            async { cluster.sidecars().get("log-shipper").await },
            async { cluster.policies().get("baseline").await },
            async { cluster.prerequisites().get("aesmd").await },
            async { cluster.bindings("shop").get("default").await },
            async { cluster.profiles().get("no-mkdir").await },
        )?;
        for mut object in <[Value; 5]>::from(stored) {
            object["metadata"] = json!({"generation": object["metadata"]["generation"]});
            assert_eq!(
                (
                    argo_health(&object)?.as_str(),
                    flux_says_current(cluster, &object).await?
                ),
                ("Healthy", true)
            );
            object["metadata"]["generation"] = 99.into();
            assert_eq!(
                (
                    argo_health(&object)?.as_str(),
                    flux_says_current(cluster, &object).await?
                ),
                ("Progressing", false)
            );
            object["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "reason": "Invalid", "observedGeneration": 99}]);
            assert_eq!(argo_health(&object)?, "Degraded");
        }
        Ok(())
    });
}
