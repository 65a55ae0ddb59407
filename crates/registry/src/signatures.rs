//! Finds the signatures that cosign has stored beside an artifact.
//!
//! Since version 3 they are bundles that refer to the artifact. Before, they were the layers under a `.sig` tag.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use serde_json::json;

use crate::{
    Manifest, Repository, Trust, Verified,
    referrers::{Label, Referrer, is_bundle},
    trust::{Attestation, Judge},
};

/// How many are fetched of the bundles, of the older signatures, and of the other referrers.
const MAX_FETCHED: usize = 256;
const TIME_LIMIT: Duration = Duration::from_secs(30);

impl Repository {
    /// Accepts a manifest if one of its signatures is trusted. Every doubt is a refusal.
    pub async fn verify(&self, manifest: Manifest, trust: &Trust) -> Result<Verified> {
        if !trust.insecure_skip_signatures {
            let search = Search {
                repository: self,
                digest: manifest.digest(),
                judge: Judge::new(trust)?,
                rejection: None,
                gap: None,
            };
            let found = tokio::time::timeout(TIME_LIMIT, search.run()).await;
            let too_slow = |_| {
                let seconds = TIME_LIMIT.as_secs();
                anyhow!(
                    "the registry is too slow: the search for its signature is limited to {seconds} s"
                )
            };
            found
                .map_err(too_slow)
                .flatten()
                .with_context(|| format!("{} is refused", manifest.digest()))?;
        }
        Ok(Verified(manifest))
    }
}

/// The search for one trusted signature. Its steps say whether they have found it.
struct Search<'a> {
    repository: &'a Repository,
    digest: &'a str,
    judge: Judge,
    /// What is wrong with a signature that was found.
    rejection: Option<Error>,
    /// Why a signature may have been missed. With one, the artifact is never called unsigned.
    gap: Option<Error>,
}

impl Search<'_> {
    async fn run(mut self) -> Result<()> {
        let mut referrers = self.repository.referrers(self.digest).await;
        self.gap = referrers
            .gap
            .map(|gap| gap.context("its referrers cannot all be listed"));
        referrers.found.sort_by_key(|referrer| referrer.label);
        let (bundles, others): (Vec<_>, Vec<_>) = referrers
            .found
            .into_iter()
            .partition(|referrer| referrer.label >= Label::Bundle);

        // The others come last, so that no number of them can use up the time.
        let is_trusted = self.try_referrers(&bundles, "Sigstore bundles").await
            || self.try_older_format().await
            || self.try_referrers(&others, "other referrers").await;
        if is_trusted {
            return Ok(());
        }
        Err(self.refusal())
    }

    fn refusal(self) -> Error {
        match (self.rejection, self.gap) {
            (None, None) => anyhow!("it is not signed; sign it with cosign"),
            (Some(rejection), None) => rejection,
            (Some(rejection), Some(gap)) if !rejection.is::<Attestation>() => gap.context(format!(
                "{rejection:#}, and the search for another is incomplete"
            )),
            (_, Some(gap)) => gap.context("the search for its signature is incomplete"),
        }
    }

    /// What to fetch of a list whose likeliest and newest entries are at its end.
    fn within_limit<'l, T>(&mut self, list: &'l [T], what: &str) -> Vec<&'l T> {
        if list.len() > MAX_FETCHED {
            self.gap.get_or_insert(anyhow!(
                "it has {} {what}, and the limit is {MAX_FETCHED}; delete some, or sign it again",
                list.len()
            ));
        }
        list.iter().rev().take(MAX_FETCHED).collect()
    }

    /// What cannot be fetched does not end the search, since a later signature may do.
    fn note_failure<T>(&mut self, fetched: Result<T>) -> Option<T> {
        match fetched {
            Ok(value) => Some(value),
            Err(error) => {
                self.gap.get_or_insert(error);
                None
            }
        }
    }

    /// The first rejection is kept, except that any signature says more than an attestation.
    fn accepts(&mut self, verdict: Result<()>) -> bool {
        let Err(error) = verdict else {
            return true;
        };
        if self.rejection.as_ref().is_none_or(Error::is::<Attestation>) {
            self.rejection = Some(error);
        }
        false
    }

    async fn try_referrers(&mut self, referrers: &[Referrer], what: &str) -> bool {
        for referrer in self.within_limit(referrers, what) {
            let fetched = self.bundle_of(referrer).await;
            if let Some(bundle) = self.note_failure(fetched).flatten()
                && self.accepts(self.judge.bundle(self.digest, &bundle))
            {
                return true;
            }
        }
        false
    }

    /// `None` if the referrer is gone, or is something else.
    async fn bundle_of(&self, referrer: &Referrer) -> Result<Option<Vec<u8>>> {
        let manifest = self.repository.manifest(referrer.digest.as_ref()).await?;
        let layers = manifest.and_then(|manifest| manifest.layers().ok());
        match layers.as_deref() {
            Some([layer, ..]) if is_bundle(layer.media_type()) => {
                Ok(Some(self.repository.blob(layer).await?))
            }
            _ => Ok(None),
        }
    }

    async fn try_older_format(&mut self) -> bool {
        let tag = format!("{}.sig", self.digest.replace(':', "-"));
        let fetched = self.repository.manifest(&tag).await;
        let Some(manifest) = self.note_failure(fetched).flatten() else {
            return false;
        };
        let layers = self.note_failure(manifest.layers()).unwrap_or_default();
        for layer in self.within_limit(&layers, "signatures under its .sig tag") {
            let fetched = self.repository.blob(layer).await;
            let annotations = json!(layer.annotations());
            if let Some(payload) = self.note_failure(fetched)
                && self.accepts(self.judge.payload(self.digest, &payload, &annotations))
            {
                return true;
            }
        }
        false
    }
}
