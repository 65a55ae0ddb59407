//! The files and variables that `node.sh` boots from.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::host::CNI_PLUGINS;
use crate::{API_ADDRESS, BUSYBOX, Cluster, NodeOptions};

pub(crate) fn name(n: u16) -> String {
    format!("node{n}")
}

pub(crate) fn address(n: u16) -> String {
    format!("10.96.1.{n}")
}

pub(crate) fn pod_subnet(n: u16) -> String {
    format!("10.244.{n}.0/24")
}

/// Whether a path on the machine names the same file inside a node.
pub(crate) fn is_shared_with_machine(path: &Path) -> bool {
    !["/run", "/var/lib", "/var/log"]
        .iter()
        .any(|private| path.starts_with(private))
}

/// Fills the node's folder and gives the command that boots it.
pub(crate) fn boot_command(
    cluster: &Cluster,
    n: u16,
    options: &NodeOptions,
    cgroups: &[PathBuf],
    boot_id: &str,
) -> Result<Command> {
    let dir = cluster.node_dir(n);
    for folder in ["lib", "log", "cni", STATIC_PODS] {
        fs::create_dir_all(dir.join(folder))?;
    }
    let mut images = vec![cluster.busybox_archive()];
    for image in cluster
        .options
        .images
        .iter()
        .filter(|_| !options.skip_images)
    {
        let path = image
            .canonicalize()
            .with_context(|| format!("cannot find the image {}", image.display()))?;
        ensure!(
            is_shared_with_machine(&path),
            "nodes cannot see {}: move it to a temporary folder",
            path.display()
        );
        images.push(path);
    }
    let files = [
        ("node.sh", include_str!("node.sh").to_owned()),
        ("cgroups", lines(cgroups.iter().map(|path| path.display()))),
        ("images", lines(images.iter().map(|path| path.display()))),
        ("cni/10-testbed.conflist", pod_network(n).to_string()),
        ("containerd.toml", containerd(&dir, options.without_nri)),
        ("kubelet.json", kubelet(cluster, n).to_string()),
        ("kubelet.flags", lines(kubelet_flags(cluster, n, options)?)),
        ("boot-id", boot_id.to_owned()),
        ("init.pid", String::new()),
        ("kubelet.pid", String::new()),
    ];
    for (file, content) in files {
        fs::write(dir.join(file), content)?;
    }

    let mut command = cluster.command("unshare");
    command
        .args([
            "--pid",
            "--fork",
            "--kill-child",
            "bash",
            "node.sh",
            "enter",
        ])
        .current_dir(dir);
    command.env("CLUSTER_NETNS", cluster.netns()).envs([
        ("NODE_NAME", name(n)),
        ("NODE_ADDRESS", address(n)),
        // The same on every boot, so that the neighbours' ARP caches stay right.
        ("NODE_MAC", format!("02:00:00:00:01:{n:02x}")),
        ("POD_SUBNET", pod_subnet(n)),
        ("GATEWAY", API_ADDRESS.to_owned()),
        ("BOOT_ID", boot_id.to_owned()),
    ]);
    Ok(command)
}

fn lines(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string() + "\n")
        .collect()
}

fn pod_network(n: u16) -> Value {
    json!({"cniVersion": "1.0.0", "name": "testbed", "plugins": [{
        "type": "bridge",
        "bridge": "cni0",
        "isDefaultGateway": true,
        "ipam": {"type": "host-local", "subnet": pod_subnet(n), "dataDir": "/run/cni-ipam"},
    }]})
}

/// The folder of a node in which the kubelet looks for static pods.
pub(crate) const STATIC_PODS: &str = "lib/static-pods";
/// The folder of a node in which containerd looks for the CA of each registry.
pub(crate) const REGISTRIES: &str = "registries";

pub(crate) fn containerd(dir: &Path, without_nri: bool) -> String {
    let networks = json!(dir.join("cni").to_string_lossy());
    let registries = json!(dir.join(REGISTRIES).to_string_lossy());
    format!(
        r#"version = 2
# This one would create /opt/containerd on the machine.
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
# containerd would load its default profile into the machine's kernel, where it outlives the cluster.
disable_apparmor = true
cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = {networks} }}
registry = {{ config_path = {registries} }}
[plugins."io.containerd.nri.v1.nri"]
disable = {without_nri}
plugin_path = "/var/lib/nri/plugins"
"#
    )
}

fn kubelet(cluster: &Cluster, n: u16) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": cluster.pki.path("ca.crt")}},
        "tlsCertFile": cluster.pki.path(&format!("node{n}.crt")),
        "tlsPrivateKeyFile": cluster.pki.path(&format!("node{n}.key")),
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "staticPodPath": format!("/var/{STATIC_PODS}"),
        "volumePluginDir": "/var/lib/volume-plugins",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": false,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": false,
        // Nothing answers there, but without an address every pod gets a warning.
        "clusterDNS": ["10.96.0.10"],
        "resolvConf": "",
        // A full disk on the machine must not evict pods or remove images that cannot be pulled again.
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "maxPods": 250,
        "kubeAPIQPS": 500,
        "kubeAPIBurst": 1000,
        "eventRecordQPS": 500,
        "eventBurst": 1000,
    })
}

fn kubelet_flags(cluster: &Cluster, n: u16, options: &NodeOptions) -> Result<Vec<String>> {
    let (name, address) = (name(n), address(n));
    let kubeconfig = cluster.pki.kubeconfig(
        &name,
        &format!("system:node:{name}"),
        "system:nodes",
        &[&address],
    )?;
    let mut flags = vec![
        "--config=kubelet.json".to_owned(),
        format!("--kubeconfig={}", kubeconfig.display()),
        format!("--node-ip={address}"),
    ];
    if let Some(dir) = &options.kubelet_dir {
        let path = Path::new(dir);
        ensure!(
            path.starts_with("/var/lib")
                && path.components().all(|part| part != Component::ParentDir),
            "the kubelet's folder must be under /var/lib, the node's own disk; {dir} belongs to the machine"
        );
        flags.push(format!("--root-dir={dir}"));
    }
    for (flag, values) in [
        ("node-labels", &options.labels),
        ("register-with-taints", &options.taints),
    ] {
        if !values.is_empty() {
            flags.push(format!("--{flag}={}", values.join(",")));
        }
    }
    Ok(flags)
}
