use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion, JSON, ValidationRule,
};
use kube_core::CustomResourceExt;

use crate::{
    Kind, NodeReport, ResolvedProfile,
    apparmor::AppArmorProfile,
    binding::ProfileBinding,
    fpga::{AcceleratorFunction, FpgaRegion},
    policy::ProfilePolicy,
    prerequisite::Prerequisite,
    seccomp::SeccompProfile,
    selinux::{RawSelinuxProfile, SelinuxProfile},
    sidecar::Sidecar,
};

/// The custom resource definitions that Berth always installs.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let others = [
        also_served_as("v1alpha1", ProfileBinding::crd()),
        with_short_names(Sidecar::crd()),
        with_short_names(Prerequisite::crd()),
        ProfilePolicy::crd(),
        NodeReport::crd(),
        ResolvedProfile::crd(),
        crate::history::ProfileHistory::crd(),
        crate::recording::Trace::crd(),
    ];
    let profiles = Kind::ALL.map(profile_crd).into_iter();
    profiles.chain(others).chain(crate::spo::crds()).collect()
}

/// The one for a kind of profile.
pub fn profile_crd(kind: Kind) -> CustomResourceDefinition {
    match kind {
        Kind::Seccomp => also_served_as("v1beta1", SeccompProfile::crd()),
        Kind::AppArmor => also_served_as("v1alpha1", AppArmorProfile::crd()),
        Kind::Selinux => also_served_as("v1alpha2", SelinuxProfile::crd()),
        Kind::RawSelinux => also_served_as("v1alpha2", RawSelinuxProfile::crd()),
    }
}

/// Those that it installs only when FPGAs are turned on, since they belong to Intel's operator until then.
pub fn fpga_crds() -> Vec<CustomResourceDefinition> {
    vec![AcceleratorFunction::crd(), FpgaRegion::crd()]
}

/// Serves the same schema under an older name. With no difference between the two, no conversion webhook is needed.
fn also_served_as(name: &str, mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    // The Security Profiles Operator has stored objects with no spec.
    let schemas = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    schemas.for_each(|schema| schema.required = None);
    let stored = crd.spec.versions.first().cloned();
    let older = stored.map(|stored| CustomResourceDefinitionVersion {
        name: name.into(),
        storage: false,
        ..stored
    });
    crd.spec.versions.extend(older.map(with_older_defaults));
    crd
}

/// For rules whose name becomes part of a key on pods or nodes.
fn with_short_names(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let rule = ValidationRule {
        rule: "self.metadata.name.size() <= 63".into(),
        message: Some("metadata.name: use at most 63 characters".into()),
        ..ValidationRule::default()
    };
    let schemas = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    schemas.for_each(|schema| schema.x_kubernetes_validations = Some(vec![rule.clone()]));
    crd
}

/// The older flags have a default only in the version that they came from, so that they stay out of `v1` objects.
fn with_older_defaults(
    mut version: CustomResourceDefinitionVersion,
) -> CustomResourceDefinitionVersion {
    let root = version
        .schema
        .as_mut()
        .and_then(|schema| schema.open_api_v3_schema.as_mut());
    let fields = root.and_then(|root| {
        root.properties
            .as_mut()?
            .get_mut("spec")?
            .properties
            .as_mut()
    });
    for (_, field) in fields
        .into_iter()
        .flatten()
        .filter(|(name, _)| matches!(name.as_str(), "disabled" | "permissive"))
    {
        field.default = Some(JSON(false.into()));
    }
    version
}
