//! Berth's own webhook configurations, as they are stored.

use berth_api::selector::Selector;
use berth_mutate::reach::Reach;
use serde::Deserialize;
use serde_json::Value;

use crate::{Identity, envelope::decode};

/// One of Berth's webhook configurations.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhooks {
    /// Which one.
    pub id: Identity,
    /// Its entries.
    pub entries: Vec<Value>,
    /// What each of them selects.
    pub selections: Vec<Selected>,
}

/// The requests that a webhook is called for, as far as its selectors say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selected {
    /// By their namespace.
    pub namespaces: Reach,
    /// By their object.
    pub objects: Reach,
}

impl Selected {
    fn by(entry: &Value) -> Self {
        let reach =
            |field: &str| Reach::from(&Selector::deserialize(&entry[field]).unwrap_or_default());
        Self {
            namespaces: reach("namespaceSelector"),
            objects: reach("objectSelector"),
        }
    }

    /// Whether it holds every request of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        self.namespaces.includes(&other.namespaces) && self.objects.includes(&other.objects)
    }

    /// What holds the requests of both and no other, if one pair of selectors can.
    pub fn joined(&self, other: &Self) -> Option<Self> {
        let mut joined = self.clone();
        if self.objects == other.objects {
            joined.namespaces = self.namespaces.joined(&other.namespaces)?;
        } else if self.namespaces == other.namespaces {
            joined.objects = self.objects.joined(&other.objects)?;
        } else {
            return None;
        }
        Some(joined)
    }
}

impl Webhooks {
    pub(crate) fn read(id: Identity, json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Stored {
            webhooks: Option<Vec<Value>>,
        }
        let entries = decode::<Stored>(json)?.webhooks.unwrap_or_default();
        Ok(Self {
            id,
            selections: entries.iter().map(Selected::by).collect(),
            entries,
        })
    }
}
