use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Module, ProfileFile, audit::AuditedVersion};

/// The file that every node should have.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "berth.operator",
    version = "v1",
    kind = "ResolvedProfile",
    doc = "The last good version of a profile, merged with its bases. The controller writes it and the agents install it.",
    printcolumn = r#"{"name": "Path", "type": "string", "jsonPath": ".spec.path"}"#,
    printcolumn = r#"{"name": "Digest", "type": "string", "jsonPath": ".spec.digest"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ResolvedProfileSpec {
    /// The security module that the profile is for. An agent ignores those that it does not know.
    pub module: String,
    /// What a pod names to use the profile.
    pub path: String,
    /// Identifies this version. It covers the content and the edits that led to it.
    pub digest: Digest,
    /// The text of the file.
    pub content: String,
    /// Present if this version is only audited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<AuditedVersion>,
}

impl ResolvedProfile {
    /// What this carries, unless it is for an unknown module or its name and path disagree.
    pub fn file(&self) -> Option<ProfileFile> {
        ProfileFile::referred_to(Module::of_word(&self.spec.module)?, &self.spec.path)
            .filter(|file| self.metadata.name == Some(file.resolved_name()))
    }
}
