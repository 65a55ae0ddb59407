//! Berth as shipped, on real clusters. Each test starts one of its own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers fail their test")]

mod admission;
mod autoscalers;
mod bad_input;
mod churn;
mod deletion;
mod disks;
mod faults;
mod install;
mod metrics;
mod order;
mod outage;
mod support;
mod taints;
mod tls;
