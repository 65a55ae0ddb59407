//! Profiles that belong to one namespace: those of tenants, and the results of recordings.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail their test")]

mod ceiling;
mod cluster;
mod quota;
mod recording_again;
mod results;
mod users;
