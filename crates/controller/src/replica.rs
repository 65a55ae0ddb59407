//! What the tasks of a replica share.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use berth_index::{Event, Index, Key, Source};
use berth_reconcile::Queue;
use jiff::Timestamp;
use kube::{Client, Config};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use crate::{
    metrics::Metrics,
    options::Options,
    tenure::{Pulse, Tenure},
    tls::Serving,
};

pub(crate) struct Replica {
    pub client: Client,
    /// Does not retry. For an eviction, "too many requests" is the answer of a disruption budget.
    pub plain_client: Client,
    pub options: Options,
    pub metrics: Metrics,
    pub index: RwLock<Index>,
    /// Only a leader has one. Lock it after the index.
    pub queue: Mutex<Option<Queue>>,
    /// Signals a change of the index.
    pub changed: Notify,
    /// The revision that the watch on pods has reached, or 0 while it is not current.
    pub pods_reached: watch::Sender<u64>,
    pub tenure: Tenure,
    pub pulse: Mutex<Pulse>,
    pub stopping: watch::Sender<bool>,
    pub serving: Arc<Serving>,
    /// Whether the index has ever had all that admission needs.
    has_listed: AtomicBool,
}

impl Replica {
    pub fn new(mut config: Config, options: Options, metrics: Metrics) -> kube::Result<Self> {
        let client = Client::try_from(config.clone())?;
        config.default_retry = false;
        let (settings, policy) = (options.settings.clone(), options.policy.clone());
        Ok(Self {
            client,
            plain_client: Client::try_from(config)?,
            options,
            metrics,
            index: RwLock::new(Index::new(settings, policy, Timestamp::now())),
            queue: Mutex::default(),
            changed: Notify::new(),
            pods_reached: watch::Sender::new(0),
            tenure: Tenure::default(),
            pulse: Mutex::new(Pulse::healthy()),
            stopping: watch::Sender::new(false),
            serving: Arc::default(),
            has_listed: AtomicBool::new(false),
        })
    }

    /// Takes in news from a watch.
    pub fn apply(&self, event: Event) {
        self.change(|index| index.apply(event, Timestamp::now()));
        self.changed.notify_one();
    }

    /// Changes the index, and marks the dirty keys before anything can see the change.
    pub fn change(&self, change: impl FnOnce(&mut Index) -> Vec<Key>) {
        let mut index = self.index.write();
        let dirty = change(&mut index);
        if let Some(queue) = self.queue.lock().as_mut() {
            queue.mark(dirty);
        }
    }

    pub fn lead(&self) {
        let mut index = self.index.write();
        index.lead(Timestamp::now());
        *self.queue.lock() = Some(Queue::new(&index));
        self.metrics.leader.set(1);
    }

    pub fn stand_down(&self) {
        let mut index = self.index.write();
        index.stand_down(Timestamp::now());
        *self.queue.lock() = None;
        self.pods_reached.send_replace(0);
        self.metrics.leader.set(0);
        self.metrics.coverage.clear();
    }

    /// Whether admission can be served. A kind whose CRD is gone counts as listed.
    pub fn is_synced(&self) -> bool {
        if self.has_listed.load(Ordering::Relaxed) {
            return true;
        }
        let index = self.index.read();
        let mut sources = Source::shared().into_iter();
        let has_listed = sources.all(|source| index.watches().has_listed(source));
        self.has_listed.fetch_or(has_listed, Ordering::Relaxed);
        has_listed
    }

    /// A certificate and full caches, and no more. A probe through the API server could never pass, since only Ready
    /// pods get its calls.
    pub fn readiness(&self) -> Result<(), String> {
        if *self.stopping.borrow() {
            Err("shutting down".into())
        } else if !self.serving.is_set() {
            Err("no certificate yet; see the log".into())
        } else if self.pulse.lock().is_silent() {
            Err("the caches are no longer kept up to date".into())
        } else if !self.is_synced() {
            Err("the caches are not filled yet".into())
        } else {
            Ok(())
        }
    }

    pub fn refresh_metrics(&self) {
        let (index, now) = (self.index.read(), Timestamp::now());
        let backlog = self.queue.lock().as_ref().map(|queue| queue.backlog(now));
        self.metrics
            .refresh(&index, backlog.unwrap_or_default(), now);
    }
}
