//! An API server in memory. It has no schemas, defaults or admission; a test compares the rest with a real one.

mod store;
mod verbs;

pub use store::{Api, Change, Snapshot, Stored};
pub use verbs::{Answer, Code};
