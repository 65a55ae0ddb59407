//! `berth profile`: commands on profiles. Those that take a name instead of a file need a cluster.

mod blocks;
mod compare;
mod export;
mod history;
mod import;
mod lines;
mod lint;
mod render;
mod share;
mod stored;
mod suggest;

use std::{path::Path, process::ExitCode};

use anyhow::{anyhow, ensure};
use berth_api::{Kind, Module};
use berth_index::profiles::{Catalog, Profile};
use berth_mutate::text;
use berth_profile::Policy;
use serde_json::{Value, json};

use crate::{documents, policy, process};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Turn seccomp JSON, AppArmor text, CIL or older manifests into today's resources
    Import(import::Args),
    /// Check profiles, and say the file, line and fix
    Lint(lint::Args),
    /// Say what becomes allowed or denied between two profiles
    Diff(compare::DiffArgs),
    /// Make one profile from several
    Merge(compare::MergeArgs),
    /// Print the text that a node would get
    Render(render::Args),
    /// Show the change that would allow what a profile has denied
    Suggest(suggest::Args),
    /// Print a profile of the cluster as a manifest that is fit for Git
    Export(export::Args),
    /// Show the last few versions of a profile and what each changed, or print one for going back
    History(history::Args),
    /// Store a profile in a registry, and print the reference to sign
    Push(share::PushArgs),
    /// Fetch a profile from a registry, if its signature is trusted
    Pull(share::PullArgs),
}

pub fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Lint(args) => return lint::run(args),
        Command::Diff(args) => return compare::diff(args),
        Command::Suggest(args) => return process::command(suggest::run(args)),
        Command::Export(args) => process::command(export::run(args))?,
        Command::History(args) => process::command(history::run(args))?,
        Command::Push(args) => process::command(share::push(args))?,
        Command::Pull(args) => process::command(share::pull(args))?,
        Command::Import(args) => import::run(args)?,
        Command::Merge(args) => compare::merge(args)?,
        Command::Render(args) => render::run(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn is_profile(object: &Value) -> bool {
    Kind::named(text(&object["kind"])).is_some()
}

/// The profile in an object, if it is one.
pub fn read(object: &Value) -> Option<Profile> {
    let kind = Kind::named(text(&object["kind"]))?;
    let name = text(&object["metadata"]["name"]);
    let bare = json!({"metadata": {"name": name}, "spec": object["spec"]});
    Profile::read(kind, &bare.to_string()).ok()
}

/// Resolves profiles against each other, as the controller would with every module on.
pub fn catalog(profiles: Vec<Profile>, policy: Policy) -> Catalog {
    Catalog::new(
        Policy {
            modules: Module::OPTIONAL.into(),
            ..policy
        },
        profiles,
    )
}

/// How files are read and judged.
#[derive(clap::Args)]
pub struct Input {
    #[command(flatten)]
    container: import::Container,
    #[command(flatten)]
    limits: policy::Args,
}

impl Input {
    fn profiles_in(&self, file: &Path, text: &str) -> anyhow::Result<Vec<Value>> {
        Ok(import::read(file, text, None, &self.container, false)?
            .into_iter()
            .map(|one| one.object)
            .filter(is_profile)
            .collect())
    }

    pub fn profiles(&self, file: &Path) -> anyhow::Result<Vec<Value>> {
        self.profiles_in(file, &documents::text(file)?)
    }

    /// The profiles in a file that no other in it is built on: each one's kind, name and text.
    pub fn leaves(&self, objects: &[Value]) -> anyhow::Result<Vec<(Module, String, String)>> {
        let (catalog, _) = self.resolve(objects)?;
        let mut leaves = Vec::new();
        for entry in catalog.entries() {
            if catalog.built_on(entry.name()).next().is_some() {
                continue;
            }
            let content = catalog
                .render(entry)
                .map_err(|fault| anyhow!("{}: {}", entry.title(), fault.message))?;
            leaves.push((entry.file.module(), entry.title(), content));
        }
        ensure!(
            !leaves.is_empty(),
            "the profiles are built on each other; remove one link"
        );
        Ok(leaves)
    }

    /// The profiles resolved, and their keys in order.
    fn resolve(&self, objects: &[Value]) -> anyhow::Result<(Catalog, Vec<String>)> {
        let mut profiles: Vec<Profile> = Vec::new();
        for profile in objects.iter().filter_map(read) {
            let (kind, name) = Kind::split(&profile.id.key);
            ensure!(
                berth_api::is_subdomain(name),
                "{kind} {name:?}: metadata.name: use lower-case letters, digits, - and ."
            );
            ensure!(
                profiles.iter().all(|other| other.id.key != profile.id.key),
                "{kind} {name} is there twice; remove one"
            );
            profiles.push(profile);
        }
        ensure!(
            !profiles.is_empty(),
            "there is no SeccompProfile, AppArmorProfile, SelinuxProfile or RawSelinuxProfile in the input"
        );
        let keys = profiles
            .iter()
            .map(|profile| profile.id.key.to_string())
            .collect();
        Ok((catalog(profiles, self.limits.policy()), keys))
    }
}
