//! Edits of running pods and of namespaces that would get around a `Required` policy.

use berth_api::selector::Labels;
use serde_json::Value;

use super::{policies::breach, selection::Selection};
use crate::{
    Refusal,
    container::{Container, MODULES},
    policy::{Policies, Policy},
};

fn is_within(policy: &Policy, container: Container<'_>) -> bool {
    !container.is_privileged() && policy.admits(&container.named(policy.module()))
}

/// A pod's labels and images can be changed, and its profiles cannot. So a change may not bring a container under a
/// policy that it breaks, start a new image in one that breaks its policy, or take the pod out by its labels.
pub fn check_pod_edit(
    old: &Value,
    new: &Value,
    namespace: &Labels,
    policies: &Policies,
) -> Result<(), Refusal> {
    let select = |pod: &Value| Selection::new(pod, namespace, policies, []);
    let (selected_before, selected_after) = (select(old), select(new));
    for (before, after) in Container::all(old).zip(Container::all(new)) {
        for module in MODULES {
            let earlier = selected_before
                .policy_for(before, module)
                .filter(|policy| policy.is_required());
            let later = selected_after
                .policy_for(after, module)
                .filter(|policy| policy.is_required());
            if let Some(policy) = later {
                let is_as_before = earlier == later && before.image() == after.image();
                if !is_as_before && !is_within(policy, after) {
                    return Err(format!(
                        "{}. The profile of a running pod cannot be changed, so create a new pod with these labels and \
                         images",
                        breach(policy, after)
                    ));
                }
            } else if let Some(policy) = earlier.filter(|policy| !policy.selects_pod(new)) {
                return Err(format!(
                    "metadata.labels: this would take the pod out of ProfilePolicy {}, which requires {}. Keep the labels \
                     that its podSelector tests",
                    policy.name,
                    policy.admitted()
                ));
            }
        }
    }
    Ok(())
}

/// Someone who may not edit policies may not take a namespace out of one, nor put it under another that beats it.
pub fn check_namespace_edit(
    old: &Labels,
    new: &Labels,
    policies: &Policies,
) -> Result<(), Refusal> {
    let mut entered: Vec<&Policy> = Vec::new();
    for policy in policies.iter().filter(|policy| policy.refuses()) {
        let is_beaten = entered
            .iter()
            .any(|other| other.module() == policy.module());
        match (policy.selects_namespace(old), policy.selects_namespace(new)) {
            (false, true) => entered.push(policy),
            (true, is_selected) if !is_selected || is_beaten => {
                return Err(format!(
                    "metadata.labels: this would take the namespace out of ProfilePolicy {}, which requires {}. Only \
                     someone who may update profilepolicies can do that",
                    policy.name,
                    policy.admitted()
                ));
            }
            _ => {}
        }
    }
    Ok(())
}
