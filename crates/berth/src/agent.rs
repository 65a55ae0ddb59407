//! `berth agent`

use std::{sync::Arc, time::Duration};

use berth_agent::{KubeletDir, Options, Status};
use berth_runtime::ops;

use crate::{args, process};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: args::Connection,
    /// The name of this node
    #[arg(long, env = "NODE_NAME")]
    node: String,
    /// A directory that the kubelet may use, as DIR, or as DIR=MOUNT if DIR/seccomp is mounted at MOUNT
    #[arg(long = "kubelet-dir", default_value = "/var/lib/kubelet", value_name = "DIR")]
    kubelet_dirs: Vec<KubeletDir>,
    /// The UID of this pod, by which the kubelet's directory is recognised [default: do not check]
    #[arg(long, env = "POD_UID")]
    pod_uid: Option<String>,
    /// How long the file of a removed profile outlasts the last pod here that names it
    #[arg(long, default_value = "2m", value_parser = args::duration)]
    keep_removed: Duration,
    /// The port of the probes and metrics
    #[arg(long, default_value_t = 9781)]
    metrics_port: u16,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = process::stop_signal()?;
    let client = args.connection.client().await?;
    let Args { node, kubelet_dirs, pod_uid, keep_removed, metrics_port, .. } = args;
    let options = Options { node, kubelet_dirs, pod_uid, keep_removed, inotify: true };
    let status = Arc::new(Status::default());
    let probed = status.clone();
    tokio::select! {
        ended = ops::serve(metrics_port, status.registry(), move || probed.readiness(), || {}) => ended,
        ended = berth_agent::run(client, options, status.clone()) => ended,
        () = stop => Ok(()),
    }
}
