//! One agent as a process, with no controller: the test writes the resolved profiles itself.

use std::{fs, time::Duration};

use anyhow::Result;
use berth_api::{Digest, ResolvedProfile, ResolvedProfileSpec};
use berth_testbed::{
    Cluster, Fleet, LocalAgent, LocalController, Options, objects::*, product, wait,
};
use serde_json::{Value, json};

use crate::support::*;

const NODE: &str = "sim1";

fn with_a_node(test: impl AsyncFnOnce(&Cluster) -> Result<()> + Send) {
    let body = async move |cluster: &Cluster| {
        LocalController::new(cluster, &binary(), &product::chart())
            .apply_chart(&[])
            .await?;
        // No controller would answer them.
        let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
        cluster.kubectl(&["delete", kinds, "--all"]).await?;
        Fleet::new(cluster)?.register(1).await?;
        test(cluster).await
    };
    berth_testbed::run(Options::api_server_only(), body).unwrap();
}

fn resolved(name: &str, content: &str) -> Value {
    let spec = ResolvedProfileSpec {
        module: "seccomp".into(),
        path: format!("operator/{name}.json"),
        digest: Digest::of([name]),
        content: content.into(),
        audit: None,
    };
    json!(ResolvedProfile::new(&format!("seccomp.{name}"), spec))
}

/// Waits until the report says that exactly these profiles exist and that all are installed, and gives its spec.
async fn until_reported(cluster: &Cluster, names: &[impl AsRef<str>]) -> Result<Value> {
    let set = Digest::of_set(names.iter().map(|name| Digest::of([name.as_ref()])));
    let is_right = |report: &Value| report["spec"]["installed"] == json!({"seccomp": {"set": set}});
    let reports = cluster.reports();
    Ok(reports.until(NODE, "to be current", is_right).await?["spec"].take())
}

async fn until_file(agent: &LocalAgent<'_>, name: &str, content: Option<&str>) -> Result<()> {
    let path = agent.folder.join(format!("{name}.json"));
    wait::until(name, Duration::from_mins(1), async || {
        Ok((fs::read_to_string(&path).ok().as_deref() == content).then_some(()))
    })
    .await
}

#[test]
#[ignore = "stores many large profiles; run `cargo xtask test --all`"]
fn an_agents_memory_does_not_grow_with_the_size_of_the_profiles() {
    const PROFILES: usize = 150;
    const MEBIBYTES: f64 = 30.0;
    with_a_node(async |cluster| {
        let agent = LocalAgent::start(cluster, &binary(), NODE, &[])?;
        cluster.reports().until(NODE, "to exist", |_| true).await?;
        let idle = agent.memory()?.peak;

        let mut names: Vec<String> = (0..PROFILES).map(|n| format!("p{n}")).collect();
        let content = |name: &str| format!("{name}{}", " ".repeat(205 << 10));
        let (last, profiles) = (&names[PROFILES - 1].clone(), cluster.resolved());
        for name in &names {
            profiles.create(&resolved(name, &content(name))).await?;
        }
        until_file(&agent, last, Some(&content(last))).await?;
        cluster.apiserver_stop().await?;
        cluster.apiserver_start().await?;
        profiles.create(&resolved("after", "{}")).await?;
        names.push("after".into());
        until_file(&agent, "after", Some("{}")).await?;
        let assert_bounded = |agent: &LocalAgent<'_>| {
            let growth = agent.memory().unwrap().peak - idle;
            assert!(growth < MEBIBYTES / 2.0, "it grew by {growth} MiB");
        };
        assert_bounded(&agent);
        let listed = until_reported(cluster, &names).await?["profiles"].take();
        assert_eq!(listed.as_object().unwrap().len(), names.len());

        // It cannot have kept the text of all of these.
        for name in &names[..20] {
            fs::write(agent.folder.join(format!("{name}.json")), "changed")?;
        }
        for name in &names[..20] {
            until_file(&agent, name, Some(&content(name))).await?;
        }

        // A node that joins writes the files while it lists them.
        let folder = agent.folder.clone();
        drop(agent);
        fs::remove_dir_all(folder)?;
        cluster.reports().delete(NODE).await?;
        let agent = LocalAgent::start(cluster, &binary(), NODE, &["--list-profiles=false"])?;
        let spec = until_reported(cluster, &names).await?.to_string();
        assert!(spec.len() < 1000, "{spec}");
        assert_eq!(
            cluster.reports().get(NODE).await?["metadata"]["generation"],
            1
        );
        until_file(&agent, last, Some(&content(last))).await?;
        assert_bounded(&agent);
        let count = format!("\nberth_agent_profiles_installed {}\n", names.len());
        eventually("the count", async || {
            Ok(agent.metrics().await?.contains(&count))
        })
        .await
    });
}

#[test]
fn an_agent_says_that_it_hears_no_denials_and_no_odd_object_stops_it() {
    with_a_node(async |cluster| {
        let (profiles, pods, reports) = (
            cluster.resolved(),
            cluster.pods("default"),
            cluster.reports(),
        );
        let flags = ["--denials", "--keep-removed=0s"];
        let agent = LocalAgent::start(cluster, &binary(), NODE, &flags)?;
        let report = reports.until(NODE, "to exist", |_| true).await?;
        let warning = &report["spec"]["warnings"][0];
        assert_eq!(warning["reason"], "AuditUnavailable");
        assert_mentions(
            &warning["message"].to_string(),
            &["no seccomp denials", "BPF probe", "audit records"],
        );
        assert!(report["spec"]["errors"].is_null());
        let series = "\nberth_agent_warnings{reason=\"AuditUnavailable\"} 1\n";
        assert_mentions(&agent.metrics().await?, &[series]);

        for name in ["used", "unused"] {
            profiles.create(&resolved(name, name)).await?;
        }
        until_reported(cluster, &["used", "unused"]).await?;
        drop(agent);

        let mut user = pod("user", "used");
        user["spec"]["nodeName"] = NODE.into();
        pods.create(&user).await?;
        reports
            .merge(NODE, &json!({"spec": {"epcBytes": -1}}))
            .await?;
        let odd = [
            (&pods, "user"),
            (&cluster.nodes(), NODE),
            (&reports, NODE),
            (&profiles, "seccomp.used"),
        ];
        for (collection, name) in odd {
            let mut fields = collection.get(name).await?["metadata"]["managedFields"].take();
            // The API server ignores a change of the time alone.
            fields[0]["manager"] = "odd".into();
            fields[0]["time"] = "9999-12-31T23:59:59Z".into();
            let patch = json!({"metadata": {"managedFields": fields}});
            let stored = collection.merge(name, &patch).await?;
            assert_mentions(&stored["metadata"].to_string(), &["9999-12-31"]);
        }
        profiles.delete("seccomp.unused").await?;
        let agent = LocalAgent::start(cluster, &binary(), NODE, &flags)?;
        let spec = until_reported(cluster, &["used"]).await?;
        assert!(spec["epcBytes"].is_null());
        assert_eq!(items(&spec["warnings"]).len(), 1, "{spec}");

        // The witness is withdrawn later, so by the time it goes the other would have gone.
        profiles.create(&resolved("witness", "witness")).await?;
        until_file(&agent, "witness", Some("witness")).await?;
        profiles.delete("seccomp.used").await?;
        profiles.delete("seccomp.witness").await?;
        until_file(&agent, "witness", None).await?;
        assert!(agent.folder.join("used.json").exists());
        pods.force_delete("user").await?;
        until_file(&agent, "used", None).await
    });
}
