//! The object that people know a pod by. It is told from the pod alone, so that no other kind has to be listed.

use std::fmt;

use berth_index::pods::Pod;
use serde_json::Value;

/// The Deployment controller puts this label on a pod, and its value at the end of the ReplicaSet's name.
const TEMPLATE_HASH: &str = "pod-template-hash";
/// How long after its time on the schedule a `CronJob`'s Job is taken to make pods.
const LONGEST_JOB_MINUTES: i64 = 31 * 24 * 60;

/// A pod's controller, or the controller of that, or the pod itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    /// Its name.
    pub name: String,
    /// Its kind, in lower case.
    pub kind: String,
}

impl Workload {
    /// A pod that stands for itself.
    pub fn bare(pod: &str) -> Self {
        Self::new("pod", pod)
    }

    /// `None` for a pod that has no controller, or is static.
    pub(crate) fn of(pod: &Pod, outline: &Value) -> Option<Self> {
        let owner = pod.owner().filter(|_| !pod.template.mirror)?;
        let (stem, suffix) = owner.name.rsplit_once('-').unwrap_or_default();
        let hash = &outline["metadata"]["labels"][TEMPLATE_HASH];
        Some(match &*owner.kind {
            "ReplicaSet" if !stem.is_empty() && hash == suffix => Self::new("deployment", stem),
            "Job" if is_scheduled_minute(suffix, pod) => Self::new("cronjob", stem),
            kind => Self::new(&kind.to_lowercase(), &owner.name),
        })
    }

    fn new(kind: &str, name: &str) -> Self {
        Self {
            name: name.into(),
            kind: kind.into(),
        }
    }
}

/// A `CronJob` names each Job after the minute, counted from 1970, for which it was scheduled.
fn is_scheduled_minute(suffix: &str, pod: &Pod) -> bool {
    let created = pod.id.created.as_second() / 60;
    let recent = created - LONGEST_JOB_MINUTES..=created + 1;
    suffix.parse().is_ok_and(|minute| recent.contains(&minute))
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
