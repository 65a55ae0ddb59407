//! Runs that are picked at random.

use berth_simulator::{Search, run_seed};

use crate::support::seeds;

#[test]
fn the_promises_hold_whatever_goes_wrong() {
    let search = Search::run(seeds(200));
    if let Some(complaint) = search.complaint() {
        panic!(
            "{complaint}\nFor a whole trace, run one seed alone, as with BERTH_TEST_SEEDS=17..18."
        );
    }
    let (count, passed, released) = (seeds(200).count(), search.passed, search.released);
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
