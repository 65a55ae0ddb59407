//! Compiles a profile for the kernel, to run a local program under it. On nodes the runtime does this.

use std::collections::BTreeMap;

use berth_api::seccomp::{Action, Operator, SeccompProfileSpec};

use super::{
    Convention, Error, Machine, checked,
    convention::{AUDIT_ARM, AUDIT_X86},
    filter::{multiplexed, width_of},
    rule::{Condition, Outcome, Profile},
    space::Width,
    ways::Multiplexer,
};
use crate::message::Warnings;

/// An instruction of classic BPF: the operation, how far to jump if true and if false, and the operand.
pub type Instruction = (u16, u8, u8, u32);

const LOAD: u16 = 0x20;
const LOAD_CONSTANT: u16 = 0x00;
const AND: u16 = 0x54;
const JUMP: u16 = 0x05;
const IF_EQUAL: u16 = 0x15;
const IF_ABOVE: u16 = 0x25;
const IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;
const KILL_PROCESS: u32 = 0x8000_0000;
const X32: u32 = 0x4000_0000;
const KILL: Instruction = (RETURN, 0, 0, KILL_PROCESS);
const LOAD_NUMBER: Instruction = (LOAD, 0, 0, 0);
const LOAD_ARCHITECTURE: Instruction = (LOAD, 0, 0, 4);
/// The numbers of a convention lie within this distance of where they start.
const NUMBERS: i64 = 1024;

/// The conditions on a call's arguments, and what happens if all of them hold.
type Case = (Vec<Condition>, Outcome);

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
fn test(condition: &Condition, width: Width, rest: u8) -> Vec<Instruction> {
    // As in libseccomp, the upper halves play no part in a 32-bit call.
    let has_upper_half = width == Width::Bits64;
    let low = (LOAD, 0, 0, 16 + 8 * condition.index);
    let high = if has_upper_half {
        (LOAD, 0, 0, 20 + 8 * condition.index)
    } else {
        (LOAD_CONSTANT, 0, 0, 0)
    };
    let halves = |value: u64| {
        let upper = if has_upper_half { value >> 32 } else { 0 };
        (upper as u32, value as u32)
    };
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
fn case((conditions, outcome): &Case, width: Width) -> Vec<Instruction> {
    let mut program = vec![verdict(*outcome)];
    for condition in conditions.iter().rev() {
        let rest = u8::try_from(program.len()).unwrap_or(u8::MAX);
        program = [test(condition, width, rest), program].concat();
    }
    program
}

/// Runs `body`, which has to end in a verdict, if the value that was loaded last passes the comparison.
fn guarded(comparison: u16, value: u32, body: Vec<Instruction>) -> Vec<Instruction> {
    // A comparison can jump only 255 instructions far.
    let mut program = match u8::try_from(body.len()) {
        Ok(length) => vec![(comparison, 0, length, value)],
        Err(_) => vec![
            (comparison, 1, 0, value),
            (JUMP, 0, 0, u32::try_from(body.len()).unwrap_or(u32::MAX)),
        ],
    };
    program.extend(body);
    program
}

/// The number of each syscall. Of the two that some have on x32, the higher is the one that works.
fn numbers(convention: Convention) -> BTreeMap<String, u32> {
    let starts: &[i64] = match convention {
        Convention::Native(_) | Convention::X86 => &[0],
        Convention::X32 => &[Convention::X32_BIT],
        Convention::Arm => &[0, Convention::ARM_PRIVATE],
    };
    let named = |number: i64| {
        let access = convention.access(number);
        let (_, name) = Convention::split(&access);
        Some((name.to_owned(), u32::try_from(number).ok()?))
    };
    let all = starts.iter().flat_map(|start| *start..start + NUMBERS);
    all.filter_map(named).collect()
}

/// The rules of each syscall. On x86, one for a socket or IPC call also holds for that call through its multiplexer.
fn cases<'a>(profile: &'a Profile, convention: Convention) -> BTreeMap<&'a str, Vec<Case>> {
    let mut by_name: BTreeMap<&str, Vec<Case>> = BTreeMap::new();
    for entry in profile.entries() {
        if entry.outcome.acts_like(profile.default) {
            continue;
        }
        let mut add = |syscall, conditions| {
            let cases = by_name.entry(syscall).or_default();
            cases.push((conditions, entry.outcome));
        };
        add(entry.syscall, entry.filter.key.clone());
        if convention == Convention::X86
            && let Some((multiplexer, number)) = Multiplexer::of(entry.syscall)
        {
            add(multiplexer.syscall, multiplexed(&entry.filter.key, number));
        }
    }
    by_name
}

/// Decides the calls of one convention, whose number has been loaded.
fn decide(profile: &Profile, convention: Convention) -> Vec<Instruction> {
    let (numbers, width) = (numbers(convention), width_of(convention.architecture()));
    let mut program = Vec::new();
    for (name, cases) in cases(profile, convention) {
        let Some(number) = numbers.get(name) else {
            continue;
        };
        let unconditional = cases.iter().find(|(conditions, _)| conditions.is_empty());
        let body = if let Some(unconditional) = unconditional {
            case(unconditional, width)
        } else {
            let filtered = cases.iter().flat_map(|one| case(one, width));
            filtered.chain([verdict(profile.default)]).collect()
        };
        program.extend(guarded(IF_EQUAL, *number, body));
    }
    program.push(verdict(profile.default));
    program
}

/// The filter for a profile with no base. It covers the machine's own calls, and those of its 32-bit conventions that
/// the profile lists. It kills a process that makes any other.
pub fn compile(spec: &SeccompProfileSpec, machine: Machine) -> Result<Vec<Instruction>, Error> {
    let profile = checked("profile", spec, &mut Warnings::default())?;
    let if_listed = |convention: Convention| {
        if spec.architectures.contains(&convention.architecture()) {
            decide(&profile, convention)
        } else {
            vec![KILL]
        }
    };
    let (with_x32_bit, audit_32_bit, of_32_bits) = match machine {
        Machine::X86_64 => (if_listed(Convention::X32), AUDIT_X86, Convention::X86),
        Machine::Aarch64 => (vec![KILL], AUDIT_ARM, Convention::Arm),
    };
    let on_64_bits = [
        vec![LOAD_NUMBER],
        guarded(IF_AT_LEAST, X32, with_x32_bit),
        decide(&profile, Convention::Native(machine)),
    ];
    let on_32_bits = [vec![LOAD_NUMBER], if_listed(of_32_bits)];
    let program = [
        vec![LOAD_ARCHITECTURE],
        guarded(IF_EQUAL, machine as u32, on_64_bits.concat()),
        guarded(IF_EQUAL, audit_32_bit, on_32_bits.concat()),
        vec![KILL],
    ];
    Ok(program.concat())
}
