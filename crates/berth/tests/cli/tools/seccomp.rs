//! What the commands make of seccomp profiles. The profile crate tests the answers themselves.

use std::fs;

use serde_json::{Value, json};

use crate::{Run, berth};

/// Runs a command of `berth profile` on two files.
fn on_both(command: &[&str], first: &Value, second: &Value) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, second.to_string()).unwrap();
    let files = ["-", file.path().to_str().unwrap()];
    berth(
        &[&["profile"], command, &files].concat(),
        &first.to_string(),
    )
}

fn listing(default: &str, action: &str, names: &[&str]) -> Value {
    json!({
        "defaultAction": format!("SCMP_ACT_{default}"),
        "syscalls": [{"action": format!("SCMP_ACT_{action}"), "names": names}],
    })
}

/// F36: the merge of two deny lists denied what either denies.
#[test]
fn merge_of_deny_lists_denies_what_both_deny() {
    let [one, other] =
        [["mkdir", "bpf"], ["chmod", "bpf"]].map(|it| listing("ALLOW", "ERRNO", &it));
    let merged = on_both(&["merge", "-o", "json"], &one, &other);
    let object: Value = serde_json::from_str(&merged.out).unwrap();
    assert_eq!(object["spec"], listing("ALLOW", "ERRNO", &["bpf"]));
}

/// F37: lint passed rules that libseccomp refuses in this order.
#[test]
fn lint_refuses_rules_that_do_not_load() {
    let arg = |index, op, value| json!({"index": index, "op": op, "value": value});
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["ioctl"], "action": "SCMP_ACT_LOG", "args": [arg(0, "SCMP_CMP_GT", 9), arg(1, "SCMP_CMP_EQ", 1)]},
        {"names": ["ioctl"], "action": "SCMP_ACT_ERRNO", "args": [arg(0, "SCMP_CMP_GE", 3)]},
    ]});
    let lint = berth(&["profile", "lint", "-"], &profile.to_string());
    assert_eq!(lint.code, 3);
    assert!(lint.out.contains("libseccomp refuses"), "{}", lint.out);
}

/// F40: diff did not know of runc's ENOSYS.
#[test]
fn diff_tells_of_calls_that_lose_enosys() {
    let [old, new] =
        [&["fspick"][..], &["fspick", "faccessat2"]].map(|it| listing("ERRNO", "ALLOW", it));
    let diff = on_both(&["diff"], &old, &new);
    assert_eq!(diff.code, 3);
    assert!(diff.out.contains("(under runc) clone3, "), "{}", diff.out);
}

/// F40: under `berth run`, clone3 got EPERM where runc gives ENOSYS, so no thread could be started.
#[test]
fn run_answers_enosys_above_the_highest_syscall() {
    let machine = berth_profile::seccomp::Machine::own().unwrap();
    let accesses = (0..400).map(|number| machine.access(number));
    let old: Vec<String> = accesses.filter(|name| !name.contains(' ')).collect();
    let mut names: Vec<&str> = old.iter().map(String::as_str).collect();
    let script = "import ctypes; ctypes.CDLL(None, use_errno=True).syscall(435, 0, 0); print(ctypes.get_errno())";
    let error_of_clone3 = |names: &[&str]| {
        let run = ["run", "-p", "-", "--", "/usr/bin/python3", "-c", script];
        berth(&run, &listing("ERRNO", "ALLOW", names).to_string()).out
    };
    assert_eq!(error_of_clone3(&names), "38\n");
    names.push("faccessat2");
    assert_eq!(error_of_clone3(&names), "1\n");
}
