//! Finds the signatures that cosign has stored beside an artifact.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::{Manifest, Repository, Trust, Verified, trust::Judge};

/// How many signatures of each format are looked at, the newest first.
const MAX_SIGNATURES: usize = 16;

impl Repository {
    /// Accepts a manifest if one of its signatures is trusted. Every doubt is a refusal.
    pub async fn verify(&self, manifest: Manifest, trust: &Trust) -> Result<Verified> {
        if !trust.insecure_skip_signatures {
            let search = self.find_trusted(manifest.digest(), Judge::new(trust)?);
            let found = tokio::time::timeout(Duration::from_secs(30), search).await;
            found
                .context("the registry is too slow")
                .flatten()
                .with_context(|| format!("{} is refused", manifest.digest()))?;
        }
        Ok(Verified(manifest))
    }

    async fn find_trusted(&self, digest: &str, judge: Judge) -> Result<()> {
        let (tag, mut reason) = (
            digest.replace(':', "-"),
            anyhow!("it is not signed; sign it with cosign"),
        );
        let mut settles = |verdict: Result<()>| verdict.map_err(|error| reason = error).is_ok();

        // Since version 3, cosign stores bundles that refer to the artifact. Older registries list them under a tag.
        let index = match self.listing("referrers", digest).await {
            Ok(Some(index)) => Some(index),
            _ => self.manifest(&tag).await?,
        };
        for referrer in index
            .iter()
            .flat_map(|index| index.list("manifests"))
            .rev()
            .take(MAX_SIGNATURES)
        {
            let Some(manifest) = self
                .manifest(referrer["digest"].as_str().unwrap_or_default())
                .await?
            else {
                continue;
            };
            let layer = &manifest.body["layers"][0];
            let is_bundle = layer["mediaType"]
                .as_str()
                .is_some_and(|type_| type_.starts_with("application/vnd.dev.sigstore.bundle"));
            if is_bundle
                && settles(
                    self.blob(layer)
                        .await
                        .and_then(|bundle| judge.bundle(digest, &bundle)),
                )
            {
                return Ok(());
            }
        }
        let older = self.manifest(&format!("{tag}.sig")).await?;
        for layer in older
            .iter()
            .flat_map(|manifest| manifest.list("layers"))
            .rev()
            .take(MAX_SIGNATURES)
        {
            if settles(
                self.blob(layer)
                    .await
                    .and_then(|payload| judge.payload(digest, &payload, &layer["annotations"])),
            ) {
                return Ok(());
            }
        }
        Err(reason)
    }
}
