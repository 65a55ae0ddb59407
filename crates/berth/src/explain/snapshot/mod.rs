//! The cluster at one moment, from its API or from a file. Reading it changes nothing.

mod cluster;
mod contents;
mod file;

use std::path::PathBuf;

pub use contents::Snapshot;

use crate::args;

/// Where the objects come from.
#[derive(clap::Args)]
pub struct Source {
    #[command(flatten)]
    pub connection: args::Connection,
    /// Read the objects from the output of kubectl get -o yaml, or - for standard input, and not from a cluster
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
}

impl Snapshot {
    /// With `thorough`, also what only `doctor` looks at.
    pub async fn take(source: &Source, thorough: bool) -> anyhow::Result<Self> {
        match &source.from {
            Some(path) => file::read(path),
            None => cluster::read(&source.connection.client().await?, thorough).await,
        }
    }
}
