//! Copying a base profile from a registry into a disabled `SeccompProfile`.

use std::time::Duration;

use anyhow::{Context, ensure};
use berth_api::{Digest, Kind, names};
use berth_documents::{Budget, Document};
use berth_index::{Identity, Source, profiles::copy_name};
use berth_mutate::text;
use berth_profile::{Spec, import::resource, seccomp, validity};
use berth_reconcile::Request;
use berth_registry::{Login, LoginFile, Reference, Repository, stored_login};
use berth_runtime::within;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::{Value, json};

use super::writer::Writer;
use crate::{options::Registries, replica::Replica};

const SECRET_TIMEOUT: Duration = Duration::from_secs(10);
/// The annotation with the digest of the artifact that was copied.
const PULLED: &str = "berth.operator/digest";
/// The annotation with a digest of the settings under which it was verified.
const TRUSTED: &str = "berth.operator/trust";

/// Brings the copy of one base up to date. On any error it stays as it is.
pub(super) async fn refresh(writer: &Writer, base: &str) -> anyhow::Result<()> {
    let replica = &writer.replica;
    let registries = replica.options.registries.as_ref();
    let registries = registries.context("pulling from registries is off")?;
    let (source, name) = (Source::Profiles(Kind::Seccomp), copy_name(base));
    let stored = writer.read(&source.path_of(&name)).await?;
    let noted = match &stored {
        Some(profile) => &profile["metadata"]["annotations"],
        None => &Value::Null,
    };
    ensure!(
        stored.is_none() || noted[names::SOURCE_ANNOTATION] == base,
        "the profile {name} is in the way; delete it"
    );

    let trust = json!(registries.trust).to_string();
    let trust = Digest::of([&trust, &registries.platform]).to_string();
    let has = |digest: &str| noted[PULLED] == digest && noted[TRUSTED] == trust;
    if base.split_once('@').is_some_and(|(_, digest)| has(digest)) {
        return Ok(());
    }
    let reference: Reference = base.parse()?;
    let login = login(replica, registries, &reference).await?;
    let repository = Repository::open(reference, &registries.access, login)?;
    let manifest = repository.resolve().await?;
    if has(manifest.digest()) {
        return Ok(());
    }

    let annotations =
        json!({names::SOURCE_ANNOTATION: base, PULLED: manifest.digest(), TRUSTED: trust});
    let verified = repository.verify(manifest, &registries.trust).await?;
    let file = repository.fetch(&verified, &registries.platform).await?;
    let mut copy = stored.unwrap_or_else(|| resource(Kind::Seccomp, &name, &Value::Null));
    copy["metadata"]["annotations"] = annotations;
    copy["spec"] = spec_in(&file)?;
    copy["spec"]["state"] = "Disabled".into();
    let target = Identity {
        version: text(&copy["metadata"]["resourceVersion"]).into(),
        ..Identity::absent(name)
    };
    writer.send(&Request::put(source, &target, copy)).await?;
    tracing::info!(base, profile = &*target.key, "pulled");
    Ok(())
}

/// The login in the pull secrets. The helpers that one names are never run.
async fn login(
    replica: &Replica,
    registries: &Registries,
    reference: &Reference,
) -> anyhow::Result<Option<Login>> {
    let namespace = &replica.options.settings.namespace;
    let secrets = Api::<Secret>::namespaced(replica.client.clone(), namespace);
    let mut files = Vec::new();
    for name in &registries.pull_secrets {
        let secret = within(SECRET_TIMEOUT, secrets.get(name))
            .await
            .with_context(|| format!("cannot read the pull secret {name}"))?;
        let config = secret.data.unwrap_or_default().remove(".dockerconfigjson");
        let file = LoginFile::parse(&config.unwrap_or_default().0)
            .with_context(|| format!("the pull secret {name} has no valid .dockerconfigjson"))?;
        files.push(file);
    }
    stored_login(&files, reference).context("the login in the pull secrets is malformed")
}

/// The spec in an artifact's file, if it could be installed.
fn spec_in(text: &str) -> anyhow::Result<Value> {
    let documents =
        berth_documents::parse_within(text, &mut Budget::of_object()).unwrap_or_default();
    let [Document { value: object, .. }] = &documents[..] else {
        anyhow::bail!("the artifact's file is not one YAML document");
    };
    ensure!(
        object["kind"] == Kind::Seccomp.name(),
        "the artifact does not hold a SeccompProfile"
    );
    // A misspelt condition would be dropped from the copy, and leave a rule that allows more.
    let mut copy = resource(Kind::Seccomp, "copy", &object["spec"]);
    if let Some(violation) = validity::violations(&copy).first() {
        anyhow::bail!("the artifact's profile is invalid: {}", violation.message);
    }
    validity::drop_nulls(&mut copy);
    let Spec::Seccomp(spec) =
        Spec::read(Kind::Seccomp, &copy["spec"]).context("the artifact's spec is malformed")?
    else {
        anyhow::bail!("the artifact does not hold a SeccompProfile");
    };
    seccomp::render(&[("the artifact", &spec)], &seccomp::AllowList::default())
        .context("the artifact's profile is invalid")?;
    Ok(json!(spec))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// F35: a misspelt condition was dropped, and left an allow with none.
    #[test]
    fn an_artifact_with_an_unknown_field_is_refused() {
        let text = "kind: SeccompProfile\nspec:\n  defaultAction: SCMP_ACT_ERRNO\n  flags:\n  syscalls:\n  \
                    - {action: SCMP_ACT_ALLOW, names: [socket], args: [{index: 0, value: 1, op: SCMP_CMP_EQ}]}";
        assert_eq!(spec_in(text).unwrap()["syscalls"][0]["args"][0]["value"], 1);
        let error = spec_in(&text.replace("args", "arg"))
            .unwrap_err()
            .to_string();
        assert!(error.contains("did you mean args?"), "{error}");
    }
}
