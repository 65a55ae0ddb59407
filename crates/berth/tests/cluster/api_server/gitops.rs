//! Berth as rendered manifests, and under a GitOps controller.

use std::fs;

use anyhow::Result;
use berth_api::names;
use berth_testbed::{Cluster, Collection, Options, objects::*, product, rules::*};
use serde_json::{Value, json};

use crate::support::{gitops::*, health::*, *};

/// The objects in a stream of documents, with lists unpacked.
fn objects_in(text: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for document in serde_saphyr::from_multiple::<Value>(text).unwrap() {
        if document["kind"] == "List" {
            objects.extend_from_slice(items(&document["items"]));
        } else if !document.is_null() {
            objects.push(document);
        }
    }
    objects
}

fn stream_of(objects: &[Value]) -> String {
    let documents: Vec<String> = objects.iter().map(Value::to_string).collect();
    documents.join("\n")
}

/// Chart values with every switch in this position.
fn with_all_switches(values: &Value, on: bool) -> Value {
    match values {
        Value::Bool(_) => on.into(),
        Value::Object(map) => map
            .iter()
            .map(|(key, inner)| (key.clone(), with_all_switches(inner, on)))
            .collect(),
        other => other.clone(),
    }
}

/// Collects the fields of `rendered` that `stored` lacks or has otherwise. What the API server adds is no drift,
/// except for a null inside a list: Argo CD compares such a list whole, and knows only of defaults.
fn find_drift(path: &str, rendered: &Value, stored: Option<&Value>, drift: &mut Vec<String>) {
    match (rendered, stored) {
        (Value::Object(fields), Some(Value::Object(stored))) => {
            for (key, inner) in fields {
                find_drift(&format!("{path}.{key}"), inner, stored.get(key), drift);
            }
            for (key, added) in stored {
                if added.is_null() && !fields.contains_key(key) && path.contains('[') {
                    drift.push(format!("{path}.{key} is stored as null"));
                }
            }
        }
        (Value::Array(list), Some(Value::Array(stored))) if list.len() == stored.len() => {
            for (at, inner) in list.iter().enumerate() {
                find_drift(&format!("{path}[{at}]"), inner, stored.get(at), drift);
            }
        }
        // JSON has one kind of number, so 1.0 is 1.
        (Value::Number(one), Some(Value::Number(other))) if one.as_f64() == other.as_f64() => {}
        _ if Some(rendered) == stored => {}
        _ => drift.push(format!("{path}: {rendered} is stored as {stored:?}")),
    }
}

/// Applies what the chart renders with these values, less the kinds of other projects, and gives its drift.
async fn drift_with(cluster: &Cluster, values: &Value) -> Result<Vec<String>> {
    let file = cluster.dir().join("values.json");
    fs::write(&file, values.to_string())?;
    let mut rendered = objects_in(&render(cluster, &["-f", file.to_str().unwrap()]).await?);
    let served = cluster.kubectl(&["api-versions"]).await?;
    rendered.retain(|object| served.lines().any(|api| object["apiVersion"] == api));

    let list = stream_of(&rendered);
    let apply = ["apply", "--server-side", "-o", "json", "-f", "-"];
    let stored: Value = serde_json::from_str(&cluster.kubectl_input(&apply, &list).await?)?;
    assert!(rendered.len() > 20);
    let mut drift = Vec::new();
    for (at, object) in rendered.iter().enumerate() {
        let title = format!("{} {}", object["kind"].as_str().unwrap(), name(object));
        find_drift(&title, object, stored["items"].get(at), &mut drift);
    }
    Ok(drift)
}

