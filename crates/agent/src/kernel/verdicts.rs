//! The agent's side of `verdicts.c`, which counts what seccomp filters log, kill and refuse.

use anyhow::{Context, Result};
use aya::maps::{Array, HashMap, MapData};
use berth_profile::{
    audit::{Record, Verdict},
    seccomp::{Convention, Machine},
};

use super::probes::{CANNOT_LOAD, PLACE, Probe, cgroup_path, machine, names};

/// In the order of `enum verdict`.
const VERDICTS: [Verdict; 3] = [Verdict::Logged, Verdict::Killed, Verdict::Refused];
const STEP: usize = 40;
/// The sizes of a `struct call` and of a `struct tally`.
const CALL: usize = 24;
const TALLY: usize = 16 + PLACE + 8 * STEP;

const CANNOT_REPLAY: &str =
    "cannot load the BPF probe; it needs Linux 5.17 with BTF, and CAP_BPF and CAP_PERFMON";

/// What one cgroup did with one call in a round.
#[derive(Debug)]
pub(crate) struct Tally {
    /// The end of the cgroup's path.
    pub cgroup: String,
    pub verdict: Verdict,
    /// The first of these calls. `None` stands for all that were beyond the cgroup's quota of different calls.
    pub record: Option<Record>,
    pub count: u64,
}

pub(crate) struct Verdicts {
    machine: Machine,
    /// The verdicts that it counts.
    seen: Vec<Verdict>,
    tallies: HashMap<MapData, [u8; CALL], [u8; TALLY]>,
    round: Array<MapData, u32>,
    uncounted: Array<MapData, u64>,
    /// What `uncounted` held when it was last read.
    known_uncounted: [u64; 3],
    _probe: Probe,
}

/// `N` bytes of a C struct.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}

fn round_of(call: &[u8; CALL]) -> u32 {
    u32::from_ne_bytes(field(call, 8))
}

/// The program's path. It starts with dots if it has more steps than the probe notes.
fn program_path(steps: &[u8]) -> String {
    let mut steps = names(steps, STEP);
    steps.retain(|step| !step.is_empty());
    match steps.as_slice() {
        [root, below @ ..] if root == "/" => format!("/{}", below.join("/")),
        [] | [_] => steps.concat(),
        _ => format!(".../{}", steps.join("/")),
    }
}

fn decode(machine: Machine, call: &[u8; CALL], tally: &[u8; TALLY]) -> Option<Tally> {
    let number = i32::from_ne_bytes(field(call, 12)).into();
    let verdict = *VERDICTS.get(u32::from_ne_bytes(field(call, 16)) as usize)?;
    let is_32_bit = field(call, 20) != [0, 0];
    let is_surplus = field(call, 22) != [0, 0];
    let record = Record::of_call(
        u64::from_ne_bytes(field(tally, 8)).try_into().ok()?,
        program_path(&tally[16 + PLACE..]),
        Convention::of(machine, is_32_bit, number),
        number,
        verdict,
    );
    Some(Tally {
        cgroup: cgroup_path(&tally[16..]),
        verdict,
        record: (!is_surplus).then_some(record),
        count: u64::from_ne_bytes(field(tally, 0)),
    })
}

impl Verdicts {
    /// Counts the calls that are logged, which is all that an audit needs.
    pub fn attach_for_audits() -> Result<Self> {
        let start = || {
            let (mut probe, types) = Probe::load(&["tallies", "quotas"])?;
            probe.attach("on_entry", "sys_enter", &types)?;
            Self::of(probe, vec![Verdict::Logged])
        };
        start().context(CANNOT_REPLAY)
    }

    /// Counts every verdict. Before Linux 5.17 it counts only refusals.
    pub fn attach_for_denials() -> Result<Self> {
        let start = || {
            let (mut probe, types) = Probe::load(&["tallies", "quotas", "returned"])?;
            let mut seen = vec![Verdict::Refused];
            if probe.attach("on_entry", "sys_enter", &types).is_ok() {
                probe.attach("on_death", "sched_process_exit", &types)?;
                seen.extend([Verdict::Logged, Verdict::Killed]);
            } else {
                probe.attach("on_entry_basic", "sys_enter", &types)?;
            }
            probe.attach("on_thread_end", "sched_process_exit", &types)?;
            // This comes last, or every return would look as if it had no entry.
            probe.attach("on_return", "sys_exit", &types)?;
            Self::of(probe, seen)
        };
        start().context(CANNOT_LOAD)
    }

    fn of(mut probe: Probe, seen: Vec<Verdict>) -> Result<Self> {
        Ok(Self {
            machine: machine()?,
            seen,
            tallies: probe.take_map("tallies")?,
            round: probe.take_map("this_round")?,
            uncounted: probe.take_map("uncounted")?,
            known_uncounted: [0; 3],
            _probe: probe,
        })
    }

    /// Whether it counts every call that gets this verdict.
    pub fn sees(&self, verdict: Verdict) -> bool {
        self.seen.contains(&verdict)
    }

