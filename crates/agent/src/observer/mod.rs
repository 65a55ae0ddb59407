//! Watches what containers do, for recordings and for denials.
//!
//! ```text
//! BPF probe ------------------+--> Traces  --> Trace objects
//! audit records --> Listener -+--> Denials --> lines, metrics, Events
//! ```

mod denials;
mod listener;
mod log;
mod pods;
mod store;
mod traces;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    io::Write,
    sync::Arc,
    time::Duration,
};

use berth_api::{NodeError, NodeWarning, ProfileFile, recording::Method};
use berth_profile::audit::{self, Record};
use berth_runtime::{
    feed::{self, Mirror, News, Pace},
    within,
};
use jiff::Timestamp;
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::denials::Series;
use self::{denials::Denials, listener::Listener, pods::Pod, traces::Traces};
pub use self::{denials::Filter, log::LogFile};
use crate::{
    Status,
    kernel::{Place, Syscalls, audit::Message},
    view::{self, WantedFiles},
};

const TICK: Duration = Duration::from_secs(1);
/// How many audit records are read at a stretch. The same thread installs profiles and answers the kubelet's probes. A
/// limit in time would leave an agent that is short of CPU with a record or two a turn.
const TURN: usize = 32;
const LIMIT: Duration = Duration::from_secs(10);
/// How long a recorder that failed to start is left alone. Loading the probe takes a fraction of a second.
const RETRY: Duration = Duration::from_secs(30);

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

pub(crate) struct Observer {
    node: String,
    options: Observing,
    status: Arc<Status>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The methods whose profile is to be on the node.
    wanted: BTreeSet<Method>,
    syscalls: Source<Syscalls>,
    listener: Source<Listener>,
    /// The probe's last count of containers that it had no room for.
    crowded_out: u64,
    /// The pods as the watch shows them.
    watched: Mirror<Pod>,
    /// Those that have been taken in, by UID; `None` until they have been listed.
    pods: Option<BTreeMap<String, Pod>>,
    traces: Traces,
    denials: Denials,
}

/// Something that runs in the kernel while it is needed.
#[derive(Default)]
enum Source<T> {
    #[default]
    Off,
    On(T, Timestamp),
    Failed(String, Instant),
}

impl<T> Source<T> {
    fn keep(&mut self, needed: bool, start: fn() -> anyhow::Result<T>) {
        match self {
            _ if !needed => *self = Self::Off,
            Self::On(..) => {}
            Self::Failed(_, at) if at.elapsed() < RETRY => {}
            Self::Off | Self::Failed(..) => {
                *self = start().map_or_else(
                    |error| Self::Failed(format!("{error:#}"), Instant::now()),
                    |on| Self::On(on, Timestamp::now()),
                );
                if let Self::Failed(error, _) = self {
                    tracing::error!(error, "cannot observe containers");
                }
            }
        }
    }

    fn get(&mut self) -> Option<&mut T> {
        if let Self::On(source, _) = self {
            Some(source)
        } else {
            None
        }
    }

    fn since(&self) -> Result<Timestamp, String> {
        match self {
            Self::On(_, since) => Ok(*since),
            Self::Failed(error, _) => Err(error.chars().take(400).collect()),
            Self::Off => {
                Err("this agent does not record; turn on the chart value recording.enabled".into())
            }
        }
    }
}

/// The method that a record belongs to, if its container is being recorded.
fn method_of(record: &Record) -> Option<Method> {
    let by_label = || {
        ProfileFile::referred_to(record.module, &record.label)
            .as_ref()
            .and_then(Method::of)
    };
    if record.module == berth_api::Module::Seccomp {
        (!record.denied).then_some(Method::Logs)
    } else {
        by_label()
    }
}

impl State {
    fn adjust(&mut self, options: &Observing) {
        let methods: BTreeSet<Method> = self
            .wanted
            .iter()
            .copied()
            .chain(self.traces.methods())
            .filter(|_| options.recording)
            .collect();
        self.syscalls
            .keep(methods.contains(&Method::Bpf), Syscalls::attach);
        self.listener.keep(
            options.denials || methods.iter().any(|method| method.reads_audit()),
            Listener::open,
        );
    }

