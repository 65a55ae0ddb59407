//! How one pod of a workload is doing.

use berth_mutate::{items, text};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::objects;

/// A pod on a dead node is never confirmed to be gone. It stops counting this long after its grace period.
const LINGERING: SignedDuration = SignedDuration::from_secs(30);
/// The reasons with which the kubelet says that the runtime has refused a container.
const REFUSALS: [&str; 3] = [
    "CreateContainerError",
    "RunContainerError",
    "InvalidImageName",
];

/// A pod, cut down to what a restart depends on.
#[derive(Clone, Debug, Default)]
pub struct Replica {
    pub name: String,
    pub uid: String,
    pub is_ready: bool,
    /// When its grace period ends, if it was deleted.
    pub deadline: Option<Timestamp>,
    /// Whether none of its containers will start again.
    pub is_finished: bool,
    /// How often a container has ended that should have gone on. Recovering from a crash does not raise it.
    pub crashes: u64,
    /// Whether the runtime has refused one of its containers.
    pub is_refused: bool,
    /// What is wrong with it, or else that it is not Ready. It follows the pod's name in a sentence.
    pub trouble: String,
}

impl Replica {
    pub fn read(pod: &Value) -> Self {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let inits = items(&status["initContainerStatuses"]).iter();
        let containers: Vec<&Value> = inits.chain(items(&status["containerStatuses"])).collect();
        let mut reasons = containers.iter().map(|one| text(&waiting(one)["reason"]));
        Self {
            name: objects::name(pod).into(),
            uid: text(&metadata["uid"]).into(),
            is_ready: condition(pod, "Ready")["status"] == "True",
            deadline: text(&metadata["deletionTimestamp"]).parse().ok(),
            is_finished: matches!(text(&status["phase"]), "Succeeded" | "Failed"),
            crashes: containers.iter().map(|one| crashes(one)).sum(),
            is_refused: reasons.any(|reason| REFUSALS.contains(&reason)),
            trouble: trouble(pod, &containers),
        }
    }

    /// Whether it neither serves nor is waited for.
    pub fn is_over(&self, now: Timestamp) -> bool {
        let has_lingered = |deadline| berth_index::after(deadline, LINGERING) < now;
        self.is_finished || self.deadline.is_some_and(has_lingered)
    }
}

/// An object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut all = items(&object["status"]["conditions"]).iter();
    all.find(|one| one["type"] == type_).unwrap_or(&Value::Null)
}

fn waiting(container: &Value) -> &Value {
    &container["state"]["waiting"]
}

/// The kubelet counts a restart only when it makes it, so an end that still waits for one is added.
fn crashes(container: &Value) -> u64 {
    let ended = &container["state"]["terminated"];
    let has_failed = ended.is_object() && ended["exitCode"] != 0;
    let is_backing_off = waiting(container)["reason"] == "CrashLoopBackOff";
    let restarts = container["restartCount"].as_u64().unwrap_or_default();
    restarts + u64::from(has_failed || is_backing_off)
}

fn trouble(pod: &Value, containers: &[&Value]) -> String {
    let status = &pod["status"];
    if let Some(found) = containers.iter().find_map(|one| trouble_of_container(one)) {
        return found;
    }
    if status["phase"] == "Failed" {
        return format!("has failed: {}", reason_and_message(status));
    }
    if let Some(gate) = items(&pod["spec"]["schedulingGates"]).first() {
        return format!("is held by the scheduling gate {}", text(&gate["name"]));
    }
    let scheduled = condition(pod, "PodScheduled");
    if scheduled["status"] == "False" {
        return format!("has no node: {}", text(&scheduled["message"]));
    }
    let mut waits = containers.iter().map(|one| waiting(one));
    match waits.find(|wait| wait.is_object()) {
        Some(wait) => format!("has not started: {}", reason_and_message(wait)),
        None => "is not Ready".into(),
    }
}

fn trouble_of_container(container: &Value) -> Option<String> {
    let (name, wait) = (text(&container["name"]), waiting(container));
    if REFUSALS.contains(&text(&wait["reason"])) {
        let why = reason_and_message(wait);
        return Some(format!("cannot start its container {name}: {why}"));
    }
    if crashes(container) == 0 {
        return None;
    }
    let mut end = &container["state"]["terminated"];
    if !end.is_object() {
        end = &container["lastState"]["terminated"];
    }
    let Some(code) = end["exitCode"].as_i64() else {
        return Some(format!("has crashed: its container {name} was restarted"));
    };
    Some(format!(
        "has crashed: its container {name} ended with exit code {code} ({})",
        reason_and_message(end)
    ))
}

fn reason_and_message(state: &Value) -> String {
    let reason = text(&state["reason"]);
    match berth_index::clip(text(&state["message"]).trim(), 300) {
        "" => reason.into(),
        message => format!("{reason}, {message}"),
    }
}
