//! Whether a node meets a requirement.

use berth_api::prerequisite::{
    Allocatable, DaemonSetName, DeviceDriver, HostPath, NodeCondition, Requirement,
};
use berth_index::{
    Index, after,
    nodes::Member,
    pods::Pod,
    rules::{Prerequisite, span},
};
use jiff::{SignedDuration, Timestamp};

/// By this long after a reboot, the kubelet has corrected the status of its pods, and removed its old slices.
const KUBELET_LAG: SignedDuration = SignedDuration::from_secs(30);

/// What a node lacks, if anything, and when that may change by the clock alone.
#[derive(Default)]
pub(super) struct Outlook {
    pub lacks: Option<String>,
    pub wake: Option<Timestamp>,
}

impl Outlook {
    fn lacking(what: String) -> Self {
        Self {
            lacks: Some(what),
            wake: None,
        }
    }
}

/// The pods that the DaemonSet with this key has on the node, and that are not being deleted.
fn pods_of<'a>(
    index: &'a Index,
    member: &Member<'_>,
    key: &'a str,
) -> impl Iterator<Item = &'a Pod> + use<'a> {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    index.pods().on_node(member.name()).filter(move |pod| {
        let owner = pod.owner().map(|owner| (&*owner.kind, &*owner.name));
        owner == Some(("DaemonSet", name)) && pod.id.namespace() == namespace && !pod.is_leaving()
    })
}

pub(super) fn has_pod(index: &Index, member: &Member<'_>, key: &str) -> bool {
    pods_of(index, member, key).next().is_some()
}

/// What is known of one node.
pub(super) struct Evidence<'a> {
    pub index: &'a Index,
    pub member: &'a Member<'a>,
    /// What is older than this counts for nothing.
    pub rebooted: Option<Timestamp>,
    pub now: Timestamp,
}

impl Evidence<'_> {
    pub fn weigh(&self, rule: &Prerequisite) -> Outlook {
        let all: Vec<Outlook> = rule.spec.all_of.iter().map(|one| self.one(one)).collect();
        let any: Vec<Outlook> = rule.spec.any_of.iter().map(|one| self.one(one)).collect();
        let wakes = all.iter().chain(&any).filter_map(|one| one.wake);
        let wake = wakes.filter(|wake| *wake > self.now).min();

        let mut lacks = all.into_iter().find_map(|one| one.lacks);
        let meets_none = !any.is_empty() && any.iter().all(|one| one.lacks.is_some());
        if lacks.is_none() && meets_none {
            let each: Vec<String> = any.into_iter().filter_map(|one| one.lacks).collect();
            lacks = Some(each.join(", and "));
        }
        Outlook { lacks, wake }
    }

    pub fn one(&self, requirement: &Requirement) -> Outlook {
        if let Some(set) = &requirement.daemon_set {
            self.daemon_set(set)
        } else if let Some(test) = &requirement.condition {
            self.condition(test)
        } else if let Some(resource) = &requirement.resource {
            self.resource(resource)
        } else if let Some(driver) = &requirement.csi_driver {
            self.csi_driver(driver)
        } else if let Some(test) = &requirement.host_path {
            self.host_path(test)
        } else if let Some(devices) = &requirement.resource_slice {
            self.resource_slice(devices)
        } else {
            Outlook::lacking("a requirement names nothing that Berth knows".into())
        }
    }

    fn daemon_set(&self, set: &DaemonSetName) -> Outlook {
        let key = set.key();
        if !self.index.rules().daemon_sets().contains_key(key.as_str()) {
            return Outlook::lacking(format!("there is no DaemonSet {key}"));
        }
        let pods: Vec<&Pod> = pods_of(self.index, self.member, &key).collect();
        if pods.is_empty() {
            return Outlook::lacking(format!("DaemonSet {key} has no pod here"));
        }
        let ready = pods.iter().filter(|pod| pod.ready);
        let started = ready.map(|pod| pod.started.unwrap_or_default()).max();
        self.unless_stale(started, format!("the pod of DaemonSet {key} is not Ready"))
    }

    fn resource_slice(&self, DeviceDriver { driver }: &DeviceDriver) -> Outlook {
        let slices = self.index.slices().of(self.member.name());
        let of_driver = slices.filter(|slice| slice.driver == *driver);
        let published = of_driver.map(|slice| slice.created).max();
        self.unless_stale(
            published,
            format!("the DRA driver {driver} has published no device"),
        )
    }

    /// Takes evidence from this time, unless there is none or it may be left from the last boot.
    fn unless_stale(&self, from: Option<Timestamp>, lacks: String) -> Outlook {
        let Some(from) = from else {
            return Outlook::lacking(lacks);
        };
        match self.rebooted {
            Some(rebooted) if from < rebooted && self.now < after(rebooted, KUBELET_LAG) => {
                Outlook {
                    lacks: Some(lacks),
                    wake: Some(after(rebooted, KUBELET_LAG)),
                }
            }
            _ => Outlook::default(),
        }
    }

    fn condition(&self, test: &NodeCondition) -> Outlook {
        let (name, wanted) = (&test.type_, test.status);
        let Some((status, heard)) = self.member.node.conditions.get(name) else {
            if test.default_status == wanted {
                return Outlook::default();
            }
            return Outlook::lacking(format!("the node has no condition {name}"));
        };
        if *status != wanted {
            return Outlook::lacking(format!(
                "the condition {name} is {status:?}, not {wanted:?}"
            ));
        }
        let silent = format!("the condition {name} has had no heartbeat");
        if *heard < self.rebooted {
            return Outlook::lacking(format!("{silent} since the node rebooted"));
        }
        let max_age = span(&test.max_heartbeat_age).ok().flatten();
        let stale_from = heard.zip(max_age).map(|(heard, age)| after(heard, age));
        if stale_from.is_some_and(|from| from <= self.now) {
            return Outlook::lacking(format!("{silent} for {}", test.max_heartbeat_age));
        }
        Outlook {
            lacks: None,
            wake: stale_from,
        }
    }

    fn resource(&self, Allocatable { name, minimum }: &Allocatable) -> Outlook {
        let count = self.member.node.allocatable.get(name);
        if count.is_some_and(|count| i128::from(*count) >= i128::from(*minimum)) {
            return Outlook::default();
        }
        Outlook::lacking(format!("less than {minimum} of {name} is allocatable"))
    }

    fn csi_driver(&self, driver: &String) -> Outlook {
        if self.member.csi_drivers().contains(driver) {
            return Outlook::default();
        }
        Outlook::lacking(format!("the CSI driver {driver} is not registered"))
    }

    fn host_path(&self, HostPath { path, type_ }: &HostPath) -> Outlook {
        let Some(report) = self.member.report() else {
            return Outlook::lacking(format!("its Berth agent has not reported on {path}"));
        };
        match (report.host_paths.get(path), type_) {
            (Some(_), None) => Outlook::default(),
            (Some(found), Some(wanted)) if found == wanted => Outlook::default(),
            (_, Some(wanted)) => Outlook::lacking(format!("{path} is no {wanted:?}")),
            (None, None) => Outlook::lacking(format!("there is no {path}")),
        }
    }
}
