//! Whether the autoscalers, and the controller itself, are prepared for Berth's taints.

use std::collections::BTreeSet;

use berth_mutate::{items, text};

use crate::explain::{Finding, snapshot::Snapshot, some};

pub(super) fn check(snapshot: &Snapshot) -> Vec<Finding> {
    let (index, mut findings) = (snapshot.index(), Vec::new());
    let prerequisites = index.rules().prerequisites().values();
    let own = prerequisites.filter_map(|rule| rule.spec.as_ref().ok()?.spec.taint.as_ref());
    let mut keys: BTreeSet<&str> = own.map(|taint| taint.key.as_str()).collect();
    if index.settings().taint {
        keys.insert(&index.settings().taint_key);
    }
    let named = |name: &'static str| {
        snapshot
            .all("Deployment")
            .filter(move |(key, _)| key.rsplit('/').next().is_some_and(|own| own.contains(name)))
    };
    let knows_readiness = named("karpenter").any(|(_, deployment)| {
        let version = text(&deployment["metadata"]["labels"]["app.kubernetes.io/version"])
            .trim_start_matches('v');
        version
            .split('.')
            .take(2)
            .map(|part| part.parse().unwrap_or(0))
            .ge([1_u32, 13])
    });
    for key in keys {
        let declares = |pool: &serde_json::Value| {
            items(&pool["spec"]["template"]["spec"]["startupTaints"])
                .iter()
                .any(|taint| taint["key"] == key)
        };
        let pools: Vec<&str> = snapshot
            .all("NodePool")
            .filter(|(_, pool)| !declares(pool))
            .map(|(name, _)| name)
            .collect();
        if !(pools.is_empty() || knows_readiness && key.starts_with("readiness.k8s.io/")) {
            let cause = format!(
                "Karpenter is not known to take {key} for a startup taint, so it may launch spare nodes."
            );
            findings.push(Finding::new(
                "warning",
                format!("NodePools {}", some(&pools)),
                cause,
                format!(
                    "Add to spec.template.spec.startupTaints: {{key: {key}, effect: NoSchedule}}"
                ),
            ));
        }
        for (name, deployment) in named("cluster-autoscaler") {
            if !key.contains("-taint.cluster-autoscaler.kubernetes.io/")
                && !deployment["spec"]["template"]["spec"]["containers"]
                    .to_string()
                    .contains(key)
            {
                let next = format!(
                    "Pass it --startup-taint={key}, or use a key under startup-taint.cluster-autoscaler.kubernetes.io/."
                );
                findings.push(Finding::new(
                    "warning",
                    format!("Deployment {name}"),
                    format!("It takes {key} for a lasting taint."),
                    next,
                ));
            }
        }
        let placement = snapshot
            .controller()
            .map(|deployment| items(&deployment["spec"]["template"]["spec"]["tolerations"]));
        if placement.is_some_and(|all| {
            !all.iter()
                .any(|one| one["key"] == key || one["key"].is_null())
        }) {
            let cause = format!(
                "It does not tolerate {key}. If every node had that taint, nothing could lift it."
            );
            findings.push(Finding::new(
                "warning",
                "The controller",
                cause,
                "Add it to the chart value controller.tolerations.",
            ));
        }
    }
    findings
}
