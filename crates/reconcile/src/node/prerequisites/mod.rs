//! Which nodes wait for which prerequisites.

mod dead_end;
mod demand;
mod evidence;
mod limit;
mod problems;
mod refuge;
mod step;
mod summary;
mod version;

pub use dead_end::{DeadEnd, OVERDUE};
pub(crate) use dead_end::{dead_end, overdue_from};
pub(super) use demand::{Demand, demand, demand_in_doubt};
pub use demand::{Lack, at_registration, unmet};
pub(crate) use problems::count_problems;
pub(crate) use step::{Step, advance};
pub(crate) use summary::summarise;
pub(crate) use version::{Chosen, Flaw, Version, choose};
