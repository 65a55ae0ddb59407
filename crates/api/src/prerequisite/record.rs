//! What the controller notes on a Node about each `Prerequisite`.

use std::{collections::BTreeMap, ops::Not};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;
use serde::{Deserialize, Serialize};

use super::DaemonSetName;

/// How one node stands with each rule that selects it, by the rule's name. This is kept in an annotation of the Node,
/// so that it changes together with the taints and outlives both the rule and the leader.
pub type Records = BTreeMap<String, Record>;

/// How a node stands with one rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The rule's UID.
    pub uid: String,
    /// The boot that this is about.
    pub boot: String,
    /// How it stands.
    pub state: Progress,
    /// Since when.
    pub since: Timestamp,
    /// The taint, while the node waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<Taint>,
    /// When the node was seen to have rebooted, until it has met the rule again. Older evidence counts for nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebooted: Option<Timestamp>,
    /// Whether the node was open before it began to wait, and so counts towards `maxClosed`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub was_open: bool,
    /// Whether the node goes without the rule's own taint, so that the controller can run there.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_refuge: bool,
    /// What the node's agent has to know of the rule, if containers are held through NRI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

impl Record {
    /// Whether the node does not meet the rule and has no taint for it, although its maximum hold has not passed.
    pub fn is_left_open(&self) -> bool {
        self.state == Progress::Spared || (self.state == Progress::Waiting && self.taint.is_none())
    }

    /// Whether the node waits, and counts towards `maxClosed`.
    pub fn uses_budget(&self) -> bool {
        self.state == Progress::Waiting && self.was_open
    }
}

/// Which containers a rule holds, and for how long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// A pod that tolerates this is not held.
    pub taint: Taint,
    /// Nor are the pods of these, which the rule waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub daemon_sets: Vec<DaemonSetName>,
    /// The maximum hold. `None` means for ever.
    pub max_hold: Option<SignedDuration>,
    /// What the rule asks for, in a few words.
    pub asks_for: String,
}

/// How far a node has come with a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// It is closed. A refuge may have no taint, and then only its containers are held.
    Waiting,
    /// It has met the rule.
    Met,
    /// The maximum hold has opened it.
    Expired,
    /// It does not meet the rule, and is left open because of `maxClosed`.
    Spared,
}
