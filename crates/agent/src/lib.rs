//! The node agent. It installs every resolved profile, keeps the files intact, and reports what the node has.

mod adoption;
mod contents;
mod folder;
mod host;
mod installer;
mod inventory;
pub mod kernel;
mod kubelet;
mod loader;
mod nri;
mod observer;
mod reporter;
mod retention;
mod runtime;
mod sgx;
mod simulation;
mod status;
mod view;

use std::{collections::BTreeMap, mem, path::PathBuf, sync::Arc, time::Duration};

use berth_api::{Module, NodeReportSpec, ProfileFile};
use futures::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use kube::Client;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

pub use crate::{
    adoption::hand_back,
    host::HostPath,
    kubelet::KubeletDir,
    nri::{Guard, NriOptions},
    observer::{Filter, LogFile, Observing},
    sgx::SgxOptions,
    simulation::Simulation,
    status::Status,
};
use crate::{
    contents::Contents,
    folder::{Alarm, Folder},
    host::Host,
    installer::{Installer, Task},
    inventory::{Inventory, Sets},
    kubelet::Locator,
    loader::Loader,
    observer::Observer,
    reporter::Reporter,
    retention::Retention,
    view::{Profiles, Snapshot, View, WantedFiles},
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
    /// Whether the report lists every installed profile, besides the digest of them all.
    pub list_profiles: bool,
    /// Whether to watch the folder, besides reading it now and then. A machine has few inotify instances to give.
    pub inotify: bool,
    /// The optional modules to load profiles for, if the node has them.
    pub modules: Vec<Module>,
    /// Where the node's file system is mounted, for those.
    pub host_root: PathBuf,
    /// Where the folder is mounted that has the node's runtime. With `None` it does not look for that.
    pub runtime_dir: Option<PathBuf>,
    /// The paths to report on.
    pub host_paths: Vec<HostPath>,
    /// The SGX device plugin, if it is on.
    pub sgx: Option<SgxOptions>,
    /// Recordings, denials and audits.
    pub observing: Observing,
}

