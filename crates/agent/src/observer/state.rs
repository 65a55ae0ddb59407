//! Takes what the sources have seen to the recordings, the denials and the audits.

use std::collections::BTreeSet;

use berth_api::{
    Module, ProfileFile,
    recording::{Method, TraceSpec},
};
use berth_profile::audit::{self, Record, Verdict};
use berth_runtime::feed::News;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Settings,
    audits::{Audits, TOO_MANY_CALLS},
    denials::Denials,
    events::Events,
    listener::Listener,
    roster::Roster,
    sight::NOT_ENABLED,
    sources::{Needs, Sources},
    traces::Traces,
    waiting::Waiting,
};
use crate::kernel::{Place, Tally, audit::Message};

/// How many audit records are read at a stretch. The same thread installs profiles and answers the kubelet's probes. A
/// limit in time would leave an agent that is short of CPU with a record or two a turn.
const TURN: usize = 32;

const RECORDS_DROPPED: &str = "the kernel dropped audit records";
const PROCESS_GONE: &str = "a process ended before its container was known";
const NEVER_NAMED: &str = "a container ran that the pod's status never named";
const NO_ROOM: &str =
    "the node's containers made more different calls at once than the agent has room for";

#[derive(Default)]
pub(super) struct State {
    /// The methods of recording whose profile is to be on the node.
    pub methods: BTreeSet<Method>,
    pub sources: Sources,
    pub roster: Roster,
    pub traces: Traces,
    pub audits: Audits,
    /// The recorder's last count of containers that it had no room for.
    crowded_out: u64,
    waiting: Waiting,
    denials: Denials,
    events: Events,
}

/// What is to be written after a tick.
#[derive(Default)]
pub(super) struct Due {
    /// Each with its name, and whether what is stored is known.
    pub traces: Vec<(String, TraceSpec, bool)>,
    pub lines: Vec<Value>,
    pub events: Vec<Event>,
    /// Whether the node's report is.
    pub report: bool,
}

/// The method that a record belongs to, if its container is being recorded.
fn method_of(record: &Record) -> Option<Method> {
    if record.module == Module::Seccomp {
        return (!record.denied).then_some(Method::Logs);
    }
    Method::of(&ProfileFile::referred_to(record.module, &record.label)?)
}

fn is_logged_call(record: &Record) -> bool {
    record.verdict == Some(Verdict::Logged)
}

/// runc tries `open_tree` when it enters a container, as for an `exec` probe, and does without it.
fn is_runcs_try(record: &Record) -> bool {
    let is_by_runc = |(key, path): &(&str, String)| *key == "executable" && path.ends_with("/runc");
    record.verdict == Some(Verdict::Refused)
        && record.accesses == ["open_tree"]
        && record.details.iter().any(is_by_runc)
}

impl State {
    /// Starts the sources that are needed, and stops the others.
    pub fn adjust(&mut self, settings: &Settings) {
        let options = &settings.options;
        if !options.is_on() {
            return self
                .audits
                .set_blind(Some(NOT_ENABLED.into()), Timestamp::now());
        }
        let methods = self.methods.iter().copied().chain(self.traces.methods());
        let methods: BTreeSet<Method> = methods.filter(|_| options.recording).collect();
        self.sources.adjust(&Needs {
            denials: options.denials,
            audits: !self.audits.is_empty(),
            recording_with_probe: methods.contains(&Method::Bpf),
            recording_with_records: methods.iter().any(|method| method.reads_audit()),
        });
        let blind = self.sources.sight().why_logged_calls_are_unseen();
        self.audits.set_blind(blind, Timestamp::now());
    }

    pub fn hear_of_pods(&mut self, news: &News<'_>, settings: &Settings) {
        let changes = self.roster.hear(news, Instant::now());
        if settings.options.recording {
            for (pod, is_new) in &changes.changed {
                self.traces.follow(&settings.node, pod, *is_new);
            }
        }
        for uid in &changes.gone {
            self.traces.pod_deleted(uid);
        }
    }

