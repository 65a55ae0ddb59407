//! Lists what refers to an artifact: its signatures, among SBOMs, scan results and the like.

use anyhow::{Context, Result, bail, ensure};
use nom_rfc8288::complete::{LinkData, link_lenient};
use oci_spec::image::{Descriptor, Digest, ImageIndex, MediaType};
use reqwest::{Method, Response, StatusCode, Url, header};
use serde_json::{Value, json};

use crate::{Repository, annotation, http, trust::SIGNATURE_PREDICATE};

const MAX_PAGES: usize = 500;
const MAX_REFERRERS: usize = 10_000;
const PREDICATE: &str = "dev.sigstore.bundle.predicateType";

/// What the list says that a referrer is. The greater is the likelier to be a signature.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Label {
    Other,
    /// Some registries and clients give no type, or that of the empty configuration.
    Unknown,
    /// A signature or an attestation.
    Bundle,
    Signature,
}

pub(crate) struct Referrer {
    pub digest: Digest,
    pub label: Label,
}

/// The referrers in the order of the registry, as far as they could be listed.
#[derive(Default)]
pub(crate) struct Referrers {
    pub found: Vec<Referrer>,
    /// Why there may be more.
    pub gap: Option<anyhow::Error>,
}

pub(crate) fn is_bundle(type_: &MediaType) -> bool {
    type_
        .to_string()
        .starts_with("application/vnd.dev.sigstore.bundle")
}

fn label(descriptor: &Descriptor) -> Label {
    match (
        annotation(descriptor, PREDICATE),
        descriptor.artifact_type(),
    ) {
        (Some(SIGNATURE_PREDICATE), _) => Label::Signature,
        (None, Some(type_)) if is_bundle(type_) => Label::Bundle,
        (None, None | Some(MediaType::EmptyJSON)) => Label::Unknown,
        _ => Label::Other,
    }
}

/// Adds the entries of an index.
fn add(found: &mut Vec<Referrer>, index: &[u8]) -> Result<()> {
    const MALFORMED: &str = "the registry's answer is not an index";
    let mut index: Value = serde_json::from_slice(index).context(MALFORMED)?;
    // Registries in Go write an empty list as null.
    if let Some(manifests @ Value::Null) = index.get_mut("manifests") {
        *manifests = json!([]);
    }
    let index: ImageIndex = serde_json::from_value(index).context(MALFORMED)?;
    for descriptor in index.manifests() {
        ensure!(
            found.len() < MAX_REFERRERS,
            "there are more than {MAX_REFERRERS}, which is the limit; delete some"
        );
        found.push(Referrer {
            digest: descriptor.digest().clone(),
            label: label(descriptor),
        });
    }
    Ok(())
}

fn is_next(link: &LinkData<'_>) -> bool {
    link.params
        .iter()
        .filter(|parameter| parameter.key.eq_ignore_ascii_case("rel"))
        .filter_map(|parameter| parameter.val.as_deref())
        .flat_map(str::split_whitespace)
        .any(|relation| relation.eq_ignore_ascii_case("next"))
}

fn next_page(response: &Response) -> Result<Option<Url>> {
    const MALFORMED: &str = "the registry's Link header is malformed";
    for line in http::header_lines(response, header::LINK) {
        let links = link_lenient(&line).ok().context(MALFORMED)?;
        if let Some(link) = links.into_iter().flatten().find(is_next) {
            return Ok(Some(response.url().join(link.url).context(MALFORMED)?));
        }
    }
    Ok(None)
}

/// Registries differ in how they answer for a path that they do not know.
fn lacks_referrers_api(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 404 | 405 | 406 | 501)
}

impl Repository {
    pub(crate) async fn referrers(&self, digest: &str) -> Referrers {
        let mut referrers = Referrers::default();
        referrers.gap = self.list_pages(digest, &mut referrers.found).await.err();
        if referrers.found.is_empty()
            && let Err(error) = self.list_tag(digest, &mut referrers.found).await
        {
            referrers.gap = Some(error);
        }
        referrers
    }

    async fn list_pages(&self, digest: &str, found: &mut Vec<Referrer>) -> Result<()> {
        let mut url = self.url(&format!("referrers/{digest}"))?;
        for page in 0..MAX_PAGES {
            let response = self.send(Method::GET, url, None).await?;
            if page == 0 && lacks_referrers_api(response.status()) {
                return Ok(());
            }
            let next = next_page(&response);
            add(found, &http::read(self.accepted(response)?).await?)?;
            match next? {
                Some(next) => url = next,
                None => return Ok(()),
            }
        }
        bail!("there are more than {MAX_PAGES} pages, which is the limit; delete some referrers")
    }

    /// For a registry without the API, clients keep the list under a tag.
    async fn list_tag(&self, digest: &str, found: &mut Vec<Referrer>) -> Result<()> {
        match self.manifest(&digest.replace(':', "-")).await? {
            Some(index) => add(found, &index.bytes),
            None => Ok(()),
        }
    }
}
