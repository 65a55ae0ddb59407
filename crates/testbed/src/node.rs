//! Nodes: booting them, reaching into them and breaking them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use rustix::process::Signal;
use tokio::process::Command;

use crate::cluster::PATIENCE;
use crate::node_config::{self, name};
use crate::process::{self, Daemon};
use crate::{Cluster, cgroups, wait};

/// A node's number is the last byte of its address.
const MAX_NODES: u16 = 254;

/// How one node boots.
#[derive(Clone, Debug, Default)]
pub struct NodeOptions {
    /// The kubelet's `--root-dir`, somewhere under `/var/lib`.
    pub kubelet_dir: Option<String>,
    /// Labels to register with, as `key=value`.
    pub labels: Vec<String>,
    /// Taints to register with, as `key=value:Effect`.
    pub taints: Vec<String>,
    /// Load only [`BUSYBOX`](crate::BUSYBOX) at boot. [`Cluster::load_image`] can bring the rest later.
    pub skip_images: bool,
    /// Turn NRI off in the runtime.
    pub without_nri: bool,
}

/// One boot of a node. Dropping it cuts the power, unless it is borrowed.
pub(crate) struct RunningNode {
    /// The parent of the node's process 1, which ends when that does. A borrowed node has none in this process.
    launcher: Option<Daemon>,
    dir: PathBuf,
    boot_id: String,
    cgroups: Vec<PathBuf>,
}

impl RunningNode {
    /// A node that another process has booted.
    pub(crate) fn borrowed(dir: PathBuf) -> Result<Self> {
        let boot_id = fs::read_to_string(dir.join("boot-id"))?;
        Ok(Self {
            launcher: None,
            dir,
            boot_id,
            cgroups: Vec::new(),
        })
    }

    fn ensure_running(&mut self) -> Result<()> {
        self.launcher
            .as_mut()
            .map_or(Ok(()), Daemon::ensure_running)
    }

    /// The machine's id for the node's process 1.
    fn init(&mut self) -> Result<i32> {
        self.ensure_running()?;
        read_pid(&self.dir.join("init.pid")).context("the node is still booting")
    }
}

impl Drop for RunningNode {
    fn drop(&mut self) {
        // The kernel lets process 1 finish only after the rest of its namespace, so this waits for all of them.
        if let Ok(init) = self.init()
            && let Some(launcher) = &mut self.launcher
            && process::signal(init, Signal::KILL).is_ok()
        {
            launcher.wait();
        }
    }
}

impl Cluster {
    /// Boots `node<n>`: a new node, or the same disk with a new boot id after [`Self::node_down`].
    ///
    /// Returns once the kubelet has been started; [`Self::node_ready`] waits for the rest.
    pub async fn node_up(&self, n: u16, options: NodeOptions) -> Result<()> {
        ensure!(
            (1..=MAX_NODES).contains(&n),
            "nodes are numbered from 1 to {MAX_NODES}, not {n}"
        );
        {
            let mut nodes = self.nodes.lock();
            ensure!(!nodes.contains_key(&n), "node{n} is already up");
            let cluster = self.dir().file_name().unwrap_or_default().to_string_lossy();
            let cgroups = self.cgroups.create(&cluster, &name(n))?;
            let boot_id = fs::read_to_string("/proc/sys/kernel/random/uuid")?
                .trim()
                .to_owned();
            let mut command = node_config::boot_command(self, n, &options, &cgroups, &boot_id)?;
            let launcher = Daemon::spawn(&name(n), command.as_std_mut(), &self.logs())?;
            nodes.insert(
                n,
                RunningNode {
                    launcher: Some(launcher),
                    dir: self.node_dir(n),
                    boot_id,
                    cgroups,
                },
            );
        }
        self.await_kubelet(n, None).await
    }

    /// Waits until the node has reported `Ready` in this boot, and has lost the taints that say otherwise.
    pub async fn node_ready(&self, n: u16) -> Result<()> {
        let boot_id = self.with_node(n, |node| Ok(node.boot_id.clone()))?;
        let nodes = Api::<Node>::all(self.client());
        wait::until(&format!("node{n} to be ready"), PATIENCE, async || {
            Ok(is_ready(&nodes.get(&name(n)).await?, &boot_id).then_some(()))
        })
        .await
    }

    /// Cuts the power: every process of the node dies at once. Its Node object and all it wrote to disk stay.
    pub async fn node_down(&self, n: u16) -> Result<()> {
        let is_own = self.with_node(n, |node| Ok(node.launcher.is_some()))?;
        ensure!(
            is_own,
            "node{n} is shared with other tests: add a node, and break that one"
        );
        let node = self
            .nodes
            .lock()
            .remove(&n)
            .with_context(|| format!("node{n} is not up"))?;
        let groups = node.cgroups.clone();
        tokio::task::spawn_blocking(|| drop(node)).await?;
        // The kernel removes the link too, but perhaps not before the next boot wants its name.
        process::output(self.command("ip").args(["link", "delete", &name(n)]), "")
            .await
            .ok();
        wait::until(
            &format!("the cgroups of node{n} to empty"),
            PATIENCE,
            async || {
                Ok(Some(
                    groups.iter().try_for_each(|group| cgroups::remove(group))?,
                ))
            },
        )
        .await
    }

