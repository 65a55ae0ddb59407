//! What libseccomp 2.5 and 2.6 make of the rules of one syscall, which is not always what the rules say.
//!
//! The rules become a [tree](tree) of comparisons, and the tree becomes a [program](steps). A [diagram](diagram) of that
//! program has its outcome for every call. Where the outcome depends on the release or on the layout of the whole filter,
//! the model says so and does not guess.

mod diagram;
mod steps;
mod test;
mod tree;

pub(super) use diagram::{Diagram, Diagrams, Possible};
pub(super) use steps::{Next, Steps};
pub(super) use test::Comparison;
pub(super) use tree::{Tree, Why};
