//! How far one version has spread. Only exceptions count, so a healthy node that comes or goes changes no profile.

use berth_api::{Condition, Module, Phase, names};
use berth_index::{
    Index,
    nodes::{Mark, NodeSet},
    profiles::{Entry, Published, WITH_AN_AGENT},
};
use jiff::Timestamp;

use crate::text::a_few;

pub(super) struct Spread {
    pub phase: Phase,
    pub message: String,
    /// The nodes to blame.
    pub trouble: Option<String>,
}

pub(super) fn of(index: &Index, entry: &Entry, version: &Published, now: Timestamp) -> Spread {
    let nodes = index.nodes();
    let keeping = nodes.whose_cohort(|cohort| cohort.keeps_earlier(version));
    if nodes.is_unloadable(version.digest) || !keeping.is_empty() {
        return unloadable(index, version);
    }
    let (old, module) = (&entry.profile.status, version.file.module());
    let capable = nodes.whose_cohort(|cohort| cohort.supports(module));
    let capable = capable.and(nodes.marked(Mark::Selected));
    let lacking = nodes.lacking(index.published(), version).and(&capable);
    let failing = nodes.whose_cohort(|cohort| cohort.error(&version.file).is_some());
    let was_ready = old.digest == Some(version.digest) && old.holds(Condition::READY);
    let has_left_out_nodes = was_ready && !entry.profile.covers_every_open_node();
    let mut overdue = nodes.overdue(index.settings().lag_grace, now).nodes;
    if has_left_out_nodes {
        // A new leader's clocks start afresh, which gives those nodes no agent.
        overdue = overdue.or(&nodes.open().and(nodes.marked(Mark::Silent)));
    }
    let in_trouble = lacking.and(&failing.or(&late(index, entry, version, &overdue)));

    // A version that was Ready stays so while a node catches up in time, unless the node was one of those left out.
    let counted = if has_left_out_nodes {
        in_trouble.or(&lacking.and(&never_had(index, version)))
    } else if was_ready {
        in_trouble.clone()
    } else {
        lacking.clone()
    };
    let is_nowhere = lacking.len() == capable.len();
    let blocking = if is_nowhere {
        counted
    } else {
        // A node that has had its time and has no agent is one that cannot have profiles.
        let given_up = overdue.or(nodes.marked(Mark::Expired));
        let without_agent = given_up.and(nodes.marked(Mark::Silent));
        counted.and(&nodes.open()).without(&without_agent)
    };

    let (phase, message) = if nodes.agent().is_none() {
        let agent = names::AGENT;
        let message = format!("The DaemonSet {agent} does not exist; install Berth again.");
        (Phase::Pending, message)
    } else if blocking.is_empty() {
        let has_agentless = !in_trouble.and(&nodes.open()).is_empty();
        // A node that has rebooted is given time, but meanwhile the message must not come to speak of every node.
        let stays_narrow = has_left_out_nodes && !lacking.and(&nodes.open()).is_empty();
        (
            Phase::Installed,
            installed_on(module, has_agentless || stays_narrow),
        )
    } else if blocking.and(&failing).is_empty() {
        let message = "Waiting for the nodes to install it.";
        (Phase::InProgress, message.into())
    } else {
        let message = "Nodes failed to install it; the condition Degraded names them.";
        (Phase::Error, message.into())
    };
    Spread {
        phase,
        message,
        trouble: blame(index, version, &in_trouble),
    }
}

fn installed_on(module: Module, has_agentless: bool) -> String {
    match module {
        Module::Seccomp if has_agentless => format!("Installed on every open node {WITH_AN_AGENT}"),
        _ if has_agentless => format!(
            "Installed on every open node that has {} and {WITH_AN_AGENT}",
            module.word()
        ),
        Module::Seccomp => "Installed on every open node.".into(),
        _ => format!("Installed on every open node that has {}.", module.word()),
    }
}

/// The nodes whose lack of the version is news. That of a joining node is not, nor that of one which had it before a
/// reboot.
fn late(index: &Index, entry: &Entry, version: &Published, overdue: &NodeSet) -> NodeSet {
    let (nodes, old) = (index.nodes(), &entry.profile.status);
    let closed = never_had(index, version).and(nodes.marked(Mark::Lagging));
    let excused = nodes.whose_cohort(|cohort| cohort.is_excused_from(version));
    let late = overdue.or(&closed).or(&excused);
    // A new leader's clocks start afresh, which is no reason to take the condition back.
    let was_degraded = old.holds(Condition::DEGRADED) && old.digest == Some(version.digest);
    if was_degraded && old.status != Some(Phase::Installed) {
        return late.or(&nodes.all().without(nodes.marked(Mark::Tainted)));
    }
    late
}

fn never_had(index: &Index, version: &Published) -> NodeSet {
    index
        .nodes()
        .whose_cohort(|cohort| !cohort.lists(index.published(), version))
}

fn unloadable(index: &Index, version: &Published) -> Spread {
    let nodes = index.nodes();
    let refusing = nodes.whose_cohort(|cohort| cohort.rejects(version.digest));
    let first = nodes.by_name(&refusing).next();
    let first = first.map(|member| member.explain(&version.file));
    Spread {
        phase: Phase::Error,
        message: format!(
            "It does not load on {}. The nodes keep any earlier version.",
            first.unwrap_or_default()
        ),
        trouble: blame(index, version, &refusing),
    }
}

fn blame(index: &Index, version: &Published, nodes: &NodeSet) -> Option<String> {
    if nodes.is_empty() {
        return None;
    }
    let members = index.nodes().by_name(nodes);
    Some(a_few(
        members.map(|member| member.explain(&version.file)),
        "; ",
    ))
}
