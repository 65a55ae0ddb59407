//! A cluster's life: start it, run the caller's code on its network, remove it.

use std::os::unix::process::parent_id;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use futures::FutureExt;

use crate::cgroups::Cgroups;
use crate::cluster::Site;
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
    let programs = programs(&options)?;
    let mut watchdog = Watchdog::start(Cgroups::discover()?.parents())?;
    let site = Site {
        dir: watchdog.dir().to_owned(),
        netns: watchdog.netns(),
    };
    let result = on_network(&watchdog.netns(), async move || {
        let cluster = Cluster::create(options, site, programs).await?;
        if let Err(error) = cluster.start().await {
            diagnosis::print_daemon_logs(&cluster);
            return Err(error.context("the cluster did not start"));
        }
        supervise(&cluster, body)
            .await
            .unwrap_or_else(|panic| resume_unwind(panic))
    })?;
    watchdog.finish().context("cannot remove the cluster")?;
    Ok(result)
}

/// Installs all that a cluster with these options needs, and gives the folders of its programs.
pub fn programs(options: &Options) -> Result<Vec<PathBuf>> {
    host::prepare()?;
    let mut programs = vec![
        tools::install(&options.kubernetes)?,
        options.runtimes.install()?.join("bin"),
    ];
    programs.extend(tools::helm()?.parent().map(Path::to_owned));
    Ok(programs)
}

/// Runs `body` to its end on a runtime whose threads are all in this network namespace.
pub(crate) fn on_network<T: Send>(
    netns: &Path,
    body: impl AsyncFnOnce() -> Result<T> + Send,
) -> Result<T> {
    if env::var_os("NEXTEST").is_some() {
        end_with_parent();
    }
    // This fails only if a provider is installed already.
    rustls::crypto::aws_lc_rs::default_provider()
        .install_default()
        .ok();
    let inside = || {
        enter(netns)?;
        // Threads inherit the namespace of the thread that creates them, so the runtime has to be built here.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(AssertUnwindSafe(async { body().await }).catch_unwind());
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    };
    let name = thread::current().name().unwrap_or("testbed").to_owned();
    thread::scope(|scope| {
        let thread = thread::Builder::new()
            .name(name)
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, inside)?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// nextest gives each test a process group of its own, so a signal that kills nextest outright reaches no test.
fn end_with_parent() {
    let parent = parent_id();
    thread::spawn(move || {
        while parent_id() == parent {
            thread::sleep(Duration::from_millis(500));
        }
        std::process::exit(1);
    });
}

/// Runs `body`, and prints the state of the cluster if it fails or panics.
pub(crate) async fn supervise<T>(
    cluster: &Cluster,
    body: impl AsyncFnOnce(&Cluster) -> Result<T>,
) -> thread::Result<Result<T>> {
    let outcome = AssertUnwindSafe(async { body(cluster).await })
        .catch_unwind()
        .await;
    if !matches!(outcome, Ok(Ok(_))) {
        diagnosis::print(cluster).await;
    }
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
