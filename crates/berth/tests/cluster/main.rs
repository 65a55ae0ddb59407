//! Berth as shipped, on real clusters. Each test starts one of its own.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "helpers fail their test"
)]

mod admission;
mod autoscalers;
mod bad_input;
mod bindings;
mod churn;
mod deletion;
mod devices;
mod disks;
mod examples;
mod faults;
mod injectors;
mod install;
mod metrics;
mod migration;
mod order;
mod outage;
mod prerequisites;
mod recording;
mod registry;
mod repair;
mod shutdown;
mod sidecars;
mod support;
mod taints;
mod tls;
mod virtual_nodes;
