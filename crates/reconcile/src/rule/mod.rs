//! Sidecars, bindings, policies and prerequisites: their webhooks, their proof, and their status.

pub(crate) mod binding;
mod entries;
pub(crate) mod missed;
mod node_survey;
pub(crate) mod pod_security;
pub(crate) mod policy;
pub(crate) mod policy_webhooks;
pub(crate) mod prerequisite;
pub(crate) mod probe;
pub(crate) mod pull_secrets;
mod readiness;
pub(crate) mod rollout;
pub mod rollout_status;
pub(crate) mod sidecar;
mod sidecar_guards;
pub(crate) mod sidecar_webhooks;
