//! The controller's metrics. Every label has a small, fixed set of values.

mod counts;

use std::{collections::BTreeMap, time::Duration};

use berth_index::{Index, Key, Source};
use berth_reconcile::{Action, Backlog, Job, Outcome, Precondition, inspect::Summary};
use jiff::Timestamp;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use self::counts::Counts;
use crate::coverage;

pub(crate) type Labels<const N: usize> = [(&'static str, String); N];
type Timings = Family<Labels<1>, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    pub leader: Gauge,
    pub step_downs: Counter,
    pub certificate_issued: Gauge,
    pub certificate_expiry: Gauge,
    pub coverage: coverage::Gauges,
    counts: Counts,
    nodes_refused: Gauge,
    watch_current: Family<Labels<1>, Gauge>,
    objects_unreadable: Family<Labels<1>, Gauge>,
    queue_waiting: Gauge,
    queue_oldest: Gauge,
    admissions: Family<Labels<2>, Counter>,
    admission_time: Timings,
    writes: Family<Labels<2>, Counter>,
    plan_time: Timings,
}

pub(crate) fn add<M: Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn add_timings(registry: &mut Registry, name: &str, help: &str) -> Timings {
    let timings =
        Timings::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.0, 15)));
    registry.register(name, help, timings.clone());
    timings
}

pub(crate) fn count(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

/// The area that a key belongs to.
fn lane(key: &Key) -> &'static str {
    match key {
        Key::Publish(_)
        | Key::Finalizer(_)
        | Key::ProfileStatus(_)
        | Key::History(_)
        | Key::RemoteBase(_) => "profiles",
        Key::Withdraw(_) => "deletion",
        Key::Node(_)
        | Key::Stragglers
        | Key::Closures
        | Key::Prerequisite(_)
        | Key::TaintRegister => "nodes",
        Key::Gate(_) | Key::Waiting(_) => "pods",
        Key::Capacity(_) | Key::Miss(_) | Key::Eviction(_) | Key::Ledger | Key::Unplaced => {
            "repair"
        }
        _ => "rules",
    }
}

fn kind_of_write(job: &Job) -> &'static str {
    match job.key {
        Key::Publish(_) => "publish",
        Key::History(_) => "history",
        Key::Withdraw(_) => "withdraw",
        Key::Finalizer(_) if job.precondition == Precondition::None => "finalizers",
        Key::Finalizer(_) => "release",
        Key::ProfileStatus(_) => "status",
        Key::RemoteBase(_) => "base",
        Key::Node(_) | Key::Stragglers | Key::Closures => "node",
        Key::Prerequisite(_) => "prerequisite",
        Key::TaintRegister => "register",
        Key::Capacity(_) | Key::Unplaced => "capacity",
        Key::Gate(_) if matches!(job.action, Action::Tell) => "tell",
        Key::Gate(_) | Key::Waiting(_) => "ungate",
        Key::Miss(_) => "report",
        Key::Eviction(_) => "evict",
        Key::Ledger => "ledger",
        Key::SidecarWebhooks | Key::PolicyWebhooks => match job.source {
            Source::Webhooks(which) if which.is_mutating() => "mutating",
            _ => "validating",
        },
        Key::Probe | Key::SidecarCanary(_) | Key::BindingCanary(_) | Key::PolicyCanary => "prove",
        Key::Sidecar(_) => "sidecar",
        Key::SidecarUpdate(..) => "update-sidecar",
        Key::Binding(_) => "binding",
        Key::Policy(_) => "policy",
        Key::PullSecret(_) => "supply",
        Key::Spod(_) => "daemon",
        Key::NodeStatus(..) => "mirror",
        Key::Recorder(_) | Key::Recording(_) | Key::Trace(_) => "recording",
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            leader: add(registry, "leader", "1 on the replica that reconciles"),
            step_downs: add(
                registry,
                "step_downs",
                "Times that this replica stopped leading for want of progress",
            ),
            certificate_issued: add(
                registry,
                "certificate_issued_timestamp_seconds",
                "Start of the served certificate",
            ),
            certificate_expiry: add(
                registry,
                "certificate_expiry_timestamp_seconds",
                "End of the served certificate",
            ),
            coverage: coverage::Gauges::register(registry),
            counts: Counts::register(registry),
            nodes_refused: add(
                registry,
                "nodes_refused",
                "Nodes whose write the API server keeps refusing, on the leader",
            ),
            watch_current: add(
                registry,
                "watch_current",
                "1 while this replica follows a kind",
            ),
            objects_unreadable: add(
                registry,
                "objects_unreadable",
                "Objects that are passed over",
            ),
            queue_waiting: add(registry, "queue_waiting", "Writes that wait for their turn"),
            queue_oldest: add(
                registry,
                "queue_oldest_seconds",
                "Longest wait of such a write",
            ),
            admissions: add(
                registry,
                "admissions",
                "Admission requests by webhook and result",
            ),
            admission_time: add_timings(
                registry,
                "admission_duration_seconds",
                "Time to answer an admission request",
            ),
            writes: add(registry, "writes", "Writes by kind and outcome"),
            plan_time: add_timings(registry, "plan_duration_seconds", "Time to decide one key"),
        }
    }

    pub fn refresh(&self, index: &Index, backlog: Backlog, now: Timestamp) {
        self.queue_waiting.set(count(backlog.waiting));
        self.queue_oldest.set(backlog.oldest.as_secs());
        self.nodes_refused.set(count(backlog.refused_nodes));
        self.refresh_watches(index);
        self.counts.refresh(Summary::of(index, now));
    }

    /// Two watches can follow one resource. A follower has no series for what only a leader watches.
    fn refresh_watches(&self, index: &Index) {
        let watches = index.watches();
        let mut are_current = BTreeMap::<String, bool>::new();
        let mut unreadable = BTreeMap::<String, usize>::new();
        for (source, _) in watches.all() {
            let is_excused = source.may_be_missing() && watches.is_missing(source);
            *are_current.entry(source.plural()).or_insert(true) &=
                watches.is_current(source) || is_excused;
            unreadable.insert(source.plural(), 0);
        }
        for (source, ..) in watches.unreadable() {
            *unreadable.entry(source.plural()).or_default() += 1;
        }
        self.watch_current.clear();
        for (resource, is_current) in are_current {
            let labels = [("resource", resource)];
            self.watch_current
                .get_or_create(&labels)
                .set(is_current.into());
        }
        self.objects_unreadable.clear();
        for (resource, objects) in unreadable {
            let labels = [("resource", resource)];
            self.objects_unreadable
                .get_or_create(&labels)
                .set(count(objects));
        }
    }

    pub fn admitted(&self, webhook: &str, result: &str, took: Duration) {
        self.admissions
            .get_or_create(&[("webhook", webhook.into()), ("result", result.into())])
            .inc();
        self.admission_time
            .get_or_create(&[("webhook", webhook.into())])
            .observe(took.as_secs_f64());
    }

    pub fn reconciled(&self, key: &Key, took: Duration) {
        self.plan_time
            .get_or_create(&[("lane", lane(key).into())])
            .observe(took.as_secs_f64());
    }

    pub fn wrote(&self, job: &Job, outcome: &Outcome) {
        let outcome = match outcome {
            Outcome::Done => "done",
            Outcome::Stale => "stale",
            Outcome::Refused(_) => "refused",
            Outcome::Failed => "failed",
        };
        self.writes
            .get_or_create(&[
                ("kind", kind_of_write(job).into()),
                ("outcome", outcome.into()),
            ])
            .inc();
    }
}
