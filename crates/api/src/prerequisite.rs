//! `Prerequisite`: what a node must have before it takes workloads.

mod record;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube_derive::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::record::{Progress, Record, Records, Terms};
use crate::{Condition, ConditionStatus, nullable, selector::Selector, sidecar::any_object};

const SPAN: &str = "^(never|([0-9]+h)?([0-9]+m)?([0-9]+s)?)$";

/// Which nodes wait, and for what.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "berth.operator",
    version = "v1",
    kind = "Prerequisite",
    shortname = "prereq",
    status = "PrerequisiteStatus",
    doc = "Keeps a taint on the nodes that it selects until they meet its requirements.",
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name": "Hold", "type": "string", "jsonPath": ".spec.hold"}"#,
    printcolumn = r#"{"name": "Waiting", "type": "string", "jsonPath": ".status.waiting[0]"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.allNodes || self.?nodeSelector.?matchLabels.orValue({}).size() \
            + self.?nodeSelector.?matchExpressions.orValue([]).size() > 0",
        "fieldPath": ".nodeSelector",
        "message": PrerequisiteSpec::EMPTY_SELECTOR,
    },
    {
        "rule": "self.?allOf.orValue([]).size() + self.?anyOf.orValue([]).size() > 0",
        "fieldPath": ".allOf",
        "message": PrerequisiteSpec::NO_REQUIREMENT,
    },
]))]
pub struct PrerequisiteSpec {
    /// Picks nodes by their labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Selector>,
    /// Confirms that a rule with no selector is meant for every node.
    #[serde(default)]
    pub all_nodes: bool,
    /// Each of these must be met.
    #[serde(
        default,
        deserialize_with = "nullable",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[schemars(length(max = 32))]
    pub all_of: Vec<Requirement>,
    /// And one of these, if there are any.
    #[serde(
        default,
        deserialize_with = "nullable",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[schemars(length(max = 32))]
    pub any_of: Vec<Requirement>,
    /// Whether a node is held only until it first meets them after a boot, or whenever it does not.
    #[serde(default)]
    pub hold: HoldMode,
    /// The taint. By default it is Berth's own, which autoscalers already know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<OwnTaint>,
    /// When a waiting node is opened all the same, such as 10m, or "never". By default the chart value maxHold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(SPAN))]
    pub max_hold: Option<String>,
    /// How many nodes that were open it may keep closed at once: a number, or a share of the selected nodes such as
    /// 10%, which is rounded down but is at least one. New and rebooted nodes are held anyway. By default there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "count_or_share")]
    pub max_closed: Option<IntOrString>,
    /// Holds no node, and counts in the status what would happen.
    #[serde(default)]
    pub dry_run: bool,
}

fn count_or_share(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^([1-9][0-9]?|100)%$"})
}

impl PrerequisiteSpec {
    /// What is wrong with a rule that narrows nothing.
    pub const EMPTY_SELECTOR: &str =
        "the rule would select every node; set a selector, or confirm it with allNodes: true";
    /// What is wrong with a rule that asks for nothing.
    pub const NO_REQUIREMENT: &str = "list a requirement in allOf or anyOf";
}

/// One thing that a node must have. Set exactly one field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Requirement {
    /// Its pod on the node is Ready and not being deleted. The DaemonSet must tolerate the taint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub daemon_set: Option<DaemonSetName>,
    /// A condition of the node has some status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<NodeCondition>,
    /// Some of a resource is allocatable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Allocatable>,
    /// The CSI driver of this name is registered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csi_driver: Option<String>,
    /// Something exists on the node's disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_path: Option<HostPath>,
    /// A DRA driver has published devices for the node. It needs Kubernetes 1.34.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_slice: Option<DeviceDriver>,
}

/// Names a driver for dynamic resource allocation (DRA).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceDriver {
    /// Its name, as in spec.driver of each slice that it publishes.
    pub driver: String,
}

/// Names a DaemonSet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DaemonSetName {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl DaemonSetName {
    /// `NAMESPACE/NAME`
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// A test on a condition of the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeCondition {
    /// Which condition.
    #[serde(rename = "type")]
    pub type_: String,
    /// The status that it must have.
    #[serde(default = "holds")]
    pub status: ConditionStatus,
    /// What it counts as on a node that lacks it.
    #[serde(default = "unknown")]
    pub default_status: ConditionStatus,
    /// After this long with no heartbeat it is not believed. Write "never" for one that nobody renews.
    #[serde(default = "three_heartbeats")]
    #[schemars(pattern(SPAN))]
    pub max_heartbeat_age: String,
}

fn holds() -> ConditionStatus {
    ConditionStatus::True
}

fn unknown() -> ConditionStatus {
    ConditionStatus::Unknown
}

/// The kubelet and the usual reporters renew an unchanged condition every five minutes.
fn three_heartbeats() -> String {
    "15m".into()
}

/// A test on what the node can give to pods.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Allocatable {
    /// The resource, such as sgx.intel.com/enclave.
    pub name: String,
    /// How much of it.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub minimum: i64,
}

fn one() -> i64 {
    1
}

/// A test on the node's disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostPath {
    /// The path. It must be listed in the chart value agent.hostPaths.
    pub path: String,
    /// What must be there. By default, anything.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub type_: Option<PathType>,
}

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "a doc comment on each would split the schema's enum"
)]
pub enum PathType {
    File,
    Socket,
    Directory,
    Device,
}

/// When a node is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "a doc comment on each would split the schema's enum"
)]
pub enum HoldMode {
    #[default]
    AtJoin,
    Continuous,
}

/// A taint for one rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OwnTaint {
    /// Its key.
    pub key: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What it does. The last of these also evicts running pods.
    #[serde(default)]
    pub effect: TaintEffect,
}

/// What a taint does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "Kubernetes' own values")]
pub enum TaintEffect {
    #[default]
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// Whether the rule acts. Only exceptions are listed, so its size does not follow the size of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrerequisiteStatus {
    /// The first few nodes that lack something, and what.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<String>,
    /// What the rule would do, if it is a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<DryRun>,
    /// Where the rule closes more nodes, or fewer, than one might expect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The last spec that was in force. It stays so after an edit that breaks the rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub last_good: Option<Value>,
    /// Ready says that the rule is in force on every node that it selects, and not that they all meet it. Stuck is
    /// present while some node cannot meet it without someone's help.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl PrerequisiteStatus {
    /// The condition `Stuck`, if it is there.
    pub fn stuck(&self) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|one| one.type_ == Condition::STUCK)
    }
}

/// Counts of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DryRun {
    /// Those that the rule selects.
    pub selected: i32,
    /// Those that would get the taint.
    pub to_close: i32,
    /// Those that have it, and meet the rule.
    pub to_open: i32,
    /// Those that lack a condition altogether, which suggests that its reporter does not run there.
    pub missing_condition: i32,
}
