//! Objects cut down to what decisions depend on, so that a large cluster fits in little memory.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{
    self as api, ConditionStatus, Digest, Kind, Module, NodeError, ProfileFile, ProfileStatus,
    node::Hold,
    pod::Placement,
    prerequisite::{PathType, Records},
};
use berth_mutate::Quantity;
use berth_profile::{Policy, Spec};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

/// Which object this is, and in which version it was seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The name, after `namespace/` if the object has one.
    pub key: String,
    /// Tells the object from an earlier one of the same name.
    pub uid: String,
    /// The resource version.
    pub version: String,
    /// When the object was created.
    pub created: Timestamp,
}

impl Identity {
    /// The key of the object with this metadata.
    pub fn key_of(metadata: &ObjectMeta) -> String {
        let name = metadata.name.as_deref().unwrap_or_default();
        metadata
            .namespace
            .as_ref()
            .map_or_else(|| name.into(), |namespace| format!("{namespace}/{name}"))
    }

    /// The namespace, if any, and the name.
    pub fn split(&self) -> (Option<&str>, &str) {
        self.key
            .split_once('/')
            .map_or((None, &self.key), |(namespace, name)| {
                (Some(namespace), name)
            })
    }
}

impl From<&ObjectMeta> for Identity {
    fn from(metadata: &ObjectMeta) -> Self {
        Self {
            key: Self::key_of(metadata),
            uid: metadata.uid.clone().unwrap_or_default(),
            version: metadata.resource_version.clone().unwrap_or_default(),
            created: metadata
                .creation_timestamp
                .as_ref()
                .map(|time| time.0)
                .unwrap_or_default(),
        }
    }
}

/// A profile of any kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Which one, by its [`Kind::key`].
    pub id: Identity,
    /// Its generation.
    pub generation: i64,
    /// When its deletion was asked for.
    pub deleted: Option<Timestamp>,
    /// All of its finalizers.
    pub finalizers: Vec<String>,
    /// The spec, or why it cannot be read.
    pub spec: Result<Spec, String>,
    /// Changes with every edit of the spec and never returns to an earlier value, even when the spec does.
    pub edit: Digest,
    /// The status; empty if it cannot be read.
    pub status: ProfileStatus,
}

impl Profile {
    /// Reads an object whose `spec` and `status` are in `body`. A malformed one is kept, so that it can be reported.
    pub fn read(kind: Kind, metadata: &ObjectMeta, body: &Value) -> Self {
        let id = Identity::from(metadata);
        let id = Identity {
            key: kind.key(&id.key),
            ..id
        };
        let generation = metadata.generation.unwrap_or_default();
        let deleted = metadata.deletion_timestamp.as_ref().map(|time| time.0);
        // Deletion raises the generation, but is no reason for every node to install the profile again.
        let edits = generation - i64::from(deleted.is_some());
        // The spec goes in too: after etcd is restored from a snapshot, the same generation can hold other content.
        let edit = Digest::of([id.uid.clone(), edits.to_string(), body["spec"].to_string()]);
        Self {
            id,
            generation,
            deleted,
            finalizers: metadata.finalizers.clone().unwrap_or_default(),
            spec: Spec::read(kind, &body["spec"]).map_err(|error| error.to_string()),
            edit,
            status: ProfileStatus::deserialize(&body["status"]).unwrap_or_default(),
        }
    }

    /// Whether the profile carries Berth's finalizer.
    pub fn is_protected(&self) -> bool {
        self.finalizers
            .iter()
            .any(|finalizer| finalizer == api::names::FINALIZER)
    }
}

/// A `ResolvedProfile`.
#[derive(Clone, Debug, PartialEq)]
pub struct Published {
    /// Which one.
    pub id: Identity,
    /// The file that it carries; `None` if it is not one that an agent would install.
    pub file: Option<ProfileFile>,
    /// Its version.
    pub digest: Digest,
    /// A digest of the content alone, which shows an edit by hand.
    pub content: Digest,
    /// Whether today's allow lists accept the content.
    pub allowed: bool,
}

impl Published {
    /// Reads a resolved profile and judges it by the allow lists.
    pub fn read(object: &api::ResolvedProfile, policy: &Policy) -> Self {
        Self {
            id: Identity::from(&object.metadata),
            file: object.file(),
            digest: object.spec.digest,
            content: Digest::of([&object.spec.content]),
            allowed: object.spec.module != Module::Seccomp.word()
                || policy.seccomp.accepts(&object.spec.content),
        }
    }
}

/// A Node.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Which one.
    pub id: Identity,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// All of its taints.
    pub taints: Vec<Taint>,
    /// The hold that is recorded on it.
    pub hold: Option<Hold>,
    /// The boot that the kubelet last reported.
    pub boot_id: String,
    /// Its `Ready` condition.
    pub ready: ConditionStatus,
    /// When that last changed.
    pub ready_since: Option<Timestamp>,
    /// How it stands with each prerequisite.
    pub records: Records,
    /// What prerequisites can ask about.
    pub offer: Offer,
}

