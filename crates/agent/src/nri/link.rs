//! The agent's own connection to the runtime. It has a thread to itself, so that it always answers in time.

use std::{
    collections::BTreeMap, io, os::unix::net::UnixStream, path::PathBuf, sync::Arc, thread,
    time::Duration,
};

use berth_api::NodeWarning;
use berth_nri::{Orders, Plugin, Pod, REFUSAL};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

/// It is asked before the host plugin, which cannot wait for news.
const INDEX: &str = "09";
const RECONNECT: Duration = Duration::from_millis(500);
/// How long an answer waits for the agent to learn of a new pod and its profiles. A refusal costs the pod 10 to 15 s.
const PATIENCE: Duration = Duration::from_millis(500);
/// The runtime reads a container's seccomp file up to this long before it asks.
const READ_AHEAD: Duration = Duration::from_secs(2);
/// For how long a connection that was lost is reported.
const LOSS_SHOWN: Duration = Duration::from_mins(15);

/// What the agent knows of the node's pods, by their UIDs.
#[derive(Default)]
pub(super) struct KnownPods {
    /// Whether the watch of the pods works, so that a new one is about to show.
    pub is_current: bool,
    /// The pods that the orders take account of, each with the time until which those may still change in its favour.
    pub decided_from: BTreeMap<String, Duration>,
    /// When a seccomp file of each was last replaced.
    pub file_replaced: BTreeMap<String, Duration>,
}

#[derive(Default)]
pub(super) struct Knowledge {
    pub orders: Orders,
    pub pods: KnownPods,
}

#[derive(Default)]
struct Connection {
    is_up: bool,
    /// Why it is down, once it has been tried.
    error: Option<String>,
    /// When it was last lost, by the node's clock and by the calendar.
    lost: Option<(Duration, jiff::Timestamp)>,
}

pub(super) struct Link {
    socket: PathBuf,
    knowledge: Mutex<Knowledge>,
    news: Condvar,
    connection: Mutex<Connection>,
    report_changed: Arc<Notify>,
}

impl Knowledge {
    /// Whether news about the pod is likely to come in a moment.
    pub fn is_undecided(&self, pod: &Pod, now: Duration) -> bool {
        let decided_from = self.pods.decided_from.get(&pod.uid);
        self.pods.is_current
            && !self.orders.exempts(pod)
            && decided_from.is_none_or(|from| now < *from)
    }

    /// `sandbox` is when the pod's sandbox came up, if that was a moment ago.
    pub fn refusal(&self, pod: &Pod, sandbox: Option<Duration>, now: Duration) -> Option<String> {
        if self.orders.exempts(pod) {
            return None;
        }
        if let Some(refusal) = self.orders.refusal(pod, now) {
            return Some(refusal);
        }
        let replaced = *self.pods.file_replaced.get(&pod.uid)?;
        let may_have_read_the_old =
            now < replaced + READ_AHEAD && sandbox.is_none_or(|up| up <= replaced);
        may_have_read_the_old
            .then(|| format!("{REFUSAL} once, because its seccomp profile has just been replaced"))
    }
}

impl Link {
    pub fn new(socket: PathBuf, report_changed: Arc<Notify>) -> Self {
        Self {
            socket,
            knowledge: Mutex::default(),
            news: Condvar::new(),
            connection: Mutex::default(),
            report_changed,
        }
    }

    pub fn update(&self, orders: Orders, pods: KnownPods) {
        *self.knowledge.lock() = Knowledge { orders, pods };
        self.news.notify_all();
    }

    /// Connects, and does so again whenever the connection ends.
    pub fn start(self: &Arc<Self>, orders: Orders) {
        self.update(orders, KnownPods::default());
        let link = self.clone();
        thread::spawn(move || {
            loop {
                let mut session = Session {
                    link: &link,
                    sandboxes: BTreeMap::new(),
                };
                let Err(error) = UnixStream::connect(&link.socket).and_then(|stream| {
                    berth_nri::serve(stream, INDEX, "berth-agent", &mut session)
                });
                link.note_end(&error);
                thread::sleep(RECONNECT);
            }
        });
    }

    fn note_end(&self, error: &io::Error) {
        let mut connection = self.connection.lock();
        if connection.is_up {
            connection.lost = Some((berth_nri::now(), jiff::Timestamp::now()));
        }
        let error = Some(error.to_string());
        if connection.is_up || connection.error != error {
            connection.is_up = false;
            connection.error = error;
            self.report_changed.notify_one();
        }
    }

    /// Whether the runtime asks the agent, and what there is to warn of.
    pub fn standing(&self, now: Duration) -> (bool, Option<NodeWarning>) {
        let connection = self.connection.lock();
        let warning = match (&connection.error, connection.lost) {
            (Some(error), _) => Some(NodeWarning {
                reason: NodeWarning::NRI_UNAVAILABLE.into(),
                message: format!(
                    "the agent cannot hold containers through {}: {error}; use containerd 2 or CRI-O 1.30 or later, \
                     turn NRI on in the runtime, or correct the chart value nri.socket",
                    self.socket.display()
                ),
            }),
            (None, Some((lost, date))) if now < lost + LOSS_SHOWN => Some(NodeWarning {
                reason: NodeWarning::NRI_PLUGIN_DROPPED.into(),
                message: format!(
                    "the runtime restarted or dropped the agent at {date:.0}, and did not ask it about the containers \
                     that it created until the agent was back; if that recurs, give the agent more CPU"
                ),
            }),
            _ => None,
        };
        (connection.is_up, warning)
    }
}

struct Session<'a> {
    link: &'a Link,
    /// When each of the latest sandboxes came up, by its pod's UID.
    sandboxes: BTreeMap<String, Duration>,
}

impl Plugin for Session<'_> {
    fn connected(&mut self) {
        let mut connection = self.link.connection.lock();
        connection.is_up = true;
        connection.error = None;
        self.link.report_changed.notify_one();
    }

    fn sandbox_started(&mut self, pod: &Pod) {
        let now = berth_nri::now();
        self.sandboxes.retain(|_, up| now < *up + READ_AHEAD);
        self.sandboxes.insert(pod.uid.clone(), now);
    }

    fn refusal(&mut self, pod: &Pod) -> Option<String> {
        let mut knowledge = self.link.knowledge.lock();
        let is_undecided = |known: &mut Knowledge| known.is_undecided(pod, berth_nri::now());
        self.link
            .news
            .wait_while_for(&mut knowledge, is_undecided, PATIENCE);
        knowledge.refusal(pod, self.sandboxes.get(&pod.uid).copied(), berth_nri::now())
    }
}
