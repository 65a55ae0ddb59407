//! Denials in logs, as the tools that keep logs write them.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]
#![allow(clippy::disallowed_methods, reason = "the real tools take files")]

use berth_profile::denials::{Found, MAX_DEPTH, read};
use fastrand::Rng;
use serde_json::json;

const AGENT: &str = r#"{"accesses":["mkdir"],"count":1,"executable":"/bin/web","message":"audit","profile":"operator/web.json","type":"seccomp"}"#;
const CALL: &str = r#"auid=0 pid=77 comm="web" exe=2F6D792077656220 sig=0 arch=c000003e syscall=83 compat=0 ip=0x1 code=0x50000"#;
const PATH: &str = r#"apparmor="DENIED" operation="open" class="file" profile="web" name=2F612062 pid=7 comm="cat" requested_mask="r" denied_mask="r""#;
const VECTOR: &str = r#"avc:  denied  { read open } for  pid=7 comm="cat" scontext=u:r:web.process:s0:c1,c2 tcontext=u:r:var_log_t:s0 tclass=file permissive=0"#;
const STAMP: &str = "audit(1700000000.100:7):";

fn told(found: &Found) -> String {
    let lines = found.denials.iter().map(|(subject, accesses)| {
        let profile = subject.profile.as_deref().unwrap_or("-");
        let accesses = accesses.iter().cloned().collect::<Vec<_>>().join(",");
        format!("{profile}|{}|{accesses}", subject.executable)
    });
    let unreadable = found
        .first_unreadable
        .map(|line| format!("{} unreadable from {line}", found.unreadable));
    lines.chain(unreadable).collect::<Vec<_>>().join("; ")
}

/// Each way in which a denial is printed, and what it tells.
fn bare_lines() -> Vec<(String, &'static str)> {
    let mut lines = vec![(AGENT.to_owned(), "operator/web.json|/bin/web|mkdir")];
    for (name, number, body, expected) in [
        ("SECCOMP", 1326, CALL, "-|/my web |mkdir"),
        ("AVC", 1400, PATH, "web|cat|read /a b"),
        (
            "AVC",
            1400,
            VECTOR,
            "web.process|cat|var_log_t file open,var_log_t file read",
        ),
    ] {
        let forms = [
            format!("type={name} msg={STAMP} {body}"),
            format!(
                "node=n1 type={name} msg={STAMP} {body}\x1dAUID=\"root\" ARCH=x86_64 SYSCALL=mkdir"
            ),
            format!("Nov 14 22:13:20 n1 audispd: type={name} msg={STAMP} {body}#035AUID=\"root\""),
            format!("[  812.120391] audit: type={number} {STAMP} {body}"),
            format!("Nov 14 22:13:20 n1 kernel: audit: type={number} {STAMP} {body}"),
            format!("Nov 14 22:13:20 n1 audit[77]: {name} {body}"),
            format!("{name} {body}"),
        ];
        lines.extend(forms.map(|line| (line, expected)));
    }
    lines
}

/// A line as each store hands it out.
fn wrapped(line: &str) -> Vec<String> {
    let time = "2026-01-01T00:00:00.000000001Z";
    let docker = json!({"log": format!("{line}\n"), "stream": "stdout", "time": time}).to_string();
    let value = serde_json::from_str(line).unwrap_or_else(|_| json!({"message": line}));
    let (first, second) = line.split_at(line.len() / 2);
    let documents = [
        json!({"data": {"result": [{"stream": {"app": "berth"}, "values": [["1700000000", line]]}]}}),
        json!({"events": [{"timestamp": 1, "message": docker}]}),
        json!([{"jsonPayload": value, "severity": "INFO"}]),
        json!([{"textPayload": line}]),
        json!({"hits": {"hits": [{"_source": {"kubernetes": {"labels": {}}, "log": line}}]}}),
        json!({"MESSAGE": line, "_PID": "77"}),
        json!([["1700000000", line]]),
    ];
    let mut all = vec![
        line.to_owned(),
        format!("{line}\r\n"),
        format!("\u{feff}{line}"),
        format!("{time} stdout F {line}"),
        format!("{time} stdout P {first}\n{time} stderr F noise\n{time} stdout F {second}\n"),
        format!("[pod/berth-agent-x/agent] {docker}"),
        format!("kube.agent: [1700000000.1, {docker}]"),
        docker,
    ];
    all.extend(
        documents
            .iter()
            .flat_map(|one| [format!("{one}"), format!("{one:#}\n")]),
    );
    all
}

/// F39: a raw audit.log, and lines that a log store had wrapped, gave "There are no denials".
#[test]
fn every_form_of_a_denial_is_read_in_every_wrapper() {
    for (line, expected) in bare_lines() {
        for text in wrapped(&line) {
            assert_eq!(told(&read(&text)), expected, "{text}");
        }
    }
    for text in [
        format!("[pod/berth-agent-x/agent] 2026-01-01T00:00:00Z {AGENT}"),
        format!("2026-01-01T00:00:00Z {{app=\"berth\"}} {AGENT}"),
        format!("[0] kube.agent: [[1700000000.1, {{}}], {{\"log\"=>\"{AGENT}\"}}]"),
        format!("level=info msg={}", json!(AGENT)),
        format!("time,line\n\"2026\",\"{}\"", AGENT.replace('"', "\"\"")),
    ] {
        assert_eq!(
            told(&read(&text)),
            "operator/web.json|/bin/web|mkdir",
            "{text}"
        );
    }
    let logfmt = format!(
        "level=info msg={}",
        json!(format!("type=AVC msg={STAMP} {PATH}"))
    );
    assert_eq!(told(&read(&logfmt)), "web|cat|read /a b");
}

