//! The result of a merge as a spec.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Arg, ArgValue, MAX_NAMES, Operator, Rule, SeccompProfileSpec};
use serde_json::Value;

use crate::seccomp::{
    enosys,
    loaded::{Case, Loaded},
    rule::{Condition, Outcome},
};

pub(super) struct Draft {
    /// A spec without rules.
    pub settings: SeccompProfileSpec,
    pub default: Outcome,
    /// Those of each syscall, in the order that they must keep.
    pub cases: BTreeMap<String, Vec<Case>>,
    /// The syscalls that get a rule which only repeats the default.
    pub named_for_enosys: BTreeSet<String>,
}

impl Draft {
    pub fn spec(&self) -> SeccompProfileSpec {
        let as_default = [Case {
            when: Vec::new(),
            outcome: self.default,
        }];
        let only_named = (self.named_for_enosys.iter()).map(|name| (name, &as_default[..]));
        let ruled = self.cases.iter().map(|(name, cases)| (name, &cases[..]));
        let mut groups = BTreeMap::<&[Case], Vec<String>>::new();
        for (name, cases) in ruled.chain(only_named) {
            groups.entry(cases).or_default().push(name.clone());
        }

        // This order has the rules without conditions first. Those of the multiplexers then take effect at once.
        let mut spec = self.settings.clone();
        for (cases, names) in groups {
            for names in names.chunks(MAX_NAMES) {
                spec.syscalls
                    .extend(cases.iter().map(|case| rule(names, case)));
            }
        }
        spec
    }

    /// Names the highest syscall of the inputs, so that runc answers ENOSYS to no call that they all give another error.
    pub fn keep_highest(&mut self, names: &BTreeSet<&str>) -> Result<(), String> {
        if !enosys::matters_under(self.default) {
            return Ok(());
        }
        for (convention, _) in Loaded::of(&self.settings)?.conventions() {
            if let Some((_, name)) = enosys::highest(names.iter().copied(), convention)
                && self.cases.get(name).is_none_or(Vec::is_empty)
            {
                self.named_for_enosys.insert(name.into());
            }
        }
        Ok(())
    }
}

fn rule(names: &[String], case: &Case) -> Rule {
    Rule {
        names: names.to_vec(),
        action: case.outcome.action,
        errno_ret: errno(case.outcome),
        args: case.when.iter().map(arg).collect(),
    }
}

/// The error number, unless it is the one that runtimes assume.
pub(super) fn errno(outcome: Outcome) -> Option<u32> {
    outcome.errno.filter(|errno| *errno != 1)
}

fn arg(condition: &Condition) -> Arg {
    let bits = (condition.value_two).filter(|_| condition.op == Operator::MaskedEq);
    Arg {
        index: condition.index,
        value: Some(exact(condition.value)),
        value_two: bits.map(exact),
        op: condition.op,
    }
}

/// The API server would round a number from 2^63 up.
fn exact(number: u64) -> ArgValue {
    if i64::try_from(number).is_ok() {
        ArgValue::Number(number)
    } else {
        ArgValue::Text(number.to_string())
    }
}

/// The spec as it goes into a manifest, without the state that every profile has unless it says otherwise.
pub(super) fn manifest(spec: &SeccompProfileSpec) -> Result<Value, String> {
    let mut value = serde_json::to_value(spec).map_err(|error| error.to_string())?;
    if let Some(fields) = value.as_object_mut() {
        fields.remove("state");
    }
    value.sort_all_objects();
    Ok(value)
}
