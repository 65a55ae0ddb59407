//! Reading a view from a file.

use std::path::Path;

use anyhow::ensure;
use berth_api::Kind;
use berth_index::Source;
use serde_json::Value;

use super::view::{View, Wanted};
use crate::{documents, objects};

/// A file that holds one object of a kind is taken to hold them all. `kubectl get` leaves no trace of a kind that has
/// no objects, so a kind of rule that is absent is taken to have none.
pub fn read(path: &Path, wanted: Wanted) -> anyhow::Result<View> {
    let mut all = documents::objects(path)?;
    if let Some(namespace) = &wanted.namespace {
        all.retain(|object| {
            let own = object["metadata"]["namespace"].as_str();
            object["kind"] == "Deployment" || own.is_none_or(|own| own == namespace)
        });
    }
    all.sort_by_cached_key(objects::key);
    let of_kind = |kind: &'static str| all.iter().filter(move |object| object["kind"] == kind);
    ensure!(
        of_kind("Pod").next().is_some(),
        "{} holds no Pod{}; save the pods in it too",
        documents::label(path),
        wanted
            .namespace
            .map(|name| format!(" of the namespace {name}"))
            .unwrap_or_default()
    );

    let mut sources = wanted.sources();
    if !wanted.unused {
        sources.push(Source::Profiles(Kind::Seccomp));
    }
    let deployments: Vec<Value> = of_kind("Deployment").cloned().collect();
    let mut view = View::new(wanted, &deployments);
    for source in sources {
        let kind = source.api().1;
        for object in of_kind(kind) {
            view.add(source, &object.to_string());
        }
        if is_in_every_cluster(source) && of_kind(kind).next().is_none() {
            view.unseen.push(format!("The file holds no {kind}."));
        } else {
            view.end_list(source);
        }
    }
    for pod in of_kind("Pod") {
        view.pods.add(&pod.to_string());
    }
    view.finish();
    Ok(view)
}

fn is_in_every_cluster(source: Source) -> bool {
    matches!(source, Source::Namespaces | Source::Nodes | Source::Reports)
}
