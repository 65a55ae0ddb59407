//! `berth profile import`

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use berth_api::Kind;
use berth_mutate::text;
use berth_profile::import::{self, Imported, Target};
use serde_json::Value;

use crate::{documents, output};

#[derive(clap::Args)]
pub struct Args {
    /// Seccomp JSON, AppArmor text, CIL, or manifests; - for standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The profile's name [default: the one in the file, or the file's]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    container: Container,
    /// Keep the paths and types that profiles had in their namespaces, up to 0.8
    #[arg(long)]
    keep_paths: bool,
    /// What to print
    #[arg(short, long, value_enum, default_value_t)]
    output: output::Format,
}

/// What Docker's conditions are resolved for.
#[derive(clap::Args)]
pub struct Container {
    /// The architecture that seccomp JSON is resolved for
    #[arg(long, default_value = "amd64")]
    arch: String,
    /// The container's capabilities, or none [default: those that a runtime gives]
    #[arg(long, value_name = "LIST")]
    caps: Option<String>,
}

impl Container {
    fn target(&self) -> Target {
        let architecture = [("x86_64", "amd64"), ("aarch64", "arm64")]
            .into_iter()
            .find(|(alias, _)| *alias == self.arch);
        let listed = self
            .caps
            .as_deref()
            .unwrap_or(import::DEFAULT_CAPABILITIES)
            .to_uppercase();
        let capabilities = listed
            .split(',')
            .map(|name| name.trim().trim_start_matches("CAP_").to_owned())
            .collect();
        Target {
            architecture: architecture
                .map_or(self.arch.as_str(), |(_, word)| word)
                .into(),
            capabilities,
        }
    }
}

/// Today's resources from the text of a file in any format.
pub fn read(
    path: &Path,
    text: &str,
    name: Option<&str>,
    container: &Container,
    keep_paths: bool,
) -> anyhow::Result<Vec<Imported>> {
    let label = documents::label(path);
    let stem = if path == "-" {
        "imported".into()
    } else {
        import::object_name(&path.file_stem().unwrap_or_default().to_string_lossy())
    };
    if let Some(policy) = import::policy(text, name, &stem) {
        return policy.map_err(|fault| anyhow!("{label}, {fault}"));
    }
    let convert = |(index, document): (usize, &Value)| match document.get("kind") {
        Some(_) => Ok(import::upgrade(document, keep_paths)),
        None if document.is_object() => {
            import::seccomp(document, name.unwrap_or(&stem), &container.target())
                .map_err(|fault| anyhow!("{label}: {fault}"))
        }
        None => Err(anyhow!(
            "{label}: document {} is no manifest, seccomp JSON, AppArmor text or CIL",
            index + 1
        )),
    };
    let parsed =
        documents::parse(text).with_context(|| format!("{label} is neither YAML nor JSON"))?;
    ensure!(!parsed.is_empty(), "{label} is empty");
    parsed.iter().enumerate().map(convert).collect()
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut imported = read(
        &args.file,
        &documents::text(&args.file)?,
        args.name.as_deref(),
        &args.container,
        args.keep_paths,
    )?;
    let mut profiles: Vec<&mut Value> = imported
        .iter_mut()
        .map(|one| &mut one.object)
        .filter(|object| super::is_profile(object))
        .collect();
    if let Some(name) = &args.name {
        ensure!(
            profiles.len() == 1,
            "--name needs exactly one profile, and the input has {}",
            profiles.len()
        );
        profiles[0]["metadata"]["name"] = name.as_str().into();
    }
    let mut seen = BTreeSet::new();
    for object in profiles {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        ensure!(
            berth_api::is_subdomain(name),
            "{kind} {name:?}: this cannot be the name of an object; pass --name"
        );
        ensure!(
            seen.insert((kind.to_owned(), name.to_owned())),
            "two profiles would be {kind} {name}; pass --keep-paths, or rename one"
        );
        let profile = super::read(object).context("not a profile")?;
        // A base may be in another file, so only a profile that stands alone can be judged.
        if profile
            .spec()
            .map_or(true, |spec| spec.parents().1.is_empty())
        {
            let (key, catalog) = (
                profile.id.key.clone(),
                super::catalog(vec![profile], berth_profile::Policy::default()),
            );
            let fault = catalog
                .get(&key)
                .and_then(|entry| catalog.version(entry).err());
            // What the cluster's own limits refuse depends on the cluster.
            match fault.map(|fault| fault.message) {
                Some(fault)
                    if Kind::named(kind) != Some(Kind::Seccomp)
                        && fault.contains("this cluster") =>
                {
                    eprintln!("note: {kind} {name}: {fault}");
                }
                Some(fault) => anyhow::bail!("{kind} {name}: {fault}"),
                None => {}
            }
        }
    }
    for Imported { object, notes } in &imported {
        for note in notes {
            eprintln!(
                "note: {} {}: {note}",
                text(&object["kind"]),
                text(&object["metadata"]["name"])
            );
        }
    }
    args.output.print(
        &imported
            .into_iter()
            .map(|one| one.object)
            .collect::<Vec<_>>(),
    )
}
