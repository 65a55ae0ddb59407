//! The webhook's certificate.

use std::{collections::BTreeSet, net::TcpStream, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use berth_api::names;
use berth_testbed::{Cluster, objects::*, rules};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::Api;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::json;

use crate::support::*;

const HOST: &str = "berth-webhook.berth.svc";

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
pub fn connect(address: &str, bundle: &[u8]) -> Result<Stream> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).map(Result::unwrap));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = builder.with_root_certificates(roots).with_no_client_auth();
    let mut tls = ClientConnection::new(Arc::new(config), HOST.try_into()?)?;
    let mut socket = TcpStream::connect((address, 9443))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    tls.complete_io(&mut socket)
        .with_context(|| format!("{address} does not verify"))?;
    Ok(StreamOwned::new(tls, socket))
}

/// The certificates that the replicas show, each checked against every published bundle.
async fn served(cluster: &Cluster) -> Result<BTreeSet<Vec<u8>>> {
    let mut certificates = BTreeSet::new();
    for replica in cluster.controllers().await? {
        for bundle in bundles(cluster).await? {
            let stream = connect(
                replica["status"]["podIP"].as_str().context("no address")?,
                &bundle,
            )?;
            certificates
                .insert(stream.conn.peer_certificates().context("no certificate")?[0].to_vec());
        }
    }
    Ok(certificates)
}

#[test]
fn three_replicas_verify_through_rotations_and_a_reapply() {
    let values = ["controller.replicas=3", "tls.lifetime=30s"];
    with_berth(nodes(1), &values, async |cluster| {
        let pods = cluster.pods("default");
        cluster.install_sidecar(&rules::sidecar("rotating")).await?;
        let mut seen = BTreeSet::new();
        let load = async {
            for _ in 0..2000 {
                assert!(is_gated(&pods.dry_run(&pod("load", "absent")).await?));
                pods.dry_run(&rules::labelled(plain_pod("load"), "rotating"))
                    .await?;
                seen.append(&mut served(cluster).await?);
                if seen.len() == 3 {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            anyhow::Ok(())
        };
        tokio::try_join!(load, cluster.install(&values))?;
        assert_eq!(seen.len(), 3, "the certificate was not replaced twice");
        Ok(())
    });
}

#[test]
fn a_supplied_secret_is_served_and_followed() {
    berth_testbed::run(nodes(1), async |cluster| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "the site's CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let supply = async || {
            let key = KeyPair::generate()?;
            let leaf = CertificateParams::new([HOST.to_owned()])?.signed_by(&key, &ca)?;
            let secret = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": "own"},
                "stringData": {"tls.crt": leaf.pem(), "tls.key": key.serialize_pem(), "ca.crt": ca.pem()},
            });
            cluster.collection("/api/v1/namespaces/berth/secrets").apply(&secret).await?;
            anyhow::Ok(BTreeSet::from([leaf.der().to_vec()]))
        };
        cluster.create_namespace("berth").await?;
        let first = supply().await?;
        cluster.install(&["tls.secretName=own"]).await?;
        assert_eq!(served(cluster).await?, first);
        holds_and_confines(cluster, "supplied").await?;
        assert_eq!(cluster.collection("/api/v1/namespaces/berth/secrets").find(names::TLS_SECRET).await?, None);

        let second = supply().await?;
        eventually("the renewed certificate", async || Ok(served(cluster).await? == second)).await
    })
    .unwrap();
}
