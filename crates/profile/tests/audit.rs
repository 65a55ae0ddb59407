//! From audit records to rules.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

use std::collections::BTreeSet;

use berth_api::Module;
use berth_profile::{
    apparmor,
    audit::{Unparsable, Verdict, parse},
    learn::{blank, widen},
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

const RECORDS: [(u16, &str, &str); 10] = [
    (
        1326,
        r#"auid=0 pid=7 comm="a" exe="/bin/a" sig=0 arch=c000003e syscall=83 compat=0 code=0x50000"#,
        "mkdir",
    ),
    (
        1326,
        r#"pid=7 comm="pid=1" exe=2F612062 arch=c00000b7 syscall=79 code=0x7ffc0000"#,
        "newfstatat",
    ),
    (1326, "pid=7 arch=40000003 syscall=1 code=0x0", "x86/exit"),
    (
        1400,
        "avc:  denied  { read open } for  pid=7 scontext=u:r:a.process:s0 tcontext=u:r:a.process:s0 tclass=file permissive=1",
        "@self file read|@self file open",
    ),
    (
        1400,
        r#"apparmor="DENIED" operation="open" profile="a" name="/proc/31/task/32/comm" pid=7 requested_mask="wr" denied_mask="w""#,
        "write /proc/@{pid}/task/@{pid}/comm",
    ),
    (
        1400,
        r#"apparmor="ALLOWED" operation="open" profile="a" name=2F2A2A2022 pid=7 denied_mask="r""#,
        "read /?? ?",
    ),
    (
        1400,
        r#"apparmor="ALLOWED" operation="create" profile="a" pid=7 family="inet6" sock_type="dgram" protocol=0"#,
        "network udp",
    ),
    (
        1400,
        r#"apparmor="DENIED" operation="create" profile="a" pid=7 family="inet" sock_type="raw" protocol=1"#,
        "network raw",
    ),
    // F38: a netlink socket was taken for `network raw`.
    (
        1400,
        r#"apparmor="DENIED" operation="create" profile="a" pid=7 family="netlink" sock_type="raw" protocol=0"#,
        "network netlink raw",
    ),
    (
        1400,
        r#"apparmor="DENIED" operation="create" profile="a" pid=7 family="unix" sock_type="dgram" protocol=0"#,
        "network unix dgram",
    ),
];

#[test]
fn each_record_gives_its_accesses() {
    for (type_, body, accesses) in RECORDS {
        let record = parse(type_, &format!("audit(1.2:3): {body}"))
            .unwrap()
            .unwrap();
        assert_eq!(
            (record.pid, record.accesses.join("|").as_str()),
            (7, accesses)
        );
    }
    assert_eq!(parse(1300, "anything"), Ok(None));
    assert_eq!(
        parse(
            1400,
            r#"audit(1.2:3): apparmor="STATUS" operation="profile_load""#
        ),
        Ok(None)
    );
    assert_eq!(parse(1326, "audit(1.2:3): pid=7"), Err(Unparsable));
}

#[test]
fn a_seccomp_record_names_its_verdict_and_its_convention() {
    for (fields, verdict, access) in [
        (
            "arch=c000003e syscall=1073741825 code=0x7ffc0000",
            Verdict::Logged,
            "x32/write",
        ),
        (
            "arch=40000028 syscall=4 code=0x80000000",
            Verdict::Killed,
            "arm/write",
        ),
        (
            "arch=40000003 syscall=117 code=0x0",
            Verdict::Killed,
            "x86/ipc",
        ),
        (
            "arch=c000003e syscall=4 code=0x50000",
            Verdict::Refused,
            "stat",
        ),
    ] {
        let text = format!("audit(1.2:3): pid=7 {fields}");
        let record = parse(1326, &text).unwrap().unwrap();
        assert_eq!(record.verdict, Some(verdict));
        assert_eq!(record.accesses, [access]);
    }
}

#[test]
fn widening_lifts_an_explicit_denial_and_joins_reads_and_writes() {
    let set = |accesses: &[&str]| {
        accesses
            .iter()
            .map(ToString::to_string)
            .collect::<BTreeSet<_>>()
    };
    let mut spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"action": "SCMP_ACT_LOG", "names": ["mkdir", "mount"]}]});
    assert_eq!(
        widen(
            Module::Seccomp,
            &mut spec,
            &set(&["mkdir", "other syscall 999"])
        ),
        ["other syscall 999"]
    );
    assert_eq!(
        spec["syscalls"],
        json!([{"action": "SCMP_ACT_LOG", "names": ["mount"]}])
    );
    let mut spec = blank(Module::AppArmor);
    assert!(
        widen(
            Module::AppArmor,
            &mut spec,
            &set(&["read /a", "read /b", "write /a"])
        )
        .is_empty()
    );
    assert_eq!(
        spec["abstract"]["filesystem"],
        json!({"readOnlyPaths": ["/b"], "readWritePaths": ["/a"]})
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_damaged_record_crashes_the_parser(which in 0..RECORDS.len(), edits in prop::collection::vec((0..200usize, 0..9usize, "[ ={}\":/é\\x00\\x1d0-9a-f]{0,4}"), 1..5)) {
        let mut text: Vec<char> = format!("audit(1.2:3): {}", RECORDS[which].1).chars().collect();
        for (at, length, with) in edits {
            text.splice(at.min(text.len())..(at + length).min(text.len()), with.chars());
        }
        if let Ok(Some(record)) = parse(RECORDS[which].0, &String::from_iter(text)) {
            let (mut spec, accesses) = (blank(record.module), BTreeSet::from_iter(record.accesses));
            widen(record.module, &mut spec, &accesses);
            prop_assert!(berth_profile::Spec::read(record.module.kinds()[0], &spec).is_ok(), "{spec}");
        }
    }

    #[test]
    fn no_file_name_widens_or_breaks_a_profile(name in prop::collection::vec(any::<u8>(), 3..30)) {
        let hex = name.iter().fold(String::new(), |hex, byte| format!("{hex}{byte:02X}"));
        let text = format!(r#"audit(1.2:3): apparmor="ALLOWED" operation="open" name=2F{hex} pid=7 denied_mask="r""#);
        let (mut spec, accesses) = (blank(Module::AppArmor), BTreeSet::from_iter(parse(1400, &text).unwrap().unwrap().accesses));
        widen(Module::AppArmor, &mut spec, &accesses);
        prop_assert!(!spec.to_string().contains('*'));
        prop_assert!(apparmor::render("a", &serde_json::from_value(spec).unwrap()).is_ok());
    }
}
