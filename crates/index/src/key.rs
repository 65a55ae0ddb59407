//! The units of the leader's work.

use berth_api::{Digest, recording::Method};

use crate::Name;

/// One question that a reconciler answers. Each leads to at most one write at a time.
///
/// A few keys are summaries: they write nothing, and stand for many others that depend on the same facts. An event makes
/// the summary dirty, and the others are looked at only if its answer has changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// Does this profile's `ResolvedProfile` hold its current version?
    Publish(Name),
    /// Should this profile have the finalizer?
    Finalizer(Name),
    /// Is this profile's status right?
    ProfileStatus(Name),
    /// Can this `ResolvedProfile` go?
    Withdraw(Name),
    /// Does the history with the name of this `ResolvedProfile` have its version?
    History(Name),
    /// Is this copy of a base in a registry wanted, and fresh?
    RemoteBase(Name),
    /// Are this node's taints, annotations and labels right?
    Node(Name),
    /// Does this node offer the enclave memory that it has?
    Capacity(Name),
    /// Does the register list just the taints that are Berth's?
    TaintRegister,
    /// A summary of the nodes that lag or fail, for every profile's status and for those nodes.
    Stragglers,
    /// A summary of the room under each `maxClosed`, and of where the controller can run, for the nodes that depend on it.
    Closures,
    /// Can this pod's gate be lifted, or what does the pod wait for?
    Gate(Name),
    /// A summary of what a group of like pods waits for.
    Waiting(Digest),
    /// Has this pod been told what it missed?
    Miss(Name),
    /// Is this missed pod to be evicted now?
    Eviction(Name),
    /// Does the ledger hold the repairs that are under way?
    Ledger,
    /// A summary of the missed pods that have no node yet, for every node's capacity.
    Unplaced,
    /// Is there a webhook for each sidecar?
    SidecarWebhooks,
    /// Do the webhooks still act?
    Probe,
    /// Is this sidecar's status right, and which pods are next in its update?
    Sidecar(Name),
    /// Is it the turn of this sidecar's pod to be updated?
    SidecarUpdate(Name, Name),
    /// Has this sidecar been proved?
    SidecarCanary(Name),
    /// Is this binding's status right?
    Binding(Name),
    /// Has this binding been proved?
    BindingCanary(Name),
    /// Do the webhooks cover every policy?
    PolicyWebhooks,
    /// Is this policy's status right?
    Policy(Name),
    /// Have the policies been proved?
    PolicyCanary,
    /// Is this prerequisite's status right?
    Prerequisite(Name),
    /// Is this pull secret supplied, if a sidecar wants it?
    PullSecret(Name),
    /// Is the status of this `spod` right?
    Spod(Name),
    /// Is the `SecurityProfileNodeStatus` of this profile and this node right?
    NodeStatus(Name, Name),
    /// Does the profile that this method records under exist just while it is needed?
    Recorder(Method),
    /// Is this recording's status right?
    Recording(Name),
    /// What becomes of this trace?
    Trace(Name),
}

impl Key {
    /// Whether it stands for other keys.
    pub fn is_summary(&self) -> bool {
        matches!(
            self,
            Self::Stragglers | Self::Closures | Self::Waiting(_) | Self::Unplaced
        )
    }
}
