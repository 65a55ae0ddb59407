//! The old planner and the reconcilers, asked about the same objects.
#![allow(
    clippy::all,
    clippy::pedantic,
    clippy::unwrap_used,
    clippy::panic,
    clippy::expect_used,
    missing_docs
)]

use std::collections::BTreeMap;

use berth_api as api;
use berth_index::{Configuration, Event, Index, Key, Settings, Source};
use berth_plan::{self as plan, Lane, Memory, World, facts, rules::facts as rule_facts};
use berth_profile::Policy;
use berth_reconcile::{State, Write, reconcile};
use berth_simulator::{Shaker, Simulation};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

type Objects = BTreeMap<Source, Vec<(String, Value)>>;
/// By the kind of write and its target.
type Wants = BTreeMap<(String, String), Value>;

fn de<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

fn objects(sim: &Simulation, settings: &Settings) -> Objects {
    let mut all = Objects::new();
    for source in Source::of_leader(settings) {
        let mut list: Vec<_> = sim
            .api
            .list(source)
            .iter()
            .map(|one| (one.key.clone(), one.value.clone()))
            .collect();
        if let Source::Webhooks(which) = source {
            list.retain(|(key, _)| key == which.name());
        }
        all.insert(source, list);
    }
    all
}

fn world(objects: &Objects, settings: &Settings) -> World {
    let mut world = World::default();
    world.settings.max_hold = settings.max_hold;
    world.settings.mirror = settings.mirror;
    for (source, list) in objects {
        for (key, value) in list {
            let (key, metadata) = (key.clone(), de(&value["metadata"]));
            let id = facts::Identity::from(&metadata);
            let webhooks = || rule_facts::Webhooks {
                id: id.clone(),
                entries: berth_mutate::items(&value["webhooks"]).to_vec(),
            };
            match source {
                Source::Profiles(kind) => world
                    .catalog
                    .put(facts::Profile::read(*kind, &metadata, value)),
                Source::Published => drop(
                    world
                        .published
                        .insert(key, facts::Published::read(&de(value), &Policy::default())),
                ),
                Source::Nodes => drop(
                    world
                        .nodes
                        .insert(key, (&de::<api::node::Node>(value)).into()),
                ),
                Source::Reports => drop(
                    world
                        .reports
                        .insert(key, de::<api::NodeReportSpec>(&value["spec"]).into()),
                ),
                Source::DaemonSets => {
                    let placement =
                        de::<api::pod::PodSpec>(&value["spec"]["template"]["spec"]).placement();
                    world.daemon_sets.insert(key, placement.clone());
                    world.agent = Some(facts::Agent {
                        created: id.created,
                        placement,
                    });
                }
                Source::Namespaces => drop(world.namespaces.insert(key, (&metadata).into())),
                Source::Sidecars => drop(
                    world
                        .sidecars
                        .insert(key, rule_facts::SidecarRule::read(&metadata, value)),
                ),
                Source::Bindings => drop(world.bindings.insert(
                    key,
                    rule_facts::Rule::read(&metadata, value, berth_mutate::binding::Binding::new),
                )),
                Source::Prerequisites => drop(world.prerequisites.insert(
                    key,
                    rule_facts::Rule::read(
                        &metadata,
                        value,
                        plan::prerequisites::Prerequisite::new,
                    ),
                )),
                Source::Pods => {
                    let pod: api::pod::Pod = de(value);
                    if !pod.is_finished() {
                        world
                            .pods
                            .extend(facts::Pod::read(&pod).map(|one| (key.clone(), one)));
                        world
                            .workloads
                            .extend(rule_facts::Workload::read(&pod).map(|one| (key, one)));
                    }
                }
                Source::Webhooks(Configuration::MutatingSidecars) => {
                    drop(world.mutating.insert(key, webhooks()))
                }
                Source::Webhooks(Configuration::ValidatingSidecars) => {
                    drop(world.validating.insert(key, webhooks()))
                }
                Source::NodeStatuses => drop(world.node_statuses.insert(
                    key,
                    plan::rules::spo::Plain {
                        id,
                        generation: 1,
                        body: value.clone(),
                    },
                )),
                Source::Ledger => drop(world.ledger.insert(
                    key,
                    plan::repair::Ledger {
                        id,
                        entries: de::<Option<_>>(&value["data"]).unwrap_or_default(),
                    },
                )),
                _ => {}
            }
        }
    }
    world
}

