//! The scheduler's rules for which nodes a pod may go to. A doubt is settled towards "it may".

use berth_api::{
    node::{is_own_taint, is_same_taint},
    pod::Placement,
};
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration};

use crate::facts::Node;

/// Taints that come and go with a node's health or start-up. A pod that waits for room can land there a moment later.
const PASSING: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/",
    "DeletionCandidateOfClusterAutoscaler",
];

/// Whether the pod could land on the node once Berth's taint and any passing ones are gone.
pub(crate) fn fits(placement: &Placement, node: &Node, taint_key: &str) -> bool {
    let lasting = |taint: &&Taint| {
        taint.effect != "PreferNoSchedule"
            && !is_own_taint(taint, taint_key, node.hold.as_ref())
            && !node
                .records
                .values()
                .filter_map(|record| record.taint.as_ref())
                .any(|own| is_same_taint(own, taint))
            && !PASSING.iter().any(|prefix| taint.key.starts_with(prefix))
    };
    placement
        .node_selector
        .iter()
        .all(|(key, value)| node.labels.get(key) == Some(value))
        && placement.affinity.as_ref().is_none_or(|any| {
            any.node_selector_terms
                .iter()
                .any(|term| matches(term, node))
        })
        && node
            .taints
            .iter()
            .filter(lasting)
            .all(|taint| tolerates(placement, taint))
}

pub(crate) fn tolerates(placement: &Placement, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let is_any_or = |field: &Option<String>, value: &str| {
        field
            .as_deref()
            .is_none_or(|own| own.is_empty() || own == value)
    };
    placement.tolerations.iter().any(
        |Toleration {
             key,
             effect,
             operator,
             value,
             ..
         }| {
            is_any_or(key, &taint.key)
                && is_any_or(effect, &taint.effect)
                && (!is_any_or(operator, "Equal") || text(value) == text(&taint.value))
        },
    )
}

/// An empty term matches no node.
fn matches(term: &NodeSelectorTerm, node: &Node) -> bool {
    let labels = term
        .match_expressions
        .iter()
        .flatten()
        .map(|rule| holds(rule, node.labels.get(&rule.key)));
    // `metadata.name` is the only field that the API server accepts.
    let fields = term
        .match_fields
        .iter()
        .flatten()
        .map(|rule| holds(rule, Some(&node.id.key)));
    labels
        .chain(fields)
        .reduce(|all, one| all && one)
        .unwrap_or(false)
}

fn holds(rule: &NodeSelectorRequirement, actual: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let order = || {
        Some(
            actual?
                .parse::<i64>()
                .ok()?
                .cmp(&values.first()?.parse().ok()?),
        )
    };
    match rule.operator.as_str() {
        "In" => actual.is_some_and(|actual| values.contains(actual)),
        "NotIn" => actual.is_none_or(|actual| !values.contains(actual)),
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => order().is_some_and(std::cmp::Ordering::is_gt),
        "Lt" => order().is_some_and(std::cmp::Ordering::is_lt),
        _ => true,
    }
}
