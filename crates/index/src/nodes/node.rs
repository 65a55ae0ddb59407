//! A Node, cut down to what decisions depend on.

use std::collections::BTreeMap;

use berth_api::{
    self as api, ConditionStatus,
    node::{Hold, HoldReason, is_own_taint},
    prerequisite::Records,
    selector::Labels,
};
use berth_mutate::Quantity;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use serde_json::Value;

use crate::Identity;

/// A Node.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Which one.
    pub id: Identity,
    /// Its labels.
    pub labels: Labels,
    /// All of its taints.
    pub taints: Vec<Taint>,
    /// The hold that is recorded on it.
    pub hold: Option<Hold>,
    /// The boot that the kubelet last reported.
    pub boot_id: String,
    /// See [`api::node::Node::runtime`].
    pub runtime: Box<str>,
    /// Its `Ready` condition.
    pub ready: ConditionStatus,
    /// When that last changed.
    pub ready_since: Option<Timestamp>,
    /// How it stands with each prerequisite.
    pub records: Records,
    /// Each condition's status, and when it was last reported.
    pub conditions: BTreeMap<String, (ConditionStatus, Option<Timestamp>)>,
    /// The resources that it has in whole units.
    pub allocatable: BTreeMap<String, u64>,
    /// Its capacity of enclave memory.
    pub epc: Option<u64>,
}

impl Node {
    /// Why it is held, if it is.
    pub fn hold_reason(&self) -> Option<HoldReason> {
        self.hold.as_ref().map(|hold| hold.reason)
    }

    /// Whether the taint is Berth's own, whose configured key is `key`.
    pub fn is_own_taint(&self, taint: &Taint, key: &str) -> bool {
        is_own_taint(taint, key, self.hold.as_ref())
    }
}

fn whole(quantity: &Value) -> Option<u64> {
    Quantity::read(quantity)?.whole()
}

impl From<&api::node::Node> for Node {
    fn from(node: &api::node::Node) -> Self {
        let (ready, ready_since) = node.readiness();
        let amounts = node.allocatable().iter();
        Self {
            id: Identity::from(&node.metadata),
            labels: node.metadata.labels.clone().unwrap_or_default(),
            taints: node.taints().to_vec(),
            hold: node.hold(),
            boot_id: node.boot_id().into(),
            runtime: crate::clip(node.runtime(), 100).into(),
            ready,
            ready_since,
            records: node.records(),
            conditions: node.conditions(),
            allocatable: amounts
                .filter_map(|(name, amount)| Some((name.clone(), whole(amount)?)))
                .collect(),
            epc: node.capacity().get(api::names::SGX_EPC).and_then(whole),
        }
    }
}
