//! The last few versions of a profile.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube_derive::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Digest;

/// The versions that are kept.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "berth.operator",
    version = "v1",
    kind = "ProfileHistory",
    plural = "profilehistories",
    doc = "The last few versions of a profile that were sent to the nodes. The controller writes it, berth profile history shows it, and it goes with its profile."
)]
pub struct ProfileHistorySpec {
    /// The versions, by their number. Numbers count up from 1.
    pub versions: BTreeMap<String, PastVersion>,
}

/// One version that was sent to the nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Otherwise each field of each spec would be in `managedFields`, which even a watch on metadata is sent.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct PastVersion {
    /// When it was sent.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// What the profile's status.digest was.
    pub digest: Digest,
    /// A digest of the file alone.
    pub content_digest: Digest,
    /// Whether it was only audited, because it or one of its bases asked for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub audited: bool,
    /// The profiles that it was built on, from the nearest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bases: Vec<String>,
    /// The profile's own spec.
    #[schemars(schema_with = "any_object")]
    pub spec: Value,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// What an annotation says of the versions, so that the controller can add one without reading the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The number of the newest.
    pub number: u32,
    /// Its digest.
    pub digest: Digest,
    /// The size of each one's spec, from the newest.
    pub bytes: Vec<usize>,
}

impl Summary {
    /// The most versions that are kept.
    pub const MAX_VERSIONS: usize = 5;
    /// The most that their specs take together. That is two of the largest seccomp specs, and etcd stores 1.5 MiB.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The summary once a version has been added, and the numbers of those that have to make room for it.
    pub fn adding(&self, digest: Digest, bytes: usize) -> (Self, Vec<u32>) {
        let mut new = Self {
            number: self.number.wrapping_add(1),
            digest,
            bytes: vec![bytes],
        };
        let (mut total, mut dropped) = (bytes, Vec::new());
        for (number, size) in (1..=self.number).rev().zip(&self.bytes) {
            total = total.saturating_add(*size);
            if total <= Self::MAX_BYTES && new.bytes.len() < Self::MAX_VERSIONS {
                new.bytes.push(*size);
            } else {
                dropped.push(number);
            }
        }
        (new, dropped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_versions_make_room_by_count_and_by_size() {
        let (mut summary, half) = (Summary::default(), Summary::MAX_BYTES / 2);
        let mut add = |bytes: usize| {
            let dropped;
            (summary, dropped) = summary.adding(Digest::default(), bytes);
            dropped
        };
        for _ in 1..=5 {
            assert!(add(100).is_empty());
        }
        assert_eq!(add(100), [1]);
        assert_eq!(add(half), [2]);
        assert_eq!(add(half), [6, 5, 4, 3]);
        assert_eq!(add(3 * half), [8, 7]);
        assert_eq!(add(100), [9]);
    }
}
