//! A cluster with DaemonSets and the controller's pods, which the simulator itself does not place.

use berth_api::{
    names,
    prerequisite::{Progress, Records},
};
use berth_index::Source;
use berth_mutate::{items, text};
use berth_reconcile::Method;
use berth_simulator::{Failure, Simulation, objects};
use serde_json::{Value, json};

use crate::support::*;

pub struct World {
    pub sim: Simulation,
}

/// A rule for every node, which holds them whenever they lack this, and for ever.
pub fn rule_for(requirement: &Value) -> Value {
    json!({"allNodes": true, "allOf": [requirement], "hold": "Continuous", "maxHold": "never"})
}

pub fn needs_condition(type_: &str) -> Value {
    json!({"condition": {"type": type_, "maxHeartbeatAge": "never"}})
}

pub fn needs_daemon_set(name: &str) -> Value {
    json!({"daemonSet": {"namespace": "a", "name": name}})
}

pub fn tolerating(keys: &[&str]) -> Value {
    let tolerations: Vec<Value> = keys
        .iter()
        .map(|key| json!({"key": key, "operator": "Exists"}))
        .collect();
    json!({"tolerations": tolerations})
}

/// The scheduler's rule, written with none of Berth's code. Every toleration here has the operator `Exists`.
fn untolerated<'a>(spec: &'a Value, node: &'a Value) -> impl Iterator<Item = &'a Value> {
    let tolerations = items(&spec["tolerations"]);
    let taints = items(&node["spec"]["taints"]).iter();
    taints.filter(|taint| !tolerations.iter().any(|one| one["key"] == taint["key"]))
}

fn fits(spec: &Value, node: &Value) -> bool {
    let mut selector = spec["nodeSelector"].as_object().into_iter().flatten();
    selector.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && untolerated(spec, node).next().is_none()
}

fn controller_spec() -> Value {
    tolerating(&[names::DEFAULT_TAINT])
}

impl World {
    /// The nodes `node1` and so on, with a replica of the controller on the first.
    pub fn new(nodes: usize) -> Result<Self, Failure> {
        let mut world = Self {
            sim: cluster(nodes, None)?,
        };
        world.add_controller(Some("node1"));
        world.sim.run_until_quiet()?;
        Ok(world)
    }

    pub fn add_controller(&mut self, node: Option<&str>) {
        let mut pod = objects::pod(&format!("berth-controller-{}", node.unwrap_or("new")), None);
        pod["spec"]["tolerations"] = controller_spec()["tolerations"].take();
        pod["spec"]["nodeName"] = json!(node);
        self.create_pod("berth", &pod);
    }

    fn create_pod(&mut self, namespace: &str, pod: &Value) {
        self.sim
            .api
            .call(Method::Create, &Source::Pods.path(namespace), pod)
            .unwrap();
        self.sim.set_phase(
            &format!("{namespace}/{}", text(&pod["metadata"]["name"])),
            "Running",
        );
    }

    pub fn apply_rule(&mut self, name: &str, spec: &Value) {
        self.sim.apply(Source::Prerequisites, name, spec);
    }

    pub fn apply_daemon_set(&mut self, name: &str, pod_spec: &Value) {
        let spec = json!({"template": {"spec": pod_spec}});
        self.sim
            .apply(Source::DaemonSets, &format!("a/{name}"), &spec);
    }

    pub fn set_foreign_taint(&mut self, node: &str, key: &str, is_set: bool) {
        let mut taints = items(&self.node(node)["spec"]["taints"]).to_vec();
        taints.retain(|taint| taint["key"] != key);
        if is_set {
            taints.push(json!({"key": key, "effect": "NoSchedule"}));
        }
        let (path, patch) = (
            Source::Nodes.path_of(node),
            json!({"spec": {"taints": taints}}),
        );
        self.sim
            .api
            .call(Method::MergePatch, &path, &patch)
            .unwrap();
    }

    /// Lets time pass, in which each DaemonSet gets a Ready pod wherever one can be scheduled.
    pub fn run_for(&mut self, count: i64) -> Outcome {
        for _ in 0..4 {
            self.sim.run_until_quiet()?;
            self.start_daemons();
        }
        self.sim.run_for(seconds(count))
    }

    fn start_daemons(&mut self) {
        for set in self.sim.api.list(Source::DaemonSets) {
            let Some(set_name) = set.key.strip_prefix("a/") else {
                continue;
            };
            for node in self.sim.api.list(Source::Nodes) {
                let name = format!("{set_name}-{}", node.key);
                let exists = self
                    .sim
                    .api
                    .get(Source::Pods, &format!("a/{name}"))
                    .is_some();
                if !exists && fits(&set.value["spec"]["template"]["spec"], &node.value) {
                    let mut pod = objects::pod(&name, None);
                    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": set_name, "uid": set.uid(), "controller": true});
                    pod["metadata"]["ownerReferences"] = json!([owner]);
                    pod["spec"]["nodeName"] = node.key.as_str().into();
                    self.create_pod("a", &pod);
                }
            }
        }
    }

    pub fn node(&self, name: &str) -> Value {
        self.sim.api.get(Source::Nodes, name).unwrap().value.clone()
    }

    pub fn nodes(&self) -> Vec<String> {
        self.sim
            .api
            .list(Source::Nodes)
            .iter()
            .map(|node| node.key.clone())
            .collect()
    }

    pub fn nodes_with(&self, key: &str) -> Vec<String> {
        let mut nodes = self.nodes();
        nodes.retain(|node| objects::has_taint(&self.node(node), key));
        nodes
    }

    pub fn records(&self, node: &str) -> Records {
        let node = self.node(node);
        serde_json::from_str(text(
            &node["metadata"]["annotations"][names::RECORDS_ANNOTATION],
        ))
        .unwrap_or_default()
    }

    pub fn waiting_for(&self, rule: &str) -> Vec<String> {
        let mut nodes = self.nodes();
        nodes.retain(|node| {
            self.records(node)
                .get(rule)
                .is_some_and(|one| one.state == Progress::Waiting)
        });
        nodes
    }

    pub fn condition(&self, rule: &str, type_: &str) -> Value {
        condition(&self.sim, Source::Prerequisites, rule, type_)
    }

    pub fn warnings(&self, rule: &str) -> String {
        self.sim.api.get(Source::Prerequisites, rule).unwrap().value["status"]["warnings"]
            .to_string()
    }

    /// Whether a new replica of the controller could be scheduled.
    pub fn has_room_for_the_controller(&self) -> bool {
        self.nodes()
            .iter()
            .any(|node| fits(&controller_spec(), &self.node(node)))
    }

    /// Whether a taint on this node would evict the controller.
    pub fn evicts_the_controller(&self, node: &str) -> bool {
        untolerated(&controller_spec(), &self.node(node))
            .any(|taint| taint["effect"] == "NoExecute")
    }
}
