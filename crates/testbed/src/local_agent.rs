//! An agent as a process beside the test, for a simulated node.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use berth_api::names;
use serde_json::{Value, json};

use crate::fleet::NODE_NAME_KEY;
use crate::process::Daemon;
use crate::product::{Memory, NAMESPACE};
use crate::{API_ADDRESS, Cluster};

const METRICS_PORT: u16 = 9781;

/// One `berth agent` process, with the agent's rights and no capabilities. Dropping it kills the process.
pub struct LocalAgent<'a> {
    cluster: &'a Cluster,
    process: Daemon,
    /// Where it keeps the seccomp profiles.
    pub folder: PathBuf,
}

impl<'a> LocalAgent<'a> {
    /// Starts the agent of a node. A cluster has room for one at a time.
    pub fn start(cluster: &'a Cluster, binary: &Path, node: &str, flags: &[&str]) -> Result<Self> {
        let kubelet_dir = cluster.dir().join(format!("{node}-kubelet"));
        fs::create_dir_all(kubelet_dir.join("seccomp"))?;

        let mut config: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
        let user = &mut config["users"][0]["user"];
        user["as"] = json!(format!(
            "system:serviceaccount:{NAMESPACE}:{}",
            names::AGENT
        ));
        user["as-user-extra"] = json!({NODE_NAME_KEY: [node]});
        let kubeconfig = cluster.dir().join(format!("{node}-agent.conf"));
        fs::write(&kubeconfig, config.to_string())?;

        let mut command = cluster.command("setpriv");
        command.args(["--bounding-set=-all", "--inh-caps=-all"]);
        command.arg(binary).args(["agent", "--node", node]);
        command.arg("--kubelet-dir").arg(&kubelet_dir);
        command.arg(format!("--metrics-port={METRICS_PORT}"));
        command.args(flags).env("KUBECONFIG", kubeconfig);
        let name = format!("{node}-agent");
        Ok(Self {
            cluster,
            process: Daemon::spawn(&name, command.as_std_mut(), &cluster.logs())?,
            folder: kubelet_dir.join("seccomp/operator"),
        })
    }

    /// What it serves at `/metrics`.
    pub async fn metrics(&self) -> Result<String> {
        let server = SocketAddr::new(API_ADDRESS.parse()?, METRICS_PORT);
        self.cluster.http_get(server, "/metrics").await
    }

    /// How much memory it holds.
    pub fn memory(&self) -> Result<Memory> {
        Memory::of(self.process.pid())
    }
}
