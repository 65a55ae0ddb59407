//! `berth record` and `berth run`, with this machine's kernel as the judge.

use std::{
    fs,
    process::{Child, Command},
    thread,
    time::Duration,
};

use berth_profile::seccomp::{Machine, NEEDS};
use berth_testbed::probe::i386;
use serde_json::{Value, json};

use crate::berth;

/// The manifest that `berth record` prints for a command that succeeds.
fn record(flags: &[&str], command: &[&str]) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = ["record", "-o", file.path().to_str().unwrap()];
    let run = berth(&[&output, flags, &["--"], command].concat(), "");
    assert_eq!(run.code, 0, "{}", run.err);
    serde_saphyr::from_str(&fs::read_to_string(file.path()).unwrap()).unwrap()
}

fn allows(manifest: &Value, call: &str) -> bool {
    let names = manifest["spec"]["syscalls"][0]["names"].as_array();
    names.unwrap().contains(&json!(call))
}

/// Starts a command under a profile. Unlike [`berth`], it may die of a signal.
fn start_under(profile: &Value, command: &[&str]) -> Child {
    let mut run = Command::new(env!("CARGO_BIN_EXE_berth"));
    run.args(["run", "-p", "-", "--"]).args(command);
    let mut child = run.stdin(std::process::Stdio::piped()).spawn().unwrap();
    serde_json::to_writer(child.stdin.take().unwrap(), profile).unwrap();
    child
}

/// Waits until a file of the process under `/proc` has a text, and says whether that was before the process ended.
fn comes_to_show(child: &mut Child, file: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
    while child.try_wait().unwrap().is_none() {
        let text = fs::read_to_string(format!("/proc/{}/{file}", child.id()));
        if is_wanted(&text.unwrap_or_default()) {
            return true;
        }
        thread::sleep(Duration::from_millis(5));
    }
    false
}

/// F28: a profile with only the calls of the program itself does not let runc start it.
#[test]
fn a_result_has_what_runtimes_need_unless_that_is_left_out() {
    let command = ["/bin/busybox", "true"];
    let result = record(&[], &command);
    assert_eq!(NEEDS.iter().find(|need| !allows(&result, need.call)), None);
    let bare = record(&["--no-base-syscalls"], &command);
    assert!(allows(&result, "statx") && !allows(&bare, "capset") && allows(&bare, "clock_gettime"));
    let own = Machine::own().unwrap().architecture();
    assert_eq!(result["spec"]["architectures"], json!([own]));
}

/// F29: a sleep that was interrupted goes on through `restart_syscall`, which a recording seldom sees.
#[test]
fn a_recorded_program_sleeps_on_after_it_was_stopped_and_continued() {
    let result = record(&["--no-base-syscalls"], &["/bin/busybox", "sleep", "0.01"]);
    let mut sleeper = start_under(&result, &["/bin/busybox", "sleep", "1000"]);
    let pid = sleeper.id().to_string();
    let signal = |name: &str| {
        let sent = Command::new("/bin/busybox")
            .args(["kill", name, &pid])
            .status();
        assert!(sent.unwrap().success());
    };
    let is_in = |call: &str| {
        let number = Machine::own().unwrap().number(call).unwrap();
        move |text: &str| text.starts_with(&format!("{number} "))
    };
    assert!(comes_to_show(
        &mut sleeper,
        "syscall",
        is_in("clock_nanosleep")
    ));
    signal("-STOP");
    assert!(comes_to_show(&mut sleeper, "status", |text| text.contains("T (stopped)")));
    signal("-CONT");
    assert!(comes_to_show(
        &mut sleeper,
        "syscall",
        is_in("restart_syscall")
    ));
    signal("-TERM");
    sleeper.wait().unwrap();
}

/// F30: a 32-bit program has syscall numbers of its own, and a filter without its architecture kills it.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_is_recorded_and_runs_only_where_its_architecture_is_listed() {
    let program = i386::program().unwrap();
    let program = program.to_str().unwrap();
    let mut result = record(&[], &[program]);
    let both = json!(["SCMP_ARCH_X86", "SCMP_ARCH_X86_64"]);
    assert_eq!(result["spec"]["architectures"], both);
    assert!(allows(&result, i386::OWN_CALL) && allows(&result, "sigreturn"));
    assert!(!allows(&result, i386::MISTAKEN_CALL));
    assert_eq!(result["metadata"]["annotations"], Value::Null);
    let code = |profile: &Value| start_under(profile, &[program]).wait().unwrap().code();
    assert_eq!(code(&result), Some(0));
    result["spec"]["architectures"] = json!(["SCMP_ARCH_X86_64"]);
    assert_eq!(code(&result), None);

    let unnamed = record(&[], &[program, "unnamed"]);
    let gap = &unnamed["metadata"]["annotations"]["berth.operator/incomplete"];
    assert_eq!(gap, "it has no rule for x86/other syscall 500");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_rule_holds_for_32_bit_calls_as_it_does_under_a_runtime() {
    let program = i386::program().unwrap();
    let code = |spec: Value| {
        let mut child = start_under(&spec, &[program.to_str().unwrap()]);
        child.wait().unwrap().code()
    };
    let denying = |name: &str, args: Value| {
        let rule = json!({"names": [name], "action": "SCMP_ACT_ERRNO", "args": args});
        json!({"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["SCMP_ARCH_X86"], "syscalls": [rule]})
    };
    let first_is = |value: u64| json!([{"index": 0, "op": "SCMP_CMP_EQ", "value": value}]);
    assert_eq!(code(denying("umask", first_is(0o77))), Some(0));
    assert_eq!(code(denying("umask", first_is(0o22))), Some(1));
    // Only the lower half is compared.
    assert_eq!(code(denying("umask", first_is(1 << 32 | 0o22))), Some(1));
    assert_eq!(code(denying("socket", json!([]))), Some(2));
    assert_eq!(code(denying("bind", json!([]))), Some(0));

    // With three conventions, the built-in base still fits into a filter.
    let spec = json!({"baseProfileName": "builtin://runtime-default"});
    let kind = berth_api::Kind::Seccomp;
    assert_eq!(
        code(berth_profile::import::resource(kind, "a", &spec)),
        Some(0)
    );
}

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
    let machine = Machine::own().unwrap();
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
