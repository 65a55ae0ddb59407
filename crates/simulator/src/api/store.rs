//! The objects, and the log of their changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use berth_index::Source;
use berth_mutate::text;
use jiff::Timestamp;
use serde_json::Value;

/// One version of an object.
#[derive(Debug)]
pub struct Stored {
    /// Its name, after `namespace/` if it has one.
    pub key: String,
    /// The object.
    pub value: Value,
    /// The same, as a watch sends it.
    pub json: String,
}

impl Stored {
    /// Its UID.
    pub fn uid(&self) -> &str {
        text(&self.value["metadata"]["uid"])
    }

    /// The revision that wrote it.
    pub fn revision(&self) -> u64 {
        text(&self.value["metadata"]["resourceVersion"])
            .parse()
            .unwrap_or_default()
    }

    /// Its `deletionTimestamp`.
    pub fn deleted(&self) -> Option<Timestamp> {
        text(&self.value["metadata"]["deletionTimestamp"])
            .parse()
            .ok()
    }
}

/// An entry of a resource's log.
#[derive(Clone, Debug)]
pub struct Change {
    /// The revision that it made.
    pub revision: u64,
    /// The object after it, or as it last was.
    pub object: Rc<Stored>,
    /// Whether the object is gone.
    pub is_removal: bool,
}

type Objects = BTreeMap<String, Rc<Stored>>;

/// A backup of etcd.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    revision: u64,
    /// By the name of their resource, such as `pods`.
    objects: BTreeMap<String, Objects>,
}

/// An API server in memory.
#[derive(Debug, Default)]
pub struct Api {
    /// The clock.
    pub now: Timestamp,
    etcd: Snapshot,
    logs: BTreeMap<String, Vec<Change>>,
    unserved: BTreeSet<String>,
    uids_given: u64,
}

impl Api {
    /// The revision of the last write.
    pub fn revision(&self) -> u64 {
        self.etcd.revision
    }

    /// The object with this key.
    pub fn get(&self, source: Source, key: &str) -> Option<Rc<Stored>> {
        self.find(&source.plural(), key)
    }

    /// Every object of the source's resource, whatever the source selects.
    pub fn list(&self, source: Source) -> Vec<Rc<Stored>> {
        let objects = self.etcd.objects.get(&source.plural());
        objects
            .into_iter()
            .flat_map(Objects::values)
            .cloned()
            .collect()
    }

    /// The changes to a resource after `revision`, as far back as the last restore.
    pub fn changes(&self, resource: &str, revision: u64) -> &[Change] {
        let log = self.logs.get(resource).map_or(&[][..], Vec::as_slice);
        &log[log.partition_point(|change| change.revision <= revision)..]
    }

    /// Whether the resource's CRD exists.
    pub fn serves(&self, resource: &str) -> bool {
        !self.unserved.contains(resource)
    }

    /// Deletes a CRD, and with it its objects.
    pub fn remove_crd(&mut self, source: Source) {
        for object in self.list(source) {
            self.commit(&source.plural(), &object.key, object.value.clone(), true);
        }
        self.unserved.insert(source.plural());
    }

    /// Brings back every CRD.
    pub fn restore_crds(&mut self) {
        self.unserved.clear();
    }

    /// Takes a backup.
    pub fn snapshot(&self) -> Snapshot {
        self.etcd.clone()
    }

    /// Goes back to a backup. The revision goes back too, so resource versions are given out a second time.
    pub fn restore(&mut self, snapshot: Snapshot) {
        self.etcd = snapshot;
        self.logs.clear();
        self.unserved.clear();
    }

    pub(super) fn find(&self, resource: &str, key: &str) -> Option<Rc<Stored>> {
        self.etcd.objects.get(resource)?.get(key).cloned()
    }

    pub(super) fn new_uid(&mut self) -> String {
        self.uids_given += 1;
        format!("uid-{}", self.uids_given)
    }

    pub(super) fn commit(
        &mut self,
        resource: &str,
        key: &str,
        mut value: Value,
        is_removal: bool,
    ) -> Rc<Stored> {
        self.etcd.revision += 1;
        value["metadata"]["resourceVersion"] = self.etcd.revision.to_string().into();
        let object = Rc::new(Stored {
            key: key.into(),
            json: value.to_string(),
            value,
        });
        let objects = self.etcd.objects.entry(resource.into()).or_default();
        if is_removal {
            objects.remove(key);
        } else {
            objects.insert(key.into(), object.clone());
        }
        self.logs.entry(resource.into()).or_default().push(Change {
            revision: self.etcd.revision,
            object: object.clone(),
            is_removal,
        });
        object
    }
}