    /// Since when the method's source has run, or why it does not.
    fn since(&self, method: Method) -> Result<Timestamp, String> {
        if method.reads_audit() {
            self.listener.since()
        } else {
            self.syscalls.since()
        }
    }

    fn lose_records(&mut self, status: &Status) {
        status.audit_lost.inc();
        self.traces
            .spoil(Method::reads_audit, "the kernel dropped audit records");
    }

    fn read_probe(&mut self) {
        let expired = self.traces.expire();
        let Some(syscalls) = self.syscalls.get() else {
            return self.crowded_out = 0;
        };
        for (id, path, called) in syscalls.read() {
            match Place::of(&path).filter(|place| !expired.contains(place)) {
                Some(place) => self.traces.note(place, Method::Bpf, &called),
                // The probe may not have written the names yet.
                None if called.is_empty() => {}
                None => syscalls.forget(id),
            }
        }
        if std::mem::replace(&mut self.crowded_out, syscalls.lost()) < self.crowded_out {
            self.traces.spoil(
                |method| method == Method::Bpf,
                "the probe had no room for another container",
            );
        }
    }
}

impl Observer {
    pub fn new(node: &str, options: Observing, status: Arc<Status>) -> Self {
        Self {
            node: node.into(),
            options,
            status,
            state: Mutex::default(),
        }
    }

    /// Starts the recorders whose profiles are wanted. The profile of one that does not work is taken out of `wanted`.
    pub fn prepare(&self, wanted: &mut WantedFiles) -> Vec<NodeError> {
        let own: Vec<(String, Method)> = wanted
            .iter()
            .filter_map(|(name, one)| Some((name.clone(), Method::of(&one.file)?)))
            .collect();
        let mut state = self.state.lock();
        state.wanted = own.iter().map(|(_, method)| *method).collect();
        state.adjust(&self.options);
        let withhold = |(name, method): (String, Method)| {
            let message = state.since(method).err()?;
            Arc::make_mut(wanted).remove(&name);
            Some(NodeError {
                profile: Some(name),
                reason: "RecorderFailed".into(),
                message,
            })
        };
        own.into_iter().filter_map(withhold).collect()
    }

