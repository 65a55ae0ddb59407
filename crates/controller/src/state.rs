use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use berth_plan::{Catalog, Memory, World};
use kube::{Client, Config};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::{Options, metrics::Metrics, tls::Serving};

/// What the tasks of a replica share.
pub(crate) struct State {
    pub client: Client,
    /// Does not retry. For an eviction, "too many requests" is the answer of a disruption budget.
    pub plain_client: Client,
    /// What the leader remembers. Lock it after the world.
    pub memory: Mutex<Memory>,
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
    pub fn new(mut config: Config, options: Options, metrics: Metrics) -> kube::Result<Self> {
        let client = Client::try_from(config.clone())?;
        config.default_retry = false;
        let catalog = Catalog::new(options.policy.clone(), []);
        let world = RwLock::new(World {
            settings: options.settings.clone(),
            catalog,
            ..World::default()
        });
        let (synced, stopping) = (AtomicBool::new(false), AtomicBool::new(false));
        Ok(Self {
            client,
            plain_client: Client::try_from(config)?,
            memory: Mutex::default(),
            options,
            metrics,
            world,
            current: watch::Sender::new(false),
            synced,
            stopping,
            serving: Arc::default(),
        })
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
