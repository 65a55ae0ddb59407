//! Where an artifact is.

use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use oci_spec::{distribution, image::Digest};
use reqwest::Url;

const FORM: &str = "write the reference as HOST/NAME:TAG or HOST/NAME@sha256:HASH";

/// The name of Docker Hub in references. It serves no API.
pub(crate) const DOCKER_HUB: &str = "docker.io";
const DOCKER_HUB_API: &str = "registry-1.docker.io";

/// A registry, a repository in it, and a tag or digest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The registry as it was written, with its port.
    pub host: String,
    /// The repository.
    pub name: String,
    /// The digest if there is one, or else the tag.
    pub target: String,
}

impl Reference {
    /// The host that answers for the registry.
    pub fn api_host(&self) -> &str {
        if self.host == DOCKER_HUB {
            DOCKER_HUB_API
        } else {
            &self.host
        }
    }
}

/// Unlike Docker, Berth assumes no registry, so that a slip of the pen fetches nobody else's profile.
fn is_host(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.:[]".contains(c);
    (text == "localhost" || text.contains(['.', ':']))
        && text.chars().all(is_plain)
        && Url::parse(&format!("https://{text}/")).is_ok()
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.strip_prefix("oci://").unwrap_or(text);
        let (host, rest) = text.split_once('/').context(FORM)?;
        ensure!(is_host(host) && rest.is_ascii(), FORM);
        // `oci-spec` takes no host with an underscore, as Compose names them, and no IPv6 address. It needs the host
        // only to put Docker Hub's short names under `library`.
        let stand_in = if host == DOCKER_HUB {
            host
        } else {
            "localhost"
        };
        let parsed: distribution::Reference = format!("{stand_in}/{rest}").parse().context(FORM)?;
        if let Some(digest) = parsed.digest() {
            let is_sha256 = digest.starts_with("sha256:") && digest.parse::<Digest>().is_ok();
            ensure!(is_sha256, FORM);
        }
        Ok(Self {
            host: host.into(),
            name: parsed.repository().into(),
            target: parsed.digest().or(parsed.tag()).context(FORM)?.into(),
        })
    }
}
