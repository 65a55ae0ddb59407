//! Berth's real index, reconcilers, queue and admission over an in-memory API, on a paused clock.
//!
//! A [`Simulation`] has two replicas, and models of everything around them. Nothing in it moves by itself: each method
//! is one small step of one party. [`Simulation::run_for`] lets all parties take their steps promptly, which is how a
//! scenario asserts a deadline. [`run_seed`] picks steps and faults at random, and checks the promises after each.

mod admission;
pub mod api;
mod failure;
mod faults;
mod feed;
mod flight;
mod guard;
mod machine;
mod nodes;
pub mod objects;
mod promises;
mod random;
mod replica;
mod rest;
pub mod scale;
mod search;
mod simulation;
mod truth;
mod users;

pub use failure::{Failure, Promise};
pub use guard::Guard;
pub use machine::{Agent, Form};
pub use random::run_seed;
pub use search::Search;
pub use simulation::{Simulation, Tally};
pub use users::PROFILES;
