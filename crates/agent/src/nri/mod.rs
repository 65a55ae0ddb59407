//! Holding containers through NRI: the agent's part.
//!
//! ```text
//! watches, installer --> Facts --plan--> Orders --> the connection to the runtime (link), on a thread of its own
//!                          ^                 +----> the files of the host plugin (upkeep)
//!                       confirm
//! ```
//!
//! None of it waits for the agent's main loop, which a slow disk or API server can hold up.

mod confirm;
mod facts;
mod link;
mod plan;
#[cfg(test)]
mod tests;
mod upkeep;

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use berth_api::{Module, NodeWarning, NriReport, names};
use berth_nri::{
    Orders,
    files::{PluginDir, RUN, RunDir, Word, read_json},
};
use berth_runtime::{feed::News, within};
use kube::{Client, api::GetParams, core::Request};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use self::{
    facts::Facts,
    link::Link,
    upkeep::{Standing, Upkeep},
};
use crate::{
    RESCAN, RETRY,
    inventory::Inventory,
    view::{Profiles, Source},
};

/// An agent that is told to stop has ten seconds.
const LAST_READ_TIMEOUT: Duration = Duration::from_secs(5);

/// How containers are held.
#[derive(Clone, Debug)]
pub struct NriOptions {
    /// The runtime's socket for plugins.
    pub socket: PathBuf,
    /// The runtime's folder of plugins, if there is to be a host plugin.
    pub plugin_dir: Option<PathBuf>,
    /// The file with the id of the node's present boot.
    pub boot_id_file: PathBuf,
    /// Berth's namespace.
    pub namespace: String,
    /// How long a container waits for its profile at most. `None` means for ever.
    pub max_hold: Option<Duration>,
    /// Whether the control plane's static pods are held too.
    pub hold_control_plane: bool,
}

/// Decides which containers wait, and tells the plugins.
pub struct Guard {
    options: NriOptions,
    run: RunDir,
    facts: Mutex<Facts>,
    facts_changed: watch::Sender<()>,
    link: Arc<Link>,
    next_boot: watch::Sender<Option<Orders>>,
    upkeep: Option<Arc<Upkeep>>,
    host_plugin: Mutex<Option<Standing>>,
    /// Why the orders of this boot cannot be stored, if they cannot.
    unstored: Mutex<Option<NodeWarning>>,
    report_changed: Arc<Notify>,
}

impl Guard {
    /// Does nothing yet.
    pub fn new(options: NriOptions) -> anyhow::Result<Self> {
        // The Node may still name the last boot, in which every rule was met.
        let boot_id = std::fs::read_to_string(&options.boot_id_file)
            .with_context(|| format!("cannot read {}", options.boot_id_file.display()))?;
        let (run, report_changed) = (RunDir(RUN.into()), Arc::<Notify>::default());
        let source = std::env::current_exe()?.with_file_name("berth-nri");
        let upkeep = |dir| Arc::new(Upkeep::new(source, PluginDir(dir), run.clone()));
        Ok(Self {
            facts: Mutex::new(Facts::new(boot_id.trim())),
            facts_changed: watch::Sender::default(),
            link: Arc::new(Link::new(options.socket.clone(), report_changed.clone())),
            next_boot: watch::Sender::default(),
            upkeep: options.plugin_dir.clone().map(upkeep),
            host_plugin: Mutex::default(),
            unstored: Mutex::default(),
            report_changed,
            run,
            options,
        })
    }

    pub(crate) fn hear(&self, source: Source, news: &News<'_>) {
        if self.facts.lock().hear(source, news, berth_nri::now()) {
            self.facts_changed.send_replace(());
        }
    }

    pub(crate) fn note_installed(&self, modules: Vec<Module>, inventory: &Inventory) {
        if self
            .facts
            .lock()
            .note_installed(modules, inventory, berth_nri::now())
        {
            self.facts_changed.send_replace(());
        }
    }

    /// Returns when [`Self::report`] may have changed.
    pub(crate) async fn changed(&self) {
        self.report_changed.notified().await;
    }

    pub(crate) fn report(&self) -> (NriReport, Vec<NodeWarning>) {
        let (connected, warning) = self.link.standing(berth_nri::now());
        let host_plugin = self.host_plugin.lock().clone();
        let report = NriReport {
            connected,
            host_plugin: host_plugin.as_ref().map(|standing| standing.state),
        };
        let mut warnings = Vec::from_iter(warning);
        warnings.extend(
            host_plugin
                .into_iter()
                .flat_map(|standing| standing.warnings),
        );
        warnings.extend(self.unstored.lock().clone());
        (report, warnings)
    }

    pub(crate) async fn run(&self, client: &Client, profiles: &Profiles) -> Infallible {
        let inherited = self.inherited_orders();
        self.link.start(inherited.clone());
        tokio::select! {
            never = self.keep_orders(profiles, inherited) => never,
            never = self.confirm_profiles(client) => never,
            never = self.keep_host_plugin() => never,
        }
    }

    /// What the last agent said in this boot or, if this is the first, what the host plugin has been going by.
    fn inherited_orders(&self) -> Orders {
        if let Ok(Some(Word { orders, .. })) = read_json(&self.run.word()) {
            return orders;
        }
        let of_host_plugin = || {
            let started: Duration = read_json(&self.run.started()).ok()??;
            let dir = PluginDir(self.options.plugin_dir.clone()?);
            let stored: Orders = read_json(&dir.orders()).ok()??;
            Some(stored.starting_at(started))
        };
        of_host_plugin().unwrap_or_default()
    }

