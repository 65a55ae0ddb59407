//! The handle that tests hold: the cluster's options, its start, and ways to talk to it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::process::Command;

use crate::cgroups::Cgroups;
use crate::node::RunningNode;
use crate::pki::Pki;
use crate::process::{self, Daemon};
use crate::watchdog::{MARKER, Watchdog};
use crate::{API_ADDRESS, Component, NodeOptions, image, node_config, wait};

/// How long any one step may take. Generous, because parallel clusters compete for few cores.
pub(crate) const PATIENCE: Duration = Duration::from_mins(5);

/// What kind of cluster to start.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many nodes to start with; two by default, and zero is allowed.
    pub nodes: u16,
    /// The Kubernetes version; by default `$BERTH_K8S`, or else 1.34.
    pub kubernetes: String,
    /// Whether to keep the log behind [`Cluster::audit_writes`].
    pub audit: bool,
    /// Image archives that every node loads before its kubelet starts.
    pub images: Vec<PathBuf>,
    /// More flags for the API server, placed after the usual ones.
    pub apiserver_flags: Vec<String>,
    /// More flags for the controller manager, placed after the usual ones.
    pub controller_manager_flags: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nodes: 2,
            kubernetes: env::var("BERTH_K8S")
                .ok()
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| "1.34".into()),
            audit: false,
            images: Vec::new(),
            apiserver_flags: Vec::new(),
            controller_manager_flags: Vec::new(),
        }
    }
}

/// A running cluster, lent out by [`run`](crate::run).
pub struct Cluster {
    pub(crate) options: Options,
    pub(crate) pki: Pki,
    pub(crate) cgroups: Cgroups,
    pub(crate) nodes: Mutex<BTreeMap<u16, RunningNode>>,
    pub(crate) components: Mutex<BTreeMap<Component, Daemon>>,
    dir: PathBuf,
    netns: PathBuf,
    kubeconfig: PathBuf,
    search_path: OsString,
    config: Config,
    client: Client,
}

impl Cluster {
    /// Fills the state folder; starts nothing.
    pub(crate) async fn new(
        options: Options,
        watchdog: &Watchdog,
        programs: Vec<PathBuf>,
        cgroups: Cgroups,
    ) -> Result<Self> {
        let dir = watchdog.dir().to_owned();
        for path in programs.iter().chain([&dir]) {
            ensure!(
                node_config::is_shared_with_machine(path),
                "nodes cannot see {}: point TMPDIR and XDG_CACHE_HOME outside /run, /var/lib and /var/log",
                path.display()
            );
        }
        let inherited = env::var_os("PATH").unwrap_or_default();
        let search_path =
            env::join_paths(programs.into_iter().chain(env::split_paths(&inherited)))?;

        let pki = Pki::create(&dir.join("pki"))?;
        let kubeconfig = pki.kubeconfig("admin", "admin", "system:masters", &[])?;
        let mut config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(&kubeconfig)?,
            &KubeConfigOptions::default(),
        )
        .await?;
        config.proxy_url = None;
        let client = Client::try_from(config.clone())?;
        let (nodes, components, netns) = (Mutex::default(), Mutex::default(), watchdog.netns());
        let cluster = Self {
            options,
            pki,
            cgroups,
            nodes,
            components,
            dir,
            netns,
            kubeconfig,
            search_path,
            config,
            client,
        };
        fs::create_dir(cluster.logs())?;
        image::pack_busybox(&cluster.busybox_archive())?;
        Ok(cluster)
    }

    pub(crate) async fn start(&self) -> Result<()> {
        // Without an address of its own, a bridge takes that of a port and changes it as nodes come and go.
        let network = format!(
            "link set lo up
             link add br0 address 02:00:00:00:00:01 type bridge
             address add {API_ADDRESS}/16 dev br0
             link set br0 up\n"
        );
        process::output(self.command("ip").args(["-batch", "-"]), &network).await?;
        // Pods on different nodes are routed through here. The setting belongs to this thread's network namespace.
        fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;

        self.control_plane_start().await?;
        try_join_all((1..=self.options.nodes).map(async |n| {
            self.node_up(n, NodeOptions::default()).await?;
            self.node_ready(n).await
        }))
        .await?;
        // Pods are refused until their service account exists.
        let accounts = Api::<ServiceAccount>::default_namespaced(self.client());
        wait::until("the default service account", PATIENCE, async || {
            if let Err(ended) = self.ensure_running(Component::ControllerManager) {
                return Ok(Some(Err(ended)));
            }
            Ok(accounts.get_opt("default").await?.map(|_| Ok(())))
        })
        .await?
    }

    /// A client with every permission. Its user is `admin`.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The configuration behind [`Self::client`].
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    /// A kubeconfig file for `admin`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The state folder, which is removed with the cluster. Its `logs` folder has a file for each server and node.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The cluster's network namespace, for `nsenter --net=PATH` in another shell.
    pub fn netns(&self) -> &Path {
        &self.netns
    }

    /// A command with the cluster's tools on `PATH`, `KUBECONFIG` set and no proxy.
    ///
    /// The process is killed when its handle is dropped, and at the latest with the cluster.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .kill_on_drop(true)
            .env("PATH", &self.search_path)
            .env("KUBECONFIG", &self.kubeconfig);
        command.env(MARKER, &self.dir);
        for cache in [
            "KUBECACHEDIR",
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
        ] {
            command.env(cache, self.dir.join("caches").join(cache.to_lowercase()));
        }
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command
    }

    /// Runs `kubectl` and gives its output. An error carries its standard error.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.kubectl_input(args, "").await
    }

    /// Like [`Self::kubectl`], with text on standard input.
    pub async fn kubectl_input(&self, args: &[&str], stdin: &str) -> Result<String> {
        process::output(self.command("kubectl").args(args), stdin).await
    }

    /// The sum of one of the API server's counters, over the series that have `label`.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "a count is whole and not negative"
    )]
    pub async fn api_server_count(&self, name: &str, label: &str) -> Result<u64> {
        let (metrics, start) = (
            self.kubectl(&["get", "--raw=/metrics"]).await?,
            format!("apiserver_{name}{{"),
        );
        let series = metrics
            .lines()
            .filter(|line| line.starts_with(&start) && line.contains(label));
        // From a million up, a value is printed with an exponent.
        series
            .map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()? as u64))
            .sum()
    }

    /// Runs `helm` and gives its output. An error carries its standard error.
    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        process::output(self.command("helm").args(args), "").await
    }

    /// Signals a process from [`Self::node_pids`] or [`Self::pid`].
    pub fn signal(&self, pid: i32, signal: Signal) -> Result<()> {
        process::signal(pid, signal)
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.dir.join("logs")
    }

    pub(crate) fn busybox_archive(&self) -> PathBuf {
        self.dir.join("busybox.tar")
    }
}
