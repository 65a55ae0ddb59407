//! What the agents have seen of audited versions. Only the leader keeps it.

use std::collections::BTreeMap;

use berth_api::{
    Digest, NodeReportSpec,
    audit::{NodeAudit, WouldDeny},
};

use crate::{Name, clip};

/// The audits in all reports.
#[derive(Debug, Default)]
pub struct Audits {
    by_version: BTreeMap<Digest, BTreeMap<Name, NodeAudit>>,
    by_node: BTreeMap<Name, Vec<Digest>>,
}

impl Audits {
    /// What each node says of a version.
    pub fn of(&self, version: Digest) -> impl Iterator<Item = (&Name, &NodeAudit)> {
        self.by_version.get(&version).into_iter().flatten()
    }

    /// What one node says of it.
    pub fn on(&self, version: Digest, node: &str) -> Option<&NodeAudit> {
        self.by_version.get(&version)?.get(node)
    }

    /// Replaces those of one node, and gives the versions of which something may have changed.
    pub(crate) fn put(&mut self, node: &Name, audits: Vec<NodeAudit>) -> Vec<Digest> {
        let mut changed = self.by_node.remove(node).unwrap_or_default();
        for version in &changed {
            if let Some(nodes) = self.by_version.get_mut(version) {
                nodes.remove(node);
                if nodes.is_empty() {
                    self.by_version.remove(version);
                }
            }
        }
        for audit in audits.into_iter().take(NodeReportSpec::MAX_AUDITS) {
            changed.push(audit.digest);
            let versions = self.by_node.entry(node.clone()).or_default();
            versions.push(audit.digest);
            let nodes = self.by_version.entry(audit.digest).or_default();
            nodes.insert(node.clone(), shorten(audit));
        }
        changed
    }
}

/// One node must not be able to make a status too large to write.
fn shorten(mut audit: NodeAudit) -> NodeAudit {
    let shorten = |text: &mut String, most: usize| *text = clip(text, most).into();
    audit.calls.truncate(WouldDeny::MAX_CALLS);
    for call in &mut audit.calls {
        shorten(&mut call.call, 64);
        call.workloads.truncate(WouldDeny::MAX_WORKLOADS);
    }
    let workloads = audit.calls.iter_mut().flat_map(|call| &mut call.workloads);
    let texts = workloads.chain(&mut audit.outdated);
    for text in texts.chain(&mut audit.blind).chain(&mut audit.missed) {
        shorten(text, 400);
    }
    audit
}
