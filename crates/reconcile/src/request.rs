//! Writes as requests. Objects that others own are only ever patched, and only in Berth's own fields.

use berth_api::{
    names,
    node::{Hold, register},
};
use berth_index::{Identity, Source};
use serde_json::{Map, Value, json};

use crate::{effect::Write, time::storable};

/// One request to the API server.
#[derive(Clone, Debug)]
pub struct Request {
    /// What to do.
    pub method: Method,
    /// To which object or collection.
    pub path: String,
    /// The object, the patch or the options of the deletion.
    pub body: Value,
}

/// The kinds of request that the leader makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "Kubernetes' own terms")]
pub enum Method {
    Create,
    Replace,
    MergePatch,
    JsonPatch,
    StrategicPatch,
    Delete,
}

impl Request {
    /// The request that makes a write, if a single one does.
    pub fn of(source: Source, target: &Identity, write: &Write) -> Option<Self> {
        let path = source.path_of(&target.key);
        let (uid, version) = (&target.uid, &target.version);
        let deletion = || json!({"preconditions": {"uid": uid, "resourceVersion": version}});
        let (method, path, body) = match write {
            Write::Put(object) => return Some(Self::put(source, target, object.clone())),
            Write::StartAudit => {
                let annotations = json!({names::AUDIT_ANNOTATION: "true"});
                let metadata = json!({"resourceVersion": version, "annotations": annotations});
                (Method::MergePatch, path, json!({"metadata": metadata}))
            }
            Write::Delete => (Method::Delete, path, deletion()),
            Write::ConfirmPresent => {
                let mut options = deletion();
                options["dryRun"] = json!(["All"]);
                (Method::Delete, path, options)
            }
            Write::Finalizers(finalizers) => {
                let metadata = json!({"resourceVersion": version, "finalizers": finalizers});
                (Method::MergePatch, path, json!({"metadata": metadata}))
            }
            Write::Status(status) => {
                // Unlike a merge patch, this also removes the fields that the new status leaves out.
                let patch = json!([
                    {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                    {"op": "add", "path": "/status", "value": status},
                ]);
                (Method::JsonPatch, format!("{path}/status"), patch)
            }
            Write::Node { .. } => (Method::MergePatch, path, node_patch(target, write)?),
            Write::TaintRegister {
                entries,
                is_enforced,
                adds_for_rule,
            } => {
                let annotations = json!({
                    register::ENTRIES: entries.iter().cloned().collect::<Vec<_>>().join(","),
                    register::ENFORCED: is_enforced.then_some("true"),
                });
                let metadata = json!({"resourceVersion": version, "annotations": annotations});
                // The policy that looks for the rule guards this path alone.
                let path = if *adds_for_rule {
                    format!("{path}/status")
                } else {
                    path
                };
                (Method::MergePatch, path, json!({"metadata": metadata}))
            }
            Write::Registering(is_set) => {
                let labels = json!({register::REGISTERING_LABEL: is_set.then_some("true")});
                let metadata = json!({"uid": uid, "labels": labels});
                (Method::MergePatch, path, json!({"metadata": metadata}))
            }
            Write::Capacity(bytes) => {
                let amount = json!({names::SGX_EPC: bytes.map(|bytes| bytes.to_string())});
                let status = json!({"capacity": amount, "allocatable": amount});
                let patch = json!({"metadata": {"uid": uid}, "status": status});
                (Method::MergePatch, format!("{path}/status"), patch)
            }
            Write::Webhooks(entries) => {
                let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": entries});
                (Method::MergePatch, path, patch)
            }
            Write::Ungate { affinity } => {
                // The UID cannot be changed, so this fails on a later pod of the same name.
                let gates = json!([{"$patch": "delete", "name": names::GATE}]);
                let mut patch =
                    json!({"metadata": {"uid": uid}, "spec": {"schedulingGates": gates}});
                if affinity.is_some() {
                    patch["spec"]["affinity"] =
                        berth_mutate::affinity::requiring(affinity.as_ref());
                }
                (Method::StrategicPatch, path, patch)
            }
            Write::SwapImages { patch, .. } => {
                let mut all = vec![json!({"op": "test", "path": "/metadata/uid", "value": uid})];
                all.extend_from_slice(berth_mutate::items(patch));
                (Method::JsonPatch, path, all.into())
            }
            Write::Publish { .. }
            | Write::AddVersion
            | Write::Evict { .. }
            | Write::Prove(_)
            | Write::Pull(_)
            | Write::Adopt(..)
            | Write::Finish(_)
            | Write::Tell => return None,
        };
        Some(Self { method, path, body })
    }

    /// Creates the object or, if the target has a version, replaces that version.
    pub fn put(source: Source, target: &Identity, mut object: Value) -> Self {
        let (api_version, kind) = source.api();
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = berth_api::Kind::split(target.name()).1.into();
        if target.version.is_empty() {
            return Self {
                method: Method::Create,
                path: source.path(target.namespace()),
                body: object,
            };
        }
        object["metadata"]["resourceVersion"] = target.version.as_str().into();
        Self {
            method: Method::Replace,
            path: source.path_of(&target.key),
            body: object,
        }
    }
}

/// Taints are one atomic list, so only the version keeps another writer's change from being lost.
fn node_patch(target: &Identity, write: &Write) -> Option<Value> {
    let Write::Node {
        taints,
        hold,
        records,
        absent,
    } = write
    else {
        return None;
    };
    let annotations = json!({
        names::HOLD_ANNOTATION: hold.as_ref().map(Hold::to_annotation),
        names::RECORDS_ANNOTATION: (!records.is_empty()).then(|| json!(records).to_string()),
    });
    let mut taints = taints.clone();
    for added in taints
        .iter_mut()
        .filter_map(|taint| taint.time_added.as_mut())
    {
        added.0 = storable(added.0);
    }
    let mut labels = Map::new();
    for (module, is_absent) in absent {
        labels.insert(module.absence_label(), json!(is_absent.then_some("true")));
    }
    Some(json!({
        "metadata": {"resourceVersion": target.version, "annotations": annotations, "labels": labels},
        "spec": {"taints": taints},
    }))
}
