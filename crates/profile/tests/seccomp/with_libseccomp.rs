//! Blocks and the answers of `Filter`, for random profiles, against the programs that libseccomp makes of them.

use berth_api::seccomp::{Action, Architecture, Arg, ArgValue, Operator, Rule, SeccompProfileSpec};
use berth_profile::seccomp::{AllowList, Call, Filter, NAMED_RULES, runtime_default};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{select, subsequence},
    strategy::ValueTree,
    test_runner::TestRunner,
};

use crate::{
    blocking, hardened,
    oracle::{self, AMD64, ARM, ARM64, Abi, MAX_INSTRUCTIONS, Program, X32, X86},
    render_under, rendered, spec,
};

const CASES: usize = 400;
const UPPER: u64 = 1 << 32;
const NEWUSER: u64 = 0x1000_0000;
pub const BLOCKS: &[&str] = &[
    "af-alg",
    "packet-sockets",
    "netfilter-netlink",
    "user-namespaces",
    "vsock",
    "shmget",
];
const ABIS: [Abi; 5] = [AMD64, X32, X86, ARM64, ARM];
/// The numbers of each syscall on those, with 0 where there is none.
const SYSCALLS: [(&str, [u32; 5]); 9] = [
    ("socket", [41, 41, 359, 198, 281]),
    ("socketpair", [53, 53, 360, 199, 288]),
    ("socketcall", [0, 0, 102, 0, 0]),
    ("io_uring_setup", [425; 5]),
    ("clone", [56, 56, 120, 220, 120]),
    ("clone3", [435; 5]),
    ("unshare", [272, 272, 310, 97, 337]),
    ("shmget", [29, 29, 395, 194, 307]),
    ("ipc", [0, 0, 117, 0, 0]),
];

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub syscall: &'static str,
    pub abi: Abi,
    pub number: u32,
    pub args: [u64; 3],
}

impl Attempt {
    fn passes(&self, program: &Program) -> bool {
        program.allows(self.abi, self.number, self.args)
    }

    /// Whether the kernel would take it for what the block names.
    fn reaches(&self, block: &str) -> bool {
        let [first, second, third] = self.args.map(|arg| arg % UPPER);
        let is_socket = |of_the_kind: bool| match self.syscall {
            "socket" | "socketpair" => of_the_kind,
            "socketcall" => first == 1 || first == 8,
            other => other == "io_uring_setup",
        };
        match (block, self.syscall) {
            ("af-alg", _) => is_socket(first == 38),
            ("ipsec", _) => is_socket(first == 15 || (first == 16 && third == 6)),
            ("rare-sockets", _) => {
                is_socket(first < 48 && ![0, 1, 2, 10, 15, 16, 17, 38, 40].contains(&first))
            }
            ("vsock", _) => is_socket(first == 40),
            ("packet-sockets", _) => is_socket(first == 17 || (first == 2 && second % 16 == 10)),
            ("netfilter-netlink", _) => is_socket(first == 16 && third == 12),
            ("user-namespaces", "clone" | "unshare") => first & NEWUSER != 0,
            ("user-namespaces", "clone3") | ("shmget", "shmget") => true,
            ("shmget", "ipc") => first % 0x1_0000 == 23,
            _ => false,
        }
    }
}

pub fn attempts() -> Vec<Attempt> {
    let small = [0, 1, 2, 8, 16, 17, 23, 38, 39, 40, 0x1_0017, NEWUSER | 0x11];
    let firsts = small.into_iter().flat_map(|low| [low, UPPER | low]);
    let rests = [[1, 0], [10, 0], [0x8_000a, 12], [2, UPPER | 0xc], [3, 2]];
    let calls = firsts.flat_map(|first| rests.map(|[second, third]| [first, second, third]));
    calls
        .flat_map(|args| on_every_abi(&SYSCALLS, args))
        .collect()
}

