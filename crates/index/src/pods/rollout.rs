//! Where each pod stands in the update of a sidecar, kept so that finding the next pods costs no look at the others.

use std::collections::BTreeSet;

use berth_api::{
    Digest,
    pod::{Health, Vitals},
    sidecar::{Strategy, Update},
};
use berth_mutate::sidecar::{Assessment, Injection};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::pod::Pod;
use crate::{Name, Settings, after, collections::set_member};

/// How long an updated sidecar may take to become ready, and how long one that has restarted counts as failing.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// What a rule's update has in store for a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Course {
    /// It has the latest version.
    Updated {
        /// Whether it may stand in for a pod that the update has evicted.
        may_be_replacement: bool,
    },
    /// It claims the latest version, and differs from it. If a webhook does that to every pod, none becomes current.
    Altered,
    /// It is to get back the version that it had before.
    GoingBack,
    /// It is to get the latest version.
    Due,
    /// The canary's selector leaves it out.
    Held,
    /// The strategy cannot update it, for this reason.
    Blocked(String),
}

/// The order in which pods are updated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// Its sidecar is down already, so nothing is lost by updating it, whatever else goes on.
    Broken,
    /// It has run this version before, so it needs no canary.
    GoingBack,
    /// Any other.
    Usual,
}

impl Course {
    /// `None` for a pod that never had the sidecar, which is a matter of repair.
    pub(super) fn of(
        update: &Update,
        assessment: &Assessment,
        pod: &Pod,
        outline: &Value,
        settings: &Settings,
    ) -> Option<Self> {
        let evicts = update.strategy == Strategy::Evict;
        match assessment.injection {
            Injection::Missing => return assessment.forgery.is_some().then_some(Self::Altered),
            Injection::Current => {
                return Some(Self::Updated {
                    may_be_replacement: evicts,
                });
            }
            Injection::Outdated => {}
        }
        let obstacle = if evicts {
            pod.replacer(settings).err()
        } else if let Some(field) = &assessment.obstacle {
            Some(format!(
                "{field} cannot be changed in a running pod. Undo that edit, or set spec.update.strategy to Evict"
            ))
        } else if settings.in_place {
            None
        } else {
            Some("the chart value sidecars.inPlace is off".into())
        };
        if let Some(obstacle) = obstacle {
            return Some(Self::Blocked(obstacle));
        }
        if assessment.is_going_back {
            return Some(Self::GoingBack);
        }
        let mut selector = update.canary.iter().flat_map(|canary| &canary.selector);
        let label = |key: &str| outline["metadata"]["labels"][key].as_str();
        Some(if selector.all(|selector| selector.picks(label)) {
            Self::Due
        } else {
            Self::Held
        })
    }
}

/// The pods of one rule that has a strategy for updates.
#[derive(Debug, Default, PartialEq)]
pub struct Rollout {
    /// The digest of the name spreads a canary over namespaces and workloads.
    due: BTreeSet<(Turn, Digest, Name)>,
    held: BTreeSet<Name>,
    blocked: BTreeSet<Name>,
    altered: BTreeSet<Name>,
    on_probation: BTreeSet<(Timestamp, Name)>,
}

/// From when an updated pod has been well, if the update has to mind that. A pod that is not well has the latest time.
fn well_since(pod: &Pod, vitals: &Vitals, may_be_replacement: bool) -> Option<Timestamp> {
    let is_swapped = vitals.swapped_at.is_some();
    let awaits_ready = !pod.ready && (may_be_replacement || vitals.was_ready);
    match vitals.health {
        Health::Failing(_) => Some(Timestamp::MAX),
        _ if awaits_ready => Some(Timestamp::MAX),
        Health::Restarted(since) => Some(after(since, PATIENCE)),
        _ if !is_swapped && !may_be_replacement => None,
        Health::NotStarted => None,
        Health::Starting | Health::Swapping => Some(Timestamp::MAX),
        Health::Running(since) => Some(since),
    }
}

impl Rollout {
    /// The pods that are to be updated, in their order.
    pub fn due(&self) -> impl ExactSizeIterator<Item = (Turn, &Name)> {
        self.due.iter().map(|(turn, _, pod)| (*turn, pod))
    }

    /// The pods that the canary's selector leaves out.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// The pods that the strategy cannot update.
    pub fn blocked(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.blocked.iter()
    }

    /// The pods that claim the latest version, and differ from it.
    pub fn altered(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.altered.iter()
    }

    /// The updated pods that have not been well since before `time`, each with the time from which it has.
    pub fn unproved(&self, time: Timestamp) -> impl Iterator<Item = &(Timestamp, Name)> {
        let later = after(time, SignedDuration::from_nanos(1));
        self.on_probation.range((later, Name::from(""))..)
    }

    /// Counts a pod in if `present`, and out if not.
    pub(super) fn set(&mut self, pod: &Pod, rule: &str, course: &Course, present: bool) {
        let (key, vitals) = (&pod.id.key, pod.vitals(rule));
        let is_broken =
            vitals.is_some_and(|own| matches!(own.health, Health::Failing(_) | Health::Swapping));
        let turn = match course {
            Course::Updated { may_be_replacement } => {
                if let Some(since) =
                    vitals.and_then(|own| well_since(pod, own, *may_be_replacement))
                {
                    set_member(&mut self.on_probation, &(since, key.clone()), present);
                }
                return;
            }
            Course::Altered => return set_member(&mut self.altered, key, present),
            Course::Blocked(_) => return set_member(&mut self.blocked, key, present),
            _ if is_broken => Turn::Broken,
            Course::Held => return set_member(&mut self.held, key, present),
            Course::GoingBack => Turn::GoingBack,
            Course::Due => Turn::Usual,
        };
        let place = (turn, Digest::of([key.as_bytes()]), key.clone());
        set_member(&mut self.due, &place, present);
    }
}
