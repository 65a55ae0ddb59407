//! The fields of ttrpc's and NRI's messages that Berth uses. All others are skipped.

use std::collections::BTreeMap;

use prost::{Message, bytes::Bytes};

use crate::Pod;

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(string, tag = 1)]
    pub service: String,
    #[prost(string, tag = 2)]
    pub method: String,
    #[prost(bytes = "bytes", tag = 3)]
    pub payload: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Response {
    #[prost(message, optional, tag = 1)]
    pub status: Option<Status>,
    #[prost(bytes = "vec", tag = 2)]
    pub payload: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Status {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(string, tag = 2)]
    pub message: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Registration {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub index: String,
}

/// The answer to `Configure`.
#[derive(Clone, PartialEq, Message)]
pub struct Subscription {
    #[prost(int32, tag = 2)]
    pub events: i32,
}

/// One part of the runtime's list of pods and containers.
#[derive(Clone, PartialEq, Message)]
pub struct SynchronizeRequest {
    #[prost(bool, tag = 3)]
    pub more: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct SynchronizeResponse {
    #[prost(bool, tag = 2)]
    pub more: bool,
}

/// The request of `CreateContainer`, and that of `RunPodSandbox`.
#[derive(Clone, PartialEq, Message)]
pub struct PodRequest {
    #[prost(message, optional, tag = 1)]
    pub pod: Option<Sandbox>,
}

/// How older runtimes tell of a new sandbox.
#[derive(Clone, PartialEq, Message)]
pub struct StateChange {
    #[prost(message, optional, tag = 2)]
    pub pod: Option<Sandbox>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sandbox {
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub uid: String,
    #[prost(string, tag = 4)]
    pub namespace: String,
    #[prost(btree_map = "string, string", tag = 5)]
    pub labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = 6)]
    pub annotations: BTreeMap<String, String>,
}

impl From<Sandbox> for Pod {
    fn from(sandbox: Sandbox) -> Self {
        // The kubelet sets this on every pod, whatever its author wrote.
        let source = sandbox.annotations.get("kubernetes.io/config.source");
        let is_static = source.is_some_and(|source| source != "api");
        let is_of_the_system = sandbox.namespace == "kube-system"
            || sandbox.namespace.starts_with("openshift-")
            || sandbox
                .labels
                .get("tier")
                .is_some_and(|tier| tier == "control-plane");
        Self {
            is_daemon: sandbox.labels.contains_key("pod-template-generation"),
            is_control_plane: is_static && is_of_the_system,
            uid: sandbox.uid,
            namespace: sandbox.namespace,
            name: sandbox.name,
        }
    }
}
