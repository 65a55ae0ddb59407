//! Asking the API server which version of a profile is the latest.
//!
//! A pod that names its node, and a static pod, pass no gate. They can arrive before the controller has published an
//! edit, and the agent's watch of the published versions then shows nothing amiss.

use std::time::Duration;

use berth_api::{Condition, Digest, Kind, Phase, ProfileFile, ProfileStatus};
use berth_runtime::within;
use kube::{Client, api::GetParams, core::Request};
use serde::Deserialize;

const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer chains of bases are not followed to their end.
const MAX_BASES: usize = 8;

/// What a read of a profile showed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Latest {
    /// This version, since the controller has dealt with every edit.
    Version(Digest),
    /// No profile has this file any more, so what is published is all there is.
    WhateverIsPublished,
    /// The controller has yet to publish an edit.
    Unpublished,
    /// The API server did not say.
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Profile {
    metadata: Metadata,
    spec: Spec,
    status: ProfileStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    base_profile_name: Option<String>,
}

impl Profile {
    /// An edit that the controller has refused counts as dealt with: the last good version is then the latest.
    pub fn latest(&self) -> Latest {
        let ready = self.status.condition(Condition::READY);
        let is_judged =
            ready.and_then(|ready| ready.observed_generation) == Some(self.metadata.generation);
        if !is_judged || self.status.status == Some(Phase::Pending) {
            return Latest::Unpublished;
        }
        self.status
            .digest
            .map_or(Latest::WhateverIsPublished, Latest::Version)
    }

    /// The profile that it is based on. One in a registry, or a built-in one, is no object.
    fn base(self) -> Option<String> {
        self.spec
            .base_profile_name
            .filter(|name| berth_api::is_subdomain(name))
    }
}

pub(super) async fn latest(client: &Client, file: &ProfileFile) -> Latest {
    read_latest(client, file).await.unwrap_or_else(|error| {
        tracing::warn!(%file, error = format!("{error:#}"), "cannot read a profile");
        Latest::Unknown
    })
}

async fn read_latest(client: &Client, file: &ProfileFile) -> anyhow::Result<Latest> {
    for (kind, name) in possible_owners(file) {
        let Some(profile) = read(client, kind, name).await? else {
            continue;
        };
        let latest = profile.latest();
        if latest == Latest::WhateverIsPublished {
            continue;
        }
        if has_unpublished_base(client, kind, profile).await? {
            return Ok(Latest::Unpublished);
        }
        return Ok(latest);
    }
    Ok(Latest::WhateverIsPublished)
}

/// Two kinds make SELinux modules, and the seccomp profiles `a` and `a.json` have the same file.
fn possible_owners(file: &ProfileFile) -> Vec<(Kind, &str)> {
    let kinds = file.module().kinds().iter();
    let mut owners: Vec<(Kind, &str)> = kinds.map(|kind| (*kind, file.stem())).collect();
    if file.name() != file.stem() {
        owners.push((Kind::Seccomp, file.name()));
    }
    owners
}

async fn has_unpublished_base(
    client: &Client,
    kind: Kind,
    mut profile: Profile,
) -> anyhow::Result<bool> {
    for _ in 0..MAX_BASES {
        let Some(name) = profile.base() else { break };
        let Some(base) = read(client, kind, &name).await? else {
            break;
        };
        if base.latest() == Latest::Unpublished {
            return Ok(true);
        }
        profile = base;
    }
    Ok(false)
}

async fn read(client: &Client, kind: Kind, name: &str) -> anyhow::Result<Option<Profile>> {
    let resource = kind.resource();
    let profiles = Request::new(format!(
        "/apis/{}/{}",
        resource.api_version, resource.plural
    ));
    let request = profiles.get(name, &GetParams::default())?;
    match within(READ_TIMEOUT, client.request_text(request)).await {
        Ok(json) => Ok(Some(serde_json::from_str(&json)?)),
        Err(error) if error.status().is_some_and(|status| status.code == 404) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
