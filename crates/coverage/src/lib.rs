//! What each container really runs under, and why. `berth coverage` and the leader's metrics both ask this crate.
//!
//! ```text
//! a pod's template --> Subject: what a container names, and the rule behind that      once for all replicas
//! Subject + its pod's node and times + Contents --> Finding                           once for each container
//! Findings --> Counts            templates --> Matches --> what is unused
//! ```
//!
//! Nothing is called confined, or unable to make a call, on a guess. What cannot be told is unknown, with the reason.

mod age;
mod content;
mod counts;
mod finding;
mod inspector;
mod reason;
mod subject;
mod unused;
mod verdict;
mod workload;

pub use age::{Age, replaceable_from};
pub use content::Contents;
pub use counts::{Allowing, Counts, Tally, Versions};
pub use finding::{Answer, Confinement, Finding, Line, Mode};
pub use inspector::{Inspection, Inspector, Scope};
pub use subject::{Role, Subject};
pub use unused::{Matches, Unused};
pub use workload::Workload;
