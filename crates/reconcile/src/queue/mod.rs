//! The leader's work queue. It has no clock and does no I/O, so the simulator runs it as it is.

mod flows;
mod releases;
mod schedule;
mod timers;

pub use schedule::{Backlog, Queue};
