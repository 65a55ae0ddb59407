//! The user's login for a registry, from where Docker and Podman keep it. Only this file runs credential helpers.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use berth_registry::{Helper, Login, LoginFile, Reference, stored_login};
use docker_credential::CredentialRetrievalError as Failure;
use serde_json::json;

use crate::documents;

/// What a helper prints if it works, but has no login for the registry.
const NOT_FOUND: &str = "credentials not found in native keychain";

/// The first login in any of the files.
pub fn find(reference: &Reference) -> Option<Login> {
    let mut paths = paths().into_iter().filter(|path| path.exists());
    paths.find_map(|path| find_in(&path, reference))
}

fn paths() -> Vec<PathBuf> {
    let variable = |name: &str| {
        let value = env::var_os(name).filter(|value| !value.is_empty());
        value.map(PathBuf::from)
    };
    let at_home = |folder: &str| Some(env::home_dir()?.join(folder));
    let docker = variable("DOCKER_CONFIG").or_else(|| at_home(".docker"));
    let config = variable("XDG_CONFIG_HOME").or_else(|| at_home(".config"));
    let podman = |folder: PathBuf| folder.join("containers/auth.json");
    let paths = [
        variable("REGISTRY_AUTH_FILE"),
        docker.map(|folder| folder.join("config.json")),
        variable("XDG_RUNTIME_DIR").map(podman),
        config.map(podman),
    ];
    paths.into_iter().flatten().collect()
}

/// A broken file or helper gets a warning and is passed over, since the artifact may be public, or its login elsewhere.
fn find_in(path: &Path, reference: &Reference) -> Option<Login> {
    let warn = |error: anyhow::Error| eprintln!("warning: {}: {error:#}", path.display());
    let or_warn = |found: anyhow::Result<Option<Login>>| found.map_err(warn).ok().flatten();
    let file = read(path).map_err(warn).ok()??;
    let from_helper = |helper: Option<Helper>| or_warn(ask(&helper?));
    from_helper(file.own_helper(reference))
        .or_else(|| or_warn(stored_login(std::slice::from_ref(&file), reference)))
        .or_else(|| from_helper(file.store(reference)))
}

/// `None` for an empty file, which Docker takes too.
fn read(path: &Path) -> anyhow::Result<Option<LoginFile>> {
    let text = documents::text(path)?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let file = LoginFile::parse(text.as_bytes()).context("its logins are not used")?;
    Ok(Some(file))
}

fn ask(Helper { name, server }: &Helper) -> anyhow::Result<Option<Login>> {
    // With a slash, the program would be looked for below the current folder and not on the PATH.
    ensure!(
        !name.contains('/'),
        "the credential helper {name:?} is a path; give what follows docker-credential- in its name"
    );
    let program = format!("docker-credential-{name}");
    let config = json!({"credsStore": name}).to_string();
    match docker_credential::get_credential_from_reader(config.as_bytes(), server) {
        Ok(credential) => Ok(Some(Login::from(credential)).filter(Login::has_secret)),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.trim() == NOT_FOUND => Ok(None),
        Err(Failure::HelperFailure { stdout, stderr, .. }) => {
            // Helpers print their errors on either stream. A line of JSON could be a login.
            let lines = stdout
                .lines()
                .take_while(|line| !line.contains('{'))
                .chain(stderr.lines());
            let said = lines.map(str::trim).find(|line| !line.is_empty());
            bail!(
                "{program} failed for {server}: {}",
                said.unwrap_or("it does not say why")
            )
        }
        Err(Failure::MalformedHelperResponse) => {
            bail!("{program} printed no JSON with a Username and a Secret for {server}")
        }
        Err(_) => Err(anyhow!(
            "cannot run {program}; put it on the PATH, or remove it from credsStore and credHelpers"
        )),
    }
}
