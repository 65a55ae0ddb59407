//! From a profile to its file on the nodes, and back to its status.

pub(crate) mod audit;
pub(crate) mod finalizer;
pub(crate) mod history;
pub(crate) mod publish;
pub(crate) mod remote_base;
mod spread;
pub(crate) mod status;
mod usage;
pub(crate) mod withdraw;