/// A new index knows no earlier sets, so it is given the lists that the old planner reads.
fn index(objects: &Objects, settings: &Settings, now: Timestamp) -> Index {
    let mut index = Index::new(settings.clone(), Policy::default(), now);
    index.lead(now);
    for (source, list) in objects {
        index.apply(Event::Listing(*source), now);
        for (_, value) in list {
            let mut value = value.clone();
            if *source == Source::Reports {
                value["spec"].as_object_mut().unwrap().remove("installed");
            }
            index.apply(index.read(*source, &value.to_string()).into(), now);
        }
        index.apply(Event::Listed(*source), now);
    }
    while !index.is_settled() {
        index.settle();
    }
    index
}

fn old_wants(world: &World, memory: &mut Memory, now: Timestamp) -> Wants {
    use plan::{Check, Write as W};
    let mut wants = Wants::new();
    for lane in Lane::ALL {
        for effect in plan::wanted(lane, world, memory, now).effects {
            let mut effect = effect;
            // Configurations that are gone now have a reason of their own, so this message is reworded.
            if let W::Sidecar(status) = &mut effect.write {
                let message = &mut status.conditions[0].message;
                *message = message.replace(
                    "if they are gone, install Berth again",
                    "the write is on its way",
                );
                if **status == world.sidecars[&effect.target.key].rule.status {
                    continue;
                }
                let mut recounted = status.clone();
                recounted.pods = world.sidecars[&effect.target.key].rule.status.pods;
                if *recounted == world.sidecars[&effect.target.key].rule.status {
                    effect.patience = SignedDuration::from_secs(3);
                }
            }
            let (kind, body) = match &effect.write {
                W::Publish(resolved) => ("publish", json!(resolved.spec.digest)),
                W::Withdraw => ("withdraw", json!(null)),
                W::Finalizers(list) | W::Release(list) => ("finalizers", json!(list)),
                W::Status(status) => ("profile", json!(status)),
                W::Node {
                    taints,
                    hold,
                    records,
                    ..
                } => (
                    "node",
                    json!({"taints": taints, "hold": hold, "records": records}),
                ),
                W::Prerequisite(status) => ("prerequisite", json!(status)),
                W::Sidecar(status) => ("sidecar", json!(status)),
                W::Binding(status) => ("binding", json!(status)),
                W::Webhooks { mutating, entries } => ("webhooks", json!([mutating, entries])),
                W::Prove(_) => ("canary", json!(null)),
                W::Ledger(entries) => ("ledger", json!(entries)),
                W::Evict { placed } => ("evict", json!(placed)),
                W::Report => ("miss", json!(null)),
                W::Mirror(object) => (
                    "mirror",
                    json!(object.as_ref().map(|one| [
                        &one["spec"],
                        &one["status"],
                        &one["metadata"]["labels"]
                    ])),
                ),
                W::Ungate => ("ungate", json!(null)),
                W::Tell => ("tell", json!(null)),
                other => panic!("{other:?}"),
            };
            let check = match &effect.check {
                Check::None => json!(null),
                Check::Unedited(edits) | Check::Standing(edits) => json!(edits),
                Check::Unused { files, by_gated } => unused(files, *by_gated),
            };
            let events: Vec<_> = effect
                .notices
                .iter()
                .map(|one| (one.reason, &one.message))
                .collect();
            let want = json!({"body": body, "check": check, "events": events, "debounce": effect.patience.as_secs()});
            wants.insert((kind.into(), effect.target.key.clone()), want);
        }
    }
    wants
}

fn unused(files: &[api::ProfileFile], by_gated: bool) -> Value {
    let names: std::collections::BTreeSet<_> = files.iter().map(ToString::to_string).collect();
    json!([names, by_gated])
}