pub fn on_every_abi(syscalls: &[(&'static str, [u32; 5])], args: [u64; 3]) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    for &(syscall, numbers) in syscalls {
        let existing = ABIS.into_iter().zip(numbers).filter(|(_, nr)| *nr != 0);
        attempts.extend(existing.map(|(abi, number)| Attempt {
            syscall,
            abi,
            number,
            args,
        }));
    }
    attempts
}

/// Profiles whose rules name these syscalls.
pub fn profiles(syscalls: &'static [&'static str]) -> impl Strategy<Value = SeccompProfileSpec> {
    use {Action::*, Architecture::*, Operator::*};
    const NUMBERS: &[u64] = &[0, 1, 2, 12, 16, 38, 40, NEWUSER, UPPER - 1, UPPER | 0x26];
    let number = || select(NUMBERS).prop_map(|number| Some(ArgValue::Number(number)));
    let operator = select(&[Ne, Lt, Le, Eq, Ge, Gt, MaskedEq][..]);
    let arg = (select(&[0, 0, 1, 2][..]), number(), number(), operator).prop_map(
        |(index, value, value_two, op)| Arg {
            index,
            value,
            value_two,
            op,
        },
    );
    let action = select(&[Allow, Allow, Allow, Log, Errno, Errno, KillProcess][..]);
    let rule = (select(syscalls), action, vec(arg, 0..=2)).prop_map(|(name, action, args)| Rule {
        names: vec![name.into()],
        action,
        errno_ret: None,
        args,
    });
    // If its only rules without conditions are for calls that an architecture lacks, libseccomp skips all rules there.
    let usual = spec("ERRNO", &[crate::rule("TRAP", "reboot")]);
    let default = select(&[Errno, Errno, Allow, Log, KillProcess][..]);
    let others = subsequence(vec![X86, X32, Arm], 0..=3);
    (default, others, vec(rule, 0..5)).prop_map(move |(default_action, others, syscalls)| {
        SeccompProfileSpec {
            default_action,
            architectures: [vec![X86_64, Aarch64], others].concat(),
            syscalls: [&usual.syscalls[..], &syscalls].concat(),
            ..spec("ERRNO", &[])
        }
    })
}

/// The same values in every run.
pub fn sample<T>(strategy: impl Strategy<Value = T>) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    let next = |_| strategy.new_tree(&mut runner).unwrap().current();
    (0..CASES).map(next).collect()
}

/// A file that both Berth and libseccomp accept.
struct Loaded {
    file: String,
    filter: Filter,
    program: Program,
}

fn load<'a>(specs: impl Iterator<Item = &'a SeccompProfileSpec>) -> Vec<Option<Loaded>> {
    let render = |spec| render_under(&[spec], &AllowList::default()).ok();
    let files: Vec<Option<String>> = specs.map(|spec| Some(render(spec)?.content)).collect();
    let mut programs = oracle::compile(files.iter().flatten().map(String::as_str)).into_iter();
    let load = |file: Option<String>| {
        let file = file?;
        Some(Loaded {
            filter: Filter::read(&file).unwrap(),
            program: programs.next().unwrap()?,
            file,
        })
    };
    files.into_iter().map(load).collect()
}

/// Whether some rules allow and others deny. Where they overlap, their form decides which wins.
pub fn has_opposed_rules(spec: &SeccompProfileSpec) -> bool {
    let is_opposed = |one: &Rule, other: &Rule| {
        one.names == other.names && one.action <= Action::Errno && other.action > Action::Errno
    };
    let rules = || spec.syscalls.iter();
    rules().any(|one| rules().any(|other| is_opposed(one, other)))
}

pub const ANY: &[&str] = &[
    "socket",
    "socket",
    "socket",
    "socketpair",
    "socketcall",
    "clone",
    "unshare",
    "shmget",
    "ipc",
];

#[test]
fn a_block_closes_every_way_and_opens_none() {
    let cases = sample((profiles(ANY), subsequence(BLOCKS, 1..=3)));
    let blocked: Vec<SeccompProfileSpec> = cases
        .iter()
        .map(|(spec, blocks)| blocking(spec, blocks))
        .collect();
    let (before, after) = (load(cases.iter().map(|case| &case.0)), load(blocked.iter()));
    let (attempts, mut compared) = (attempts(), 0);
    for ((spec, before), after) in blocked.iter().zip(before).zip(after) {
        let blocks = &spec.block;
        let Some(before) = before else { continue };
        let context = format!("{blocks:?} of {}", before.file);
        let Some(after) = after else {
            let refusal = render_under(&[spec], &AllowList::default()).err();
            let refusal = refusal.map(|error| error.to_string()).unwrap_or_default();
            assert!(refusal.contains("spec.block cannot"), "refused: {context}");
            continue;
        };
        let context = format!("{context} gives {}", after.file);
        for block in blocks {
            let call = Call::parse(block).unwrap();
            assert!(!after.filter.allows(&call), "{context}");
        }
        for attempt in attempts.iter().filter(|one| one.passes(&after.program)) {
            let is_blocked = blocks.iter().any(|block| attempt.reaches(block));
            assert!(!is_blocked, "{attempt:?} passes: {context}");
            assert!(
                attempt.passes(&before.program) || has_opposed_rules(spec),
                "{attempt:?} is new: {context}"
            );
        }
        compared += 1;
    }
    assert!(compared > CASES / 2, "{compared}");
}

