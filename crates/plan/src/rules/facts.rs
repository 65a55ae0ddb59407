//! Rules, and the objects that only rules need.

use std::{fmt, sync::Arc};

use berth_api::{
    self as api, Condition, ConditionStatus, Digest, Module, binding::ProfileBindingStatus, names,
    selector::Labels, sidecar::SidecarStatus,
};
use berth_mutate::{binding::Binding, sidecar::Sidecar};
use jiff::Timestamp;
use k8s_openapi::{
    ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::facts::Identity;

/// The reason of a `Ready` condition that only an edit can change.
pub(crate) const INVALID: &str = "Invalid";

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
}

impl<T, S: DeserializeOwned + Default> Rule<T, S> {
    /// Reads an object whose `spec` and `status` are in `body`.
    pub fn read(
        metadata: &ObjectMeta,
        body: &Value,
        check: fn(&str, &Value) -> Result<T, String>,
    ) -> Self {
        let (id, generation) = (
            Identity::from(metadata),
            metadata.generation.unwrap_or_default(),
        );
        let conditions: Vec<Condition> =
            serde_json::from_value(body["status"]["conditions"].clone()).unwrap_or_default();
        let is_current = |one: &Condition| {
            one.type_ == Condition::READY && one.observed_generation == Some(generation)
        };
        Self {
            spec: check(id.split().1, &body["spec"]).map(Arc::new),
            status: S::deserialize(&body["status"]).unwrap_or_default(),
            ready: conditions.into_iter().find(is_current),
            evict_missed: is_annotated(metadata, (names::EVICT_ANNOTATION, "true")),
            id,
            generation,
        }
    }
}

impl<T, S> Rule<T, S> {
    /// Whether the status says that this generation acts.
    pub fn is_ready(&self) -> bool {
        self.ready
            .as_ref()
            .is_some_and(|ready| ready.status == ConditionStatus::True)
    }

    /// Tells this generation of this object from every other.
    pub(crate) fn edit(&self) -> Digest {
        Digest::of([&self.id.uid, &self.generation.to_string()])
    }
}

fn is_annotated(metadata: &ObjectMeta, (key, value): (&str, &str)) -> bool {
    metadata
        .annotations
        .as_ref()
        .and_then(|all| all.get(key))
        .is_some_and(|actual| actual == value)
}

/// A `ProfileBinding`.
pub type BindingRule = Rule<Binding, ProfileBindingStatus>;

/// A `Sidecar`.
#[derive(Clone, Debug, PartialEq)]
pub struct SidecarRule {
    /// The object.
    pub rule: Rule<Sidecar, SidecarStatus>,
    /// The last spec that was `Ready`.
    pub last_good: Option<Arc<Sidecar>>,
}

impl SidecarRule {
    /// Reads an object whose `spec` and `status` are in `body`.
    pub fn read(metadata: &ObjectMeta, body: &Value) -> Self {
        let rule: Rule<Sidecar, SidecarStatus> = Rule::read(metadata, body, Sidecar::new);
        let last_good = rule
            .status
            .last_good
            .as_ref()
            .and_then(|spec| Sidecar::new(rule.id.split().1, spec).ok());
        Self {
            rule,
            last_good: last_good.map(Arc::new),
        }
    }

    /// The spec, unless Berth or the API server has found fault with it.
    pub fn sound(&self) -> Option<&Arc<Sidecar>> {
        self.rule.spec.as_ref().ok().filter(|_| {
            self.rule
                .ready
                .as_ref()
                .is_none_or(|ready| ready.reason != INVALID)
        })
    }

    /// The version that pods get.
    pub fn in_force(&self) -> Option<&Arc<Sidecar>> {
        self.sound().or(self.last_good.as_ref())
    }

    /// The version with this digest, if it is at hand.
    pub fn version(&self, digest: Digest) -> Option<&Arc<Sidecar>> {
        self.rule
            .spec
            .iter()
            .chain(&self.last_good)
            .find(|sidecar| sidecar.version == digest)
    }
}

/// A Namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    /// Its labels.
    pub labels: Labels,
    /// A digest of them.
    pub digest: Digest,
    /// Whether it is being deleted.
    pub leaving: bool,
}

