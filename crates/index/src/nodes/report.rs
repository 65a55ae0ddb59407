//! A `NodeReport`, cut down to what decisions depend on.

use std::{collections::BTreeMap, sync::Arc};

use berth_api::{
    Digest, InstalledSet, Module, NodeError, NodeReportSpec, NriReport, audit::NodeAudit,
    prerequisite::PathType,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    clip,
    envelope::{Envelope, decode},
    profiles::{Publications, Published},
};

/// A `NodeReport`.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// What is at the paths that the agent watches.
    pub host_paths: BTreeMap<String, PathType>,
    /// The node's enclave memory.
    pub epc_bytes: Option<u64>,
    /// Whom the runtime asks before it creates a container.
    pub nri: Option<NriReport>,
    /// What it says of audited versions. The index moves this to its [`crate::Audits`].
    pub(crate) audits: Vec<NodeAudit>,
    /// The Node that it describes.
    pub(super) node_uid: String,
    /// The boot that it describes.
    pub(super) boot_id: String,
    pub(super) inventory: Arc<Inventory>,
}

/// What a report says about profiles. Most nodes say the same.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Inventory {
    pub installed: Installed,
    /// The modules that the agent can load profiles for.
    pub modules: Vec<Module>,
    pub loading: bool,
    pub errors: Vec<NodeError>,
    /// The versions that the node's tools refuse.
    pub rejected: Vec<Digest>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Installed {
    Sets(BTreeMap<Module, InstalledSet>),
    /// Every digest, sorted, from an agent of the first release. A digest covers the profile's UID, so the names need
    /// not be kept.
    List(Vec<Digest>),
}

/// The list of profiles is skipped unless nothing else says what is installed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    node_uid: String,
    boot_id: String,
    capabilities: Vec<String>,
    installed: BTreeMap<String, InstalledSet>,
    #[serde(borrow)]
    profiles: Option<&'a RawValue>,
    loading: bool,
    rejected: Vec<Digest>,
    host_paths: BTreeMap<String, PathType>,
    epc_bytes: Option<u64>,
    nri: Option<NriReport>,
    audits: Vec<NodeAudit>,
    errors: Vec<NodeError>,
}

impl Report {
    pub(crate) fn read(envelope: &Envelope<'_>) -> Result<Self, String> {
        let spec: Spec<'_> = envelope.spec()?;
        let installed = match spec.profiles {
            Some(list) if spec.installed.is_empty() => read_list(list)?,
            _ => read_sets(spec.installed),
        };
        let modules = spec.capabilities.iter();
        let errors = spec.errors.iter().take(NodeReportSpec::MAX_ERRORS);
        let inventory = Inventory {
            installed,
            modules: modules.filter_map(|word| Module::of_word(word)).collect(),
            loading: spec.loading,
            errors: errors.map(shorten).collect(),
            rejected: spec.rejected,
        };
        Ok(Self {
            host_paths: spec.host_paths,
            epc_bytes: spec.epc_bytes,
            nri: spec.nri,
            audits: spec.audits,
            node_uid: spec.node_uid,
            boot_id: spec.boot_id,
            inventory: Arc::new(inventory),
        })
    }

    /// What has failed on the node.
    pub fn errors(&self) -> &[NodeError] {
        &self.inventory.errors
    }
}

fn read_list(list: &RawValue) -> Result<Installed, String> {
    let by_name: BTreeMap<String, Digest> = decode(list.get())?;
    let mut digests: Vec<Digest> = by_name.into_values().collect();
    digests.sort_unstable();
    Ok(Installed::List(digests))
}

fn read_sets(by_word: BTreeMap<String, InstalledSet>) -> Installed {
    let mut sets = BTreeMap::new();
    for (word, mut set) in by_word {
        if let Some(module) = Module::of_word(&word) {
            set.except.sort_unstable();
            sets.insert(module, set);
        }
    }
    Installed::Sets(sets)
}

fn shorten(error: &NodeError) -> NodeError {
    NodeError {
        profile: error.profile.as_ref().map(|name| clip(name, 253).into()),
        reason: clip(&error.reason, 128).into(),
        message: clip(&error.message, 2048).into(),
    }
}

impl Inventory {
    /// A namespace's file does not count: nobody can tell whether its earlier version is within today's ceiling.
    pub fn keeps_earlier(&self, version: &Published) -> bool {
        let says_so = |error: &NodeError| {
            error.reason == NodeError::EARLIER_KEPT
                && error.profile.as_deref() == Some(&*version.id.key)
        };
        self.rejected.contains(&version.digest)
            && version.file.namespace().is_none()
            && self.errors.iter().any(says_so)
    }

    pub fn lists(&self, published: &Publications, version: &Published) -> bool {
        match &self.installed {
            Installed::List(digests) => digests.binary_search(&version.digest).is_ok(),
            Installed::Sets(sets) => {
                let set = sets.get(&version.file.module());
                set.is_some_and(|set| published.is_in(version, set))
            }
        }
    }
}
