//! Holding pods, repairing those that a rule missed, and updating their sidecars.

pub mod agentless;
pub mod gate;
pub mod job;
pub(crate) mod ledger;
pub(crate) mod misses;
pub mod release;
pub(crate) mod repair;
pub(crate) mod update;

pub use misses::still_missed;