#[test]
fn a_call_that_passes_is_said_to_be_allowed() {
    let (attempts, mut closed) = (attempts(), 0);
    for loaded in load(sample(profiles(ANY)).iter()).into_iter().flatten() {
        for block in BLOCKS {
            if loaded.filter.allows(&Call::parse(block).unwrap()) {
                continue;
            }
            let mut ways = attempts.iter().filter(|attempt| attempt.reaches(block));
            let open = ways.find(|attempt| attempt.passes(&loaded.program));
            assert!(open.is_none(), "{open:?} passes {}", loaded.file);
            closed += 1;
        }
    }
    assert!(closed > CASES, "{closed}");
}

#[test]
fn a_filter_within_a_ceiling_passes_no_call_that_the_ceiling_stops() {
    let loaded = load(sample(profiles(&["socket", "socket", "socketpair"])).iter());
    let attempts = attempts();
    let verdicts = |one: Loaded| {
        let passes = attempts.iter().map(|attempt| attempt.passes(&one.program));
        (passes.collect::<Vec<bool>>(), one)
    };
    let all: Vec<_> = loaded.into_iter().flatten().map(verdicts).collect();
    let mut within = 0;
    for (limits, ceiling) in all.iter().take(40) {
        for (passes, own) in &all {
            if own.filter.exceeds(&ceiling.filter).is_some() {
                continue;
            }
            let more = (0..attempts.len()).find(|at| passes[*at] && !limits[*at]);
            let more = more.map(|at| attempts[at]);
            assert!(
                more.is_none(),
                "{more:?}: {} over {}",
                own.file,
                ceiling.file
            );
            within += 1;
        }
    }
    assert!(within > CASES, "{within}");
}

#[test]
fn blocks_on_sockets_in_any_combination_take_nothing_else_away() {
    let mut open = spec("ALLOW", &[]);
    open.architectures
        .clone_from(&runtime_default().architectures);
    let kinds = [
        "af-alg",
        "packet-sockets",
        "netfilter-netlink",
        "ipsec",
        "rare-sockets",
    ];
    let chosen = |set: usize| (0..kinds.len()).filter(move |at| set >> at & 1 == 1);
    let sets = (1..1 << kinds.len()).map(|set| chosen(set).map(|at| kinds[at]).collect());
    let specs: Vec<SeccompProfileSpec> = sets
        .flat_map(|names: Vec<&str>| [blocking(&open, &names), hardened(&names)])
        .collect();
    for (spec, loaded) in specs.iter().zip(load(specs.iter())) {
        let loaded = loaded.unwrap();
        for attempt in socket_attempts() {
            let is_blocked = spec.block.iter().any(|block| attempt.reaches(block));
            let is_vsock = attempt.syscall == "socket" && attempt.args[0] == 40;
            let was_denied = is_vsock && spec.default_action == Action::Errno;
            let is_right = attempt.passes(&loaded.program) != (is_blocked || was_denied);
            assert!(is_right, "{attempt:?}: {}", loaded.file);
        }
    }
}

/// Every family, and every protocol of netlink.
fn socket_attempts() -> Vec<Attempt> {
    let families = (0..48).flat_map(|family| [[family, 1, 0], [family, 10, 12]]);
    let protocols = (0..32).map(|protocol| [16, 3, protocol]);
    let calls = families.chain(protocols);
    calls
        .flat_map(|args| on_every_abi(&SYSCALLS[..2], args))
        .collect()
}

#[test]
fn the_builtin_with_every_named_rule_fits_in_a_filter_and_keeps_the_usual_sockets() {
    let names: Vec<&str> = NAMED_RULES.iter().map(|rule| rule.name).collect();
    let but_rare: Vec<&str> = (names.iter().copied())
        .filter(|name| *name != "rare-sockets")
        .collect();
    let files = [&names, &but_rare].map(|names| rendered(&[&hardened(names)]).content);
    for program in oracle::compile(files.iter().map(String::as_str)) {
        let program = program.unwrap();
        // runc adds a few dozen of its own.
        let size = program.instructions();
        assert!(size < MAX_INSTRUCTIONS - 256, "{size}");
        for attempt in attempts() {
            let is_usual = matches!(attempt.args, [1 | 2 | 16, 1 | 3, _]);
            if BLOCKS[..5].iter().any(|block| attempt.reaches(block)) {
                assert!(!attempt.passes(&program), "{attempt:?}");
            } else if attempt.syscall == "socket" && is_usual {
                assert!(attempt.passes(&program), "{attempt:?}");
            }
        }
    }
}