    pub async fn run(&self, client: &Client) -> Infallible {
        if !self.options.recording && !self.options.denials {
            return std::future::pending().await;
        }
        let pods = view::Source::Pods.of_node(&self.node);
        let pace = Pace {
            cached_lists: true,
            ..Pace::PROMPT
        };
        tokio::select! {
            never = feed::follow_at(pace, client, &pods, |news: News<'_>| self.on_pod(&news)) => never,
            never = self.listen() => never,
            never = self.report(client) => never,
        }
    }

    /// What keeps the observer from its work.
    pub fn warnings(&self) -> Vec<NodeWarning> {
        let state = self.state.lock();
        let mut warnings = view::unreadable("pod", &state.watched);
        if self.options.denials
            && let Err(error) = state.listener.since()
        {
            warnings.push(NodeWarning {
                reason: NodeWarning::AUDIT_UNAVAILABLE.into(),
                message: format!("denials on this node are not reported: {error}"),
            });
        }
        warnings
    }

    fn on_pod(&self, news: &News<'_>) {
        let state = &mut *self.state.lock();
        if !state.watched.apply(news, Pod::read) || !state.watched.is_current() {
            return;
        }
        let listed_before = state.pods.is_some();
        let watched: BTreeMap<&String, &Pod> = state
            .watched
            .readable()
            .map(|(_, pod)| (&pod.uid, pod))
            .collect();
        let known = state.pods.get_or_insert_default();
        let mut changed: Vec<Pod> = watched
            .values()
            .filter(|pod| known.get(&pod.uid) != Some(pod))
            .map(|pod| (*pod).clone())
            .collect();
        let gone = known.keys().filter(|uid| !watched.contains_key(uid));
        let gone: Vec<String> = gone.cloned().collect();
        // The last state of a deleted pod can name a container that no earlier one did.
        if let News::Delete(json) = news {
            changed.extend(Pod::read(json));
        }
        for pod in changed {
            if self.options.recording {
                state.traces.follow(
                    &self.node,
                    &pod,
                    listed_before && !known.contains_key(&pod.uid),
                );
            }
            known.insert(pod.uid.clone(), pod);
        }
        for uid in gone {
            state.traces.pod_deleted(&uid);
            known.remove(&uid);
        }
    }

    fn take(&self, state: &mut State, placed: Result<(Place, Record), Record>) {
        match placed {
            Ok((place, record)) => {
                let method = method_of(&record).filter(|method| {
                    state.wanted.contains(method)
                        || state.traces.methods().any(|open| open == *method)
                });
                // Those of a recording would crowd out the rest. Of seccomp's, only the pod can tell which those are.
                let is_recorded = method.is_some_and(|method| method != Method::Logs);
                if self.options.denials
                    && !is_recorded
                    && !state.denials.note(&place.container_id, &record)
                {
                    self.status.audit_lost.inc();
                }
                if let Some(method) = method {
                    state.traces.note(place, method, &record.accesses);
                }
            }
            Err(record) => {
                self.status.audit_lost.inc();
                state.traces.spoil(
                    |method| Some(method) == method_of(&record),
                    "a process ended before its container was known",
                );
            }
        }
    }

    async fn listen(&self) -> Infallible {
        loop {
            let socket = self
                .state
                .lock()
                .listener
                .get()
                .map(|listener| listener.socket.clone());
            let Some(socket) = socket else {
                sleep(TICK / 10).await;
                continue;
            };
            if self.read_records() {
                timeout(TICK, socket.ready()).await.ok();
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Reads for one turn, and says whether that was all.
    fn read_records(&self) -> bool {
        let (state, started) = (&mut *self.state.lock(), Instant::now());
        for _ in 0..TURN {
            let Some(listener) = state.listener.get() else {
                return true;
            };
            match listener.socket.waiting() {
                None => {
                    listener.caught_up = started;
                    return true;
                }
                Some(Message::Record(type_, text)) => match audit::parse(type_, &text) {
                    Ok(Some(record)) => {
                        listener
                            .place(record)
                            .transpose()
                            .into_iter()
                            .for_each(|placed| self.take(state, placed));
                    }
                    Ok(None) => {}
                    Err(audit::Unparsable) => drop(self.status.audit_unparsable.inc()),
                },
                Some(Message::Status(dropped)) => {
                    if std::mem::replace(&mut listener.dropped, dropped)
                        .zip(dropped)
                        .is_some_and(|(was, is)| is > was)
                    {
                        state.lose_records(&self.status);
                    }
                }
                Some(Message::Overrun) => state.lose_records(&self.status),
            }
        }
        false
    }

    async fn report(&self, client: &Client) -> Infallible {
        loop {
            sleep(TICK).await;
            let (traces, (lines, events)) = {
                let state = &mut *self.state.lock();
                state.adjust(&self.options);
                state.read_probe();
                for placed in state.listener.get().map(Listener::tick).unwrap_or_default() {
                    self.take(state, placed);
                }
                let caught_up = state
                    .listener
                    .get()
                    .map_or_else(Instant::now, |listener| listener.caught_up);
                let since =
                    BTreeMap::from(Method::ALL.map(|method| (method, state.since(method).ok())));
                let flush = |pods| {
                    state
                        .denials
                        .flush(&self.node, pods, &self.options.filters, &self.status)
                };
                (
                    state.traces.due(|method| since[&method], caught_up),
                    state.pods.as_ref().map(flush).unwrap_or_default(),
                )
            };
            self.print(
                lines
                    .iter()
                    .fold(String::new(), |text, line| text + &line.to_string() + "\n"),
            )
            .await;
            for (name, spec, is_known) in traces {
                match within(LIMIT, store::trace(client, &name, spec, is_known)).await {
                    Ok(stored) => self.state.lock().traces.stored(&name, stored),
                    Err(error) => tracing::warn!(trace = name, %error, "cannot write a trace"),
                }
            }
            for event in events {
                let api = Api::namespaced(
                    client.clone(),
                    event.metadata.namespace.as_deref().unwrap_or_default(),
                );
                if let Err(error) = within(LIMIT, api.create(&PostParams::default(), &event)).await
                {
                    tracing::warn!(%error, "cannot post an Event");
                }
            }
        }
    }

    async fn print(&self, text: String) {
        if text.is_empty() {
            return;
        }
        let file = self.options.file.clone();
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
