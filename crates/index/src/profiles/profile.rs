//! A profile of any kind, as it is stored.

use std::sync::Arc;

use berth_api::{Condition, Digest, Kind, ProfileFile, ProfileStatus, names, seccomp::Mode};
use berth_profile::{MAX_FILE_BYTES, Spec};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::{
    Identity, Name, clip,
    envelope::{Envelope, annotation, decode},
};

/// What the name of a base in a registry starts with.
pub(super) const REMOTE: &str = "oci://";

/// How the message of a `Ready` condition ends if it leaves out the open nodes on which no agent has ever reported.
pub const WITH_AN_AGENT: &str = "that runs an agent.";

/// One edit of one profile, which a decision rests on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileEdit {
    /// The profile.
    pub name: Name,
    /// Its [`Profile::edit`]; `None` if no such profile exists.
    pub edit: Option<Digest>,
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
    /// Changes with every edit of the spec and never returns to an earlier value, even when the spec does.
    pub edit: Digest,
    /// Whether it is meant to be installed.
    pub enabled: bool,
    /// Whether it asks for the mode Audit.
    pub is_audited: bool,
    /// The base in a registry that it names.
    pub remote_base: Option<String>,
    /// Whether Berth made it, as a copy of such a base.
    pub is_pulled: bool,
    /// Where it was recorded, if it is a result that has not been shared.
    pub recorded: Option<Box<Recorded>>,
    /// The status; empty if it cannot be read.
    pub status: ProfileStatus,
    pub(super) spec_bytes: usize,
    pub(super) spec: KeptSpec,
}

/// What a recording has noted on its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded {
    /// The recording's namespace.
    pub namespace: Name,
    /// The recording's key.
    pub recording: Name,
    /// Why the result has its name.
    pub named_because: String,
    /// The profile that it was put beside, and how it differs from that.
    pub beside: Option<(String, String)>,
}

impl Recorded {
    fn read(metadata: &ObjectMeta) -> Option<Self> {
        let namespace = clip(annotation(metadata, names::RECORDED_IN_ANNOTATION)?, 63);
        let labels = metadata.labels.as_ref();
        let recording = labels.and_then(|labels| labels.get(names::RECORDING_ID_LABEL));
        let because = annotation(metadata, names::NAMED_BECAUSE_ANNOTATION);
        let beside = annotation(metadata, names::BESIDE_ANNOTATION);
        let beside = beside.zip(annotation(metadata, names::DIFFERENCE_ANNOTATION));
        Some(Self {
            beside: beside.map(|(name, how)| (clip(name, 253).into(), clip(how, 1536).into())),
            namespace: namespace.into(),
            recording: format!("{namespace}/{}", recording.map_or("", String::as_str)).into(),
            named_because: clip(because.unwrap_or_default(), 512).into(),
        })
    }
}

/// A decoded spec is several times the size of its JSON, so it is decoded whenever it is needed.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum KeptSpec {
    Json(Arc<str>),
    /// Only an edit can mend it, so only the fault is kept.
    Refused(String),
    /// It is past the limit on all specs together.
    Dropped,
}

/// A spec may be twice as large as the largest file of its kind.
fn spec_limit(kind: Kind) -> usize {
    match kind {
        Kind::RawSelinux => 4 * MAX_FILE_BYTES,
        _ => 2 * MAX_FILE_BYTES,
    }
}

fn read_spec(kind: Kind, json: &str) -> Result<Value, String> {
    let limit = spec_limit(kind);
    if json.len() > limit {
        return Err(format!(
            "it has {} KiB, and the limit is {} KiB; remove rules",
            json.len().div_ceil(1024),
            limit / 1024
        ));
    }
    decode(json).map_err(|error| format!("{error}; correct it"))
}

fn check_spec(kind: Kind, spec: &Value) -> Result<Spec, String> {
    Spec::read(kind, spec).map_err(|error| format!("{}; correct it", clip(&error.to_string(), 300)))
}

