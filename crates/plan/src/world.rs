use std::collections::BTreeMap;

use berth_api::{ProfileFile, names};
use jiff::SignedDuration;

use crate::{
    Catalog,
    facts::{Agent, Node, Pod, Published, Report},
};

/// What the administrator chose.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The key of the taint.
    pub taint_key: String,
    /// Whether nodes are closed at all.
    pub taint: bool,
    /// Whether pods are gated at all.
    pub gate: bool,
    /// How long a node may lag before it is closed.
    pub lag_grace: SignedDuration,
    /// How long a node, or a DaemonSet's pod, is held at most. `None` means for ever.
    pub max_hold: Option<SignedDuration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            taint_key: names::DEFAULT_TAINT.into(),
            taint: true,
            gate: true,
            lag_grace: SignedDuration::from_secs(10),
            max_hold: Some(SignedDuration::from_mins(5)),
        }
    }
}

/// The cluster as the watches last showed it. Each map is keyed like [`crate::facts::Identity::key`].
#[derive(Clone, Debug, Default)]
pub struct World {
    /// What the administrator chose.
    pub settings: Settings,
    /// The profiles, resolved.
    pub catalog: Catalog,
    /// What the agents are asked to install.
    pub published: BTreeMap<String, Published>,
    /// The nodes.
    pub nodes: BTreeMap<String, Node>,
    /// What the agents say.
    pub reports: BTreeMap<String, Report>,
    /// The pods that concern Berth. Only the leader fills this in.
    pub pods: BTreeMap<String, Pod>,
    /// The agent's DaemonSet, if it exists.
    pub agent: Option<Agent>,
}

impl World {
    /// The version of `file` that the agents are asked to install.
    pub fn published(&self, file: &ProfileFile) -> Option<&Published> {
        self.published.get(&file.resolved_name()).filter(|published| published.file.is_some())
    }

    /// Whether a node that registers now would get an agent, and so should start closed if there is any profile.
    pub fn would_close(&self, node: &Node) -> bool {
        self.settings.taint && self.selects(node)
    }

    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.agent
            .as_ref()
            .is_some_and(|agent| crate::placement::fits(&agent.placement, node, &self.settings.taint_key))
    }
}
