//! Berth's decisions in a simulated cluster.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail their test")]

mod audits;
mod changes;
mod deadlines;
mod fatal;
mod guards;
mod history;
mod holds;
mod races;
mod rules;
mod seeds;
mod support;
mod taints;
mod updates;
