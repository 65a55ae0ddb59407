//! `berth profile render`

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use berth_api::Kind;
use berth_index::profiles::Fault;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Files of profiles, with any that they are built on, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only the profile of this name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    input: super::Input,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let files = args
        .files
        .iter()
        .map(|file| args.input.profiles(file))
        .collect::<anyhow::Result<Vec<_>>>()?;
    let (catalog, mut keys) = args.input.resolve(&files.concat())?;
    keys.retain(|key| {
        args.name
            .as_ref()
            .is_none_or(|name| Kind::split(key).1 == name)
    });
    ensure!(!keys.is_empty(), "no profile in the input has that --name");
    let mut text = String::new();
    for entry in keys.iter().filter_map(|key| catalog.get(key)) {
        let explain = |fault: Fault| anyhow!("{}: {}", entry.title(), fault.message);
        let version = catalog.version(entry).map_err(explain)?;
        let content = catalog.render(entry).map_err(explain)?;
        for warning in &version.warnings {
            eprintln!("warning: {}: {warning}", entry.title());
        }
        text.extend([content.trim_end(), "\n"]);
    }
    output::print(&text)
}
