//! `berth record` and `berth run`, with this machine's kernel as the judge.

use std::fs;

use serde_json::{Value, json};

use crate::berth;

#[test]
fn a_recorded_program_runs_under_its_profile_and_can_do_no_more() {
    let script =
        "echo; /bin/busybox usleep 10000; [ -z \"$0\" ] || /bin/busybox mkdir \"$0\"; exit 2";
    let seen =
        berth_testbed::host_calls(&["sh", "-c", script.trim_end_matches("; exit 2"), ""]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [file, new] =
        ["profile.json", "new"].map(|name| folder.path().join(name).display().to_string());
    let shell = ["--", "/bin/busybox", "sh", "-c", script];
    let recorded = berth(
        &[
            &[
                "record",
                "-t",
                "raw-seccomp",
                "--no-base-syscalls",
                "-o",
                &file,
            ],
            &shell[..],
            &[""],
        ]
        .concat(),
        "",
    );
    assert_eq!(recorded.code, 2, "{}", recorded.err);
    let profile: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let allowed = profile["syscalls"][0]["names"].as_array().unwrap();
    assert_eq!(
        seen.iter().find(|call| !allowed.contains(&json!(call))),
        None
    );

    let replay = berth(&[&["run", "-p", &file], &shell[..], &[&new]].concat(), "");
    assert!(
        replay.code == 2 && replay.err.contains("Operation not permitted"),
        "{}",
        replay.err
    );
    assert!(!fs::exists(new).unwrap());
}

#[test]
fn every_comparison_sees_all_64_bits() {
    type Test = fn(u64) -> bool;
    const PIVOT: u64 = 0x5_0000_0005;
    let values = [
        0,
        5,
        6,
        0x4_ffff_ffff,
        PIVOT - 1,
        PIVOT,
        PIVOT + 1,
        0x6_0000_0000,
        0x7_0000_0004,
        u64::MAX,
    ];
    let tests: [(&str, Test); 7] = [
        ("EQ", |value| value == PIVOT),
        ("NE", |value| value != PIVOT),
        ("LT", |value| value < PIVOT),
        ("LE", |value| value <= PIVOT),
        ("GT", |value| value > PIVOT),
        ("GE", |value| value >= PIVOT),
        ("MASKED_EQ", |value| value & PIVOT == PIVOT - 1),
    ];
    let machine = berth_profile::seccomp::Machine::own().unwrap();
    let script = format!(
        "import ctypes as c; call = c.CDLL(None).syscall\n\
         print([call({}, c.c_uint64(gate), 0, c.c_uint64(value)) < 0 for gate in (1, 2) for value in {values:?}])",
        machine.number("getppid").unwrap()
    );
    for (operator, holds) in tests {
        let args = json!([
            {"index": 0, "op": "SCMP_CMP_EQ", "value": 1},
            {"index": 2, "op": format!("SCMP_CMP_{operator}"), "value": PIVOT, "valueTwo": PIVOT - 1},
        ]);
        let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["getppid"], "action": "SCMP_ACT_ERRNO", "args": args}]});
        let run = berth(
            &["run", "-p", "-", "--", "python3", "-c", &script],
            &profile.to_string(),
        );
        assert_eq!(
            run.out.trim().to_lowercase(),
            format!("{:?}", [values.map(holds), [false; 10]].concat()),
            "{operator}: {}",
            run.err
        );
    }
}
