//! The node agent. It installs every resolved profile, keeps the files intact, and reports what the node has.

mod adoption;
mod folder;
mod host;
pub mod kernel;
mod kubelet;
mod loader;
mod observer;
mod reporter;
mod retention;
mod sgx;
mod status;
mod view;

use std::{path::PathBuf, sync::Arc, time::Duration};

use berth_api::{Module, NodeError, NodeReportSpec, ProfileFile, ResolvedProfile};
use berth_runtime::within;
use futures::{StreamExt, stream::FuturesUnordered};
use kube::{Api, Client, api::ListParams};
use tokio::time::{Instant, sleep_until};

use crate::{
    folder::{Alarm, Folder, Inventory},
    host::{Findings, Host},
    kubelet::Locator,
    loader::Loader,
    observer::Observer,
    reporter::Reporter,
    retention::Retention,
    view::{Own, Snapshot, View},
};
pub use crate::{
    host::HostPath,
    kubelet::KubeletDir,
    observer::{Filter, LogFile, Observing},
    sgx::SgxOptions,
    status::Status,
};

/// How often every file is read again, in case a change went unnoticed.
const RESCAN: Duration = Duration::from_secs(30);
/// How soon a failure is tried again.
const RETRY: Duration = Duration::from_secs(2);

/// How an agent is configured.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The name of its node.
    pub node: String,
    /// The kubelet directories that nodes may have. The first is the default.
    pub kubelet_dirs: Vec<KubeletDir>,
    /// The UID of its own pod, by which it recognises the kubelet's directory. With `None` it does not check.
    pub pod_uid: Option<String>,
    /// How long a withdrawn file outlasts the last local pod that names it.
    pub keep_removed: Duration,
    /// Whether to watch the folder, besides reading it now and then. A machine has few inotify instances to give.
    pub inotify: bool,
    /// The optional modules to load profiles for, if the node has them.
    pub modules: Vec<Module>,
    /// Where the node's file system is mounted, for those.
    pub host_root: PathBuf,
    /// The paths to report on.
    pub host_paths: Vec<HostPath>,
    /// The SGX device plugin, if it is on.
    pub sgx: Option<SgxOptions>,
    /// Recording and denials.
    pub observing: Observing,
}

