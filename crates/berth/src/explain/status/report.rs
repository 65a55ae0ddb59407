//! All that `berth status` says. What the snapshot lacks the objects for is `None`, and never zero.

use std::collections::BTreeMap;

use berth_reconcile::inspect::{self, Summary};
use jiff::Timestamp;
use serde::Serialize;

use super::rows::{self, Row};
use crate::explain::{
    Finding, agentless,
    bindings::{self, Evasions},
    events, health, missed, missed_pods, policies, prerequisites, sidecars,
    snapshot::Snapshot,
    unseen,
};

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    pub profiles: Vec<Row>,
    pub rules: Vec<Row>,
    pub nodes: Option<BTreeMap<&'static str, usize>>,
    /// The nodes by how they hold containers through NRI, if that is on.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nri: BTreeMap<&'static str, usize>,
    /// What each node lacks that lacks anything.
    pub exceptions: Option<BTreeMap<String, Vec<String>>>,
    /// The namespace whose pods are counted, if not all are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_namespace: Option<String>,
    pub pods_held: Option<usize>,
    pub pods_missed: Option<usize>,
    /// Where a rule does less than it seems to.
    pub warnings: Vec<Finding>,
    /// What is wrong with Berth itself.
    pub problems: Vec<Finding>,
    pub not_checked: Vec<Finding>,
}

fn warnings(snapshot: &Snapshot, namespace: Option<&str>) -> Vec<Finding> {
    let (rules, evasions) = (snapshot.index().rules(), Evasions::find(snapshot));
    let mut findings = Vec::new();
    for sidecar in rules.sidecars().values() {
        findings.extend(sidecars::concerns(snapshot, sidecar));
    }
    for binding in rules.bindings().values() {
        if namespace.is_none_or(|wanted| binding.id.namespace() == wanted) {
            findings.extend(bindings::concerns(snapshot, binding, &evasions));
        }
    }
    for policy in rules.policies().values() {
        findings.extend(policies::warnings(snapshot, policy));
        findings.extend(missed::by_policy(snapshot, policy));
    }
    findings.extend(prerequisites::all_concerns(snapshot));
    if !snapshot.gaps.knows_rules() {
        findings.extend(events::misses(snapshot));
    }
    findings.extend(agentless::notes(snapshot));
    // The text shows only the first few, and those must not all be notes.
    findings.sort_by_key(|finding| !finding.needs_attention());
    findings
}

impl Status {
    pub fn of(snapshot: &Snapshot, namespace: Option<&str>) -> Self {
        let (index, gaps, now) = (snapshot.index(), &snapshot.gaps, Timestamp::now());
        let mut summary = Summary::of(index, now);
        summary.nodes.retain(|_, count| *count > 0);
        summary
            .nodes_nri
            .retain(|_, count| *count > 0 && gaps.knows_holds());
        let pods_namespace = gaps.home().map(String::from);
        let has_pods = gaps.sees("Pod") || pods_namespace.is_some();
        Self {
            profiles: rows::profiles(snapshot),
            rules: rows::rules(snapshot, namespace),
            nodes: gaps.knows_holds().then_some(summary.nodes),
            nri: summary.nodes_nri,
            exceptions: gaps.knows_holds().then(|| inspect::shortfalls(index, now)),
            pods_namespace,
            pods_held: has_pods.then_some(summary.pods_held),
            pods_missed: (has_pods && gaps.knows_rules()).then(|| missed_pods(index).count()),
            warnings: warnings(snapshot, namespace),
            problems: health::problems(snapshot),
            not_checked: unseen::findings(snapshot, "note"),
        }
    }

    pub fn needs_attention(&self) -> bool {
        let mut rows = self.profiles.iter().chain(&self.rules);
        rows.any(|row| !row.ready && row.state != "Disabled")
            || self.exceptions.as_ref().is_some_and(|all| !all.is_empty())
            || self.pods_held.unwrap_or(0) + self.pods_missed.unwrap_or(0) > 0
            || self.warnings.iter().any(Finding::needs_attention)
            || !self.problems.is_empty()
    }
}
