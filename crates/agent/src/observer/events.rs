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

/// Each kind has limits of its own, so that a noisy one takes nothing from the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Denied,
    WouldBeDenied,
    /// The container has no profile of its own. Many programs try calls that the runtime's default denies.
    NoProfile,
}

impl Kind {
    /// How many Events a pod and a node may have in the window.
    fn limits(self) -> (usize, usize) {
        match self {
            Self::Denied => (3, 30),
            Self::WouldBeDenied => (2, 10),
            Self::NoProfile => (1, 4),
        }
    }
}

/// What one Event is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    kind: Kind,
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
    /// The Events in the window.
    sent: Vec<(Instant, Subject)>,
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
        let kind = match own {
            None => Kind::NoProfile,
            Some(_) if record.denied => Kind::Denied,
            Some(_) => Kind::WouldBeDenied,
        };
        Self {
            kind,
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

    /// The Events that are to be posted now. Those that have waited longest go first.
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
        waiting.sort_by_key(|(_, accesses)| accesses.since);
        let mut events = Vec::new();
        for (subject, accesses) in waiting {
            if has_room(&self.sent, subject) {
                self.sent.push((now, subject.clone()));
                let message = subject.message(&accesses.take_text(now));
                events.extend(event(node, present[&subject.pod_uid], &message));
            }
        }
        events
    }
}

fn has_room(sent: &[(Instant, Subject)], subject: &Subject) -> bool {
    let (pod_limit, node_limit) = subject.kind.limits();
    let of_kind = sent.iter().filter(|(_, other)| other.kind == subject.kind);
    let of_pod = of_kind
        .clone()
        .filter(|(_, other)| other.pod_uid == subject.pod_uid);
    of_pod.count() < pod_limit && of_kind.count() < node_limit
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
