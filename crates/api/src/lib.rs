//! Berth's custom resources, its fixed names, and the parts of Pods and Nodes that it reads.
//!
//! ```text
//! SeccompProfile --controller--> ResolvedProfile --agent--> file on the node
//!       ^                                           |
//!       +-- status, pod gates, node taints <-- NodeReport
//! ```

pub mod agentless;
pub mod apparmor;
pub mod audit;
pub mod binding;
mod condition;
mod crds;
mod digest;
mod file;
pub mod fpga;
pub mod history;
mod kind;
pub mod lenient;
pub mod names;
pub mod node;
pub mod pod;
pub mod policy;
pub mod prerequisite;
mod problem;
pub mod recording;
mod report;
mod resolved;
pub mod seccomp;
pub mod selector;
pub mod selinux;
pub mod sidecar;
pub mod spo;
mod status;

pub use condition::{Condition, ConditionStatus};
pub use crds::{crds, fpga_crds, profile_crd};
pub use digest::Digest;
pub use file::{ProfileFile, is_subdomain};
pub use kind::{Kind, Module};
pub use problem::Problem;
pub use report::{
    HostPluginState, InstalledSet, NodeError, NodeReport, NodeReportSpec, NodeWarning, NriReport,
};
pub use resolved::{ResolvedProfile, ResolvedProfileSpec};
pub use status::{Phase, ProfileStatus};

/// Reads `null` as the default, as Kubernetes does for lists and maps.
fn nullable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}

/// A share such as `10%` of a count, rounded down but at least one. `None` unless it is from 1% to 100%.
pub fn share_of(share: &str, count: usize) -> Option<usize> {
    let percent: usize = share.strip_suffix('%')?.parse().ok()?;
    (1..=100)
        .contains(&percent)
        .then(|| (count * percent / 100).max(1))
}