fn new_wants(index: &Index, now: Timestamp) -> Wants {
    use berth_reconcile::Precondition as P;
    let mut wants = Wants::new();
    for key in index.all_keys() {
        let Some(effect) = reconcile(&key, index, &State::default(), now).effect else {
            continue;
        };
        let (kind, body) = match (&key, &effect.write) {
            (Key::Probe, _) => continue,
            (_, Write::Publish { digest, .. }) => ("publish", json!(digest)),
            (Key::Withdraw(_), Write::Delete) => ("withdraw", json!(null)),
            (_, Write::Finalizers(list)) => ("finalizers", json!(list)),
            (Key::ProfileStatus(_), Write::Status(status)) => ("profile", json!(status)),
            (
                _,
                Write::Node {
                    taints,
                    hold,
                    records,
                    ..
                },
            ) => (
                "node",
                json!({"taints": taints, "hold": hold, "records": records}),
            ),
            (Key::Prerequisite(_), Write::Status(status)) => ("prerequisite", json!(status)),
            (Key::Sidecar(_), Write::Status(status)) => ("sidecar", json!(status)),
            (Key::Binding(_), Write::Status(status)) => ("binding", json!(status)),
            (_, Write::Webhooks(entries)) => (
                "webhooks",
                json!([
                    effect.source == Source::Webhooks(Configuration::MutatingSidecars),
                    entries
                ]),
            ),
            (_, Write::Prove(_)) => ("canary", json!(null)),
            (Key::Ledger, Write::Put(map)) => ("ledger", map["data"].clone()),
            (_, Write::Evict { placed }) => ("evict", json!(placed)),
            (Key::Miss(_), _) => ("miss", json!(null)),
            (Key::NodeStatus(..), Write::Put(one)) => (
                "mirror",
                json!([one["spec"], one["status"], one["metadata"]["labels"]]),
            ),
            (Key::NodeStatus(..), Write::Delete) => ("mirror", json!(null)),
            (_, Write::Ungate) => ("ungate", json!(null)),
            (_, Write::Tell) => ("tell", json!(null)),
            other => panic!("{other:?}"),
        };
        let check = match &effect.precondition {
            P::None | P::NodesSeen => json!(null),
            P::Unedited(edits) | P::Standing(edits) => json!(
                edits
                    .iter()
                    .map(|one| (&one.name, one.edit))
                    .collect::<Vec<_>>()
            ),
            P::Unused { files, by_gated } => unused(files, *by_gated),
        };
        let events: Vec<_> = effect
            .events
            .iter()
            .map(|one| (one.reason, &one.message))
            .collect();
        let want = json!({"body": body, "check": check, "events": events, "debounce": effect.debounce.as_secs()});
        wants.insert((kind.into(), effect.target.key.to_string()), want);
    }
    wants
}

#[derive(Default)]
struct Tally {
    states: usize,
    same: BTreeMap<String, usize>,
    /// How often, and the first example.
    different: BTreeMap<String, (usize, String)>,
}

/// The intended difference that may apply in this state.
fn excuse(index: &Index, kind: &str, now: Timestamp) -> &'static str {
    use berth_index::nodes::Mark;
    if !["node", "profile", "ungate", "tell", "mirror"].contains(&kind) {
        return "";
    }
    let nodes = index.nodes();
    let overdue = nodes.overdue(index.settings().lag_grace, now).nodes;
    let late = overdue
        .or(nodes.marked(Mark::Expired))
        .or(nodes.marked(Mark::Lagging));
    if !late.and(nodes.marked(Mark::Silent)).is_empty() {
        "F9"
    } else if nodes.members().any(|one| {
        one.node
            .hold
            .as_ref()
            .is_some_and(|hold| !hold.excused.is_empty())
    }) {
        "F10"
    } else {
        ""
    }
}

