//! When the content of a published file last changed. A container keeps the seccomp filter that it started with.

use berth_api::names;
use jiff::Timestamp;

use crate::envelope::{Envelope, annotation};

const NEVER: &str = "never";

/// When the content of a `ResolvedProfile` last changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It still has the content that it was created with.
    Never,
    /// In this second.
    At(Timestamp),
}

impl Change {
    /// A change that is being made now. Kubernetes gives the times of pods in whole seconds too.
    pub fn at(now: Timestamp) -> Self {
        Self::At(Timestamp::from_second(now.as_second()).unwrap_or(now))
    }

    /// `None` if the object was edited by something that left no note, such as an earlier release.
    pub(super) fn read(envelope: &Envelope<'_>) -> Option<Self> {
        match annotation(&envelope.metadata, names::CHANGED_ANNOTATION) {
            Some(NEVER) => Some(Self::Never),
            Some(time) => time.parse().ok().map(Self::At),
            None if envelope.generation() <= 1 => Some(Self::Never),
            None => None,
        }
    }

    /// The value of the annotation.
    pub fn to_annotation(self) -> String {
        match self {
            Self::Never => NEVER.into(),
            Self::At(time) => time.to_string(),
        }
    }
}
