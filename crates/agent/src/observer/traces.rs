//! Collects what recorded containers do. The kernel knows a container before the pod's status names it, so accesses are
//! kept by container id and matched later.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use berth_api::{
    Module, ProfileFile,
    recording::{Method, TraceSpec},
};
use berth_profile::seccomp::Machine;
use jiff::Timestamp;
use tokio::time::Instant;

use super::pods::Pod;
use crate::kernel::Place;

/// How long the accesses of a container are kept while no recorded pod claims it.
const UNCLAIMED: Duration = Duration::from_mins(2);
/// How long records may still arrive after a pod has ended, and how long one may still run after it was deleted by force.
const AFTER_END: Duration = Duration::from_secs(2);
const AFTER_DELETION: Duration = Duration::from_secs(6);
/// The bytes of accesses in one trace, which has to fit in an object.
const MAX_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Traces {
    seen: BTreeMap<(Place, Method), (Instant, Accesses)>,
    open: BTreeMap<String, Open>,
}

#[derive(Default)]
struct Accesses {
    all: BTreeSet<String>,
    bytes: usize,
    overfull: bool,
}

impl Accesses {
    fn extend<'a>(&mut self, accesses: impl IntoIterator<Item = &'a String>) {
        for access in accesses {
            if self.all.contains(access) {
            } else if self.all.len() < TraceSpec::MAX_ACCESSES
                && self.bytes + access.len() <= MAX_BYTES
            {
                self.bytes += access.len();
                self.all.insert(access.clone());
            } else {
                self.overfull = true;
            }
        }
    }
}

struct Open {
    /// All but the accesses.
    spec: TraceSpec,
    accesses: Accesses,
    method: Option<Method>,
    runs: BTreeMap<String, Option<Timestamp>>,
    /// The ids of the pod's other containers too.
    siblings: BTreeSet<String>,
    ends: Option<Instant>,
    /// What the API server has; `None` until that has been read.
    stored: Option<TraceSpec>,
}

impl Open {
    fn spoil(&mut self, why: &str) {
        self.spec.incomplete.get_or_insert_with(|| why.into());
    }
}

impl Traces {
    /// Takes in a pod. One that has ended before the agent started is none of its business.
    pub fn follow(&mut self, node: &str, pod: &Pod, is_news: bool) {
        for (name, container) in &pod.containers {
            for (module, recording) in &container.recordings {
                let key = format!("{}.{}.{name}", pod.uid, module.word());
                if pod.finished && !is_news && !self.open.contains_key(&key) {
                    continue;
                }
                let open = self.open.entry(key).or_insert_with(|| {
                    let spec = TraceSpec {
                        node: node.into(),
                        namespace: pod.namespace.clone(),
                        recording: recording.clone(),
                        pod: pod.name.clone(),
                        pod_uid: pod.uid.clone(),
                        replica: pod.replica.clone(),
                        container: name.clone(),
                        module: module.word().into(),
                        architecture: Machine::own()
                            .map(|own| own.architecture().to_string())
                            .unwrap_or_default(),
                        ..TraceSpec::default()
                    };
                    let file = container
                        .profiles
                        .get(module)
                        .and_then(|text| ProfileFile::referred_to(*module, text));
                    let method = file.as_ref().and_then(Method::of);
                    let (accesses, runs, siblings) = Default::default();
                    Open {
                        spec,
                        accesses,
                        method,
                        runs,
                        siblings,
                        ends: None,
                        stored: None,
                    }
                });
                for (id, started) in &container.runs {
                    let known = open.runs.entry(id.clone()).or_default();
                    *known = known.or(*started);
                }
                open.siblings.extend(
                    pod.containers
                        .values()
                        .flat_map(|other| other.runs.keys().cloned()),
                );
                open.ends = open
                    .ends
                    .or(pod.finished.then(|| Instant::now() + AFTER_END));
            }
        }
    }

    pub fn pod_deleted(&mut self, uid: &str) {
        for open in self
            .open
            .values_mut()
            .filter(|open| open.spec.pod_uid == uid)
        {
            open.ends.get_or_insert(Instant::now() + AFTER_DELETION);
        }
    }

    pub fn methods(&self) -> impl Iterator<Item = Method> {
        self.open.values().filter_map(|open| open.method)
    }

