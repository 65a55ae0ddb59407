//! What the scenarios share.

use berth_index::{Settings, Source};
use berth_simulator::{Agent, Failure, Guard, PROFILES, Simulation, objects};
use jiff::SignedDuration;
use serde_json::Value;

pub type Outcome = Result<(), Failure>;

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
