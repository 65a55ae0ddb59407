//! `berth profile`: commands on profiles. Those that take a name instead of a file need a cluster.

mod blocks;
mod diff;
mod export;
mod history;
mod import;
mod library;
mod lines;
mod lint;
mod merge;
mod render;
mod share;
mod source;
mod stored;
mod suggest;

use std::{path::Path, process::ExitCode};

use anyhow::{anyhow, ensure};
use berth_api::{Kind, Module};
use berth_index::profiles::{Catalog, Profile};
use berth_mutate::text;
use berth_profile::Policy;
use serde_json::{Value, json};

use crate::{output, policy, process};
use library::Library;
use source::{File, Reading};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Turn seccomp JSON, AppArmor text, CIL or older manifests into today's resources
    Import(import::Args),
    /// Check profiles, and say the file, line and fix
    Lint(lint::Args),
    /// Say what becomes allowed or denied between two profiles
    Diff(diff::Args),
    /// Make one profile from several
    Merge(merge::Args),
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
        Command::Diff(args) => return diff::run(args),
        Command::Merge(args) => return merge::run(args),
        Command::Suggest(args) => return process::command(suggest::run(args)),
        Command::Export(args) => process::command(export::run(args))?,
        Command::History(args) => process::command(history::run(args))?,
        Command::Push(args) => process::command(share::push(args))?,
        Command::Pull(args) => process::command(share::pull(args))?,
        Command::Import(args) => import::run(args)?,
        Command::Render(args) => render::run(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn is_profile(object: &Value) -> bool {
    berth_profile::validity::profile_kind(object).is_some()
}

fn print_lines(lines: &[String]) -> anyhow::Result<()> {
    output::print(
        &lines
            .iter()
            .flat_map(|line| [line, "\n"])
            .collect::<String>(),
    )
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
    container: source::Container,
    #[command(flatten)]
    limits: policy::Args,
}

impl Input {
    fn reading(&self) -> Reading<'static> {
        Reading {
            target: self.container.target(),
            name: None,
            keep_paths: false,
            checks_every_kind: false,
        }
    }

    /// Files that hold a profile between them, and nothing that the API server would refuse.
    fn files(&self, paths: &[impl AsRef<Path>]) -> anyhow::Result<Vec<File>> {
        let mut files = Vec::new();
        for path in paths {
            let mut file = File::read(path.as_ref(), &self.reading())?;
            file.findings.extend(library::clashes(file.profiles()));
            files.push(file.checked()?);
        }
        let labels: Vec<&str> = files.iter().map(|file| file.label.as_str()).collect();
        ensure!(
            files.iter().flat_map(File::profiles).next().is_some(),
            "there is no SeccompProfile, AppArmorProfile, SelinuxProfile or RawSelinuxProfile of Berth's in {}",
            labels.join(", ")
        );
        Ok(files)
    }

    fn library<'a>(&self, files: &'a [File]) -> Library<'a> {
        Library::new(files, self.limits.policy())
    }

    pub fn profiles(&self, file: &Path) -> anyhow::Result<Vec<Value>> {
        let files = self.files(&[file])?;
        let profiles = files.iter().flat_map(File::profiles);
        Ok(profiles.map(|source| source.object.clone()).collect())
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
