//! What a workload's controller wants, and how its pods can be replaced.

use std::fmt;

use berth_api::selector::Selector;
use berth_mutate::text;
use serde::Deserialize;
use serde_json::Value;

use super::replica::condition;

/// The kinds whose controller replaces a pod that is taken away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
}

impl Kind {
    /// The kind of a pod's controller, if it is one of these. A Deployment owns no pod itself.
    pub fn of_owner(kind: &str) -> Option<Self> {
        let all = [Self::StatefulSet, Self::DaemonSet, Self::ReplicaSet];
        all.into_iter().find(|one| one.name() == kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::ReplicaSet => "ReplicaSet",
        }
    }
}

/// Which workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub namespace: String,
    pub kind: Kind,
    pub name: String,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind.name().to_lowercase();
        write!(f, "{}/{kind}/{}", self.namespace, self.name)
    }
}

/// How far a workload's controller is with the last edit of its template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// It will replace no pod by itself.
    None,
    /// It is replacing pods, or has yet to see the edit.
    UnderWay,
    /// It has the strategy `OnDelete`, and would give a replacement a template that the pod did not have.
    OnDelete,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: Kind,
    /// How many pods it wants.
    pub replicas: usize,
    pub min_ready_seconds: i64,
    pub rollout: Rollout,
    /// Why it cannot have a new pod Ready before its only one stops. `None` if it can.
    pub no_surge: Option<&'static str>,
    /// Why its controller cannot create pods, if it says so.
    pub failure: Option<String>,
}

impl Workload {
    pub fn read(kind: Kind, object: &Value) -> Self {
        let spec = &object["spec"];
        let replicas = match kind {
            Kind::DaemonSet => number(&object["status"]["desiredNumberScheduled"]),
            _ => spec["replicas"].as_i64().unwrap_or(1),
        };
        let failure = condition(object, "ReplicaFailure");
        Self {
            kind,
            replicas: usize::try_from(replicas).unwrap_or_default(),
            min_ready_seconds: number(&spec["minReadySeconds"]),
            rollout: rollout(kind, object, replicas),
            no_surge: no_surge(kind, spec),
            failure: (failure["status"] == "True").then(|| text(&failure["message"]).into()),
        }
    }
}

fn number(field: &Value) -> i64 {
    field.as_i64().unwrap_or_default()
}

fn rollout(kind: Kind, object: &Value, replicas: i64) -> Rollout {
    let (spec, status) = (&object["spec"], &object["status"]);
    if number(&status["observedGeneration"]) < number(&object["metadata"]["generation"]) {
        return Rollout::UnderWay;
    }
    let (present, updated) = match kind {
        Kind::ReplicaSet => return Rollout::None,
        Kind::Deployment if spec["paused"] == true => return Rollout::None,
        Kind::Deployment | Kind::StatefulSet => ("replicas", "updatedReplicas"),
        Kind::DaemonSet => ("currentNumberScheduled", "updatedNumberScheduled"),
    };
    let earlier = number(&status[present]) - number(&status[updated]);
    let strategy = &spec["updateStrategy"];
    // A StatefulSet keeps the pods below its partition at the earlier template, and their replacements too.
    let kept = number(&strategy["rollingUpdate"]["partition"]).min(replicas);
    if earlier > 0 && strategy["type"] == "OnDelete" {
        Rollout::OnDelete
    } else if earlier > kept {
        Rollout::UnderWay
    } else {
        Rollout::None
    }
}

fn no_surge(kind: Kind, spec: &Value) -> Option<&'static str> {
    if kind != Kind::Deployment {
        return Some("only a Deployment can start a second one first");
    }
    if spec["paused"] == true {
        return Some("it is paused");
    }
    if spec["strategy"]["type"] == "Recreate" {
        return Some("its strategy is Recreate");
    }
    // Of one replica, any share rounds up to a surge of one, and any below 100% rounds down to none unavailable.
    let limits = &spec["strategy"]["rollingUpdate"];
    let unavailable = &limits["maxUnavailable"];
    if is_zero(&limits["maxSurge"]) || number(unavailable) > 0 || unavailable == "100%" {
        return Some("its maxSurge or maxUnavailable lets the old pod stop first");
    }
    None
}

fn is_zero(amount: &Value) -> bool {
    amount == 0 || amount == "0%"
}

/// The first of these disruption budgets that a surge would not honour for a pod with these labels.
///
/// A surge never lowers the number of Ready pods, so it keeps any budget that is met. But `maxUnavailable: 0` is the
/// usual way to say that a pod must not be stopped without asking.
pub fn budget_against_surge<'a>(budgets: &'a [Value], labels: &Value) -> Option<&'a Value> {
    budgets.iter().find(|budget| {
        let (spec, status) = (&budget["spec"], &budget["status"]);
        let selector = Selector::deserialize(&spec["selector"]);
        let applies = selector.is_ok_and(|one| one.picks(|key| labels[key].as_str()));
        let is_met = number(&status["currentHealthy"]) >= number(&status["desiredHealthy"]);
        applies && (is_zero(&spec["maxUnavailable"]) || !is_met)
    })
}
