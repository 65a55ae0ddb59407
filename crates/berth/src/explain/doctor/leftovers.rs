//! What the Security Profiles Operator has left behind.

use berth_api::spo;
use berth_reconcile::spo::unsupported;

use crate::explain::{Finding, health::CONFIGURATIONS, snapshot::Snapshot, some};

pub(super) fn check(snapshot: &Snapshot) -> Vec<Finding> {
    let webhooks = CONFIGURATIONS
        .iter()
        .flat_map(|kind| snapshot.all(kind))
        .filter(|(name, _)| name.starts_with("spo-"));
    let conversions = snapshot
        .all("CustomResourceDefinition")
        .filter(|(_, crd)| crd["spec"]["group"] == spo::GROUP)
        .filter(|(_, crd)| crd["spec"]["conversion"]["strategy"] == "Webhook");
    let mut left: Vec<String> = webhooks
        .map(|(name, _)| format!("the webhooks {name}"))
        .collect();
    left.extend(
        snapshot
            .index()
            .rules()
            .daemon_sets()
            .keys()
            .filter(|key| key.ends_with("/spod"))
            .map(|key| format!("the DaemonSet {key}")),
    );
    left.extend(conversions.map(|(name, _)| format!("the conversion webhook of {name}")));
    let mut findings = Vec::from_iter((!left.is_empty()).then(|| {
        Finding::new(
            "error",
            "The Security Profiles Operator",
            format!("It has left {}.", some(&left)),
            "berth migrate",
        )
    }));
    for (key, daemon) in snapshot.all(spo::DAEMON) {
        let fields = unsupported(
            &daemon["spec"],
            snapshot.index().catalog().policy(),
            snapshot.index().settings().recording,
        );
        findings.extend(
            fields
                .into_iter()
                .map(|field| Finding::new("warning", format!("spod {key}"), field, "")),
        );
    }
    findings
}
