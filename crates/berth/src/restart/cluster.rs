//! The requests of a restart.

use anyhow::Context;
use berth_api::{Digest, selector::Selector};
use berth_index::clip;
use berth_mutate::{items, text};
use berth_runtime::RequestError;
use jiff::Timestamp;
use kube::{Client, api::Patch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    replica::Replica,
    workload::{Kind, Reference, budget_against_surge},
};
use crate::objects::{self, Objects};

/// The annotation of `kubectl rollout restart`. A manifest does not hold it, so applying one again leaves it alone.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// A workload, and its pods by name.
pub struct Look {
    pub object: Value,
    pub pods: Vec<Value>,
}

/// What came of asking for a pod to be replaced.
pub enum Answer {
    Accepted,
    /// What was seen is out of date.
    Stale,
    /// A disruption budget stands against it now.
    Budget(String),
}

pub struct Cluster {
    pub client: Client,
    /// It does not repeat a request that gets 429, which is how a budget refuses.
    pub plain_client: Client,
}

impl Cluster {
    fn workloads(&self, kind: Kind, namespace: &str) -> Objects {
        Objects::of(&self.client, "apps/v1", kind.name()).in_namespace(Some(namespace))
    }

    async fn get(&self, workload: &Reference) -> anyhow::Result<Option<Value>> {
        let all = self.workloads(workload.kind, &workload.namespace);
        let found = all.get(&workload.name).await;
        found.with_context(|| format!("cannot read {workload}"))
    }

    /// The workload behind a pod's controller, which is the Deployment of a ReplicaSet that has one. `None` if no such
    /// controller exists.
    pub async fn workload_of(
        &self,
        owner: &Reference,
        uid: Digest,
    ) -> anyhow::Result<Option<Reference>> {
        let object = self.get(owner).await?;
        let Some(object) = object.filter(|one| Digest::of([uid_of(one)]) == uid) else {
            return Ok(None);
        };
        let above = controller(&object);
        let name = text(&above["name"]);
        let is_a_deployments = above["kind"] == "Deployment" && above["apiVersion"] == "apps/v1";
        if !is_a_deployments || !berth_api::is_subdomain(name) {
            return Ok(Some(owner.clone()));
        }
        Ok(Some(Reference {
            namespace: owner.namespace.clone(),
            kind: Kind::Deployment,
            name: name.into(),
        }))
    }

    /// The pods are read last, so a status that says a rollout is over is never newer than they are.
    pub async fn look(&self, workload: &Reference) -> anyhow::Result<Option<Look>> {
        let Some(object) = self.get(workload).await? else {
            return Ok(None);
        };
        let mut owners = vec![object.clone()];
        if workload.kind == Kind::Deployment {
            let sets = self.workloads(Kind::ReplicaSet, &workload.namespace);
            owners = owned(sets, &object, &owners).await?;
        }
        let pods = Objects::of(&self.client, "v1", "Pod").beside(&object);
        let pods = owned(pods, &object, &owners).await?;
        Ok(Some(Look { object, pods }))
    }

    pub async fn evict(
        &self,
        workload: &Reference,
        pod: &Replica,
        is_dry_run: bool,
    ) -> anyhow::Result<Answer> {
        let mut options = json!({"preconditions": {"uid": pod.uid}});
        if is_dry_run {
            options["dryRun"] = json!(["All"]);
        }
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": options,
        });
        let pods = Objects::of(&self.plain_client, "v1", "Pod");
        let pods = pods.in_namespace(Some(&workload.namespace));
        let sent = pods.create_below(&pod.name, "eviction", &eviction).await;
        answer(sent).with_context(|| format!("cannot evict {} of {workload}", pod.name))
    }

    /// Starts a rolling update, unless the Deployment has changed since the look.
    pub async fn surge(
        &self,
        workload: &Reference,
        look: &Look,
        is_dry_run: bool,
    ) -> anyhow::Result<Answer> {
        let budgets = Objects::of(&self.client, "policy/v1", "PodDisruptionBudget");
        let budgets = budgets.beside(&look.object).list().await;
        let budgets = budgets.context("cannot list the disruption budgets")?;
        for pod in &look.pods {
            if let Some(budget) = budget_against_surge(&budgets, &pod["metadata"]["labels"]) {
                let name = objects::name(budget);
                return Ok(Answer::Budget(format!(
                    "the disruption budget {name} lets no pod stop"
                )));
            }
        }
        if is_dry_run {
            return Ok(Answer::Accepted);
        }
        let annotations = json!({RESTARTED_AT: Timestamp::now().to_string()});
        let patch = json!({
            "metadata": {"resourceVersion": look.object["metadata"]["resourceVersion"]},
            "spec": {"template": {"metadata": {"annotations": annotations}}},
        });
        let deployments = self.workloads(workload.kind, &workload.namespace);
        let sent = deployments
            .patch(&workload.name, &Patch::Merge(patch))
            .await;
        answer(sent).with_context(|| format!("cannot restart {workload}"))
    }
}

fn answer(sent: Result<(), RequestError>) -> Result<Answer, RequestError> {
    let Err(error) = sent else {
        return Ok(Answer::Accepted);
    };
    match error.status() {
        Some(status) if matches!(status.code, 404 | 409) => Ok(Answer::Stale),
        Some(status) if status.code == 429 => {
            let mut causes = status.details.iter().flat_map(|details| &details.causes);
            let why = causes.next().map_or(&status.message, |one| &one.message);
            let why = clip(why, 300).trim_end_matches('.');
            Ok(Answer::Budget(format!("the eviction is refused: {why}")))
        }
        _ => Err(error),
    }
}

/// The objects that one of `owners` controls. The workload's labels only shorten the list that is asked for.
async fn owned(all: Objects, workload: &Value, owners: &[Value]) -> anyhow::Result<Vec<Value>> {
    let selector = Selector::deserialize(&workload["spec"]["selector"]).unwrap_or_default();
    let labels = selector.match_labels.iter();
    let labels: Vec<String> = labels
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let all = all.with_labels(&labels.join(","));
    let found = all.list().await;
    let mut found = found.with_context(|| format!("cannot list the {}s", all.kind()))?;
    found.retain(|one| {
        owners
            .iter()
            .any(|owner| controller(one)["uid"] == uid_of(owner))
    });
    Ok(found)
}

fn uid_of(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

fn controller(object: &Value) -> &Value {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    let found = owners.find(|owner| owner["controller"] == true);
    found.unwrap_or(&Value::Null)
}
