//! Berth as shipped, on real clusters. Each module is a tier, and `.config/nextest.toml` schedules by their names.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "helpers fail their test"
)]

mod alone;
mod api_server;
mod machines;
mod own;
mod shared;
mod support;
