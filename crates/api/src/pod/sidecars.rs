//! How the containers that a `Sidecar` has injected are doing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::{Pod, spec::Container, status::ContainerStatus};
use crate::{
    names,
    sidecar::{Receipt, Swap},
};

/// Why the kubelet cannot start a container.
const CANNOT_START: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];
const CRASH_LOOP: &str = "CrashLoopBackOff";

/// The containers that one rule has in a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Vitals {
    /// The rule's name.
    pub rule: Box<str>,
    /// How the worst of them is doing.
    pub health: Health,
    /// When their images were last changed in this pod, if ever.
    pub swapped_at: Option<Timestamp>,
    /// Whether the pod was Ready then.
    pub was_ready: bool,
    /// The restart count that each will have after its next start.
    pub next_restarts: Box<[(Box<str>, u32)]>,
}

/// How a sidecar is doing, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// It has been running since this time, and is ready.
    Running(Timestamp),
    /// It has ended by itself, and has been running again since this time.
    Restarted(Timestamp),
    /// The pod has not come as far as to start it.
    NotStarted,
    /// It is on its way to being ready.
    Starting,
    /// It has a new image, and the kubelet has yet to start that.
    Swapping,
    /// It does not run, for this reason.
    Failing(&'static str),
}

fn restart_count(status: &ContainerStatus) -> u32 {
    u32::try_from(status.restart_count.unwrap_or_default()).unwrap_or_default()
}

fn has_ever_started(status: &ContainerStatus) -> bool {
    let mut states = status.state.iter().chain(&status.last_state);
    restart_count(status) > 0
        || states.any(|state| state.running.is_some() || state.terminated.is_some())
}

fn health(container: &Container, status: &ContainerStatus, swap: Option<&Swap>) -> Health {
    let Some(state) = &status.state else {
        return Health::NotStarted;
    };
    let waiting = state.waiting.as_ref();
    let reason = waiting.and_then(|waiting| waiting.reason.as_deref());
    if let Some(known) = CANNOT_START.into_iter().find(|one| reason == Some(one)) {
        return Health::Failing(known);
    }
    if !has_ever_started(status) {
        return Health::NotStarted;
    }
    let expected = swap.and_then(|swap| swap.restarts.get(container.name.as_ref()?).copied());
    // An image that was changed back before the kubelet acted causes no restart.
    let runs_its_image = state.running.is_some() && status.image == container.image;
    if expected.is_some_and(|expected| restart_count(status) < expected) && !runs_its_image {
        return Health::Swapping;
    }
    if reason == Some(CRASH_LOOP) {
        return Health::Failing(CRASH_LOOP);
    }
    // A sidecar that was crashing can do so once more before the kubelet sees its new image.
    let excused = u32::from(swap.is_some_and(|swap| !swap.was_ready));
    let has_restarted = restart_count(status) > expected.unwrap_or(0).saturating_add(excused);
    let since = state.running.as_ref().and_then(|run| run.started_at);
    match since {
        Some(since) if has_restarted => Health::Restarted(since),
        Some(since) if status.ready == Some(true) => Health::Running(since),
        None if has_restarted => Health::Failing("restarting"),
        _ => Health::Starting,
    }
}

impl Pod {
    /// One for each rule whose annotation the pod has.
    pub fn sidecars(&self) -> Vec<Vitals> {
        #[derive(Deserialize)]
        struct Marker {
            containers: Vec<String>,
        }
        let mut all = Vec::new();
        for (key, value) in self.metadata.annotations.iter().flatten() {
            if let Some(rule) = key.strip_prefix(names::SIDECAR_ANNOTATION)
                && let Ok(Marker { containers }) = serde_json::from_str(value)
            {
                all.push(self.vitals(rule, &containers));
            }
        }
        all
    }

    /// A copy of a pod has the annotation of its original, which is older than the copy.
    fn swap(&self, rule: &str) -> Option<Swap> {
        let annotation = self.metadata.annotations.as_ref()?.get(&Receipt::key(rule));
        let swap = Receipt::read(annotation?)?.swap?;
        let created = self.metadata.creation_timestamp.as_ref();
        created.is_none_or(|time| time.0 <= swap.at).then_some(swap)
    }

    /// The containers that are meant to run as long as the pod does.
    fn long_running(&self) -> impl Iterator<Item = &Container> {
        let inits = self.spec.init_containers.iter().flatten();
        let native = inits.filter(|one| one.restart_policy.as_deref() == Some("Always"));
        native.chain(self.spec.containers.iter().flatten())
    }

    fn vitals(&self, rule: &str, injected: &[String]) -> Vitals {
        let lists = [
            &self.status.init_container_statuses,
            &self.status.container_statuses,
        ];
        let statuses = lists.into_iter().flatten().flatten();
        let statuses: BTreeMap<_, _> = statuses.map(|one| (&one.name, one)).collect();
        let swap = self.swap(rule);
        let (mut worst, mut next_restarts) = (Health::Running(Timestamp::UNIX_EPOCH), Vec::new());
        for container in self.long_running() {
            let Some(name) = container.name.as_ref().filter(|own| injected.contains(own)) else {
                continue;
            };
            let Some(status) = statuses.get(&container.name) else {
                worst = worst.max(Health::NotStarted);
                continue;
            };
            worst = worst.max(health(container, status, swap.as_ref()));
            if has_ever_started(status) {
                next_restarts.push((
                    name.as_str().into(),
                    restart_count(status).saturating_add(1),
                ));
            }
        }
        Vitals {
            rule: rule.into(),
            health: worst,
            swapped_at: swap.as_ref().map(|swap| swap.at),
            was_ready: swap.is_some_and(|swap| swap.was_ready),
            next_restarts: next_restarts.into(),
        }
    }
}
