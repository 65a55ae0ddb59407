//! Nodes, joined with their reports. Every question about many nodes is answered with a [`NodeSet`].

mod clocks;
mod closures;
mod cohort;
mod mark;
mod node;
mod own_taints;
mod placement;
mod query;
mod report;
mod set;
mod shortfall;
mod slices;
mod table;

pub use cohort::Cohort;
pub use mark::Mark;
pub use node::Node;
pub use own_taints::OwnTaints;
pub use placement::{fits, lasting_taints};
pub use query::{Member, Overdue};
pub use report::Report;
pub use set::NodeSet;
pub use slices::{Slice, Slices};
pub(crate) use table::Context;
pub use table::{Agent, Nodes};
