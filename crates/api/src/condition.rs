use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which aspect this is.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// The cause, as one word for programs.
    pub reason: String,
    /// The cause and the fix, for people.
    pub message: String,
    /// The generation of the object that this was judged on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: jiff::Timestamp,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "Kubernetes' own values")]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Condition {
    /// The profile is on every open node.
    pub const READY: &str = "Ready";
    /// Some nodes lag or fail.
    pub const DEGRADED: &str = "Degraded";
    /// Present only while a seccomp profile is audited. It holds while `status.wouldDeny` leaves nothing out.
    pub const AUDITED: &str = "Audited";
    /// Present only while an edit is kept from the nodes, because no container could start under it.
    pub const WITHHELD: &str = "Withheld";
    /// Present only while a `Ready` rule selects live pods that lack what it gives.
    pub const MISSED: &str = "Missed";
    /// Every pod that has a sidecar has its latest version, and none of those fails.
    pub const UPDATED: &str = "Updated";
    /// Present only while some node cannot meet a prerequisite without someone's help.
    pub const STUCK: &str = "Stuck";
    /// Present only while the API server refuses to change the finalizer.
    pub const FINALIZER_REFUSED: &str = "FinalizerRefused";
}
