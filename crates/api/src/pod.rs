//! The parts of a Pod that Berth reads. This type is never written back: that would drop every other field.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, NodeSelector, Toleration};
use kube_core::ObjectMeta;
use kube_derive::Resource;
use serde::{Deserialize, Serialize};

use serde_json::json;

use crate::{Module, ProfileFile, lenient, names, nullable, recording, sidecar::Switch};

/// The annotation that gave a pod's seccomp profile before Kubernetes 1.27.
pub const POD_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
/// The same for a container, before its name.
pub const CONTAINER_ANNOTATION: &str = "container.seccomp.security.alpha.kubernetes.io/";
/// Before a container's name, the annotation that gives its AppArmor profile.
pub const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// A Pod, as far as Berth is concerned.
#[derive(Resource, Clone, Debug, Default, Deserialize)]
#[resource(inherit = core::Pod, crates(kube_core = "::kube_core"))]
pub struct Pod {
    /// The standard metadata.
    #[serde(default, deserialize_with = "lenient::metadata")]
    pub metadata: ObjectMeta,
    /// What the pod asks for.
    #[serde(default, deserialize_with = "nullable")]
    pub spec: PodSpec,
    #[serde(default, deserialize_with = "nullable")]
    status: PodStatus,
}

/// What a pod or a pod template asks for.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    node_name: Option<String>,
    os: Option<core::PodOS>,
    node_selector: Option<BTreeMap<String, String>>,
    affinity: Option<Affinity>,
    tolerations: Option<Vec<Toleration>>,
    scheduling_gates: Option<Vec<core::PodSchedulingGate>>,
    security_context: Option<SecurityContext>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    ephemeral_containers: Option<Vec<Container>>,
}

/// The fields that limit which nodes a pod can be scheduled to.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Placement {
    /// Labels that the node must have.
    pub node_selector: BTreeMap<String, String>,
    /// The required node affinity.
    pub affinity: Option<NodeSelector>,
    /// The taints that the pod accepts.
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<core::NodeAffinity>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    name: Option<String>,
    image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    restart_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    security_context: Option<SecurityContext>,
    #[serde(
        default,
        deserialize_with = "nullable",
        skip_serializing_if = "Resources::is_empty"
    )]
    resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Resources {
    #[serde(default, deserialize_with = "devices")]
    limits: BTreeMap<String, serde_json::Value>,
}

