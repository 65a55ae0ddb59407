//! Which nodes hold containers through NRI.

use std::collections::BTreeMap;

use berth_api::HostPluginState;
use berth_index::{
    Index, Source,
    nodes::{Mark, Member},
};

/// How a node holds containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarding {
    /// By the host plugin, and so also right after a boot.
    HostPlugin,
    /// By the agent. The host plugin is in place, and the runtime has yet to start it.
    PluginPending,
    /// By the agent alone, as the chart asks.
    Agent,
    /// By the agent alone, because the host plugin does not work.
    PluginFailed,
    /// Not at all, as far as can be told.
    Unguarded,
}

impl Guarding {
    const ALL: [Self; 5] = [
        Self::HostPlugin,
        Self::PluginPending,
        Self::Agent,
        Self::PluginFailed,
        Self::Unguarded,
    ];

    /// Its name in metrics and in `berth status`.
    pub fn word(self) -> &'static str {
        match self {
            Self::HostPlugin => "host-plugin",
            Self::PluginPending => "plugin-pending",
            Self::Agent => "agent",
            Self::PluginFailed => "plugin-failed",
            Self::Unguarded => "unguarded",
        }
    }

    /// `None` if NRI is off, or the node is to have no agent.
    pub fn of(index: &Index, member: &Member<'_>) -> Option<Self> {
        if !index.settings().nri || !member.is(Mark::Selected) {
            return None;
        }
        let report = member.report().and_then(|report| report.nri);
        let Some(report) = report.filter(|_| agent_may_run(index, member)) else {
            return Some(Self::Unguarded);
        };
        Some(match report.host_plugin {
            Some(HostPluginState::Running) => Self::HostPlugin,
            _ if !report.connected => Self::Unguarded,
            None => Self::Agent,
            Some(HostPluginState::Installed) => Self::PluginPending,
            Some(_) => Self::PluginFailed,
        })
    }

    /// How many nodes there are of each kind, zeros included.
    pub fn count(index: &Index) -> BTreeMap<&'static str, usize> {
        let mut counts: BTreeMap<_, _> = Self::ALL.map(|one| (one.word(), 0)).into();
        for guarding in index
            .nodes()
            .members()
            .filter_map(|member| Self::of(index, &member))
        {
            *counts.entry(guarding.word()).or_default() += 1;
        }
        counts
    }
}

/// A report outlives its agent. Whoever does not know the pods has to take its word.
fn agent_may_run(index: &Index, member: &Member<'_>) -> bool {
    let knows_pods =
        index.watches().follows(Source::Pods) && index.watches().is_current(Source::Pods);
    let mut pods = index.pods().on_node(member.name());
    !knows_pods || pods.any(|pod| pod.ready && pod.is_agent(index.settings()))
}
