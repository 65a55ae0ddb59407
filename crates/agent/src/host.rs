//! What the agent reports about the node besides profiles: paths that prerequisites ask for, and enclave memory.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use berth_api::prerequisite::PathType;
use tokio::time::sleep;

use crate::{Options, SgxOptions};

pub(crate) const POLL: Duration = Duration::from_millis(500);

/// A path on the node.
#[derive(Clone, Debug)]
pub struct HostPath {
    on_host: String,
    /// Where the agent finds it.
    mounted: PathBuf,
}

/// Reads `PATH`, or `PATH=MOUNTED` if the agent sees it at `MOUNTED`.
impl FromStr for HostPath {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (on_host, mounted) = text.split_once('=').unwrap_or((text, text));
        Ok(Self {
            on_host: on_host.into(),
            mounted: mounted.into(),
        })
    }
}

#[derive(Default, PartialEq)]
pub(crate) struct Findings {
    pub paths: BTreeMap<String, PathType>,
    pub epc_bytes: Option<u64>,
    /// Whether a folder that is mounted into the agent no longer exists on the node.
    pub unmounted: bool,
}

pub(crate) struct Host {
    paths: Vec<HostPath>,
    sgx: Option<SgxOptions>,
    pub findings: Findings,
}

fn path_type(path: &Path) -> Option<PathType> {
    Some(match fs::metadata(path).ok()?.file_type() {
        found if found.is_socket() => PathType::Socket,
        found if found.is_dir() => PathType::Directory,
        found if found.is_char_device() || found.is_block_device() => PathType::Device,
        _ => PathType::File,
    })
}

impl Host {
    pub fn new(options: &Options) -> Self {
        let mut host = Self {
            paths: options.host_paths.clone(),
            sgx: options.sgx.clone(),
            findings: Findings::default(),
        };
        host.findings = host.look();
        host
    }

    fn look(&self) -> Findings {
        let removed = |folder: &Path| fs::metadata(folder).is_ok_and(|found| found.nlink() == 0);
        Findings {
            paths: self
                .paths
                .iter()
                .filter_map(|path| Some((path.on_host.clone(), path_type(&path.mounted)?)))
                .collect(),
            epc_bytes: self.findings.epc_bytes.or_else(|| self.sgx.as_ref()?.epc()),
            unmounted: self
                .paths
                .iter()
                .filter_map(|path| path.mounted.parent())
                .any(removed),
        }
    }

    /// Returns once the findings have changed.
    pub async fn changed(&mut self) {
        if self.paths.is_empty() && self.sgx.is_none() {
            return std::future::pending().await;
        }
        loop {
            let findings = self.look();
            if findings != self.findings {
                self.findings = findings;
                return;
            }
            sleep(POLL).await;
        }
    }
}
