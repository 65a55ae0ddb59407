//! Which pods get the latest version of a sidecar now.
//!
//! Nothing is remembered: each pod shows its version and its health, so a new leader goes on where the last one was.
//! The order is fixed, so a pod whose update the watch has yet to show is chosen again, and keeps its place.

use std::collections::BTreeSet;

use berth_api::{
    pod::{Health, Vitals},
    sidecar::{Strategy, Update, UpdateCounts},
};
use berth_index::{
    Index, Key, Name, after,
    pods::{Course, PATIENCE, Pod, Rollout, Turn},
    rules::SidecarRule,
};
use jiff::{SignedDuration, Timestamp};

use crate::{effect::earliest, state::State};

/// How many pods are chosen in one step. The next follow as the watch shows these.
const CHOSEN_AT_ONCE: usize = 32;

/// How the pods that have been updated are doing.
#[derive(Default)]
pub(crate) struct Progress<'a> {
    /// Those that are not proved yet, and those that an eviction is taking away.
    pub unproved: Vec<&'a Name>,
    /// Those whose sidecar fails, each with the way in which it does.
    pub failed: Vec<(&'a Name, &'static str)>,
    evicted: usize,
    /// When one of them will count otherwise.
    pub changes_at: Option<Timestamp>,
}

/// The pods to update now.
#[derive(Default)]
pub(crate) struct Choice<'a> {
    pub pods: Vec<&'a Name>,
    /// Those of them whose update is being refused, each with the reason. They take no other pod's place.
    pub refused: Vec<(&'a Name, &'a str)>,
    pub visited: usize,
}

/// The update of one rule, as it stands.
pub(crate) struct Plan<'a> {
    index: &'a Index,
    sidecar: &'a SidecarRule,
    pub update: &'a Update,
    pub rollout: &'a Rollout,
    pub progress: Progress<'a>,
    current: usize,
    outdated: usize,
}

/// How an unproved pod fails, if it does.
fn failure(vitals: &Vitals, now: Timestamp) -> Option<&'static str> {
    let is_overdue = vitals
        .swapped_at
        .is_some_and(|at| after(at, PATIENCE) <= now);
    match vitals.health {
        Health::Failing(reason) => Some(reason),
        Health::Restarted(since) if now < after(since, PATIENCE) => Some("restarted"),
        Health::Swapping if is_overdue => Some("not restarted by its kubelet"),
        Health::Starting if is_overdue => Some("not ready"),
        _ => None,
    }
}

impl<'a> Progress<'a> {
    fn of(index: &'a Index, rule: &str, update: &Update, now: Timestamp) -> Self {
        let (pods, mut progress) = (index.pods(), Self::default());
        let soak = SignedDuration::from_secs(update.min_ready_seconds.into());
        for (since, name) in pods.survey().rollout(rule).unproved(after(now, -soak)) {
            let Some(vitals) = pods.get(name).and_then(|pod| pod.vitals(rule)) else {
                continue;
            };
            match failure(vitals, now) {
                Some(reason) => progress.failed.push((name, reason)),
                None => progress.unproved.push(name),
            }
            progress.note_change(after(*since, soak), now);
            if let Health::Restarted(since) = vitals.health {
                progress.note_change(after(since, PATIENCE), now);
            }
            if let Some(at) = vitals.swapped_at {
                progress.note_change(after(at, PATIENCE), now);
            }
        }
        let altered = pods.survey().rollout(rule).altered();
        progress
            .failed
            .extend(altered.map(|name| (name, "changed by someone else")));
        if update.strategy == Strategy::Evict {
            for name in pods.survey().evicted_with(rule) {
                let deadline = pods.get(name).and_then(|pod| pod.deadline);
                if let Some(deadline) = deadline.filter(|deadline| now < *deadline) {
                    progress.unproved.push(name);
                    progress.evicted += 1;
                    progress.note_change(deadline, now);
                }
            }
        }
        progress
    }

    fn note_change(&mut self, time: Timestamp, now: Timestamp) {
        if now < time && time < Timestamp::MAX {
            self.changes_at = earliest(self.changes_at, Some(time));
        }
    }

    pub fn unavailable(&self) -> usize {
        self.unproved.len() + self.failed.len()
    }
}

