//! Runs that are picked at random.

use std::{env, ops::Range};

use berth_simulator::{Search, run_seed};

/// `BERTH_TEST_SEEDS` is a number of seeds, or a range such as `17..18`.
fn seeds() -> Range<u64> {
    let text = env::var("BERTH_TEST_SEEDS").unwrap_or("200".into());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_promises_hold_whatever_goes_wrong() {
    let search = Search::run(seeds());
    if let Some(complaint) = search.complaint() {
        panic!(
            "{complaint}\nFor a whole trace, run one seed alone, as with BERTH_TEST_SEEDS=17..18."
        );
    }
    let (count, passed, released) = (seeds().count(), search.passed, search.released);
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
