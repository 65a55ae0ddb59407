//! A cluster's life: start it, run the caller's code on its network, remove it.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;

use crate::cgroups::Cgroups;
use crate::watchdog::Watchdog;
use crate::{Cluster, Options, diagnosis, host, tools};

/// Unoptimised futures of long tests outgrow the default of 2 MiB.
const STACK_SIZE: usize = 32 << 20;

/// Starts a cluster, runs `body` once every node is ready, and removes the cluster.
///
/// `body` runs on a multi-thread tokio runtime inside the cluster's network namespace, as do the sockets, threads
/// and processes it creates. If it fails or panics, the state of the cluster is printed first; a panic then goes on.
/// The cluster is removed even if this process is killed.
pub fn run<T: Send>(
    options: Options,
    body: impl AsyncFnOnce(&Cluster) -> Result<T> + Send,
) -> Result<T> {
    host::prepare()?;
    let mut programs = vec![tools::install(&options.kubernetes)?];
    programs.extend(tools::helm()?.parent().map(Path::to_owned));
    // This fails only if a provider is installed already.
    rustls::crypto::aws_lc_rs::default_provider()
        .install_default()
        .ok();

    let cgroups = Cgroups::discover()?;
    let mut watchdog = Watchdog::start(cgroups.parents())?;
    let inside = || {
        enter(&watchdog.netns())?;
        // Threads inherit the namespace of the thread that creates them, so the runtime has to be built here.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .build()?;
        let cluster = runtime.block_on(Cluster::new(options, &watchdog, programs, cgroups))?;
        let outcome = runtime.block_on(supervise(&cluster, body));
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    };
    let name = thread::current().name().unwrap_or("testbed").to_owned();
    let result = thread::scope(|scope| {
        let thread = thread::Builder::new()
            .name(name)
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, inside)?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    })?;
    watchdog.finish().context("cannot remove the cluster")?;
    Ok(result)
}

async fn supervise<T>(
    cluster: &Cluster,
    body: impl AsyncFnOnce(&Cluster) -> Result<T>,
) -> thread::Result<Result<T>> {
    if let Err(error) = cluster.start().await {
        diagnosis::print_daemon_logs(cluster);
        return Ok(Err(error.context("the cluster did not start")));
    }
    let outcome = AssertUnwindSafe(async { body(cluster).await })
        .catch_unwind()
        .await;
    match &outcome {
        Ok(Ok(_)) => return outcome,
        Ok(Err(error)) => diagnosis::headline(&format!("{error:#}")),
        Err(panic) => diagnosis::headline(
            panic
                .downcast_ref::<String>()
                .map_or("an assertion failed", String::as_str),
        ),
    }
    diagnosis::print(cluster).await;
    outcome
}

#[cfg(target_os = "linux")]
fn enter(netns: &Path) -> Result<()> {
    use std::os::fd::AsFd;

    use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

    move_into_link_name_space(
        std::fs::File::open(netns)?.as_fd(),
        Some(LinkNameSpaceType::Network),
    )
    .context("cannot enter the cluster's network namespace")
}

#[cfg(not(target_os = "linux"))]
fn enter(_: &Path) -> Result<()> {
    anyhow::bail!("network namespaces need Linux")
}
