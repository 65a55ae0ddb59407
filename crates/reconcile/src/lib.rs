//! The leader's decisions, as pure functions.
//!
//! ```text
//! Index --dirty keys--> Queue --reconcile(key)--> Effect --> Job --> API server
//!                         ^                                   |
//!                         +------------- Outcome -------------+
//! ```
//!
//! Each key has one reconciler, in a file of its own, which wants at most one [`Effect`]. Every part of the index may be
//! out of date. An effect is safe all the same, because it carries the version that it was planned on, or a
//! [`Precondition`] to check against the API server first. Retries, debouncing and fairness are the [`Queue`]'s.

mod condition;
mod dispatch;
mod effect;
mod guards;
pub mod health;
pub mod inspect;
mod job;
pub mod lease;
mod needs;
pub mod node;
pub mod pod;
mod precondition;
mod profile;
mod queue;
pub mod recording;
mod request;
mod rule;
pub mod spo;
mod state;
mod text;
mod time;

pub use dispatch::reconcile;
pub use effect::{Canary, Decision, Effect, Event, Write};
pub use job::{Action, Job};
pub use precondition::{Findings, Precondition};
pub use queue::{Backlog, Queue};
pub use request::{Method, Request};
pub use rule::{missed::Misses, rollout_status};
pub use state::{Outcome, State};
pub use text::{IDLE_BINDING, IDLE_POLICY};
