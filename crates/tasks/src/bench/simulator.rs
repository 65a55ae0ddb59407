//! The leader's own work, with no cluster: what an event costs, what it holds, and a long search for broken promises.

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use berth_simulator::{
    run_seed,
    scale::{Leader, News, Size},
};

use super::{judge, large_profile, median, note};

const LARGE: Size = Size {
    nodes: 5000,
    pods: 150_000,
    profiles: 500,
};
const SMALL: Size = Size {
    nodes: LARGE.nodes / 10,
    pods: LARGE.pods / 10,
    profiles: LARGE.profiles / 10,
};
const SEEDS: u64 = 10_000;
/// The two sizes take turns this many times, so that both meet the same noise.
const ROUNDS: usize = 15;
/// How many pods or nodes come and go in a round.
const LIVES: usize = 500;

/// The events of one pod's or one node's life.
type Life = fn(&Leader, usize) -> Vec<News>;

pub fn run() -> Result<()> {
    measure_leaders()?;
    let started = Instant::now();
    for seed in 0..SEEDS {
        run_seed(seed, None)?;
    }
    let seconds = started.elapsed().as_secs_f64();
    note(
        "Simulated runs that keep every promise",
        format!("{SEEDS} of {SEEDS}, in {seconds:.0} s"),
    );
    Ok(())
}

fn measure_leaders() -> Result<()> {
    let spec = &large_profile("any")["spec"];
    let mut large = Leader::new(LARGE, spec);
    ensure!(
        large.index().pods().all().len() == LARGE.pods,
        "the leader has lost pods"
    );
    judge(
        "Memory of a leader's index and queue: 5,000 nodes, 150,000 pods, 500 profiles",
        resident_mib()?,
        200.0,
        " MiB",
    );
    let mut small = Leader::new(SMALL, spec);
    let lives: [(&str, Life); 2] = [
        ("pod", Leader::life_of_a_pod),
        ("node", Leader::life_of_a_node),
    ];
    for (kind, life) in lives {
        let (mut at_small, mut at_large) = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            at_small.push(microseconds_for_an_event(&mut small, life, round)?);
            at_large.push(microseconds_for_an_event(&mut large, life, round)?);
        }
        let (at_small, at_large) = (median(at_small), median(at_large));
        note(
            &format!("A {kind}'s event, at that size and at a tenth"),
            format!("{at_large:.1} and {at_small:.1} µs"),
        );
        judge(
            &format!("A {kind}'s event, against a tenth of the size"),
            at_large / at_small,
            1.5,
            " times",
        );
    }
    ensure!(
        large.node_writes == ROUNDS * LIVES,
        "the leader has not opened each node once"
    );
    Ok(())
}

fn microseconds_for_an_event(leader: &mut Leader, life: Life, round: usize) -> Result<f64> {
    let numbers = round * LIVES..(round + 1) * LIVES;
    let events: Vec<News> = numbers.flat_map(|n| life(leader, n)).collect();
    let started = Instant::now();
    for news in &events {
        leader.handle(news);
    }
    Ok(started.elapsed().as_secs_f64() * 1e6 / f64::from(u32::try_from(events.len())?))
}

/// Of this whole process, which holds little else.
fn resident_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kib = line
        .context("no VmRSS in /proc/self/status")?
        .trim()
        .trim_end_matches(" kB");
    Ok(kib.parse::<f64>()? / 1024.0)
}