    pub fn note<'a>(
        &mut self,
        place: Place,
        method: Method,
        accesses: impl IntoIterator<Item = &'a String>,
    ) {
        self.seen
            .entry((place, method))
            .or_insert_with(|| (Instant::now(), Accesses::default()))
            .1
            .extend(accesses);
    }

    /// Marks every trace of these methods whose container may have run as incomplete.
    pub fn spoil(&mut self, methods: impl Fn(Method) -> bool, why: &str) {
        self.open
            .values_mut()
            .filter(|open| open.method.is_some_and(&methods))
            .for_each(|open| open.spoil(why));
    }

    /// Drops what no recorded pod has claimed for a while, and gives those places.
    pub fn expire(&mut self) -> Vec<Place> {
        let claimed = |place: &Place| {
            self.open.values().any(|open| {
                open.spec.pod_uid == place.pod_uid || open.siblings.contains(&place.container_id)
            })
        };
        let old = self.seen.extract_if(.., |(place, _), (since, _)| {
            since.elapsed() > UNCLAIMED && !claimed(place)
        });
        old.map(|((place, _), _)| place).collect()
    }

    /// The traces that differ from what is stored, each with whether that is known. `since` says when a recorder started,
    /// and `caught_up` up to when all audit records have been read.
    pub fn due(
        &mut self,
        since: impl Fn(Method) -> Option<Timestamp>,
        caught_up: Instant,
    ) -> Vec<(String, TraceSpec, bool)> {
        let mut due = Vec::new();
        for (name, open) in &mut self.open {
            let heard = if open.method.is_some_and(Method::reads_audit) {
                caught_up
            } else {
                Instant::now()
            };
            open.spec.finished = open.ends.is_some_and(|ends| ends <= heard);
            gather(open, &self.seen, open.method.and_then(&since));
            let spec = TraceSpec {
                accesses: open.accesses.all.clone(),
                ..open.spec.clone()
            };
            if open.stored.as_ref() != Some(&spec) {
                due.push((name.clone(), spec, open.stored.is_some()));
            }
        }
        due
    }

    /// Takes in what the API server has, which an earlier run of the agent may have written.
    pub fn stored(&mut self, name: &str, spec: TraceSpec) {
        if spec.finished {
            self.open.remove(name);
        } else if let Some(open) = self.open.get_mut(name) {
            open.accesses.extend(&spec.accesses);
            open.spec.incomplete = spec.incomplete.clone().or(open.spec.incomplete.take());
            open.stored = Some(spec);
        }
    }
}

fn gather(
    open: &mut Open,
    seen: &BTreeMap<(Place, Method), (Instant, Accesses)>,
    since: Option<Timestamp>,
) {
    let Some(method) = open.method else {
        return open.spoil(
            "a binding or another webhook gave the container a profile, so it was not recorded",
        );
    };
    // Containers start on the second, as far as their status says.
    let is_earlier =
        |started: &Timestamp| since.is_none_or(|since| started.as_second() < since.as_second());
    if open.runs.values().flatten().any(is_earlier) {
        open.spoil("the agent started or restarted while the container ran");
    }
    let mut heard = BTreeSet::new();
    for ((place, _), (_, accesses)) in seen.iter().filter(|((_, of), _)| *of == method) {
        let (id, finished) = (&place.container_id, open.spec.finished);
        // SELinux reports an access once for a label, and a pod's containers share theirs.
        if open.runs.contains_key(id) || method == Method::Selinux && open.siblings.contains(id) {
            heard.insert(id);
            open.accesses.extend(&accesses.all);
            open.accesses.overfull |= accesses.overfull;
        } else if finished && place.pod_uid == open.spec.pod_uid && !open.siblings.contains(id) {
            open.spoil("a container ran that the pod's status never named");
        }
    }
    let is_unheard =
        |(id, started): (&String, &Option<Timestamp>)| started.is_some() && !heard.contains(id);
    if open.spec.finished
        && method.kind().module() != Module::Selinux
        && open.runs.iter().any(is_unheard)
    {
        open.spoil("the recorder heard nothing of a container that ran");
    }
    if open.accesses.overfull {
        open.spoil("the container made more different accesses than a profile can hold");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observer::pods::Container;

    #[test]
    fn a_trace_ends_only_once_its_last_records_have_been_read() {
        let container = Container {
            runs: [("run".into(), None)].into(),
            profiles: [(Module::Seccomp, "operator/berth-recording-logs.json".into())].into(),
            recordings: [(Module::Seccomp, "shop".into())].into(),
            ..Container::default()
        };
        let [uid, namespace, name, replica] = ["uid", "default", "web", ""].map(String::from);
        let pod = Pod {
            uid,
            namespace,
            name,
            replica,
            finished: true,
            containers: [("app".into(), container)].into(),
            ..Pod::default()
        };
        let (mut traces, behind) = (Traces::default(), Instant::now() - AFTER_DELETION);
        traces.follow("node", &pod, true);
        traces
            .open
            .values_mut()
            .for_each(|open| open.ends = Some(behind + AFTER_END));
        assert!(!traces.due(|_| None, behind)[0].1.finished);

        traces.note(
            Place {
                pod_uid: pod.uid,
                container_id: "run".into(),
            },
            Method::Logs,
            &["mkdir".into()],
        );
        let (_, trace, _) = &traces.due(|_| None, Instant::now())[0];
        assert!(
            trace.finished && trace.accesses.contains("mkdir") && trace.incomplete.is_none(),
            "{trace:?}"
        );
    }
}
