//! Watches what containers do, for recordings, denials and audits. This file has the I/O, and `state.rs` the routes:
//!
//! ```text
//! the recorder's probe -------+--> Traces -------------> Trace objects
//! audit records --> Listener -+
//! the probe of verdicts ------+--> Waiting -+-> Denials --> lines, metrics
//!                                           +-> Events
//!                                           +-> Audits ---> the node's report
//! ```

mod audits;
mod denials;
mod events;
mod filter;
mod listener;
mod log;
mod pods;
mod roster;
#[cfg(test)]
mod samples;
mod sight;
mod sources;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod traces;
mod waiting;

use std::{collections::BTreeSet, convert::Infallible, io::Write, sync::Arc, time::Duration};

use berth_api::{Module, NodeError, NodeWarning, ProfileFile, audit::NodeAudit, recording::Method};
use berth_runtime::{
    feed::{self, News, Pace},
    within,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

pub(crate) use self::denials::Series;
use self::state::State;
pub use self::{filter::Filter, log::LogFile};
use crate::{
    Status,
    view::{self, Stored, Wanted, WantedFiles},
};

const TICK: Duration = Duration::from_secs(1);
const LIMIT: Duration = Duration::from_secs(10);

/// What the agent watches.
#[derive(Clone, Debug, Default)]
pub struct Observing {
    /// Whether it records.
    pub recording: bool,
    /// Whether it tells of denials.
    pub denials: bool,
    /// Which of them.
    pub filters: Vec<Filter>,
    /// Where to, besides standard output.
    pub file: Option<LogFile>,
}

impl Observing {
    /// Either gives the agent the capabilities that watching takes.
    fn is_on(&self) -> bool {
        self.recording || self.denials
    }
}

/// What never changes while the agent runs.
struct Settings {
    node: String,
    options: Observing,
    status: Arc<Status>,
}

pub(crate) struct Observer {
    settings: Settings,
    state: Mutex<State>,
    audits_changed: Notify,
}

impl Observer {
    pub fn new(node: &str, options: Observing, status: Arc<Status>) -> Self {
        let node = node.into();
        Self {
            settings: Settings {
                node,
                options,
                status,
            },
            state: Mutex::default(),
            audits_changed: Notify::new(),
        }
    }

    /// Starts the sources that the wanted profiles need, before those are installed. The profile of a recorder that
    /// does not work is taken out of `wanted`. An audited profile stays, seen or not.
    pub fn prepare(&self, wanted: &mut WantedFiles) -> Vec<NodeError> {
        let of_recorders: Vec<(String, Method)> = wanted
            .iter()
            .filter_map(|(name, one)| Some((name.clone(), Method::of(&one.file)?)))
            .collect();
        let audited: Vec<&Wanted> = wanted.values().filter(|one| one.is_audited).collect();
        let mut state = self.state.lock();
        state.methods = of_recorders.iter().map(|(_, method)| *method).collect();
        for (file, call) in state.audits.set_versions(&audited) {
            self.settings.status.forget_would_deny(&file, &call);
        }
        state.adjust(&self.settings);

        let mut errors = Vec::new();
        for (name, method) in of_recorders {
            if let Err(message) = state.sources.recorder_since(method) {
                Arc::make_mut(wanted).remove(&name);
                errors.push(NodeError {
                    profile: Some(name),
                    reason: "RecorderFailed".into(),
                    message,
                });
            }
        }
        errors
    }

    /// What the report is to say of audits. `used` are the files that local pods name, and `changed_at` tells when a
    /// file last changed on the node, if the wanted version is there.
    pub fn audits(
        &self,
        stored: &Stored,
        used: &BTreeSet<ProfileFile>,
        changed_at: impl Fn(&ProfileFile) -> Option<Timestamp>,
    ) -> Vec<NodeAudit> {
        let State { audits, roster, .. } = &mut *self.state.lock();
        if let Some(earlier) = stored.audits() {
            audits.seed(earlier);
        }
        if !self.settings.options.is_on() {
            audits.note_named(used);
        }
        audits.set_files(changed_at);
        audits.update(roster.pods().as_deref(), Instant::now());
        audits.reported()
    }

    /// Returns once [`Self::audits`] has something new.
    pub async fn changed(&self) {
        self.audits_changed.notified().await;
    }

    /// What keeps the observer from its work, on a node that has these modules.
    pub fn warnings(&self, modules: &[Module]) -> Vec<NodeWarning> {
        let state = self.state.lock();
        let mut warnings = state.roster.warnings();
        if self.settings.options.denials
            && let Some(message) = state.sources.sight().unseen_denials(modules)
        {
            let reason = NodeWarning::AUDIT_UNAVAILABLE.into();
            warnings.push(NodeWarning { reason, message });
        }
        warnings
    }

    pub async fn run(&self, client: &Client) -> Infallible {
        if !self.settings.options.is_on() {
            return std::future::pending().await;
        }
        let pods = view::Source::Pods.of_node(&self.settings.node);
        let pace = Pace {
            cached_lists: true,
            ..Pace::PROMPT
        };
        let hear = |news: News<'_>| self.state.lock().hear_of_pods(&news, &self.settings);
        tokio::select! {
            never = feed::follow_at(pace, client, &pods, hear) => never,
            never = self.listen() => never,
            never = self.report(client) => never,
        }
    }

    async fn listen(&self) -> Infallible {
        loop {
            let socket = self.state.lock().sources.socket();
            let Some(socket) = socket else {
                sleep(TICK / 10).await;
                continue;
            };
            let has_read_all = self.state.lock().read_records(&self.settings);
            if has_read_all {
                timeout(TICK, socket.ready()).await.ok();
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    async fn report(&self, client: &Client) -> Infallible {
        loop {
            sleep(TICK).await;
            let due = self.state.lock().tick(&self.settings);
            if due.report {
                self.audits_changed.notify_one();
            }
            self.print(&due.lines).await;
            for (name, spec, is_known) in due.traces {
                match within(LIMIT, store::trace(client, &name, spec, is_known)).await {
                    Ok(stored) => self.state.lock().traces.stored(&name, stored),
                    Err(error) => tracing::warn!(trace = name, %error, "cannot write a trace"),
                }
            }
            for event in &due.events {
                post(client, event).await;
            }
        }
    }

    async fn print(&self, lines: &[Value]) {
        if lines.is_empty() {
            return;
        }
        let text: String = lines.iter().map(|line| line.to_string() + "\n").collect();
        let file = self.settings.options.file.clone();
        let write = move || {
            std::io::stdout()
                .write_all(text.as_bytes())
                .and(file.map_or(Ok(()), |file| file.append(&text)))
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            tracing::warn!(%error, "cannot write denials");
        }
    }
}

async fn post(client: &Client, event: &Event) {
    let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
    let api = Api::namespaced(client.clone(), namespace);
    if let Err(error) = within(LIMIT, api.create(&PostParams::default(), event)).await {
        tracing::warn!(%error, "cannot post an Event");
    }
}
