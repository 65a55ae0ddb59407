use std::collections::BTreeMap;

use berth_api::{
    Module, ProfileFile, ProfileStatus, ResolvedProfile,
    binding::ProfileBindingStatus,
    node::Hold,
    prerequisite::{PrerequisiteStatus, Records},
    sidecar::SidecarStatus,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;
use serde_json::Value;

use crate::{
    Stamp,
    facts::Identity,
    rules::{Canary, facts::Credentials},
};

/// A stream of work. The lanes run side by side, so that a slow one delays no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Resolved profiles, finalizers and status.
    Profiles,
    /// Taints, and the status of prerequisites.
    Nodes,
    /// Gates, and Events on pods.
    Pods,
    /// Removals, which are checked against a fresh list of all pods.
    Deletion,
    /// Sidecars and bindings.
    Rules,
    /// Missed pods, and enclave memory.
    Repair,
}

impl Lane {
    /// Every lane.
    pub const ALL: [Self; 6] = [
        Self::Profiles,
        Self::Nodes,
        Self::Pods,
        Self::Deletion,
        Self::Rules,
        Self::Repair,
    ];
}

/// What to do, and when to look again even if nothing changes.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The effects, most urgent first. None depends on another, so any part of them is safe in any order.
    pub effects: Vec<Effect>,
    /// When a clock runs out.
    pub wake: Option<Timestamp>,
}

impl Plan {
    pub(crate) fn wake_at(&mut self, time: impl Into<Option<Timestamp>>) {
        self.wake = self.wake.into_iter().chain(time.into()).min();
    }
}

/// One request to the API server.
#[derive(Clone, Debug)]
pub struct Effect {
    /// The object, in the version that the plan saw.
    pub target: Identity,
    /// The change.
    pub write: Write,
    /// What must be confirmed first.
    pub check: Check,
    /// Events to post on the target once the change is made.
    pub notices: Vec<Notice>,
    /// How long the effect must have been wanted. This keeps short-lived states from causing writes.
    pub patience: SignedDuration,
}

/// A change to one object. Unless it says otherwise, it fails if the object is no longer in the version that the plan saw.
#[derive(Clone, Debug)]
pub enum Write {
    /// Create a resolved profile or, if the target has a version, replace it.
    Publish(Box<ResolvedProfile>),
    /// Delete a resolved profile.
    Withdraw,
    /// Set a profile's finalizers.
    Finalizers(Vec<String>),
    /// Set the finalizers of a terminating profile, which lets it go.
    Release(Vec<String>),
    /// Set a profile's status.
    Status(Box<ProfileStatus>),
    /// Set a node's taints, and its annotations.
    Node {
        /// All taints, including those of others.
        taints: Vec<Taint>,
        /// The hold to record.
        hold: Option<Hold>,
        /// How it stands with each prerequisite.
        records: Records,
        /// The modules whose absence label is to be set (`true`) or removed.
        absent: Vec<(Module, bool)>,
    },
    /// Set a prerequisite's status.
    Prerequisite(Box<PrerequisiteStatus>),
    /// Set or remove a node's capacity of enclave memory, in any version.
    Capacity(Option<u64>),
    /// Create the ledger of repairs or, if the target has a version, replace it.
    Ledger(BTreeMap<String, Timestamp>),
    /// Evict a pod, in any version, if its Job can bear that and its replacement would be whole.
    Evict {
        /// Whether it has a node, and so may be doing work.
        placed: bool,
    },
    /// Only post the notices on a pod, once.
    Report,
    /// Set the entries of one of the sidecars' webhook configurations. They still lack their CA bundle.
    Webhooks {
        /// Which of the two.
        mutating: bool,
        /// The entries.
        entries: Vec<Value>,
    },
    /// Create a canary pod as a dry run, and see that it comes back changed. This stores nothing.
    Prove(Box<Canary>),
    /// Set a sidecar's status.
    Sidecar(Box<SidecarStatus>),
    /// Set a binding's status.
    Binding(Box<ProfileBindingStatus>),
    /// Set the status of a `spod`.
    Daemon(Value),
    /// Create, replace or delete a `SecurityProfileNodeStatus`.
    Mirror(Option<Value>),
    /// Create a pull secret or, if the target has a version, replace it.
    Supply {
        /// What it holds.
        credentials: Credentials,
        /// The sidecars that own it.
        rules: Vec<Identity>,
    },
    /// Remove Berth's gate from a pod, in any version.
    Ungate,
    /// Only post the notices on a pod.
    Tell,
}

