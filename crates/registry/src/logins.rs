//! Finds the login for a repository in a file of Docker or Podman, or in a pull secret, which has the same format.
//!
//! Nothing here runs a program. A [`Helper`] is only a name, and the controller never asks for one.

use std::cmp::Reverse;

use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::DockerCredential;
use serde_json::{Value, json};

use crate::{Reference, reference::DOCKER_HUB};

const DOCKER_HUB_ALIASES: [&str; 3] = [
    "index.docker.io",
    "registry-1.docker.io",
    "registry.hub.docker.com",
];
/// What `docker login` calls Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// What proves a user to a registry. It has no `Debug`, so that no log can show it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    /// A user and a password.
    pub password: Option<(String, String)>,
    /// A refresh token, which the registry's token service exchanges for access.
    pub identity_token: Option<String>,
}

impl Login {
    /// Some helpers answer with empty texts for a registry that they do not know.
    pub fn has_secret(&self) -> bool {
        let password = self.password.as_ref().map(|(_, password)| password);
        let mut secrets = password.into_iter().chain(&self.identity_token);
        secrets.any(|secret| !secret.is_empty())
    }
}

impl From<DockerCredential> for Login {
    fn from(credential: DockerCredential) -> Self {
        match credential {
            DockerCredential::UsernamePassword(user, password) => Self {
                password: Some((user, password)),
                identity_token: None,
            },
            DockerCredential::IdentityToken(token) => Self {
                password: None,
                identity_token: Some(token),
            },
        }
    }
}

/// A credential helper that a file names.
#[derive(Debug, PartialEq, Eq)]
pub struct Helper {
    /// What follows `docker-credential-` in the name of the program.
    pub name: String,
    /// What the helper calls the registry.
    pub server: String,
}

/// How closely a key names a repository. The greater is the closer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// The key is a URL with some other path, which Docker and Podman take for the whole host.
    OtherPath,
    /// The key is the host, and this many of the first segments of the name.
    Segments(usize),
}

fn canonical(host: &str) -> String {
    let host = host.to_ascii_lowercase();
    if DOCKER_HUB_ALIASES.contains(&host.as_str()) {
        DOCKER_HUB.into()
    } else {
        host
    }
}

/// `None` if the key is not for this repository.
fn fit(key: &str, reference: &Reference) -> Option<Fit> {
    let after_scheme = key.split_once("://").map(|(_, rest)| rest);
    let is_url = after_scheme.is_some();
    let mut parts = after_scheme.unwrap_or(key).split('/');
    if canonical(parts.next()?) != canonical(&reference.host) {
        return None;
    }
    let mut path: Vec<&str> = parts.filter(|part| !part.is_empty()).collect();
    let starts_with_api = matches!(path.first(), Some(&("v1" | "v2")));
    if starts_with_api && (is_url || path.len() == 1) {
        path.remove(0);
    }
    let name: Vec<&str> = reference.name.split('/').collect();
    if name.starts_with(&path) {
        Some(Fit::Segments(path.len()))
    } else {
        is_url.then_some(Fit::OtherPath)
    }
}

/// A member of `auths` or `credHelpers` that is for a repository.
struct Entry<'a> {
    fit: Fit,
    key: &'a str,
    value: &'a Value,
}

/// Some tools write an empty text for a field that they have no value for.
fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

impl Entry<'_> {
    /// Docker leaves an empty entry for a login that a helper keeps.
    fn has_login(&self) -> bool {
        let secrets = ["auth", "password", "identitytoken"];
        secrets.iter().any(|key| text(&self.value[key]).is_some())
    }

    fn login(&self) -> Result<Login> {
        let (key, value) = (self.key, self.value);
        let mut login = Login::default();
        if let Some((user, password)) = value["username"].as_str().zip(text(&value["password"])) {
            login.password = Some((user.into(), password.into()));
        } else if let Some(auth) = text(&value["auth"]) {
            // The crate gets this field alone. Given the file, it would ignore paths and run the helpers.
            let alone =
                json!({"auths": {key: {"auth": auth.replace(['\r', '\n'], "")}}}).to_string();
            let decoded = docker_credential::get_credential_from_reader(alone.as_bytes(), key);
            login = decoded.map(Login::from).map_err(|_| {
                anyhow!("auths[{key:?}].auth is not USER:PASSWORD in Base64; log in again")
            })?;
        }
        login.identity_token = text(&value["identitytoken"]).map(Into::into);
        ensure!(
            login != Login::default(),
            "auths[{key:?}] has a password but no username; add one"
        );
        Ok(login)
    }
}

/// Docker's `config.json`, Podman's `auth.json` or a pull secret. Only the entry that is used has to be sound.
#[derive(Clone)]
pub struct LoginFile(Value);

impl LoginFile {
    /// Reads a file. No message quotes a secret.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
            bail!("it is in UTF-16; save it as UTF-8");
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let file: Value = serde_json::from_slice(bytes).context("it is not JSON")?;
        ensure!(
            file.is_object() && (file["auths"].is_object() || file["auths"].is_null()),
            r#"write it as {{"auths": {{"HOST": {{"auth": "…"}}}}}}"#
        );
        Ok(Self(file))
    }

    /// The entries of a section that are for a repository, the closest first.
    fn entries(&self, section: &str, reference: &Reference) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        for (key, value) in self.0[section].as_object().into_iter().flatten() {
            if let Some(fit) = fit(key, reference) {
                entries.push(Entry { fit, key, value });
            }
        }
        // Of two names for one place, the one that the reference uses wins.
        entries.sort_by_key(|entry| Reverse((entry.fit, entry.key.starts_with(&reference.host))));
        entries
    }

    /// The helper that `credHelpers` names for the registry.
    pub fn own_helper(&self, reference: &Reference) -> Option<Helper> {
        let entry = self.entries("credHelpers", reference).into_iter().next()?;
        Some(Helper {
            name: text(entry.value)?.into(),
            server: entry.key.into(),
        })
    }

    /// The helper that `credsStore` names for every registry that `credHelpers` does not list.
    pub fn store(&self, reference: &Reference) -> Option<Helper> {
        let name = text(&self.0["credsStore"])?;
        if !self.entries("credHelpers", reference).is_empty() {
            return None;
        }
        let server = match self.entries("auths", reference).first() {
            Some(entry) => entry.key,
            None if canonical(&reference.host) == DOCKER_HUB => DOCKER_HUB_KEY,
            None => &reference.host,
        };
        Some(Helper {
            name: name.into(),
            server: server.into(),
        })
    }
}

/// The login that these files hold for a repository: that with the longest path, and of equal ones the first.
pub fn stored_login(files: &[LoginFile], reference: &Reference) -> Result<Option<Login>> {
    let closest = files
        .iter()
        .flat_map(|file| file.entries("auths", reference))
        .filter(Entry::has_login)
        .min_by_key(|entry| Reverse(entry.fit));
    closest.map(|entry| entry.login()).transpose()
}
