use std::time::Duration;

use berth_api::{Digest, ProfileFile};
use berth_profile::audit::Verdict;
use berth_runtime::feed::News;
use serde_json::json;
use tokio::time::Instant;

use crate::{
    kernel::Place,
    observer::{
        Observing, Settings,
        samples::{self, at, call},
        state::{Due, State},
    },
    view::Profile,
};

/// A node that audits the profile `web`. It has a pod `web` under that, whose container has the id `web`.
struct Node {
    state: State,
    settings: Settings,
    now: Instant,
}

impl Node {
    fn new(filters: &serde_json::Value) -> Self {
        let options = Observing {
            denials: true,
            filters: serde_json::from_value(filters.clone()).unwrap(),
            ..Observing::default()
        };
        let settings = Settings {
            node: "node".into(),
            options,
            status: std::sync::Arc::default(),
        };
        let mut state = State::default();
        let file = ProfileFile::of_profile("web").unwrap();
        state
            .audits
            .set_versions(&[&Profile::new(file, Digest::default(), "").wanted()]);
        state.audits.set_blind(None, at(0));
        state.audits.set_files(|_| Some(at(0)));
        let pod = samples::pod_json("web", Some("web"), 1);
        for news in [News::Listing, News::Put(&pod), News::Listed] {
            state.hear_of_pods(&news, &settings);
        }
        Self {
            state,
            settings,
            now: Instant::now(),
        }
    }

    fn sees(&mut self, container_id: &str, name: &str, verdict: Verdict, count: u64) {
        let place = Place {
            pod_uid: "web".into(),
            container_id: container_id.into(),
        };
        self.state
            .note(&place, &call(name, verdict), count, &self.settings);
    }

    fn after(&mut self, seconds: u64) -> Due {
        self.now += Duration::from_secs(seconds);
        let mut due = Due::default();
        self.state.hand_out(&self.settings, self.now, &mut due);
        due
    }
}

#[test]
fn a_million_denials_cost_a_few_writes_and_are_all_counted() {
    let mut node = Node::new(&json!([]));
    let (mut reports, mut events, mut told) = (0, 0, 0);
    for second in 0..7200 {
        if second < 4000 {
            node.sees("web", "fork", Verdict::Logged, 250);
            node.sees("web", "mkdir", Verdict::Refused, 250);
        }
        let due = node.after(1);
        reports += usize::from(due.report);
        events += due.events.len();
        told += due
            .lines
            .iter()
            .filter_map(|line| line["count"].as_u64())
            .sum::<u64>();
        assert!(
            second < 4600 || !due.report && due.events.is_empty(),
            "a write at rest"
        );
    }
    assert!(
        reports <= 16 && events == 6,
        "{reports} reports and {events} Events"
    );
    assert_eq!(told, 2_000_000);
    let calls = &node.state.audits.reported()[0].calls;
    assert_eq!((calls.len(), calls[0].count), (1, 1_000_000));
}

#[test]
fn a_filter_hides_nothing_from_an_audit() {
    let mut node = Node::new(&json!([{"level": "None"}]));
    node.sees("web", "fork", Verdict::Logged, 3);
    let due = node.after(1);
    assert!(due.report && due.lines.is_empty() && due.events.is_empty());
    let found = &node.state.audits.reported()[0].calls[0];
    assert_eq!(
        (found.count, &found.workloads[..]),
        (3, &["shop/pod/web".to_owned()][..])
    );

    let mut served = String::new();
    let registry = node.settings.status.registry();
    prometheus_client::encoding::text::encode(&mut served, &registry).unwrap();
    assert!(served.contains("berth_agent_would_deny_total{profile=\"web\",syscall=\"fork\"} 3"));
}

#[test]
fn the_last_calls_of_a_deleted_pod_count_and_those_of_an_unnamed_container_are_missed() {
    let mut node = Node::new(&json!([]));
    node.sees("web", "fork", Verdict::Logged, 1);
    node.sees("never named", "kill", Verdict::Logged, 1);
    let pod = samples::pod_json("web", Some("web"), 1);
    node.state.hear_of_pods(&News::Delete(&pod), &node.settings);
    assert_eq!(node.after(1).lines.len(), 1);
    let audit = &node.state.audits.reported()[0];
    assert!(audit.calls.len() == 1 && audit.missed.is_none());

    assert!(node.after(31).report);
    assert!(node.state.audits.reported()[0].missed.is_some());
}

#[test]
fn dropped_records_make_an_audit_that_rests_on_them_incomplete() {
    let mut node = Node::new(&json!([]));
    node.after(1);
    node.state.lose_records(&node.settings);
    assert!(node.after(1).report);
    let missed = node.state.audits.reported()[0].missed.clone();
    assert_eq!(missed.unwrap(), "the kernel dropped audit records");
}
