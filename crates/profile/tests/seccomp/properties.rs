//! Random chains, judged by a model of what a runtime and libseccomp make of a file.

use berth_api::seccomp::{Action, Arg, ArgValue, Operator, Rule, SeccompProfileSpec};
use berth_profile::seccomp::AllowList;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use crate::{render_under, rendered, spec};

const SYSCALLS: &[&str] = &["ioctl", "socket"];
const BLOCKING: &[Action] = &[Action::Kill, Action::Errno];
const ACTIONS: &[Action] = &[Action::Kill, Action::Errno, Action::Log, Action::Allow];
const OPERATORS: &[Operator] = &[
    Operator::Eq,
    Operator::Ne,
    Operator::Lt,
    Operator::Ge,
    Operator::MaskedEq,
];
/// Few, so that filters often meet.
const VALUES: u64 = 3;

#[derive(Clone, Copy, Debug)]
struct Call {
    syscall: &'static str,
    args: [u64; 2],
}

fn calls() -> impl Iterator<Item = Call> {
    SYSCALLS.iter().flat_map(|syscall| {
        (0..VALUES * VALUES).map(|n| Call {
            syscall,
            args: [n / VALUES, n % VALUES],
        })
    })
}

fn permits(action: Action) -> bool {
    !BLOCKING.contains(&action)
}

fn holds(arg: &Arg, call: Call) -> bool {
    let number = |value: &Option<ArgValue>| value.as_ref().map_or(0, |value| value.get().unwrap());
    let (actual, value) = (call.args[arg.index as usize], number(&arg.value));
    match arg.op {
        Operator::Ne => actual != value,
        Operator::Lt => actual < value,
        Operator::Le => actual <= value,
        Operator::Eq => actual == value,
        Operator::Ge => actual >= value,
        Operator::Gt => actual > value,
        Operator::MaskedEq => actual & value == number(&arg.value_two) & value,
    }
}

fn matches(rule: &Rule, call: Call) -> bool {
    match rule.args.as_slice() {
        [first, second] if first.index == second.index => holds(first, call) || holds(second, call),
        args => args.iter().all(|arg| holds(arg, call)),
    }
}

fn rules_for(profile: &SeccompProfileSpec, call: Call) -> impl Iterator<Item = &Rule> {
    profile
        .syscalls
        .iter()
        .filter(move |rule| rule.names.iter().any(|name| name == call.syscall))
}

/// The rules that end up in the kernel's filter.
fn loaded(profile: &SeccompProfileSpec, call: Call) -> Vec<&Rule> {
    let rules: Vec<_> = rules_for(profile, call)
        .filter(|rule| rule.action != profile.default_action)
        .collect();
    rules
        .iter()
        .find(|rule| rule.args.is_empty())
        .map_or_else(|| rules.clone(), |rule| vec![rule])
}

/// Every action that the call might get: libseccomp promises no order among filters that overlap.
fn verdicts(profile: &SeccompProfileSpec, call: Call) -> Vec<Action> {
    let actions: Vec<_> = loaded(profile, call)
        .iter()
        .filter(|it| matches(it, call))
        .map(|it| it.action)
        .collect();
    if actions.is_empty() {
        vec![profile.default_action]
    } else {
        actions
    }
}

fn may_run(profile: &SeccompProfileSpec, call: Call) -> bool {
    verdicts(profile, call).into_iter().any(permits)
}

fn filters(profile: &SeccompProfileSpec, call: Call) -> impl Iterator<Item = &Rule> {
    loaded(profile, call)
        .into_iter()
        .filter(|rule| !rule.args.is_empty())
}

fn a_filter_permits(chain: &[SeccompProfileSpec], call: Call) -> bool {
    let mut rules = chain.iter().flat_map(|profile| rules_for(profile, call));
    rules.any(|rule| !rule.args.is_empty() && permits(rule.action) && matches(rule, call))
}

/// The case is rejected if libseccomp would refuse the merged rules.
fn merged(chain: &[SeccompProfileSpec]) -> Result<SeccompProfileSpec, TestCaseError> {
    match render_under(&chain.iter().collect::<Vec<_>>(), &AllowList::default()) {
        Ok(file) => Ok(serde_json::from_str(&file.content).unwrap()),
        Err(error) if error.to_string().contains("libseccomp") => {
            Err(TestCaseError::reject("it does not load"))
        }
        Err(error) => panic!("{error}"),
    }
}

fn profile(defaults: &'static [Action]) -> impl Strategy<Value = SeccompProfileSpec> {
    let number = || (0..VALUES).prop_map(|number| Some(ArgValue::Number(number)));
    let arg = (0..2_u32, number(), number(), select(OPERATORS)).prop_map(
        |(index, value, value_two, op)| Arg {
            index,
            value,
            value_two,
            op,
        },
    );
    let rule =
        (select(SYSCALLS), select(ACTIONS), vec(arg, 0..=2)).prop_map(|(name, action, args)| {
            Rule {
                names: vec![name.into()],
                action,
                errno_ret: None,
                args,
            }
        });
    (select(defaults), vec(rule, 0..5))
        .prop_map(|(default_action, syscalls)| SeccompProfileSpec {
            default_action,
            syscalls,
            ..spec("ERRNO", &[])
        })
        .prop_filter("runtimes refuse it", |spec| {
            render_under(&[spec], &AllowList::default()).is_ok()
        })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn arguments_outside_a_filter_stay_blocked_unless_another_filter_names_them(chain in vec(profile(BLOCKING), 2..=3)) {
        let merged = merged(&chain)?;
        for call in calls() {
            let excluded = chain.iter().any(|side| filters(side, call).next().is_some() && !may_run(side, call));
            prop_assert!(!excluded || !may_run(&merged, call) || a_filter_permits(&chain, call), "{call:?}");
        }
    }

    #[test]
    fn arguments_that_a_filter_blocks_stay_blocked_under_any_default(chain in vec(profile(ACTIONS), 2..=3)) {
        let merged = merged(&chain)?;
        for call in calls() {
            let mut filters = chain.iter().flat_map(|side| filters(side, call));
            let blocked = filters.any(|rule| !permits(rule.action) && matches(rule, call));
            prop_assert!(!blocked || !may_run(&merged, call) || a_filter_permits(&chain, call), "{call:?}");
        }
    }

    #[test]
    fn a_merge_permits_nothing_that_no_side_does(chain in vec(profile(BLOCKING), 2..=3)) {
        let merged = merged(&chain)?;
        for call in calls() {
            prop_assert!(!may_run(&merged, call) || chain.iter().any(|side| may_run(side, call)), "{call:?}");
        }
    }

    #[test]
    fn an_empty_base_changes_no_verdict_on_whether_a_call_runs(child in profile(ACTIONS)) {
        let merged = merged(&[child.clone(), spec("ERRNO", &[])])?;
        for call in calls() {
            prop_assert_eq!(may_run(&merged, call), may_run(&child, call), "{:?}", call);
        }
    }

    #[test]
    fn a_merged_file_has_no_rules_that_conflict_or_shadow(chain in vec(profile(ACTIONS), 2..=3)) {
        prop_assert_eq!(rendered(&[&merged(&chain)?]).warnings, [""; 0]);
    }
}
