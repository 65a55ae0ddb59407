//! `berth profile suggest` on files, with no cluster.

use std::fs;

use serde_json::{Value, json};

use crate::{Run, berth};

const PROFILES: &str = "\
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SeccompProfile
metadata: {name: web, labels: {team: shop}}
spec: {defaultAction: SCMP_ACT_ERRNO, syscalls: [{action: SCMP_ACT_ALLOW, names: [read]}]}
---
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: AppArmorProfile
metadata: {name: web}
spec: {abstract: {}}
---
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SelinuxProfile
metadata: {name: base}
spec: {allow: {var_log_t: {file: [open]}}}
---
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SelinuxProfile
metadata: {name: web}
spec: {inherit: [{kind: SelinuxProfile, name: base}]}
---
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SelinuxProfile
metadata: {name: orphan}
spec: {inherit: [{kind: SelinuxProfile, name: gone}]}
";

const AUDIT_LOG: &str = "\
type=SYSCALL msg=audit(1700000000.100:6): arch=c000003e syscall=101 success=yes pid=77
type=SECCOMP msg=audit(1700000000.100:7): pid=77 comm=\"web\" exe=\"/web\" sig=0 arch=c000003e syscall=83 code=0x50000\x1dSYSCALL=mkdir
type=SECCOMP msg=audit(1700000000.100:8): pid=78 comm=\"sshd\" exe=2F6D792F73736864 sig=0 arch=c000003e syscall=90 code=0x50000
type=AVC msg=audit(1700000000.100:9): apparmor=\"DENIED\" operation=\"open\" profile=\"web\" name=2F612062 pid=7 comm=\"cat\" denied_mask=\"r\"
type=AVC msg=audit(1700000000.100:10): apparmor=\"DENIED\" operation=\"create\" profile=\"web\" pid=7 comm=\"ip\" family=\"netlink\" sock_type=\"raw\"
type=AVC msg=audit(1700000000.100:11): avc:  denied  { read open } for  pid=7 comm=\"cat\" scontext=u:r:web.process:s0 tcontext=u:r:var_log_t:s0 tclass=file
type=AVC msg=audit(1700000000.100:12): avc:  denied  { write } for  pid=7 comm=\"cat\" scontext=u:r:orphan.process:s0 tcontext=u:r:etc_t:s0 tclass=file
";

fn suggest(args: &[&str], log: &str) -> Run {
    let profiles = tempfile::NamedTempFile::new().unwrap();
    fs::write(profiles.path(), PROFILES).unwrap();
    let from = profiles.path().to_str().unwrap();
    let start = [
        "profile",
        "suggest",
        "--kubeconfig=/dev/null",
        "--from",
        from,
        "-f",
        "-",
    ];
    berth(&[&start, args].concat(), log)
}

fn suggested(args: &[&str], log: &str) -> (Value, String) {
    let run = suggest(&[args, &["-o", "json"]].concat(), log);
    assert_eq!(run.code, 0, "{}", run.err);
    let mut object: Value = serde_json::from_str(&run.out).unwrap();
    (object["spec"].take(), run.err)
}

fn allowed_calls(spec: &Value) -> Vec<&str> {
    let rules = spec["syscalls"].as_array().unwrap().iter();
    let names = rules.flat_map(|rule| rule["names"].as_array().unwrap());
    let mut names: Vec<&str> = names.map(|name| name.as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

fn agents_line(profile: &str, call: &str) -> String {
    json!({"type": "seccomp", "profile": format!("operator/{profile}.json"), "accesses": [call]})
        .to_string()
        + "\n"
}

/// F39: a raw audit.log gave "There are no denials".
#[test]
fn seccomp_records_name_their_programs_and_can_be_chosen_by_them() {
    let (spec, told) = suggested(&["web"], AUDIT_LOG);
    assert_eq!(allowed_calls(&spec), ["chmod", "mkdir", "read"]);
    assert!(
        told.contains("They are of /my/sshd, /web; choose with --executable"),
        "{told}"
    );
    for program in ["/web", "web"] {
        let (spec, _) = suggested(&["web", "--executable", program], AUDIT_LOG);
        assert_eq!(allowed_calls(&spec), ["mkdir", "read"]);
    }
    let run = suggest(&["web", "--executable", "/bin/web"], AUDIT_LOG);
    assert!(
        run.code == 1 && run.err.contains("they are of /my/sshd, /web"),
        "{}",
        run.err
    );
}

/// F38: a netlink socket was taken for `network raw`.
#[test]
fn apparmor_records_give_their_paths_and_the_family_of_a_socket() {
    let (spec, told) = suggested(&["web", "--kind=AppArmorProfile"], AUDIT_LOG);
    assert!(spec.to_string().contains("\"/a b\""), "{spec}");
    assert!(told.contains("network netlink raw"), "{told}");
}

#[test]
fn selinux_records_add_only_what_the_parents_lack() {
    let (spec, told) = suggested(&["web", "--kind=SelinuxProfile"], AUDIT_LOG);
    assert_eq!(spec["allow"], json!({"var_log_t": {"file": ["read"]}}));
    assert!(
        told.contains("var_log_t file open is allowed already"),
        "{told}"
    );
    let (_, told) = suggested(&["orphan", "--kind=SelinuxProfile"], AUDIT_LOG);
    assert!(told.contains("the base gone is not in"), "{told}");
}

/// F39: lines that a log store had wrapped gave "There are no denials".
#[test]
fn wrapped_lines_give_a_diff_and_tell_what_else_the_file_holds() {
    let docker = |line: String| json!({"log": line, "stream": "stdout"}).to_string();
    let cut = agents_line("web", "ptrace").replace("\"seccomp\"}", "");
    let cut = cut.replace("]}", "");
    let log = [agents_line("web", "fsync"), agents_line("db", "mount"), cut].map(docker);
    let run = suggest(&["web"], &log.join("\r\n"));
    let added: Vec<&str> = run
        .out
        .lines()
        .skip(2)
        .filter(|line| line.starts_with('+'))
        .collect();
    assert!(
        run.code == 3 && added.len() == 1 && added[0].contains("fsync"),
        "{}{}",
        run.out,
        run.err
    );
    for part in [
        "standard input:3: this looks like a denial",
        "other profiles: seccomp operator/db.json",
    ] {
        assert!(run.err.contains(part), "{}", run.err);
    }
}

/// F39: a file that could not be read passed for one with no denials.
#[test]
fn only_a_file_with_denials_can_show_that_a_profile_has_none() {
    for (log, part) in [
        ("", "holds no denial"),
        ("started\nlistening\n", "holds no denial"),
        (
            "started\ntype=SECCOMP msg=audit(1.0:1): pid=7\n",
            "standard input:2: ",
        ),
    ] {
        let run = suggest(&["web"], log);
        assert!(run.code == 1 && run.err.contains(part), "{}", run.err);
    }
    let run = suggest(&["web"], &agents_line("db", "mount"));
    assert_eq!((run.code, &*run.out), (0, ""));
    assert!(
        run.err
            .contains("There are no denials of SeccompProfile web"),
        "{}",
        run.err
    );
    let run = suggest(&["absent"], &agents_line("db", "mount"));
    assert!(
        run.code == 1 && run.err.contains("there is no SeccompProfile absent"),
        "{}",
        run.err
    );
}
