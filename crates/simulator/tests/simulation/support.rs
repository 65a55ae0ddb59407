//! What the scenarios share.

use std::{env, ops::Range};

use berth_index::{Settings, Source};
use berth_simulator::{Agent, Failure, Guard, PROFILES, Simulation, objects};
use jiff::SignedDuration;
use serde_json::{Value, json};

pub type Outcome = Result<(), Failure>;

/// `BERTH_TEST_SEEDS` is a number of seeds, or a range such as `17..18`.
pub fn seeds(default: u64) -> Range<u64> {
    let text = env::var("BERTH_TEST_SEEDS").unwrap_or(default.to_string());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

pub fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

/// A cluster at rest that has the profile `web`, and the open nodes `node1` and so on. Replica 0 leads.
pub fn cluster(nodes: usize, without: Option<Guard>) -> Result<Simulation, Failure> {
    let mut sim = Simulation::new(Settings::default(), without);
    sim.edit_profile("web", None);
    sim.run_for(seconds(2))?;
    for n in 1..=nodes {
        sim.register_node(0, &format!("node{n}"), Agent::Working);
    }
    sim.run_for(seconds(5))?;
    assert_eq!(sim.leader(), Some(0));
    assert!(is_ready(&sim, "web"));
    assert_eq!(closed_nodes(&sim), [""; 0]);
    Ok(sim)
}

/// The same with one node, and the prerequisite `sensor`.
pub fn cluster_with_a_sensor_rule() -> Result<Simulation, Failure> {
    let mut sim = cluster(1, None)?;
    sim.apply(
        Source::Prerequisites,
        "sensor",
        &objects::prerequisite_spec(),
    );
    sim.run_until_quiet()?;
    Ok(sim)
}

/// Creates a pod through replica 1.
pub fn create_pod(sim: &mut Simulation, key: &str, profile: &str) {
    let (namespace, name) = key.split_once('/').unwrap();
    sim.create_pod(1, namespace, objects::pod(name, Some(profile)));
}

pub fn is_gated(sim: &Simulation, pod: &str) -> bool {
    objects::is_gated(&sim.api.get(Source::Pods, pod).unwrap().value)
}

pub fn is_ready(sim: &Simulation, profile: &str) -> bool {
    objects::is_ready(&sim.api.get(PROFILES, profile).unwrap().value)
}

/// One condition of an object's status.
pub fn condition(sim: &Simulation, source: Source, key: &str, type_: &str) -> Value {
    objects::condition_of(&sim.api.get(source, key).unwrap().value, type_).clone()
}

pub fn closed_nodes(sim: &Simulation) -> Vec<String> {
    let mut nodes = sim.api.list(Source::Nodes);
    nodes.retain(|node| objects::is_closed(&node.value));
    nodes.iter().map(|node| node.key.clone()).collect()
}

/// How many Events with this reason have been posted.
pub fn events(sim: &Simulation, reason: &str) -> usize {
    sim.tally
        .events
        .iter()
        .filter(|own| **own == reason)
        .count()
}

/// The `ResolvedProfile` of a seccomp profile.
pub fn published(sim: &Simulation, profile: &str) -> Value {
    let name = objects::resolved_name(profile);
    sim.api.get(Source::Published, &name).unwrap().value.clone()
}

pub fn status(sim: &Simulation, profile: &str) -> Value {
    sim.api.get(PROFILES, profile).unwrap().value["status"].clone()
}

/// Creates or edits a profile, and lets five seconds pass.
pub fn edit(sim: &mut Simulation, profile: &str, spec: &Value) -> Outcome {
    sim.apply(PROFILES, profile, spec);
    sim.run_for(seconds(5))
}

/// A spec that allows every syscall but these.
pub fn denying(syscalls: &[&str]) -> Value {
    let rule = json!({"names": syscalls, "action": "SCMP_ACT_ERRNO"});
    json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
}

pub fn with(mut spec: Value, field: &str, value: impl Into<Value>) -> Value {
    spec[field] = value.into();
    spec
}

/// Starts a pod on a node.
pub fn run_pod(sim: &mut Simulation, key: &str, profile: &str, node: &str) -> Outcome {
    create_pod(sim, key, profile);
    sim.run_for(seconds(1))?;
    assert!(!is_gated(sim, key), "{key} is gated");
    sim.schedule(key, node);
    sim.set_phase(key, "Running");
    sim.run_for(seconds(5))
}
