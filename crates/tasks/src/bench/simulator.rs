//! The leader's own work, with no cluster: what an event costs, what it holds, and a long search for broken promises.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use berth_mutate::items;
use serde_json::Value;

use super::{judge, large_profile, median, note};

const SEEDS: u64 = 10_000;

pub fn run() -> Result<()> {
    let leader = measure(&["leader", &large_profile("any")["spec"].to_string()])?;
    judge(
        "Peak memory of a leader's index and queue: 5,000 nodes, 150,000 pods, 500 profiles",
        number(&leader["mebibytes"])?,
        200.0,
        " MiB",
    );
    for kind in ["pod", "node"] {
        let at_large = median_of(&leader[kind]["large"])?;
        let at_small = median_of(&leader[kind]["small"])?;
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
    let search = measure(&["seeds", "0", &SEEDS.to_string()])?;
    note(
        "Simulated runs that keep every promise",
        format!(
            "{SEEDS} of {SEEDS}, in {:.0} s",
            number(&search["seconds"])?
        ),
    );
    Ok(())
}

/// Runs the simulator's measuring program, optimised. It fails if a promise is broken.
fn measure(arguments: &[&str]) -> Result<Value> {
    let mut cargo = xtask::cargo();
    cargo.args([
        "run",
        "--release",
        "--locked",
        "--package=berth-simulator",
        "--example=measure",
        "--",
    ]);
    let output = cargo.args(arguments).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "the simulator ended with {}",
        output.status
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn number(figure: &Value) -> Result<f64> {
    figure.as_f64().context("the simulator left out a figure")
}

fn median_of(samples: &Value) -> Result<f64> {
    let samples: Result<Vec<f64>> = items(samples).iter().map(number).collect();
    Ok(median(samples?))
}