/// The kind of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "they mirror Write")]
pub enum Subject {
    Publish,
    Withdraw,
    Finalizers,
    Release,
    Status,
    Node,
    Prerequisite,
    Capacity,
    Ledger,
    Evict,
    Report,
    Mutating,
    Validating,
    Prove,
    Sidecar,
    Binding,
    Supply,
    Daemon,
    Mirror,
    Ungate,
    Tell,
}

impl Subject {
    pub(crate) fn lane(self) -> Lane {
        match self {
            Self::Publish | Self::Finalizers | Self::Status => Lane::Profiles,
            Self::Withdraw | Self::Release => Lane::Deletion,
            Self::Node | Self::Prerequisite => Lane::Nodes,
            Self::Capacity | Self::Ledger | Self::Evict | Self::Report => Lane::Repair,
            Self::Mutating
            | Self::Validating
            | Self::Prove
            | Self::Sidecar
            | Self::Binding
            | Self::Supply
            | Self::Daemon
            | Self::Mirror => Lane::Rules,
            Self::Ungate | Self::Tell => Lane::Pods,
        }
    }
}

/// What the API server must confirm, by a read made after planning, before an effect is carried out.
#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// Nothing.
    None,
    /// These profiles are still as the plan saw them. The watch on profiles can be behind the watch on pods.
    Unedited(Vec<Stamp>),
    /// The same, and none of them is being deleted. Only the leader knows whether it has withdrawn such a file.
    Standing(Vec<Stamp>),
    /// No live pod uses these files. The watch on pods can be behind the watch on profiles.
    Unused {
        /// The files.
        files: Vec<ProfileFile>,
        /// Whether a pod behind Berth's gate counts.
        by_gated: bool,
    },
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether someone may need to act.
    pub warning: bool,
    /// The cause, as one word for programs.
    pub reason: &'static str,
    /// The cause and the fix, for people.
    pub message: String,
}

impl Notice {
    pub(crate) fn normal(reason: &'static str, message: String) -> Self {
        Self {
            warning: false,
            reason,
            message,
        }
    }

    pub(crate) fn warning(reason: &'static str, message: String) -> Self {
        Self {
            warning: true,
            reason,
            message,
        }
    }
}

/// What became of an effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was made.
    Done,
    /// The plan was out of date; a watch is about to say so.
    Stale,
    /// The API server said no, for this reason.
    Refused(String),
    /// There was no clear answer. The write may or may not have been made.
    Failed,
}

impl Effect {
    pub(crate) fn new(target: &Identity, write: Write) -> Self {
        Self {
            target: target.clone(),
            write,
            check: Check::None,
            notices: Vec::new(),
            patience: SignedDuration::ZERO,
        }
    }

    /// The kind of its write.
    pub fn subject(&self) -> Subject {
        match self.write {
            Write::Publish(_) => Subject::Publish,
            Write::Withdraw => Subject::Withdraw,
            Write::Finalizers(_) => Subject::Finalizers,
            Write::Release(_) => Subject::Release,
            Write::Status(_) => Subject::Status,
            Write::Node { .. } => Subject::Node,
            Write::Webhooks { mutating: true, .. } => Subject::Mutating,
            Write::Webhooks {
                mutating: false, ..
            } => Subject::Validating,
            Write::Prerequisite(_) => Subject::Prerequisite,
            Write::Capacity(_) => Subject::Capacity,
            Write::Ledger(_) => Subject::Ledger,
            Write::Evict { .. } => Subject::Evict,
            Write::Report => Subject::Report,
            Write::Daemon(_) => Subject::Daemon,
            Write::Mirror(_) => Subject::Mirror,
            Write::Prove(_) => Subject::Prove,
            Write::Sidecar(_) => Subject::Sidecar,
            Write::Binding(_) => Subject::Binding,
            Write::Supply { .. } => Subject::Supply,
            Write::Ungate => Subject::Ungate,
            Write::Tell => Subject::Tell,
        }
    }
}
