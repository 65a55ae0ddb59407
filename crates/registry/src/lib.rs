//! Profiles as OCI artifacts, in the layout of the Security Profiles Operator: one manifest, and one layer of YAML for
//! each platform.
//!
//! A file can be fetched only from a [`Verified`] manifest, and only [`Repository::verify`] makes one.

mod client;
mod signatures;
mod trust;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
pub use client::{Access, Repository};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
pub use trust::{Identity, Trust};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const TITLE: &str = "org.opencontainers.image.title";

/// A manifest whose signatures have not been looked at.
pub struct Manifest {
    digest: String,
    body: Value,
}

impl Manifest {
    /// `sha256:` and the hash of its bytes.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    fn list(&self, key: &str) -> &[Value] {
        self.body[key].as_array().map_or(&[], Vec::as_slice)
    }
}

/// A manifest that the trust settings accept.
pub struct Verified(Manifest);

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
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
        self.manifest(&self.target)
            .await?
            .context("the registry has no such artifact; correct the name or the tag")
    }

    /// The profile for a platform, or else the one for all.
    pub async fn fetch(&self, Verified(manifest): &Verified, platform: &str) -> Result<String> {
        let titled = |title: String| {
            manifest
                .list("layers")
                .iter()
                .find(|layer| layer["annotations"][TITLE] == title)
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
            !self.target.contains(':'),
            "the digest follows from the content; give a tag"
        );
        let mut layers = Vec::new();
        for (platform, text) in files {
            let mut layer = self
                .upload("application/vnd.oci.image.layer.v1.tar", text.as_bytes())
                .await?;
            layer["annotations"] = json!({TITLE: title(platform)});
            layers.push(layer);
        }
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "artifactType": "application/vnd.unknown.config.v1+json",
            "config": self.upload("application/vnd.oci.empty.v1+json", b"{}").await?,
            "layers": layers,
            "annotations": annotations,
        });
        let bytes = manifest.to_string().into_bytes();
        self.put_manifest(&bytes).await?;
        Ok(digest_of(&bytes))
    }
}
