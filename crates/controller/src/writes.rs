//! Turns planned writes into requests. Objects that others own are only ever patched, and only in Berth's own fields.

use berth_api::{self as api, ResolvedProfile, names};
use berth_plan::{Write, facts::Identity};
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::json;

use crate::watches;

/// Makes one change to `target`.
pub async fn apply(client: &Client, target: &Identity, write: &Write) -> kube::Result<()> {
    let (namespace, name) = target.split();
    let params = PatchParams { field_manager: Some(names::MANAGER.into()), ..PatchParams::default() };
    let resolved = || Api::<ResolvedProfile>::all(client.clone());
    match write {
        Write::Publish(object) => {
            let params = PostParams { field_manager: params.field_manager, dry_run: false };
            if target.version.is_empty() {
                resolved().create(&params, object).await.map(drop)
            } else {
                let mut object = object.clone();
                object.metadata.resource_version = Some(target.version.clone());
                resolved().replace(name, &params, &object).await.map(drop)
            }
        }
        Write::Withdraw => {
            let seen = Preconditions { uid: Some(target.uid.clone()), resource_version: Some(target.version.clone()) };
            resolved().delete(name, &DeleteParams::default().preconditions(seen)).await.map(drop)
        }
        Write::Finalizers(finalizers) | Write::Release(finalizers) => {
            let patch = json!({"metadata": {"resourceVersion": target.version, "finalizers": finalizers}});
            watches::profiles(client).patch_metadata(name, &params, &Patch::Merge(patch)).await.map(drop)
        }
        Write::Status(status) => {
            // Unlike a merge patch, this also removes the fields that the new status leaves out.
            let patch = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": target.version},
                {"op": "add", "path": "/status", "value": status},
            ]);
            let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
            watches::profiles(client).patch_status(name, &params, &patch).await.map(drop)
        }
        Write::Node { taints, hold } => {
            // Taints are one atomic list, so only the version keeps another writer's change from being lost.
            let annotations = json!({names::HOLD_ANNOTATION: hold.as_ref().map(api::node::Hold::to_annotation)});
            let patch = json!({
                "metadata": {"resourceVersion": target.version, "annotations": annotations},
                "spec": {"taints": taints},
            });
            Api::<api::node::Node>::all(client.clone()).patch(name, &params, &Patch::Merge(patch)).await.map(drop)
        }
        Write::Ungate => {
            // The UID cannot be changed, so this fails on a later pod of the same name.
            let gates = json!([{"$patch": "delete", "name": names::GATE}]);
            let patch = json!({"metadata": {"uid": target.uid}, "spec": {"schedulingGates": gates}});
            let pods = Api::<api::pod::Pod>::namespaced(client.clone(), namespace.unwrap_or_default());
            pods.patch(name, &params, &Patch::Strategic(patch)).await.map(drop)
        }
        Write::Tell => Ok(()),
    }
}
