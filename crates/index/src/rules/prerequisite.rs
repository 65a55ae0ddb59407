//! A `Prerequisite` that has been checked.

use berth_api::{
    agentless::Agentless,
    node::register::entry,
    pod::Placement,
    prerequisite::{DaemonSetName, OwnTaint, PrerequisiteSpec, Requirement, Terms},
    selector::{Labels, Selector, check_key, check_value},
};
use jiff::SignedDuration;
use k8s_openapi::{
    api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Taint},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::Value;

use crate::{
    Settings, clip,
    nodes::{NodeSet, Nodes},
};

/// The most that a node's record says of what the rule asks for.
const MAX_DESCRIPTION: usize = 200;

/// The checked spec of a `Prerequisite`.
#[derive(Clone, Debug, PartialEq)]
pub struct Prerequisite {
    /// What it says.
    pub spec: PrerequisiteSpec,
}

/// Reads a span, or "never".
pub fn span(text: &str) -> Result<Option<SignedDuration>, String> {
    if text == "never" {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|_| {
        format!("{text:?} is not a duration; write it like 90s or 1h30m, or \"never\"")
    })
}

fn check_taint(taint: &OwnTaint) -> Result<(), String> {
    check_key(&taint.key, "spec.taint.key")?;
    if let Some(value) = &taint.value {
        check_value(value, "spec.taint.value")?;
    }
    let reserved = ["node.kubernetes.io/", "node-role.kubernetes.io/"];
    if reserved.iter().any(|prefix| taint.key.starts_with(prefix)) {
        return Err(
            "spec.taint.key: Berth would lift a taint that is Kubernetes' own; choose another key"
                .into(),
        );
    }
    Ok(())
}

/// How many of `selected` nodes a value of `maxClosed` stands for. `None` if it is neither a count nor a share.
fn count_of(limit: &IntOrString, selected: usize) -> Option<usize> {
    match limit {
        IntOrString::Int(count) => usize::try_from(*count).ok(),
        IntOrString::String(share) => berth_api::share_of(share, selected),
    }
}

fn describe(requirement: &Requirement) -> String {
    if let Some(set) = &requirement.daemon_set {
        format!("a Ready pod of DaemonSet {}", set.key())
    } else if let Some(test) = &requirement.condition {
        format!("the condition {}={:?}", test.type_, test.status)
    } else if let Some(resource) = &requirement.resource {
        format!("{} of {}", resource.minimum, resource.name)
    } else if let Some(driver) = &requirement.csi_driver {
        format!("the CSI driver {driver}")
    } else if let Some(test) = &requirement.host_path {
        format!("the path {}", test.path)
    } else if let Some(devices) = &requirement.resource_slice {
        format!("devices of the driver {}", devices.driver)
    } else {
        "nothing that Berth knows".into()
    }
}

impl Prerequisite {
    /// Checks a spec. The error names the field and the fix.
    pub fn new(_name: &str, spec: &Value) -> Result<Self, String> {
        let rule = Self {
            spec: berth_mutate::decode(spec, "spec")?,
        };
        let spec = &rule.spec;
        if let Some(selector) = &spec.node_selector {
            selector.check("spec.nodeSelector")?;
        }
        if spec.node_selector.as_ref().map_or(0, Selector::tests) == 0 && !spec.all_nodes {
            let fix = PrerequisiteSpec::EMPTY_SELECTOR;
            return Err(format!("spec.nodeSelector: {fix}"));
        }
        if rule.requirements().next().is_none() {
            return Err(format!("spec.allOf: {}", PrerequisiteSpec::NO_REQUIREMENT));
        }
        if let Some(taint) = &spec.taint {
            check_taint(taint)?;
        }
        if let Some(max_hold) = &spec.max_hold {
            span(max_hold).map_err(|fix| format!("spec.maxHold: {fix}"))?;
        }
        if let Some(limit) = &spec.max_closed
            && count_of(limit, 0).is_none()
        {
            return Err(
                "spec.maxClosed: give a number of nodes, or a share from 1% to 100%".into(),
            );
        }
        for (field, requirement) in rule.requirements() {
            if let Some(test) = &requirement.condition {
                span(&test.max_heartbeat_age)
                    .map_err(|fix| format!("{field}.condition.maxHeartbeatAge: {fix}"))?;
            }
        }
        Ok(rule)
    }

    /// Every requirement, with its field.
    pub fn requirements(&self) -> impl Iterator<Item = (String, &Requirement)> {
        let lists = [("allOf", &self.spec.all_of), ("anyOf", &self.spec.any_of)];
        lists.into_iter().flat_map(|(field, list)| {
            let numbered = list.iter().enumerate();
            numbered.map(move |(at, one)| (format!("spec.{field}[{at}]"), one))
        })
    }

