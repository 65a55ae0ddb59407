//! The labels that say which security modules a node lacks.

use berth_api::Module;
use berth_index::{Index, nodes::Member};

/// The labels to set (`true`) or remove.
pub(super) fn wanted(index: &Index, member: &Member<'_>) -> Vec<(Module, bool)> {
    let mut changes = Vec::new();
    for module in Module::OPTIONAL {
        let is_labelled = member.node.labels.contains_key(&module.absence_label());
        let is_absent = if !index.catalog().policy().is_on(module) {
            false
        } else if member.cohort.has_reported() {
            !member.cohort.supports(module)
        } else {
            is_labelled
        };
        if is_labelled && !is_absent {
            changes.push((module, false));
        } else if is_absent && !is_labelled && !would_kill_a_pod(index, member, module) {
            changes.push((module, true));
        }
    }
    changes
}

/// A kubelet that restarts kills the pods whose affinity no longer holds.
fn would_kill_a_pod(index: &Index, member: &Member<'_>, module: Module) -> bool {
    let mut pods = index.pods().on_node(member.name());
    pods.any(|pod| pod.template.excludes.contains(&module))
}
