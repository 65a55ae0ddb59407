//! Posting Kubernetes Events.

use berth_api::{Kind, binding::ProfileBinding, names, sidecar::Sidecar};
use berth_plan::{Effect, Notice, Subject, facts::Identity};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, Node, ObjectReference, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api, Client,
    api::{ApiResource, ObjectMeta, PostParams},
};

/// Posts an effect's notices on its target.
pub(crate) async fn post(client: &Client, instance: &str, effect: &Effect) -> kube::Result<()> {
    let (kind, _) = Kind::split(effect.target.split().1);
    let resource = match effect.subject() {
        Subject::Ungate | Subject::Tell | Subject::Report | Subject::Evict => {
            ApiResource::erase::<Pod>(&())
        }
        Subject::Prerequisite => ApiResource::erase::<berth_api::prerequisite::Prerequisite>(&()),
        Subject::Node | Subject::Capacity => ApiResource::erase::<Node>(&()),
        Subject::Status | Subject::Finalizers | Subject::Release => kind.resource(),
        Subject::Publish | Subject::Withdraw => {
            ApiResource::erase::<berth_api::ResolvedProfile>(&())
        }
        Subject::Sidecar => ApiResource::erase::<Sidecar>(&()),
        Subject::Binding => ApiResource::erase::<ProfileBinding>(&()),
        Subject::Mutating
        | Subject::Validating
        | Subject::Prove
        | Subject::Supply
        | Subject::Ledger
        | Subject::Daemon
        | Subject::Mirror => return Ok(()),
    };
    on(client, instance, resource, &effect.target, &effect.notices).await
}

pub(crate) async fn on(
    client: &Client,
    instance: &str,
    resource: ApiResource,
    target: &Identity,
    notices: &[Notice],
) -> kube::Result<()> {
    let (namespace, key) = target.split();
    let about = ObjectReference {
        api_version: Some(resource.api_version),
        kind: Some(resource.kind),
        namespace: namespace.map(Into::into),
        name: Some(Kind::split(key).1.into()),
        uid: Some(target.uid.clone()),
        ..ObjectReference::default()
    };
    // Events about cluster-scoped objects are accepted only in `default`.
    let api = Api::<Event>::namespaced(client.clone(), namespace.unwrap_or("default"));
    for notice in notices {
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some("berth-".into()),
                ..ObjectMeta::default()
            },
            involved_object: about.clone(),
            type_: Some(if notice.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(notice.reason.into()),
            message: Some(clip(&notice.message, 1024).into()),
            source: Some(EventSource {
                component: Some(names::CONTROLLER.into()),
                host: None,
            }),
            reporting_component: Some(names::CONTROLLER.into()),
            reporting_instance: Some(instance.into()),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        };
        api.create(&PostParams::default(), &event).await?;
    }
    Ok(())
}

/// At most the first `bytes` bytes of `text`.
pub(crate) fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
