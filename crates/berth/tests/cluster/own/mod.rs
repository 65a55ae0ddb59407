//! Tests with a cluster of their own, because they destroy a part of it, or install Berth in another way.

mod autoscalers;
mod bases;
mod churn;
mod devices;
mod disks;
mod faults;
mod install;
mod limits;
mod migration;
mod order;
mod outage;
mod taints;
mod upgrade;
