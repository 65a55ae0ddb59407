//! How far a pod has come.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::Pod;
use crate::lenient;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodStatus {
    phase: Option<String>,
    reason: Option<String>,
    conditions: Option<Vec<PodCondition>>,
    pub(super) init_container_statuses: Option<Vec<ContainerStatus>>,
    pub(super) container_statuses: Option<Vec<ContainerStatus>>,
    ephemeral_container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub name: Option<String>,
    pub image: Option<String>,
    pub ready: Option<bool>,
    pub restart_count: Option<i64>,
    pub state: Option<ContainerState>,
    pub last_state: Option<ContainerState>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct ContainerState {
    pub waiting: Option<Waiting>,
    pub running: Option<Running>,
    pub terminated: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Waiting {
    pub reason: Option<String>,
}

/// Whether a container runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    /// Not now, but it may start.
    Idle,
    /// Since this many seconds after 1970. A `Timestamp` would double what the leader keeps for each container.
    Since(u32),
    /// It is an ephemeral container that has ended, and those never start again.
    Over,
}

impl Run {
    fn of(status: Option<&ContainerStatus>, is_ephemeral: bool) -> Self {
        let Some(state) = status.and_then(|status| status.state.as_ref()) else {
            return Self::Idle;
        };
        if let Some(running) = &state.running {
            let second = running.started_at.unwrap_or_default().as_second();
            return Self::Since(u32::try_from(second).unwrap_or_default());
        }
        if is_ephemeral && state.terminated.is_some() {
            return Self::Over;
        }
        Self::Idle
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Running {
    #[serde(default, deserialize_with = "lenient::time")]
    pub started_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize)]
struct PodCondition {
    #[serde(rename = "type")]
    type_: Option<String>,
    status: Option<String>,
    reason: Option<String>,
}

impl Pod {
    /// Whether no container of the pod will ever start again.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// Whether the pod is Ready.
    pub fn is_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter().flatten();
        conditions.any(|one| {
            one.type_.as_deref() == Some("Ready") && one.status.as_deref() == Some("True")
        })
    }

    /// Whether it is being deleted because someone asked for its eviction.
    pub fn is_evicted(&self) -> bool {
        let mut conditions = self.status.conditions.iter().flatten();
        self.deadline().is_some()
            && conditions.any(|one| one.reason.as_deref() == Some("EvictionByEvictionAPI"))
    }

    /// When a running container last started.
    pub fn started(&self) -> Option<Timestamp> {
        let statuses = self.status.container_statuses.iter().flatten();
        statuses
            .filter_map(|status| status.state.as_ref()?.running.as_ref()?.started_at)
            .max()
    }

    /// Whether each container runs: the init containers, then its own, then the ephemeral ones.
    pub fn runs(&self) -> Vec<Run> {
        let (spec, status) = (&self.spec, &self.status);
        let ephemeral = &status.ephemeral_container_statuses;
        let lists = [
            (
                &spec.init_containers,
                &status.init_container_statuses,
                false,
            ),
            (&spec.containers, &status.container_statuses, false),
            (&spec.ephemeral_containers, ephemeral, true),
        ];
        let mut runs = Vec::new();
        for (containers, statuses, is_ephemeral) in lists {
            let statuses = statuses.iter().flatten();
            let by_name: BTreeMap<_, _> = statuses.map(|one| (&one.name, one)).collect();
            for container in containers.iter().flatten() {
                let status = by_name.get(&container.name).copied();
                runs.push(Run::of(status, is_ephemeral));
            }
        }
        runs
    }

    /// Whether the kubelet has refused the pod because it could not give it its resources.
    pub fn is_rejected(&self) -> bool {
        self.status.reason.as_deref().is_some_and(|reason| {
            reason == "UnexpectedAdmissionError" || reason.starts_with("OutOf")
        })
    }

    /// Whether some container has yet to start.
    pub fn is_starting(&self) -> bool {
        let mut statuses = [
            &self.status.container_statuses,
            &self.status.ephemeral_container_statuses,
        ]
        .into_iter()
        .flatten()
        .flatten();
        self.status.phase.as_deref() != Some("Running")
            || statuses.any(|status| {
                status
                    .state
                    .as_ref()
                    .is_some_and(|state| state.waiting.is_some())
            })
    }
}
