//! Posting Kubernetes Events.

use berth_api::{Kind, names};
use berth_index::{Identity, Source, clip};
use berth_reconcile::{Event, Method, Outcome, Request};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::writer::Writer;

/// Posts an Event on an object.
pub(super) async fn post(
    writer: &Writer,
    source: Source,
    target: &Identity,
    event: &Event,
) -> Outcome {
    let (api_version, kind) = source.api();
    let now = Time(Timestamp::now());
    let body = json!({
        "metadata": {"generateName": "berth-"},
        "involvedObject": {
            "apiVersion": api_version,
            "kind": kind,
            "namespace": target.namespace(),
            "name": Kind::split(target.name()).1,
            "uid": target.uid,
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": clip(&event.message, 1024),
        "source": {"component": names::CONTROLLER},
        "reportingComponent": names::CONTROLLER,
        "reportingInstance": writer.replica.options.identity,
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    // Events about objects without a namespace are accepted only in `default`.
    let namespace = match target.namespace() {
        "" => "default",
        namespace => namespace,
    };
    let request = Request {
        method: Method::Create,
        path: format!("/api/v1/namespaces/{namespace}/events"),
        body,
    };
    writer.write(&request).await
}
