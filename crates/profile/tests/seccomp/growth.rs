//! Ten times the rules must not take a hundred times as long.

use std::time::{Duration, Instant};

use berth_api::seccomp::SeccompProfileSpec;
use berth_profile::seccomp::{advice, diff};
use serde_json::{Value, json};

use crate::{compared, filtered, rendered, rule, spec, suggested, united};

/// The rule for a number.
type Shape = fn(u64) -> Value;

const SHAPES: [(&str, Shape); 5] = [
    ("values", |number| {
        filtered("ALLOW", "prctl", &[(1, 3 * number)])
    }),
    ("bounds", |number| {
        compared("ALLOW", "prctl", &[(1, "GT", 9000 - 3 * number)])
    }),
    ("masks", |number| {
        compared("ALLOW", "prctl", &[(1, "MASKED_EQ", 3 * number + 1)])
    }),
    ("arguments", |number| {
        filtered("ALLOW", "prctl", &[(u32::from(number % 2 == 0), number)])
    }),
    ("names", |number| rule("ALLOW", &format!("call_{number}"))),
];

/// The time of one run. A short one is repeated, so that a busy machine interrupts both sizes alike.
#[expect(clippy::disallowed_methods, reason = "this test is about time")]
fn timed(count: u64, work: &dyn Fn()) -> Duration {
    let runs = u32::try_from(2000 / count).unwrap();
    let once = |_| {
        let start = Instant::now();
        (0..runs).for_each(|_| work());
        start.elapsed() / runs
    };
    (0..3).map(once).min().unwrap()
}

fn times(shape: Shape, count: u64) -> [(&'static str, Duration); 5] {
    let from = |first: u64| -> SeccompProfileSpec {
        spec(
            "ERRNO",
            &(first..first + count).map(shape).collect::<Vec<_>>(),
        )
    };
    let (old, new) = (from(0), from(5));
    let [was, is] = [&old, &new].map(|spec| rendered(&[spec]).content);
    let written = json!(old);
    let quickest = |work: &dyn Fn()| timed(count, work);
    [
        ("render", quickest(&|| drop(rendered(&[&old])))),
        ("advice", quickest(&|| drop(advice(&was, &old)))),
        ("diff", quickest(&|| assert!(!diff(&was, &is).is_empty()))),
        ("merge", quickest(&|| drop(united(&[&old, &new])))),
        (
            "suggest",
            quickest(&|| drop(suggested(&written, None, &["mkdir", "prctl"]))),
        ),
    ]
}

/// F44: the diff of 2,000 filters took a hundred times as long as that of 200.
///
/// The limit leaves room for a busy machine. The benchmark has the figures.
#[test]
#[ignore = "it measures time"]
fn the_time_of_each_tool_grows_with_the_rules_and_no_faster() {
    let mut slow = Vec::new();
    for (name, shape) in SHAPES {
        for ((tool, few), (_, many)) in times(shape, 200).into_iter().zip(times(shape, 2000)) {
            println!(
                "{tool} of {name}: {few:?}, {many:?}, {:.1}",
                many.div_duration_f64(few)
            );
            if many > 30 * few {
                slow.push((tool, name));
            }
        }
    }
    assert_eq!(slow, []);
}
