//! Calling a replica as the API server does.

use std::{
    collections::BTreeSet,
    net::{SocketAddr, TcpStream},
    sync::Arc,
};

use anyhow::{Context, Result};
use berth_api::names;
use berth_testbed::Cluster;
use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    admissionregistration::v1::ValidatingWebhookConfiguration,
};
use kube::Api;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::json;

use super::PATIENCE;

pub const HOST: &str = "berth-webhook.berth.svc";

/// What each webhook tells the API server to trust.
pub async fn bundles(cluster: &Cluster) -> Result<BTreeSet<Vec<u8>>> {
    let name = names::WEBHOOK_CONFIGURATION;
    let mutating = Api::<MutatingWebhookConfiguration>::all(cluster.client())
        .get(name)
        .await?
        .webhooks;
    let validating = Api::<ValidatingWebhookConfiguration>::all(cluster.client())
        .get(name)
        .await?
        .webhooks;
    let configs = (mutating
        .into_iter()
        .flatten()
        .map(|webhook| webhook.client_config))
    .chain(
        validating
            .into_iter()
            .flatten()
            .map(|webhook| webhook.client_config),
    );
    configs
        .map(|config| Ok(config.ca_bundle.context("a webhook has no caBundle")?.0))
        .collect()
}

pub type Stream = StreamOwned<ClientConnection, TcpStream>;

/// Connects to the webhooks of one replica, trusting only `bundle`.
pub fn connect(address: SocketAddr, bundle: &[u8]) -> Result<Stream> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).map(Result::unwrap));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = builder.with_root_certificates(roots).with_no_client_auth();
    let mut tls = ClientConnection::new(Arc::new(config), HOST.try_into()?)?;
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    tls.complete_io(&mut socket)
        .with_context(|| format!("{address} does not verify"))?;
    Ok(StreamOwned::new(tls, socket))
}

/// Stores a certificate for the webhooks in the Secret `own`, as a site's own issuer does, and gives it.
pub async fn supply(
    cluster: &Cluster,
    authority: &CertifiedIssuer<'_, KeyPair>,
) -> Result<Vec<u8>> {
    let key = KeyPair::generate()?;
    let leaf = CertificateParams::new([HOST.to_owned()])?.signed_by(&key, authority)?;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "own"},
        "stringData": {"tls.crt": leaf.pem(), "tls.key": key.serialize_pem(), "ca.crt": authority.pem()},
    });
    cluster
        .collection("/api/v1/namespaces/berth/secrets")
        .apply(&secret)
        .await?;
    Ok(leaf.der().to_vec())
}

/// A site's own certificate authority.
pub fn authority() -> Result<CertifiedIssuer<'static, KeyPair>> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(DnType::CommonName, "the site's CA");
    Ok(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?)
}