impl Profile {
    /// Reads an object's JSON. One whose spec is malformed is kept, so that it can be reported.
    pub fn read(kind: Kind, json: &str) -> Result<Self, String> {
        let envelope = Envelope::read(json)?;
        let metadata = &envelope.metadata;
        let mut id = Identity::from(metadata);
        id.key = kind.key(&id.key).into();
        let deleted = metadata.deletion_timestamp.as_ref().map(|time| time.0);

        let value = read_spec(kind, envelope.spec_text());
        let text = match &value {
            Ok(value) => value.to_string(),
            Err(_) => envelope.spec_text().into(),
        };
        let spec = value.and_then(|value| check_spec(kind, &value));

        // Deletion raises the generation, but is no reason for every node to install the profile again.
        let edits = envelope
            .generation()
            .saturating_sub(deleted.is_some().into());
        // The spec goes in too: after etcd is restored from a snapshot, the same generation can hold other content.
        let mut edit = Digest::of([&id.uid, &edits.to_string(), &text]);
        // Sharing a result changes who may use it, so it counts as an edit.
        let recorded = Recorded::read(metadata).map(Box::new);
        if let Some(recorded) = &recorded {
            edit = Digest::of([&edit.to_string(), &*recorded.namespace]);
        }
        let remote_base = match &spec {
            Ok(Spec::Seccomp(spec)) => spec.base_profile_name.clone(),
            _ => None,
        };
        let asks_for_audit =
            matches!(&spec, Ok(Spec::Seccomp(spec)) if spec.mode == Some(Mode::Audit));
        Ok(Self {
            id,
            generation: envelope.generation(),
            deleted,
            finalizers: metadata.finalizers.clone().unwrap_or_default(),
            edit,
            enabled: spec.as_ref().map_or(true, Spec::is_enabled),
            remote_base: remote_base.filter(|base| base.starts_with(REMOTE)),
            is_audited: asks_for_audit,
            is_pulled: annotation(metadata, names::SOURCE_ANNOTATION).is_some(),
            recorded,
            status: envelope.status(),
            spec_bytes: if spec.is_ok() { text.len() } else { 0 },
            spec: match spec {
                Ok(_) => KeptSpec::Json(text.into()),
                Err(fault) => KeptSpec::Refused(fault),
            },
        })
    }

    /// Its kind.
    pub fn kind(&self) -> Kind {
        Kind::split(&self.id.key).0
    }

    /// The spec, or what is wrong with it and the fix.
    pub fn spec(&self) -> Result<Spec, String> {
        match &self.spec {
            KeptSpec::Json(json) => check_spec(self.kind(), &decode(json)?),
            KeptSpec::Refused(fault) => Err(fault.clone()),
            KeptSpec::Dropped => {
                Err("it is past the limit on all profiles together; delete some".into())
            }
        }
    }

    /// Whether the status says that the profile is Ready, and leaves no open node out.
    pub fn covers_every_open_node(&self) -> bool {
        let ready = self.status.condition(Condition::READY);
        self.status.holds(Condition::READY)
            && ready.is_some_and(|ready| !ready.message.ends_with(WITH_AN_AGENT))
    }

    /// Whether the profile carries Berth's finalizer.
    pub fn is_protected(&self) -> bool {
        self.finalizers.iter().any(|name| name == names::FINALIZER)
    }
}

/// The file of the profile with this key. The API server admits no name that has none.
pub(crate) fn file_of(key: &str) -> Option<ProfileFile> {
    let (kind, name) = Kind::split(key);
    ProfileFile::of(kind.module(), name)
}

/// The name of the profile that holds a copy of a base in a registry.
pub fn copy_name(base: &str) -> String {
    format!("oci-{}", Digest::of([base]))
}

/// Whether a name has that form.
pub fn is_copy(name: &str) -> bool {
    name.strip_prefix("oci-")
        .is_some_and(|hash| hash.len() == 16 && hash.parse::<Digest>().is_ok())
}
