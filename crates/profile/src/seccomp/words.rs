//! Outcomes, rules and lists as the tools print them.

use berth_api::seccomp::{Action, Operator};

use super::{
    loaded::Case,
    rule::{Condition, Outcome},
};

/// The most names in a list.
const MAX_NAMES: usize = 20;

/// The outcome must be canonical.
pub(super) fn outcome(outcome: Outcome) -> String {
    match (outcome.action, outcome.errno) {
        (Action::Allow, _) => "allowed".into(),
        (Action::Log, _) => "allowed and logged".into(),
        (Action::Errno, errno) => format!("denied with error {}", errno.unwrap_or(1)),
        (Action::Kill | Action::KillThread, _) => "denied by killing the thread".into(),
        (Action::KillProcess, _) => "denied by killing the process".into(),
        (other, None | Some(1)) => format!("handed to {other}"),
        (other, Some(data)) => format!("handed to {other} with {data}"),
    }
}

pub(super) fn case(case: &Case) -> String {
    let tests: Vec<String> = case.when.iter().map(condition).collect();
    format!("{} if {}", outcome(case.outcome), tests.join(" and "))
}

fn condition(condition: &Condition) -> String {
    let operator = match condition.op {
        Operator::Ne => "ne",
        Operator::Lt => "lt",
        Operator::Le => "le",
        Operator::Eq => "eq",
        Operator::Ge => "ge",
        Operator::Gt => "gt",
        Operator::MaskedEq => "masked_eq",
    };
    let test = format!("arg{} {operator} {}", condition.index, condition.value);
    match condition.value_two {
        Some(bits @ 1..) => format!("{test} {bits}"),
        _ => test,
    }
}

/// "a, b and c", or the first names and a count of the rest.
pub(super) fn some_of(names: &[&str]) -> String {
    let text = match names {
        [] => String::new(),
        [only] => (*only).into(),
        [first @ .., last] if names.len() <= MAX_NAMES => {
            format!("{} and {last}", first.join(", "))
        }
        _ => {
            let (first, rest) = names.split_at(MAX_NAMES);
            format!("{} and {} more", first.join(", "), rest.len())
        }
    };
    name(&text)
}

/// A user's text, such that it cannot start a line of its own.
pub(super) fn name(text: &str) -> String {
    text.escape_debug().to_string()
}
