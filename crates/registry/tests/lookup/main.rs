//! References and logins, with no network.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

mod logins;
mod references;