    /// Reads audit records for one turn, and says whether that was all.
    pub fn read_records(&mut self, settings: &Settings) -> bool {
        let started = Instant::now();
        for _ in 0..TURN {
            let Some(listener) = self.sources.listener.get() else {
                return true;
            };
            match listener.socket.waiting() {
                None => {
                    listener.caught_up = started;
                    return true;
                }
                Some(Message::Record(type_, text)) => match audit::parse(type_, &text) {
                    Ok(Some(record)) => self.hear_record(record, settings),
                    Ok(None) => {}
                    Err(audit::Unparsable) => drop(settings.status.audit_unparsable.inc()),
                },
                Some(Message::Status(dropped)) => {
                    if listener.has_dropped_more(dropped) {
                        self.lose_records(settings);
                    }
                }
                Some(Message::Overrun) => self.lose_records(settings),
            }
        }
        false
    }

    /// Reads the probes, and gives what has come of all that was seen since the last tick.
    pub fn tick(&mut self, settings: &Settings) -> Due {
        let now = Instant::now();
        self.adjust(settings);
        self.read_recorder();
        self.read_verdicts(settings);
        let listener = self.sources.listener.get();
        for placed in listener.map(Listener::tick).unwrap_or_default() {
            self.take_record(placed, settings);
        }
        let caught_up = self.sources.listener.get().map_or(now, |one| one.caught_up);
        let since = |method| self.sources.recorder_since(method).ok();
        let mut due = Due {
            traces: self.traces.due(since, caught_up),
            ..Due::default()
        };
        self.roster.forget_departed(now);
        self.hand_out(settings, now, &mut due);
        due
    }

    /// Gives the sightings whose pods are known to the audits and the denials.
    pub fn hand_out(&mut self, settings: &Settings, now: Instant, due: &mut Due) {
        let Some(pods) = self.roster.pods() else {
            return;
        };
        let Settings {
            node,
            options,
            status,
        } = settings;
        for finding in self.waiting.take_found(&pods) {
            let (record, count) = (&finding.sighting.record, finding.sighting.count);
            if is_logged_call(record)
                && let Some(file) = &finding.container.seccomp_file
            {
                let call = record.accesses.concat();
                if self.audits.count(file, &call, count, &finding.pod.workload) {
                    status.count_would_deny(file, &call, count);
                }
            }
            if options.denials
                && let Some(line) = self.denials.tell(node, &finding, &options.filters, status)
            {
                due.lines.push(line);
                self.events.note(&finding, now);
            }
        }
        for sighting in self.waiting.take_expired(now) {
            let pod = pods.iter().find(|pod| pod.uid == sighting.place.pod_uid);
            if let Some(pod) = pod.filter(|_| is_logged_call(&sighting.record)) {
                self.audits.miss_in(pod, NEVER_NAMED);
            }
        }
        self.denials.keep_series_of(&pods, status);
        due.events = self.events.take_due(node, &pods, now);
        due.report = self.audits.update(Some(&pods), now);
    }

    fn read_recorder(&mut self) {
        let expired = self.traces.expire();
        let Some(syscalls) = self.sources.syscalls.get() else {
            self.crowded_out = 0;
            return;
        };
        for (id, path, called) in syscalls.read() {
            match Place::of(&path).filter(|place| !expired.contains(place)) {
                Some(place) => self.traces.note(place, Method::Bpf, &called),
                // The probe may not have written the names yet.
                None if called.is_empty() => {}
                None => syscalls.forget(id),
            }
        }
        let crowded_out = syscalls.lost();
        if crowded_out > self.crowded_out {
            let why = "the probe had no room for another container";
            self.traces.spoil(|method| method == Method::Bpf, why);
        }
        self.crowded_out = crowded_out;
    }

