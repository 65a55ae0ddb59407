//! Answers a registry that asks who is calling: with the password, or with a token from the service that it names.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;

use crate::{
    Login,
    http::{self, Http, Request, Secret},
};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// Where tokens come from, and what to ask for.
struct TokenService {
    realm: Url,
    service: Option<String>,
    scope: String,
}

/// What to send as `Authorization` after these `WWW-Authenticate` lines. `scope` serves if they name none.
pub(crate) async fn answer(
    http: &Http,
    lines: &[String],
    scope: &str,
    login: Option<&Login>,
) -> Result<Option<String>> {
    match TokenService::named_in(lines, scope)? {
        Some(service) => Ok(Some(format!(
            "Bearer {}",
            service.token(http, login).await?
        ))),
        None => Ok(login.and_then(basic)),
    }
}

fn basic(login: &Login) -> Option<String> {
    let (user, password) = login.password.as_ref()?;
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    Some(format!("Basic {encoded}"))
}

fn parameter(challenge: &ChallengeRef<'_>, name: &str) -> Option<String> {
    let mut all = challenge.params.iter();
    let (_, value) = all.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.to_unescaped()).filter(|value| !value.is_empty())
}

impl TokenService {
    /// `None` if the registry takes no tokens.
    fn named_in(lines: &[String], scope: &str) -> Result<Option<Self>> {
        let bearer = lines
            .iter()
            .flat_map(|line| ChallengeParser::new(line).map_while(Result::ok))
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        let Some(bearer) = bearer else {
            // A malformed challenge for a password does no harm, since the answer needs nothing from it.
            let wants_token = |line: &String| line.to_ascii_lowercase().starts_with("bearer");
            ensure!(
                !lines.iter().any(wants_token),
                "the registry's WWW-Authenticate header is malformed"
            );
            return Ok(None);
        };
        let realm = parameter(&bearer, "realm").context("the registry names no token service")?;
        Ok(Some(Self {
            realm: realm
                .parse()
                .context("the registry's token service is not a URL")?,
            service: parameter(&bearer, "service"),
            scope: parameter(&bearer, "scope").unwrap_or_else(|| scope.into()),
        }))
    }

    async fn token(&self, http: &Http, login: Option<&Login>) -> Result<String> {
        let response = self.ask(http, login).await;
        let response = response.context("cannot reach the registry's token service")?;
        let bytes =
            http::read(http::accepted(response, login.is_some()).context("cannot get a token")?)
                .await?;
        let grant: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let token = ["token", "access_token"]
            .iter()
            .filter_map(|key| grant[key].as_str())
            .find(|token| !token.is_empty());
        Ok(token
            .context("the registry's token service gives no token")?
            .into())
    }

    async fn ask(&self, http: &Http, login: Option<&Login>) -> Result<Response> {
        if let Some(token) = login.and_then(|login| login.identity_token.as_ref()) {
            let response = self.exchange(http, token).await?;
            // A service without OAuth may still take the password that is stored beside the token.
            let lacks_oauth = matches!(
                response.status(),
                StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
            );
            if !lacks_oauth {
                return Ok(response);
            }
        }
        self.get(http, login.and_then(basic)).await
    }

    async fn get(&self, http: &Http, authorization: Option<String>) -> Result<Response> {
        let mut url = self.realm.clone();
        url.query_pairs_mut()
            .extend_pairs(self.service.iter().map(|service| ("service", service)))
            .extend_pairs(self.scope.split_whitespace().map(|scope| ("scope", scope)));
        let request = Request {
            method: Method::GET,
            url,
            accept: JSON,
            content: None,
        };
        let home = &self.realm;
        let secret =
            authorization.map_or(Secret::None, |value| Secret::Authorization { home, value });
        http.send(&request, &secret).await
    }

    /// OAuth's exchange of a refresh token.
    async fn exchange(&self, http: &Http, identity_token: &str) -> Result<Response> {
        // A form is encoded as a query is.
        let mut form = self.realm.clone();
        form.query_pairs_mut()
            .clear()
            .append_pair("grant_type", "refresh_token")
            .append_pair("refresh_token", identity_token)
            .append_pair("client_id", "berth")
            .append_pair("scope", &self.scope)
            .extend_pairs(self.service.iter().map(|service| ("service", service)));
        let request = Request {
            method: Method::POST,
            url: self.realm.clone(),
            accept: JSON,
            content: Some((FORM, form.query().unwrap_or_default().as_bytes())),
        };
        http.send(&request, &Secret::Content { home: &self.realm })
            .await
    }
}
