//! `berth profile`: commands on files of profiles, with no cluster.

mod render;

use std::path::PathBuf;

use anyhow::ensure;
use berth_api::{Kind, Module};
use berth_plan::{Catalog, facts::Profile};
use berth_profile::Policy;
use berth_shape::text;
use kube::api::ObjectMeta;
use serde_json::Value;

use crate::{documents, policy};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the text that a node would get
    Render(render::Args),
}

pub fn run(command: &Command) -> anyhow::Result<()> {
    match command {
        Command::Render(args) => render::run(args),
    }
}

/// The profile in an object, if it is one.
fn read(object: &Value) -> Option<Profile> {
    let kind = Kind::named(text(&object["kind"]))?;
    let metadata = ObjectMeta { name: Some(text(&object["metadata"]["name"]).into()), ..ObjectMeta::default() };
    Some(Profile::read(kind, &metadata, object))
}

/// The profiles in some files, resolved against each other as the controller would, and their keys in order.
fn resolve(files: &[PathBuf], limits: &policy::Args) -> anyhow::Result<(Catalog, Vec<String>)> {
    let mut profiles: Vec<Profile> = Vec::new();
    for file in files {
        for profile in documents::objects(file)?.iter().filter_map(read) {
            let ((kind, name), file) = (Kind::split(&profile.id.key), documents::label(file));
            ensure!(
                berth_api::is_subdomain(name),
                "{file}: {kind} {name:?}: metadata.name: use lower-case letters, digits, - and ."
            );
            ensure!(
                profiles.iter().all(|other| other.id.key != profile.id.key),
                "{file}: {kind} {name} is there twice; remove one"
            );
            profiles.push(profile);
        }
    }
    ensure!(
        !profiles.is_empty(),
        "there is no SeccompProfile, AppArmorProfile, SelinuxProfile or RawSelinuxProfile in the input"
    );
    let keys = profiles.iter().map(|profile| profile.id.key.clone()).collect();
    Ok((Catalog::new(Policy { modules: Module::OPTIONAL.into(), ..limits.policy() }, profiles), keys))
}
