//! The simulator's API server against a real one.

use std::collections::BTreeMap;

use anyhow::Result;
use berth_api::{Kind, names};
use berth_index::Source;
use berth_mutate::text;
use berth_reconcile::Method::{
    self, Create, Delete, JsonPatch, MergePatch, Replace, StrategicPatch,
};
use berth_simulator::{api::Api, objects};
use berth_testbed::{Cluster, LocalController, Options, product};
use serde_json::{Value, json};

use crate::support::binary;

/// In a body, these stand for the object's UID, its version, and the version before that.
const UID: &str = "$uid";
const VERSION: &str = "$version";
const OLD_VERSION: &str = "$old";

/// What is compared. The real server adds defaults to the rest.
const FIELDS: [&str; 11] = [
    "/metadata/generation",
    "/metadata/finalizers",
    "/metadata/annotations",
    "/metadata/deletionGracePeriodSeconds",
    "/spec/taints",
    "/spec/schedulingGates",
    "/spec/syscalls",
    "/spec/digest",
    "/status/digest",
    "/status/activeWorkloads",
    "/status/nodeInfo/bootID",
];

type Step = (Method, &'static str, Value);

/// What one server has shown of the object so far.
#[derive(Default)]
struct Seen(BTreeMap<&'static str, String>);

impl Seen {
    fn fill_in(&self, body: &Value) -> Result<Value> {
        let mut body = body.to_string();
        for (mark, value) in &self.0 {
            body = body.replace(mark, value);
        }
        Ok(serde_json::from_str(&body)?)
    }

    /// What a step has led to, in terms that do not differ between servers.
    fn outcome(&mut self, code: u16, object: Option<&Value>) -> Value {
        let Some(object) = object else {
            return json!({"code": code});
        };
        let (uid, version) = (
            text(&object["metadata"]["uid"]),
            text(&object["metadata"]["resourceVersion"]),
        );
        let is_new = self.0.insert(UID, uid.into()).is_none_or(|old| old != uid);
        let old_version = self
            .0
            .insert(VERSION, version.into())
            .filter(|old| old != version);
        let has_changed = old_version.is_some();
        self.0.extend(old_version.map(|old| (OLD_VERSION, old)));
        json!({
            "code": code,
            "isNew": is_new,
            "hasChanged": has_changed,
            "isDeleted": object["metadata"]["deletionTimestamp"].is_string(),
            "fields": FIELDS.map(|field| object.pointer(field)),
        })
    }
}

/// Gives the status code, with every success as 200.
async fn send(cluster: &Cluster, method: Method, path: &str, body: &Value) -> Result<u16> {
    let (verb, media_type) = match method {
        Create => ("POST", "json"),
        Replace => ("PUT", "json"),
        Delete => ("DELETE", "json"),
        MergePatch => ("PATCH", "merge-patch+json"),
        JsonPatch => ("PATCH", "json-patch+json"),
        StrategicPatch => ("PATCH", "strategic-merge-patch+json"),
    };
    let request = http::Request::builder()
        .method(verb)
        .uri(path)
        .header("content-type", format!("application/{media_type}"))
        .body(serde_json::to_vec(body)?)?;
    match cluster.client().request_text(request).await {
        Ok(_) => Ok(200),
        Err(kube::Error::Api(status)) => Ok(status.code),
        Err(error) => Err(error.into()),
    }
}

/// Sends each step to both servers, and compares the answer and what is then stored.
async fn compare(
    cluster: &Cluster,
    source: Source,
    key: &str,
    steps: Vec<Step>,
) -> Result<Vec<String>> {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let mut api = Api::default();
    let (mut real, mut simulated) = (Seen::default(), Seen::default());
    let mut differences = Vec::new();
    for (method, subresource, mut body) in steps {
        let path = match method {
            Create => source.path(namespace),
            _ => source.path_of(key) + subresource,
        };
        if matches!(method, Create | Replace) {
            (body["apiVersion"], body["kind"]) = (source.api().0.into(), source.api().1.into());
            body["metadata"]["name"] = name.into();
        }
        let code = send(cluster, method, &path, &real.fill_in(&body)?).await?;
        let stored = cluster
            .collection(&source.path(namespace))
            .find(name)
            .await?;
        let expected = real.outcome(code, stored.as_ref());

        let answer = api.call(method, &path, &simulated.fill_in(&body)?);
        let code = answer.map_or_else(|code| code as u16, |_| 200);
        let found = simulated.outcome(code, api.get(source, key).as_deref().map(|one| &one.value));
        if found != expected {
            differences.push(format!(
                "{method:?} {path} {body}\n  real {expected}\n  ours {found}"
            ));
        }
    }
    Ok(differences)
}

fn profile_steps() -> Vec<Step> {
    let spec = |edit| objects::profile_spec(edit, None);
    let (one, two) = ("1".repeat(16), "2".repeat(16));
    let finalizers = |version: &str, list: &[&str]| json!({"metadata": {"resourceVersion": version, "finalizers": list}});
    let status = |version: &str, status: Value| {
        json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ])
    };
    vec![
        (MergePatch, "", json!({"spec": spec(1)})),
        (Delete, "", json!({})),
        (
            Create,
            "",
            json!({"spec": spec(1), "status": {"digest": one}}),
        ),
        (Create, "", json!({"spec": spec(1)})),
        (MergePatch, "", json!({"spec": spec(1)})),
        (
            MergePatch,
            "",
            json!({"spec": spec(2), "status": {"digest": one}}),
        ),
        (
            MergePatch,
            "/status",
            json!({"spec": spec(3), "status": {"digest": one, "activeWorkloads": ["a/b"]}}),
        ),
        (
            JsonPatch,
            "/status",
            status(OLD_VERSION, json!({"digest": two})),
        ),
        (
            JsonPatch,
            "/status",
            status(VERSION, json!({"digest": two})),
        ),
        (
            JsonPatch,
            "/status",
            status(VERSION, json!({"digest": two})),
        ),
        (
            JsonPatch,
            "",
            json!([{"op": "test", "path": "/metadata/uid", "value": "other"}]),
        ),
        (MergePatch, "", finalizers(OLD_VERSION, &[names::FINALIZER])),
        (MergePatch, "", finalizers(VERSION, &[names::FINALIZER])),
        (Delete, "", json!({"dryRun": ["All"]})),
        (Delete, "", json!({})),
        (Delete, "", json!({})),
        (
            MergePatch,
            "",
            finalizers(VERSION, &[names::FINALIZER, "example.com/late"]),
        ),
        (MergePatch, "", json!({"spec": spec(4)})),
        (MergePatch, "", finalizers(VERSION, &[])),
        (Create, "", json!({"spec": spec(1)})),
    ]
}

