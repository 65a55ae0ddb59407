//! Whether the autoscalers, and the controller itself, are prepared for Berth's taints.

use std::collections::BTreeSet;

use berth_index::rules::PrerequisiteRule;
use berth_mutate::{items, text};
use serde_json::Value;

use crate::explain::{Finding, snapshot::Snapshot, some};

const CLUSTER_AUTOSCALER: &str = "cluster-autoscaler";
/// What follows `startup`, `status` or `ignore` in the keys that Cluster Autoscaler knows without a flag.
const KNOWN_PREFIX: &str = "-taint.cluster-autoscaler.kubernetes.io/";

pub(super) fn check(snapshot: &Snapshot) -> Vec<Finding> {
    let (index, mut findings) = (snapshot.index(), Vec::new());
    let settings = index.settings();
    let prerequisites = index.rules().prerequisites().values();
    let versions = prerequisites.flat_map(PrerequisiteRule::versions);
    let own = versions.filter_map(|version| version.spec.taint.as_ref());
    let mut startup_keys: BTreeSet<&str> = own.map(|taint| taint.key.as_str()).collect();
    if settings.taint {
        startup_keys.insert(&settings.taint_key);
    }
    for key in startup_keys {
        findings.extend(karpenter(snapshot, key));
        findings.extend(cluster_autoscaler(snapshot, key, "startup"));
        findings.extend(controller(snapshot, key));
    }
    if !settings.taint {
        return findings;
    }
    // No new node has the key for lagging, so Karpenter need not know it.
    if settings.lagging_key() == settings.taint_key {
        findings.extend(no_status_key(snapshot));
    } else {
        findings.extend(cluster_autoscaler(
            snapshot,
            settings.lagging_key(),
            "status",
        ));
        findings.extend(controller(snapshot, settings.lagging_key()));
    }
    findings
}

/// The Deployments that have this word in their name.
fn named<'a>(snapshot: &'a Snapshot, word: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let has_word = move |key: &str| key.rsplit('/').next().is_some_and(|own| own.contains(word));
    snapshot
        .all("Deployment")
        .filter(move |(key, _)| has_word(key))
}

fn knows_readiness_taints(karpenter: &Value) -> bool {
    let version = text(&karpenter["metadata"]["labels"]["app.kubernetes.io/version"]);
    let parts = version.trim_start_matches('v').split('.').take(2);
    parts.map(|part| part.parse().unwrap_or(0)).ge([1_u32, 13])
}

fn karpenter(snapshot: &Snapshot, key: &str) -> Option<Finding> {
    if key.starts_with("readiness.k8s.io/")
        && named(snapshot, "karpenter").any(|(_, deployment)| knows_readiness_taints(deployment))
    {
        return None;
    }
    let mut pools = Vec::new();
    for (name, pool) in snapshot.all("NodePool") {
        let declared = items(&pool["spec"]["template"]["spec"]["startupTaints"]);
        if !declared.iter().any(|taint| taint["key"] == key) {
            pools.push(name);
        }
    }
    if pools.is_empty() {
        return None;
    }
    Some(Finding::new(
        "warning",
        format!("NodePools {}", some(&pools)),
        format!(
            "Karpenter is not known to take {key} for a startup taint, so it may launch spare nodes."
        ),
        format!("Add to spec.template.spec.startupTaints: {{key: {key}, effect: NoSchedule}}"),
    ))
}

/// `kind` is what the autoscaler should take the key for: `startup` or `status`.
fn cluster_autoscaler(snapshot: &Snapshot, key: &str, kind: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, deployment) in named(snapshot, CLUSTER_AUTOSCALER) {
        let containers = deployment["spec"]["template"]["spec"]["containers"].to_string();
        if !key.contains(KNOWN_PREFIX) && !containers.contains(key) {
            findings.push(Finding::new(
                "warning",
                format!("Deployment {name}"),
                format!("It takes {key} for a lasting taint."),
                format!("Pass it --{kind}-taint={key}, or use a key under {kind}{KNOWN_PREFIX}."),
            ));
        }
    }
    findings
}

fn no_status_key(snapshot: &Snapshot) -> Option<Finding> {
    let (name, _) = named(snapshot, CLUSTER_AUTOSCALER).next()?;
    Some(Finding::new(
        "note",
        format!("Deployment {name}"),
        "An old node that is closed for lagging gets the taint of a new one. With a startup taint it counts as \
         unready, and too many of those stop all scaling.",
        format!("Set the chart value taint.statusKey to status{KNOWN_PREFIX}berth."),
    ))
}

fn controller(snapshot: &Snapshot, key: &str) -> Option<Finding> {
    let tolerations = items(&snapshot.controller()?["spec"]["template"]["spec"]["tolerations"]);
    if tolerations
        .iter()
        .any(|one| one["key"] == key || one["key"].is_null())
    {
        return None;
    }
    Some(Finding::new(
        "warning",
        "The controller",
        format!(
            "It does not tolerate {key}. Berth keeps that taint off the controller's last node, but if all nodes registered with it, nothing could lift it."
        ),
        "Add it to the chart value controller.tolerations.",
    ))
}
