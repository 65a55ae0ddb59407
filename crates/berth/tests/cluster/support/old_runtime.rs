//! What becomes of a profile that the node's runc is too old for.

use anyhow::Result;
use berth_testbed::{Cluster, objects::*};
use serde_json::Value;

use super::*;

/// F27: runc 1.1 starts no container under a file that has flags.
pub async fn an_edit_with_flags_leaves_the_last_good_version(cluster: &Cluster) -> Result<()> {
    let (name, profiles) = ("flagged", cluster.profiles());
    cluster
        .install_profile(&profile(name, Version::First))
        .await?;
    let mut edit = profile(name, Version::Second);
    edit["spec"]["flags"] = json!(["SECCOMP_FILTER_FLAG_LOG"]);
    profiles.apply(&edit).await?;
    let is_judged = |one: &Value| {
        condition(one, "Ready")["observedGeneration"] == 2
            && (is_ready(one) || one["status"]["status"] == "Error")
    };
    let judged = profiles.until(name, "to be judged", is_judged).await?;
    assert_mentions(
        message(&judged, "Ready"),
        &[
            "does not load on node",
            "spec.flags",
            "SECCOMP_FILTER_FLAG_LOG",
        ],
    );

    cluster.own_pods().create(&pod(name, name)).await?;
    assert_eq!(cluster.confinement(name).await?, Some(Version::First));
    assert_mentions(
        &cluster.event(name, "LastGoodProfile").await?,
        &["node1", "spec.flags"],
    );
    assert!(is_unmarked(&cluster.nodes().get("node1").await?));
    cluster
        .install_profile(&profile(name, Version::Third))
        .await
        .map(drop)
}
