use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use berth_plan::{Catalog, World};
use kube::Client;
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::{Options, metrics::Metrics, tls::Serving};

/// What the tasks of a replica share.
pub(crate) struct State {
    pub client: Client,
    pub options: Options,
    pub metrics: Metrics,
    pub world: RwLock<World>,
    /// Signals every change of the world. The value says whether all watches are current.
    pub current: watch::Sender<bool>,
    /// Whether the world has ever been complete.
    pub synced: AtomicBool,
    pub stopping: AtomicBool,
    pub serving: Arc<Serving>,
}

impl State {
    pub fn new(client: Client, options: Options, metrics: Metrics) -> Self {
        let catalog = Catalog::new(options.allow.clone(), []);
        let world = RwLock::new(World { settings: options.settings.clone(), catalog, ..World::default() });
        let (synced, stopping) = (AtomicBool::new(false), AtomicBool::new(false));
        Self {
            client,
            options,
            metrics,
            world,
            current: watch::Sender::new(false),
            synced,
            stopping,
            serving: Arc::default(),
        }
    }

    /// A certificate and full caches, and no more. A probe through the API server could never pass, since only Ready
    /// pods get its calls.
    pub fn readiness(&self) -> Result<(), String> {
        if self.stopping.load(Ordering::Relaxed) {
            Err("shutting down".into())
        } else if !self.serving.is_set() {
            Err("no certificate yet; see the log".into())
        } else if !self.synced.load(Ordering::Relaxed) {
            Err("the caches are not filled yet".into())
        } else {
            Ok(())
        }
    }
}
