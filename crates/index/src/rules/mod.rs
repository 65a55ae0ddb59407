//! Sidecars, bindings, policies, prerequisites and recordings, and the objects that only they need.

mod objects;
mod prerequisite;
mod rule;
mod table;
mod webhooks;

pub use objects::{Credentials, Ledger, Namespace, NodeStatus, PullSecret, Spod, Trace};
pub use prerequisite::{Prerequisite, span};
pub use rule::{
    BindingRule, INVALID, PolicyRule, PrerequisiteRule, RecordingRule, Rule, SidecarRule, Versioned,
};
pub use table::Rules;
pub use webhooks::{Selected, Webhooks};