fn resolved_steps() -> Vec<Step> {
    let resolved = |digit: &str, metadata: Value| {
        let spec = json!({"module": "seccomp", "path": "operator/x.json", "digest": digit.repeat(16), "content": "{}"});
        json!({"metadata": metadata, "spec": spec})
    };
    let delete = |uid: &str, version: &str| json!({"preconditions": {"uid": uid, "resourceVersion": version}});
    vec![
        (Replace, "", resolved("1", json!({"resourceVersion": "1"}))),
        (Create, "", resolved("1", json!({}))),
        (
            Replace,
            "",
            resolved("2", json!({"resourceVersion": VERSION})),
        ),
        (
            Replace,
            "",
            resolved("2", json!({"resourceVersion": VERSION})),
        ),
        (
            Replace,
            "",
            resolved("3", json!({"resourceVersion": OLD_VERSION})),
        ),
        (
            Replace,
            "",
            resolved("3", json!({"resourceVersion": VERSION, "uid": "other"})),
        ),
        (Delete, "", delete(UID, OLD_VERSION)),
        (Delete, "", delete("other", VERSION)),
        (Delete, "", delete(UID, VERSION)),
    ]
}

fn node_steps() -> Vec<Step> {
    let change = |version: &str, taints: Value, hold: Value| {
        let metadata =
            json!({"resourceVersion": version, "annotations": {names::HOLD_ANNOTATION: hold}});
        json!({"metadata": metadata, "spec": {"taints": taints}})
    };
    let taints = json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]);
    vec![
        (
            Create,
            "",
            json!({"spec": {"taints": taints}, "status": {"nodeInfo": {"bootID": "1"}}}),
        ),
        (
            MergePatch,
            "",
            change(VERSION, taints.clone(), "held".into()),
        ),
        (MergePatch, "", change(OLD_VERSION, json!([]), Value::Null)),
        (MergePatch, "", change(VERSION, json!([]), Value::Null)),
        (MergePatch, "", change(VERSION, json!([]), Value::Null)),
        (
            MergePatch,
            "/status",
            json!({"status": {"nodeInfo": {"bootID": "2"}}}),
        ),
        (Delete, "", json!({})),
    ]
}

fn pod_steps() -> Vec<Step> {
    let mut gated = objects::pod("x", None);
    gated["spec"]["schedulingGates"] =
        json!([{"name": "example.com/other"}, {"name": names::GATE}]);
    let mut bound = objects::pod("x", None);
    bound["spec"]["nodeName"] = "nowhere".into();
    let ungate = |uid: &str, gate: &str| json!({"metadata": {"uid": uid}, "spec": {"schedulingGates": [{"name": gate, "$patch": "delete"}]}});
    vec![
        (Create, "", gated),
        (StrategicPatch, "", ungate("other", names::GATE)),
        (StrategicPatch, "", ungate(UID, names::GATE)),
        (StrategicPatch, "", ungate(UID, names::GATE)),
        (StrategicPatch, "", ungate(UID, "example.com/other")),
        (Delete, "", json!({})),
        (StrategicPatch, "", ungate(UID, names::GATE)),
        (Create, "", bound),
        (Delete, "", json!({})),
        (Delete, "", json!({})),
        (Delete, "", json!({"gracePeriodSeconds": 0})),
    ]
}

#[test]
fn the_simulated_api_answers_as_a_real_one_does() {
    let body = async |cluster: &Cluster| {
        // The chart brings the CRDs. No controller runs, so nothing else writes.
        let controller = LocalController::new(cluster, &binary(), &product::chart());
        controller.apply_chart(&[]).await?;
        cluster.create_namespace("compared").await?;
        let scripts = [
            (Source::Nodes, "x", node_steps()),
            (Source::Pods, "compared/x", pod_steps()),
            (Source::Profiles(Kind::Seccomp), "x", profile_steps()),
            (Source::Published, "seccomp.x", resolved_steps()),
        ];
        let mut differences = Vec::new();
        for (source, key, steps) in scripts {
            differences.extend(compare(cluster, source, key, steps).await?);
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        Ok(())
    };
    berth_testbed::run(Options::api_server_only(), body).unwrap();
}
