//! Which nodes hold containers through NRI. The agents' warnings say why one does not.

use berth_index::{Index, nodes::Member};
use berth_reconcile::node::guarding::Guarding;

use super::{Finding, snapshot::Snapshot, some};

fn finding(guarding: Guarding, subject: &str) -> Finding {
    let (level, cause, next) = match guarding {
        Guarding::HostPlugin => (
            "ok",
            "Containers are held through NRI, also right after a boot.",
            "",
        ),
        Guarding::PluginPending => (
            "note",
            "Containers are held through NRI by the agent. The host plugin is in place, and the runtime has yet to \
             start it.",
            "That happens at the next boot, or when the runtime restarts.",
        ),
        Guarding::Agent => (
            "ok",
            "Containers are held through NRI while the agent runs, and so not right after a boot.",
            "",
        ),
        Guarding::PluginFailed => (
            "warning",
            "The host plugin does not work, so containers are held only while the agent runs.",
            "The agent's warning says why: kubectl get nodereport NODE -o yaml",
        ),
        Guarding::Unguarded => (
            "warning",
            "Containers are not held through NRI, although nri.enabled is set.",
            "Check that the agent there is Ready, and read its warning: kubectl get nodereport NODE -o yaml",
        ),
    };
    Finding::new(level, subject, cause, next)
}

pub fn of_node(index: &Index, member: &Member<'_>, subject: &str) -> Option<Finding> {
    Some(finding(Guarding::of(index, member)?, subject))
}

/// The nodes that do less than the chart asks for.
pub fn problems(snapshot: &Snapshot) -> Vec<Finding> {
    let (index, mut findings) = (snapshot.index(), Vec::new());
    if !snapshot.gaps.knows_holds() {
        return findings;
    }
    for trouble in [Guarding::Unguarded, Guarding::PluginFailed] {
        let members = index.nodes().members();
        let troubled = members.filter(|member| Guarding::of(index, member) == Some(trouble));
        let names: Vec<&str> = troubled.map(|member| &**member.name()).collect();
        if !names.is_empty() {
            findings.push(finding(trouble, &format!("Nodes {}", some(&names))));
        }
    }
    findings
}
