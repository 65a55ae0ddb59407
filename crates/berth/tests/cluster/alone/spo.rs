//! The Security Profiles Operator's manifests, names and paths, and the commands that explain.

use std::fs;

use anyhow::Result;
use berth_testbed::{Cluster, objects::*, product, rules::*};
use serde_json::json;

use crate::support::*;

async fn samples_apply(cluster: &Cluster) -> Result<()> {
    let Some(folder) = product::sample("spo") else {
        return Ok(());
    };
    for release in ["v0.8.4", "v0.9.1", "v1.0.0"] {
        let mut manifests = Vec::new();
        for entry in fs::read_dir(folder.join(release).join("examples"))? {
            let path = entry?.path();
            manifests.push(match release {
                "v0.8.4" => {
                    berth(
                        cluster,
                        &binary(),
                        &["profile", "import", path.to_str().unwrap()],
                    )
                    .await?
                }
                _ => fs::read_to_string(path)?,
            });
        }
        for namespace in manifests
            .iter()
            .flat_map(|text| text.lines())
            .filter_map(|line| line.strip_prefix("  namespace: "))
        {
            cluster.create_namespace(namespace).await.ok();
        }
        cluster
            .kubectl_input(
                &["create", "--dry-run=server", "-f", "-"],
                &manifests.join("\n---\n"),
            )
            .await?;
    }
    let moby = product::sample("moby/default.json").unwrap();
    let imported = berth(
        cluster,
        &binary(),
        &[
            "profile",
            "import",
            moby.to_str().unwrap(),
            "--name",
            "moby",
        ],
    )
    .await?;
    let mut user = pod("moby", "moby");
    user["spec"]["containers"][0]["securityContext"]["capabilities"] =
        json!({"add": ["SYS_ADMIN"]});
    user["spec"]["containers"][0]["command"][2] =
        "unshare -u echo unshared 2>&1; exec sleep infinity".into();
    cluster
        .kubectl_input(&["apply", "-f", "-"], &format!("{imported}---\n{user}"))
        .await?;
    assert_mentions(
        &cluster.pod_log(cluster.namespace(), "moby").await?,
        &["unshare", "Operation not permitted"],
    );
    Ok(())
}

#[test]
fn their_manifests_names_and_old_paths_work_and_the_commands_explain() {
    alone(async |cluster| {
        assert_eq!(berth_outcome(cluster, &["doctor"]).await?.0, 0);
        samples_apply(cluster).await?;
        let agent = &cluster
            .pods("berth")
            .select("app.kubernetes.io/component=agent")
            .await?[0];
        let updates = r#"security_profiles_operator_seccomp_profile_total{operation="update"}"#;
        let earlier = cluster.metric(agent, updates).await.unwrap_or_default();
        for (namespace, version) in [("shop", Version::First), ("bank", Version::Second)] {
            cluster
                .own_pods()
                .create(&pod(namespace, &format!("{namespace}/web")))
                .await?;
            let (code, why) = berth_outcome(cluster, &["why", &format!("pod/{namespace}")]).await?;
            assert!(code == 3 && why.contains("does not exist"), "{why}");
            let mut old = profile("web", version);
            old["metadata"]["namespace"] = namespace.into();
            fs::write(cluster.dir().join("old.json"), old.to_string())?;
            let imported = berth(
                cluster,
                &binary(),
                &["profile", "import", "--keep-paths", "old.json"],
            )
            .await?;
            cluster
                .kubectl_input(&["apply", "-f", "-"], &imported)
                .await?;
            assert_eq!(cluster.confinement(namespace).await?, Some(version));
        }
        cluster
            .event("web--in--bank", "SavedSeccompProfile")
            .await?;
        let (code, status) = berth_outcome(cluster, &["status"]).await?;
        assert!(
            code == 0 && status.contains("1/1 nodes") && status.contains("Nodes: 1 current"),
            "{status}"
        );
        assert!(cluster.metric(agent, updates).await? >= earlier + 2.0);

        cluster.scale_controller(0).await?;
        cluster
            .workloads("Deployment", cluster.namespace())
            .create(&workload("Deployment", &pod("refused", "any")))
            .await?;
        eventually("the refusal to be explained", async || {
            let why = berth_outcome(cluster, &["why", "deploy/refused"]).await?.1;
            Ok(why.contains("No Berth controller answers") && why.contains("No replica is Ready"))
        })
        .await
    });
}
