//! From dirty keys to jobs: deduplication, debouncing, retries and timers.
//!
//! Only keys are queued. A key is reconciled once more at the moment that its write starts, so no job is older than the
//! index, and a key never has two jobs under way.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem::{Discriminant, discriminant},
};

use berth_api::{Digest, node::HoldReason};
use berth_index::{Index, Key, Name, after, nodes::Mark};
use jiff::{SignedDuration, Timestamp};

use super::{
    flows::{Flow, Flows},
    releases::Releases,
    timers::Timers,
};
use crate::{
    dispatch::{reconcile, reconcile_in_doubt},
    effect::{Decision, Effect, Write, earliest},
    job::{Action, Job},
    needs,
    state::{Outcome, State},
};

const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(250);
const LAST_RETRY: SignedDuration = SignedDuration::from_secs(16);
/// How many ordinary keys one turn reconciles. The index is locked meanwhile.
const KEYS_IN_A_TURN: usize = 64;
/// How long a key rests for each object that it had to go through, once there are more than [`CHEAP`].
const REST_FOR_AN_OBJECT: SignedDuration = SignedDuration::from_micros(100);
const CHEAP: usize = 100;

/// The leader's work.
#[derive(Debug, Default)]
pub struct Queue {
    state: State,
    dirty: BTreeSet<Key>,
    /// The dirty keys that are no summaries, in the order in which they were marked.
    order: VecDeque<Key>,
    dirty_summaries: BTreeSet<Key>,
    summaries: BTreeMap<Key, Digest>,
    /// The keys that need a watch which is not current.
    blocked: BTreeSet<Key>,
    /// How far the index could be trusted when they were last tried.
    trust: Vec<bool>,
    resting_until: BTreeMap<Key, Timestamp>,
    wants: BTreeMap<Key, Want>,
    running: BTreeMap<Key, Running>,
    timers: Timers,
    flows: Flows,
    releases: Releases,
}

/// An effect that was wanted when its key was last reconciled.
#[derive(Debug)]
struct Want {
    kind: Discriminant<Write>,
    since: Timestamp,
    in_line: Option<Flow>,
}

#[derive(Debug)]
struct Running {
    flow: Flow,
    basis: Digest,
    confirms_presence: bool,
    /// Whether it opens a node that no earlier write may have opened. If it is refused, the node is surely closed.
    is_only_opening: bool,
    /// If it lifts a gate, the `ResolvedProfile`s that the pod needs.
    releases_on: Vec<Name>,
}

/// The writes that are due and wait for their turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// How many there are.
    pub waiting: usize,
    /// For how long the oldest has waited.
    pub oldest: SignedDuration,
    /// How many nodes wait for a write that the API server keeps refusing.
    pub refused_nodes: usize,
}

impl Queue {
    /// The queue of a new leader, in which every key is dirty.
    pub fn new(index: &Index) -> Self {
        let mut queue = Self::default();
        queue.mark(index.all_keys());
        queue
    }

