//! The measurements of `cargo xtask bench simulator`, as JSON. In a program of their own they need little to be
//! compiled, and the memory is the leader's alone.
//!
//! ```text
//! measure leader PROFILE_SPEC
//! measure seeds FIRST END
//! ```

use std::{env, error::Error, fs, ops::Range, process::ExitCode, time::Instant};

use berth_simulator::{
    Search,
    scale::{Leader, News, Size},
};
use serde_json::{Value, json};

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
/// The two sizes take turns this many times, so that both meet the same noise.
const ROUNDS: usize = 31;
/// How many pods or nodes come and go in a round.
const LIVES: usize = 500;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// The events of one pod's or one node's life.
type Life = fn(&Leader, usize) -> Vec<News>;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match measure(&arguments) {
        Ok(figures) => {
            println!("{figures}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn measure(arguments: &[String]) -> Result<Value> {
    match arguments {
        [what, spec] if what == "leader" => leader(&serde_json::from_str(spec)?),
        [what, first, end] if what == "seeds" => seeds(first.parse()?..end.parse()?),
        _ => Err("usage: measure leader PROFILE_SPEC | measure seeds FIRST END".into()),
    }
}

fn seeds(seeds: Range<u64>) -> Result<Value> {
    let started = Instant::now();
    let search = Search::run(seeds);
    if let Some(complaint) = search.complaint() {
        return Err(complaint.into());
    }
    let seconds = started.elapsed().as_secs_f64();
    Ok(json!({"seconds": seconds, "passed": search.passed, "released": search.released}))
}

fn leader(spec: &Value) -> Result<Value> {
    let mut large = Leader::new(LARGE, spec);
    if large.index().pods().all().len() != LARGE.pods {
        return Err("the leader has lost pods".into());
    }
    let mebibytes = peak_mebibytes()?;
    let mut small = Leader::new(SMALL, spec);
    let pod = compare(&mut small, &mut large, Leader::life_of_a_pod)?;
    let node = compare(&mut small, &mut large, Leader::life_of_a_node)?;
    if large.node_writes != ROUNDS * LIVES {
        return Err("the leader has not opened each node once".into());
    }
    Ok(json!({"mebibytes": mebibytes, "pod": pod, "node": node}))
}

/// The microseconds that an event takes, in each round and at each size.
fn compare(small: &mut Leader, large: &mut Leader, life: Life) -> Result<Value> {
    let (mut at_small, mut at_large) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        at_small.push(microseconds_for_an_event(small, life, round)?);
        at_large.push(microseconds_for_an_event(large, life, round)?);
    }
    Ok(json!({"small": at_small, "large": at_large}))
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

/// The most that has been resident in this process.
fn peak_mebibytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let line = line.ok_or("no VmHWM in /proc/self/status")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}
