use std::time::Duration;

use berth_profile::audit::Verdict;
use tokio::time::Instant;

use crate::observer::{
    events::Events,
    pods::Pod,
    samples::{call, finding, pod},
};

struct Node {
    events: Events,
    now: Instant,
}

impl Node {
    fn new() -> Self {
        Self {
            events: Events::default(),
            now: Instant::now(),
        }
    }

    fn sees(&mut self, pod: &Pod, verdict: Verdict, calls: &[&str]) {
        for name in calls {
            self.events
                .note(&finding(pod, &call(name, verdict), 1), self.now);
        }
    }

    /// The first sentence of each Event that is due after this many seconds.
    fn after(&mut self, seconds: u64, pods: &[&Pod]) -> Vec<String> {
        self.now += Duration::from_secs(seconds);
        let events = self.events.take_due("node", pods, self.now).into_iter();
        let messages = events.filter_map(|event| event.message);
        messages
            .map(|text| text.split(". ").next().unwrap().into())
            .collect()
    }
}

#[test]
fn an_event_names_every_new_call_and_none_is_lost_to_the_limit() {
    let (mut node, web) = (Node::new(), pod("web", Some("web"), 0));
    let said = |calls| format!("Container app was denied {calls} by seccomp operator/web.json");
    node.sees(&web, Verdict::Refused, &["mkdir", "fork"]);
    assert_eq!(node.after(1, &[&web]), [said("fork, mkdir")]);
    for name in ["kill", "mount"] {
        node.sees(&web, Verdict::Refused, &["mkdir", name]);
        assert_eq!(node.after(1, &[&web]), [said(name)]);
    }
    for name in ["rename", "chmod"] {
        node.sees(&web, Verdict::Refused, &[name]);
        assert_eq!(node.after(1, &[&web]), [""; 0]);
    }
    assert_eq!(node.after(60, &[&web]), [said("chmod, rename")]);

    assert_eq!(node.after(1800, &[&web]), [""; 0]);
    node.sees(&web, Verdict::Refused, &["mkdir"]);
    assert_eq!(node.after(1, &[&web]), [said("mkdir")]);
}

#[test]
fn the_runtimes_default_and_audits_leave_room_for_a_real_denial() {
    let mut node = Node::new();
    let noisy: Vec<Pod> = (0..20)
        .map(|n| pod(&format!("noisy{n}"), None, 0))
        .collect();
    let web = pod("web", Some("web"), 0);
    let pods: Vec<&Pod> = noisy.iter().chain([&web]).collect();
    for pod in &noisy {
        node.sees(pod, Verdict::Refused, &["keyctl"]);
    }
    let noise = "Container app was denied keyctl by seccomp RuntimeDefault";
    assert_eq!(node.after(1, &pods), [noise; 4]);

    let mut logged = Vec::new();
    for name in ["fork", "kill", "mount", "rename"] {
        node.sees(&web, Verdict::Logged, &[name]);
        logged.extend(node.after(1, &pods));
    }
    assert!(logged.len() == 2 && logged[0].contains("would be denied fork"));

    node.sees(&web, Verdict::Killed, &["execve"]);
    let denial = "Container app was denied execve by seccomp operator/web.json";
    assert_eq!(node.after(1, &pods), [denial]);
}
