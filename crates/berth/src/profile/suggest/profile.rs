//! The profile that is to be changed, and all that it is built on.

use std::path::Path;

use anyhow::Context;
use berth_api::Kind;
use berth_profile::{Policy, Spec, meaning::Written};
use kube::Client;
use serde_json::Value;

use crate::{
    objects,
    profile::{
        library::Library,
        source::{Container, File},
        stored,
    },
};

const MISSING_BASE: &str = "a base may allow these accesses already, or overrule the change";

pub(super) struct Family {
    pub object: Value,
    /// The name and the spec of each base, the nearest first.
    bases: Vec<(String, Value)>,
    /// Why a base is missing.
    pub gap: Option<String>,
}

impl Family {
    pub async fn in_cluster(client: &Client, kind: Kind, name: &str) -> anyhow::Result<Self> {
        let object = stored::get(client, kind, name).await?;
        let (bases, gap) = match stored::bases(client, kind, &object).await {
            Ok(bases) => (bases, None),
            Err(error) => (Vec::new(), Some(format!("{error:#}; {MISSING_BASE}"))),
        };
        let named = |base: &Value| (objects::name(base).into(), base["spec"].clone());
        let bases = bases.iter().map(named).collect();
        Ok(Self { object, bases, gap })
    }

    pub fn in_file(
        path: &Path,
        container: &Container,
        kind: Kind,
        name: &str,
    ) -> anyhow::Result<Self> {
        let file = File::read_profiles(path, &mut container.reading(Some(name)))?.checked()?;
        let library = Library::new(std::slice::from_ref(&file), Policy::default());
        let mut members = library.members.iter();
        let member = members.find(|one| one.kind == kind && one.source.name() == name);
        let member = member.with_context(|| {
            format!(
                "there is no {kind} {name} in {}; check the name and --kind",
                file.label
            )
        })?;
        let written = library.written(member);
        let gap = missing_base(kind, &written)
            .map(|base| format!("the base {base} is not in {}; {MISSING_BASE}", file.label));
        let bases = written.bases.iter();
        let bases = bases.map(|&(name, spec)| (name.into(), spec.clone()));
        Ok(Self {
            object: member.source.object.clone(),
            bases: bases.collect(),
            gap,
        })
    }

    pub fn written(&self) -> Written<'_> {
        let bases = self.bases.iter();
        Written {
            name: objects::name(&self.object),
            spec: &self.object["spec"],
            bases: bases.map(|(name, spec)| (name.as_str(), spec)).collect(),
        }
    }
}

fn missing_base(kind: Kind, profile: &Written) -> Option<String> {
    let is_missing = |name: &&str| profile.bases.iter().all(|(base, _)| base != name);
    let bases = profile.bases.iter().map(|(_, spec)| *spec);
    [profile.spec].into_iter().chain(bases).find_map(|spec| {
        let spec = Spec::read(kind, spec).ok()?;
        spec.parents()
            .1
            .into_iter()
            .find(is_missing)
            .map(Into::into)
    })
}
