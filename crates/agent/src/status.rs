use berth_api::{Module, NodeError, NodeReportSpec, NodeWarning, ProfileFile};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::observer::Series;

type Counts = Family<[(&'static str, &'static str); 1], Counter>;

/// The agent's readiness and metrics.
#[derive(Debug, Default)]
pub struct Status {
    /// The errors in the report; `None` until there is a report.
    errors: Mutex<Option<Vec<NodeError>>>,
    installed: Gauge,
    failing: Gauge,
    /// The warnings that have been logged and still hold.
    warned: Mutex<Vec<NodeWarning>>,
    warnings: Family<[(&'static str, &'static str); 1], Gauge>,
    written: Counter,
    removed: Counter,
    /// For each module, under the names of the Security Profiles Operator.
    operations: [Counts; 3],
    failures: [Counts; 3],
    audits: [Family<Vec<(&'static str, String)>, Counter>; 3],
    would_deny: Family<[(&'static str, String); 2], Counter>,
    pub(crate) audit_lost: Counter,
    pub(crate) audit_unparsable: Counter,
}

impl Status {
    /// The metrics, ready to be served.
    pub fn registry(&self) -> Registry {
        let mut root = Registry::default();
        let theirs = root.sub_registry_with_prefix("security_profiles_operator");
        for module in [Module::Seccomp, Module::AppArmor, Module::Selinux] {
            let (word, at) = (module.word(), module as usize);
            theirs.register(
                format!("{word}_profile"),
                "Profiles installed or removed",
                self.operations[at].clone(),
            );
            theirs.register(
                format!("{word}_profile_error"),
                "Failures to install a profile",
                self.failures[at].clone(),
            );
            theirs.register(
                format!("{word}_profile_audit"),
                "Accesses denied or logged",
                self.audits[at].clone(),
            );
        }
        let registry = root.sub_registry_with_prefix("berth_agent");
        registry.register(
            "profiles_installed",
            "Profiles that are on this node",
            self.installed.clone(),
        );
        registry.register(
            "errors",
            "Errors in this node's report",
            self.failing.clone(),
        );
        registry.register(
            "warnings",
            "Things that the agent cannot do, though its profiles are in place",
            self.warnings.clone(),
        );
        registry.register(
            "files_written",
            "Profile files that were installed or restored",
            self.written.clone(),
        );
        registry.register(
            "files_removed",
            "Profile files that were removed",
            self.removed.clone(),
        );
        registry.register(
            "audit_losses",
            "Times that audit records or the probe's counts were lost",
            self.audit_lost.clone(),
        );
        registry.register(
            "audit_unparsable",
            "Audit records that were skipped",
            self.audit_unparsable.clone(),
        );
        registry.register(
            "would_deny",
            "Calls that were logged under an audited profile",
            self.would_deny.clone(),
        );
        root
    }

    /// The agent is ready once it has written the files and said so, as long as its folder can be used.
    pub fn readiness(&self) -> Result<(), String> {
        let errors = self.errors.lock();
        let errors = errors
            .as_ref()
            .ok_or("the node's report is not written yet")?;
        errors
            .iter()
            .find(|error| error.profile.is_none())
            .map_or(Ok(()), |error| Err(error.message.clone()))
    }

    pub(crate) fn set_warnings(&self, warnings: &[NodeWarning]) {
        for reason in [
            NodeWarning::AUDIT_UNAVAILABLE,
            NodeWarning::NRI_PLUGIN_DROPPED,
            NodeWarning::NRI_PLUGIN_FAULTY,
            NodeWarning::NRI_UNAVAILABLE,
            NodeWarning::RUNTIME_UNKNOWN,
            NodeWarning::UNREADABLE_OBJECT,
        ] {
            let count = warnings.iter().filter(|one| one.reason == reason).count();
            self.warnings
                .get_or_create(&[("reason", reason)])
                .set(count.try_into().unwrap_or(i64::MAX));
        }
        let mut warned = self.warned.lock();
        for warning in warnings.iter().filter(|one| !warned.contains(one)) {
            tracing::warn!(reason = warning.reason, "{}", warning.message);
        }
        *warned = warnings.to_vec();
    }

    pub(crate) fn update(&self, spec: &NodeReportSpec, installed: usize, has_reported: bool) {
        self.installed.set(installed.try_into().unwrap_or(i64::MAX));
        self.failing
            .set(spec.errors.len().try_into().unwrap_or(i64::MAX));
        if has_reported {
            let earlier = self
                .errors
                .lock()
                .replace(spec.errors.clone())
                .unwrap_or_default();
            for error in spec.errors.iter().filter(|error| !earlier.contains(error)) {
                let module = error
                    .profile
                    .as_deref()
                    .and_then(|name| Module::of_word(name.split(['.', '-']).next()?))
                    .unwrap_or(Module::Seccomp);
                self.failures[module as usize]
                    .get_or_create(&[("reason", module.reasons()[1])])
                    .inc();
                tracing::error!(
                    profile = error.profile,
                    reason = error.reason,
                    error = error.message,
                    "cannot install"
                );
            }
        }
    }

    pub(crate) fn count_audit(&self, (module, labels): &Series, count: u64) {
        self.audits[*module as usize]
            .get_or_create(labels)
            .inc_by(count);
    }

    pub(crate) fn forget_audit(&self, (module, labels): &Series) {
        self.audits[*module as usize].remove(labels);
    }

    pub(crate) fn count_would_deny(&self, file: &ProfileFile, call: &str, count: u64) {
        self.would_deny
            .get_or_create(&call_labels(file, call))
            .inc_by(count);
    }

    pub(crate) fn forget_would_deny(&self, file: &ProfileFile, call: &str) {
        self.would_deny.remove(&call_labels(file, call));
    }

    pub(crate) fn count(&self, module: Module, written: u64, removed: u64) {
        self.written.inc_by(written);
        self.removed.inc_by(removed);
        for (operation, count) in [("update", written), ("delete", removed)] {
            self.operations[module as usize]
                .get_or_create(&[("operation", operation)])
                .inc_by(count);
        }
    }
}

fn call_labels(file: &ProfileFile, call: &str) -> [(&'static str, String); 2] {
    [("profile", file.stem().into()), ("syscall", call.into())]
}
