//! Thousands of filters get an exact answer. `cargo xtask bench tools` measures the time.

use berth_profile::seccomp::diff;
use serde_json::Value;

use crate::{compared, filtered, rendered, spec};

fn content(rules: &[Value]) -> String {
    rendered(&[&spec("ERRNO", rules)]).content
}

/// F44: the diff of 2,000 filters took a hundred times as long as that of 200.
///
/// A comparison that runs out of steps reports a difference, and one that grew with the square of the rules would run out here.
#[test]
fn thousands_of_filters_are_compared_within_the_limit_on_steps() {
    let equal_to = |value| filtered("ALLOW", "prctl", &[(1, value)]);
    let values = content(&(0..2000).map(equal_to).collect::<Vec<_>>());
    let below = |bound| content(&[compared("ALLOW", "prctl", &[(1, "LT", bound)])]);

    assert!(diff(&values, &below(2000)).is_empty());
    assert!(!diff(&values, &below(2001)).is_empty());
}
