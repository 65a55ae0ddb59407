//! The parts of a Pod that Berth reads. This type is never written back: that would drop every other field.

mod details;
mod placement;
mod sidecars;
mod spec;
mod status;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube_core::ObjectMeta;
use kube_derive::Resource;
use serde::Deserialize;
use serde_json::json;

use self::status::PodStatus;
pub use self::{
    details::add_details,
    placement::Placement,
    sidecars::{Health, Vitals},
    spec::PodSpec,
    status::Run,
};
use crate::{
    Module, ProfileFile, lenient, names, nullable, recording,
    sidecar::{Receipt, Switch},
};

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
        let matters = |key: &str, value: &str| {
            key.starts_with(names::SIDECAR_ANNOTATION)
                || key.starts_with(APPARMOR_ANNOTATION)
                || key.contains(recording::ANNOTATION_INFIX)
                || key == names::POLICY_ANNOTATION
                || Switch::ON
                    .iter()
                    .chain(&Switch::OFF)
                    .any(|word| *word == value)
        };
        let mut annotations: BTreeMap<&str, String> = BTreeMap::new();
        for (key, value) in self.metadata.annotations.iter().flatten() {
            if key.starts_with(names::RECEIPT_ANNOTATION)
                && let Some(mut receipt) = Receipt::read(value)
            {
                receipt.swap = None;
                annotations.insert(key, receipt.to_annotation());
            } else if matters(key, value) {
                annotations.insert(key, value.clone());
            }
        }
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

    /// When the grace period of a deleted pod ends. On a dead node the object stays for ever, but counts no more.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.metadata.deletion_timestamp.as_ref().map(|time| time.0)
    }

    /// Whether a container asks for an SGX or FPGA resource.
    pub fn has_device(&self) -> bool {
        [&self.spec.containers, &self.spec.init_containers]
            .into_iter()
            .flatten()
            .flatten()
            .any(|one| !one.resources.is_empty())
    }

    /// Whether a DaemonSet made the pod for one particular node.
    pub fn is_daemon(&self) -> bool {
        self.daemon_set().is_some()
    }

    /// The name of that DaemonSet.
    pub fn daemon_set(&self) -> Option<&str> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        let owner =
            owners.find(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true))?;
        Some(&owner.name)
    }

    /// Whether this is the API server's copy of a static pod.
    pub fn is_mirror(&self) -> bool {
        self.static_uid().is_some()
    }

    /// The UID that this static pod has on its node.
    pub fn static_uid(&self) -> Option<&str> {
        let annotations = self.metadata.annotations.as_ref()?;
        annotations
            .get("kubernetes.io/config.mirror")
            .map(String::as_str)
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
