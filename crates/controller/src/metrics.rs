//! The controller's metrics. Every label has a small, fixed set of values.

use std::time::Duration;

use berth_plan::{Lane, Memory, Outcome, Subject, Summary, World};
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

type Labels<const N: usize> = [(&'static str, String); N];
type Timings = Family<Labels<1>, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    pub leader: Gauge,
    pub certificate_issued: Gauge,
    pub certificate_expiry: Gauge,
    pods_held: Gauge,
    pods_missed: Family<Labels<1>, Gauge>,
    longest_hold: Gauge,
    nodes: Family<Labels<1>, Gauge>,
    profiles: Family<Labels<1>, Gauge>,
    profiles_degraded: Gauge,
    longest_termination: Gauge,
    admissions: Family<Labels<2>, Counter>,
    admission_time: Timings,
    writes: Family<Labels<2>, Counter>,
    plan_time: Timings,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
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

fn label(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            leader: add(registry, "leader", "1 on the replica that reconciles"),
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
            pods_held: add(registry, "pods_held", "Pods behind the gate, on the leader"),
            pods_missed: add(
                registry,
                "pods_missed",
                "Live pods that a rule missed, on the leader",
            ),
            longest_hold: add(
                registry,
                "pod_longest_hold_seconds",
                "Age of the oldest gated pod, on the leader",
            ),
            nodes: add(registry, "nodes", "Nodes by state"),
            profiles: add(registry, "profiles", "Profiles by phase"),
            profiles_degraded: add(
                registry,
                "profiles_degraded",
                "Profiles that some node lags or fails on",
            ),
            longest_termination: add(
                registry,
                "profile_longest_termination_seconds",
                "Longest pending deletion",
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
            plan_time: add_timings(registry, "plan_duration_seconds", "Time to plan one lane"),
        }
    }

    pub fn refresh(&self, world: &World, memory: &mut Memory) {
        let summary = Summary::of(world, memory, Timestamp::now());
        let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        self.pods_held.set(count(summary.pods_held));
        self.longest_hold.set(summary.longest_hold.as_secs());
        self.profiles_degraded.set(count(summary.profiles_degraded));
        self.longest_termination
            .set(summary.longest_termination.as_secs());
        for (rule, pods) in summary.pods_missed {
            self.pods_missed
                .get_or_create(&[("rule", rule.into())])
                .set(count(pods));
        }
        for (state, nodes) in summary.nodes {
            self.nodes
                .get_or_create(&[("state", state.into())])
                .set(count(nodes));
        }
        for (phase, profiles) in summary.profiles {
            self.profiles
                .get_or_create(&[("phase", format!("{phase:?}"))])
                .set(count(profiles));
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

    pub fn planned(&self, lane: Lane, took: Duration) {
        self.plan_time
            .get_or_create(&[("lane", label(lane))])
            .observe(took.as_secs_f64());
    }

    pub fn wrote(&self, subject: Subject, outcome: &Outcome) {
        let outcome = match outcome {
            Outcome::Done => "done",
            Outcome::Stale => "stale",
            Outcome::Refused(_) => "refused",
            Outcome::Failed => "failed",
        };
        self.writes
            .get_or_create(&[("kind", label(subject)), ("outcome", outcome.into())])
            .inc();
    }
}
