//! Where a pod may go, as far as the pod itself says.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration,
};
use serde::Serialize;

use crate::agentless::{Agentless, OS_LABELS, WINDOWS};

/// The fields that limit which nodes a pod can be scheduled to.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Placement {
    /// Labels that the node must have.
    pub node_selector: BTreeMap<String, String>,
    /// The required node affinity.
    pub affinity: Option<NodeSelector>,
    /// The taints that the pod accepts.
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    /// That of a pod which may go to every node.
    pub fn anywhere() -> Self {
        let everything = Toleration {
            operator: Some("Exists".into()),
            ..Toleration::default()
        };
        Self {
            tolerations: vec![everything],
            ..Self::default()
        }
    }

    /// Whether the pod tolerates the taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|one| covers(one, taint))
    }

    /// Whether it does so with no time limit.
    pub fn tolerates_for_good(&self, taint: &Taint) -> bool {
        let mut covering = self.tolerations.iter().filter(|one| covers(one, taint));
        self.tolerates(taint) && covering.all(|one| one.toleration_seconds.is_none())
    }

    /// Whether no Linux node could run the pod. A kubelet checks the selector and the affinity itself, so this holds
    /// however the pod comes to its node. The API server has already merged in the selector of its runtime class.
    pub fn is_for_windows(&self) -> bool {
        let rules_out_linux = |test: &NodeSelectorRequirement| {
            let names_linux = test.values.iter().flatten().any(|os| os == "linux");
            OS_LABELS.contains(&test.key.as_str()) && test.operator == "NotIn" && names_linux
        };
        let is_for_windows = |test: &NodeSelectorRequirement| {
            rules_out_linux(test) || OS_LABELS.iter().any(|key| demands(test, key, WINDOWS))
        };
        OS_LABELS.iter().any(|key| self.selects(key, WINDOWS))
            || self.every_term_has(is_for_windows)
    }

    /// The kind of node without an agent that the pod insists on, if it does.
    pub fn agentless_only(&self) -> Option<Agentless> {
        if self.is_for_windows() {
            return Some(Agentless::Windows);
        }
        Agentless::ALL.into_iter().find(|kind| {
            let (key, value) = kind.label();
            self.selects(key, value) || self.every_term_has(|test| demands(test, key, value))
        })
    }

    fn selects(&self, key: &str, value: &str) -> bool {
        self.node_selector.get(key).is_some_and(|own| own == value)
    }

    /// A node has to match only one term. An empty term matches none today, but can be filled in while the pod is gated.
    fn every_term_has(&self, is_wanted: impl Fn(&NodeSelectorRequirement) -> bool) -> bool {
        let Some(affinity) = &self.affinity else {
            return false;
        };
        let has_it =
            |term: &NodeSelectorTerm| term.match_expressions.iter().flatten().any(&is_wanted);
        let terms = &affinity.node_selector_terms;
        !terms.is_empty() && terms.iter().all(has_it)
    }
}

fn covers(toleration: &Toleration, taint: &Taint) -> bool {
    let is_blank_or = |field: Option<&str>, wanted: &str| {
        let field = field.unwrap_or_default();
        field.is_empty() || field == wanted
    };
    let compares_value = is_blank_or(toleration.operator.as_deref(), "Equal");
    let own_value = toleration.value.as_deref().unwrap_or_default();
    is_blank_or(toleration.key.as_deref(), &taint.key)
        && is_blank_or(toleration.effect.as_deref(), &taint.effect)
        && (!compares_value || own_value == taint.value.as_deref().unwrap_or_default())
}

/// Whether a node passes the test only if its label has this value.
fn demands(test: &NodeSelectorRequirement, key: &str, value: &str) -> bool {
    test.key == key
        && test.operator == "In"
        && test
            .values
            .as_deref()
            .is_some_and(|values| values == [value])
}
