//! What a pod asks for.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, Toleration};
use serde::{Deserialize, Serialize};

use super::Placement;
use crate::{
    Module,
    agentless::{Agentless, WINDOWS},
    names, nullable,
};

/// EKS gives this scheduler to the pods that a Fargate profile selects. It makes a node for each, and uses no other.
const FARGATE_SCHEDULER: &str = "fargate-scheduler";

/// What a pod or a pod template asks for.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    node_name: Option<String>,
    pub(super) os: Option<core::PodOS>,
    scheduler_name: Option<String>,
    node_selector: Option<BTreeMap<String, String>>,
    affinity: Option<Affinity>,
    tolerations: Option<Vec<Toleration>>,
    scheduling_gates: Option<Vec<core::PodSchedulingGate>>,
    pub(super) security_context: Option<SecurityContext>,
    pub(super) containers: Option<Vec<Container>>,
    pub(super) init_containers: Option<Vec<Container>>,
    pub(super) ephemeral_containers: Option<Vec<Container>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<core::NodeAffinity>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: Option<String>,
    pub(super) image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) restart_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    security_context: Option<SecurityContext>,
    #[serde(
        default,
        deserialize_with = "nullable",
        skip_serializing_if = "Resources::is_empty"
    )]
    pub(super) resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Resources {
    #[serde(default, deserialize_with = "devices")]
    limits: BTreeMap<String, serde_json::Value>,
}

impl Resources {
    pub(super) fn is_empty(&self) -> bool {
        self.limits.is_empty()
    }
}

/// Keeps only SGX and FPGA resources.
fn devices<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, serde_json::Value>, D::Error> {
    let mut all: BTreeMap<String, _> = nullable(deserializer)?;
    all.retain(|name, _| {
        name.starts_with(names::SGX_RESOURCES) || name.starts_with(names::FPGA_RESOURCES)
    });
    Ok(all)
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SecurityContext {
    #[serde(skip_serializing_if = "Option::is_none")]
    seccomp_profile: Option<core::SeccompProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) app_armor_profile: Option<core::AppArmorProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) se_linux_options: Option<core::SELinuxOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    privileged: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_privilege_escalation: Option<bool>,
    #[serde(skip_serializing_if = "Capabilities::adds_none")]
    capabilities: Option<Capabilities>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Capabilities {
    #[serde(default, deserialize_with = "nullable")]
    add: Vec<String>,
}

impl Capabilities {
    #[expect(clippy::ref_option, reason = "serde passes a reference to the field")]
    fn adds_none(field: &Option<Self>) -> bool {
        field.as_ref().is_none_or(|own| own.add.is_empty())
    }
}

impl PodSpec {
    /// The node that the pod is bound to.
    pub fn node(&self) -> Option<&str> {
        self.node_name.as_deref().filter(|name| !name.is_empty())
    }

    /// Whether the pod carries Berth's gate.
    pub fn is_gated(&self) -> bool {
        self.scheduling_gates
            .iter()
            .flatten()
            .any(|gate| gate.name == names::GATE)
    }

    /// Where the pod may be scheduled.
    pub fn placement(&self) -> Placement {
        let affinity = self
            .affinity
            .as_ref()
            .and_then(|affinity| affinity.node_affinity.as_ref());
        let mut node_selector = self.node_selector.clone().unwrap_or_default();
        if self.scheduler_name.as_deref() == Some(FARGATE_SCHEDULER) {
            let (key, value) = Agentless::Fargate.label();
            node_selector.insert(key.into(), value.into());
        }
        Placement {
            node_selector,
            affinity: affinity.and_then(|node| {
                node.required_during_scheduling_ignored_during_execution
                    .clone()
            }),
            tolerations: self.tolerations.clone().unwrap_or_default(),
        }
    }

    /// Whether `spec.os` says Windows. The API server then refuses Linux settings, and a Linux node the pod.
    pub fn declares_windows(&self) -> bool {
        self.os.as_ref().is_some_and(|os| os.name == WINDOWS)
    }

    /// Whether the pod tolerates every taint, or Berth's under its default key.
    pub fn tolerates_closed_nodes(&self) -> bool {
        self.tolerations.iter().flatten().any(|toleration| {
            let key = toleration.key.as_deref().unwrap_or_default();
            let effect = toleration.effect.as_deref().unwrap_or_default();
            matches!(key, "" | names::DEFAULT_TAINT) && matches!(effect, "" | "NoSchedule")
        })
    }

    /// Whether the pod must stay off nodes that are labelled as lacking this module.
    pub fn excludes(&self, module: Module) -> bool {
        let required = self.affinity.iter().filter_map(|all| {
            all.node_affinity
                .as_ref()?
                .required_during_scheduling_ignored_during_execution
                .as_ref()
        });
        let mut tests = required
            .flat_map(|any| &any.node_selector_terms)
            .flat_map(|term| term.match_expressions.iter().flatten());
        tests.any(|test| test.operator == "DoesNotExist" && test.key == module.absence_label())
    }

    pub(super) fn contexts(&self) -> impl Iterator<Item = &SecurityContext> {
        let containers = [
            &self.containers,
            &self.init_containers,
            &self.ephemeral_containers,
        ]
        .into_iter()
        .flatten()
        .flatten();
        containers
            .map(|container| &container.security_context)
            .chain([&self.security_context])
            .flatten()
    }

    /// Every seccomp `localhostProfile` in the pod's own security context and in its containers'.
    pub fn localhost_profiles(&self) -> impl Iterator<Item = &str> {
        self.contexts().filter_map(|context| {
            context
                .seccomp_profile
                .as_ref()?
                .localhost_profile
                .as_deref()
        })
    }
}
