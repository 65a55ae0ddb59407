//! The objects that rules select by, or that the leader writes for them.

use std::{collections::BTreeMap, fmt};

use berth_api::{
    Digest, Kind, lenient, names,
    recording::{TraceSpec, TraceStatus},
    selector::Labels,
};
use berth_mutate::text;
use jiff::Timestamp;
use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Identity, Name,
    envelope::{Envelope, decode},
};

/// An object whose content is in `data`.
#[derive(Deserialize)]
struct WithData<T> {
    #[serde(deserialize_with = "lenient::metadata")]
    metadata: ObjectMeta,
    data: Option<BTreeMap<String, T>>,
}

/// A Namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    /// Its labels.
    pub labels: Labels,
    /// Whether it is being deleted.
    pub leaving: bool,
}

impl From<&ObjectMeta> for Namespace {
    fn from(metadata: &ObjectMeta) -> Self {
        Self {
            labels: metadata.labels.clone().unwrap_or_default(),
            leaving: metadata.deletion_timestamp.is_some(),
        }
    }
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
    /// The type of such Secrets.
    pub const TYPE: &str = crate::source::PULL_SECRET_TYPE;
    /// The key of their credentials.
    pub const KEY: &str = ".dockerconfigjson";

    /// The decoder's error could quote the secret, so it is not passed on.
    pub(crate) fn read(json: &str, own_namespace: &str) -> Result<Self, String> {
        let secret: WithData<ByteString> = decode(json).map_err(|_| "data: it is malformed")?;
        let mut data = secret.data.unwrap_or_default();
        let credentials = data.remove(Self::KEY).unwrap_or_default();
        let id = Identity::from(&secret.metadata);
        let labels = secret.metadata.labels.unwrap_or_default();
        let owners = secret.metadata.owner_references.unwrap_or_default();
        let owners = owners.into_iter().map(|owner| owner.uid).collect();
        Ok(Self {
            digest: Digest::of([&credentials.0]),
            credentials: (id.namespace() == own_namespace).then_some(Credentials(credentials)),
            supplied_for: labels.contains_key(names::SUPPLIED_LABEL).then_some(owners),
            id,
        })
    }
}

/// For each revision of an owner that is being repaired, when the newest of its missed pods was created. Only pods up to
/// that age are evicted, so a replacement that is missed again starts no loop, even under a new leader.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// The ConfigMap that holds it.
    pub id: Identity,
    /// The entries.
    pub entries: BTreeMap<String, Timestamp>,
}

impl Ledger {
    pub(crate) fn read(json: &str) -> Result<Self, String> {
        let map: WithData<String> = decode(json)?;
        let entries = map.data.into_iter().flatten();
        Ok(Self {
            id: Identity::from(&map.metadata),
            entries: entries
                .filter_map(|(key, newest)| Some((key, newest.parse().ok()?)))
                .collect(),
        })
    }
}

/// A settings object of the Security Profiles Operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Spod {
    /// Which one.
    pub id: Identity,
    /// Its generation.
    pub generation: i64,
    /// Its spec.
    pub spec: Value,
    /// Its status.
    pub status: Value,
}

impl Spod {
    pub(crate) fn read(envelope: &Envelope<'_>) -> Result<Self, String> {
        Ok(Self {
            id: Identity::from(&envelope.metadata),
            generation: envelope.generation(),
            spec: envelope.spec()?,
            status: envelope.status(),
        })
    }
}

/// A `SecurityProfileNodeStatus` that Berth wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeStatus {
    /// Which one.
    pub id: Identity,
    /// The profile that owns it, and the node that it is about.
    pub about: (Name, Name),
    /// What it says.
    pub state: String,
}

impl NodeStatus {
    pub(crate) fn read(envelope: &Envelope<'_>) -> Result<Self, String> {
        let mut owners = envelope.metadata.owner_references.iter().flatten();
        let profile = owners.find_map(|owner| Some(Kind::named(&owner.kind)?.key(&owner.name)));
        let spec: Value = envelope.spec()?;
        Ok(Self {
            id: Identity::from(&envelope.metadata),
            about: (
                profile.unwrap_or_default().into(),
                text(&spec["nodeName"]).into(),
            ),
            state: text(&envelope.status::<Value>()["status"]).into(),
        })
    }
}

/// What one recorded container has done.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Which one.
    pub id: Identity,
    /// What its agent wrote.
    pub spec: TraceSpec,
    /// What the leader wrote when it found the trace's recording.
    pub status: Option<TraceStatus>,
}

impl Trace {
    pub(crate) fn read(envelope: &Envelope<'_>) -> Result<Self, String> {
        Ok(Self {
            id: Identity::from(&envelope.metadata),
            spec: envelope.spec()?,
            status: envelope.status(),
        })
    }

    /// The key of its recording.
    pub fn recording(&self) -> Name {
        format!("{}/{}", self.spec.namespace, self.spec.recording).into()
    }

    /// The key of its pod.
    pub fn pod(&self) -> Name {
        format!("{}/{}", self.spec.namespace, self.spec.pod).into()
    }
}
