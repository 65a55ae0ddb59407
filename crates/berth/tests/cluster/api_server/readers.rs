//! The commands, for someone who may read only one namespace.

use std::fs;

use anyhow::Result;
use berth_testbed::{Cluster, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::{health::*, *};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const READER: &str = "--kubeconfig=reader.conf";
/// What only a dump of a Rust value holds.
const DEBUG_TEXT: [&str; 3] = ["ApiError", "Status {", "Some("];

/// Gives the user `reader` the role `view` in `shop`. A bare API server aggregates no roles, so each part is bound.
async fn add_reader(cluster: &Cluster) -> Result<()> {
    let roles = cluster.collection(&format!("{RBAC}/clusterroles"));
    let bindings = cluster.collection(&format!("{RBAC}/namespaces/shop/rolebindings"));
    let label = "rbac.authorization.k8s.io/aggregate-to-view=true";
    for role in roles.select(label).await? {
        let binding = json!({
            "metadata": {"name": name(&role)},
            "roleRef": {"kind": "ClusterRole", "name": name(&role)},
            "subjects": [{"kind": "User", "name": "reader"}],
        });
        bindings.create(&binding).await?;
    }
    let mut config: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
    config["users"][0]["user"]["as"] = "reader".into();
    config["contexts"][0]["context"]["namespace"] = "shop".into();
    Ok(fs::write(
        cluster.dir().join("reader.conf"),
        config.to_string(),
    )?)
}

/// Leaves a pod that is older than a policy, one that the policy confined, one that waits for a missing profile, and one
/// that a binding just misses.
async fn fill_the_shop(cluster: &Cluster) -> Result<()> {
    cluster.create_namespace("shop").await?;
    cluster.enable_bindings("shop").await?;
    let pods = cluster.pods("shop");
    pods.create(&labelled(plain_pod("older"), "base")).await?;
    pods.create(&pod("held", "absent")).await?;
    let mut near = plain_pod("near");
    near["spec"]["containers"][0]["image"] = "shop:2".into();
    pods.create(&near).await?;

    let profiles = cluster.profiles();
    profiles.create(&profile("base", Version::First)).await?;
    let web = binding("web", "base", "shop:1");
    cluster.install_binding("shop", &web).await?;
    let selector = json!({"podSelector": {"matchLabels": {"base": "true"}}});
    cluster.install_policy(&policy("base", &selector)).await?;
    pods.create(&labelled(plain_pod("given"), "base")).await?;
    Ok(())
}

/// Waits for a command of the reader's to say all of these, and checks that it claims nothing that it cannot know.
async fn reader_gets(cluster: &Cluster, command: &str, code: i32, parts: &[&str]) -> Result<()> {
    let command = format!("{command} {READER}");
    until_says(cluster, &command, code, parts).await?;
    let words: Vec<&str> = command.split(' ').collect();
    let (_, text) = berth_outcome(cluster, &words).await?;
    let claims = [
        "not installed",
        "0 missed",
        "Nodes: none",
        "no problem",
        "ok: Pod",
    ];
    for wrong in DEBUG_TEXT.into_iter().chain(claims) {
        assert!(
            !text.contains(wrong),
            "berth {command} says {wrong:?}: {text}"
        );
    }
    Ok(())
}

#[test]
fn each_command_works_in_one_namespace_and_says_what_it_could_not_see() {
    on_api_server(&["controller.replicas=1"], async |cluster, _| {
        fill_the_shop(cluster).await?;
        add_reader(cluster).await?;

        let unseen =
            "nodes, policies, prerequisites, profiles, sidecars and the health of Berth itself.";
        let (near, older) = ("shop/near has shop:2", "Pods shop/older: Their Events say");
        let status = [
            "binding/shop/web",
            "Nodes: unknown",
            "Pods in shop: 1 held;",
            near,
            older,
            unseen,
        ];
        reader_gets(cluster, "status", 3, &status).await?;
        reader_gets(cluster, "status -o json", 3, &[r#""podsMissed": null"#]).await?;
        reader_gets(
            cluster,
            "status -n default",
            0,
            &["Pods: unknown", "Pass -n"],
        )
        .await?;
        reader_gets(cluster, "doctor", 3, &[near, older, unseen]).await?;

        for (object, code, told) in [
            (
                "pod/given",
                0,
                "operator/base.json as its seccompProfile, which the pod's annotation says is from ProfilePolicy base",
            ),
            (
                "pod/held",
                3,
                "last Event says: Waiting for SeccompProfile absent",
            ),
            (
                "pod/older",
                3,
                "created without the profile of ProfilePolicy base",
            ),
            ("pod/near", 3, "for exactly shop:1 and not for shop:2"),
            ("binding/web", 3, near),
        ] {
            reader_gets(cluster, &format!("why {object}"), code, &[told, unseen]).await?;
        }
        for (command, code, told) in [
            ("why sp/base", 1, "you may not list each SeccompProfile"),
            (
                "why pod/default/a",
                1,
                "you may not list each Pod in default",
            ),
            ("wait binding/shop/web", 0, "admission was not tried"),
            ("wait", 3, "waited for only in shop"),
            (
                "wait admission --timeout=0s",
                1,
                "you may not create pods in berth",
            ),
            ("uninstall", 1, r#"User "reader" cannot get"#),
            ("migrate", 1, r#"User "reader" cannot get"#),
            ("profile suggest base", 1, r#"User "reader" cannot get"#),
        ] {
            reader_gets(cluster, command, code, &[told]).await?;
        }
        Ok(())
    });
}