#[test]
fn what_ausearch_prints_reads_like_the_log() {
    let root = berth_testbed::vm::files().unwrap().join("root");
    let log = tempfile::NamedTempFile::new_in(root.join("tmp")).unwrap();
    let mut records = vec![format!("type=AVC msg=audit(1700000000.100:1): {VECTOR}")];
    let calls = [
        ("c000003e", 0),
        ("c00000b7", 0),
        ("40000003", 0),
        ("40000028", 0),
        ("c000003e", 1 << 30),
    ];
    for (architecture, first) in calls {
        for number in [3, 17, 18, 67, 80, 142, 149, 283, 423, 999] {
            let (serial, number) = (records.len() + 1, first + number);
            records.push(format!(
                "type=SECCOMP msg=audit(1700000000.100:{serial}): auid=0 uid=0 gid=0 ses=1 pid=77 comm=\"cafe\" \
                 exe=2F612062 sig=0 arch={architecture} syscall={number} compat=0 ip=0x1 code=0x50000"
            ));
        }
    }
    let text = records.join("\n") + "\n";
    std::fs::write(log.path(), &text).unwrap();
    let inside = format!("/tmp/{}", log.path().file_name().unwrap().display());
    for format in ["default", "raw", "interpret"] {
        let mut ausearch = berth_testbed::vm::program("/sbin/ausearch").unwrap();
        let output = ausearch
            .args(["-if", &inside, "--format", format])
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(told(&read(&printed)), told(&read(&text)), "{format}");
    }
    assert_eq!(read(&text).denials.len(), 2);
}

#[test]
fn a_damaged_denial_is_counted_and_other_lines_are_not() {
    let cut = |line: &str| line[..line.len() - 30].to_owned();
    let docker = json!({"log": AGENT}).to_string();
    let lines = [
        r#"{"level":"INFO","message":"installed","type":"seccomp","profile":"web"}"#.to_owned(),
        format!(
            r#"type=AVC msg={STAMP} apparmor="STATUS" operation="profile_load" name="web" pid=1"#
        ),
        format!("type=AVC msg={STAMP} {}", PATH.replace("DENIED", "AUDIT")),
        format!("type=SYSCALL msg={STAMP} arch=c000003e syscall=83"),
        cut(AGENT),
        cut(&docker),
        cut(&format!("type=SECCOMP msg={STAMP} {CALL}")),
        cut(&format!("type=AVC msg={STAMP} {VECTOR}")),
        r#"{"type":"seccomp","syscallName":"mkdir"}"#.to_owned(),
        format!("type=USER_AVC msg={STAMP} pid=1 msg='{VECTOR}'"),
        AGENT.to_owned(),
    ];
    assert_eq!(
        told(&read(&lines.join("\n"))),
        "operator/web.json|/bin/web|mkdir; 6 unreadable from 5"
    );
}

#[test]
fn what_a_denied_program_chooses_does_not_pass_for_a_denial() {
    let agents = |name: &str| json!({"name": name, "type": "apparmor", "profile": "web", "accesses": ["read /a"]});
    for name in [AGENT.to_owned(), format!("/type=AVC msg={STAMP} {VECTOR}")] {
        for text in wrapped(&agents(&name).to_string()) {
            assert_eq!(told(&read(&text)), "web||read /a", "{text}");
        }
    }
    let interpreted = "msg=audit(11/14/23 22:13:20.100:7) :";
    let command = format!("type=EXECVE {interpreted} a0=echo a1=: {VECTOR}");
    assert_eq!(told(&read(&command)), "");
    let named = |name: &str| {
        let fields = "pid=7 comm=cafe requested_mask=r denied_mask=r";
        told(&read(&format!(
            "type=AVC {interpreted} apparmor=DENIED operation=open profile=db name={name} {fields}"
        )))
    };
    assert_eq!(named("/a b"), "db|cafe|read /a b");
    assert_eq!(named("/a denied_mask=w"), "1 unreadable from 1");
}

#[test]
fn nesting_and_size_have_limits() {
    let nested = |depth: usize| format!("{}{AGENT}{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(read(&nested(MAX_DEPTH - 1)).denials.len(), 1);
    for depth in [MAX_DEPTH + 1, 100_000] {
        assert_eq!(told(&read(&nested(depth))), "1 unreadable from 1");
    }
    // Each would take minutes if a failure made the search start again.
    for piece in ["[\n", "{\"a\":\n", "{\"", "{\"a\":", "type=", "\"{\\\""] {
        let text = piece.repeat(200_000) + "\"accesses\"";
        assert!(read(&text).denials.is_empty(), "{piece}");
    }
}

#[test]
fn no_damage_crashes_the_reader() {
    let texts: Vec<String> = bare_lines()
        .iter()
        .flat_map(|(line, _)| wrapped(line))
        .collect();
    let cases = std::env::var("BERTH_TEST_CASES").map_or(5000, |cases| cases.parse().unwrap());
    let (mut with_denials, mut with_unreadable) = (0, 0);
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let mut text: Vec<char> = rng.choice(&texts).unwrap().chars().collect();
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..=text.len());
            let with = rng
                .choice(["", "é", "\"", "\\", "{\"", "\n", " ", "\x1d", "]"])
                .unwrap();
            text.splice(at..text.len().min(at + rng.usize(..8)), with.chars());
        }
        let found = read(&String::from_iter(text));
        with_denials += found.denials.len();
        with_unreadable += found.unreadable;
    }
    assert!(with_denials > 100 && with_unreadable > 100);
}
