//! The annotation that says which version of each field of a rule a pod got.
//!
//! A pod's spec shows what it lacks, but not what an edit has taken out of the rule. This shows that. Whoever may edit
//! the pod may edit it, so it can only ever count against the pod.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Digest, names};

/// What one rule gave a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// A digest of all that was injected.
    pub version: Digest,
    /// The version that the pod had before an update in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Digest>,
    /// A digest of each field of the rule's spec that cannot be changed in a running pod.
    pub fields: BTreeMap<String, Digest>,
    /// The last update in place. It is all that differs among replicas, and is left out of their outline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swap: Option<Swap>,
}

/// How a pod stood when the images of its sidecars were changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Swap {
    /// When that was.
    pub at: Timestamp,
    /// Whether the pod was Ready.
    pub was_ready: bool,
    /// For each of those containers, the restart count that it has once it runs the new image. A container's status
    /// does not tell that surely, since the runtime may name an image by any of its tags.
    pub restarts: BTreeMap<String, u32>,
}

impl Receipt {
    /// The key of a rule's annotation.
    pub fn key(rule: &str) -> String {
        format!("{}{rule}", names::RECEIPT_ANNOTATION)
    }

    /// Reads an annotation. One that is malformed says nothing.
    pub fn read(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Reads that of a rule in a pod.
    pub fn of(pod: &Value, rule: &str) -> Option<Self> {
        Self::read(pod["metadata"]["annotations"][Self::key(rule)].as_str()?)
    }

    /// The annotation's value.
    pub fn to_annotation(&self) -> String {
        json!(self).to_string()
    }
}
