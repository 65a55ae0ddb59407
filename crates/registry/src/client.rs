//! The part of the OCI distribution protocol that Berth needs. The `oci-client` crate reads a manifest of any size into
//! memory, which a controller in the path of every pod cannot afford.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use regex_lite::Regex;
use reqwest::{Certificate, Client, Method, Response, StatusCode, Url, header};
use serde_json::{Value, json};

use crate::{MANIFEST, Manifest, digest_of};

/// The most bytes in any answer. The API server stores no larger profile.
const MAX_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(15);
const ACCEPT: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";

static REFERENCE: LazyLock<Result<Regex, regex_lite::Error>> = LazyLock::new(|| {
    let (host, step) = (
        r"localhost(?::\d+)?|[\w-]+(?:(?:\.[\w-]+)+(?::\d+)?|:\d+)",
        "[a-z0-9]+(?:[._-]+[a-z0-9]+)*",
    );
    Regex::new(&format!(
        r"^(?:oci://)?({host})/({step}(?:/{step})*)(?::(\w[\w.-]*))?(?:@(sha256:[0-9a-f]{{64}}))?$"
    ))
});

/// How registries are reached.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Access {
    /// The registries that have no TLS, each as `host:port`.
    pub plain_http: Vec<String>,
    /// Certificate authorities in PEM, besides the public ones.
    pub ca: String,
    /// `user:password` in Base64, by registry. The empty name stands for any.
    #[serde(skip)]
    logins: BTreeMap<String, String>,
}

impl std::fmt::Debug for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Access")
            .field("plain_http", &self.plain_http)
            .finish_non_exhaustive()
    }
}

impl Access {
    /// Logs in to whichever registry is asked.
    pub fn log_in(&mut self, user: &str, password: &str) {
        self.logins = [(
            String::new(),
            BASE64_STANDARD.encode(format!("{user}:{password}")),
        )]
        .into();
    }

    /// Takes the logins in a Docker `config.json`. The first for a registry wins.
    pub fn add_logins(&mut self, config: &[u8]) -> Result<()> {
        let config: Value = serde_json::from_slice(config)?;
        for (server, login) in config["auths"].as_object().into_iter().flatten() {
            let host = server
                .rsplit("://")
                .next()
                .and_then(|rest| rest.split('/').next())
                .filter(|host| !host.is_empty());
            let pair = || {
                Some(BASE64_STANDARD.encode(format!(
                    "{}:{}",
                    login["username"].as_str()?,
                    login["password"].as_str()?
                )))
            };
            if let Some((host, login)) =
                host.zip(pair().or_else(|| Some(login["auth"].as_str()?.into())))
            {
                self.logins.entry(host.into()).or_insert(login);
            }
        }
        Ok(())
    }
}

/// One repository of a registry, and a tag or digest in it.
pub struct Repository {
    http: Client,
    base: Url,
    pub(crate) target: String,
    login: Option<String>,
    authorization: Mutex<Option<String>>,
}

async fn read(mut response: Response) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(reqwest::Error::without_url)?
    {
        ensure!(
            bytes.len() + chunk.len() <= MAX_BYTES,
            "the registry's answer is over {} MiB",
            MAX_BYTES >> 20
        );
        bytes.extend(chunk);
    }
    Ok(bytes)
}

fn accepted(response: Response) -> Result<Response> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            bail!("the registry answers {status}; check the name, and the login or pull secret")
        }
        status => bail!("the registry answers {status}"),
    }
}

impl Repository {
    /// Reads a reference. Nothing is sent yet.
    pub fn open(reference: &str, access: &Access) -> Result<Self> {
        let parts = REFERENCE
            .as_ref()
            .ok()
            .and_then(|pattern| pattern.captures(reference));
        let parts =
            parts.context("write the reference as HOST/NAME:TAG or HOST/NAME@sha256:HASH")?;
        let plain = access
            .plain_http
            .iter()
            .any(|host| *host == parts[1] || host == "*");
        // The image has no certificates of its own.
        let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .filter_map(|root| Certificate::from_der(root).ok());
        let own = Certificate::from_pem_bundle(access.ca.as_bytes())
            .context("the registry's CA is not valid PEM")?;
        let http = Client::builder()
            .tls_certs_only(public.chain(own))
            .https_only(!plain)
            .timeout(TIMEOUT)
            .user_agent("berth");
        Ok(Self {
            http: http.build()?,
            base: format!(
                "http{}://{}/v2/{}/",
                if plain { "" } else { "s" },
                &parts[1],
                &parts[2]
            )
            .parse()?,
            target: parts
                .get(4)
                .or(parts.get(3))
                .map_or("latest", |part| part.as_str())
                .into(),
            login: access
                .logins
                .get(&parts[1])
                .or(access.logins.get(""))
                .map(|login| format!("Basic {login}")),
            authorization: Mutex::default(),
        })
    }

