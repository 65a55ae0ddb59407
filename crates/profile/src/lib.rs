//! Checks, merges and renders security profiles.
//!
//! Everything here is a function of its arguments: the same input gives the same bytes and the same messages.

mod message;
pub mod seccomp;
