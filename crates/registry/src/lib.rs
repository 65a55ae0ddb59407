//! Profiles as OCI artifacts, in the layout of the Security Profiles Operator: one manifest, and one layer of YAML for
//! each platform.
//!
//! A file can be fetched only from a [`Verified`] manifest, and only [`Repository::verify`] makes one.

mod challenge;
mod client;
mod http;
mod logins;
mod reference;
mod referrers;
mod signatures;
mod trust;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
pub use client::{Access, Repository};
pub use logins::{Helper, Login, LoginFile, stored_login};
use oci_spec::image::{
    ANNOTATION_TITLE, Descriptor, ImageManifest, ImageManifestBuilder, MediaType, SCHEMA_VERSION,
};
pub use reference::Reference;
use sha2::{Digest, Sha256};
pub use trust::{Identity, Trust};

/// A manifest whose signatures have not been looked at.
pub struct Manifest {
    digest: String,
    bytes: Vec<u8>,
}

impl Manifest {
    fn new(bytes: Vec<u8>) -> Self {
        Self {
            digest: digest_of(&bytes),
            bytes,
        }
    }

    /// `sha256:` and the hash of its bytes.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    fn layers(&self) -> Result<Vec<Descriptor>> {
        let manifest: ImageManifest = serde_json::from_slice(&self.bytes)
            .context("the manifest is malformed, or is an index of other manifests")?;
        Ok(manifest.layers().clone())
    }
}

/// A manifest that the trust settings accept.
pub struct Verified(Manifest);

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

fn annotation<'a>(descriptor: &'a Descriptor, key: &str) -> Option<&'a str> {
    Some(descriptor.annotations().as_ref()?.get(key)?)
}

/// The name of the file for a platform such as `linux/amd64`, or for all if that is empty.
fn title(platform: &str) -> String {
    format!(
        "profile{}{}.yaml",
        if platform.is_empty() { "" } else { "-" },
        platform.replace(['/', ':'], "-")
    )
}

impl Repository {
    /// The manifest that the reference names at present.
    pub async fn resolve(&self) -> Result<Manifest> {
        self.manifest(&self.reference.target)
            .await?
            .context("the registry has no such artifact; correct the name or the tag")
    }

    /// The profile for a platform, or else the one for all.
    pub async fn fetch(&self, Verified(manifest): &Verified, platform: &str) -> Result<String> {
        let layers = manifest.layers()?;
        let titled = |title: String| {
            layers
                .iter()
                .find(|layer| annotation(layer, ANNOTATION_TITLE) == Some(&title))
        };
        let layer = titled(title(platform)).or_else(|| titled(title("")));
        let layer = layer.with_context(|| {
            format!(
                "the artifact has neither {} nor profile.yaml",
                title(platform)
            )
        })?;
        String::from_utf8(self.blob(layer).await?).context("the artifact's file is not text")
    }

    /// Stores a profile for each platform under the reference's tag, and gives the digest.
    pub async fn push(
        &self,
        files: &[(String, String)],
        annotations: &BTreeMap<String, String>,
    ) -> Result<String> {
        ensure!(
            !self.reference.target.contains(':'),
            "the digest follows from the content; give a tag"
        );
        let mut layers = Vec::new();
        for (platform, text) in files {
            let mut layer = self.upload(MediaType::ImageLayer, text.as_bytes()).await?;
            layer.set_annotations(Some([(ANNOTATION_TITLE.into(), title(platform))].into()));
            layers.push(layer);
        }
        let config = self.upload(MediaType::EmptyJSON, b"{}").await?;
        let mut manifest = ImageManifestBuilder::default()
            .schema_version(SCHEMA_VERSION)
            .media_type(MediaType::ImageManifest)
            .artifact_type("application/vnd.unknown.config.v1+json")
            .config(config)
            .layers(layers)
            .build()?;
        manifest.set_annotations(Some(annotations.clone().into_iter().collect()));
        // A `Value` sorts its keys, so that the same files always get the same digest.
        let bytes = serde_json::to_value(manifest)?.to_string().into_bytes();
        self.put_manifest(&bytes).await?;
        Ok(digest_of(&bytes))
    }
}
