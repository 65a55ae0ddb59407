//! Decides which denials become Events. An Event names all that a container has newly been denied, and what does not
//! fit in the limits waits for the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use berth_api::{Module, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::json;
use tokio::time::Instant;

use super::{pods::Pod, waiting::Finding};

/// The time that the limits on Events apply to.
const WINDOW: Duration = Duration::from_mins(1);
/// An access is named again after this long, if it is still tried. An API server keeps an Event for an hour.
const REPEAT: Duration = Duration::from_mins(30);
/// The most accesses of one subject that wait, and that are remembered as named.
const MAX_ACCESSES: usize = 200;
/// The most bytes of accesses in one message.
const MAX_TEXT: usize = 700;

/// From the most urgent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Denied,
    WouldBeDenied,
    /// The container has no profile of its own. Many programs try calls that the runtime's default denies.
    NoProfile,
}

impl Urgency {
    /// An Event is sent while its pod and its node have had fewer than this, so the less urgent leave room.
    fn limits(self) -> (usize, usize) {
        match self {
            Self::Denied => (3, 10),
            Self::WouldBeDenied => (2, 7),
            Self::NoProfile => (1, 4),
        }
    }
}

/// What one Event is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    urgency: Urgency,
    pod_uid: String,
    container: String,
    module: Module,
    profile: String,
    is_denied: bool,
}

#[derive(Default)]
struct Accesses {
    waiting: BTreeSet<String>,
    /// Since when some have waited.
    since: Option<Instant>,
    named: BTreeMap<String, Instant>,
}

#[derive(Default)]
pub(super) struct Events {
    subjects: BTreeMap<Subject, Accesses>,
    /// The pod of each Event in the window.
    sent: Vec<(Instant, String)>,
}

impl Subject {
    fn of(finding: &Finding<'_>) -> Self {
        let (record, container) = (&finding.sighting.record, finding.container);
        let own = container.profiles.get(&record.module);
        let profile = match own {
            Some(profile) => profile,
            None if record.module != Module::Seccomp => &record.label,
            None if container.has_runtime_default => "RuntimeDefault",
            // It is the kubelet's default, or the program's own.
            None => "filter",
        };
        let urgency = match own {
            None => Urgency::NoProfile,
            Some(_) if record.denied => Urgency::Denied,
            Some(_) => Urgency::WouldBeDenied,
        };
        Self {
            urgency,
            pod_uid: finding.pod.uid.clone(),
            container: finding.container_name.into(),
            module: record.module,
            profile: profile.into(),
            is_denied: record.denied,
        }
    }

    fn message(&self, accesses: &str) -> String {
        let verb = if self.is_denied {
            "was denied"
        } else {
            "would be denied"
        };
        let (container, module, profile) = (&self.container, self.module.word(), &self.profile);
        format!(
            "Container {container} {verb} {accesses} by {module} {profile}. `berth profile suggest` shows every denial."
        )
    }
}

impl Accesses {
    /// Takes as many of the waiting ones as fit in a message.
    fn take_text(&mut self, now: Instant) -> String {
        let mut text = String::new();
        while let Some(access) = self.waiting.pop_first() {
            if !text.is_empty() {
                if text.len() + access.len() > MAX_TEXT {
                    self.waiting.insert(access);
                    break;
                }
                text.push_str(", ");
            }
            text.push_str(&access[..access.floor_char_boundary(MAX_TEXT)]);
            if self.named.len() < MAX_ACCESSES {
                self.named.insert(access, now);
            }
        }
        self.since = (!self.waiting.is_empty()).then_some(now);
        text
    }
}

impl Events {
    pub fn note(&mut self, finding: &Finding<'_>, now: Instant) {
        let accesses = self.subjects.entry(Subject::of(finding)).or_default();
        accesses.named.retain(|_, at| now < *at + REPEAT);
        for access in &finding.sighting.record.accesses {
            if !accesses.named.contains_key(access) && accesses.waiting.len() < MAX_ACCESSES {
                accesses.waiting.insert(access.clone());
                accesses.since.get_or_insert(now);
            }
        }
    }

    /// The Events that are to be posted now: the most urgent, and among equals those that have waited longest.
    pub fn take_due(&mut self, node: &str, pods: &[&Pod], now: Instant) -> Vec<Event> {
        let present = pods.iter().filter(|pod| !pod.is_gone);
        let present: BTreeMap<&String, &Pod> = present.map(|pod| (&pod.uid, *pod)).collect();
        self.subjects
            .retain(|subject, _| present.contains_key(&subject.pod_uid));
        self.sent.retain(|(at, _)| now < *at + WINDOW);

        let subjects = self.subjects.iter_mut();
        let mut waiting: Vec<_> = subjects
            .filter(|(_, accesses)| accesses.since.is_some())
            .collect();
        waiting.sort_by_key(|(subject, accesses)| (subject.urgency, accesses.since));
        let mut events = Vec::new();
        for (subject, accesses) in waiting {
            let (pod_limit, node_limit) = subject.urgency.limits();
            let of_pod = self.sent.iter().filter(|(_, uid)| *uid == subject.pod_uid);
            if of_pod.count() < pod_limit && self.sent.len() < node_limit {
                self.sent.push((now, subject.pod_uid.clone()));
                let message = subject.message(&accesses.take_text(now));
                events.extend(event(node, present[&subject.pod_uid], &message));
            }
        }
        events
    }
}

fn event(node: &str, pod: &Pod, message: &str) -> Option<Event> {
    let now = Timestamp::now().strftime("%FT%TZ").to_string();
    let event = json!({
        "metadata": {"generateName": "berth-", "namespace": pod.namespace},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
        "type": "Warning", "reason": "ProfileDenial", "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        "source": {"component": names::AGENT, "host": node},
        "message": message,
    });
    serde_json::from_value(event).ok()
}
