use std::time::Duration;

use berth_api::{
    Digest, NodeReportSpec, ProfileFile,
    audit::{NodeAudit, WouldDeny},
};
use tokio::time::Instant;

use crate::{
    observer::{
        audits::Audits,
        pods::Pod,
        samples::{at, pod},
    },
    view::{Profile, Wanted},
};

/// When the agent starts to watch the audit, and when its file changes.
const ARRIVAL: i64 = 100;

fn file() -> ProfileFile {
    ProfileFile::of_profile("web").unwrap()
}

fn version(edit: &str, text: &str) -> Wanted {
    Profile::new(file(), Digest::of([edit]), text).wanted()
}

/// An agent that starts with the version already published, and finds its file last changed at this time.
fn started(changed: i64, stored: &[NodeAudit]) -> Audits {
    let mut audits = Audits::default();
    audits.set_versions(&[&version("1", "text")]);
    audits.set_blind(None, at(ARRIVAL));
    audits.seed(stored);
    audits.set_files(|_| Some(at(changed)));
    audits
}

fn report(audits: &mut Audits, pods: &[&Pod]) -> Vec<NodeAudit> {
    audits.update(Some(pods), Instant::now());
    audits.reported()
}

#[test]
fn an_audit_is_reported_from_when_a_pod_names_it_and_tells_old_containers_from_new() {
    let mut audits = started(ARRIVAL, &[]);
    assert_eq!(report(&mut audits, &[&pod("other", Some("db"), 50)]), []);

    let entry = &report(&mut audits, &[&pod("old", Some("web"), 99)])[0];
    assert_eq!(entry.outdated, ["shop/old"]);
    assert!(!entry.has_run && entry.missed.is_none());

    report(&mut audits, &[&pod("new", Some("web"), ARRIVAL)]);
    let entry = &report(&mut audits, &[])[0];
    assert!(entry.has_run && entry.outdated.is_empty() && entry.missed.is_none());
}

#[test]
fn a_restarted_agent_keeps_what_was_found_and_says_that_it_may_have_missed_some() {
    let mut first = started(ARRIVAL, &[]);
    first.count(&file(), "fork", 2, "shop/deployment/web");
    let stored = report(&mut first, &[&pod("web", Some("web"), ARRIVAL)]);

    let mut second = started(10, &stored);
    second.seed(&stored);
    second.count(&file(), "fork", 1, "shop/job/backup");
    let entry = &report(&mut second, &[])[0];
    assert_eq!(
        (entry.calls[0].count, entry.calls[0].workloads.len()),
        (3, 2)
    );
    assert!(entry.missed.as_ref().unwrap().contains("restarted"));

    let unseeded = report(&mut started(10, &[]), &[&pod("web", Some("web"), 50)]);
    assert!(unseeded[0].missed.is_some() && !unseeded[0].has_run);
}

#[test]
fn a_container_that_ran_while_the_agent_was_blind_is_missed() {
    let (mut audits, web) = (started(ARRIVAL, &[]), pod("web", Some("web"), 110));
    audits.set_blind(Some("no probe".into()), at(105));
    let entry = &report(&mut audits, &[&web])[0];
    assert!(entry.blind.is_some() && !entry.has_run);
    audits.set_blind(None, at(120));
    let entry = &report(&mut audits, &[&web])[0];
    assert!(entry.blind.is_none() && entry.missed.is_some());
}

#[test]
fn a_version_that_leaves_the_file_as_it_was_misses_nothing() {
    let mut audits = Audits::default();
    audits.set_versions(&[]);
    audits.set_versions(&[&version("1", "text")]);
    audits.set_blind(None, at(ARRIVAL));
    audits.set_files(|_| Some(at(10)));
    let entry = &report(&mut audits, &[&pod("web", Some("web"), 50)])[0];
    assert!(entry.has_run && entry.missed.is_none() && entry.outdated.is_empty());
}

#[test]
fn only_another_text_begins_the_audit_anew() {
    let mut audits = started(ARRIVAL, &[]);
    audits.count(&file(), "fork", 1, "shop/pod/web");
    assert_eq!(audits.set_versions(&[&version("2", "text")]), []);
    let entry = &report(&mut audits, &[])[0];
    assert_eq!((entry.digest, entry.calls.len()), (Digest::of(["2"]), 1));

    let ended = audits.set_versions(&[&version("3", "other")]);
    assert_eq!(ended, [(file(), "fork".into())]);
    assert_eq!(report(&mut audits, &[]), []);
}

#[test]
fn a_report_stays_small_and_says_when_calls_are_left_out() {
    let files: Vec<_> = (0..40)
        .filter_map(|n| ProfileFile::of_profile(&format!("p{n}")))
        .collect();
    let version = |file: &ProfileFile| Profile::new(file.clone(), Digest::default(), "").wanted();
    let versions: Vec<Wanted> = files.iter().map(version).collect();
    let mut audits = Audits::default();
    audits.set_versions(&versions.iter().collect::<Vec<_>>());
    audits.set_files(|_| None);
    for file in &files {
        for n in 0..600 {
            audits.count(file, &format!("call{}", n / 5), 1, &format!("{n:0400}"));
        }
    }
    let report = report(&mut audits, &[]);
    assert_eq!(report.len(), NodeReportSpec::MAX_AUDITS);
    assert_eq!(report[0].calls.len(), WouldDeny::MAX_CALLS);
    assert_eq!(report[0].calls[0].workloads.len(), WouldDeny::MAX_WORKLOADS);
    assert!(report[0].missed.is_some());
    assert!(serde_json::to_string(&report).unwrap().len() < 256 << 10);
}

#[test]
fn a_new_call_is_reported_at_once_and_counts_ever_less_often() {
    let (mut audits, start) = (started(ARRIVAL, &[]), Instant::now());
    let mut writes = Vec::new();
    for second in 0..3000 {
        let call = if second == 300 { "kill" } else { "fork" };
        if second < 2000 {
            audits.count(&file(), call, 1, "shop/pod/web");
        }
        if audits.update(Some(&[]), start + Duration::from_secs(second)) {
            writes.push(second);
        }
    }
    assert_eq!(
        writes,
        [0, 2, 6, 14, 30, 62, 126, 254, 300, 556, 1068, 1668, 2268]
    );
    assert_eq!(audits.reported()[0].calls[0].count, 1999);
}
