//! Blocking a call for a whole cluster, and asking who can still make it.

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::{Result, ensure};
use berth_testbed::{
    Cluster,
    objects::{Version, is_running, items, name, profile, profile_with},
    probe::{Attempt, Verdict},
    rules,
    servers::Server,
    wait,
};
use serde_json::{Value, json};

use crate::support::*;

const AF_ALG: u64 = 38;
const AF_PACKET: u64 = 17;

/// A server's Deployment, in a namespace.
type Workload<'a> = (&'a str, Server);

fn hardened(block: &[&str]) -> Value {
    let spec = json!({"baseProfileName": "builtin://runtime-default", "defaultAction": "SCMP_ACT_ERRNO", "block": block});
    profile_with("hardened", &spec)
}

async fn deploy(cluster: &Cluster, (namespace, server): Workload<'_>) -> Result<()> {
    let deployment = rules::workload("Deployment", &server.pod());
    let deployments = cluster.workloads("Deployment", namespace);
    deployments.create(&deployment).await.map(drop)
}

/// Waits until the workload has just one pod, which stays and answers. Gives its name.
async fn serving(cluster: &Cluster, (namespace, server): Workload<'_>) -> Result<String> {
    wait::until("a server to answer", PATIENCE, async || {
        let label = format!("app={}", server.name());
        let pods = cluster.pods(namespace).select(&label).await?;
        let [pod] = &pods[..] else { return Ok(None) };
        if !is_running(pod) || !pod["metadata"]["deletionTimestamp"].is_null() {
            return Ok(None);
        }
        server.ping(cluster, namespace, name(pod)).await?;
        Ok(Some(name(pod).to_owned()))
    })
    .await
}

