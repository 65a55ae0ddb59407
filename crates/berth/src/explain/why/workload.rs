//! Why a workload has no pods, or what one of them waits for.

use berth_mutate::{items, text};
use jiff::Timestamp;
use serde_json::Value;

use super::pod;
use crate::explain::{Finding, snapshot::Snapshot};

struct Workload<'a> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
}

/// A pod of the workload that is live or has failed.
struct Owned<'a> {
    key: &'a str,
    created: Timestamp,
    ready: bool,
}

pub(super) fn explain(
    snapshot: &Snapshot,
    kind: &str,
    namespace: &str,
    name: &str,
) -> Option<Vec<Finding>> {
    let workload = Workload {
        kind,
        namespace,
        name,
    };
    let mut pods = workload.live_pods(snapshot);
    pods.extend(workload.failed_pods(snapshot));
    let mut findings = Vec::new();
    if let Some(event) = workload.latest_refusal(snapshot) {
        // A refusal that is older than a pod has been overcome.
        let refused = time(&event["lastTimestamp"]).unwrap_or(Timestamp::MAX);
        if pods.iter().all(|pod| pod.created <= refused) {
            let subject = format!("{kind} {namespace}/{name}");
            findings.push(refusal(subject, text(&event["message"])));
        }
    }
    if let Some(example) = pods.iter().find(|pod| !pod.ready).or(pods.first()) {
        findings.extend(pod::explain(snapshot, example.key).unwrap_or_default());
    }
    (!findings.is_empty()).then_some(findings)
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

impl Workload<'_> {
    /// Whether this object makes the workload's pods. A Deployment's `ReplicaSet`s have its name and one more part.
    fn creates_through(&self, kind: &str, namespace: &str, name: &str) -> bool {
        if namespace != self.namespace {
            return false;
        }
        if self.kind != "Deployment" {
            return kind == self.kind && name == self.name;
        }
        let deployment = name.rsplit_once('-').map(|(deployment, _)| deployment);
        kind == "ReplicaSet" && deployment == Some(self.name)
    }

    fn live_pods<'s>(&self, snapshot: &'s Snapshot) -> Vec<Owned<'s>> {
        let mut pods = Vec::new();
        for pod in snapshot.index().pods().all() {
            if let Some(owner) = pod.owner()
                && self.creates_through(&owner.kind, pod.id.namespace(), &owner.name)
            {
                pods.push(Owned {
                    key: &pod.id.key,
                    created: pod.id.created,
                    ready: pod.ready,
                });
            }
        }
        pods
    }

    /// The index has only those with a device.
    fn failed_pods<'s>(&self, snapshot: &'s Snapshot) -> Vec<Owned<'s>> {
        let mut pods = Vec::new();
        for (key, pod) in snapshot.all("Pod") {
            let metadata = &pod["metadata"];
            let mut owners = items(&metadata["ownerReferences"]).iter();
            if pod["status"]["phase"] == "Failed"
                && let Some(owner) = owners.find(|owner| owner["controller"] == true)
                && self.creates_through(
                    text(&owner["kind"]),
                    text(&metadata["namespace"]),
                    text(&owner["name"]),
                )
            {
                let created = time(&metadata["creationTimestamp"]).unwrap_or_default();
                pods.push(Owned {
                    key,
                    created,
                    ready: false,
                });
            }
        }
        pods
    }

    fn latest_refusal<'s>(&self, snapshot: &'s Snapshot) -> Option<&'s Value> {
        let is_about_it = |event: &&Value| {
            let object = &event["involvedObject"];
            self.creates_through(
                text(&object["kind"]),
                text(&object["namespace"]),
                text(&object["name"]),
            )
        };
        let events = snapshot.all("Event").map(|(_, event)| event);
        events
            .filter(is_about_it)
            .max_by_key(|event| time(&event["lastTimestamp"]))
    }
}

/// Who refused a pod, from the API server's words.
fn refusal(subject: String, message: &str) -> Finding {
    let ours = message.contains("berth.operator\"") || message.contains("'berth-");
    let next = match (message.contains("failed calling webhook"), ours) {
        (true, true) => "No Berth controller answers; run berth doctor.",
        (true, false) => "That webhook is not Berth's. Repair it, or narrow its selectors.",
        (false, true) => "Do as the message says; berth inject tries a change with no cluster.",
        _ if message.contains("operation does not apply") || message.contains("doc is missing") => {
            "Another injector's patch writes into a map or list that the pod lacks. Give the pod template one, such as any annotation, or replace that injector with a Sidecar."
        }
        _ => "This refusal is not Berth's.",
    };
    Finding::new(
        "error",
        subject,
        format!("Its pods are refused: {message}"),
        next,
    )
}