/// What a node says that it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// Each condition's status, and when it was last reported.
    pub conditions: BTreeMap<String, (ConditionStatus, Option<Timestamp>)>,
    /// The resources that it has in whole units.
    pub allocatable: BTreeMap<String, u64>,
    /// Its capacity of enclave memory.
    pub epc: Option<u64>,
}

impl From<&api::node::Node> for Offer {
    fn from(node: &api::node::Node) -> Self {
        let whole = |quantity: &Value| Quantity::read(quantity)?.whole();
        Self {
            conditions: node.conditions(),
            allocatable: node
                .allocatable()
                .iter()
                .filter_map(|(name, all)| Some((name.clone(), whole(all)?)))
                .collect(),
            epc: node.capacity().get(api::names::SGX_EPC).and_then(whole),
        }
    }
}

impl From<&api::node::Node> for Node {
    fn from(node: &api::node::Node) -> Self {
        let (ready, ready_since) = node.readiness();
        Self {
            id: Identity::from(&node.metadata),
            labels: node.metadata.labels.clone().unwrap_or_default(),
            taints: node.taints().to_vec(),
            hold: node.hold(),
            boot_id: node.boot_id().into(),
            ready,
            ready_since,
            records: node.records(),
            offer: node.into(),
        }
    }
}

/// A `NodeReport`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The Node that it describes.
    pub node_uid: String,
    /// The boot that it describes.
    pub boot_id: String,
    /// What is installed, sorted. A digest covers the profile's UID, so the names need not be kept.
    pub digests: Box<[Digest]>,
    /// What failed.
    pub errors: Vec<NodeError>,
    /// The modules that the agent can load profiles for.
    pub modules: Vec<Module>,
    /// Whether it is loading some.
    pub loading: bool,
    /// The versions that its tools refuse.
    pub rejected: Vec<Digest>,
    /// What is at the paths that the agent watches.
    pub host_paths: BTreeMap<String, PathType>,
    /// The node's enclave memory.
    pub epc_bytes: Option<u64>,
}

impl Report {
    /// Whether this version is listed.
    pub fn lists(&self, digest: Digest) -> bool {
        self.digests.binary_search(&digest).is_ok()
    }
}

impl From<api::NodeReportSpec> for Report {
    fn from(spec: api::NodeReportSpec) -> Self {
        let mut digests: Box<[Digest]> = spec.profiles.into_values().collect();
        digests.sort_unstable();
        Self {
            node_uid: spec.node_uid,
            boot_id: spec.boot_id,
            digests,
            errors: spec.errors,
            modules: spec
                .capabilities
                .iter()
                .filter_map(|word| Module::of_word(word))
                .collect(),
            loading: spec.loading,
            rejected: spec.rejected,
            host_paths: spec.host_paths,
            epc_bytes: spec.epc_bytes,
        }
    }
}

/// A pod that names a profile or carries the gate, and has not finished.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// Which one.
    pub id: Identity,
    /// The files that its runtime opens.
    pub needs: Vec<ProfileFile>,
    /// The files that it keeps from being deleted.
    pub uses: Vec<ProfileFile>,
    /// How far it has come.
    pub stage: Stage,
    /// When its grace period ends, if it was deleted.
    pub deadline: Option<Timestamp>,
}

/// How far a pod has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// It carries Berth's gate.
    Gated(Box<Destination>),
    /// It waits for the scheduler.
    Unscheduled(Box<Destination>),
    /// It is on this node, and some container has yet to start.
    Starting(String),
    /// Its containers have started.
    Running,
}

/// Where a pod that has no node yet may go.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// Its constraints.
    pub placement: Placement,
    /// Whether a DaemonSet made it for one particular node.
    pub daemon: bool,
    /// See [`api::pod::Pod::bound`].
    pub bound: String,
    /// Equal for pods with the same constraints, so that the replicas of a workload are judged once.
    pub key: Digest,
}

impl From<&api::pod::Pod> for Destination {
    fn from(pod: &api::pod::Pod) -> Self {
        let (placement, daemon, bound) = (
            pod.spec.placement(),
            pod.is_daemon(),
            pod.bound().to_owned(),
        );
        Self {
            key: Digest::of([serde_json::json!([placement, daemon, bound]).to_string()]),
            placement,
            daemon,
            bound,
        }
    }
}

impl Pod {
    /// `None` for a pod that is of no concern to Berth.
    pub fn read(pod: &api::pod::Pod) -> Option<Self> {
        let uses: BTreeSet<ProfileFile> = pod.uses();
        if pod.is_finished() || (uses.is_empty() && !pod.spec.is_gated()) {
            return None;
        }
        let stage = match pod.spec.node() {
            None if pod.spec.is_gated() => Stage::Gated(Box::new(pod.into())),
            None => Stage::Unscheduled(Box::new(pod.into())),
            Some(node) if pod.is_starting() => Stage::Starting(node.into()),
            Some(_) => Stage::Running,
        };
        Some(Self {
            id: Identity::from(&pod.metadata),
            needs: pod.needs().into_iter().collect(),
            uses: uses.into_iter().collect(),
            stage,
            deadline: pod.deadline(),
        })
    }
}

/// The agent's DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    /// When Berth was installed.
    pub created: Timestamp,
    /// Which nodes get an agent.
    pub placement: Placement,
}
