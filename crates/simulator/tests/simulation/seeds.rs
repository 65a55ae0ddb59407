//! Runs that are picked at random.

use std::{env, ops::Range};

use berth_simulator::run_seed;

/// `BERTH_TEST_SEEDS` is a number of seeds, or a range such as `17..18`.
#[expect(
    clippy::disallowed_methods,
    reason = "it sets how much is tested, not what"
)]
fn seeds() -> Range<u64> {
    let text = env::var("BERTH_TEST_SEEDS").unwrap_or("200".into());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_promises_hold_whatever_goes_wrong() {
    let count = seeds().count();
    let (mut passed, mut released) = (0, 0);
    let mut failures = Vec::new();
    for seed in seeds() {
        match run_seed(seed, None) {
            Ok(sim) => {
                passed += sim.tally.passed;
                released += sim.tally.released;
            }
            Err(failure) if count == 1 => panic!("{failure:#}"),
            Err(failure) => failures.push(failure.to_string()),
        }
    }
    let verdicts: Vec<&str> = failures
        .iter()
        .filter_map(|failure| failure.lines().last())
        .collect();
    assert!(
        failures.is_empty(),
        "{}\n\n{}\nFor a whole trace, run one seed alone, as with BERTH_TEST_SEEDS=17..18.",
        failures[0],
        verdicts.join("\n")
    );
    assert!(
        count < 100 || (passed > count && released > count),
        "only {passed} pods passed and {released} were released, which proves little"
    );
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let writes = || run_seed(1, None).unwrap().tally.writes;
    assert_eq!(writes(), writes());
}
