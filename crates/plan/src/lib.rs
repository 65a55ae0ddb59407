//! The controller's decisions, as pure functions.
//!
//! ```text
//! watches -> World --+--> Lane::Profiles   resolved profiles, finalizers, status
//!                    +--> Lane::Nodes      taints, prerequisites
//!            Memory -+--> Lane::Pods       gates, Events
//!              ^     +--> Lane::Deletion   the last finalizer edit, withdrawing files
//!              |     +--> Lane::Rules      sidecars and bindings
//!              |     +--> Lane::Repair     missed pods, enclave memory
//!              |                |
//!              +--- outcome <-- Effect --> API server
//! ```
//!
//! Every part of the [`World`] may be out of date, each by a different amount. An [`Effect`] is safe all the same,
//! because it carries the version that it was planned on or a [`Check`] to make against the API server first.

mod catalog;
mod condition;
mod deletion;
mod effect;
pub mod facts;
mod fleet;
pub mod hold;
pub mod inspect;
pub mod lease;
mod memory;
mod nodes;
mod placement;
mod pods;
pub mod prerequisites;
mod profiles;
pub mod recording;
pub mod repair;
pub mod rules;
mod status;
mod summary;
mod usage;
mod world;

pub use catalog::{Catalog, Entry, Fault, MAX_CHAIN, MAX_PROFILES, Stamp, Version};
pub use effect::{Check, Effect, Lane, Notice, Outcome, Plan, Subject, Write};
pub use memory::Memory;
pub use summary::Summary;
pub use world::{Settings, World};

/// Plans one lane. Effects that were just made, or that failed and are not due again, are left out.
pub fn plan(lane: Lane, world: &World, memory: &mut Memory, now: jiff::Timestamp) -> Plan {
    let wanted = wanted(lane, world, memory, now);
    memory.due(lane, wanted, now)
}

/// Every effect that one lane wants, due or not.
pub fn wanted(lane: Lane, world: &World, memory: &mut Memory, now: jiff::Timestamp) -> Plan {
    match lane {
        Lane::Profiles => profiles::plan(world, memory, now),
        Lane::Nodes => nodes::plan(world, memory, now),
        Lane::Pods => pods::plan(world, memory, now),
        Lane::Rules => rules::plan(world, memory, now),
        Lane::Repair => repair::plan(world, memory),
        Lane::Deletion => deletion::plan(world, now),
    }
}

/// Joins the first few items. The rest are not counted, since a count would change the text as often as the cluster.
fn a_few<T: std::fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut items = items.into_iter();
    let named: Vec<String> = items
        .by_ref()
        .take(3)
        .map(|item| item.to_string())
        .collect();
    format!(
        "{}{}",
        named.join(separator),
        if items.next().is_some() {
            " and others"
        } else {
            ""
        }
    )
}
