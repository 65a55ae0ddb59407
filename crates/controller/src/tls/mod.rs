//! Keeps three things in step: the Secret, the CA bundles of the webhooks, and the certificate that is served.
//!
//! A change flows through them in that order. The new CA is published beside the old, a replica switches only after it
//! has seen that, and the old CA goes much later. Every write is conditional, so all replicas do this, leader or not.

mod followed;
mod material;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use berth_api::names;
use berth_runtime::within;
use futures::future::select_all;
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::Secret,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
};
use parking_lot::RwLock;
use pem::Pem;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use self::{followed::Followed, material::Material};
use crate::replica::Replica;

/// How long the API servers get to pick up a new bundle.
const SETTLE: Duration = Duration::from_secs(3);
/// How long an earlier CA stays trusted.
const OVERLAP: Duration = Duration::from_mins(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// The certificate that new connections get.
#[derive(Debug, Default)]
pub(crate) struct Serving {
    material: RwLock<Option<Material>>,
    bundle: RwLock<String>,
}

impl Serving {
    /// The `caBundle` for a new webhook entry.
    pub fn bundle(&self) -> String {
        self.bundle.read().clone()
    }

    pub fn is_set(&self) -> bool {
        self.material.read().is_some()
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.material
            .read()
            .as_ref()
            .map(|material| material.key.clone())
    }
}

pub(crate) async fn maintain(replica: &Replica) -> Infallible {
    let options = &replica.options;
    let secrets = Api::namespaced(replica.client.clone(), &options.settings.namespace);
    let secret = Followed::new(
        secrets,
        options.tls_secret.as_deref().unwrap_or(names::TLS_SECRET),
    );
    let kinds = [
        ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
    ];
    let follow = |name| {
        kinds
            .iter()
            .map(move |kind| Followed::new(Api::all_with(replica.client.clone(), kind), name))
    };
    let configurations: Vec<_> = names::WEBHOOK_CONFIGURATIONS
        .into_iter()
        .flat_map(follow)
        .collect();
    let changed = Notify::new();
    let mut keeper = Keeper {
        replica,
        secret: &secret,
        configurations: &configurations,
        current: None,
        trusted_since: None,
    };
    let keep = async {
        loop {
            if let Err(error) = keeper.step().await {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "cannot maintain the webhook certificate"
                );
                sleep(Duration::from_secs(2)).await;
            }
            let _ = timeout(Duration::from_secs(1), changed.notified()).await;
        }
    };
    tokio::select! {
        never = secret.follow(&replica.client, &changed) => never,
        (never, ..) = select_all(configurations.iter().map(|followed| Box::pin(followed.follow(&replica.client, &changed)))) => never,
        never = keep => never,
    }
}

struct Keeper<'a> {
    replica: &'a Replica,
    secret: &'a Followed<Secret>,
    configurations: &'a [Followed<DynamicObject>],
    /// The Secret's data, what it holds, and since when.
    current: Option<(material::SecretData, Material, Instant)>,
    /// Since when every webhook has trusted that.
    trusted_since: Option<Instant>,
}

