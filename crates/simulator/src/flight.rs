//! The leader's shell: turns of the queue, and each job on its way to the API server and back.

use berth_index::{Identity, Key, Source, nodes::Mark};
use berth_reconcile::{Action, Job, Method, Outcome, Request, reconcile};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{Guard, Promise, Simulation, api::Code, replica::Replica};

/// How long the leader waits for an answer.
const TIMEOUT: SignedDuration = SignedDuration::from_secs(15);
/// How long a write can still land after the leader has given it up. The Lease counts on this.
const AFTERLIFE: SignedDuration = SignedDuration::from_secs(5);

/// How a job's next step goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Luck {
    Good,
    /// The request never arrives, and the leader gets an error.
    RequestLost,
    /// The write is made, and the leader gets an error.
    ReplyLost,
    /// Nothing happens until the leader gives up.
    Hangs,
    /// The leader gets an error, and the write is made afterwards.
    LandsLate,
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    Started,
    /// The precondition held at this revision, and the request is on its way.
    Sent(u64),
    /// The reply is on its way.
    Answered(Outcome),
    Hung,
}

/// A job that is under way.
#[derive(Clone)]
pub(crate) struct Flight {
    job: Job,
    stage: Stage,
    ends: Timestamp,
    /// Whether the leader still waits for it.
    is_awaited: bool,
    /// How far the leader's node watch had come when it decided.
    nodes_shown: u64,
}

impl Simulation {
    /// Lets the leader's queue take a turn.
    pub fn turn(&mut self) {
        let (Some(leader), now) = (self.leader(), self.api.now) else {
            return;
        };
        let Replica { index, queue, .. } = &mut self.replicas[leader];
        let jobs = queue.as_mut().map(|queue| queue.turn(index, now));
        for job in jobs.unwrap_or_default() {
            self.note(format!(
                "the leader starts {:?} on version {:?}",
                job.key, job.target.version
            ));
            self.flights.push(Flight {
                job,
                stage: Stage::Started,
                ends: now + TIMEOUT,
                is_awaited: true,
                nodes_shown: self.replicas[leader].shown(Source::Nodes),
            });
        }
        if !self.has(Guard::OpeningNotes) {
            self.forget_openings(leader);
        }
        if !self.has(Guard::WithdrawalNotes) {
            self.forget_withdrawals(leader);
        }
    }

    /// After a turn that has left nothing dirty, the queue must know of every key that wants something.
    pub(crate) fn check_no_key_is_missed(&mut self) {
        let (Some(leader), now) = (self.leader(), self.api.now) else {
            return;
        };
        let Replica {
            index,
            queue: Some(queue),
            ..
        } = &self.replicas[leader]
        else {
            return;
        };
        let is_current = |(source, _)| index.watches().is_current(source);
        if !queue.is_idle(now) || !index.is_settled() || !index.watches().all().all(is_current) {
            return;
        }
        for key in index
            .all_keys()
            .into_iter()
            .filter(|key| !queue.knows_of(key))
        {
            if let Some(effect) = reconcile(&key, index, queue.state(), now).effect {
                let message = format!(
                    "the queue does not know that {key:?} wants {:?}",
                    effect.write
                );
                self.broken = Some((Promise::NoMissedKey, message));
            }
        }
    }

    /// Takes every job one step further, except those that hang. Says whether there was any.
    pub(crate) fn step_every_flight(&mut self) -> bool {
        let mut has_moved = false;
        for at in (0..self.flights.len()).rev() {
            let flight = &self.flights[at];
            let hangs = match (&flight.stage, &flight.job.action, &self.hanging) {
                (Stage::Sent(_), Action::Request(request), Some(part)) => {
                    request.path.contains(part)
                }
                (stage, ..) => *stage == Stage::Hung,
            };
            if !hangs {
                self.step_flight(at, Luck::Good);
                has_moved = true;
            }
        }
        has_moved
    }

    pub(crate) fn step_flight(&mut self, at: usize, luck: Luck) {
        let mut flight = self.flights.remove(at);
        if luck != Luck::Good && matches!(flight.stage, Stage::Sent(_)) {
            self.note(format!("{:?}: {luck:?}", flight.job.key));
        }
        flight.stage = match (flight.stage.clone(), luck) {
            (Stage::Started, _) if self.confirms(&flight.job.precondition) => {
                Stage::Sent(self.api.revision())
            }
            (Stage::Started, _) => {
                self.note(format!("{:?} fails its precondition", flight.job.key));
                Stage::Answered(Outcome::Stale)
            }
            (Stage::Sent(checked_at), Luck::Good) => {
                Stage::Answered(self.land(&flight, checked_at))
            }
            (Stage::Sent(checked_at), Luck::ReplyLost) => {
                self.land(&flight, checked_at);
                Stage::Answered(Outcome::Failed)
            }
            (Stage::Sent(_), Luck::RequestLost) => Stage::Answered(Outcome::Failed),
            (Stage::Sent(_), Luck::Hangs) | (Stage::Hung, _) => Stage::Hung,
            (sent @ Stage::Sent(_), Luck::LandsLate) => {
                self.finish(&flight, Outcome::Failed);
                flight.abandon(self.api.now);
                sent
            }
            (Stage::Answered(outcome), _) => return self.finish(&flight, outcome),
        };
        self.flights.insert(at, flight);
    }

    pub(crate) fn time_out_flights(&mut self) {
        let now = self.api.now;
        let ended: Vec<Flight> = self
            .flights
            .extract_if(.., |flight| flight.ends <= now)
            .collect();
        for flight in ended {
            self.finish(&flight, Outcome::Failed);
        }
    }

