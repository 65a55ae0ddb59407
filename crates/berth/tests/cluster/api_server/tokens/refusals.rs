//! The page's table of refusals, tried on an API server.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use berth_testbed::{Cluster, Fleet};
use http::{Method, header::CONTENT_TYPE};
use kube::Client;

use super::{
    attempts::{self, Attempt},
    page, with_token_of,
};
use crate::support::*;

/// Every value that gives a token more, so that no refusal is for want of a right.
const WIDEST: [&str; 9] = [
    "controller.replicas=0",
    "recording.enabled=true",
    "denials.enabled=true",
    "oci.enabled=true",
    "oci.insecureSkipSignatures=true",
    "supplyPullSecrets=true",
    "nodeStatusMirror=true",
    "tenants.enabled=true",
    "sidecars.inPlace=true",
];

async fn client_of(cluster: &Cluster, holder: &str) -> Result<Client> {
    match holder {
        "berth-agent" => Fleet::new(cluster)?.agent_client(1),
        "system:authenticated" => cluster.client_of("ann"),
        "system:nodes" => {
            let mut config = cluster.config();
            config.auth_info.impersonate = Some("system:node:sim1".into());
            config.auth_info.impersonate_groups = Some(vec![holder.into()]);
            Ok(Client::try_from(config)?)
        }
        account => with_token_of(cluster, account).await,
    }
}

/// The API server's refusal, if it refuses.
async fn refusal_of(client: &Client, attempt: &Attempt) -> Result<Option<String>> {
    let content_type = match attempt.method {
        Method::PATCH if attempt.body.is_array() => "application/json-patch+json",
        Method::PATCH => "application/merge-patch+json",
        _ => "application/json",
    };
    let query = if attempt.is_real { "" } else { "?dryRun=All" };
    let request = http::Request::builder()
        .method(&attempt.method)
        .uri(format!("{}{query}", attempt.path))
        .header(CONTENT_TYPE, content_type)
        .body(attempt.body.to_string().into_bytes())?;
    match client.request_text(request).await {
        Ok(_) => Ok(None),
        Err(kube::Error::Api(status)) => Ok(Some(status.message)),
        Err(error) => Err(error.into()),
    }
}

/// The canary's account and role, which exist only while Helm runs that hook.
async fn apply_the_canary_hook(cluster: &Cluster) -> Result<()> {
    let chart = berth_testbed::product::chart();
    let template = [
        "template",
        "berth",
        "--namespace=berth",
        "--api-versions=batch/v1/Job",
        "--show-only=templates/hook-canary.yaml",
        &chart.to_string_lossy(),
    ];
    let hook = cluster.helm(&template).await?;
    cluster
        .kubectl_input(&["apply", "-f", "-"], &hook)
        .await
        .map(drop)
}

#[test]
fn each_refusal_on_the_page_comes_from_the_policy_that_it_names() {
    on_api_server(&WIDEST, async |cluster, _| {
        apply_the_canary_hook(cluster).await?;
        attempts::create_their_objects(cluster).await?;
        let mut tries = Vec::new();
        for [holder, claim, guard] in page::rows("What is refused") {
            let client = client_of(cluster, &holder).await?;
            for attempt in attempts::of(&claim) {
                tries.push((client.clone(), attempt, guard.clone()));
            }
        }

        // A policy is in force a moment after it is stored.
        let dry_runs = tries.iter().filter(|(_, attempt, _)| !attempt.is_real);
        let one_for_each: BTreeMap<_, _> = dry_runs.map(|one| (&one.2, one)).collect();
        for (client, attempt, guard) in one_for_each.into_values() {
            let refuses = async || Ok(refusal_of(client, attempt).await?.is_some());
            eventually(&format!("{guard} to refuse {attempt:?}"), refuses).await?;
        }
        let mut wrong = Vec::new();
        for (client, attempt, guard) in &tries {
            let refusal = refusal_of(client, attempt).await?.unwrap_or_default();
            let is_as_claimed = match guard.as_str() {
                "RBAC" => refusal.contains("is forbidden: User"),
                // An error in an expression refuses too, but would refuse the rightful writes as well.
                policy => {
                    refusal.contains(&format!("Policy '{policy}'"))
                        && !refusal.contains("resulted in error")
                }
            };
            if !is_as_claimed {
                wrong.push(format!("{guard} does not refuse {attempt:?}: {refusal}"));
            }
        }
        let controller = client_of(cluster, "berth-controller").await?;
        for attempt in attempts::rightful() {
            let refusal = refusal_of(&controller, &attempt).await?;
            wrong.extend(refusal.map(|refusal| format!("{attempt:?} is refused: {refusal}")));
        }
        ensure!(wrong.is_empty(), "{}", wrong.join("\n"));

        // Nothing else is wrong with those requests.
        let bindings = "validatingadmissionpolicybindings";
        cluster.kubectl(&["delete", bindings, "--all"]).await?;
        for (client, attempt, _) in tries.iter().filter(|(.., guard)| guard != "RBAC") {
            eventually(&format!("{attempt:?} to pass"), async || {
                let refusal = refusal_of(client, attempt).await?;
                ensure!(refusal.is_none(), "{refusal:?}");
                Ok(true)
            })
            .await?;
            if attempt.is_real {
                cluster.pods("berth").force_delete("made").await?;
            }
        }
        Ok(())
    });
}