/// Runs an agent. It returns only if it has to be restarted.
pub async fn run(client: Client, options: Options, status: Arc<Status>) -> anyhow::Result<()> {
    let view = View::default();
    let (alarm, folder) = if options.inotify {
        Folder::watched()
    } else {
        Default::default()
    };
    let observer = Arc::new(Observer::new(
        &options.node,
        options.observing.clone(),
        status.clone(),
    ));
    let agent = Agent {
        observer: observer.clone(),
        loaders: options
            .modules
            .iter()
            .filter_map(|module| Loader::detect(*module, &options.host_root))
            .collect(),
        host: Host::new(&options),
        locator: Locator::new(&options),
        reporter: Reporter::new(client.clone(), &options.node),
        retention: Retention::new(options.keep_removed),
        resolved: Api::all(client.clone()),
        folder: Arc::new(folder),
        status,
    };
    let plugin = async {
        match &options.sgx {
            Some(sgx) => sgx.serve().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        never = Box::pin(observer.run(&client)) => match never {},
        never = plugin => match never {},
        never = view.follow(&client, &options.node) => match never {},
        ended = agent.run(&view, alarm) => ended,
    }
}

struct Agent {
    host: Host,
    loaders: Vec<Loader>,
    locator: Locator,
    observer: Arc<Observer>,
    reporter: Reporter,
    retention: Retention,
    resolved: Api<ResolvedProfile>,
    folder: Arc<Folder>,
    status: Arc<Status>,
}

impl Agent {
    async fn run(mut self, view: &View, mut alarm: Alarm) -> anyhow::Result<()> {
        let mut rescan = Instant::now() + RESCAN;
        loop {
            if rescan <= Instant::now() {
                self.folder.distrust(None);
                self.loaders.iter_mut().for_each(Loader::distrust);
                rescan = Instant::now() + RESCAN;
            }
            let wake = match view.snapshot() {
                Some(snapshot) => self.pass(view, snapshot).await?,
                None => None,
            };
            let mut loads: FuturesUnordered<_> = self
                .loaders
                .iter_mut()
                .map(|loader| async move { (loader.module, loader.finished().await) })
                .collect();
            tokio::select! {
                Some((module, done)) = loads.next() => {
                    let [loaded, unloaded] = done?;
                    self.status.count(module, loaded as u64, unloaded as u64);
                }
                () = view.changed() => {}
                () = self.host.changed() => {}
                () = alarm.rings(&self.folder) => {}
                () = sleep_until(wake.map_or(rescan, |wake| wake.min(rescan))) => {}
            }
        }
    }

    /// Brings the files and then the report up to date, and says when to do so again.
    async fn pass(
        &mut self,
        view: &View,
        mut snapshot: Snapshot,
    ) -> anyhow::Result<Option<Instant>> {
        let withheld = self.observer.prepare(&mut snapshot.wanted);
        let dir = self
            .locator
            .choose(snapshot.node.kubelet_dir_label.as_deref());
        let mut inventory = match dir.clone() {
            Ok(dir) => {
                let files = snapshot
                    .used
                    .iter()
                    .chain(snapshot.wanted.values().map(|wanted| &wanted.file));
                if snapshot.current
                    && let Err(error) = adoption::adopt(&dir.seccomp, files)
                {
                    tracing::warn!(%error, "cannot take over the profile folder");
                }
                let (folder, wanted) = (self.folder.clone(), snapshot.wanted.clone());
                tokio::task::spawn_blocking(move || folder.sync(&dir, &wanted)).await?
            }
            Err(error) => Inventory::failed(error),
        };
        inventory.errors.extend(withheld);
        let mut failed = !inventory.errors.is_empty();
        let load_again = self
            .loaders
            .iter_mut()
            .filter_map(|loader| loader.pass(&snapshot.wanted, &snapshot.used, &mut inventory))
            .min();
        let mut spec = report(
            &snapshot.node,
            dir.as_ref().ok(),
            &inventory,
            &self.host.findings,
        );
        spec.capabilities.extend(
            self.loaders
                .iter()
                .map(|loader| loader.module.word().into()),
        );
        let report_again = self.reporter.submit(view, &spec).await;
        self.status.count(Module::Seccomp, inventory.written, 0);
        self.status.update(&spec, self.reporter.has_reported());
        if (inventory.unmounted || self.host.findings.unmounted) && report_again.is_none() {
            anyhow::bail!(
                "a mounted directory was removed from the node; restarting to mount the new one"
            );
        }

        let unneeded = inventory
            .unwanted
            .into_iter()
            .filter(|file| snapshot.current && !snapshot.used.contains(file));
        let (due, remove_again) = self.retention.advance(unneeded.collect(), Instant::now());
        for file in due {
            // A loader starts on it at the next pass.
            failed |= file.module() != Module::Seccomp;
            if let Err(error) = self.remove(file.clone()).await {
                tracing::warn!(%file, error = format!("{error:#}"), "cannot remove a profile");
                failed = true;
            }
        }
        Ok([
            report_again,
            load_again,
            remove_again,
            failed.then(|| Instant::now() + RETRY),
        ]
        .into_iter()
        .flatten()
        .min())
    }

    /// A list is asked for, not the object: "not found" would also be the answer if the whole CRD were gone.
    async fn remove(&mut self, file: ProfileFile) -> anyhow::Result<()> {
        let params =
            ListParams::default().fields(&format!("metadata.name={}", file.resolved_name()));
        let found = within(
            Duration::from_secs(10),
            self.resolved.list_metadata(&params),
        )
        .await?;
        anyhow::ensure!(found.items.is_empty(), "its ResolvedProfile still exists");
        if let Some(loader) = self
            .loaders
            .iter_mut()
            .find(|loader| loader.module == file.module())
        {
            loader.unload(file);
            return Ok(());
        }
        let folder = self.folder.clone();
        tokio::task::spawn_blocking(move || folder.remove(&file)).await??;
        self.status.count(Module::Seccomp, 0, 1);
        Ok(())
    }
}

fn report(
    node: &Own,
    dir: Option<&KubeletDir>,
    inventory: &Inventory,
    host: &Findings,
) -> NodeReportSpec {
    let errors: Vec<NodeError> = inventory
        .errors
        .iter()
        .take(NodeReportSpec::MAX_ERRORS)
        .cloned()
        .collect();
    NodeReportSpec {
        node_uid: node.uid.clone(),
        // Copying this from the Node is sound: whatever a running process has checked, it checked in the current boot.
        boot_id: node.boot_id.clone(),
        capabilities: vec![Module::Seccomp.word().into()],
        folder: dir.map(KubeletDir::folder_on_host),
        installed: std::collections::BTreeMap::new(),
        profiles: inventory.installed.clone(),
        loading: inventory.loading,
        rejected: inventory.rejected.clone(),
        host_paths: host.paths.clone(),
        epc_bytes: host.epc_bytes,
        errors,
        warnings: Vec::new(),
    }
}
