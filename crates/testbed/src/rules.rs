//! Sidecars, bindings, and workloads for them to act on.

use anyhow::Result;
use berth_api::names;
use serde_json::{Value, json};

use crate::cluster::PATIENCE;
use crate::objects::{is_ready, items, name, plain_pod};
use crate::{BUSYBOX, Cluster, Collection, wait};

/// A rule of Berth's own API.
pub fn rule(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "berth.operator/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A container that tries to make a folder, logs the outcome and sleeps.
pub fn helper(name: &str) -> Value {
    json!({"name": name, "image": BUSYBOX, "command": ["sh", "-c", "mkdir /tmp/probe 2>&1 && echo unconfined; exec sleep infinity"]})
}

/// A rule that adds a [`helper`] of its own name to the pods that are [`labelled`] with that name.
pub fn sidecar(name: &str) -> Value {
    rule(
        "Sidecar",
        name,
        &json!({"podSelector": {"matchLabels": {name: "true"}}, "containers": [helper(name)]}),
    )
}

/// A binding of a seccomp profile.
pub fn binding(name: &str, profile: &str, image: &str) -> Value {
    json!({
        "apiVersion": "security-profiles-operator.x-k8s.io/v1",
        "kind": "ProfileBinding",
        "metadata": {"name": name},
        "spec": {"profileRef": {"kind": "SeccompProfile", "name": profile}, "image": image},
    })
}

/// A policy with this spec, which gives the seccomp profile of its own name unless the spec names another.
pub fn policy(name: &str, spec: &Value) -> Value {
    let mut policy = rule("ProfilePolicy", name, spec);
    if spec["profileRef"].is_null() && spec["runtimeDefault"].is_null() {
        policy["spec"]["profileRef"] = json!({"kind": "SeccompProfile", "name": name});
    }
    policy
}

/// A recording of the pods that are [`labelled`] with its name, whose replicas make one profile.
pub fn recording(name: &str, kind: &str, recorder: &str) -> Value {
    json!({
        "apiVersion": "security-profiles-operator.x-k8s.io/v1",
        "kind": "ProfileRecording",
        "metadata": {"name": name},
        "spec": {"kind": kind, "recorder": recorder, "mergeStrategy": "Containers", "podSelector": {"matchLabels": {name: "true"}}},
    })
}

/// The object with one more label, whose value is `true`.
pub fn labelled(mut object: Value, key: &str) -> Value {
    object["metadata"]["labels"][key] = "true".into();
    object
}

/// A workload of this kind whose pods are copies of `pod`, with the label `app` set to its name.
pub fn workload(kind: &str, pod: &Value) -> Value {
    let mut template = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    template["metadata"]["name"] = Value::Null;
    template["metadata"]["labels"]["app"] = name(pod).into();
    let mut spec = json!({"template": template});
    if kind == "Job" {
        spec["template"]["spec"]["restartPolicy"] = "Never".into();
    } else {
        spec["selector"] = json!({"matchLabels": {"app": name(pod)}});
    }
    if kind == "StatefulSet" {
        spec["serviceName"] = name(pod).into();
    }
    let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name(pod)}, "spec": spec})
}

/// The names in one of a pod's lists.
pub fn listed<'a>(pod: &'a Value, list: &str) -> Vec<&'a str> {
    items(&pod["spec"][list])
        .iter()
        .filter_map(|item| item["name"].as_str())
        .collect()
}

impl Cluster {
    /// The sidecars.
    pub fn sidecars(&self) -> Collection {
        self.collection("/apis/berth.operator/v1/sidecars")
    }

    /// The policies.
    pub fn policies(&self) -> Collection {
        self.collection("/apis/berth.operator/v1/profilepolicies")
    }

    /// Applies a policy and waits until it is `Ready`.
    pub async fn install_policy(&self, policy: &Value) -> Result<Value> {
        self.policies().apply(policy).await?;
        self.policies()
            .until(name(policy), "to be Ready", is_ready)
            .await
    }

