//! A `Prerequisite` that has been checked.

use berth_api::{
    prerequisite::{PrerequisiteSpec, PrerequisiteStatus, Requirement},
    selector::{Selector, check_key, check_value},
};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Taint;
use serde_json::Value;

use crate::{Settings, World, facts::Node, placement::tolerates, rules::facts::Rule};

/// A `Prerequisite`.
pub type PrerequisiteRule = Rule<Prerequisite, PrerequisiteStatus>;

/// The checked spec of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Prerequisite {
    /// What it says.
    pub spec: PrerequisiteSpec,
}

/// Reads a span, or "never".
pub(super) fn span(text: &str) -> Result<Option<SignedDuration>, String> {
    if text == "never" {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|_| {
        format!("{text:?} is not a duration; write it like 90s or 1h30m, or \"never\"")
    })
}

impl Prerequisite {
    /// Checks a spec. The error names the field and the fix.
    pub fn new(_: &str, spec: &Value) -> Result<Self, String> {
        let rule = Self {
            spec: berth_mutate::decode(spec, "spec")?,
        };
        let spec = &rule.spec;
        spec.node_selector
            .iter()
            .try_for_each(|selector| selector.check("spec.nodeSelector"))?;
        if spec.node_selector.as_ref().map_or(0, Selector::tests) == 0 && !spec.all_nodes {
            return Err(format!(
                "spec.nodeSelector: {}",
                PrerequisiteSpec::EMPTY_SELECTOR
            ));
        }
        if rule.requirements().next().is_none() {
            return Err(format!("spec.allOf: {}", PrerequisiteSpec::NO_REQUIREMENT));
        }
        if let Some(taint) = &spec.taint {
            check_key(&taint.key, "spec.taint.key")?;
            taint
                .value
                .iter()
                .try_for_each(|value| check_value(value, "spec.taint.value"))?;
            if taint.key.starts_with("node.kubernetes.io/")
                || taint.key.starts_with("node-role.kubernetes.io/")
            {
                return Err(
                    "spec.taint.key: Berth would lift a taint that is Kubernetes' own; choose another key".into()
                );
            }
        }
        spec.max_hold
            .iter()
            .try_for_each(|text| span(text).map(drop))
            .map_err(|fix| format!("spec.maxHold: {fix}"))?;
        for (field, requirement) in rule.requirements() {
            let age = requirement
                .condition
                .iter()
                .try_for_each(|test| span(&test.max_heartbeat_age).map(drop));
            age.map_err(|fix| format!("{field}.condition.maxHeartbeatAge: {fix}"))?;
        }
        Ok(rule)
    }

    /// Every requirement, with its field.
    pub(super) fn requirements(&self) -> impl Iterator<Item = (String, &Requirement)> {
        let lists = [("allOf", &self.spec.all_of), ("anyOf", &self.spec.any_of)].into_iter();
        lists.flat_map(|(field, list)| {
            list.iter()
                .enumerate()
                .map(move |(at, one)| (format!("spec.{field}[{at}]"), one))
        })
    }

    pub(super) fn selects(&self, node: &Node) -> bool {
        self.spec
            .node_selector
            .iter()
            .all(|selector| selector.matches(&node.labels))
    }

    pub(super) fn taint(&self, settings: &Settings) -> Taint {
        match &self.spec.taint {
            Some(own) => {
                let value = own.value.clone().filter(|value| !value.is_empty());
                Taint {
                    key: own.key.clone(),
                    value,
                    effect: format!("{:?}", own.effect),
                    time_added: None,
                }
            }
            None => settings.own_taint(),
        }
    }

    pub(super) fn max_hold(&self, settings: &Settings) -> Option<SignedDuration> {
        self.spec
            .max_hold
            .as_ref()
            .map_or(settings.max_hold, |text| span(text).ok().flatten())
    }

    /// Why no node could ever meet the rule. It then holds none.
    pub(super) fn obstacle(&self, world: &World) -> Option<(&'static str, String)> {
        if !world.settings.taint {
            return Some((
                "TaintsOff",
                "the chart value taint.enabled is false; set it to true".into(),
            ));
        }
        let taint = self.taint(&world.settings);
        self.requirements().find_map(|(field, Requirement { daemon_set, host_path, .. })| {
            if let Some(path) = host_path.as_ref().filter(|test| !world.settings.host_paths.contains(&test.path)) {
                let fix = format!(
                    "{field}.hostPath.path: the agents cannot see {}; add it to the chart value agent.hostPaths",
                    path.path
                );
                return Some(("PathNotWatched", fix));
            }
            let key = daemon_set.as_ref().map(|set| format!("{}/{}", set.namespace, set.name))?;
            (!tolerates(world.daemon_sets.get(&key)?, &taint)).then(|| {
                let fix = format!(
                    "{field}.daemonSet: {key} could not start on a node that waits for it; give it the toleration \
                     {{key: {}, operator: Exists}}",
                    taint.key
                );
                ("TaintNotTolerated", fix)
            })
        })
    }
}
