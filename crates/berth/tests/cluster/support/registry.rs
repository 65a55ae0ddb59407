//! A registry with a login, and `oras` and `cosign` to fill it.

use std::fs;

use anyhow::Result;
use berth_testbed::{Cluster, registry::Registry};
use serde_json::json;

pub const HOST: &str = "10.96.0.1:5000";

/// `user:secret`
pub const LOGIN: &str = "dXNlcjpzZWNyZXQ=";

pub const BUNDLE: &str = "--signing-config no-services.json --trusted-root no-root.json";

pub const OLDER: &str = "--use-signing-config=false --new-bundle-format=false --tlog-upload=false";

pub async fn start(cluster: &Cluster) -> Result<Registry> {
    let users = cluster.dir().join("users");
    fs::write(
        &users,
        "user:$2b$04$GgZl/bANVGnSOWFKcO0lVurdESrscuY5VXMFT7sfPwSmU5dgnb7ju\n",
    )?;
    fs::create_dir_all(cluster.dir().join(".docker"))?;
    fs::write(
        cluster.dir().join(".docker/config.json"),
        json!({"auths": {HOST: {"auth": LOGIN}}}).to_string(),
    )?;
    let keys = "[ -e good.key ] || for key in good other; do cosign generate-key-pair --output-key-prefix $key; done
        cosign signing-config create --out no-services.json; cosign trusted-root create --out no-root.json";
    cluster.with_registry_clients(keys).await?;
    cluster
        .registry_up(
            HOST,
            true,
            &json!({"htpasswd": {"realm": "test", "path": users}}),
        )
        .await
}

/// Pushes text with `oras`, and gives the digest.
pub async fn push(cluster: &Cluster, tag: &str, text: &str) -> Result<String> {
    fs::write(cluster.dir().join("profile.yaml"), text)?;
    let script =
        format!("oras push {HOST}/base:{tag} profile.yaml >&2; oras resolve {HOST}/base:{tag}");
    Ok(cluster.with_registry_clients(&script).await?.trim().into())
}

pub async fn sign(cluster: &Cluster, tag: &str, key: &str, format: &str) -> Result<String> {
    cluster
        .with_registry_clients(&format!(
            "cosign sign -y --key {key}.key {format} {HOST}/base:{tag}"
        ))
        .await
}
