//! Pods and calls for the tests.

use berth_profile::{
    audit::{Record, Verdict},
    seccomp::{Convention, Machine},
};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::{
    pods::Pod,
    waiting::{Finding, Waiting},
};
use crate::kernel::Place;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A running pod in `shop`, with one container `app`. Without a profile it has the runtime's default.
pub fn pod_json(name: &str, profile: Option<&str>, started: i64) -> String {
    let profile = match profile {
        Some(name) => {
            json!({"type": "Localhost", "localhostProfile": format!("operator/{name}.json")})
        }
        None => json!({"type": "RuntimeDefault"}),
    };
    let status = json!({
        "name": "app", "containerID": format!("containerd://{name}"), "state": {"running": {"startedAt": at(started)}},
    });
    let pod = json!({
        "metadata": {"uid": name, "namespace": "shop", "name": name},
        "spec": {"securityContext": {"seccompProfile": profile}, "containers": [{"name": "app"}]},
        "status": {"containerStatuses": [status]},
    });
    pod.to_string()
}

pub fn pod(name: &str, profile: Option<&str>, started: i64) -> Pod {
    Pod::read(&pod_json(name, profile, started)).unwrap()
}

pub fn call(name: &str, verdict: Verdict) -> Record {
    let number = Machine::X86_64.number(name).unwrap().into();
    let convention = Convention::Native(Machine::X86_64);
    Record::of_call(7, "/bin/app".into(), convention, number, verdict)
}

fn place(pod: &Pod) -> Place {
    Place {
        pod_uid: pod.uid.clone(),
        container_id: pod.name.clone(),
    }
}

pub fn finding<'a>(pod: &'a Pod, record: &Record, count: u64) -> Finding<'a> {
    let mut waiting = Waiting::default();
    waiting.note(&place(pod), record, count, Instant::now());
    waiting.take_found(&[pod]).remove(0)
}
