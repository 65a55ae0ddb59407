//! Whether a node meets a requirement.

use std::{cell::OnceCell, collections::BTreeMap};

use berth_api::prerequisite::{Allocatable, DaemonSetName, HostPath, NodeCondition, Requirement};
use jiff::{SignedDuration, Timestamp};

use super::rule::{Prerequisite, span};
use crate::{World, facts::Node};

/// By this long after a reboot, the kubelet has corrected the status of its pods.
const POD_STATUS_LAG: SignedDuration = SignedDuration::from_secs(30);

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

    fn unless(met: bool, what: impl FnOnce() -> String) -> Self {
        Self {
            lacks: (!met).then(what),
            wake: None,
        }
    }
}

pub(super) struct Evidence<'a> {
    world: &'a World,
    now: Timestamp,
    /// When each Ready pod of a DaemonSet last started a container, by node, namespace and DaemonSet.
    daemons: OnceCell<BTreeMap<[&'a str; 3], Timestamp>>,
}

impl<'a> Evidence<'a> {
    pub fn new(world: &'a World, now: Timestamp) -> Self {
        Self {
            world,
            now,
            daemons: OnceCell::new(),
        }
    }

    /// Judges a node by what is newer than `rebooted`.
    pub fn weigh(&self, rule: &Prerequisite, node: &Node, rebooted: Option<Timestamp>) -> Outlook {
        let weigh = |list: &[Requirement]| -> Vec<Outlook> {
            list.iter()
                .map(|one| self.one(one, node, rebooted))
                .collect()
        };
        let (all, any) = (weigh(&rule.spec.all_of), weigh(&rule.spec.any_of));
        let wake = all
            .iter()
            .chain(&any)
            .filter_map(|one| one.wake)
            .filter(|wake| *wake > self.now)
            .min();
        let each = any
            .into_iter()
            .map(|one| one.lacks)
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty());
        Outlook {
            lacks: all
                .into_iter()
                .find_map(|one| one.lacks)
                .or(each.map(|all| all.join(", and "))),
            wake,
        }
    }

    fn one(&self, requirement: &Requirement, node: &Node, rebooted: Option<Timestamp>) -> Outlook {
        match requirement {
            Requirement {
                daemon_set: Some(set),
                ..
            } => self.daemon_set(set, node, rebooted),
            Requirement {
                condition: Some(test),
                ..
            } => self.condition(test, node, rebooted),
            Requirement {
                resource: Some(Allocatable { name, minimum }),
                ..
            } => {
                let enough = node
                    .offer
                    .allocatable
                    .get(name)
                    .is_some_and(|count| i128::from(*count) >= i128::from(*minimum));
                Outlook::unless(enough, || {
                    format!("less than {minimum} of {name} is allocatable")
                })
            }
            Requirement {
                csi_driver: Some(driver),
                ..
            } => {
                let registered = self
                    .world
                    .csi_drivers
                    .get(&node.id.key)
                    .is_some_and(|all| all.contains(driver));
                Outlook::unless(registered, || {
                    format!("the CSI driver {driver} is not registered")
                })
            }
            Requirement {
                host_path: Some(test),
                ..
            } => self.host_path(test, node),
            _ => Outlook::lacking("a requirement names nothing that Berth knows".into()),
        }
    }

    fn daemon_set(
        &self,
        DaemonSetName { namespace, name }: &DaemonSetName,
        node: &Node,
        rebooted: Option<Timestamp>,
    ) -> Outlook {
        if !self
            .world
            .daemon_sets
            .contains_key(&format!("{namespace}/{name}"))
        {
            return Outlook::lacking(format!("there is no DaemonSet {namespace}/{name}"));
        }
        let daemons = self.daemons.get_or_init(|| {
            let ready = self
                .world
                .workloads
                .values()
                .filter(|pod| pod.ready && !pod.leaving);
            ready
                .filter_map(|pod| {
                    let owner = pod
                        .owner
                        .as_ref()
                        .filter(|owner| owner.kind == "DaemonSet")?;
                    Some((
                        [pod.node.as_deref()?, pod.id.split().0?, &owner.name],
                        pod.started.unwrap_or_default(),
                    ))
                })
                .collect()
        });
        let trusted_from = daemons
            .get(&[node.id.key.as_str(), namespace, name])
            .map(|started| {
                rebooted
                    .filter(|rebooted| started < rebooted)
                    .and_then(|rebooted| rebooted.checked_add(POD_STATUS_LAG).ok())
            });
        let met = trusted_from.is_some_and(|from| from.is_none_or(|from| from <= self.now));
        Outlook {
            wake: trusted_from.flatten(),
            ..Outlook::unless(met, || {
                format!("the pod of DaemonSet {namespace}/{name} is not Ready")
            })
        }
    }

    fn condition(&self, test: &NodeCondition, node: &Node, rebooted: Option<Timestamp>) -> Outlook {
        let (name, wanted) = (&test.type_, test.status);
        let Some((status, heard)) = node.offer.conditions.get(name) else {
            return Outlook::unless(test.default_status == wanted, || {
                format!("the node has no condition {name}")
            });
        };
        let age = span(&test.max_heartbeat_age).ok().flatten();
        let stale_from = heard
            .zip(age)
            .and_then(|(heard, age)| heard.checked_add(age).ok());
        if *status != wanted {
            Outlook::lacking(format!(
                "the condition {name} is {status:?}, not {wanted:?}"
            ))
        } else if *heard < rebooted {
            Outlook::lacking(format!(
                "the condition {name} has had no heartbeat since the node rebooted"
            ))
        } else {
            let fresh = stale_from.is_none_or(|from| self.now < from);
            let what = || {
                format!(
                    "the condition {name} has had no heartbeat for {}",
                    test.max_heartbeat_age
                )
            };
            Outlook {
                wake: stale_from,
                ..Outlook::unless(fresh, what)
            }
        }
    }

    fn host_path(&self, HostPath { path, type_ }: &HostPath, node: &Node) -> Outlook {
        let Some(report) = self.world.report_on(node) else {
            return Outlook::lacking(format!("its Berth agent has not reported on {path}"));
        };
        let found = report
            .host_paths
            .get(path)
            .is_some_and(|found| type_.is_none_or(|wanted| wanted == *found));
        Outlook::unless(found, || {
            type_.map_or_else(
                || format!("there is no {path}"),
                |type_| format!("{path} is no {type_:?}"),
            )
        })
    }
}