/// The pods in which seccomp lets a socket of this family through, by name.
async fn able(cluster: &Cluster, workloads: &[Workload<'_>], family: u64) -> Result<Vec<String>> {
    let mut able = Vec::new();
    for &(namespace, server) in workloads {
        let pod = serving(cluster, (namespace, server)).await?;
        let call = [Attempt::socket(family)];
        if cluster.probe(namespace, &pod, server.name(), &call).await? == [Verdict::Allowed] {
            able.push(pod);
        }
    }
    able.sort();
    Ok(able)
}

/// What `berth coverage` says.
struct Coverage {
    code: i32,
    /// The row of each pod that it lists.
    rows: BTreeMap<String, Value>,
    document: Value,
}

impl Coverage {
    async fn ask(cluster: &Cluster, flags: &str) -> Result<Self> {
        let mut args = vec!["coverage", "-o", "json"];
        args.extend(flags.split(' '));
        let (code, text) = berth_outcome(cluster, &args).await?;
        ensure!([0, 3].contains(&code), "{args:?}: {text}");
        let document: Value = serde_json::from_str(&text)?;
        let mut rows = BTreeMap::new();
        for row in items(&document["containers"]) {
            for pod in items(&row["pods"]) {
                rows.insert(pod.as_str().unwrap().into(), row.clone());
            }
        }
        Ok(Self {
            code,
            rows,
            document,
        })
    }

    fn pods(&self) -> Vec<String> {
        self.rows.keys().cloned().collect()
    }

    #[track_caller]
    fn assert_each_row(&self, field: &str, value: &str) {
        let all_have_it = self.rows.values().all(|row| row[field] == value);
        assert!(
            all_have_it && !self.rows.is_empty(),
            "{field}: {:#}",
            self.document
        );
    }

    /// Waits until the leader has the same counts.
    async fn until_metrics_agree(&self, cluster: &Cluster) -> Result<()> {
        let call = self.document["call"].as_str().unwrap();
        let (listed, left_out) = (
            &self.document["counts"],
            &self.document["leftOut"]["counts"],
        );
        let mut lines = Vec::new();
        for (scope, counts) in [("ruled", listed), ("exempt", left_out)] {
            for state in ["confined", "unconfined", "unknown"] {
                let series = format!(r#"berth_containers{{scope="{scope}",state="{state}"}}"#);
                lines.push(format!("\n{series} {}\n", counts[state]));
            }
            for version in ["current", "outdated", "unknown"] {
                let labels = format!(r#"scope="{scope}",version="{version}""#);
                let count = &counts["versions"][version];
                lines.push(format!(
                    "\nberth_containers_by_version{{{labels}}} {count}\n"
                ));
            }
            let series = format!(r#"berth_containers_audited{{scope="{scope}"}}"#);
            lines.push(format!("\n{series} {}\n", counts["audited"]));
            for answer in ["yes", "unknown"] {
                let labels = format!(r#"scope="{scope}",rule="{call}",answer="{answer}""#);
                let count = &counts["allowed"][answer];
                lines.push(format!("\nberth_containers_allowed{{{labels}}} {count}\n"));
            }
        }
        let leader = cluster.leader().await?;
        eventually("the metrics to agree", async || {
            let served = cluster.metrics(&leader).await?;
            for line in &lines {
                ensure!(served.contains(line), "they lack {line}");
            }
            Ok(true)
        })
        .await
    }
}

/// Someone who may only list the pods of one namespace sees what they name, and is told no more than that proves.
async fn check_as_reader(cluster: &Cluster, namespace: &str) -> Result<()> {
    for object in [
        "role reader --verb=list --resource=pods",
        "rolebinding reader --role=reader --user=reader",
    ] {
        let mut command = vec!["create", "-n", namespace];
        command.extend(object.split(' '));
        cluster.kubectl(&command).await?;
    }
    let view = ["config", "view", "--raw", "-o", "json"];
    let mut config: Value = serde_json::from_str(&cluster.kubectl(&view).await?)?;
    config["users"][0]["user"]["as"] = "reader".into();
    config["contexts"][0]["context"]["namespace"] = namespace.into();
    fs::write(cluster.dir().join("reader.conf"), config.to_string())?;

    let seen = wait::until("the reader's rights", PATIENCE, async || {
        let flags = "--kubeconfig reader.conf --allows af-alg";
        Coverage::ask(cluster, flags).await.map(Some)
    })
    .await?;
    assert_eq!(seen.code, 3);
    seen.assert_each_row("namespace", namespace);
    seen.assert_each_row("profile", "operator/hardened.json");
    seen.assert_each_row("from", "policy/hardened");
    seen.assert_each_row("allowed", "unknown");
    let unseen = seen.document["unseen"].to_string();
    assert_mentions(
        &unseen,
        &["may not read", "profilepolicies", "resolvedprofiles"],
    );

    let everywhere = ["coverage", "--kubeconfig", "reader.conf", "-A"];
    let (code, text) = berth_outcome(cluster, &everywhere).await?;
    assert!(code == 1 && text.contains("name one with -n"), "{text}");
    Ok(())
}

async fn check_unused(cluster: &Cluster) -> Result<()> {
    let idle = profile("idle", Version::First);
    cluster.install_profile(&idle).await?;
    let unused = Coverage::ask(cluster, "--unused").await?;
    let names: Vec<_> = items(&unused.document["unused"])
        .iter()
        .map(|one| &one["name"])
        .collect();
    assert_eq!((unused.code, json!(names)), (0, json!(["idle"])));
    let leader = cluster.leader().await?;
    eventually("the metric to count it", async || {
        let served = cluster.metrics(&leader).await?;
        Ok(served.contains("\nberth_unused{kind=\"SeccompProfile\"} 1\n"))
    })
    .await
}

#[test]
fn coverage_lists_exactly_the_containers_that_can_still_make_a_blocked_call() {
    alone(async |cluster| {
        let (data, later) = (cluster.prefixed("data"), cluster.prefixed("later"));
        let older = [(cluster.namespace(), Server::Nginx), (&data, Server::Redis)];
        let all = [older[0], older[1], (&later, Server::Nginx)];
        cluster.load_servers(1).await?;
        cluster.create_namespace(&data).await?;
        for workload in older {
            deploy(cluster, workload).await?;
        }
        let older_pods = able(cluster, &older, AF_ALG).await?;
        assert_eq!(older_pods.len(), 2);

        cluster.install_profile(&hardened(&["af-alg"])).await?;
        let policy = rules::policy("hardened", &json!({"allPods": true}));
        cluster.install_policy(&policy).await?;
        cluster.create_namespace(&later).await?;
        deploy(cluster, all[2]).await?;
        assert_eq!(able(cluster, &all, AF_ALG).await?, older_pods);
        let before = Coverage::ask(cluster, "-A --allows af-alg").await?;
        assert_eq!((before.code, before.pods()), (3, older_pods));
        before.assert_each_row("allowed", "yes");
        before.assert_each_row("why", "older than policy/hardened");
        assert_eq!(before.document["leftOut"]["namespaces"], json!(["berth"]));
        before.until_metrics_agree(cluster).await?;

        for (namespace, _) in older {
            cluster.pods(namespace).delete_all().await?;
        }
        assert_eq!(able(cluster, &all, AF_ALG).await?, [""; 0]);
        let after = Coverage::ask(cluster, "-A --allows af-alg").await?;
        assert_eq!((after.code, after.pods()), (0, Vec::new()));
        assert_eq!(after.document["counts"]["allowed"]["no"], 3);
        after.until_metrics_agree(cluster).await?;
        check_as_reader(cluster, &later).await?;
        check_unused(cluster).await?;
        let (code, text) = berth_outcome(cluster, &["coverage", "-n", "absent"]).await?;
        assert!(code == 1 && text.contains("no namespace absent"), "{text}");

        // An edit reaches no container that is running.
        let stricter = hardened(&["af-alg", "packet-sockets"]);
        cluster.install_profile(&stricter).await?;
        let edited = Coverage::ask(cluster, "-A --allows packet-sockets").await?;
        assert_eq!(edited.pods(), able(cluster, &all, AF_PACKET).await?);
        edited.assert_each_row("allowed", "unknown");
        edited.until_metrics_agree(cluster).await?;

        // Times are in whole seconds, and a pod from the second of the edit may have been admitted before it.
        tokio::time::sleep(Duration::from_secs(1)).await;
        cluster.pods(&later).delete_all().await?;
        let still_able = able(cluster, &all, AF_PACKET).await?;
        let replaced = Coverage::ask(cluster, "-A --allows packet-sockets").await?;
        assert_eq!((still_able.len(), replaced.pods()), (2, still_able));
        Ok(())
    });
}
