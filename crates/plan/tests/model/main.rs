//! The planners against a model of a cluster, under random orders of events and arbitrarily stale watches.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail their test")]

mod run;
mod store;

use std::{env, sync::LazyLock};

use berth_api::{Condition, Phase};
use berth_plan::{Lane, Memory, Write, facts::Stage};
use jiff::SignedDuration;

use crate::run::{Guards, Run};

/// `BERTH_TEST_SEEDS` asks for a longer search.
#[expect(
    clippy::disallowed_methods,
    reason = "it sets how much is tested, not what"
)]
static SEEDS: LazyLock<u64> =
    LazyLock::new(|| env::var("BERTH_TEST_SEEDS").map_or(200, |seeds| seeds.parse().unwrap()));
const STEPS: usize = 600;

fn shaken(seed: u64, guards: Guards) -> Result<Run, String> {
    let mut run = Run::new(seed, guards);
    for _ in 0..STEPS {
        run.step();
        run.check_order()
            .map_err(|fault| format!("seed {seed}: {fault}\n{}", run.log.join("\n")))?;
    }
    Ok(run)
}

#[test]
fn no_gate_lifts_early() {
    let runs =
        (0..*SEEDS).map(|seed| shaken(seed, Guards::All).unwrap_or_else(|fault| panic!("{fault}")));
    let released: usize = runs.map(|run| run.released).sum();
    assert!(
        released as u64 > *SEEDS,
        "only {released} gates were lifted, which proves little"
    );
}

#[test]
fn the_model_catches_a_missing_guard() {
    for guards in [Guards::NoFreshReads, Guards::NoVersions, Guards::NoTaint] {
        assert!(
            (0..2000).any(|seed| shaken(seed, guards).is_err()),
            "{guards:?} went unnoticed"
        );
    }
}

#[test]
fn every_run_converges_and_a_second_pass_writes_nothing() {
    for seed in *SEEDS..*SEEDS * 3 / 2 {
        let mut run = shaken(seed, Guards::All).unwrap_or_else(|fault| panic!("{fault}"));
        let world = run.settle();
        let context = format!("seed {seed}\n{}", run.log.join("\n"));
        assert!(
            world
                .nodes
                .values()
                .all(|node| node.taints.is_empty() && node.hold.is_none()),
            "{context}"
        );
        for entry in world.catalog.entries() {
            let profile = &entry.profile;
            let users = world
                .pods
                .values()
                .filter(|pod| pod.uses.contains(&entry.file));
            let users: Vec<&str> = users.map(|pod| pod.id.key.as_str()).collect();
            let is_base = world.catalog.entries().any(|other| {
                other
                    .chain
                    .iter()
                    .skip(1)
                    .any(|(name, _)| name == entry.name())
            });
            assert_eq!(profile.status.active_workloads, users, "{context}");
            assert_eq!(
                profile.is_protected(),
                !users.is_empty() || is_base,
                "{context}"
            );
            if profile.deleted.is_some() {
                assert_eq!(profile.status.status, Some(Phase::Terminating), "{context}");
            } else {
                assert_eq!(
                    profile.status.holds(Condition::READY),
                    world.catalog.version(entry).is_ok(),
                    "{context}"
                );
            }
        }
        for pod in world
            .pods
            .values()
            .filter(|pod| matches!(pod.stage, Stage::Gated(_)))
        {
            let installable = world
                .catalog
                .owner(&pod.needs[0])
                .is_some_and(|entry| world.catalog.version(entry).is_ok());
            assert!(!installable, "{} is still gated: {context}", pod.id.key);
        }
        for file in world
            .published
            .values()
            .filter_map(|published| published.file.as_ref())
        {
            let used = world.pods.values().any(|pod| pod.uses.contains(file));
            assert!(
                used || world.catalog.owner(file).is_some(),
                "{file} is left over: {context}"
            );
        }

        // A new leader, now and once every patience has run out, only tells waiting pods again.
        let mut memory = Memory::default();
        for later in [SignedDuration::ZERO, SignedDuration::from_hours(1)] {
            for lane in Lane::ALL {
                let effects = berth_plan::plan(lane, &world, &mut memory, run.now + later).effects;
                assert!(
                    effects
                        .iter()
                        .all(|effect| matches!(effect.write, Write::Tell)),
                    "{effects:?}: {context}"
                );
            }
        }
    }
}
