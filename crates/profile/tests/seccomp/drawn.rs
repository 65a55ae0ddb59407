//! Random profiles whose rules often meet, and the calls that tell them apart.

use berth_api::seccomp::{Action, Architecture, Arg, ArgValue, Operator, Rule, SeccompProfileSpec};
use fastrand::Rng;

use crate::{
    rule, spec,
    with_libseccomp::{Attempt, on_every_abi},
};

const UPPER: u64 = 1 << 32;
const NUMBERS: [u64; 9] = [0, 1, 1, 2, 2, 3, 3, UPPER - 1, UPPER + 1];
const NAMES: [&str; 10] = [
    "ioctl",
    "ioctl",
    "ioctl",
    "ioctl",
    "socket",
    "socket",
    "bind",
    "socketcall",
    "clone3",
    "faccessat2",
];
/// The numbers on amd64, x32, x86, arm64 and arm, with 0 where there is none.
const WITH_ARGS: [(&str, [u32; 5]); 6] = [
    ("ioctl", [16, 514, 54, 29, 54]),
    ("socket", [41, 41, 359, 198, 281]),
    ("bind", [49, 49, 361, 200, 282]),
    ("socketcall", [0, 0, 102, 0, 0]),
    ("clone3", [435; 5]),
    ("faccessat2", [439; 5]),
];
const UNNAMED: [(&str, [u32; 5]); 4] = [
    ("getpid", [39, 39, 20, 172, 20]),
    ("statx", [332, 332, 383, 291, 397]),
    ("close_range", [436; 5]),
    ("mount_setattr", [442; 5]),
];

/// How many cases a test draws, unless `BERTH_TEST_CASES` asks for more.
#[expect(clippy::disallowed_methods, reason = "it is a setting of the tests")]
pub fn cases(usual: usize) -> usize {
    let asked = std::env::var("BERTH_TEST_CASES").map(|text| text.parse().unwrap());
    asked.unwrap_or(0).max(usual)
}

pub fn calls() -> Vec<Attempt> {
    let values = [0, 1, 2, 3, 4, UPPER - 1, UPPER + 1, 2 * UPPER + 2];
    let mut calls = on_every_abi(&UNNAMED, [0; 3]);
    for first in values {
        for second in values {
            calls.extend(on_every_abi(&WITH_ARGS, [first, second, 0]));
        }
    }
    calls
}

pub fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

pub fn profile(random: &mut Rng) -> SeccompProfileSpec {
    use {Action::*, Architecture::*};
    // If its only rules without conditions are for calls that an architecture lacks, libseccomp skips all rules there.
    let mut profile = spec("ERRNO", &[rule("TRAP", "reboot")]);
    profile.default_action = pick(
        random,
        &[Errno, Errno, Errno, Allow, Allow, Log, KillProcess],
    );
    profile.architectures = vec![X86_64, Aarch64];
    (profile.architectures).extend([X86, X32, Arm].into_iter().filter(|_| random.u8(..5) == 0));
    for _ in 0..random.usize(..6) {
        profile
            .syscalls
            .push(one_rule(random, profile.default_action));
    }
    profile
}

pub fn one_rule(random: &mut Rng, default: Action) -> Rule {
    use Action::*;
    let usual = if default > Errno { Errno } else { Allow };
    let action = pick(
        random,
        &[
            usual, usual, usual, usual, usual, Allow, Errno, Log, Kill, Trace,
        ],
    );
    let has_errno = matches!(action, Errno | Trace) && random.u8(..4) == 0;
    let count = pick(random, &[0, 1, 1, 1, 2, 2]);
    Rule {
        names: vec![pick(random, &NAMES).into()],
        action,
        errno_ret: has_errno.then(|| pick(random, &[1, 13, 38])),
        args: (0..count).map(|_| arg(random)).collect(),
    }
}

fn arg(random: &mut Rng) -> Arg {
    use Operator::*;
    Arg {
        index: pick(random, &[0, 0, 1]),
        value: Some(ArgValue::Number(pick(random, &NUMBERS))),
        value_two: Some(ArgValue::Number(pick(random, &NUMBERS))),
        op: pick(
            random,
            &[Eq, Eq, Eq, Eq, MaskedEq, MaskedEq, Ne, Lt, Le, Ge, Gt],
        ),
    }
}

/// A small edit, which often keeps the meaning or seems to.
pub fn edited(random: &mut Rng, profile: &SeccompProfileSpec) -> SeccompProfileSpec {
    let mut profile = profile.clone();
    let rules = &mut profile.syscalls;
    let at = random.usize(..rules.len());
    match random.u8(..8) {
        0..=2 => random.shuffle(rules),
        3 => rules.push(rules[at].clone()),
        4 => rules[at].args.reverse(),
        5 => rules
            .iter_mut()
            .flat_map(|it| &mut it.args)
            .for_each(respell),
        6 => rules.push(Rule {
            action: profile.default_action,
            errno_ret: None,
            ..one_rule(random, profile.default_action)
        }),
        _ => rules.insert(at, one_rule(random, profile.default_action)),
    }
    profile
}

/// The same condition for a 64-bit program, in other words.
fn respell(arg: &mut Arg) {
    let value = arg.value.as_ref().and_then(ArgValue::get).unwrap();
    let (op, new) = match arg.op {
        Operator::Gt => (Operator::Ge, value + 1),
        Operator::Le => (Operator::Lt, value + 1),
        Operator::Eq => (Operator::MaskedEq, u64::MAX),
        _ => return,
    };
    arg.op = op;
    arg.value = Some(ArgValue::Number(new));
    arg.value_two = Some(ArgValue::Number(value));
}
