//! A snapshot of the objects in a file.

use std::{collections::BTreeSet, path::Path};

use berth_index::Event;
use berth_mutate::text;
use jiff::Timestamp;
use kube::ResourceExt;

use super::contents::{CRD, DEPLOYMENT, Snapshot};
use crate::{documents, objects};

/// A file that holds one object of a kind is taken to hold them all. Of any other kind it says nothing.
pub(super) fn read(file: &Path) -> anyhow::Result<Snapshot> {
    let mut snapshot = Snapshot::new();
    snapshot.is_from_file = true;
    snapshot.lease_read_at = saved_at(file);
    let mut all = documents::objects(file)?;
    anyhow::ensure!(
        all.iter().any(|object| object["kind"] == "Node"),
        "{} holds no Node; save the nodes in it too",
        documents::label(file)
    );
    all.sort_by_key(|object| object["kind"] != DEPLOYMENT);
    let mut kinds = BTreeSet::new();
    for mut object in all {
        let kind = text(&object["kind"]).to_owned();
        objects::drop_managed_fields(&mut object);
        snapshot.add(&kind, object);
        kinds.insert(kind);
    }
    for kind in &kinds {
        snapshot.end_list(kind, Event::Listed);
    }
    snapshot.has_denials = kinds.contains("Event");
    snapshot.settle();
    if snapshot.has_all(CRD) {
        let mut needed: Vec<String> = snapshot
            .needed_crds()
            .iter()
            .map(ResourceExt::name_any)
            .collect();
        needed.retain(|name| snapshot.get(CRD, name).is_none());
        snapshot.missing_crds = needed;
    }
    Ok(snapshot)
}

/// When a file was written. Standard input is taken to be fresh.
fn saved_at(file: &Path) -> Timestamp {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified
        .ok()
        .and_then(|time| Timestamp::try_from(time).ok())
        .unwrap_or_else(Timestamp::now)
}
