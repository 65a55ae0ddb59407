use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube_core::CustomResourceExt;

use crate::{NodeReport, ResolvedProfile, seccomp::SeccompProfile};

/// Every custom resource definition that Berth installs.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![also_served_as("v1beta1", SeccompProfile::crd()), NodeReport::crd(), ResolvedProfile::crd()]
}

/// Serves the same schema under an older name. With no difference between the two, no conversion webhook is needed.
fn also_served_as(name: &str, mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let stored = crd.spec.versions.first().cloned();
    let older = stored.map(|stored| CustomResourceDefinitionVersion { name: name.into(), storage: false, ..stored });
    crd.spec.versions.extend(older);
    crd
}
