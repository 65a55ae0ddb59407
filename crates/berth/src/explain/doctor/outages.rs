//! Whether the loss of one controller pod would stop the whole cluster from creating pods.

use crate::explain::{Finding, policies, snapshot::Snapshot};

pub(super) fn check(snapshot: &Snapshot) -> Vec<Finding> {
    let controller = snapshot.controller();
    if !controller.is_some_and(|deployment| deployment["spec"]["replicas"] == 1) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for policy in snapshot.index().rules().policies_in_force().iter() {
        if policy.spec.all_pods && policies::refuses_while_down(policy) {
            findings.push(Finding::new(
                "warning",
                format!("ProfilePolicy {}", policy.name),
                "It is for all pods and refuses them while no controller runs, and the controller has one replica. \
                 While that one restarts, no such pod can be created.",
                "Set the chart value controller.replicas to 2, or the policy's spec.whileDown to Admit.",
            ));
        }
    }
    findings
}
