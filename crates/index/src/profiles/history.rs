//! What the leader knows of a profile's history, which is the object's metadata alone.

use berth_api::{history::Summary, names};

use super::profile::{KeptSpec, Profile};
use crate::{
    Identity,
    envelope::{Envelope, annotation},
};

/// A `ProfileHistory`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// Which one. It has the name of its profile's `ResolvedProfile`.
    pub id: Identity,
    /// The UID of its profile.
    pub owner: Option<String>,
    /// `None` if the annotation is gone or spoilt.
    pub summary: Option<Summary>,
}

impl History {
    pub(crate) fn read(envelope: &Envelope<'_>) -> Self {
        let metadata = &envelope.metadata;
        let mut owners = metadata.owner_references.iter().flatten();
        let text = annotation(metadata, names::VERSIONS_ANNOTATION).unwrap_or_default();
        let summary = serde_json::from_str::<Summary>(text).ok();
        Self {
            id: Identity::from(metadata),
            owner: owners.next().map(|owner| owner.uid.clone()),
            summary: summary.filter(|one| one.bytes.len() <= Summary::MAX_VERSIONS),
        }
    }
}

impl Profile {
    /// The spec as it is stored, unless it is refused or there is no room for it.
    pub fn spec_json(&self) -> Option<&str> {
        match &self.spec {
            KeptSpec::Json(json) => Some(json),
            KeptSpec::Refused(_) | KeptSpec::Dropped => None,
        }
    }
}
