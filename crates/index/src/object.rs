//! Reading one object of any source. Each is read by itself, so that no object can spoil a list.

use std::sync::Arc;

use berth_api::{self as api, Kind, node::register::Register, pod::Placement};
use berth_mutate::{binding::Binding, recording::Recording};
use berth_profile::Policy;
use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    Identity, Name, Settings, Source,
    envelope::{Envelope, decode},
    nodes::{Node, Report, Slice},
    pods::{Pod, bounded_placement},
    profiles::{History, Profile, Published},
    rules::{
        BindingRule, Ledger, Namespace, NodeStatus, PolicyRule, Prerequisite, PrerequisiteRule,
        PullSecret, RecordingRule, Rule, SidecarRule, Spod, Trace, Webhooks,
    },
};

/// An object, cut down to what decisions depend on. Reading one needs no index, and so no lock.
#[derive(Debug)]
pub struct Object {
    pub(crate) source: Source,
    pub(crate) key: Name,
    /// What it says, or why it cannot be read.
    pub(crate) facts: Result<Facts, String>,
}

#[derive(Debug)]
pub(crate) enum Facts {
    /// It is gone, or of no concern.
    Nothing,
    Profile(Profile),
    Published(Identity, Option<Published>),
    History(History),
    Node(Node),
    Report(Report),
    DaemonSet(Timestamp, Placement),
    CsiDrivers(Vec<String>),
    Slice(Slice),
    Pod(Pod),
    Namespace(Namespace),
    Sidecar(SidecarRule),
    Binding(BindingRule),
    Policy(PolicyRule),
    Prerequisite(PrerequisiteRule),
    TaintRegister(Identity, Register),
    Recording(RecordingRule),
    Trace(Trace),
    Ledger(Ledger),
    Webhooks(Webhooks),
    PullSecret(PullSecret),
    Spod(Spod),
    NodeStatus(NodeStatus),
    /// One of Berth's admission policies, or a binding by which one denies.
    Guard,
}

impl Object {
    /// Reads an object that exists.
    pub fn read(source: Source, json: &str, settings: &Settings, policy: &Policy) -> Self {
        // Pods and nodes are most of the traffic, and are gone through only once.
        let quick = match source {
            Source::Pods | Source::FailedPods => decode(json)
                .ok()
                .map(|pod| read_pod(source, &pod, json, settings)),
            Source::Nodes => decode(json).ok().map(|node| read_node(&node)),
            _ => None,
        };
        let (key, facts) = match quick {
            Some((key, facts)) => (key, Ok(facts)),
            None => (key_in(source, json), read(source, json, settings, policy)),
        };
        Self { source, key, facts }
    }

    /// Reads an object that has been deleted.
    pub fn deleted(source: Source, json: &str) -> Self {
        Self {
            source,
            key: key_in(source, json),
            facts: Ok(Facts::Nothing),
        }
    }
}

/// Finds the key of an object of which nothing else may be readable.
fn key_in(source: Source, json: &str) -> Name {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Names {
        name: String,
        namespace: Option<String>,
    }
    #[derive(Default, Deserialize)]
    struct Named {
        metadata: Names,
    }
    let Names { name, namespace } = decode::<Named>(json).unwrap_or_default().metadata;
    match (source, namespace) {
        (Source::Profiles(kind), None) => Kind::key(kind, &name).into(),
        (Source::Profiles(kind), Some(namespace)) => {
            kind.key(&format!("{namespace}/{name}")).into()
        }
        (_, Some(namespace)) => format!("{namespace}/{name}").into(),
        (_, None) => name.into(),
    }
}

fn read_pod(source: Source, pod: &api::pod::Pod, json: &str, settings: &Settings) -> (Name, Facts) {
    let is_kept = match source {
        Source::FailedPods => pod.has_device() && pod.deadline().is_none() && !pod.is_mirror(),
        _ => !pod.is_finished(),
    };
    if !is_kept {
        return (Identity::key_of(&pod.metadata), Facts::Nothing);
    }
    let mut kept = Pod::read_with_details(pod, json);
    if kept.id.key.starts_with(&settings.controller_pod_prefix()) {
        kept.controller_placement = Some(Arc::new(bounded_placement(&pod.spec)));
    }
    (kept.id.key.clone(), Facts::Pod(kept))
}

