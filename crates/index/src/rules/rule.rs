//! What all kinds of rule have in common.

use std::sync::Arc;

use berth_api::{
    Condition, ConditionStatus, Digest, binding::ProfileBindingStatus, names,
    node::register::REGISTERING_LABEL, policy::ProfilePolicyStatus,
    prerequisite::PrerequisiteStatus, sidecar::SidecarStatus,
};
use berth_mutate::{binding::Binding, policy::Policy, recording::Recording, sidecar::Sidecar};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::prerequisite::Prerequisite;
use crate::{
    Identity,
    envelope::{Envelope, annotation},
};

/// The reason of a `Ready` condition that only an edit can change.
pub const INVALID: &str = "Invalid";

/// A rule of some kind. A malformed one is kept, so that it can be reported.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule<T, S> {
    /// Which one.
    pub id: Identity,
    /// Its generation.
    pub generation: i64,
    /// The checked spec, or what is wrong with it.
    pub spec: Result<Arc<T>, String>,
    /// The status; empty if it cannot be read.
    pub status: S,
    /// Its `Ready` condition, if that is about this generation.
    pub ready: Option<Condition>,
    /// Whether it has the annotation that asks for evictions.
    pub evict_missed: bool,
    /// Whether it has the label that lets a prerequisite's taint into the register.
    pub is_registering: bool,
    /// Whether it has been deleted, and only a finalizer keeps it.
    pub is_deleted: bool,
}

/// A `ProfileBinding`.
pub type BindingRule = Rule<Binding, ProfileBindingStatus>;
/// A `Prerequisite`.
pub type PrerequisiteRule = Versioned<Prerequisite, PrerequisiteStatus>;
/// A `Sidecar`.
pub type SidecarRule = Versioned<Sidecar, SidecarStatus>;
/// A `ProfilePolicy`.
pub type PolicyRule = Versioned<Policy, ProfilePolicyStatus>;
/// A `ProfileRecording`.
pub type RecordingRule = Rule<Recording, Value>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditions {
    conditions: Vec<Condition>,
}

impl<T, S: DeserializeOwned + Default> Rule<T, S> {
    pub(crate) fn read(
        envelope: &Envelope<'_>,
        check: fn(&str, &Value) -> Result<T, String>,
    ) -> Self {
        let id = Identity::from(&envelope.metadata);
        let generation = envelope.generation();
        let Conditions { conditions } = envelope.status();
        let is_current = |one: &Condition| {
            one.type_ == Condition::READY && one.observed_generation == Some(generation)
        };
        let spec = envelope.spec().and_then(|spec| check(id.name(), &spec));
        let labels = envelope.metadata.labels.as_ref();
        Self {
            is_registering: labels.is_some_and(|all| all.contains_key(REGISTERING_LABEL)),
            is_deleted: envelope.metadata.deletion_timestamp.is_some(),
            spec: spec.map(Arc::new),
            status: envelope.status(),
            ready: conditions.into_iter().find(is_current),
            evict_missed: annotation(&envelope.metadata, names::EVICT_ANNOTATION) == Some("true"),
            id,
            generation,
        }
    }
}

impl<T, S> Rule<T, S> {
    /// Whether the status says that this generation acts.
    pub fn is_ready(&self) -> bool {
        let ready = self.ready.as_ref();
        ready.is_some_and(|ready| ready.status == ConditionStatus::True)
    }

    /// Whether the status of this generation has this reason.
    pub fn has_reason(&self, reason: &str) -> bool {
        let ready = self.ready.as_ref();
        ready.is_some_and(|ready| ready.reason == reason)
    }

    /// Tells this generation of this object from every other.
    pub fn edit(&self) -> Digest {
        Digest::of([&self.id.uid, &self.generation.to_string()])
    }

    /// All that decides what becomes of a pod that the rule missed.
    pub(crate) fn for_repair(&self) -> (Digest, bool, bool) {
        (self.edit(), self.is_ready(), self.evict_missed)
    }
}

/// A rule whose status keeps the last good spec, to fall back on after a bad edit.
#[derive(Clone, Debug, PartialEq)]
pub struct Versioned<T, S> {
    /// The object.
    pub rule: Rule<T, S>,
    /// That spec.
    pub last_good: Option<Arc<T>>,
}

impl<T, S: DeserializeOwned + Default> Versioned<T, S> {
    pub(crate) fn read_with(
        json: &str,
        check: fn(&str, &Value) -> Result<T, String>,
    ) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            last_good: Option<Value>,
        }
        let envelope = Envelope::read(json)?;
        let rule = Rule::read(&envelope, check);
        let Status { last_good } = envelope.status();
        let last_good = last_good.and_then(|spec| check(rule.id.name(), &spec).ok());
        Ok(Self {
            rule,
            last_good: last_good.map(Arc::new),
        })
    }

    /// The present spec if it is valid, and the last good one.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<T>> {
        self.rule.spec.iter().chain(&self.last_good)
    }
}

impl SidecarRule {
    /// Reads an object's JSON.
    pub fn read(json: &str) -> Result<Self, String> {
        Self::read_with(json, Sidecar::new)
    }

    /// The spec, unless Berth or the API server has found fault with it.
    pub fn sound(&self) -> Option<&Arc<Sidecar>> {
        if self.rule.has_reason(INVALID) {
            return None;
        }
        self.rule.spec.as_ref().ok()
    }

    /// The version that pods get.
    pub fn in_force(&self) -> Option<&Arc<Sidecar>> {
        self.sound().or(self.last_good.as_ref())
    }

    /// The version with this digest, if it is at hand.
    pub fn version(&self, digest: Digest) -> Option<&Arc<Sidecar>> {
        self.versions().find(|sidecar| sidecar.version == digest)
    }
}

impl PolicyRule {
    /// Reads an object's JSON.
    pub fn read(json: &str) -> Result<Self, String> {
        Self::read_with(json, Policy::new)
    }

    /// The version that pods get.
    pub fn in_force(&self) -> Option<&Arc<Policy>> {
        self.rule.spec.as_ref().ok().or(self.last_good.as_ref())
    }
}
