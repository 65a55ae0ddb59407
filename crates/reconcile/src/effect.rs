//! What a reconciler answers.

use berth_api::{
    Digest, Module,
    node::{Hold, register::Entries},
    prerequisite::Records,
    recording::TraceStatus,
};
use berth_index::{Identity, Key, Name, Source, rules::Trace};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{NodeSelector, Taint};
use serde_json::Value;

use crate::precondition::Precondition;

/// How long a watch gets to show a write, before the write is made again.
const ECHO: SignedDuration = SignedDuration::from_secs(10);

/// A reconciler's answer for one key.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    /// The write that is wanted, if any.
    pub effect: Option<Effect>,
    /// When to ask again even if nothing changes, because a clock runs out.
    pub wake: Option<Timestamp>,
    /// For a summary key, a digest of all that the keys which it stands for depend on.
    pub summary: Option<Digest>,
    /// Other keys that this answer has given something to do. Those of a summary are looked at only if it has changed.
    pub followers: Vec<Key>,
    /// How many objects had to be gone through. The queue asks a dear question less often.
    pub objects_visited: usize,
}

impl Decision {
    pub(crate) fn waking(mut self, time: Option<Timestamp>) -> Self {
        self.wake = earliest(self.wake, time);
        self
    }
}

/// The earlier of two times, either of which may be missing.
pub(crate) fn earliest(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    one.into_iter().chain(other).min()
}

impl From<Option<Effect>> for Decision {
    fn from(effect: Option<Effect>) -> Self {
        Self {
            effect,
            ..Self::default()
        }
    }
}

/// One change to one object.
#[derive(Clone, Debug)]
pub struct Effect {
    /// The object's kind.
    pub source: Source,
    /// The object, in the version that the plan saw.
    pub target: Identity,
    /// The change.
    pub write: Write,
    /// What must be confirmed first.
    pub precondition: Precondition,
    /// What to post on the target once the change is made.
    pub events: Vec<Event>,
    /// How long the effect must have been wanted. This keeps short-lived states from causing writes.
    pub debounce: SignedDuration,
    /// How long after it was made it is made again, if it is still wanted on the same basis.
    pub repeat_after: Option<SignedDuration>,
}

/// A change. Unless it says otherwise, it fails if the object is no longer in the version that the plan saw.
#[derive(Clone, Debug)]
pub enum Write {
    /// Create the object or, if the target has a version, replace it.
    Put(Value),
    /// The same for a `ResolvedProfile`. Its text is rendered only when the write starts.
    Publish {
        /// The profile.
        profile: Name,
        /// Its version.
        digest: Digest,
    },
    /// Annotate a `ResolvedProfile`, so that the index keeps its text.
    StartAudit,
    /// Add the published version to a `ProfileHistory`. The spec is decoded only when the write starts.
    AddVersion,
    /// Delete the object.
    Delete,
    /// Delete it as a dry run, which shows that it is still there.
    ConfirmPresent,
    /// Set its finalizers.
    Finalizers(Vec<String>),
    /// Set its status.
    Status(Value),
    /// Set a node's taints, and Berth's annotations and labels.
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
    /// Set the controller's part of the register of taints.
    TaintRegister {
        /// All entries.
        entries: Entries,
        /// Whether the API server is to refuse every other taint.
        is_enforced: bool,
        /// Whether one entry is new, and is that of the prerequisite which has the label.
        adds_for_rule: bool,
    },
    /// Set or remove that label, in any version.
    Registering(bool),
    /// Set or remove a node's capacity of enclave memory, in any version.
    Capacity(Option<u64>),
    /// Set the entries of a webhook configuration. They still lack their CA bundle.
    Webhooks(Vec<Value>),
    /// Remove Berth's gate from a pod, in any version.
    Ungate {
        /// The required node affinity to give it in the same write, if its own has to be narrowed.
        affinity: Option<NodeSelector>,
    },
    /// Give a pod's sidecars other images, in any version.
    SwapImages {
        /// The version of the rule that they are from.
        version: Digest,
        /// The JSON patch. The containers of a pod keep their places, so it may name them by those.
        patch: Value,
    },
    /// Evict a pod, in any version, if its Job can bear that and its replacement would be whole.
    Evict {
        /// Whether it has a node, and so may be doing work.
        placed: bool,
    },
    /// Create a canary pod as a dry run, and see that it comes back changed. This stores nothing.
    Prove(Box<Canary>),
    /// Bring the copy of this base in a registry up to date.
    Pull(String),
    /// Give a trace this status if a fresh read of its pod bears it out, or else drop it.
    Adopt(Box<Trace>, TraceStatus),
    /// Put a trace into its profile, and delete it.
    Finish(Box<Trace>),
    /// Only post the Events.
    Tell,
}

/// A pod to create as a dry run.
#[derive(Clone, Debug)]
pub struct Canary {
    /// Tells what it proves from what earlier ones did.
    pub basis: Digest,
    /// The pod.
    pub pod: Value,
    /// What the webhook must write into it. With `None`, anything will do.
    pub proof: Option<String>,
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Whether someone may need to act.
    pub warning: bool,
    /// The cause, as one word for programs.
    pub reason: &'static str,
    /// The cause and the fix, for people.
    pub message: String,
}

impl Event {
    /// An Event that asks for nothing.
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            warning: false,
            reason,
            message: message.into(),
        }
    }

    /// An Event on which someone may need to act.
    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            warning: true,
            ..Self::normal(reason, message)
        }
    }
}

impl Effect {
    pub(crate) fn new(source: Source, target: &Identity, write: Write) -> Self {
        Self {
            source,
            target: target.clone(),
            write,
            precondition: Precondition::None,
            events: Vec::new(),
            debounce: SignedDuration::ZERO,
            repeat_after: Some(ECHO),
        }
    }

    pub(crate) fn status(
        source: Source,
        target: &Identity,
        status: &impl serde::Serialize,
    ) -> Self {
        Self::new(source, target, Write::Status(serde_json::json!(status)))
    }

    /// What would have to change for the effect to be worth repeating at once.
    pub(crate) fn basis(&self) -> Digest {
        let mut parts = vec![self.target.uid.clone(), self.target.version.clone()];
        match &self.write {
            Write::Prove(canary) => return canary.basis,
            Write::Tell => parts.extend(self.events.iter().map(|event| event.reason.into())),
            Write::Ungate { affinity } => {
                parts.push(format!("{:?} {affinity:?}", self.precondition));
            }
            Write::Publish { digest, .. }
            | Write::SwapImages {
                version: digest, ..
            } => parts.push(digest.to_string()),
            Write::Put(object) => parts.push(object.to_string()),
            Write::Webhooks(entries) => parts.extend(entries.iter().map(Value::to_string)),
            _ => {}
        }
        Digest::of(parts)
    }
}
