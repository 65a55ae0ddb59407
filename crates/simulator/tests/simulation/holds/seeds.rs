//! Random sets of rules, DaemonSets and nodes.

use berth_api::{names::DEFAULT_TAINT, prerequisite::Progress};
use berth_index::Source;
use berth_mutate::items;
use berth_simulator::Agent;
use fastrand::Rng;
use serde_json::{Value, json};

use super::world::*;
use crate::support::*;

const STEPS: usize = 30;
const RULES: [&str; 3] = ["first", "second", "third"];
const SETS: [&str; 2] = ["sensor", "driver"];
const KEYS: [&str; 3] = [DEFAULT_TAINT, "example.com/a", "example.com/b"];
/// `node1` has the controller. Only nodes whose name ends in 0 have the label `sensor`.
const NODES: [&str; 4] = ["node1", "node2", "node10", "node20"];
const FOREIGN: &str = "dedicated";

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn any_requirement(rng: &mut Rng) -> Value {
    match rng.u8(..12) {
        0..5 => needs_daemon_set(pick(rng, &SETS)),
        5..9 => needs_condition("Up"),
        9 => json!({"csiDriver": "disk"}),
        10 => json!({"resourceSlice": {"driver": "gpu"}}),
        _ => json!({"hostPath": {"path": "/unwatched"}}),
    }
}

fn any_rule(rng: &mut Rng) -> Value {
    let mut rule = json!({
        "allNodes": true,
        "hold": pick(rng, &["AtJoin", "Continuous"]),
        "maxHold": pick(rng, &["never", "never", "20s", "5m", "1h", "soon"]),
        "dryRun": rng.u8(..10) == 0,
    });
    rule[pick(rng, &["allOf", "allOf", "anyOf"])] =
        (0..rng.u8(1..3)).map(|_| any_requirement(rng)).collect();
    if rng.u8(..4) > 0 {
        rule["taint"] =
            json!({"key": pick(rng, &KEYS), "effect": pick(rng, &["NoSchedule", "NoExecute"])});
    }
    if rng.u8(..3) == 0 {
        rule["nodeSelector"] = json!({"matchLabels": {"sensor": "true"}});
    }
    if rng.u8(..3) == 0 {
        rule["maxClosed"] = pick(rng, &[json!(0), json!(1), json!("50%")]);
    }
    rule
}

fn any_pod_spec(rng: &mut Rng) -> Value {
    let keys: Vec<&str> = KEYS.into_iter().filter(|_| rng.u8(..4) > 0).collect();
    let mut spec = tolerating(&keys);
    if rng.u8(..4) == 0 {
        spec["nodeSelector"] = json!({"sensor": "true"});
    }
    spec
}

fn step(world: &mut World, rng: &mut Rng) {
    let (rule, set) = (pick(rng, &RULES), pick(rng, &SETS));
    let (node, other) = (pick(rng, &NODES), pick(rng, &NODES[1..]));
    let exists = world.nodes().contains(&other.to_owned());
    match rng.u8(..20) {
        0..6 => world.apply_rule(rule, &any_rule(rng)),
        6 => world.sim.delete(Source::Prerequisites, rule),
        7..10 => world.apply_daemon_set(set, &any_pod_spec(rng)),
        10 => world.sim.delete(Source::DaemonSets, &format!("a/{set}")),
        11 => world.sim.remove_pod(&format!("a/{set}-{node}")),
        12..14 => world
            .sim
            .set_condition(node, "Up", pick(rng, &["True", "False"])),
        14 if exists => world.set_foreign_taint(other, FOREIGN, rng.bool()),
        15 => world
            .sim
            .set_condition(other, "Ready", pick(rng, &["True", "Unknown"])),
        16 => world.sim.reboot(node),
        17 => world.sim.hand_over(),
        _ => world.sim.register_node(0, other, Agent::Working),
    }
}

fn check_nothing_locks(world: &World, seed: u64) {
    assert!(
        world.has_room_for_the_controller(),
        "seed {seed}: the controller is shut out"
    );
    assert!(
        !world.evicts_the_controller("node1"),
        "seed {seed}: the controller is evicted"
    );
    for rule in world.sim.api.list(Source::Prerequisites) {
        let limit = match &rule.value["status"]["lastGood"]["maxClosed"] {
            Value::Null => continue,
            Value::String(_) => NODES.len() / 2,
            count => usize::try_from(count.as_u64().unwrap()).unwrap(),
        };
        let uses_budget = |node: &&String| {
            world
                .records(node)
                .get(&rule.key)
                .is_some_and(|one| one.was_open && one.state == Progress::Waiting)
        };
        let closed = world.nodes().iter().filter(uses_budget).count();
        assert!(
            closed <= limit,
            "seed {seed}: {closed} nodes are closed by {}",
            rule.json
        );
    }
}

/// Gives how many rules were left with a hold.
fn run(seed: u64) -> Result<usize, berth_simulator::Failure> {
    let (mut world, mut rng) = (World::new(2)?, Rng::with_seed(seed));
    for _ in 0..STEPS {
        step(&mut world, &mut rng);
        world.run_for(pick(&mut rng, &[3, 3, 25]))?;
        check_nothing_locks(&world, seed);
    }

    // Under maxClosed one hold can follow another. So a rule has to be found without a hold, or to be reported, once.
    let mut unsettled: Vec<String> = world
        .sim
        .api
        .list(Source::Prerequisites)
        .iter()
        .map(|rule| rule.key.clone())
        .collect();
    let mut reported = 0;
    for _ in 0..40 {
        unsettled.retain(|rule| {
            let is_reported = world.condition(rule, "Stuck")["status"] == "True";
            let holds = !world.waiting_for(rule).is_empty();
            reported += usize::from(holds && is_reported);
            holds && !is_reported
        });
        if !unsettled.is_empty() {
            world.run_for(40)?;
        }
    }
    assert!(
        unsettled.is_empty(),
        "seed {seed}: {unsettled:?} hold on, and nothing says so"
    );

    if rng.bool() {
        world.sim.crash(0);
        world.sim.crash(1);
    }
    for rule in RULES {
        world.sim.delete(Source::Prerequisites, rule);
    }
    world.run_for(35)?;
    for name in world.nodes() {
        let node = world.node(&name);
        let is_clean = items(&node["spec"]["taints"])
            .iter()
            .all(|taint| taint["key"] == FOREIGN);
        assert!(
            is_clean && world.records(&name).is_empty(),
            "seed {seed}: {node}"
        );
    }
    Ok(reported)
}

#[test]
fn random_rules_leave_no_taint_and_every_hold_ends_or_is_reported() {
    let seeds = seeds(60);
    let (count, mut reported) = (seeds.clone().count(), 0);
    for seed in seeds {
        reported += run(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    assert!(
        count < 60 || reported > count / 4,
        "only {reported} holds were reported, which proves little"
    );
}
