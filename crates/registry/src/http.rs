//! Requests and their limits. A secret goes to one origin, wherever a redirect leads.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Certificate, Client, Method, Response, StatusCode, Url, header, redirect};

/// The most bytes in any answer. The API server stores no larger profile.
pub(crate) const MAX_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(15);

/// A request, apart from who makes it.
pub(crate) struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub accept: &'a str,
    /// The media type and the bytes.
    pub content: Option<(&'a str, &'a [u8])>,
}

/// What only the origin of `home` may see.
pub(crate) enum Secret<'a> {
    None,
    Authorization { home: &'a Url, value: String },
    Content { home: &'a Url },
}

pub(crate) struct Http(Client);

impl Http {
    pub fn new(ca: &str, is_plain: bool) -> Result<Self> {
        // The image has no certificates of its own.
        let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .filter_map(|root| Certificate::from_der(root).ok());
        let own = Certificate::from_pem_bundle(ca.as_bytes())
            .context("the registry's CA is not valid PEM")?;
        let client = Client::builder()
            .tls_certs_only(public.chain(own))
            .https_only(!is_plain)
            // reqwest compares each step only with the one before. It would give the login to a foreign host that
            // redirects to itself.
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .user_agent("berth");
        Ok(Self(client.build()?))
    }

    /// The answer at the end of the redirects.
    pub async fn send(&self, request: &Request<'_>, secret: &Secret<'_>) -> Result<Response> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_to(&url, request, secret).await?;
            let location = response.headers().get(header::LOCATION);
            match location {
                Some(location) if response.status().is_redirection() => {
                    let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
                    url = next.context("it redirects to a malformed URL")?;
                }
                _ => return Ok(response),
            }
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }

    async fn send_to(
        &self,
        url: &Url,
        request: &Request<'_>,
        secret: &Secret<'_>,
    ) -> Result<Response> {
        let mut builder = self
            .0
            .request(request.method.clone(), url.clone())
            .header(header::ACCEPT, request.accept);
        match secret {
            Secret::Authorization { home, value } if home.origin() == url.origin() => {
                builder = builder.header(header::AUTHORIZATION, value);
            }
            Secret::Content { home } if home.origin() != url.origin() => {
                bail!(
                    "it redirects to {}, which the login is not for",
                    url.authority()
                );
            }
            _ => {}
        }
        if let Some((type_, bytes)) = request.content {
            builder = builder
                .header(header::CONTENT_TYPE, type_)
                .header(header::CONTENT_LENGTH, bytes.len())
                .body(bytes.to_vec());
        }
        // The URL of a blob can have a signature in it, and messages go into statuses.
        Ok(builder.send().await.map_err(reqwest::Error::without_url)?)
    }
}

/// The body of an answer.
pub(crate) async fn read(mut response: Response) -> Result<Vec<u8>> {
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

/// Fails unless an answer is a success.
pub(crate) fn accepted(response: Response, has_login: bool) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        bail!("the registry answers {status}");
    }
    let cause = if has_login {
        ""
    } else {
        ", and there is no login for this repository"
    };
    bail!("the registry answers {status}{cause}; check the name, and the login or pull secret")
}

/// The values of a header, which may come in several lines.
pub(crate) fn header_lines(response: &Response, name: header::HeaderName) -> Vec<String> {
    let lines = response.headers().get_all(name).iter();
    lines
        .map(|line| String::from_utf8_lossy(line.as_bytes()).into())
        .collect()
}