    async fn keep_orders(&self, profiles: &Profiles, mut orders: Orders) -> Infallible {
        let (mut facts_changed, mut profiles_changed) =
            (self.facts_changed.subscribe(), profiles.subscribe());
        let mut stored: Option<Word> = None;
        loop {
            let now = berth_nri::now();
            let (planned, pods) = {
                let mut facts = self.facts.lock();
                facts.set_wanted(profiles.wanted());
                (
                    plan::plan(&facts, &self.options, &orders, now),
                    facts.for_link(),
                )
            };
            if let Some(planned) = planned {
                orders = planned.now;
                self.next_boot.send_replace(Some(planned.next_boot));
            }
            // The host plugin is asked after the agent, so it has to know first.
            let is_fresh = |word: &Word| word.orders == orders && now < word.written + RESCAN;
            if !stored.as_ref().is_some_and(is_fresh) {
                stored = self.store(&orders, now);
            }
            self.link.update(orders.clone(), pods);
            tokio::select! {
                _ = facts_changed.changed() => {}
                _ = profiles_changed.changed() => {}
                () = sleep(if stored.is_some() { RESCAN } else { RETRY }) => {}
            }
        }
    }

    fn store(&self, orders: &Orders, now: Duration) -> Option<Word> {
        let word = Word {
            written: now,
            host_plugin: self.upkeep.is_some(),
            orders: orders.clone(),
        };
        let written = self.run.write_word(&word);
        let warning = written
            .as_ref()
            .err()
            .map(|error| upkeep::cannot_write(&self.run.word(), error));
        self.set_reported(&self.unstored, warning);
        written.is_ok().then_some(word)
    }

    async fn confirm_profiles(&self, client: &Client) -> Infallible {
        let mut facts_changed = self.facts_changed.subscribe();
        loop {
            facts_changed.mark_unchanged();
            let (due, next) = self
                .facts
                .lock()
                .take_questions(self.options.max_hold, berth_nri::now());
            if due.is_empty() {
                timeout(next.unwrap_or(RESCAN), facts_changed.changed())
                    .await
                    .ok();
                continue;
            }
            let reads = due
                .iter()
                .map(|question| confirm::latest(client, &question.file));
            let answers = futures::future::join_all(reads).await;
            let mut facts = self.facts.lock();
            for (question, latest) in due.iter().zip(answers) {
                facts.answer(question, latest);
            }
            self.facts_changed.send_replace(());
        }
    }

    async fn keep_host_plugin(&self) -> Infallible {
        let Some(upkeep) = &self.upkeep else {
            return std::future::pending().await;
        };
        let mut next_boot = self.next_boot.subscribe();
        loop {
            let (upkeep, orders) = (upkeep.clone(), next_boot.borrow_and_update().clone());
            let stored = orders.clone();
            if let Ok(standing) = spawn_blocking(move || upkeep.pass(&orders?)).await {
                self.set_reported(&self.host_plugin, standing);
            }
            timeout(RETRY, next_boot.wait_for(|latest| *latest != stored))
                .await
                .ok();
        }
    }

    fn set_reported<T: PartialEq>(&self, field: &Mutex<T>, value: T) {
        let mut field = field.lock();
        if *field != value {
            *field = value;
            self.report_changed.notify_one();
        }
    }

    /// For an agent that has been told to stop. That also happens at an upgrade and before a reboot, so it removes the
    /// host plugin only if its DaemonSet no longer asks for one there.
    pub async fn leave(&self, client: &Client) {
        let (Some(upkeep), Some(dir)) = (&self.upkeep, &self.options.plugin_dir) else {
            return;
        };
        let sets = Request::new(format!(
            "/apis/apps/v1/namespaces/{}/daemonsets",
            self.options.namespace
        ));
        let Ok(request) = sets.get(names::AGENT, &GetParams::default()) else {
            return;
        };
        let is_wanted = match within(LAST_READ_TIMEOUT, client.request_text(request)).await {
            Ok(json) => asks_for(&json, &format!("--nri-plugin-dir={}", dir.display())),
            // The right to read it goes with the chart value, and the account with the install.
            Err(error) => !error
                .status()
                .is_some_and(|status| matches!(status.code, 401 | 403 | 404)),
        };
        if is_wanted {
            return;
        }
        match upkeep.remove() {
            Ok(()) => tracing::info!("removed the host plugin"),
            Err(error) => tracing::warn!(%error, "cannot remove the host plugin"),
        }
    }
}

/// Whether a DaemonSet is there to stay, and its pods will be agents with this flag.
fn asks_for(json: &str, flag: &str) -> bool {
    let set: Value = serde_json::from_str(json).unwrap_or_default();
    let containers = set["spec"]["template"]["spec"]["containers"].as_array();
    let lists = containers
        .into_iter()
        .flatten()
        .filter_map(|one| one["args"].as_array());
    let flags: Vec<&str> = lists.flatten().filter_map(Value::as_str).collect();
    let is_handing_back = flags.iter().any(|own| own.starts_with("--hand-back"));
    set["metadata"]["deletionTimestamp"].is_null() && flags.contains(&flag) && !is_handing_back
}