    /// Forgets the disk of a node that is down, so that its next boot is that of a new machine with the same name.
    pub async fn node_wipe(&self, n: u16) -> Result<()> {
        ensure!(
            !self.nodes.lock().contains_key(&n),
            "node{n} is up: call node_down first"
        );
        let dir = self.node_dir(n);
        tokio::task::spawn_blocking(|| fs::remove_dir_all(dir))
            .await?
            .with_context(|| format!("cannot wipe node{n}"))
    }

    /// Cuts the power of every node beyond those that the cluster started with, and forgets its disk.
    pub(crate) async fn remove_added_nodes(&self) -> Result<()> {
        for n in self.options.nodes + 1..=MAX_NODES {
            if self.nodes.lock().contains_key(&n) {
                self.node_down(n).await?;
            }
            if self.node_dir(n).exists() {
                self.node_wipe(n).await?;
            }
        }
        Ok(())
    }

    /// Kills the kubelet and waits until the next one has been started. Pods keep running.
    pub async fn kubelet_restart(&self, n: u16) -> Result<()> {
        let old = self
            .kubelet_pid(n)
            .with_context(|| format!("node{n} has no kubelet"))?;
        self.node_exec(n, &["sh", "-c", &format!("kill -KILL {old}")])
            .await?;
        self.await_kubelet(n, Some(old)).await
    }

    /// Runs one of the machine's programs inside the node and gives its output. An error carries its standard error.
    pub async fn node_exec(&self, n: u16, args: &[&str]) -> Result<String> {
        ensure!(!args.is_empty(), "node_exec needs a program to run");
        process::output(self.node_command(n)?.args(args), "").await
    }

    /// Loads an image archive into a running node.
    pub async fn load_image(&self, n: u16, archive: &Path) -> Result<()> {
        let file = File::open(archive)
            .with_context(|| format!("cannot open the image {}", archive.display()))?;
        let mut command = self.node_command(n)?;
        command
            .args(["ctr", "--namespace", "k8s.io", "images", "import", "-"])
            .stdin(file);
        tokio::task::spawn_blocking(move || process::output_blocking(command.as_std_mut()))
            .await?
            .map(drop)
    }

    /// The machine's ids for the processes in the node, pods included, whose command line contains the text.
    ///
    /// Arguments are joined by spaces. A node that is down has no processes.
    pub fn node_pids(&self, n: u16, cmdline_contains: &str) -> Vec<i32> {
        let init = self.with_node(n, RunningNode::init);
        init.map(|init| process::descendants(init, cmdline_contains))
            .unwrap_or_default()
    }

    /// Gives a node a static pod. Its copy in the API server is named `NAME-node<n>`.
    pub fn add_static_pod(&self, n: u16, pod: &serde_json::Value) -> Result<()> {
        // The kubelet must not see half a file.
        let (dir, file) = (
            self.node_dir(n),
            format!("{}.json", crate::objects::name(pod)),
        );
        let next = dir.join("lib").join(&file);
        fs::write(&next, pod.to_string())?;
        Ok(fs::rename(
            next,
            dir.join(node_config::STATIC_PODS).join(file),
        )?)
    }

    /// Plugs the node's network cable in, or pulls it.
    pub async fn node_link(&self, n: u16, up: bool) -> Result<()> {
        let state = if up { "up" } else { "down" };
        process::output(
            self.command("ip").args(["link", "set", &name(n), state]),
            "",
        )
        .await
        .map(drop)
    }

    pub(crate) fn node_dir(&self, n: u16) -> PathBuf {
        self.dir().join("nodes").join(name(n))
    }

    fn with_node<T>(&self, n: u16, read: impl FnOnce(&mut RunningNode) -> Result<T>) -> Result<T> {
        read(
            self.nodes
                .lock()
                .get_mut(&n)
                .with_context(|| format!("node{n} is not up"))?,
        )
    }

    fn node_command(&self, n: u16) -> Result<Command> {
        let init = self.with_node(n, RunningNode::init)?;
        let mut command = self.command("nsenter");
        command
            .arg(format!("--target={init}"))
            .args(["--mount", "--net", "--pid", "--uts", "--ipc", "--"]);
        Ok(command)
    }

    fn kubelet_pid(&self, n: u16) -> Option<i32> {
        read_pid(&self.node_dir(n).join("kubelet.pid"))
    }

    async fn await_kubelet(&self, n: u16, old: Option<i32>) -> Result<()> {
        wait::until(
            &format!("the kubelet of node{n} to start"),
            PATIENCE,
            async || {
                Ok(match self.with_node(n, RunningNode::ensure_running) {
                    Ok(()) => self
                        .kubelet_pid(n)
                        .filter(|pid| Some(*pid) != old)
                        .map(|_| Ok(())),
                    Err(ended) => Some(Err(ended)),
                })
            },
        )
        .await?
    }
}

fn read_pid(file: &Path) -> Option<i32> {
    fs::read_to_string(file)
        .ok()?
        .strip_suffix('\n')?
        .parse()
        .ok()
}

fn is_ready(node: &Node, boot_id: &str) -> bool {
    let (Some(spec), Some(status)) = (&node.spec, &node.status) else {
        return false;
    };
    let unhealthy = [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
    ];
    status
        .node_info
        .as_ref()
        .is_some_and(|info| info.boot_id == boot_id)
        && status
            .conditions
            .iter()
            .flatten()
            .any(|condition| condition.type_ == "Ready" && condition.status == "True")
        && !spec
            .taints
            .iter()
            .flatten()
            .any(|taint| unhealthy.contains(&taint.key.as_str()))
}
