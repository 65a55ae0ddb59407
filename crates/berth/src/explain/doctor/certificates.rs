//! Whether the API server can trust the webhooks.

use base64::{Engine, prelude::BASE64_STANDARD};
use berth_api::names;
use berth_mutate::{items, text};
use jiff::{SignedDuration, Timestamp};

use crate::explain::{Finding, health::CONFIGURATIONS, snapshot::Snapshot};

/// When the last certificate of a bundle expires.
fn expiry(bundle: &str) -> Option<Timestamp> {
    let blocks = pem::parse_many(BASE64_STANDARD.decode(bundle).ok()?).ok()?;
    let end = |block: &pem::Pem| {
        Timestamp::from_second(
            x509_parser::parse_x509_certificate(block.contents())
                .ok()?
                .1
                .validity()
                .not_after
                .timestamp(),
        )
        .ok()
    };
    blocks.iter().filter_map(end).max()
}

pub(super) fn check(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (kind, name) in CONFIGURATIONS
        .iter()
        .flat_map(|kind| names::WEBHOOK_CONFIGURATIONS.map(|name| (kind, name)))
    {
        let subject = format!("{kind} {name}");
        let Some(found) = snapshot.get(kind, name) else {
            continue;
        };
        let next = "Read the controller's log, or renew the Secret in tls.secretName.";
        match items(&found["webhooks"])
            .iter()
            .map(|webhook| expiry(text(&webhook["clientConfig"]["caBundle"])))
            .min()
        {
            Some(None) => findings.push(Finding::new(
                "error",
                subject,
                "An entry has no CA, so the API server cannot call it.",
                next,
            )),
            Some(Some(end)) if end < Timestamp::now() + SignedDuration::from_hours(24 * 7) => {
                findings.push(Finding::new(
                    "error",
                    subject,
                    format!("Its CA is valid only until {end}."),
                    next,
                ));
            }
            _ => {}
        }
    }
    findings
}
