//! `berth profile diff` and `berth profile merge`

use std::{path::PathBuf, process::ExitCode};

use anyhow::{anyhow, bail, ensure};
use berth_api::Kind;
use berth_profile::{import::resource, meaning};
use serde_json::{Value, json};

use super::{Input, blocks};
use crate::output;

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The profile as it was, in any format that import takes, with its bases
    old: PathBuf,
    /// The profile as it is
    new: PathBuf,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
pub struct MergeArgs {
    /// Profiles of one kind. What any of them allows, the result allows
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The result's name
    #[arg(long, default_value = "merged")]
    name: String,
    /// What to print
    #[arg(short, long, value_enum, default_value_t)]
    output: output::Format,
    #[command(flatten)]
    input: Input,
}

pub fn diff(args: &DiffArgs) -> anyhow::Result<ExitCode> {
    let (old, new) = (
        args.input.profiles(&args.old)?,
        args.input.profiles(&args.new)?,
    );
    let blocked = blocks::named_in(old.iter().chain(&new));
    let (old, new) = (args.input.leaves(&old)?, args.input.leaves(&new)?);
    let compare = |module, old: &str, new: &str| {
        [
            blocks::changes(&blocked, old, new),
            meaning::diff(module, old, new),
        ]
        .concat()
    };
    let mut lines = Vec::new();
    if let ([(module, _, old)], [(other, _, new)]) = (&old[..], &new[..]) {
        ensure!(
            module == other,
            "one is a profile for {} and the other for {}",
            module.word(),
            other.word()
        );
        lines = compare(*module, old, new);
    } else {
        let gone = old
            .iter()
            .filter(|(_, title, _)| new.iter().all(|(_, other, _)| other != title));
        lines.extend(gone.map(|(_, title, _)| format!("{title}: removed")));
        for (module, title, content) in &new {
            let before = old.iter().find(|(_, other, _)| other == title);
            let changes = before.map_or_else(
                || vec!["added".into()],
                |(.., before)| compare(*module, before, content),
            );
            lines.extend(changes.iter().map(|change| format!("{title}: {change}")));
        }
    }
    output::print(
        &lines
            .iter()
            .flat_map(|line| [line, "\n"])
            .collect::<String>(),
    )?;
    Ok(output::attention(!lines.is_empty()))
}

/// Joins maps and lists. Of two flags, the one that allows wins.
fn unite(into: &mut Value, other: &Value, field: &str) -> anyhow::Result<()> {
    match (into, other) {
        (Value::Object(into), Value::Object(other)) => {
            for (key, value) in other {
                unite(
                    into.entry(key).or_insert(Value::Null),
                    value,
                    &format!("{field}.{key}"),
                )?;
            }
        }
        (Value::Array(into), Value::Array(other)) => {
            for item in other {
                into.extend((!into.contains(item)).then(|| item.clone()));
            }
        }
        (into @ (Value::Null | Value::Bool(false)), other) if !other.is_null() => {
            *into = other.clone();
        }
        (into, other) => ensure!(
            into == other || other.is_null() || *other == false,
            "{field} differs between the profiles; make it the same"
        ),
    }
    Ok(())
}

/// A path that one profile may read and another write must not be denied both ways.
fn settle_paths(files: &mut Value) {
    let list = |files: &Value, key: &str| berth_mutate::items(&files[key]).to_vec();
    let (read, write, mut both) = (
        list(files, "readOnlyPaths"),
        list(files, "writeOnlyPaths"),
        list(files, "readWritePaths"),
    );
    both.extend(
        read.iter()
            .filter(|path| write.contains(path) && !list(files, "readWritePaths").contains(path))
            .cloned(),
    );
    let only = |paths: Vec<Value>| {
        paths
            .into_iter()
            .filter(|path| !both.contains(path))
            .collect::<Vec<_>>()
    };
    *files =
        json!({"readOnlyPaths": only(read), "writeOnlyPaths": only(write), "readWritePaths": both});
}

pub fn merge(args: &MergeArgs) -> anyhow::Result<()> {
    let files = args
        .files
        .iter()
        .map(|file| args.input.profiles(file))
        .collect::<anyhow::Result<Vec<_>>>()?;
    let objects = files.concat();
    let kind = objects
        .first()
        .and_then(|object| Kind::named(object["kind"].as_str()?))
        .ok_or(anyhow!("there is no profile in the input"))?;
    ensure!(
        objects.iter().all(|object| object["kind"] == kind.name()),
        "the profiles are of several kinds; merge one kind at a time"
    );
    let mut spec = Value::Null;
    if kind == Kind::Seccomp {
        // The controller's own merge of bases does the work, so no argument filter is widened.
        let mut specs = Vec::new();
        for (_, title, content) in files
            .iter()
            .map(|objects| args.input.leaves(objects))
            .collect::<anyhow::Result<Vec<_>>>()?
            .concat()
        {
            let mut settings: Value = serde_json::from_str(&content)?;
            specs.push((title, serde_json::from_value(settings.clone())?));
            settings["syscalls"].take();
            unite(&mut spec, &settings, "spec")?;
        }
        let chain: Vec<_> = specs
            .iter()
            .map(|(title, spec)| (title.as_str(), spec))
            .collect();
        let merged =
            berth_profile::seccomp::render(&chain, &berth_profile::seccomp::AllowList::default())?;
        for warning in &merged.warnings {
            eprintln!("warning: {warning}");
        }
        spec["syscalls"] = serde_json::from_str::<Value>(&merged.content)?["syscalls"].take();
        let (kept, reopened) = blocks::held_by(blocks::named_in(&objects), &merged.content);
        for call in reopened {
            eprintln!(
                "warning: the result allows {call}, because not every profile blocks it; to deny it, add it to spec.block"
            );
        }
        spec["block"] = kept.iter().map(ToString::to_string).collect();
        let imported = super::import::read(
            "-".as_ref(),
            &spec.to_string(),
            Some(&args.name),
            &args.input.container,
            false,
        )?;
        return args.output.print(
            &imported
                .into_iter()
                .map(|one| one.object)
                .collect::<Vec<_>>(),
        );
    }
    if objects
        .iter()
        .any(|object| object["spec"]["policy"].is_string())
    {
        bail!(
            "raw text cannot be merged; join it by hand, and check the result with berth profile diff"
        );
    }
    objects
        .iter()
        .try_for_each(|object| unite(&mut spec, &object["spec"], "spec"))?;
    if let Some(files) = spec.pointer_mut("/abstract/filesystem") {
        settle_paths(files);
    }
    args.output.print(&[resource(kind, &args.name, &spec)])
}
