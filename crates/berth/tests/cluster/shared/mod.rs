//! Tests that run side by side on the shared cluster, each with a namespace and a prefix for its names.

mod bindings;
mod deletion;
mod denials;
mod fatal_edits;
mod hardening;
mod policies;
mod profiles;
mod recording;
mod repair;
mod restart;
mod runtimes;
mod sensors;
mod sidecars;
mod startup;
