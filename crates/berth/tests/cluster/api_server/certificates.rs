//! The webhook's certificate.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use berth_api::names;
use berth_testbed::{Cluster, LocalController, Options, objects::*, product, rules::*};

use crate::support::{tls::*, *};

/// The certificates that the replicas show, each checked against every published bundle.
async fn served(cluster: &Cluster, controller: &LocalController<'_>) -> Result<BTreeSet<Vec<u8>>> {
    let mut certificates = BTreeSet::new();
    for replica in &controller.replicas {
        for bundle in bundles(cluster).await? {
            let stream = connect(replica.webhooks, &bundle)?;
            certificates
                .insert(stream.conn.peer_certificates().context("no certificate")?[0].to_vec());
        }
    }
    Ok(certificates)
}

#[test]
fn three_replicas_verify_through_rotations_and_a_reapply() {
    let values = ["controller.replicas=3", "tls.lifetime=30s"];
    on_api_server(&values, async |cluster, controller| {
        let pods = cluster.pods("default");
        cluster.install_sidecar(&sidecar("rotating")).await?;
        let mut seen = BTreeSet::new();
        let load = async {
            for _ in 0..2000 {
                assert!(is_gated(&pods.dry_run(&pod("load", "absent")).await?));
                pods.dry_run(&labelled(plain_pod("load"), "rotating"))
                    .await?;
                seen.append(&mut served(cluster, controller).await?);
                if seen.len() == 3 {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            anyhow::Ok(())
        };
        tokio::try_join!(load, controller.apply_chart(&values))?;
        assert_eq!(seen.len(), 3, "the certificate was not replaced twice");
        Ok(())
    });
}

#[test]
fn a_supplied_secret_is_served_and_followed() {
    berth_testbed::run(Options::api_server_only(), async |cluster| {
        let authority = authority()?;
        cluster.create_namespace("berth").await?;
        let first = BTreeSet::from([supply(cluster, &authority).await?]);
        let mut controller = LocalController::new(cluster, &binary(), &product::chart());
        controller.install(&["tls.secretName=own"]).await?;
        assert_eq!(served(cluster, &controller).await?, first);
        assert_eq!(
            cluster
                .collection("/api/v1/namespaces/berth/secrets")
                .find(names::TLS_SECRET)
                .await?,
            None
        );

        let second = BTreeSet::from([supply(cluster, &authority).await?]);
        eventually("the renewed certificate", async || {
            Ok(served(cluster, &controller).await? == second)
        })
        .await
    })
    .unwrap();
}