impl Keeper<'_> {
    async fn step(&mut self) -> anyhow::Result<()> {
        let Some(secret) = self.secret.get().map(|mut listed| listed.pop()) else {
            return Ok(());
        };
        let read = self.read(secret.as_ref());
        let now = Timestamp::now();
        // A renewal that keeps failing must not keep a replica from serving the certificate that there is.
        let renewed = match &read {
            Ok((material, _)) if now < material.renewal() => Ok(()),
            _ if self.replica.options.tls_secret.is_some() => Ok(()),
            Ok(_) => self.issue(secret.clone()).await,
            Err(_) => return self.issue(secret).await,
        };
        let (material, since) =
            read.with_context(|| format!("the Secret {} cannot be used", self.secret.name))?;
        self.serve(&material, now);
        let mut configurations = self.configurations.iter();
        let builtin = configurations
            .find(|followed| followed.name == names::WEBHOOK_CONFIGURATION)
            .and_then(|followed| followed.get()?.pop());
        let published = builtin
            .and_then(|builtin| bundles(&builtin).next().map(|(_, bundle)| bundle))
            .unwrap_or_default();
        let bundle = material.bundle(&published, since.elapsed() < OVERLAP, now);
        *self.replica.serving.bundle.write() = BASE64_STANDARD.encode(pem::encode_many(&bundle));
        for followed in self.configurations {
            if let Some(configuration) = followed.get().and_then(|mut listed| listed.pop()) {
                self.publish(
                    followed,
                    &configuration,
                    &material,
                    since.elapsed() < OVERLAP,
                )
                .await?;
            }
        }
        renewed
    }

    fn read(&mut self, secret: Option<&Secret>) -> anyhow::Result<(Material, Instant)> {
        let data = secret
            .context("it does not exist; create it")?
            .data
            .clone()
            .unwrap_or_default();
        if let Some((_, material, since)) =
            self.current.as_ref().filter(|(known, ..)| *known == data)
        {
            return Ok((material.clone(), *since));
        }
        let (material, since) = (Material::read(&data)?, Instant::now());
        (self.current, self.trusted_since) = (Some((data, material.clone(), since)), None);
        Ok((material, since))
    }

    async fn issue(&self, existing: Option<Secret>) -> anyhow::Result<()> {
        let host = format!(
            "{}.{}.svc",
            names::WEBHOOK_SERVICE,
            self.replica.options.settings.namespace
        );
        let mut secret = existing.unwrap_or_else(|| Secret {
            type_: Some("kubernetes.io/tls".into()),
            ..Secret::default()
        });
        secret.metadata.name = Some(names::TLS_SECRET.into());
        secret.data = Some(material::issue(
            &host,
            self.replica.options.certificate_lifetime,
            Timestamp::now(),
        )?);
        let params = PostParams {
            field_manager: Some(names::MANAGER.into()),
            dry_run: false,
        };
        let written = if secret.metadata.resource_version.is_some() {
            within(
                REQUEST_TIMEOUT,
                self.secret.api.replace(names::TLS_SECRET, &params, &secret),
            )
            .await
        } else {
            within(REQUEST_TIMEOUT, self.secret.api.create(&params, &secret)).await
        };
        match written {
            Ok(_) => tracing::info!("issued a certificate"),
            Err(error) if error.is_stale() => {}
            Err(error) => return Err(error).context("cannot store a new certificate"),
        }
        Ok(())
    }

    fn serve(&mut self, material: &Material, now: Timestamp) {
        let trusts = |configuration: &DynamicObject| {
            bundles(configuration).all(|(_, bundle)| material.is_trusted_by(&bundle))
        };
        let trusted = self.configurations.iter().all(|followed| {
            followed
                .get()
                .is_some_and(|listed| listed.iter().all(trusts))
        });
        self.trusted_since = trusted.then(|| self.trusted_since.unwrap_or_else(Instant::now));
        let settled = self
            .trusted_since
            .is_some_and(|since| since.elapsed() >= SETTLE);
        let mut served = self.replica.serving.material.write();
        if served.as_ref().is_none_or(|old| {
            !Arc::ptr_eq(&old.key, &material.key) && (settled || old.not_after <= now)
        }) {
            tracing::info!(expires = %material.not_after, "serving a certificate");
            self.replica
                .metrics
                .certificate_issued
                .set(material.not_before.as_second());
            self.replica
                .metrics
                .certificate_expiry
                .set(material.not_after.as_second());
            *served = Some(material.clone());
        }
    }

    async fn publish(
        &self,
        followed: &Followed<DynamicObject>,
        configuration: &DynamicObject,
        material: &Material,
        overlapping: bool,
    ) -> anyhow::Result<()> {
        let outdated = bundles(configuration).filter_map(|(name, published)| {
            let wanted = material.bundle(&published, overlapping, Timestamp::now());
            let encoded = || BASE64_STANDARD.encode(pem::encode_many(&wanted));
            (wanted != published)
                .then(|| json!({"name": name, "clientConfig": {"caBundle": encoded()}}))
        });
        let webhooks: Vec<Value> = outdated.collect();
        if webhooks.is_empty() {
            return Ok(());
        }
        // A replica whose watch on the Secret is behind would take away the CA that the others have just added.
        let live = timeout(REQUEST_TIMEOUT, self.secret.read_live(&self.replica.client))
            .await
            .context("the API server did not answer a read of the Secret")??;
        let live = live.and_then(|secret| secret.data);
        if live.as_ref() != self.current.as_ref().map(|(data, ..)| data) {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": webhooks});
        let params = PatchParams {
            field_manager: Some(names::MANAGER.into()),
            ..PatchParams::default()
        };
        match within(
            REQUEST_TIMEOUT,
            followed
                .api
                .patch(&followed.name, &params, &Patch::Strategic(patch)),
        )
        .await
        {
            Err(error) if !error.is_stale() => Err(error).context("cannot publish the CA bundle"),
            _ => Ok(()),
        }
    }
}

/// Each webhook's name and what it trusts.
fn bundles(configuration: &DynamicObject) -> impl Iterator<Item = (&Value, Vec<Pem>)> {
    configuration.data["webhooks"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|webhook| {
            let text = BASE64_STANDARD.decode(
                webhook["clientConfig"]["caBundle"]
                    .as_str()
                    .unwrap_or_default(),
            );
            (
                &webhook["name"],
                material::certificates(&text.unwrap_or_default()),
            )
        })
}
