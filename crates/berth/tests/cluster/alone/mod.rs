//! Tests that take turns on the shared cluster, because they count all that it holds, add a node, or stop a part of
//! Berth for a while.

mod admission;
mod burst;
mod changing;
mod coverage;
mod deletion;
mod disks;
mod examples;
mod metrics;
mod order;
mod outage;
mod prerequisites;
mod recording;
mod repair;
mod sensors;
mod spo;
mod watches;
