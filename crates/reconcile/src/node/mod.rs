//! What Berth writes on a Node. The hold, the prerequisites and the labels share one write, since they share the taints
//! and the version.

pub(crate) mod capacity;
pub(crate) mod hold;
mod labels;
pub(crate) mod prerequisites;
pub(crate) mod stragglers;
mod write;

pub use prerequisites::at_registration;
pub(crate) use write::{reconcile, reconcile_in_doubt};