impl Resources {
    fn is_empty(&self) -> bool {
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
struct SecurityContext {
    #[serde(skip_serializing_if = "Option::is_none")]
    seccomp_profile: Option<core::SeccompProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_armor_profile: Option<core::AppArmorProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    se_linux_options: Option<core::SELinuxOptions>,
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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStatus {
    phase: Option<String>,
    reason: Option<String>,
    conditions: Option<Vec<PodCondition>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    container_statuses: Option<Vec<ContainerStatus>>,
    ephemeral_container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Clone, Debug, Deserialize)]
struct ContainerStatus {
    name: Option<String>,
    state: Option<ContainerState>,
}

#[derive(Clone, Debug, Deserialize)]
struct ContainerState {
    waiting: Option<serde::de::IgnoredAny>,
    running: Option<Running>,
    terminated: Option<serde::de::IgnoredAny>,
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
struct Running {
    #[serde(default, deserialize_with = "lenient::time")]
    started_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize)]
struct PodCondition {
    #[serde(rename = "type")]
    type_: Option<String>,
    status: Option<String>,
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
        Placement {
            node_selector: self.node_selector.clone().unwrap_or_default(),
            affinity: affinity.and_then(|node| {
                node.required_during_scheduling_ignored_during_execution
                    .clone()
            }),
            tolerations: self.tolerations.clone().unwrap_or_default(),
        }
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

    fn contexts(&self) -> impl Iterator<Item = &SecurityContext> {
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

impl Pod {
    /// Every local profile that the pod names, whether or not it could be one of Berth's.
    pub fn references(&self) -> impl Iterator<Item = (Module, &str)> {
        let annotated = self
            .metadata
            .annotations
            .iter()
            .flatten()
            .filter(|(key, _)| key.starts_with(APPARMOR_ANNOTATION));
        let apparmor = self.spec.contexts().filter_map(|context| {
            context
                .app_armor_profile
                .as_ref()?
                .localhost_profile
                .as_deref()
        });
        let apparmor =
            apparmor.chain(annotated.filter_map(|(_, value)| value.strip_prefix("localhost/")));
        let selinux = self
            .spec
            .contexts()
            .filter_map(|context| context.se_linux_options.as_ref()?.type_.as_deref());
        (self
            .spec
            .localhost_profiles()
            .map(|path| (Module::Seccomp, path)))
        .chain(apparmor.map(|name| (Module::AppArmor, name)))
        .chain(
            selinux
                .filter(|type_| type_.ends_with(".process"))
                .map(|type_| (Module::Selinux, type_)),
        )
    }

    /// The profiles that the runtime needs for this pod.
    pub fn needs(&self) -> BTreeSet<ProfileFile> {
        self.references()
            .filter_map(|(module, text)| ProfileFile::referred_to(module, text))
            .collect()
    }

    /// The resolved names of the profiles that bindings gave it, separated by commas.
    pub fn bound(&self) -> &str {
        self.metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(names::BOUND_ANNOTATION))
            .map_or("", String::as_str)
    }

    /// The files that the pod keeps in use: those that it needs, and those in the annotations that kubelets read
    /// before Kubernetes 1.27.
    pub fn uses(&self) -> BTreeSet<ProfileFile> {
        let annotated = (self.metadata.annotations.iter().flatten())
            .filter(|(key, _)| *key == POD_ANNOTATION || key.starts_with(CONTAINER_ANNOTATION))
            .filter_map(|(_, value)| ProfileFile::at_path(value.strip_prefix("localhost/")?));
        self.needs().into_iter().chain(annotated).collect()
    }

    /// The pod cut down to what rules select by and compare, as JSON. Replicas mostly have the same outline.
    pub fn outline(&self) -> serde_json::Value {
        let matters = |(key, value): &(&String, &String)| {
            key.starts_with(names::SIDECAR_ANNOTATION)
                || key.starts_with(APPARMOR_ANNOTATION)
                || key.contains(recording::ANNOTATION_INFIX)
                || *key == names::POLICY_ANNOTATION
                || Switch::ON
                    .iter()
                    .chain(&Switch::OFF)
                    .any(|word| word == value)
        };
        let annotations: BTreeMap<_, _> = self
            .metadata
            .annotations
            .iter()
            .flatten()
            .filter(matters)
            .collect();
        let PodSpec {
            os,
            security_context,
            containers,
            init_containers,
            ephemeral_containers,
            ..
        } = &self.spec;
        let mut outline = json!({
            "metadata": {"labels": self.metadata.labels, "annotations": annotations},
            "spec": {"os": os, "securityContext": security_context, "containers": containers, "initContainers": init_containers},
        });
        if ephemeral_containers.is_some() {
            outline["spec"]["ephemeralContainers"] = json!(ephemeral_containers);
        }
        outline
    }

    /// Whether no container of the pod will ever start again.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// When the grace period of a deleted pod ends. On a dead node the object stays for ever, but counts no more.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.metadata.deletion_timestamp.as_ref().map(|time| time.0)
    }

    /// Whether the pod is Ready.
    pub fn is_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter().flatten();
        conditions.any(|one| {
            one.type_.as_deref() == Some("Ready") && one.status.as_deref() == Some("True")
        })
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

    /// Whether a container asks for an SGX or FPGA resource.
    pub fn has_device(&self) -> bool {
        [&self.spec.containers, &self.spec.init_containers]
            .into_iter()
            .flatten()
            .flatten()
            .any(|one| !one.resources.is_empty())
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

    /// Whether a DaemonSet made the pod for one particular node.
    pub fn is_daemon(&self) -> bool {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.any(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true))
    }

    /// Whether this is the API server's copy of a static pod.
    pub fn is_mirror(&self) -> bool {
        self.metadata
            .annotations
            .as_ref()
            .is_some_and(|all| all.contains_key("kubernetes.io/config.mirror"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_place_that_can_name_a_profile_counts_as_use() {
        let context = |name: &str| json!({"seccompProfile": {"type": "Localhost", "localhostProfile": format!("operator/{name}.json")}});
        let pod: Pod = serde_json::from_value(json!({
            "metadata": {"annotations": {
                POD_ANNOTATION: "localhost/operator/e.json",
                "container.seccomp.security.alpha.kubernetes.io/app": "localhost/operator/f.json",
                "other": "localhost/operator/unused.json",
            }},
            "spec": {
                "securityContext": context("a"),
                "containers": [{"securityContext": context("b")}, {"securityContext": null}],
                "initContainers": [{"securityContext": context("c")}],
                "ephemeralContainers": [{"securityContext": context("d")}],
            },
            "status": null,
        }))
        .unwrap();
        let stems =
            |files: BTreeSet<ProfileFile>| files.iter().map(ProfileFile::stem).collect::<String>();
        assert_eq!(stems(pod.needs()), "abcd");
        assert_eq!(stems(pod.uses()), "abcdef");
    }
}
