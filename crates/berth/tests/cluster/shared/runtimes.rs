//! What depends on the version of containerd or runc. `own::order` has the oldest.

use crate::support::{recording::a_local_recording_starts, *};

#[test]
fn a_locally_recorded_profile_starts_under_the_current_runtimes() {
    beside_others(async |cluster| {
        let node = cluster.nodes().get("node1").await?;
        assert_mentions(
            &node["status"]["nodeInfo"]["containerRuntimeVersion"].to_string(),
            &["containerd://2."],
        );
        let runc = cluster.node_exec(1, &["runc", "--version"]).await?;
        let minor = runc
            .strip_prefix("runc version 1.")
            .and_then(|rest| rest.split('.').next());
        assert!(minor.unwrap().parse::<u32>()? >= 3, "{runc}");
        a_local_recording_starts(cluster).await
    });
}