impl<'a> Plan<'a> {
    /// `None` for a rule that updates no pod.
    pub fn of(index: &'a Index, sidecar: &'a SidecarRule, now: Timestamp) -> Option<Self> {
        let (name, survey) = (&sidecar.rule.id.key, index.pods().survey());
        let update = sidecar.in_force()?.spec.active_update()?;
        let counts = survey.counts(name);
        Some(Self {
            index,
            sidecar,
            update,
            rollout: survey.rollout(name),
            progress: Progress::of(index, name, update, now),
            current: usize::try_from(counts.current).unwrap_or_default(),
            outdated: usize::try_from(counts.outdated).unwrap_or_default(),
        })
    }

    fn rule(&self) -> &'a Name {
        &self.sidecar.rule.id.key
    }

    pub fn has_stopped(&self) -> bool {
        self.progress.failed.len() > self.update.max_failed.into()
    }

    /// How many more pods the canary's share has room for. An evicted pod stands for its replacement.
    fn room_in_canary(&self) -> usize {
        let Some(percent) = self
            .update
            .canary
            .as_ref()
            .and_then(|canary| canary.percent)
        else {
            return usize::MAX;
        };
        let share = ((self.current + self.outdated) * usize::from(percent)).div_ceil(100);
        share.saturating_sub(self.current + self.progress.evicted)
    }

    /// How many more pods may be unavailable. The failures that the rule tolerates take no room.
    fn room(&self) -> usize {
        if self.has_stopped() {
            return 0;
        }
        let most = self.update.most_unavailable(self.current + self.outdated);
        most.unwrap_or(1)
            .saturating_sub(self.progress.unproved.len())
    }

    /// Whether a pod may be updated, once `taken` others that were not broken have been chosen.
    fn has_room_for(&self, turn: Turn, taken: usize) -> bool {
        if self.update.paused || !self.sidecar.rule.is_ready() {
            return false;
        }
        match turn {
            Turn::Broken => true,
            Turn::GoingBack => taken < self.room(),
            Turn::Usual => taken < self.room().min(self.room_in_canary()),
        }
    }

    pub fn choose(&self, state: &'a State) -> Choice<'a> {
        let (mut choice, mut taken) = (Choice::default(), 0);
        let mut owners = BTreeSet::new();
        for (turn, name) in self.rollout.due() {
            let is_full = choice.pods.len() - choice.refused.len() >= CHOSEN_AT_ONCE;
            if is_full || !self.has_room_for(turn, taken) {
                break;
            }
            choice.visited += 1;
            let Some(pod) = self.index.pods().get(name) else {
                continue;
            };
            let at_stake = pod.owner().filter(|_| self.would_lose_a_replica(pod));
            if at_stake.is_some_and(|owner| owners.contains(&owner.uid) || self.is_replacing(pod)) {
                continue;
            }
            choice.pods.push(name);
            if let Some(reason) = state.refusal(&self.key_of(name)) {
                choice.refused.push((name, reason));
                continue;
            }
            owners.extend(at_stake.map(|owner| owner.uid));
            taken += usize::from(turn != Turn::Broken);
        }
        choice
    }

    fn would_lose_a_replica(&self, pod: &Pod) -> bool {
        self.update.strategy == Strategy::Evict && pod.ready
    }

    /// Whether the pod's owner has another that is leaving, or an updated one that is not Ready.
    fn is_replacing(&self, pod: &Pod) -> bool {
        let pods = self.index.pods();
        let mut siblings = pod
            .owner()
            .into_iter()
            .flat_map(|owner| pods.survey().unready_of(owner.uid));
        siblings.any(|name| {
            let course = pods
                .standing(name)
                .and_then(|all| all.courses.get(&**self.rule()));
            let is_leaving =
                |other: &Pod| other.is_leaving() && other.vitals(self.rule()).is_some();
            matches!(course, Some(Course::Updated { .. })) || pods.get(name).is_some_and(is_leaving)
        })
    }

    pub fn key_of(&self, pod: &Name) -> Key {
        Key::SidecarUpdate(self.rule().clone(), pod.clone())
    }

    pub fn counts(&self) -> UpdateCounts {
        let count = |pods: usize| i32::try_from(pods).unwrap_or(i32::MAX);
        let progress = &self.progress;
        let updating = progress.unproved.len() - progress.evicted;
        let failing = progress.failed.len() - self.rollout.altered().len();
        UpdateCounts {
            updated: count(self.current.saturating_sub(updating + failing)),
            updating: count(updating),
            failed: count(progress.failed.len()),
            waiting: count(self.rollout.due().len() + self.rollout.held()),
            blocked: count(self.rollout.blocked().len()),
        }
    }
}