    /// What to send as `Authorization` after this challenge.
    async fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let Some(rest) = challenge.strip_prefix("Bearer ") else {
            return Ok(self.login.clone());
        };
        let field = |name: &str| rest.split_once(&format!("{name}=\""))?.1.split('"').next();
        let mut url: Url = field("realm")
            .context("the registry names no token service")?
            .parse()?;
        url.query_pairs_mut().extend_pairs(
            ["service", "scope"]
                .iter()
                .filter_map(|name| Some((name, field(name)?))),
        );
        let request = self
            .login
            .iter()
            .fold(self.http.get(url), |request, login| {
                request.header(header::AUTHORIZATION, login)
            });
        let grant: Value = serde_json::from_slice(&read(accepted(request.send().await?)?).await?)?;
        Ok(grant["token"]
            .as_str()
            .or(grant["access_token"].as_str())
            .map(|token| format!("Bearer {token}")))
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        (type_, body): (&str, &[u8]),
    ) -> Result<Response> {
        let attempt = async || {
            let mut request = self
                .http
                .request(method.clone(), url.clone())
                .header(header::ACCEPT, ACCEPT);
            if method != Method::GET {
                request = request
                    .header(header::CONTENT_TYPE, type_)
                    .header(header::CONTENT_LENGTH, body.len())
                    .body(body.to_vec());
            }
            if let Some(value) = self
                .authorization
                .lock()
                .clone()
                .filter(|_| url.origin() == self.base.origin())
            {
                request = request.header(header::AUTHORIZATION, value);
            }
            request
                .send()
                .await
                .map_err(reqwest::Error::without_url)
                .context("cannot reach the registry")
        };
        let response = attempt().await?;
        // A server that the registry redirects to must not be able to ask for the login.
        let is_challenge = response.status() == StatusCode::UNAUTHORIZED
            && response.url().origin() == self.base.origin();
        let challenge = response
            .headers()
            .get(header::WWW_AUTHENTICATE)
            .and_then(|value| value.to_str().ok());
        let Some(challenge) = challenge.filter(|_| is_challenge) else {
            return Ok(response);
        };
        *self.authorization.lock() = self.answer(challenge).await?;
        attempt().await
    }

    /// `None` if there is no such thing. What is asked for by digest must have that digest.
    async fn get(&self, folder: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let is_plain = name.starts_with(char::is_alphanumeric) || name.starts_with('_');
        ensure!(
            is_plain
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c)),
            "the manifest is malformed"
        );
        let response = self
            .send(
                Method::GET,
                self.base.join(&format!("{folder}/{name}"))?,
                ("", &[]),
            )
            .await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = read(accepted(response)?).await?;
        let by_digest = folder == "blobs" || folder == "manifests" && name.contains(':');
        ensure!(
            !by_digest || digest_of(&bytes) == name,
            "the registry's content does not match the digest {name}"
        );
        Ok(Some(bytes))
    }

    pub(crate) async fn listing(&self, folder: &str, name: &str) -> Result<Option<Manifest>> {
        let parse = |bytes: Vec<u8>| {
            Ok(Manifest {
                digest: digest_of(&bytes),
                body: serde_json::from_slice(&bytes).context("the manifest is not JSON")?,
            })
        };
        self.get(folder, name).await?.map(parse).transpose()
    }

    pub(crate) async fn manifest(&self, name: &str) -> Result<Option<Manifest>> {
        self.listing("manifests", name).await
    }

    pub(crate) async fn blob(&self, descriptor: &Value) -> Result<Vec<u8>> {
        let fits = descriptor["size"]
            .as_u64()
            .is_some_and(|size| size <= MAX_BYTES as u64);
        ensure!(
            fits,
            "a file of the artifact is over {} MiB",
            MAX_BYTES >> 20
        );
        self.get("blobs", descriptor["digest"].as_str().unwrap_or_default())
            .await?
            .context("a file of the artifact is missing")
    }

    /// Stores bytes, and gives their descriptor.
    pub(crate) async fn upload(&self, type_: &str, bytes: &[u8]) -> Result<Value> {
        const BYTES: &str = "application/octet-stream";
        ensure!(
            bytes.len() <= MAX_BYTES,
            "the profile is over {} MiB, so nobody could pull it",
            MAX_BYTES >> 20
        );
        let started = accepted(
            self.send(
                Method::POST,
                self.base.join("blobs/uploads/")?,
                (BYTES, &[]),
            )
            .await?,
        )?;
        let location = started
            .headers()
            .get(header::LOCATION)
            .context("the registry says nowhere to upload to")?;
        let mut url = self.base.join(location.to_str()?)?;
        url.query_pairs_mut()
            .append_pair("digest", &digest_of(bytes));
        accepted(self.send(Method::PUT, url, (BYTES, bytes)).await?)?;
        Ok(json!({"mediaType": type_, "digest": digest_of(bytes), "size": bytes.len()}))
    }

    pub(crate) async fn put_manifest(&self, bytes: &[u8]) -> Result<()> {
        let url = self.base.join(&format!("manifests/{}", self.target))?;
        accepted(self.send(Method::PUT, url, (MANIFEST, bytes)).await?).map(drop)
    }
}
