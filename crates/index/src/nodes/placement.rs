//! The scheduler's rules for which nodes a pod may go to. A doubt is settled towards "it may".
//!
//! Each label and each taint has the set of nodes that carry it, so the answer is a few operations on sets.

use std::collections::BTreeMap;

use berth_api::{agentless::Agentless, pod::Placement};
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Taint};

use super::{
    node::Node,
    set::{NodeSet, Slot},
};
use crate::Name;

/// Taints that come and go with a node's health or start-up. A pod that waits for room can land there a moment later.
const PASSING: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/",
    "DeletionCandidateOfClusterAutoscaler",
];

/// A taint's key, value and effect.
type TaintParts = [String; 3];

#[derive(Debug, Default)]
pub(super) struct Placements {
    pub all: NodeSet,
    pub slots: BTreeMap<Name, Slot>,
    by_label: BTreeMap<String, Label>,
    by_taint: BTreeMap<TaintParts, NodeSet>,
}

#[derive(Debug, Default)]
struct Label {
    any_value: NodeSet,
    by_value: BTreeMap<String, NodeSet>,
}

/// The taints that will still keep pods away once Berth's and any passing ones are gone.
pub fn lasting_taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.taints.iter().filter(|taint| {
        taint.effect != "PreferNoSchedule"
            && !node.is_own_taint(taint)
            && !node.is_of_prerequisite(taint)
            && !PASSING.iter().any(|prefix| taint.key.starts_with(prefix))
    })
}

fn parts(taint: &Taint) -> TaintParts {
    let value = taint.value.clone().unwrap_or_default();
    [taint.key.clone(), value, taint.effect.clone()]
}

/// Whether the same pods could land on two versions of a node.
pub(super) fn is_alike(one: &Node, other: &Node) -> bool {
    let taints = |node| lasting_taints(node).map(parts);
    one.labels == other.labels && taints(one).eq(taints(other))
}

fn from_parts([key, value, effect]: &TaintParts) -> Taint {
    Taint {
        key: key.clone(),
        value: Some(value.clone()),
        effect: effect.clone(),
        time_added: None,
    }
}

/// Whether a pod could land on one node, which need not be in the index.
pub fn fits(placement: &Placement, node: &Node) -> bool {
    let mut alone = Placements::default();
    alone.set(0, node, true);
    !alone.fitting(placement).is_empty()
}

fn set_in<K: Ord + Clone>(sets: &mut BTreeMap<K, NodeSet>, key: &K, slot: Slot, present: bool) {
    let nodes = sets.entry(key.clone()).or_default();
    nodes.set(slot, present);
    if !present && nodes.is_empty() {
        sets.remove(key);
    }
}

impl Placements {
    /// Adds a node if `present`, and removes it if not.
    pub fn set(&mut self, slot: Slot, node: &Node, present: bool) {
        self.all.set(slot, present);
        crate::collections::store(&mut self.slots, &node.id.key, present.then_some(slot));
        for (key, value) in &node.labels {
            let label = self.by_label.entry(key.clone()).or_default();
            label.any_value.set(slot, present);
            set_in(&mut label.by_value, value, slot, present);
            if label.by_value.is_empty() {
                self.by_label.remove(key);
            }
        }
        for taint in lasting_taints(node) {
            set_in(&mut self.by_taint, &parts(taint), slot, present);
        }
    }

    /// The nodes that a pod could land on once Berth's taint and any passing ones are gone.
    pub fn fitting(&self, placement: &Placement) -> NodeSet {
        let mut nodes = self.all.clone();
        for (key, value) in &placement.node_selector {
            nodes = nodes.and(&self.with_value(key, std::slice::from_ref(value)));
        }
        if let Some(affinity) = &placement.affinity {
            let mut matching = NodeSet::default();
            for term in &affinity.node_selector_terms {
                matching.add(&self.matching(term));
            }
            nodes = nodes.and(&matching);
        }
        for (taint, tainted) in &self.by_taint {
            if !placement.tolerates(&from_parts(taint)) {
                nodes = nodes.without(tainted);
            }
        }
        nodes
    }

    /// The nodes that have the label of this kind.
    pub fn of_kind(&self, kind: Agentless) -> NodeSet {
        let (key, value) = kind.label();
        self.with_value(key, &[value.into()])
    }

    fn matching(&self, term: &NodeSelectorTerm) -> NodeSet {
        let labels = term.match_expressions.iter().flatten();
        let fields = term.match_fields.iter().flatten();
        let tests = labels
            .map(|test| self.passing_label_test(test))
            .chain(fields.map(|test| self.passing_name_test(test)));
        // An empty term matches no node.
        tests.reduce(|all, one| all.and(&one)).unwrap_or_default()
    }

    fn passing_label_test(&self, test: &NodeSelectorRequirement) -> NodeSet {
        let values = test.values.as_deref().unwrap_or_default();
        let labelled = || match self.by_label.get(&test.key) {
            Some(label) => label.any_value.clone(),
            None => NodeSet::default(),
        };
        match test.operator.as_str() {
            "In" => self.with_value(&test.key, values),
            "NotIn" => self.all.without(&self.with_value(&test.key, values)),
            "Exists" => labelled(),
            "DoesNotExist" => self.all.without(&labelled()),
            "Gt" => self.with_number(&test.key, values, |own, bound| own > bound),
            "Lt" => self.with_number(&test.key, values, |own, bound| own < bound),
            _ => self.all.clone(),
        }
    }

    /// `metadata.name` is the only field that the API server accepts.
    fn passing_name_test(&self, test: &NodeSelectorRequirement) -> NodeSet {
        let mut named = NodeSet::default();
        for name in test.values.iter().flatten() {
            if let Some(slot) = self.slots.get(name.as_str()) {
                named.set(*slot, true);
            }
        }
        match test.operator.as_str() {
            "In" => named,
            "NotIn" => self.all.without(&named),
            _ => self.all.clone(),
        }
    }

    fn with_value(&self, key: &str, values: &[String]) -> NodeSet {
        let mut nodes = NodeSet::default();
        if let Some(label) = self.by_label.get(key) {
            for carriers in values.iter().filter_map(|value| label.by_value.get(value)) {
                nodes.add(carriers);
            }
        }
        nodes
    }

    fn with_number(&self, key: &str, values: &[String], test: fn(i64, i64) -> bool) -> NodeSet {
        let mut nodes = NodeSet::default();
        let bound = values.first().and_then(|value| value.parse().ok());
        if let (Some(label), Some(bound)) = (self.by_label.get(key), bound) {
            for (value, carriers) in &label.by_value {
                if value.parse().is_ok_and(|own| test(own, bound)) {
                    nodes.add(carriers);
                }
            }
        }
        nodes
    }
}
