//! Which DRA drivers have published devices for which nodes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    Identity, Name,
    collections::{MultiMap, store},
    envelope::Envelope,
};

/// A `ResourceSlice` that has devices, and names one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// That node.
    pub node: Name,
    /// The driver that published it.
    pub driver: String,
    /// When it did.
    pub created: Timestamp,
}

impl Slice {
    /// Gives `None` for a slice of any other kind.
    pub(crate) fn read(envelope: &Envelope<'_>) -> Result<Option<Self>, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            driver: String,
            node_name: Option<String>,
            devices: Option<Vec<IgnoredAny>>,
        }
        let spec: Spec = envelope.spec()?;
        if spec.devices.is_none_or(|devices| devices.is_empty()) {
            return Ok(None);
        }
        Ok(spec.node_name.map(|node| Self {
            node: node.into(),
            driver: spec.driver,
            created: Identity::from(&envelope.metadata).created,
        }))
    }
}

/// All such slices.
#[derive(Debug, Default)]
pub struct Slices {
    by_name: BTreeMap<Name, Slice>,
    by_node: MultiMap<Name, Name>,
}

impl Slices {
    /// Those of one node.
    pub fn of<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Slice> + use<'a> {
        let names = self.by_node.get(node);
        names.filter_map(|name| self.by_name.get(name))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.by_name.keys()
    }

    /// Stores or removes a slice, and gives the nodes for which that changes something.
    pub(crate) fn put(&mut self, name: &Name, slice: Option<Slice>) -> Vec<Name> {
        let old = store(&mut self.by_name, name, slice);
        let new = self.by_name.get(name);
        let mut nodes = Vec::new();
        if old.as_ref() == new {
            return nodes;
        }
        for (slice, present) in [(old.as_ref(), false), (new, true)] {
            if let Some(slice) = slice {
                self.by_node.set(&slice.node, name, present);
                nodes.push(slice.node.clone());
            }
        }
        nodes
    }
}
