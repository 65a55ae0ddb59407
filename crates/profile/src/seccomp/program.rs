//! Compiles a profile for the kernel, to run a local program under it. On nodes the runtime does this.

use std::collections::BTreeMap;

use berth_api::seccomp::{Action, Operator, SeccompProfileSpec};

use super::{
    Error, Machine, checked,
    rule::{Condition, Entry, Outcome},
};
use crate::message::Warnings;

/// An instruction of classic BPF: the operation, how far to jump if true and if false, and the operand.
pub type Instruction = (u16, u8, u8, u32);

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const JUMP: u16 = 0x05;
const IF_EQUAL: u16 = 0x15;
const IF_ABOVE: u16 = 0x25;
const IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;
const KILL_PROCESS: u32 = 0x8000_0000;
const X32: u32 = 0x4000_0000;

fn verdict(outcome: Outcome) -> Instruction {
    let data = outcome.errno.unwrap_or(1);
    let value = match outcome.action {
        Action::KillProcess => KILL_PROCESS,
        Action::Kill | Action::KillThread => 0,
        Action::Trap => 0x0003_0000,
        Action::Errno => 0x0005_0000 | data,
        Action::Notify => 0x7fc0_0000,
        Action::Trace => 0x7ff0_0000 | data,
        Action::Log => 0x7ffc_0000,
        Action::Allow => 0x7fff_0000,
    };
    (RETURN, 0, 0, value)
}

/// Goes on if the condition holds, and otherwise skips the `rest` instructions that follow.
#[expect(
    clippy::cast_possible_truncation,
    reason = "it splits numbers in halves"
)]
fn test(condition: &Condition, rest: u8) -> Vec<Instruction> {
    let (low, high) = (
        (LOAD, 0, 0, 16 + 8 * condition.index),
        (LOAD, 0, 0, 20 + 8 * condition.index),
    );
    let halves = |value: u64| ((value >> 32) as u32, value as u32);
    let (masked, value) = (condition.op == Operator::MaskedEq, condition.value);
    let mask = halves(if masked { value } else { u64::MAX });
    let value = halves(if masked {
        condition.value_two.unwrap_or(0) & value
    } else {
        value
    });
    let negated = matches!(condition.op, Operator::Ne | Operator::Lt | Operator::Le);
    let (yes, no) = if negated { (rest, 0) } else { (0, rest) };
    let order = |last| {
        vec![
            high,
            (IF_ABOVE, yes + 3, 0, value.0),
            (IF_EQUAL, 0, no + 2, value.0),
            low,
            (last, yes, no, value.1),
        ]
    };
    match condition.op {
        Operator::Gt | Operator::Le => order(IF_ABOVE),
        Operator::Ge | Operator::Lt => order(IF_AT_LEAST),
        Operator::Eq | Operator::Ne | Operator::MaskedEq => {
            let upper = [high, (AND, 0, 0, mask.0), (IF_EQUAL, 0, no + 3, value.0)];
            [
                upper,
                [low, (AND, 0, 0, mask.1), (IF_EQUAL, yes, no, value.1)],
            ]
            .concat()
        }
    }
}

/// A filter has at most six conditions, of six instructions each.
fn case(entry: &Entry) -> Vec<Instruction> {
    entry
        .filter
        .key
        .iter()
        .rev()
        .fold(vec![verdict(entry.outcome)], |rest, condition| {
            [
                test(condition, u8::try_from(rest.len()).unwrap_or(u8::MAX)),
                rest,
            ]
            .concat()
        })
}

/// The filter for a profile with no base. It kills a process that makes calls of another architecture.
pub fn compile(spec: &SeccompProfileSpec, machine: Machine) -> Result<Vec<Instruction>, Error> {
    let profile = checked("profile", spec, &mut Warnings::default())?;
    let mut by_name: BTreeMap<&str, Vec<Entry>> = BTreeMap::new();
    for entry in profile
        .entries()
        .filter(|entry| !entry.outcome.acts_like(profile.default))
    {
        by_name.entry(entry.syscall).or_default().push(entry);
    }
    let kill = (RETURN, 0, 0, KILL_PROCESS);
    let mut program = vec![(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, machine as u32), kill];
    program.extend([(LOAD, 0, 0, 0), (IF_AT_LEAST, 0, 1, X32), kill]);
    for (name, entries) in by_name {
        let Some(number) = machine.number(name) else {
            continue;
        };
        let body = match entries.iter().find(|entry| entry.is_unconditional()) {
            Some(entry) => case(entry),
            None => entries
                .iter()
                .flat_map(case)
                .chain([verdict(profile.default)])
                .collect(),
        };
        program.extend([
            (IF_EQUAL, 1, 0, number),
            (JUMP, 0, 0, u32::try_from(body.len()).unwrap_or(u32::MAX)),
        ]);
        program.extend(body);
    }
    program.push(verdict(profile.default));
    Ok(program)
}