impl Tally {
    fn compare(
        &mut self,
        when: &str,
        seed: u64,
        index: &Index,
        old: Wants,
        new: Wants,
        now: Timestamp,
    ) {
        self.states += 1;
        let keys: std::collections::BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for key in keys {
            let has_node_write = new.keys().any(|(kind, _)| kind == "node");
            let (old, mut new) = (old.get(key), new.get(key).cloned());
            let mut excuse = excuse(index, &key.0, now);
            if let Some(hold) = new
                .as_mut()
                .and_then(|new| new.pointer_mut("/body/hold")?.as_object_mut())
                && hold.get("excused").is_some_and(|list| *list != json!([]))
            {
                excuse = "F10";
            }
            // A node status now says Pending while the profile's status names another digest than is published.
            if key.0 == "mirror"
                && index.catalog().entries().any(|entry| {
                    key.1.starts_with(&**entry.name())
                        && entry.profile.status.digest
                            != index.published().of(&entry.file).map(|one| one.digest)
                })
            {
                excuse = "status behind";
            }
            // A prerequisite's list of waiting nodes now follows their records, once those are written.
            if key.0 == "prerequisite" && has_node_write {
                excuse = "record behind";
            }
            let place = match (old, &new) {
                (Some(old), Some(new)) if old == new => {
                    *self.same.entry(key.0.clone()).or_default() += 1;
                    continue;
                }
                (Some(old), Some(new)) => json_patch::diff(old, new).0[0].path().to_string(),
                (Some(_), None) => "only old".into(),
                _ => "only new".into(),
            };
            let example = || {
                let nodes: Vec<_> = index
                    .nodes()
                    .members()
                    .map(|one| {
                        format!(
                            "{} {:?} {:?} {:?}",
                            one.name(),
                            one.node.hold,
                            one.node.ready,
                            one.cohort
                        )
                    })
                    .collect();
                format!(
                    "seed {seed} {when} {}\n  old {}\n  new {}\n  {}",
                    key.1,
                    json!(old),
                    json!(new),
                    nodes.join("\n  ")
                )
            };
            let class = if excuse.is_empty() {
                format!("UNEXPLAINED {} {place}", key.0)
            } else {
                format!("{excuse} {}", key.0)
            };
            self.different
                .entry(class)
                .or_insert_with(|| (0, example()))
                .0 += 1;
        }
    }
}

#[test]
fn the_old_planner_wants_the_same_effects() {
    let mut tally = Tally::default();
    let seeds = std::env::var("BERTH_TEST_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut shaker = Shaker::new(seed, None);
        let settings = Settings {
            mirror: true,
            ..shaker.sim.index_of(0).settings().clone()
        };
        shaker.sim.run_for(SignedDuration::from_secs(2)).unwrap();
        let mut revision = 0u64;
        for step in 0..700 {
            shaker.step().unwrap();
            let now = shaker.sim.api.now;
            if revision.abs_diff(shaker.sim.api.revision()) < 8 {
                continue;
            }
            revision = shaker.sim.api.revision();
            let objects = objects(&shaker.sim, &settings);
            let (world, index) = (world(&objects, &settings), index(&objects, &settings, now));
            let mut memory = Memory::default();
            for later in [0, 11, 400] {
                let now = now + SignedDuration::from_secs(later);
                let (old, new) = (old_wants(&world, &mut memory, now), new_wants(&index, now));
                tally.compare(
                    &format!("step {step} +{later}s"),
                    seed,
                    &index,
                    old,
                    new,
                    now,
                );
            }
        }
        // At rest, the leader's own index is asked, which was filled event by event and reads digests of sets.
        let sim = &mut shaker.sim;
        sim.recover().unwrap();
        let index = sim.index_of(sim.leader().unwrap());
        let world = world(&objects(sim, index.settings()), index.settings());
        let now = sim.api.now;
        tally.compare(
            "at rest",
            seed,
            index,
            old_wants(&world, &mut Memory::default(), now),
            new_wants(index, now),
            now,
        );
    }

    println!("{} states; the same: {:?}", tally.states, tally.same);
    for (class, (count, example)) in &tally.different {
        println!("{class}: {count}");
        println!("  {example}");
    }
    assert!(
        tally
            .different
            .keys()
            .all(|class| !class.starts_with("UNEXPLAINED"))
    );
}