/// Runs an agent. With a guard it also holds containers. It returns only if it has to be restarted.
pub async fn run(
    client: Client,
    options: Options,
    guard: Option<Arc<Guard>>,
    status: Arc<Status>,
) -> anyhow::Result<()> {
    let (alarm, folder) = if options.inotify {
        Folder::watched()
    } else {
        Default::default()
    };
    let profiles = Arc::<Profiles>::default();
    let view = View::new(profiles.clone(), Arc::default());
    let follow = view.follow(&client, &options.node, guard.as_deref());
    let mut agent = Agent::new(&client, &options, folder, status);
    agent.guard.clone_from(&guard);
    let hold_containers = async {
        match &guard {
            Some(guard) => guard.run(&client, &profiles).await,
            None => std::future::pending().await,
        }
    };
    let observer = agent.observer.clone();
    let plugin = async {
        match &options.sgx {
            Some(sgx) => sgx.serve().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        never = Box::pin(observer.run(&client)) => match never {},
        never = Box::pin(hold_containers) => match never {},
        never = plugin => match never {},
        never = Box::pin(follow) => match never {},
        ended = agent.run(view, alarm) => ended,
    }
}

struct Agent {
    guard: Option<Arc<Guard>>,
    host: Host,
    installer: Installer,
    list_profiles: bool,
    locator: Locator,
    observer: Arc<Observer>,
    reporter: Reporter,
    retention: Retention,
    sets: Sets,
    status: Arc<Status>,
    /// Where agents share a process, each pass needs one of these.
    turns: Option<Arc<Semaphore>>,
}

impl Agent {
    fn new(client: &Client, options: &Options, folder: Folder, status: Arc<Status>) -> Self {
        folder.look_for_runtime(options.runtime_dir.clone());
        let detect = |module: &Module| Loader::detect(*module, &options.host_root);
        let observer = Observer::new(&options.node, options.observing.clone(), status.clone());
        Self {
            guard: None,
            host: Host::new(options),
            installer: Installer {
                client: client.clone(),
                folder: Arc::new(folder),
                loaders: options.modules.iter().filter_map(detect).collect(),
                contents: Contents::default(),
                status: status.clone(),
            },
            list_profiles: options.list_profiles,
            locator: Locator::new(options),
            observer: Arc::new(observer),
            reporter: Reporter::new(client.clone(), &options.node),
            retention: Retention::new(options.keep_removed),
            sets: Sets::default(),
            status,
            turns: None,
        }
    }

    async fn run(mut self, mut view: View, mut alarm: Alarm) -> anyhow::Result<()> {
        let mut rescan = Instant::now() + RESCAN;
        loop {
            if rescan <= Instant::now() {
                self.installer.distrust();
                rescan = Instant::now() + RESCAN;
            }
            let turn = match &self.turns {
                Some(turns) => Some(turns.clone().acquire_owned().await?),
                None => None,
            };
            let wake = match view.snapshot() {
                Some(snapshot) => self.pass(&view, snapshot).await?,
                None => None,
            };
            drop(turn);
            let mut loads: FuturesUnordered<_> = self
                .installer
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
                () = self.observer.changed() => {}
                Some(()) = OptionFuture::from(self.guard.as_deref().map(Guard::changed)) => {}
                () = alarm.rings(&self.installer.folder) => {}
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
        let label = snapshot.node.kubelet_dir_label.as_deref();
        let dir = self.locator.choose(label);
        let folder = &self.installer.folder;
        folder.note_runtime(snapshot.node.has_recent_runtime);
        let arrivals = mem::take(&mut snapshot.arrivals);
        self.installer.receive(&arrivals);
        if snapshot.wanted_is_current {
            drop(arrivals);
        } else {
            self.installer.install_early(&dir, arrivals).await?;
        }
        let Some(all_wanted) = &snapshot.wanted else {
            return Ok(None);
        };

        let mut wanted = all_wanted.clone();
        let withheld = self.observer.prepare(&mut wanted);
        if let Ok(dir) = &dir {
            adopt(dir, &snapshot, &wanted);
        }
        let task = Task {
            dir: &dir,
            wanted: &wanted,
            is_current: snapshot.wanted_is_current,
            used: &snapshot.used,
        };
        let (mut inventory, install_again) = self.installer.install(&task).await?;
        inventory.errors.extend(withheld);
        if let Some(guard) = &self.guard {
            guard.note_installed(self.installer.modules(), &inventory);
        }
        let retry = (!inventory.errors.is_empty()).then(|| Instant::now() + RETRY);

        let mut spec = self.report(&snapshot, all_wanted, dir.as_ref().ok(), &inventory);
        let changed_at = |file: &ProfileFile| {
            let is_installed = inventory.installed.contains_key(&file.resolved_name());
            folder::changed_at(dir.as_ref().ok().filter(|_| is_installed)?, file)
        };
        spec.audits = self
            .observer
            .audits(&view.local.report(), &snapshot.used, changed_at);
        let report_again = self.reporter.submit(&view.local, &spec).await;
        let has_reported = self.reporter.has_reported();
        self.status
            .update(&spec, inventory.installed.len(), has_reported);
        if (inventory.unmounted || self.host.findings.unmounted) && report_again.is_none() {
            anyhow::bail!(
                "a mounted directory was removed from the node; restarting to mount the new one"
            );
        }

        let remove_again = self.remove_unneeded(&snapshot, inventory.unwanted).await;
        let wakes = [install_again, retry, report_again, remove_again];
        Ok(wakes.into_iter().flatten().min())
    }

    fn report(
        &mut self,
        snapshot: &Snapshot,
        wanted: &WantedFiles,
        dir: Option<&KubeletDir>,
        inventory: &Inventory,
    ) -> NodeReportSpec {
        let modules = self.installer.modules();
        let mut warnings = [self.observer.warnings(&modules), snapshot.warnings.clone()].concat();
        warnings.extend(inventory.doubt.clone());
        let (nri, about_nri) = self.guard.as_deref().map(Guard::report).unzip();
        warnings.extend(about_nri.into_iter().flatten());
        warnings.sort();
        warnings.dedup();
        self.status.set_warnings(&warnings);
        warnings.truncate(NodeReportSpec::MAX_WARNINGS);
        let errors = inventory.errors.iter().take(NodeReportSpec::MAX_ERRORS);
        let profiles = if self.list_profiles {
            inventory.installed.clone()
        } else {
            BTreeMap::new()
        };
        NodeReportSpec {
            node_uid: snapshot.node.uid.clone(),
            // Copying this from the Node is sound: whatever a running process has checked, it checked in the current boot.
            boot_id: snapshot.node.boot_id.clone(),
            capabilities: modules.iter().map(|module| module.word().into()).collect(),
            folder: dir.map(KubeletDir::folder_on_host),
            installed: self.sets.summarise(&modules, wanted, inventory),
            profiles,
            loading: inventory.loading,
            rejected: inventory.rejected.clone(),
            host_paths: self.host.findings.paths.clone(),
            epc_bytes: self.host.findings.epc_bytes,
            nri,
            audits: Vec::new(),
            errors: errors.cloned().collect(),
            warnings,
        }
    }

    /// Removes the files that have been unneeded for long enough, and says when to look again.
    async fn remove_unneeded(
        &mut self,
        snapshot: &Snapshot,
        mut unwanted: Vec<ProfileFile>,
    ) -> Option<Instant> {
        let knows_every_need =
            snapshot.wanted_is_current && snapshot.used_is_current && !snapshot.may_need_more;
        unwanted.retain(|file| knows_every_need && !snapshot.used.contains(file));
        let (due, next) = self.retention.advance(unwanted, Instant::now());
        let mut is_unfinished = false;
        for file in due {
            // A loader starts on it at the next pass.
            is_unfinished |= file.module() != Module::Seccomp;
            if let Err(error) = self.installer.remove(file.clone()).await {
                tracing::warn!(%file, error = format!("{error:#}"), "cannot remove a profile");
                is_unfinished = true;
            }
        }
        let retry = is_unfinished.then(|| Instant::now() + RETRY);
        next.into_iter().chain(retry).min()
    }
}

/// Takes over the folder of the Security Profiles Operator, once every file that is needed from it is known.
fn adopt(dir: &KubeletDir, snapshot: &Snapshot, wanted: &WantedFiles) {
    if !snapshot.wanted_is_current || !snapshot.used_is_current {
        return;
    }
    let wanted = wanted.values().map(|wanted| &wanted.file);
    if let Err(error) = adoption::adopt(&dir.seccomp, snapshot.used.iter().chain(wanted)) {
        tracing::warn!(%error, "cannot take over the profile folder");
    }
}
