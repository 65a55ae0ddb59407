//! How objects are told apart.

use std::{ops::Range, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

/// An object's name, after `namespace/` if it has one. For a profile it is the [`berth_api::Kind::key`].
pub type Name = Arc<str>;

/// Which object this is, and in which version it was seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Its name.
    pub key: Name,
    /// Tells the object from an earlier one of the same name.
    pub uid: String,
    /// The resource version.
    pub version: String,
    /// When the object was created.
    pub created: Timestamp,
}

impl Identity {
    /// An object that does not exist yet.
    pub fn absent(key: impl Into<Name>) -> Self {
        Self {
            key: key.into(),
            ..Self::default()
        }
    }

    /// The key of the object with this metadata.
    pub fn key_of(metadata: &ObjectMeta) -> Name {
        let name = metadata.name.as_deref().unwrap_or_default();
        match &metadata.namespace {
            Some(namespace) => format!("{namespace}/{name}").into(),
            None => name.into(),
        }
    }

    /// The namespace; empty if the object has none.
    pub fn namespace(&self) -> &str {
        split(&self.key).0
    }

    /// The key without the namespace.
    pub fn name(&self) -> &str {
        split(&self.key).1
    }
}

impl From<&ObjectMeta> for Identity {
    fn from(metadata: &ObjectMeta) -> Self {
        let created = metadata.creation_timestamp.as_ref();
        Self {
            key: Self::key_of(metadata),
            uid: metadata.uid.clone().unwrap_or_default(),
            version: metadata.resource_version.clone().unwrap_or_default(),
            created: created.map(|time| time.0).unwrap_or_default(),
        }
    }
}

/// The namespace and the name in a key.
pub(crate) fn split(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}

/// The keys of a namespace's objects, in an ordered map.
pub(crate) fn within(namespace: &str) -> Range<Name> {
    // `0` is the character after `/`.
    format!("{namespace}/").into()..format!("{namespace}0").into()
}
