//! Holding containers through NRI, the interface by which a container runtime asks plugins before it creates one.
//!
//! ```text
//! API server --> agent --Orders--> the agent's own connection --+
//!                  |                                            +--> runtime: create it, or refuse for now
//!                  +-----Orders--> files --> the host plugin ---+
//! ```
//!
//! The agent decides who waits, and writes that down as [`Orders`]. Both plugins only look a pod up in them. This crate
//! depends on no other of Berth's, so that the host plugin stays a small program.

pub mod files;
pub mod host;
mod messages;
mod orders;
mod session;
mod wire;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub use self::{
    orders::{Hold, Orders, Pod, Pods, REFUSAL, daemon_set_key},
    session::{Plugin, serve},
};

/// The time since the machine started. Every process on a node reads the same, and setting the date does not move it.
pub fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}
