//! The containerd and runc that nodes get.

use std::path::{Path, PathBuf};

use anyhow::Result;
use berth_api::Digest;

use crate::{host, process, tools};

const SCRIPT: &str = include_str!("runtimes.sh");

/// A pair of containerd and runc.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Runtimes {
    /// containerd 2 and runc 1.3 or later, from Debian 14.
    #[default]
    Current,
    /// containerd 1.6 and runc 1.1, from Debian 12.
    Oldest,
}

impl Runtimes {
    /// The folder whose `bin` has the programs, which are fetched on first use.
    pub fn install(self) -> Result<PathBuf> {
        let suite = match self {
            Self::Current => "forky",
            Self::Oldest => "bookworm",
        };
        let unpack = |folder: &Path| {
            let mut bash = tools::on_machine_network("bash");
            bash.args(["-c", SCRIPT, "runtimes"]).arg(folder).arg(suite);
            process::output_blocking(&mut bash).map(drop)
        };
        host::prepare()?;
        tools::once(
            &format!("runtimes-{suite}-{}", Digest::of([SCRIPT])),
            unpack,
        )
    }
}