    fn read_verdicts(&mut self, settings: &Settings) {
        let Some(verdicts) = self.sources.verdicts.get() else {
            return;
        };
        let (tallies, losses) = (verdicts.take(), verdicts.take_losses());
        for tally in tallies {
            self.take_tally(&tally, settings);
        }
        for verdict in losses {
            settings.status.audit_lost.inc();
            if verdict == Verdict::Logged {
                self.audits.miss_anywhere(NO_ROOM);
            }
        }
    }

    fn take_tally(&mut self, tally: &Tally, settings: &Settings) {
        // The node's own services have filters too.
        let Some(place) = Place::of(&tally.cgroup) else {
            return;
        };
        match &tally.record {
            Some(record) => self.note(&place, record, tally.count, settings),
            None => self.lose(
                &place,
                tally.verdict == Verdict::Logged,
                TOO_MANY_CALLS,
                settings,
            ),
        }
    }

    /// Keeps a sighting for the audits and the denials, if either may want it.
    pub fn note(&mut self, place: &Place, record: &Record, count: u64, settings: &Settings) {
        let is_logged = is_logged_call(record);
        let is_wanted = is_logged || (settings.options.denials && !is_runcs_try(record));
        if is_wanted && !self.waiting.note(place, record, count, Instant::now()) {
            self.lose(place, is_logged, NO_ROOM, settings);
        }
    }

    /// Notes that something which a container did is lost.
    fn lose(&mut self, place: &Place, was_logged_call: bool, why: &str, settings: &Settings) {
        settings.status.audit_lost.inc();
        if was_logged_call && let Some(pod) = self.roster.find(&place.pod_uid) {
            self.audits.miss_in(pod, why);
        }
    }

    /// The recording under way that a record may belong to.
    fn recording_of(&self, record: &Record) -> Option<Method> {
        let is_in_use = |method: &Method| {
            self.methods.contains(method) || self.traces.methods().any(|open| open == *method)
        };
        method_of(record).filter(is_in_use)
    }

    fn is_counted_by_probe(&self, record: &Record) -> bool {
        record
            .verdict
            .is_some_and(|verdict| self.sources.probe_sees(verdict))
    }

    fn hear_record(&mut self, record: Record, settings: &Settings) {
        if self.is_counted_by_probe(&record) && self.recording_of(&record).is_none() {
            return;
        }
        let listener = self.sources.listener.get();
        if let Some(placed) = listener.and_then(|listener| listener.place(record).transpose()) {
            self.take_record(placed, settings);
        }
    }

    fn take_record(&mut self, placed: Result<(Place, Record), Record>, settings: &Settings) {
        let (place, record) = match placed {
            Ok(placed) => placed,
            Err(record) => return self.lose_record(&record, settings),
        };
        let method = self.recording_of(&record);
        // Those of a recording would crowd out the rest. Of seccomp's, only the pod can tell which those are.
        let is_recorded = method.is_some_and(|method| method != Method::Logs);
        if !is_recorded && !self.is_counted_by_probe(&record) {
            self.note(&place, &record, 1, settings);
        }
        if let Some(method) = method {
            self.traces.note(place, method, &record.accesses);
        }
    }

    /// Notes a record whose container cannot be found.
    fn lose_record(&mut self, record: &Record, settings: &Settings) {
        settings.status.audit_lost.inc();
        self.traces
            .spoil(|method| Some(method) == method_of(record), PROCESS_GONE);
        if is_logged_call(record) && !self.is_counted_by_probe(record) {
            self.audits.miss_anywhere(PROCESS_GONE);
        }
    }

    pub fn lose_records(&mut self, settings: &Settings) {
        settings.status.audit_lost.inc();
        self.traces.spoil(Method::reads_audit, RECORDS_DROPPED);
        if !self.sources.probe_sees(Verdict::Logged) {
            self.audits.miss_anywhere(RECORDS_DROPPED);
        }
    }
}
