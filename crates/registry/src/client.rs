//! The part of the OCI distribution protocol that Berth needs. The `oci-client` crate reads a manifest of any size into
//! memory, which a controller in the path of every pod cannot afford.

use anyhow::{Context, Result, ensure};
use oci_spec::image::{Descriptor, Digest, MediaType};
use parking_lot::Mutex;
use reqwest::{Method, Response, StatusCode, Url, header};

use crate::{
    Login, Manifest, Reference, challenge, digest_of,
    http::{self, Http, MAX_BYTES, Request, Secret},
};

const ACCEPT: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// How registries are reached.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Access {
    /// The registries that have no TLS, each as `host:port`.
    pub plain_http: Vec<String>,
    /// Certificate authorities in PEM, besides the public ones.
    pub ca: String,
}

/// One repository of a registry, and a tag or digest in it.
pub struct Repository {
    http: Http,
    base: Url,
    pub(crate) reference: Reference,
    login: Option<Login>,
    authorization: Mutex<Option<String>>,
}

impl Repository {
    /// Nothing is sent yet.
    pub fn open(reference: Reference, access: &Access, login: Option<Login>) -> Result<Self> {
        let is_plain = access
            .plain_http
            .iter()
            .any(|host| *host == reference.host || host == "*");
        let scheme = if is_plain { "http" } else { "https" };
        let base = format!("{scheme}://{}/v2/{}/", reference.api_host(), reference.name);
        Ok(Self {
            http: Http::new(&access.ca, is_plain)?,
            base: base.parse()?,
            reference,
            login,
            authorization: Mutex::default(),
        })
    }

    pub(crate) fn url(&self, path: &str) -> Result<Url> {
        Ok(self.base.join(path)?)
    }

    pub(crate) fn accepted(&self, response: Response) -> Result<Response> {
        http::accepted(response, self.login.is_some())
    }

    async fn attempt(&self, request: &Request<'_>) -> Result<Response> {
        let (home, authorization) = (&self.base, self.authorization.lock().clone());
        let secret =
            authorization.map_or(Secret::None, |value| Secret::Authorization { home, value });
        let response = self.http.send(request, &secret).await;
        response.context("cannot reach the registry")
    }

    /// Sends a request, and once more if the registry asks who is calling.
    pub(crate) async fn send(
        &self,
        method: Method,
        url: Url,
        content: Option<(&str, &[u8])>,
    ) -> Result<Response> {
        let actions = if method == Method::GET {
            "pull"
        } else {
            "pull,push"
        };
        let request = Request {
            method,
            url,
            accept: ACCEPT,
            content,
        };
        let response = self.attempt(&request).await?;
        // A server that the registry points to must not be able to ask for the login.
        let is_from_registry = response.url().origin() == self.base.origin();
        let challenges = http::header_lines(&response, header::WWW_AUTHENTICATE);
        if response.status() != StatusCode::UNAUTHORIZED
            || !is_from_registry
            || challenges.is_empty()
        {
            return Ok(response);
        }
        let scope = format!("repository:{}:{actions}", self.reference.name);
        let answer =
            challenge::answer(&self.http, &challenges, &scope, self.login.as_ref()).await?;
        *self.authorization.lock() = answer;
        self.attempt(&request).await
    }

    /// `None` if there is no such thing. What is asked for by digest must have that digest.
    ///
    /// `oci-spec` has checked every tag and digest, so no name leads out of the folder.
    async fn get(&self, folder: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let url = self.url(&format!("{folder}/{name}"))?;
        let response = self.send(Method::GET, url, None).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = http::read(self.accepted(response)?).await?;
        let is_digest = name.contains(':');
        ensure!(
            !is_digest || digest_of(&bytes) == name,
            "the registry's content does not match the digest {name}"
        );
        Ok(Some(bytes))
    }

    pub(crate) async fn manifest(&self, name: &str) -> Result<Option<Manifest>> {
        Ok(self.get("manifests", name).await?.map(Manifest::new))
    }

    pub(crate) async fn blob(&self, descriptor: &Descriptor) -> Result<Vec<u8>> {
        ensure!(
            descriptor.size() <= MAX_BYTES as u64,
            "a file of the artifact is over {} MiB",
            MAX_BYTES >> 20
        );
        self.get("blobs", descriptor.digest().as_ref())
            .await?
            .context("a file of the artifact is missing")
    }

    /// Stores bytes, and gives their descriptor.
    pub(crate) async fn upload(&self, type_: MediaType, bytes: &[u8]) -> Result<Descriptor> {
        const BYTES: &str = "application/octet-stream";
        ensure!(
            bytes.len() <= MAX_BYTES,
            "the profile is over {} MiB, so nobody could pull it",
            MAX_BYTES >> 20
        );
        let uploads = self.url("blobs/uploads/")?;
        let started = self.accepted(self.send(Method::POST, uploads, Some((BYTES, &[]))).await?)?;
        let location = started
            .headers()
            .get(header::LOCATION)
            .context("the registry says nowhere to upload to")?;
        let digest: Digest = digest_of(bytes).parse()?;
        let mut url = started.url().join(location.to_str()?)?;
        url.query_pairs_mut().append_pair("digest", digest.as_ref());
        self.accepted(self.send(Method::PUT, url, Some((BYTES, bytes))).await?)?;
        Ok(Descriptor::new(type_, bytes.len() as u64, digest))
    }

    pub(crate) async fn put_manifest(&self, bytes: &[u8]) -> Result<()> {
        let url = self.url(&format!("manifests/{}", self.reference.target))?;
        let type_ = MediaType::ImageManifest.to_string();
        self.accepted(self.send(Method::PUT, url, Some((&type_, bytes))).await?)?;
        Ok(())
    }
}