impl From<&ObjectMeta> for Namespace {
    fn from(metadata: &ObjectMeta) -> Self {
        let labels = metadata.labels.clone().unwrap_or_default();
        Self {
            digest: Digest::of([json!(labels).to_string()]),
            labels,
            leaving: metadata.deletion_timestamp.is_some(),
        }
    }
}

/// A pod, as rules see it.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Workload {
    /// Which one. The version is left out, so that most changes of status are no change of this.
    pub id: Identity,
    /// See [`api::pod::Pod::outline`].
    pub outline: Box<str>,
    /// A digest of that.
    pub digest: Digest,
    /// Its controller.
    pub owner: Option<Owner>,
    /// Its node.
    pub node: Option<String>,
    /// The modules whose absence label it excludes.
    pub excludes: Vec<Module>,
    /// Whether it is Ready.
    pub ready: bool,
    /// When it last started a container.
    pub started: Option<Timestamp>,
    /// Whether it is being deleted.
    pub leaving: bool,
    /// Whether it is marked not to be disrupted.
    pub pinned: bool,
    /// Whether the kubelet has refused it.
    pub rejected: bool,
}

/// The controller of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// A digest of its UID.
    pub uid: Digest,
    /// A digest of that and of the template that the pod came from.
    pub revision: Digest,
}

impl Workload {
    /// `None` for a pod that no rule is about.
    pub fn read(pod: &api::pod::Pod) -> Option<Self> {
        if pod.is_mirror() {
            return None;
        }
        let (metadata, outline) = (&pod.metadata, pod.outline());
        let controller = metadata
            .owner_references
            .iter()
            .flatten()
            .find(|owner| owner.controller == Some(true));
        let template = metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get("controller-revision-hash"));
        Some(Self {
            id: Identity {
                version: String::new(),
                ..Identity::from(metadata)
            },
            digest: Digest::of([&outline]),
            outline: outline.into(),
            owner: controller.map(|owner| Owner {
                kind: owner.kind.clone(),
                name: owner.name.clone(),
                uid: Digest::of([&owner.uid]),
                revision: Digest::of(template.into_iter().chain([&owner.uid])),
            }),
            node: pod.spec.node().map(Into::into),
            excludes: Module::OPTIONAL
                .into_iter()
                .filter(|module| pod.spec.excludes(*module))
                .collect(),
            ready: pod.is_ready(),
            started: pod.started(),
            leaving: pod.deadline().is_some(),
            pinned: names::DO_NOT_DISRUPT
                .into_iter()
                .any(|mark| is_annotated(metadata, mark)),
            rejected: pod.is_rejected(),
        })
    }
}

/// One of the two configurations that hold the sidecars' webhooks.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhooks {
    /// Which one.
    pub id: Identity,
    /// Its entries.
    pub entries: Vec<Value>,
}

/// The credentials in a pull secret.
#[derive(Clone, PartialEq)]
pub struct Credentials(pub ByteString);

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials")
    }
}

/// A Secret for pulling images.
#[derive(Clone, Debug, PartialEq)]
pub struct PullSecret {
    /// Which one.
    pub id: Identity,
    /// A digest of its credentials.
    pub digest: Digest,
    /// The credentials, if it is in Berth's namespace.
    pub credentials: Option<Credentials>,
    /// The UIDs of its owners, if Berth supplied it.
    pub supplied_for: Option<Vec<String>>,
}

impl PullSecret {
    /// The type of such Secrets. No other is ever read or copied.
    pub const TYPE: &str = "kubernetes.io/dockerconfigjson";
    /// The key of their credentials.
    pub const KEY: &str = ".dockerconfigjson";

    /// Reads a Secret. `own` is Berth's namespace.
    pub fn read(secret: Secret, own: &str) -> Self {
        let (metadata, data) = (
            secret.metadata,
            secret
                .data
                .unwrap_or_default()
                .remove(Self::KEY)
                .unwrap_or_default(),
        );
        let supplied = metadata
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key(names::SUPPLIED_LABEL));
        Self {
            id: Identity::from(&metadata),
            digest: Digest::of([&data.0]),
            credentials: (metadata.namespace.as_deref() == Some(own)).then_some(Credentials(data)),
            supplied_for: supplied.then(|| {
                metadata
                    .owner_references
                    .into_iter()
                    .flatten()
                    .map(|owner| owner.uid)
                    .collect()
            }),
        }
    }
}
