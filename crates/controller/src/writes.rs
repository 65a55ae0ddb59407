//! Turns planned writes into requests. Objects that others own are only ever patched, and only in Berth's own fields.

use std::fmt::Debug;

use berth_api::{
    self as api, Kind, ResolvedProfile, binding::ProfileBinding, names, sidecar::Sidecar, spo,
};
use berth_plan::{Write, facts::Identity, rules::facts::PullSecret};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::watches;

/// Makes one change to `target`.
#[expect(clippy::too_many_lines, reason = "one arm for each kind of write")]
pub async fn apply(client: &Client, target: &Identity, write: &Write) -> kube::Result<()> {
    let (namespace, key) = target.split();
    let (kind, name) = Kind::split(key);
    let params = patch_params();
    let resolved = || Api::<ResolvedProfile>::all(client.clone());
    match write {
        Write::Publish(object) => put(&resolved(), target, object.as_ref().clone()).await,
        Write::Withdraw => resolved().delete(name, &seen(target)).await.map(drop),
        Write::Finalizers(finalizers) | Write::Release(finalizers) => {
            let patch =
                json!({"metadata": {"resourceVersion": target.version, "finalizers": finalizers}});
            watches::profiles(client, kind)
                .patch_metadata(name, &params, &Patch::Merge(patch))
                .await
                .map(drop)
        }
        Write::Status(status) => {
            set_status(watches::profiles(client, kind), name, target, status).await
        }
        Write::Sidecar(status) => {
            set_status(
                watches::untyped::<Sidecar>(client, namespace),
                name,
                target,
                status,
            )
            .await
        }
        Write::Binding(status) => {
            set_status(
                watches::untyped::<ProfileBinding>(client, namespace),
                name,
                target,
                status,
            )
            .await
        }
        Write::Webhooks { mutating, entries } => {
            let patch =
                json!({"metadata": {"resourceVersion": target.version}, "webhooks": entries});
            watches::webhooks(client, *mutating)
                .patch_metadata(name, &params, &Patch::Merge(patch))
                .await
                .map(drop)
        }
        Write::Supply { credentials, rules } => {
            let owner = |rule: &Identity| OwnerReference {
                api_version: Sidecar::api_version(&()).into(),
                kind: Sidecar::kind(&()).into(),
                name: rule.key.clone(),
                uid: rule.uid.clone(),
                ..OwnerReference::default()
            };
            let metadata = ObjectMeta {
                name: Some(name.into()),
                labels: Some([(names::SUPPLIED_LABEL.into(), "true".into())].into()),
                owner_references: Some(rules.iter().map(owner).collect()),
                ..ObjectMeta::default()
            };
            let data = Some([(PullSecret::KEY.into(), credentials.0.clone())].into());
            let secret = Secret {
                metadata,
                data,
                type_: Some(PullSecret::TYPE.into()),
                ..Secret::default()
            };
            put(
                &Api::namespaced(client.clone(), namespace.unwrap_or_default()),
                target,
                secret,
            )
            .await
        }
        Write::Node {
            taints,
            hold,
            records,
            absent,
        } => {
            // Taints are one atomic list, so only the version keeps another writer's change from being lost.
            let annotations = json!({names::HOLD_ANNOTATION: hold.as_ref().map(api::node::Hold::to_annotation), names::RECORDS_ANNOTATION: (!records.is_empty()).then(|| json!(records).to_string())});
            let labels: Value = absent
                .iter()
                .map(|(module, absent)| (module.absence_label(), absent.then_some("true")))
                .collect();
            let patch = json!({
                "metadata": {"resourceVersion": target.version, "annotations": annotations, "labels": labels},
                "spec": {"taints": taints},
            });
            Api::<api::node::Node>::all(client.clone())
                .patch(name, &params, &Patch::Merge(patch))
                .await
                .map(drop)
        }
        Write::Prerequisite(status) => {
            set_status(
                watches::untyped::<api::prerequisite::Prerequisite>(client, namespace),
                name,
                target,
                status,
            )
            .await
        }
        Write::Capacity(bytes) => {
            let amount = json!({names::SGX_EPC: bytes.map(|bytes| bytes.to_string())});
            let patch = json!({"metadata": {"uid": target.uid}, "status": {"capacity": amount, "allocatable": amount}});
            Api::<api::node::Node>::all(client.clone())
                .patch_status(name, &params, &Patch::Merge(patch))
                .await
                .map(drop)
        }
        Write::Ledger(entries) => {
            let metadata = ObjectMeta {
                name: Some(name.into()),
                ..ObjectMeta::default()
            };
            let data = Some(
                entries
                    .iter()
                    .map(|(key, newest)| (key.clone(), newest.to_string()))
                    .collect(),
            );
            let ledger = ConfigMap {
                metadata,
                data,
                ..ConfigMap::default()
            };
            put(
                &Api::namespaced(client.clone(), namespace.unwrap_or_default()),
                target,
                ledger,
            )
            .await
        }
        Write::Daemon(status) => {
            let api = Api::namespaced_with(
                client.clone(),
                namespace.unwrap_or_default(),
                &spo::resource(spo::DAEMON),
            );
            set_status(api, name, target, status).await
        }
        Write::Mirror(object) => {
            let api =
                Api::<DynamicObject>::all_with(client.clone(), &spo::resource(spo::NODE_STATUS));
            match object {
                Some(object) => {
                    put(
                        &api,
                        target,
                        serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?,
                    )
                    .await
                }
                None => api.delete(name, &seen(target)).await.map(drop),
            }
        }
        Write::Ungate => {
            // The UID cannot be changed, so this fails on a later pod of the same name.
            let gates = json!([{"$patch": "delete", "name": names::GATE}]);
            let patch =
                json!({"metadata": {"uid": target.uid}, "spec": {"schedulingGates": gates}});
            let pods =
                Api::<api::pod::Pod>::namespaced(client.clone(), namespace.unwrap_or_default());
            pods.patch(name, &params, &Patch::Strategic(patch))
                .await
                .map(drop)
        }
        // The lanes carry these out themselves.
        Write::Tell | Write::Report | Write::Prove(_) | Write::Evict { .. } => Ok(()),
    }
}

/// Deletes only the version that the plan saw.
pub(crate) fn seen(target: &Identity) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: Some(target.uid.clone()),
        resource_version: Some(target.version.clone()),
    })
}

fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(names::MANAGER.into()),
        ..PatchParams::default()
    }
}

/// Creates the object or, if it has a version, replaces that version.
pub(crate) async fn store(api: &Api<DynamicObject>, object: Value) -> kube::Result<()> {
    let object: DynamicObject = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
    put(api, &Identity::from(&object.metadata), object).await
}

/// Creates the object or, if the target has a version, replaces that version.
async fn put<K>(api: &Api<K>, target: &Identity, mut object: K) -> kube::Result<()>
where
    K: Resource + Clone + Serialize + DeserializeOwned + Debug,
{
    let params = PostParams {
        field_manager: Some(names::MANAGER.into()),
        dry_run: false,
    };
    if target.version.is_empty() {
        api.create(&params, &object).await.map(drop)
    } else {
        object.meta_mut().resource_version = Some(target.version.clone());
        api.replace(target.split().1, &params, &object)
            .await
            .map(drop)
    }
}

pub(crate) async fn set_status(
    api: Api<DynamicObject>,
    name: &str,
    target: &Identity,
    status: &impl Serialize,
) -> kube::Result<()> {
    // Unlike a merge patch, this also removes the fields that the new status leaves out.
    let patch = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": target.version},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
    api.patch_status(name, &patch_params(), &patch)
        .await
        .map(drop)
}
