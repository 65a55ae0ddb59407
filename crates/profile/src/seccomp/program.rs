//! Compiles a profile for the kernel, to run a local program under it. On nodes the runtime does this.
//!
//! The filter decides as runc's does: libseccomp's order among rules that overlap, and runc's ENOSYS. Only where
//! libseccomp would compare the wrong argument does it compare the right one.

use std::collections::BTreeMap;

use berth_api::seccomp::{Action, SeccompProfileSpec};

use super::{
    Convention, Error, Fault, Machine, checked,
    convention::{AUDIT_ARM, AUDIT_X86},
    enosys,
    length::MAX_INSTRUCTIONS,
    libseccomp::{Comparison, Next, Steps},
    loaded::{Loaded, Table},
    rule::{ENOSYS, Outcome},
};
use crate::message::Warnings;

/// An instruction of classic BPF: the operation, how far to jump if true and if false, and the operand.
pub type Instruction = (u16, u8, u8, u32);

/// What errors call the profile.
const NAME: &str = "profile";
const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const JUMP: u16 = 0x05;
const IF_EQUAL: u16 = 0x15;
const IF_ABOVE: u16 = 0x25;
const IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;
const X32: u32 = 0x4000_0000;
/// The number that a tracer gives a call in order to skip it.
const SKIPPED: u32 = u32::MAX;
const KILL_THREAD: Instruction = (RETURN, 0, 0, 0);
const LOAD_NUMBER: Instruction = (LOAD, 0, 0, 0);
const LOAD_ARCHITECTURE: Instruction = (LOAD, 0, 0, 4);
/// A comparison can jump 255 instructions far, and one more may be put in its way.
const MAX_JUMP: usize = 254;

fn verdict(outcome: Outcome) -> Instruction {
    let data = outcome.errno.unwrap_or(1);
    let value = match outcome.action {
        Action::KillProcess => 0x8000_0000,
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

/// Writes a program from its end, so that the length of every jump is known.
#[derive(Default)]
struct Backwards {
    reversed: Vec<Instruction>,
    /// How many instructions there were once the nearest way to each target had been written.
    places: BTreeMap<Next, usize>,
}

impl Backwards {
    /// Sees to it that a comparison which is written next can get to the target.
    fn bring_near(&mut self, target: Next) {
        let distance = (self.places.get(&target)).map(|place| self.reversed.len() - place);
        let instruction = match (target, distance) {
            (_, Some(..=MAX_JUMP)) => return,
            (Next::Outcome(outcome), _) => verdict(outcome),
            (Next::Step(_), distance) => {
                let distance = distance.and_then(|it| u32::try_from(it).ok());
                (JUMP, 0, 0, distance.unwrap_or(u32::MAX))
            }
        };
        self.reversed.push(instruction);
        self.places.insert(target, self.reversed.len());
    }

    fn distance(&self, target: Next) -> u8 {
        u8::try_from(self.reversed.len() - self.places[&target]).unwrap_or(u8::MAX)
    }
}

/// Decides the calls of one syscall.
fn body(steps: &Steps) -> Vec<Instruction> {
    if let Next::Outcome(outcome) = steps.start {
        return vec![verdict(outcome)];
    }
    let mut loads: Vec<bool> = steps.list.iter().map(|step| step.loads).collect();
    for step in &steps.list {
        for next in step.next {
            if let Next::Step(next) = next {
                loads[next] |= !steps.list[next].test.can_follow(&step.test);
            }
        }
    }

    let mut program = Backwards::default();
    for (at, step) in steps.list.iter().enumerate() {
        let test = step.test;
        for next in step.next {
            program.bring_near(next);
        }
        let [fails, passes] = step.next.map(|next| program.distance(next));
        let comparison = match test.comparison {
            Comparison::Equal | Comparison::Masked => IF_EQUAL,
            Comparison::Above => IF_ABOVE,
            Comparison::AtLeast => IF_AT_LEAST,
        };
        program
            .reversed
            .push((comparison, passes, fails, test.datum));
        if test.mask != u32::MAX {
            program.reversed.push((AND, 0, 0, test.mask));
        }
        if loads[at] {
            let offset = 16 + 8 * test.word.index + 4 * u32::from(test.word.is_upper);
            program.reversed.push((LOAD, 0, 0, offset));
        }
        program
            .places
            .insert(Next::Step(at), program.reversed.len());
    }
    program.reversed.into_iter().rev().collect()
}

/// Runs `body`, which has to end in a verdict, if the value that was loaded last passes the comparison.
fn guarded(comparison: u16, value: u32, body: Vec<Instruction>) -> Vec<Instruction> {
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

/// Decides the calls of one convention, whose number has been loaded.
fn decide(file: &Loaded, convention: Convention) -> Result<Vec<Instruction>, Error> {
    if !file.covers(convention) {
        return Ok(vec![KILL_THREAD]);
    }
    let mut program = Vec::new();
    if let Some(last) = file.last_number(convention) {
        let absent = verdict(Outcome::new(Action::Errno, Some(ENOSYS)));
        program = guarded(IF_ABOVE, last, vec![absent]);
    }
    for (name, number) in enosys::numbers(convention) {
        let rules = file.rules(name, Table::of(convention.architecture()));
        if rules.cases.is_empty() && rules.otherwise == file.default {
            continue;
        }
        let too_long = || Error::invalid(NAME, "spec.syscalls", Fault::TooLong(MAX_INSTRUCTIONS));
        let steps = Steps::of(&rules.tree(), rules.otherwise).ok_or_else(too_long)?;
        program.extend(guarded(IF_EQUAL, *number, body(&steps)));
    }
    program.push(verdict(file.default));
    Ok(program)
}

/// The filter for a profile with no base. It covers the machine's own calls, and those of its 32-bit conventions that
/// the profile lists. It kills a thread that makes any other.
pub fn compile(spec: &SeccompProfileSpec, machine: Machine) -> Result<Vec<Instruction>, Error> {
    let profile = checked(NAME, spec, &mut Warnings::default())?;
    let file = Loaded::of_rules(spec.clone(), &profile.rules);
    let mut on_64_bits = vec![LOAD_NUMBER];
    let (audit_32_bit, of_32_bits) = match machine {
        Machine::X86_64 => {
            if !file.covers(Convention::X32) {
                on_64_bits.extend(guarded(IF_EQUAL, SKIPPED, vec![verdict(file.default)]));
            }
            on_64_bits.extend(guarded(IF_AT_LEAST, X32, decide(&file, Convention::X32)?));
            (AUDIT_X86, Convention::X86)
        }
        Machine::Aarch64 => (AUDIT_ARM, Convention::Arm),
    };
    on_64_bits.extend(decide(&file, Convention::Native(machine))?);
    let on_32_bits = [vec![LOAD_NUMBER], decide(&file, of_32_bits)?];
    let program = [
        vec![LOAD_ARCHITECTURE],
        guarded(IF_EQUAL, machine as u32, on_64_bits),
        guarded(IF_EQUAL, audit_32_bit, on_32_bits.concat()),
        vec![KILL_THREAD],
    ];
    Ok(program.concat())
}