    /// The warnings that kubectl prints for a dry run of an object's creation.
    pub async fn warnings_about(&self, object: &Value) -> Result<String> {
        let create = [
            "create",
            "--dry-run=server",
            "--warnings-as-errors",
            "-f",
            "-",
        ];
        match self.kubectl_input(&create, &object.to_string()).await {
            Ok(_) => Ok(String::new()),
            Err(error) if error.to_string().contains("Warning: ") => Ok(error.to_string()),
            Err(error) => Err(error),
        }
    }

    /// The recordings of a namespace.
    pub fn recordings(&self, namespace: &str) -> Collection {
        self.collection(&format!(
            "/apis/{}/v1/namespaces/{namespace}/profilerecordings",
            berth_api::spo::GROUP
        ))
    }

    /// The prerequisites.
    pub fn prerequisites(&self) -> Collection {
        self.collection("/apis/berth.operator/v1/prerequisites")
    }

    /// Applies a prerequisite and waits until it is `Ready`.
    pub async fn install_prerequisite(&self, rule: &Value) -> Result<Value> {
        self.prerequisites().apply(rule).await?;
        self.prerequisites()
            .until(name(rule), "to be Ready", is_ready)
            .await
    }

    /// The bindings of a namespace.
    pub fn bindings(&self, namespace: &str) -> Collection {
        self.collection(&format!(
            "/apis/security-profiles-operator.x-k8s.io/v1/namespaces/{namespace}/profilebindings"
        ))
    }

    /// The workloads of one kind in a namespace.
    pub fn workloads(&self, kind: &str, namespace: &str) -> Collection {
        let group = if kind == "Job" { "batch" } else { "apps" };
        self.collection(&format!(
            "/apis/{group}/v1/namespaces/{namespace}/{}s",
            kind.to_lowercase()
        ))
    }

    /// Applies a sidecar and waits until it is `Ready`.
    pub async fn install_sidecar(&self, sidecar: &Value) -> Result<Value> {
        self.sidecars().apply(sidecar).await?;
        self.sidecars()
            .until(name(sidecar), "to be Ready", is_ready)
            .await
    }

    /// Applies a binding and waits until it is `Ready`.
    pub async fn install_binding(&self, namespace: &str, binding: &Value) -> Result<Value> {
        self.bindings(namespace).apply(binding).await?;
        self.bindings(namespace)
            .until(name(binding), "to be Ready", is_ready)
            .await
    }

    /// Sets a label on a namespace, and waits until admission acts on it.
    ///
    /// The API server picks webhooks by its cache of namespaces. Pod Security reads the same cache, so a warning that is
    /// switched on, and then off together with the label, shows when that has caught up.
    pub async fn label_namespace(&self, namespace: &str, key: &str, value: &str) -> Result<()> {
        const WARN: &str = "pod-security.kubernetes.io/warn";
        let templates = self.collection(&format!("/api/v1/namespaces/{namespace}/podtemplates"));
        let probe = json!({"metadata": {"name": "probe"}, "template": {"spec": plain_pod("probe")["spec"]}});
        for (labels, warns) in [
            (json!({WARN: "restricted"}), true),
            (json!({WARN: "privileged", key: value}), false),
        ] {
            self.namespaces()
                .merge(namespace, &json!({"metadata": {"labels": labels}}))
                .await?;
            wait::until(
                &format!("admission to see the labels of {namespace}"),
                PATIENCE,
                async || Ok((templates.draws_a_warning(&probe).await? == warns).then_some(())),
            )
            .await?;
        }
        Ok(())
    }

    /// Turns bindings on in a namespace.
    pub async fn enable_bindings(&self, namespace: &str) -> Result<()> {
        self.label_namespace(namespace, names::BINDING_LABEL, "true")
            .await
    }
}