    /// The DaemonSets that it waits for.
    pub fn daemon_sets(&self) -> impl Iterator<Item = &DaemonSetName> {
        let all = self.spec.all_of.iter().chain(&self.spec.any_of);
        all.filter_map(|one| one.daemon_set.as_ref())
    }

    /// Whether it asks for the devices of a DRA driver.
    pub fn needs_slices(&self) -> bool {
        let mut all = self.spec.all_of.iter().chain(&self.spec.any_of);
        all.any(|one| one.resource_slice.is_some())
    }

    /// How many nodes that were open it may keep closed at once. `None` means all.
    pub fn max_closed(&self, nodes: &Nodes) -> Option<usize> {
        let limit = self.spec.max_closed.as_ref()?;
        count_of(limit, self.count_selected(nodes))
    }

    fn count_selected(&self, nodes: &Nodes) -> usize {
        let matching = self.matching(nodes);
        let agentless = matching.and(&nodes.agentless());
        let not_asked_for = nodes.by_name(&agentless);
        let not_asked_for = not_asked_for.filter(|member| !self.selects(&member.node.labels));
        matching.len() - not_asked_for.count()
    }

    /// The nodes that match the selector. They are found as those of a pod are, with no walk over all nodes.
    fn matching(&self, nodes: &Nodes) -> NodeSet {
        let selector = self.spec.node_selector.clone().unwrap_or_default();
        let tests = selector.match_expressions.into_iter();
        let tests: Vec<NodeSelectorRequirement> = tests
            .map(|test| NodeSelectorRequirement {
                key: test.key,
                operator: test.operator,
                values: Some(test.values),
            })
            .collect();
        let affinity = (!tests.is_empty()).then(|| NodeSelector {
            node_selector_terms: vec![NodeSelectorTerm {
                match_expressions: Some(tests),
                match_fields: None,
            }],
        });
        nodes.fitting(&Placement {
            node_selector: selector.match_labels,
            affinity,
            ..Placement::anywhere()
        })
    }

    /// What an agent has to know in order to hold containers for it.
    pub fn terms(&self, settings: &Settings) -> Terms {
        let mut parts: Vec<String> = self.spec.all_of.iter().map(describe).collect();
        let choices: Vec<String> = self.spec.any_of.iter().map(describe).collect();
        if !choices.is_empty() {
            parts.push(choices.join(" or "));
        }
        Terms {
            taint: self.taint(settings),
            daemon_sets: self.daemon_sets().cloned().collect(),
            max_hold: self.max_hold(settings),
            asks_for: clip(&parts.join(", and "), MAX_DESCRIPTION).into(),
        }
    }

    /// Whether it applies to a node with these labels. One that can never run an agent has to be asked for, by a rule
    /// that needs no agent's report.
    pub fn selects(&self, labels: &Labels) -> bool {
        let selector = self.spec.node_selector.as_ref();
        if selector.is_some_and(|selector| !selector.matches(labels)) {
            return false;
        }
        let Some(kind) = Agentless::of(labels) else {
            return true;
        };
        selector.is_some_and(|selector| kind.is_asked_for(selector, labels)) && !self.needs_agent()
    }

    /// Whether only an agent's report of a path could meet it.
    fn needs_agent(&self) -> bool {
        let is_path = |requirement: &Requirement| requirement.host_path.is_some();
        let (all_of, any_of) = (&self.spec.all_of, &self.spec.any_of);
        all_of.iter().any(is_path) || (!any_of.is_empty() && any_of.iter().all(is_path))
    }

    /// The entry that its taint needs in the register. A dry run has none, and so makes no taint Berth's.
    pub fn register_entry(&self, settings: &Settings) -> Option<String> {
        if self.spec.dry_run {
            return None;
        }
        Some(entry(&self.taint(settings)))
    }

    /// The taint that it closes nodes with.
    pub fn taint(&self, settings: &Settings) -> Taint {
        let Some(own) = &self.spec.taint else {
            return settings.own_taint();
        };
        Taint {
            key: own.key.clone(),
            value: own.value.clone().filter(|value| !value.is_empty()),
            effect: format!("{:?}", own.effect),
            time_added: None,
        }
    }

    /// For how long it closes a node at most. `None` means for ever.
    pub fn max_hold(&self, settings: &Settings) -> Option<SignedDuration> {
        match &self.spec.max_hold {
            Some(text) => span(text).ok().flatten(),
            None => settings.max_hold,
        }
    }
}
