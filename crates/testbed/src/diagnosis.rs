//! What a failed test prints about its cluster before that is removed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Cluster;

const NODE_COLUMNS: &str = "--output=custom-columns=NAME:.metadata.name,\
    READY:.status.conditions[?(@.type==\"Ready\")].status,TAINTS:.spec.taints[*].key";
const MAX_CONTAINER_LOGS: usize = 12;

/// Prints pods, nodes, recent events, and the container logs outside `default` and namespaces named `test*`.
pub(crate) async fn print(cluster: &Cluster) {
    let queries: [(&str, &[&str]); 3] = [
        ("pods", &["--all-namespaces", "--output=wide"]),
        ("nodes", &[NODE_COLUMNS]),
        ("events", &["--all-namespaces", "--sort-by=.lastTimestamp"]),
    ];
    for (resource, flags) in queries {
        match cluster
            .kubectl(&[&["get", resource, "--request-timeout=5s"], flags].concat())
            .await
        {
            Ok(table) => section(resource, &table, 40),
            Err(error) => {
                section(resource, &format!("{error:#}"), 2);
                print_daemon_logs(cluster);
                break;
            }
        }
    }
    let nodes = cluster.dir().join("nodes");
    for log in container_logs(&nodes).iter().take(MAX_CONTAINER_LOGS) {
        print_file(&nodes, log, 30);
    }
    // A node that failed to boot has no other way to say why, nor has a controller that runs outside any node.
    for log in children(&cluster.logs()).iter().filter(|log| {
        ["/node", "/berth-"]
            .iter()
            .any(|start| log.to_string_lossy().contains(start))
    }) {
        print_file(cluster.dir(), log, 15);
    }
}

/// Prints the last words of the control plane and the nodes.
pub(crate) fn print_daemon_logs(cluster: &Cluster) {
    for log in children(&cluster.logs()) {
        print_file(cluster.dir(), &log, 15);
    }
}

/// Newest first. They come from the nodes' disks, which works for a dead node or API server too.
fn container_logs(nodes: &Path) -> Vec<PathBuf> {
    // A pod's folder is named <namespace>_<name>_<uid>.
    let is_test = |pod: &Path| {
        let name = pod.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("default_") || name.starts_with("test")
    };
    let pods = children(nodes)
        .into_iter()
        .flat_map(|node| children(&node.join("log/pods")));
    let logs = pods
        .filter(|pod| !is_test(pod))
        .flat_map(|pod| children(&pod))
        .flat_map(|container| children(&container));
    let mut logs: Vec<_> = logs
        .filter(|log| log.metadata().is_ok_and(|file| file.len() > 0))
        .collect();
    logs.sort_by_cached_key(|log| {
        std::cmp::Reverse(log.metadata().and_then(|file| file.modified()).ok())
    });
    logs
}

fn children(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

fn print_file(base: &Path, file: &Path, lines: usize) {
    let title = file.strip_prefix(base).unwrap_or(file).to_string_lossy();
    section(
        &title,
        &String::from_utf8_lossy(&fs::read(file).unwrap_or_default()),
        lines,
    );
}

fn section(title: &str, text: &str, limit: usize) {
    let lines: Vec<_> = text.lines().collect();
    let skipped = lines.len().saturating_sub(limit);
    let note = if skipped > 0 {
        format!(" (last {limit} of {} lines)", lines.len())
    } else {
        String::new()
    };
    eprintln!("--- {title}{note}\n{}", lines[skipped..].join("\n"));
}
