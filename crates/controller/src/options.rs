//! How a replica is configured.

use std::time::Duration;

use berth_index::Settings;
use berth_profile::Policy;
use berth_registry::{Access, Trust};
use jiff::SignedDuration;

/// How a replica is configured.
#[derive(Clone, Debug)]
pub struct Options {
    /// The name of this replica's pod.
    pub identity: String,
    /// How pods and nodes are held.
    pub settings: Settings,
    /// What profiles may allow.
    pub policy: Policy,
    /// How bases in registries are pulled, if they are.
    pub registries: Option<Registries>,
    /// The port of the webhooks.
    pub webhook_port: u16,
    /// The port of the probes and metrics.
    pub metrics_port: u16,
    /// A Secret with a certificate that someone else issues.
    pub tls_secret: Option<String>,
    /// How long a certificate that Berth issues is valid.
    pub certificate_lifetime: Duration,
}

/// How bases are pulled.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registries {
    /// Whose signatures count.
    #[serde(flatten)]
    pub(crate) trust: Trust,
    #[serde(flatten)]
    pub(crate) access: Access,
    /// Secrets in Berth's namespace.
    pub(crate) pull_secrets: Vec<String>,
    /// How often a tag is looked up again.
    pub refresh: SignedDuration,
    /// Which of an artifact's files to take.
    pub(crate) platform: String,
}
