//! An effect whose turn has come.

use berth_api::{Digest, ResolvedProfileSpec};
use berth_index::{Identity, Index, Key, Source, rules::Trace};
use serde_json::json;

use crate::{
    effect::{Canary, Effect, Event, Write},
    precondition::Precondition,
    request::Request,
};

/// What the shell is to do. It confirms the precondition, takes the action, posts the Events, and gives the job back to
/// the queue.
#[derive(Clone, Debug)]
pub struct Job {
    /// The key that wants it.
    pub key: Key,
    /// The kind of its target.
    pub source: Source,
    /// The object that it is about.
    pub target: Identity,
    /// What must be confirmed first.
    pub precondition: Precondition,
    /// What to do.
    pub action: Action,
    /// What to post on the target afterwards.
    pub events: Vec<Event>,
}

/// See [`Write`].
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "they mirror Write")]
pub enum Action {
    Request(Request),
    Evict,
    Prove(Box<Canary>),
    Pull(String),
    Finish(Box<Trace>),
    Tell,
}

impl Job {
    pub(crate) fn new(key: Key, effect: Effect, index: &Index) -> Option<Self> {
        let (source, target) = (effect.source, effect.target);
        let action = match effect.write {
            Write::Publish { profile, digest } => {
                Action::Request(publication(index, &target, &profile, digest)?)
            }
            Write::Evict { .. } => Action::Evict,
            Write::Prove(canary) => Action::Prove(canary),
            Write::Pull(base) => Action::Pull(base),
            Write::Finish(trace) => Action::Finish(trace),
            Write::Tell => Action::Tell,
            write => Action::Request(Request::of(source, &target, &write)?),
        };
        Some(Self {
            key,
            source,
            target,
            precondition: effect.precondition,
            action,
            events: effect.events,
        })
    }
}

fn publication(index: &Index, target: &Identity, profile: &str, digest: Digest) -> Option<Request> {
    let entry = index.catalog().get(profile)?;
    let spec = ResolvedProfileSpec {
        module: entry.file.module().word().into(),
        path: entry.file.to_string(),
        digest,
        content: index.catalog().render(entry).ok()?,
    };
    Some(Request::put(
        Source::Published,
        target,
        json!({"spec": spec}),
    ))
}
