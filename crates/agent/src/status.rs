use berth_api::{NodeError, NodeReportSpec};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};

/// The agent's readiness and metrics.
#[derive(Debug, Default)]
pub struct Status {
    /// The errors in the report; `None` until there is a report.
    errors: Mutex<Option<Vec<NodeError>>>,
    installed: Gauge,
    failing: Gauge,
    written: Counter,
    removed: Counter,
}

impl Status {
    /// The metrics, ready to be served.
    pub fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("berth_agent");
        registry.register("profiles_installed", "Profiles that are on this node", self.installed.clone());
        registry.register("errors", "Errors in this node's report", self.failing.clone());
        registry.register("files_written", "Profile files that were installed or restored", self.written.clone());
        registry.register("files_removed", "Profile files that were removed", self.removed.clone());
        registry
    }

    /// The agent is ready once it has written the files and said so, as long as its folder can be used.
    pub fn readiness(&self) -> Result<(), String> {
        let errors = self.errors.lock();
        let errors = errors.as_ref().ok_or("the node's report is not written yet")?;
        errors.iter().find(|error| error.profile.is_none()).map_or(Ok(()), |error| Err(error.message.clone()))
    }

    pub(crate) fn update(&self, spec: &NodeReportSpec, written: u64, has_reported: bool) {
        self.installed.set(spec.profiles.len().try_into().unwrap_or(i64::MAX));
        self.failing.set(spec.errors.len().try_into().unwrap_or(i64::MAX));
        self.written.inc_by(written);
        if has_reported {
            let earlier = self.errors.lock().replace(spec.errors.clone()).unwrap_or_default();
            for error in spec.errors.iter().filter(|error| !earlier.contains(error)) {
                tracing::error!(
                    profile = error.profile,
                    reason = error.reason,
                    error = error.message,
                    "cannot install"
                );
            }
        }
    }

    pub(crate) fn loaded(&self, [loaded, unloaded]: [usize; 2]) {
        self.written.inc_by(loaded as u64);
        self.removed.inc_by(unloaded as u64);
    }

    pub(crate) fn removed(&self) {
        self.removed.inc();
    }
}