    /// What is remembered of the writes.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Has these keys reconciled.
    pub fn mark(&mut self, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            if key.is_summary() {
                self.dirty_summaries.insert(key);
            } else if self.dirty.insert(key.clone()) {
                self.order.push_back(key);
            }
        }
    }

    /// Whether a turn would do nothing, unless the index has changed or [`Self::next_wake`] has come.
    pub fn is_idle(&self, now: Timestamp) -> bool {
        self.order.is_empty() && self.dirty_summaries.is_empty() && !self.flows.has_next(now)
    }

    /// When there is something to do even if nothing changes.
    pub fn next_wake(&self) -> Option<Timestamp> {
        earliest(self.timers.next(), self.flows.next_resumption())
    }

    /// Whether this key's write will be made without any further event.
    pub fn knows_of(&self, key: &Key) -> bool {
        self.wants.contains_key(key)
            || self.dirty.contains(key)
            || self.blocked.contains(key)
            || self.running.contains_key(key)
            || self.resting_until.contains_key(key)
    }

    /// The writes that are due and wait for their turn.
    pub fn backlog(&self, now: Timestamp) -> Backlog {
        let oldest = self.flows.oldest().unwrap_or(now);
        Backlog {
            waiting: self.flows.waiting(),
            oldest: now.duration_since(oldest),
            refused_nodes: self.state.refused_nodes().count(),
        }
    }

    /// Does a bounded amount of work, and gives the jobs to start. `observe` is told of each key once it is reconciled.
    pub fn turn_observed(
        &mut self,
        index: &mut Index,
        now: Timestamp,
        mut observe: impl FnMut(&Key),
    ) -> Vec<Job> {
        self.unblock(index);
        while let Some(key) = self.timers.pop_due(now) {
            self.mark([key]);
        }
        let mut jobs = Vec::new();
        for _ in 0..KEYS_IN_A_TURN {
            // An ordinary key must never see newer facts than its summary has, or a change back would go unnoticed.
            while let Some(summary) = self.dirty_summaries.pop_first() {
                self.summarise(&summary, index, now);
                observe(&summary);
            }
            let (key, its_turn_in) = if let Some((flow, key)) = self.flows.next(now) {
                (key, Some(flow))
            } else if let Some(key) = self.order.pop_front() {
                self.dirty.remove(&key);
                (key, None)
            } else {
                break;
            };
            jobs.extend(self.visit(&key, its_turn_in.as_ref(), index, now));
            observe(&key);
        }
        jobs
    }

    /// Does a bounded amount of work, and gives the jobs to start.
    pub fn turn(&mut self, index: &mut Index, now: Timestamp) -> Vec<Job> {
        self.turn_observed(index, now, |_| {})
    }

    /// Takes back a job that has ended.
    pub fn finish(&mut self, job: &Job, outcome: Outcome, index: &mut Index, now: Timestamp) {
        let Some(running) = self.running.remove(&job.key) else {
            return;
        };
        self.flows.finish(&running.flow, &outcome, now);
        for file in running.releases_on {
            self.releases.finish(&file, &outcome, now);
            self.mark([Key::Withdraw(file)]);
        }
        if running.confirms_presence && outcome == Outcome::Done {
            self.mark(index.note_withdrawal(&job.target, false));
        }
        if running.is_only_opening && matches!(outcome, Outcome::Refused(_)) {
            self.mark(index.note_opening(&job.target, false, now));
        }
        // A base that cannot be pulled is a fault of its profiles, and is tried again at a pace of its own.
        let outcome = match (&job.action, outcome) {
            (Action::Pull(_), Outcome::Refused(error)) => {
                index.note_pull(&job.target.key, Some(error));
                Outcome::Done
            }
            (Action::Pull(_), Outcome::Done) => {
                index.note_pull(&job.target.key, None);
                Outcome::Done
            }
            (_, outcome) => outcome,
        };
        self.state.record(&job.key, running.basis, outcome, now);
        if let Some(want) = self.wants.get_mut(&job.key)
            && self.state.failures(&job.key) == 0
        {
            want.since = now;
        }
        self.mark(index.readers_of_outcome(&job.key));
        self.mark([job.key.clone()]);
    }

    /// Tries the blocked keys again whenever a watch has recovered or broken, or the index has settled.
    fn unblock(&mut self, index: &Index) {
        let watches = index.watches();
        let mut trust = vec![index.catalog().is_settled(), index.pods().is_settled()];
        for (source, _) in watches.all() {
            trust.extend([watches.is_current(source), watches.is_known(source)]);
        }
        if trust != self.trust {
            self.trust = trust;
            let blocked = std::mem::take(&mut self.blocked);
            self.mark(blocked);
        }
    }

    fn summarise(&mut self, key: &Key, index: &Index, now: Timestamp) {
        if !needs::are_met(key, index) {
            self.summaries.remove(key);
            self.blocked.insert(key.clone());
            return;
        }
        let decision = reconcile(key, index, &self.state, now);
        self.timers.set(key, decision.wake);
        let earlier = match decision.summary {
            Some(summary) => self.summaries.insert(key.clone(), summary),
            None => self.summaries.remove(key),
        };
        if earlier != decision.summary {
            self.mark(index.summarised_by(key));
            self.mark(decision.followers);
        }
    }

    fn visit(
        &mut self,
        key: &Key,
        its_turn_in: Option<&Flow>,
        index: &mut Index,
        now: Timestamp,
    ) -> Option<Job> {
        if let Some(want) = self.wants.get_mut(key)
            && want.in_line.as_ref() == its_turn_in
        {
            want.in_line = None;
        }
        // The end of its job marks it again.
        if self.running.contains_key(key) {
            return None;
        }
        if let Some(until) = self.resting_until.get(key)
            && now < *until
            && its_turn_in.is_none()
        {
            self.timers.set(key, Some(*until));
            return None;
        }

        let is_blocked = !needs::are_met(key, index);
        let decision = self.decide(key, is_blocked, index, now);
        let Some(effect) = decision.effect else {
            self.timers.set(key, decision.wake);
            if !is_blocked {
                self.forget(key, index);
            }
            return None;
        };
        let due = self.due(key, &effect, index, now);
        if now < due {
            self.timers.set(key, earliest(decision.wake, Some(due)));
            return None;
        }
        self.timers.set(key, decision.wake);
        let flow = Flow::of(key, &effect);
        if its_turn_in == Some(&flow) || self.flows.is_free(&flow, now) {
            return self.start(key, effect, flow, index, now);
        }
        if let Some(want) = self.wants.get_mut(key)
            && want.in_line.as_ref() != Some(&flow)
        {
            self.flows.join(&flow, key.clone(), now);
            want.in_line = Some(flow);
        }
        None
    }

    fn decide(&mut self, key: &Key, is_blocked: bool, index: &Index, now: Timestamp) -> Decision {
        self.resting_until.remove(key);
        if is_blocked {
            self.blocked.insert(key.clone());
            return reconcile_in_doubt(key, index, now);
        }
        let mut decision = reconcile(key, index, &self.state, now);
        self.mark(std::mem::take(&mut decision.followers));
        if decision.objects_visited > CHEAP {
            let objects = i32::try_from(decision.objects_visited).unwrap_or(i32::MAX);
            let until = after(now, REST_FOR_AN_OBJECT * objects);
            self.resting_until.insert(key.clone(), until);
        }
        decision
    }

    fn forget(&mut self, key: &Key, index: &Index) {
        self.wants.remove(key);
        if self.state.forget(key) {
            self.mark(index.readers_of_outcome(key));
        }
    }

    /// Notes that the effect is wanted, and says from when it may be carried out.
    fn due(&mut self, key: &Key, effect: &Effect, index: &Index, now: Timestamp) -> Timestamp {
        let kind = discriminant(&effect.write);
        // An Event that cannot be posted must not delay the lifting of a gate.
        if self.wants.get(key).is_some_and(|want| want.kind != kind) {
            self.forget(key, index);
        }
        let want = self.wants.entry(key.clone()).or_insert(Want {
            kind,
            since: now,
            in_line: None,
        });
        let debounced = after(want.since, effect.debounce);
        let allowed = match self.state.last_try(key) {
            Some(last) if last.failures > 0 => {
                let doubled = FIRST_RETRY * (1 << (last.failures - 1).min(8));
                after(last.at, doubled.min(LAST_RETRY))
            }
            Some(last) if last.basis == effect.basis() => match effect.repeat_after {
                Some(pause) => after(last.at, pause),
                None => Timestamp::MAX,
            },
            _ => now,
        };
        let safe = match (key, &effect.write) {
            (Key::Withdraw(file), Write::Delete) => self.releases.settled_from(file),
            _ => now,
        };
        debounced.max(allowed).max(safe)
    }

    /// The index is told of the writes that others must reckon with before a watch shows them.
    fn start(
        &mut self,
        key: &Key,
        effect: Effect,
        flow: Flow,
        index: &mut Index,
        now: Timestamp,
    ) -> Option<Job> {
        let mut is_only_opening = false;
        match (key, &effect.write) {
            (_, Write::Node { hold, records, .. }) => {
                let closing = records.iter().filter(|(_, record)| record.uses_budget());
                let closing: Vec<String> = closing.map(|(rule, _)| rule.clone()).collect();
                if !closing.is_empty() {
                    self.mark(index.note_closing(&effect.target, closing, now));
                }
                let reason = hold.as_ref().map(|hold| hold.reason);
                if reason.is_none_or(|reason| reason == HoldReason::Expired) {
                    let node = index.nodes().get(&effect.target.key);
                    is_only_opening = node.is_some_and(|node| !node.is(Mark::Opening));
                    self.mark(index.note_opening(&effect.target, true, now));
                }
            }
            (Key::Withdraw(_), Write::Delete) => {
                self.mark(index.note_withdrawal(&effect.target, true));
            }
            _ => {}
        }
        let running = Running {
            flow,
            basis: effect.basis(),
            confirms_presence: matches!(effect.write, Write::ConfirmPresent),
            is_only_opening,
            releases_on: files_released_on(&effect, index),
        };
        let job = Job::new(key.clone(), effect, index, now)?;
        self.flows.start(&running.flow);
        for file in &running.releases_on {
            self.releases.start(file);
        }
        self.running.insert(key.clone(), running);
        Some(job)
    }
}

fn files_released_on(effect: &Effect, index: &Index) -> Vec<Name> {
    match (&effect.write, index.pods().get(&effect.target.key)) {
        (Write::Ungate { .. }, Some(pod)) => {
            let files = pod.template.needs.iter();
            files.map(|file| file.resolved_name().into()).collect()
        }
        _ => Vec::new(),
    }
}