    pub(crate) fn fail_every_flight(&mut self) {
        for flight in std::mem::take(&mut self.flights) {
            self.finish(&flight, Outcome::Failed);
        }
    }

    /// The leader is gone. What it has sent can still land.
    pub(crate) fn abandon_flights(&mut self) {
        self.flights
            .retain(|flight| matches!(flight.stage, Stage::Sent(_)));
        for flight in &mut self.flights {
            flight.abandon(self.api.now);
        }
    }

    fn finish(&mut self, flight: &Flight, outcome: Outcome) {
        let Some(leader) = self.leader().filter(|_| flight.is_awaited) else {
            return;
        };
        let Replica { index, queue, .. } = &mut self.replicas[leader];
        if let Some(queue) = queue {
            queue.finish(&flight.job, outcome, index, self.api.now);
        }
    }

    fn land(&mut self, flight: &Flight, checked_at: u64) -> Outcome {
        let (job, before) = (&flight.job, self.api.revision());
        let outcome = match &job.action {
            Action::Request(request) => self.request(request.clone()),
            Action::Prove(canary) => self.prove(canary),
            Action::Tell => Outcome::Done,
            Action::Evict => self.evict(&job.target),
            Action::Pull(_) | Action::Adopt(..) | Action::Finish(_) => {
                unreachable!("nothing in the simulation asks for {:?}", job.action)
            }
        };
        let reasons: Vec<&str> = job.events.iter().map(|event| event.reason).collect();
        self.note(format!(
            "{:?} is {outcome:?} {reasons:?} {}",
            job.key,
            summary(&job.action)
        ));
        if outcome == Outcome::Done {
            self.tally.events.extend(&reasons);
        }
        if matches!(job.key, Key::Gate(_)) && self.api.revision() != before {
            self.tally.released += 1;
            self.note_release(&job.target.key, &reasons, flight.nodes_shown);
        }
        self.check_write(before, checked_at, flight.nodes_shown);
        outcome
    }

    fn request(&mut self, mut request: Request) -> Outcome {
        if request.body["dryRun"].is_null() {
            self.tally
                .writes
                .push(format!("{:?} {}", request.method, request.path));
        }
        if !self.has(Guard::Versions) {
            drop_version(&mut request);
        }
        match self.api.send(&request) {
            Ok(_) => Outcome::Done,
            // The patch that lifts a gate names the pod's UID, and is invalid for a later pod of the same name.
            Err(Code::Invalid) if request.method != Method::StrategicPatch => {
                Outcome::Refused("it is invalid".into())
            }
            Err(_) => Outcome::Stale,
        }
    }

    /// There are no disruption budgets and no Jobs, so nothing stands in the way.
    fn evict(&mut self, pod: &Identity) -> Outcome {
        let stored = self.api.get(Source::Pods, &pod.key);
        if let Some(stored) = stored.filter(|stored| stored.uid() == pod.uid) {
            let mut conditions =
                berth_mutate::items(&stored.value["status"]["conditions"]).to_vec();
            conditions.push(json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}));
            let path = format!("{}/status", Source::Pods.path_of(&pod.key));
            self.as_user(
                Method::MergePatch,
                &path,
                &json!({"status": {"conditions": conditions}}),
            );
        }
        self.request(Request {
            method: Method::Delete,
            path: Source::Pods.path_of(&pod.key),
            body: json!({"preconditions": {"uid": pod.uid}}),
        })
    }

    /// The index forgets the note when it is shown another version of the node, so it is shown one, and then the old.
    fn forget_openings(&mut self, leader: usize) {
        let replica = &mut self.replicas[leader];
        let nodes = replica.index.nodes();
        let opening: Vec<String> = nodes
            .by_name(nodes.marked(Mark::Opening))
            .map(|one| one.node.id.version.clone())
            .collect();
        for change in self.api.changes("nodes", 0) {
            if opening.contains(&change.revision.to_string()) {
                let mut other = change.object.value.clone();
                other["metadata"]["resourceVersion"] = "other".into();
                for json in [&other.to_string(), &change.object.json] {
                    replica.apply(replica.index.read(Source::Nodes, json).into(), self.api.now);
                }
            }
        }
    }

    fn forget_withdrawals(&mut self, leader: usize) {
        let replica = &mut self.replicas[leader];
        let noted = replica
            .index
            .published()
            .all()
            .filter(|one| one.may_be_withdrawn);
        for id in noted.map(|one| one.id.clone()).collect::<Vec<_>>() {
            let dirty = replica.index.note_withdrawal(&id, false);
            replica.mark(dirty);
        }
    }
}

impl Flight {
    fn abandon(&mut self, now: Timestamp) {
        self.is_awaited = false;
        self.ends = self.ends.min(now + AFTERLIFE);
    }
}

fn drop_version(request: &mut Request) {
    for place in [
        "/metadata/resourceVersion",
        "/preconditions/resourceVersion",
        "/0/value",
    ] {
        if let Some(version) = request.body.pointer_mut(place) {
            *version = "".into();
        }
    }
}

/// The part of a request that a trace shows.
fn summary(action: &Action) -> String {
    let Action::Request(Request { method, body, .. }) = action else {
        return String::new();
    };
    let places = [
        "/1/value/status",
        "/1/value/digest",
        "/spec/digest",
        "/metadata/finalizers",
        "/metadata/annotations",
        "/dryRun",
    ];
    let parts: Vec<String> = places
        .iter()
        .filter_map(|place| body.pointer(place))
        .map(Value::to_string)
        .collect();
    format!("{method:?} {}", parts.join(" "))
}
