//! `berth profile history`, and going back with what it prints.

use anyhow::Result;
use berth_testbed::{Cluster, objects::*};
use serde_json::{Value, json};

use crate::support::*;

async fn history(cluster: &Cluster, flags: &[&str]) -> Result<String> {
    let args = [&["profile", "history", "web"], flags].concat();
    berth(cluster, &binary(), &args).await
}

/// Waits for the version with this number, and gives it.
async fn version(cluster: &Cluster, number: &str) -> Result<Value> {
    let histories = cluster.collection("/apis/berth.operator/v1/profilehistories");
    let has_it = |history: &Value| history["spec"]["versions"][number].is_object();
    let stored = histories.until("seccomp.web", "to grow", has_it).await?;
    let tracked = stored["metadata"]["managedFields"].to_string();
    assert!(!tracked.contains("defaultAction"), "{tracked}");
    Ok(stored["spec"]["versions"][number].clone())
}

#[test]
fn the_history_shows_each_change_and_prints_the_way_back() {
    on_api_server(&[], async |cluster, _| {
        let profiles = cluster.profiles();
        let mut web = profile("web", Version::First);
        web["spec"]["baseProfileName"] = "base".into();
        let base = json!({"defaultAction": "SCMP_ACT_ALLOW"});
        profiles.create(&profile_with("base", &base)).await?;
        let first = profiles.create(&web).await?;
        version(cluster, "1").await?;
        let blocking = |call: &str| json!({"spec": {"block": [call]}});
        profiles.merge("base", &blocking("bpf")).await?;
        let second = version(cluster, "2").await?;
        profiles.merge("web", &blocking("ptrace")).await?;
        version(cluster, "3").await?;
        let changes = ["only through its base", "+++ version 3", "+block:"];
        assert_mentions(&history(cluster, &[]).await?, &changes);

        // kubectl did not write `block`, and has to take it away all the same.
        let manifest = history(cluster, &["--print", "previous"]).await?;
        cluster
            .kubectl_input(&["apply", "-f", "-"], &manifest)
            .await?;
        let back = version(cluster, "4").await?;
        assert_eq!(back["spec"], first["spec"]);
        assert_eq!(back["contentDigest"], second["contentDigest"]);

        for (call, number) in [("mount", "5"), ("acct", "6")] {
            profiles.merge("web", &blocking(call)).await?;
            version(cluster, number).await?;
        }
        let error = history(cluster, &["--print", "1"]).await.unwrap_err();
        assert_mentions(&error.to_string(), &["no version 1", "2, 3, 4, 5, 6"]);
        Ok(())
    });
}
