//! What Berth writes on a Node. The hold, the prerequisites and the labels share one write, since they share the taints
//! and the version.

pub(crate) mod capacity;
pub mod guarding;
pub(crate) mod hold;
mod labels;
pub mod prerequisites;
mod problems;
pub(crate) mod register;
pub(crate) mod stragglers;
mod write;

pub use prerequisites::at_registration;
pub(crate) use problems::problems;
pub use write::taints_to_lift;
pub(crate) use write::{reconcile, reconcile_in_doubt};
