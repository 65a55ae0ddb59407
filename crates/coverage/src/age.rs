//! Whether a container runs under the present version of its seccomp profile. It keeps the filter that it started with,
//! and nothing in the API says which that was, so this is told from times. Those are in whole seconds.

use berth_api::{Condition, ConditionStatus};
use berth_index::{
    Index, after,
    pods::Pod,
    profiles::{Change, Published},
};
use jiff::{SignedDuration, Timestamp};

/// What is added to the time that a node may lag, for the leader to say so and for a container to start.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// How a running container stands to the present version of its seccomp profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    /// It started under that version.
    Current,
    /// It started before the file last changed, which was in this second.
    Outdated(Timestamp),
    /// It started too near a change to tell.
    Unclear,
    /// Its node has not reported that version.
    NodeLacks,
    /// Berth installs no such profile, or the pod, the profiles or the nodes cannot be read.
    Unseen,
}

impl Age {
    /// Its name in the output and in labels.
    pub fn word(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Outdated(_) => "outdated",
            Self::Unclear | Self::NodeLacks | Self::Unseen => "unknown",
        }
    }

    /// The reason, unless the container is current.
    pub fn explain(self) -> String {
        match self {
            Self::Current => String::new(),
            Self::Outdated(changed) => format!("started before the change of {changed}"),
            Self::Unclear => "may have started before its node had the present version".into(),
            Self::NodeLacks => "its node has not reported the present version".into(),
            Self::Unseen => "the present version cannot be seen".into(),
        }
    }

    /// Judges by the times alone, as if the container's node had the version by now.
    pub(crate) fn by_times(
        index: &Index,
        pod: &Pod,
        version: &Published,
        started: Timestamp,
    ) -> Self {
        // A pod's own time is from the API server's clock, and so counts even if the node's clock is behind.
        let not_before = started.max(pod.id.created);
        match version.change {
            // Until then, the file was an earlier profile's or another installer's.
            Some(Change::Never) if not_before >= version.id.created => Self::Current,
            Some(Change::Never) | None => Self::Unclear,
            Some(Change::At(changed)) if not_before < changed => Self::Outdated(changed),
            Some(Change::At(changed)) => {
                // A pod from the very second of the change may have been admitted just before it.
                let was_held_for_it = can_be_held(index, pod) && pod.id.created > changed;
                if was_held_for_it || started > on_every_node_since(index, version, changed) {
                    Self::Current
                } else {
                    Self::Unclear
                }
            }
        }
    }
}

/// From when on a replacement of this pod can be told to be current. `None` if there is nothing to wait for.
pub fn replaceable_from(index: &Index, pod: &Pod, version: &Published) -> Option<Timestamp> {
    let Some(Change::At(changed)) = version.change else {
        return None;
    };
    let since = on_every_node_since(index, version, changed);
    if can_be_held(index, pod) || since == Timestamp::MAX {
        Some(after(changed, SECOND))
    } else {
        Some(after(since, SECOND))
    }
}

/// Whether admission and the scheduler keep such a pod from a node that lacks the present version.
fn can_be_held(index: &Index, pod: &Pod) -> bool {
    let settings = index.settings();
    let is_exempt = pod.template.mirror || settings.is_exempt(pod.id.namespace());
    settings.gate && !is_exempt && !pod.skips_hold
}

/// Nothing holds a container that restarts. But a node that lags for long makes the profile `Degraded`.
fn on_every_node_since(index: &Index, version: &Published, changed: Timestamp) -> Timestamp {
    let entry = index.catalog().owner(&version.file);
    let status = entry.map(|entry| &entry.profile.status);
    let status = status.filter(|status| status.digest == Some(version.digest));
    match status.and_then(|status| status.condition(Condition::DEGRADED)) {
        Some(degraded) if degraded.status == ConditionStatus::False => {
            let in_time = after(changed, index.settings().lag_grace);
            after(in_time.max(degraded.last_transition_time), MARGIN)
        }
        _ => Timestamp::MAX,
    }
}
