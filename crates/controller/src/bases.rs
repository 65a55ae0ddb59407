//! Base profiles in registries. The leader copies each into a disabled `SeccompProfile`, and all else reads that copy.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use anyhow::{Context, ensure};
use berth_api::{Digest, Kind, names};
use berth_plan::{Catalog, facts::Identity};
use berth_profile::{Spec, import::resource, seccomp};
use berth_registry::{Access, Repository, Trust};
use berth_runtime::within;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{events::clip, state::State, watches, writes};

const LIMIT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(30);
const PULLED: &str = "berth.operator/digest";
const TRUSTED: &str = "berth.operator/trust";

/// How bases are pulled.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registries {
    /// Whose signatures count.
    #[serde(flatten)]
    trust: Trust,
    #[serde(flatten)]
    access: Access,
    /// Secrets in Berth's namespace.
    pull_secrets: Vec<String>,
    /// How often a tag is looked up again.
    refresh: jiff::SignedDuration,
    /// Which of an artifact's files to take.
    platform: String,
}

pub(crate) async fn run(state: &State) -> Infallible {
    let Some(registries) = &state.options.registries else {
        return std::future::pending().await;
    };
    let mut due: BTreeMap<String, (Instant, Option<String>)> = BTreeMap::new();
    loop {
        sleep(Duration::from_millis(500)).await;
        if !*state.current.borrow() {
            continue;
        }
        let (wanted, copies) = {
            let catalog = &state.world.read().catalog;
            let copies = catalog
                .entries()
                .filter(|entry| Catalog::is_copy(entry.name()) && entry.profile.deleted.is_none());
            (
                catalog.remote_bases(),
                copies
                    .map(|entry| (entry.name().to_owned(), entry.profile.id.clone()))
                    .collect::<BTreeMap<_, _>>(),
            )
        };
        // A copy that was deleted by hand is pulled again at once.
        due.retain(|base, (_, error)| {
            wanted.contains(base)
                && (error.is_some() || copies.contains_key(&Catalog::copy_name(base)))
        });
        let pulls = wanted
            .iter()
            .filter(|base| due.get(*base).is_none_or(|(at, _)| *at <= Instant::now()));
        let pulls = pulls.map(|base| async move { (base, refresh(state, registries, base).await) });
        for (base, outcome) in futures::future::join_all(pulls).await {
            let error = outcome
                .err()
                .map(|error| clip(&format!("{error:#}"), 600).to_owned());
            let pause = registries.refresh.unsigned_abs();
            let next = Instant::now()
                + if error.is_some() {
                    pause.min(RETRY)
                } else {
                    pause
                };
            if let Some(error) = &error {
                tracing::warn!(base, error, "cannot pull");
            }
            state.world.write().catalog.note_pull(base, error.clone());
            state.current.send_modify(|_| {});
            due.insert(base.clone(), (next, error));
        }
        let needed: BTreeSet<String> = wanted.iter().map(|base| Catalog::copy_name(base)).collect();
        for id in copies.values().filter(|id| !needed.contains(&id.key)) {
            if let Some(error) = within(LIMIT, discard(state, id))
                .await
                .err()
                .filter(|error| !error.is_stale())
            {
                tracing::warn!(profile = id.key, %error, "cannot delete a base that is no longer needed");
            }
        }
    }
}

async fn discard(state: &State, id: &Identity) -> kube::Result<()> {
    let profiles = watches::profiles(&state.client, Kind::Seccomp);
    if profiles
        .get_metadata(&id.key)
        .await?
        .annotations()
        .contains_key(names::SOURCE_ANNOTATION)
    {
        profiles.delete(&id.key, &writes::seen(id)).await?;
    }
    Ok(())
}

async fn access(state: &State, registries: &Registries) -> anyhow::Result<Access> {
    let (mut access, secrets) = (
        registries.access.clone(),
        Api::<Secret>::namespaced(state.client.clone(), &state.options.settings.namespace),
    );
    for name in &registries.pull_secrets {
        let secret = within(LIMIT, secrets.get(name))
            .await
            .with_context(|| format!("cannot read the pull secret {name}"))?;
        let config = secret
            .data
            .unwrap_or_default()
            .remove(".dockerconfigjson")
            .unwrap_or_default();
        access
            .add_logins(&config.0)
            .with_context(|| format!("the pull secret {name} has no valid .dockerconfigjson"))?;
    }
    Ok(access)
}

/// Brings the copy of one base up to date. On any error it stays as it is.
async fn refresh(state: &State, registries: &Registries, base: &str) -> anyhow::Result<()> {
    let (name, profiles) = (
        Catalog::copy_name(base),
        watches::profiles(&state.client, Kind::Seccomp),
    );
    let stored = within(LIMIT, profiles.get_opt(&name))
        .await?
        .map(|profile| json!(profile));
    let trust = Digest::of([
        json!(registries.trust).to_string(),
        registries.platform.clone(),
    ])
    .to_string();
    let noted = stored
        .as_ref()
        .map_or(&Value::Null, |profile| &profile["metadata"]["annotations"]);
    ensure!(
        stored.is_none() || noted[names::SOURCE_ANNOTATION] == base,
        "the profile {name} is in the way; delete it"
    );
    let has = |digest: &str| noted[PULLED] == digest && noted[TRUSTED] == trust;
    if base.split_once('@').is_some_and(|(_, digest)| has(digest)) {
        return Ok(());
    }
    let repository = Repository::open(base, &access(state, registries).await?)?;
    let manifest = repository.resolve().await?;
    if has(manifest.digest()) {
        return Ok(());
    }
    let annotations =
        json!({names::SOURCE_ANNOTATION: base, PULLED: manifest.digest(), TRUSTED: trust});
    let text = repository
        .fetch(
            &repository.verify(manifest, &registries.trust).await?,
            &registries.platform,
        )
        .await?;
    let mut spec = spec_in(&text)?;
    spec["state"] = "Disabled".into();
    let mut copy = stored.unwrap_or_else(|| resource(Kind::Seccomp, &name, &Value::Null));
    (copy["spec"], copy["metadata"]["annotations"]) = (spec, annotations);
    Ok(within(LIMIT, writes::store(&profiles, copy)).await?)
}

/// The spec in an artifact's file, if it could be installed.
fn spec_in(text: &str) -> anyhow::Result<Value> {
    let object: Value = serde_saphyr::from_str(text)
        .map_err(|_| anyhow::anyhow!("the artifact's file is not one YAML document"))?;
    ensure!(
        object["kind"] == Kind::Seccomp.name(),
        "the artifact does not hold a SeccompProfile"
    );
    let Spec::Seccomp(spec) =
        Spec::read(Kind::Seccomp, &object["spec"]).context("the artifact's spec is malformed")?
    else {
        anyhow::bail!("the artifact does not hold a SeccompProfile");
    };
    seccomp::render(&[("the artifact", &spec)], &seccomp::AllowList::default())
        .context("the artifact's profile is invalid")?;
    Ok(json!(spec))
}
