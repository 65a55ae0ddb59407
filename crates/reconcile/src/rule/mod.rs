//! Sidecars, bindings and prerequisites: their webhooks, their proof, and their status.

pub(crate) mod binding;
pub(crate) mod prerequisite;
pub(crate) mod probe;
pub(crate) mod pull_secrets;
mod readiness;
pub(crate) mod sidecar;
pub(crate) mod webhooks;