fn read_node(node: &api::node::Node) -> (Name, Facts) {
    let node = Node::from(node);
    (node.id.key.clone(), Facts::Node(node))
}

fn read_daemon_set(envelope: &Envelope<'_>) -> Result<Facts, String> {
    #[derive(Deserialize)]
    struct Spec {
        template: Template,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Template {
        spec: api::pod::PodSpec,
    }
    let placement = bounded_placement(&envelope.spec::<Spec>()?.template.spec);
    let created = Identity::from(&envelope.metadata).created;
    Ok(Facts::DaemonSet(created, placement))
}

fn read_policy_binding(envelope: &Envelope<'_>) -> Result<Facts, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        validation_actions: Vec<String>,
    }
    let actions = envelope.spec::<Spec>()?.validation_actions;
    if actions.iter().any(|action| action == "Deny") {
        Ok(Facts::Guard)
    } else {
        Ok(Facts::Nothing)
    }
}

fn read_csi_node(envelope: &Envelope<'_>) -> Result<Facts, String> {
    #[derive(Deserialize)]
    struct Spec {
        drivers: Option<Vec<Driver>>,
    }
    #[derive(Deserialize)]
    struct Driver {
        name: String,
    }
    let drivers = envelope.spec::<Spec>()?.drivers.into_iter().flatten();
    Ok(Facts::CsiDrivers(drivers.map(|one| one.name).collect()))
}

fn read(source: Source, json: &str, settings: &Settings, policy: &Policy) -> Result<Facts, String> {
    let envelope = &Envelope::read(json)?;
    let id = Identity::from(&envelope.metadata);
    Ok(match source {
        Source::Pods | Source::FailedPods => read_pod(source, &decode(json)?, json, settings).1,
        Source::Nodes => read_node(&decode(json)?).1,
        Source::Profiles(kind) => Facts::Profile(Profile::read(kind, json)?),
        Source::Published => Facts::Published(id, Published::read(envelope, settings, policy)),
        Source::Histories => Facts::History(History::read(envelope)),
        Source::Reports => Facts::Report(Report::read(envelope)?),
        Source::DaemonSets => read_daemon_set(envelope)?,
        Source::CsiNodes => read_csi_node(envelope)?,
        Source::Slices => Slice::read(envelope)?.map_or(Facts::Nothing, Facts::Slice),
        Source::Namespaces => Facts::Namespace((&envelope.metadata).into()),
        Source::Sidecars => Facts::Sidecar(SidecarRule::read(json)?),
        Source::Bindings => Facts::Binding(Rule::read(envelope, Binding::new)),
        Source::Policies => Facts::Policy(PolicyRule::read(json)?),
        Source::Prerequisites => {
            Facts::Prerequisite(PrerequisiteRule::read_with(json, Prerequisite::new)?)
        }
        Source::TaintRegister => {
            let annotations = envelope.metadata.annotations.clone();
            Facts::TaintRegister(id, Register::read(&annotations.unwrap_or_default())?)
        }
        Source::Recordings => Facts::Recording(Rule::read(envelope, Recording::new)),
        Source::Traces => Facts::Trace(Trace::read(envelope)?),
        Source::Ledger => Facts::Ledger(Ledger::read(json)?),
        Source::Webhooks(_) => Facts::Webhooks(Webhooks::read(id, json)?),
        Source::PullSecrets => Facts::PullSecret(PullSecret::read(json, &settings.namespace)?),
        Source::Guards => Facts::Guard,
        Source::GuardBindings => read_policy_binding(envelope)?,
        Source::Spods => Facts::Spod(Spod::read(envelope)?),
        Source::NodeStatuses => Facts::NodeStatus(NodeStatus::read(envelope)?),
    })
}
