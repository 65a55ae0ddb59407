//! The one cluster that most tests share. It has one node, and Berth is installed with [`VALUES`].
//!
//! `cargo xtask test` starts it with [`host`], and each test's process joins it with [`beside_others`] or [`alone`].
//! A lock keeps the second kind apart. A test that is run in any other way starts such a cluster for itself.

mod tidy;

use std::fs::File;
use std::panic::resume_unwind;
use std::path::Path;
use std::{env, io};

use anyhow::{Context, Result};

use crate::cluster::Site;
use crate::product::CONTROLLER_ON_NODE1;
use crate::{Cluster, Options, runner};

/// The variable that tells a test where the shared cluster is. Its value is [`Cluster::invitation`].
pub const VARIABLE: &str = "BERTH_SHARED_CLUSTER";

/// The chart's values.
pub const VALUES: &[&str] = &[
    // Tests add nodes, and break them.
    CONTROLLER_ON_NODE1,
    // No clock comes to the rescue of a guard: a file goes at once, and no hold begins or ends by itself.
    "agent.keepRemoved=0s",
    "taint.lagGrace=5m",
    "maxHold=never",
    // These change nothing until a test makes use of them.
    "recording.enabled=true",
    "denials.enabled=true",
    "supplyPullSecrets=true",
    "sidecars.inPlace=true",
    "monitoring.dashboard=true",
    "agent.hostPaths={/run/aesmd/aesm.socket,/var/run/aesmd/aesm.socket}",
    "kubelet.dirs={/var/lib/kubelet,/var/lib/k0s/kubelet}",
];

fn options(image: &Path) -> Options {
    Options {
        nodes: 1,
        images: vec![image.into()],
        ..Options::default()
    }
}

/// Starts the cluster, and keeps it while `body` runs.
pub fn host<T: Send>(
    image: &Path,
    body: impl AsyncFnOnce(&Cluster) -> Result<T> + Send,
) -> Result<T> {
    crate::run(options(image), async move |cluster| {
        cluster.install(VALUES).await?;
        body(cluster).await
    })
}

/// Runs a test while others run. It keeps to [`Cluster::namespace`], and names all else by [`Cluster::prefixed`].
pub fn beside_others(
    image: &Path,
    test: impl AsyncFnOnce(&Cluster) -> Result<()> + Send,
) -> Result<()> {
    visit(image, File::lock_shared, async move |cluster| {
        let outcome = runner::supervise(cluster, test).await;
        let tidied = tidy::remove_own(cluster).await;
        outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        tidied.context("cannot tidy up after the test")
    })
}

/// Runs a test that counts what the whole cluster holds, adds nodes, or stops a part of Berth for a while.
///
/// It finds the cluster as it was just after the install, and that state is restored when it ends.
pub fn alone(image: &Path, test: impl AsyncFnOnce(&Cluster) -> Result<()> + Send) -> Result<()> {
    visit(image, File::lock, async move |cluster| {
        tidy::restore(cluster)
            .await
            .context("cannot clear the cluster for the test")?;
        let outcome = runner::supervise(cluster, test).await;
        let tidied = tidy::restore(cluster).await;
        outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        tidied.context("cannot tidy up after the test")
    })
}

/// How a test takes the lock on the cluster.
type Lock = fn(&File) -> io::Result<()>;

fn visit(
    image: &Path,
    lock: Lock,
    body: impl AsyncFnOnce(&Cluster) -> Result<()> + Send,
) -> Result<()> {
    let Ok(invitation) = env::var(VARIABLE) else {
        return host(image, async move |cluster| {
            let site = cluster.site().clone();
            tokio::task::block_in_place(|| join(image, &site, body))
        });
    };
    let site: Site = serde_json::from_str(&invitation)?;
    let turn = File::create(site.dir.join("turn.lock")).context("the shared cluster is gone")?;
    lock(&turn)?;
    join(image, &site, body)
}

fn join(
    image: &Path,
    site: &Site,
    body: impl AsyncFnOnce(&Cluster) -> Result<()> + Send,
) -> Result<()> {
    let options = options(image);
    let programs = runner::programs(&options)?;
    runner::on_network(&site.netns, async move || {
        let cluster = Cluster::join(options, site.clone(), programs).await?;
        body(&cluster).await
    })
}

impl Cluster {
    /// The value of [`VARIABLE`] that lets other processes join this cluster.
    pub fn invitation(&self) -> Result<String> {
        Ok(serde_json::to_string(self.site())?)
    }

    /// A name that no other test on this cluster uses, for an object or a label outside the test's namespace.
    pub fn prefixed(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace())
    }
}
