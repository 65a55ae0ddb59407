//! Carrying out the leader's jobs.

mod events;
mod eviction;
mod job;
mod pull;
mod trace;
mod writer;

pub(crate) use job::Executor;