#[test]
fn the_api_server_stores_every_rendered_field() {
    berth_testbed::run(Options::api_server_only(), async |cluster| {
        cluster.create_namespace("berth").await?;
        let defaults = fs::read_to_string(product::chart().join("values.yaml"))?;
        let defaults: Value = serde_saphyr::from_str(&defaults)?;
        let mut everything = with_all_switches(&defaults, true);
        everything["imagePullSecrets"] = json!([{"name": "pull"}]);
        everything["tls"]["secretName"] = "own".into();
        everything["oci"]["pullSecrets"] = json!(["pull"]);
        everything["denials"]["file"]["path"] = "/var/log/berth/denials.log".into();
        everything["agent"]["hostPaths"] = json!(["/run/sensor/socket"]);
        everything["agent"]["apiServer"]["host"] = "api.example".into();
        let mut nothing = with_all_switches(&defaults, false);
        for component in ["controller", "agent"] {
            nothing[component]["priorityClassName"] = "".into();
            nothing[component]["tolerations"] = json!([]);
        }

        for values in [defaults, everything, nothing] {
            let drift = drift_with(cluster, &values).await?;
            assert!(drift.is_empty(), "{drift:#?}");
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn rendered_manifests_run_no_hook_and_can_be_applied_again() {
    berth_testbed::run(Options::api_server_only(), async |cluster| {
        cluster.create_namespace("berth").await?;
        for image in ["image=localhost/berth:1", "image=localhost/berth:2"] {
            let manifests = render(cluster, &["--set", image]).await?;
            let applied = cluster
                .kubectl_input(&["apply", "-f", "-"], &manifests)
                .await?;
            assert_mentions(&applied, &["deployment.apps/berth-controller"]);
            let is_of_a_hook =
                |line: &&str| line.starts_with("job.") || line.contains("berth-uninstall");
            let hooks: Vec<&str> = applied.lines().filter(is_of_a_hook).collect();
            assert!(hooks.is_empty(), "{hooks:#?}");
        }
        Ok(())
    })
    .unwrap();
}

/// Runs what the Job of the hook `berth-adopt-crds` would, with its rights.
async fn adopt_as_the_hook(cluster: &Cluster, namespace: &str) -> Result<()> {
    let hooks = cluster
        .helm(&["get", "hooks", "berth", "-n", namespace])
        .await?;
    let mut hooks = objects_in(&hooks);
    hooks.retain(|object| name(object) == "berth-adopt-crds");
    let list = stream_of(&hooks);
    cluster.kubectl_input(&["create", "-f", "-"], &list).await?;

    let mut config: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
    config["users"][0]["user"]["as"] =
        format!("system:serviceaccount:{namespace}:berth-adopt-crds").into();
    fs::write(cluster.dir().join("hook.conf"), config.to_string())?;
    let job = hooks.iter().find(|hook| hook["kind"] == "Job").unwrap();
    let args = items(&job["spec"]["template"]["spec"]["containers"][0]["args"]);
    let mut args: Vec<&str> = args.iter().filter_map(Value::as_str).collect();
    args.push("--kubeconfig=hook.conf");
    eventually("the hook's role to be in force", async || {
        berth(cluster, &binary(), &args).await.map(|_| true)
    })
    .await
}

#[test]
#[ignore = "it takes a minute"]
fn kept_crds_pass_to_a_release_in_another_namespace_and_are_never_deleted() {
    const SIDECARS: &str = "sidecars.berth.operator";
    berth_testbed::run(Options::api_server_only(), async |cluster| {
        let chart = product::chart().display().to_string();
        // No kubelet would run a hook here.
        let helm = async |command: &str| {
            let words = command.split(' ');
            let mut args: Vec<&str> = words
                .map(|word| if word == "CHART" { &chart } else { word })
                .collect();
            args.push("--no-hooks");
            cluster.helm(&args).await
        };
        helm("install berth CHART -n berth --create-namespace").await?;
        let before = crd_identities(cluster).await?;
        let elsewhere = "install berth CHART -n security --create-namespace";
        let second = helm(elsewhere).await.unwrap_err();
        assert_mentions(&second.to_string(), &["cannot be imported"]);
        helm("uninstall berth -n berth").await?;

        // A CRD that is not Berth's is left to its owner.
        let options = async |value: Value| {
            let patch =
                json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": value}}});
            crds(cluster).merge(SIDECARS, &patch).await
        };
        options(Value::Null).await?;
        let foreign = helm(elsewhere).await.unwrap_err();
        options("Delete=false,Prune=false".into()).await?;
        // As if an older release had left it.
        let older = json!({"spec": {"names": {"categories": ["older"], "singular": "older"}}});
        crds(cluster).merge(SIDECARS, &older).await?;

        helm(elsewhere).await?;
        assert_mentions(&foreign.to_string(), &[SIDECARS, "cannot be imported"]);
        adopt_as_the_hook(cluster, "security").await?;
        let adopted = crds(cluster).get(SIDECARS).await?;
        assert_eq!(adopted["spec"]["names"]["singular"], "sidecar");

        helm("upgrade berth CHART -n security").await?;
        let manifest = ["get", "manifest", "berth", "-n", "security"];
        assert_mentions(&cluster.helm(&manifest).await?, &[SIDECARS]);
        for command in [
            "rollback berth 1 -n security",
            "rollback berth 2 -n security",
            "upgrade berth CHART -n security --set crds.install=false",
            "uninstall berth -n security",
        ] {
            helm(command).await?;
            assert_eq!(crd_identities(cluster).await?, before, "{command}");
        }
        Ok(())
    })
    .unwrap();
}

/// A rule for the pods that are labelled with its name.
struct Rule {
    stored: Collection,
    object: Value,
    /// How the commands name it.
    reference: &'static str,
    /// What its user is to be told to set, and the patch that does so.
    setting: &'static str,
    patch: Value,
}

fn a_rule_of_each_kind(cluster: &Cluster) -> [Rule; 3] {
    let by_field = json!({"spec": {"evictMissed": true}});
    let selected = json!({"podSelector": {"matchLabels": {"ruled": "true"}}});
    [
        Rule {
            stored: cluster.bindings("default"),
            object: for_label(binding("bound", "ruled", "*"), "bound"),
            reference: "binding/default/bound",
            setting: names::EVICT_ANNOTATION,
            patch: json!({"metadata": {"annotations": {names::EVICT_ANNOTATION: "true"}}}),
        },
        Rule {
            stored: cluster.policies(),
            object: policy("ruled", &selected),
            reference: "policy/ruled",
            setting: "spec.evictMissed",
            patch: by_field.clone(),
        },
        Rule {
            stored: cluster.sidecars(),
            object: sidecar("helped"),
            reference: "sidecar/helped",
            setting: "spec.evictMissed",
            patch: by_field,
        },
    ]
}

async fn both_orders(cluster: &Cluster, rule: &Rule) -> Result<()> {
    let (pods, own) = (cluster.own_pods(), name(&rule.object));
    let until = async |what: &str, test: &dyn Fn(&Value) -> bool| {
        let passes = |stored: &Value| is_ready(stored) && test(stored);
        rule.stored.until(own, what, passes).await
    };

    // The pod comes first. The very status that says Ready must say what is wrong.
    pods.create(&labelled(plain_pod("early"), own)).await?;
    rule.stored.create(&rule.object).await?;
    let stored = until("to be Ready", &|_| true).await?;
    assert_eq!(
        gitops_health(cluster, &stored).await?,
        ("Degraded".into(), false)
    );
    assert_mentions(message(&stored, "Missed"), &[rule.setting]);
    for command in [&format!("why {}", rule.reference), "doctor", "status"] {
        until_says(cluster, command, 3, &[rule.setting, "default/early"]).await?;
    }
    let wait = format!("wait {}", rule.reference);
    until_says(cluster, &wait, 0, &["warning", rule.setting]).await?;

    // A pod with no owner is never evicted, so the rule stays short of Healthy.
    rule.stored.merge(own, &rule.patch).await?;
    let is_evicting = |stored: &Value| condition(stored, "Missed")["reason"] == "Evicting";
    let stored = until("to evict", &is_evicting).await?;
    assert_eq!(
        gitops_health(cluster, &stored).await?,
        ("Progressing".into(), false)
    );

    // The rule comes first.
    pods.create(&labelled(plain_pod("late"), own)).await?;
    pods.force_delete("early").await?;
    let misses_none = |stored: &Value| condition(stored, "Missed").is_null();
    let stored = until("to miss no pod", &misses_none).await?;
    assert_eq!(
        gitops_health(cluster, &stored).await?,
        ("Healthy".into(), true)
    );
    pods.force_delete("late").await
}

#[test]
fn a_rule_that_came_after_its_pods_is_not_healthy_and_names_what_to_set() {
    on_api_server(&["controller.replicas=1"], async |cluster, _| {
        mark_controller_ready(cluster).await?;
        cluster.enable_bindings("default").await?;
        cluster
            .install_profile(&profile("ruled", Version::First))
            .await?;
        for rule in a_rule_of_each_kind(cluster) {
            both_orders(cluster, &rule).await?;
        }
        Ok(())
    });
}