    /// Begins a new round, and gives what was counted before it.
    pub fn take(&mut self) -> Vec<Tally> {
        let round = self.round.get(&0, 0).unwrap_or_default().wrapping_add(1);
        self.round.set(0, round, 0).ok();
        let calls: Vec<[u8; CALL]> = self.tallies.keys().flatten().collect();
        let mut taken = Vec::new();
        for call in calls.iter().filter(|call| round_of(call) != round) {
            let Ok(tally) = self.tallies.get(call, 0) else {
                continue;
            };
            // The count is raised last. Without one, the entry is still being written, and is left for the next round.
            if let Some(tally) = decode(self.machine, call, &tally).filter(|one| one.count > 0) {
                self.tallies.remove(call).ok();
                taken.push(tally);
            }
        }
        taken
    }

    /// The verdicts of the calls that have found the map full since this was last asked.
    pub fn take_losses(&mut self) -> Vec<Verdict> {
        let mut lost = Vec::new();
        for ((index, verdict), known) in (0..).zip(VERDICTS).zip(&mut self.known_uncounted) {
            let uncounted = self.uncounted.get(&index, 0).unwrap_or_default();
            if uncounted > *known {
                lost.push(verdict);
            }
            *known = uncounted;
        }
        lost
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, process::Command, thread};

    use berth_profile::seccomp::compile;
    use rustix::process::{self, Pid};
    use serde_json::{Value, json};

    use super::*;

    /// Adds a filter to this thread.
    fn confine(rules: &Value) {
        let spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules});
        let program = compile(&serde_json::from_value(spec).unwrap(), machine().unwrap()).unwrap();
        let instruction = |(code, jt, jf, k)| seccompiler::sock_filter { code, jt, jf, k };
        let program: Vec<_> = program.into_iter().map(instruction).collect();
        seccompiler::apply_filter(&program).unwrap();
    }

    fn make_calls() {
        let of_nobody = json!([{"index": 0, "op": "SCMP_CMP_EQ", "value": i32::MAX}]);
        confine(&json!([
            {"action": "SCMP_ACT_ERRNO", "names": ["getsid"]},
            {"action": "SCMP_ACT_ERRNO", "errnoRet": 38, "names": ["clone3"]},
            {"action": "SCMP_ACT_LOG", "names": ["getpgid"], "args": of_nobody},
        ]));
        // A program's own filter hides nothing of the container's.
        confine(&json!([{"action": "SCMP_ACT_LOG", "names": ["getppid"]}]));
        for _ in 0..1000 {
            process::getsid(None).unwrap_err();
        }
        for _ in 0..3 {
            process::getpgid(Pid::from_raw(i32::MAX)).unwrap_err();
        }
        let _ = process::getppid();
        // Neither counts: a call with other arguments that fails by itself, and the C library's try of clone3.
        process::getpgid(Pid::from_raw(i32::MAX - 1)).unwrap_err();
        thread::spawn(|| ()).join().unwrap();
    }

    fn make_200_different_calls() {
        let instruction = |code, jf, k| seccompiler::sock_filter { code, jt: 0, jf, k };
        let refuse_from_1000 = [
            instruction(0x20, 0, 0),
            instruction(0x35, 1, 1000),
            instruction(0x06, 0, 0x5_0001),
            instruction(0x06, 0, 0x7fff_0000),
        ];
        seccompiler::apply_filter(&refuse_from_1000).unwrap();
        let script = "import ctypes\nfor n in range(1000, 1200): ctypes.CDLL(None).syscall(n)";
        let status = Command::new("python3").args(["-c", script]).status();
        assert!(status.unwrap().success());
    }

    /// What this program has done since the last round.
    fn own_calls(verdicts: &mut Verdicts) -> BTreeMap<String, (Verdict, u64)> {
        let program = std::env::current_exe().unwrap();
        let name = program.file_name().unwrap().to_str().unwrap();
        let own = |tally: Tally| {
            let record = tally.record?;
            let (_, executable) = &record.details[0];
            let found = (record.accesses.concat(), (tally.verdict, tally.count));
            executable.ends_with(name).then_some(found)
        };
        verdicts.take().into_iter().filter_map(own).collect()
    }

    #[test]
    fn each_refused_or_logged_call_is_counted_once() {
        let mut for_denials = Verdicts::attach_for_denials().unwrap();
        let mut for_audits = Verdicts::attach_for_audits().unwrap();
        thread::spawn(make_calls).join().unwrap();

        let mut expected = BTreeMap::from([
            ("getpgid".into(), (Verdict::Logged, 3)),
            ("getppid".into(), (Verdict::Logged, 1)),
        ]);
        assert_eq!(own_calls(&mut for_audits), expected);
        expected.insert("getsid".into(), (Verdict::Refused, 1000));
        assert_eq!(own_calls(&mut for_denials), expected);
        assert_eq!(own_calls(&mut for_denials), BTreeMap::new());

        // This comes last and not in a test of its own, since it uses up the quota of the tests' cgroup.
        thread::spawn(make_200_different_calls).join().unwrap();
        let tallies = for_denials.take();
        let records = tallies.iter().filter_map(|tally| tally.record.as_ref());
        let of_python = records.filter(|record| record.details[0].1.contains("python"));
        assert!((1..=128).contains(&of_python.count()));
        let is_surplus = |tally: &Tally| tally.record.is_none() && tally.count >= 200 - 128;
        assert!(tallies.iter().any(is_surplus));
    }
}
