//! Reading and writing documents.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::disallowed_methods,
    reason = "helpers fail their test, and kubectl needs files"
)]

mod generate;
mod reading;
mod with_kubectl;
