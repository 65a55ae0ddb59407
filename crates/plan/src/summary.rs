use std::collections::{BTreeMap, BTreeSet};

use berth_api::{Condition, Phase, node::HoldReason, prerequisite::Progress};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Memory, World,
    facts::Stage,
    fleet::{Member, Wanted},
    repair,
};

/// The counts that are kept out of the objects, for the metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// Pods behind the gate.
    pub pods_held: usize,
    /// How long the oldest of them has waited.
    pub longest_hold: SignedDuration,
    /// Live pods that a rule missed, by the kind of rule, zeros included.
    pub pods_missed: BTreeMap<&'static str, usize>,
    /// Nodes in each state, zeros included.
    pub nodes: BTreeMap<&'static str, usize>,
    /// Profiles in each phase, zeros included.
    pub profiles: BTreeMap<Phase, usize>,
    /// Profiles whose `Degraded` condition is true.
    pub profiles_degraded: usize,
    /// How long ago the oldest terminating profile was deleted.
    pub longest_termination: SignedDuration,
}

impl Summary {
    /// Counts what is in `world`.
    pub fn of(world: &World, memory: &mut Memory, now: Timestamp) -> Self {
        let age = |oldest: Option<Timestamp>| {
            oldest
                .map(|time| now.duration_since(time))
                .unwrap_or_default()
        };
        let held = || {
            world
                .pods
                .values()
                .filter(|pod| matches!(pod.stage, Stage::Gated(_)))
        };
        let profiles = || world.catalog.entries().map(|entry| &entry.profile);
        let phases = [
            Phase::Pending,
            Phase::InProgress,
            Phase::Installed,
            Phase::Disabled,
            Phase::Terminating,
            Phase::Error,
        ];
        let in_phase = |phase| {
            profiles()
                .filter(|profile| profile.status.status.unwrap_or(Phase::Pending) == phase)
                .count()
        };

        let wanted = Wanted::of(world);
        let mut nodes = BTreeMap::from(
            [
                "current",
                "behind",
                "joining",
                "waiting",
                "lagging",
                "expired",
                "unselected",
            ]
            .map(|state| (state, 0)),
        );
        for member in Member::all(world, &Memory::default()) {
            let recorded = |state| {
                member
                    .node
                    .records
                    .values()
                    .any(|record| record.state == state)
            };
            let state = match member.hold_reason() {
                _ if recorded(Progress::Waiting) => "waiting",
                _ if recorded(Progress::Expired) => "expired",
                Some(HoldReason::Expired) => "expired",
                Some(HoldReason::Lagging) if member.tainted => "lagging",
                _ if member.tainted => "joining",
                _ if !world.selects(member.node) => "unselected",
                _ if wanted.is_on(&member) => "current",
                _ => "behind",
            };
            *nodes.entry(state).or_default() += 1;
        }
        let mut pods_missed =
            BTreeMap::from(["device", "sidecar", "binding"].map(|kind| (kind, 0)));
        for (pod, standing) in memory.survey.take(world) {
            let kinds: BTreeSet<&str> = repair::misses(world, pod, &standing)
                .iter()
                .map(|miss| miss.kind)
                .collect();
            for kind in kinds {
                *pods_missed.entry(kind).or_default() += 1;
            }
        }
        Self {
            pods_missed,
            pods_held: held().count(),
            longest_hold: age(held().map(|pod| pod.id.created).min()),
            nodes,
            profiles: phases
                .into_iter()
                .map(|phase| (phase, in_phase(phase)))
                .collect(),
            profiles_degraded: profiles()
                .filter(|profile| profile.status.holds(Condition::DEGRADED))
                .count(),
            longest_termination: age(profiles().filter_map(|profile| profile.deleted).min()),
        }
    }
}
