//! Profiles as the cluster has them, and the manifests that they come down to.

use anyhow::{Context, ensure};
use berth_api::{Kind, is_subdomain, names};
use berth_profile::{Spec, import::resource};
use kube::Client;
use serde_json::Value;

use crate::{
    kinds::SPO_API,
    objects::{self, Objects},
};

/// The kind that `--kind` names, in any case.
pub fn kind_named(word: &str) -> Kind {
    let mut kinds = Kind::ALL.into_iter();
    let kind = kinds.find(|kind| kind.name().eq_ignore_ascii_case(word));
    kind.unwrap_or(Kind::Seccomp)
}

pub async fn get(client: &Client, kind: Kind, name: &str) -> anyhow::Result<Value> {
    ensure!(
        is_subdomain(name),
        "no profile can be called {name:?}; give the object's name, as `kubectl get {}` lists it",
        kind.name().to_lowercase()
    );
    let stored = Objects::of(client, SPO_API, kind.name()).get(name).await?;
    stored.with_context(|| format!("there is no {kind} {name}; check the name and --kind"))
}

/// The profiles of the cluster that one is built on, from the nearest. A base in a registry is not among them.
pub async fn bases(client: &Client, kind: Kind, profile: &Value) -> anyhow::Result<Vec<Value>> {
    let mut found: Vec<Value> = Vec::new();
    let mut wanted = parents(kind, profile);
    while let Some(name) = wanted.pop() {
        let has_the_name = |one: &Value| objects::name(one) == name;
        if has_the_name(profile) || found.iter().any(has_the_name) {
            continue;
        }
        let base = get(client, kind, &name).await;
        let base = base.with_context(|| format!("cannot read the base {name}"))?;
        wanted.extend(parents(kind, &base));
        found.push(base);
    }
    Ok(found)
}

fn parents(kind: Kind, profile: &Value) -> Vec<String> {
    let Ok(spec) = Spec::read(kind, &profile["spec"]) else {
        return Vec::new();
    };
    let (_, names) = spec.parents();
    let in_the_cluster = names.into_iter().filter(|name| is_subdomain(name));
    in_the_cluster.map(Into::into).collect()
}

/// What people have written of a profile, without what the API server, kubectl, Berth or a recording have added.
///
/// The spec stays as it is stored, defaults and the order of lists included. Server-side apply takes any other value for
/// a conflict with whoever wrote that one.
pub fn manifest(kind: Kind, stored: &Value) -> Value {
    let mut manifest = resource(kind, objects::name(stored), &stored["spec"]);
    let is_added = |key: &str| {
        key == names::LAST_APPLIED_ANNOTATION
            || names::RESULT_ANNOTATIONS.contains(&key)
            || names::RESULT_LABELS.contains(&key)
    };
    for field in ["labels", "annotations"] {
        let entries = stored["metadata"][field].as_object().into_iter().flatten();
        for (key, value) in entries.filter(|(key, _)| !is_added(key)) {
            manifest["metadata"][field][key] = value.clone();
        }
    }
    if let Some(fields) = manifest.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    manifest.sort_all_objects();
    manifest
}
