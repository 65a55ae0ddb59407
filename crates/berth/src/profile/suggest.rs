//! `berth profile suggest`

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use berth_api::{Kind, ProfileFile};
use berth_mutate::{items, text};
use berth_profile::{import::resource, learn};
use berth_runtime::within;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, LogParams},
};
use serde_json::Value;

use crate::{args, documents, kinds::SPO_API, objects::Objects, output};

const LIMIT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The profile
    name: String,
    /// Its kind
    #[arg(long, default_value = "SeccompProfile", value_parser = ["SeccompProfile", "AppArmorProfile", "SelinuxProfile"], ignore_case = true)]
    kind: String,
    /// Read the denials from this file of JSON lines [default: the agents' logs]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Print the whole changed profile instead of a diff
    #[arg(short, long, value_enum)]
    output: Option<output::Format>,
    #[command(flatten)]
    connection: args::Connection,
    #[command(flatten)]
    install: args::Namespace,
}

/// The accesses in the lines that are about this profile.
fn accesses(log: &str, file: &ProfileFile) -> BTreeSet<String> {
    let lines = log
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(&line[line.find('{')?..]).ok());
    let about = lines.filter(|line| {
        line["type"] == file.module().word()
            && ProfileFile::referred_to(file.module(), text(&line["profile"])).as_ref()
                == Some(file)
    });
    about
        .flat_map(|line| {
            items(&line["accesses"])
                .iter()
                .map(|access| text(access).to_owned())
                .collect::<Vec<_>>()
        })
        .collect()
}

async fn from_agents(
    client: Client,
    namespace: &str,
    file: &ProfileFile,
) -> anyhow::Result<BTreeSet<String>> {
    let pods = &Api::<Pod>::namespaced(client, namespace);
    let agents = ListParams::default()
        .labels("app.kubernetes.io/name=berth,app.kubernetes.io/component=agent");
    let agents = within(LIMIT, pods.list_metadata(&agents))
        .await
        .context("cannot list the agents")?
        .items;
    ensure!(
        !agents.is_empty(),
        "no agent runs in {namespace}; pass --namespace"
    );
    let read = |name: String| async move {
        let log = within(LIMIT, pods.logs(&name, &LogParams::default())).await;
        accesses(
            &log.map_err(|error| eprintln!("warning: cannot read the log of {name}: {error}"))
                .unwrap_or_default(),
            file,
        )
    };
    let found: Vec<_> = stream::iter(&agents)
        .map(|agent| read(agent.name_any()))
        .buffer_unordered(16)
        .collect()
        .await;
    Ok(found.into_iter().flatten().collect())
}

pub async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (kind, name) = (
        Kind::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(&args.kind))
            .unwrap_or(Kind::Seccomp),
        &args.name,
    );
    let file = ProfileFile::of(kind.module(), name)
        .with_context(|| format!("no profile can be called {name:?}"))?;
    let client = args.connection.client().await?;
    let stored = Objects::of(&client, SPO_API, kind.name()).get(name).await?;
    let old = resource(
        kind,
        name,
        &stored.with_context(|| format!("there is no {kind} {name}; check the name and --kind"))?["spec"],
    );
    ensure!(
        old["spec"]["policy"].is_null(),
        "{kind} {name} is raw text; add the accesses in the agents' logs by hand"
    );
    let denied = match &args.file {
        Some(path) => accesses(&documents::text(path)?, &file),
        None => from_agents(client, &args.install.namespace, &file).await?,
    };
    let mut new = old.clone();
    for left in learn::widen(kind.module(), &mut new["spec"], &denied) {
        eprintln!("warning: a {kind} has no field for {left}");
    }
    for call in super::blocks::named_in([&old]) {
        if denied.contains(&call.to_string()) {
            eprintln!("warning: {call} stays denied until you remove it from spec.block");
        }
    }
    if denied.is_empty() {
        eprintln!(
            "There are no denials of {kind} {name}. They are logged only with the chart value denials.enabled."
        );
    }
    if let Some(format) = args.output {
        return format.print(&[new]).map(|()| ExitCode::SUCCESS);
    }
    let (old, new) = (output::yaml([&old])?, output::yaml([&new])?);
    output::print(
        &similar::TextDiff::from_lines(&old, &new)
            .unified_diff()
            .header(name, &format!("{name} (suggested)"))
            .to_string(),
    )?;
    Ok(output::attention(old != new))
}
