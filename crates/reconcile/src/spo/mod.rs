//! What users of the Security Profiles Operator script against: its settings object, and a status for each node.

pub(crate) mod node_status;
pub(crate) mod settings;

pub use settings::unsupported;
