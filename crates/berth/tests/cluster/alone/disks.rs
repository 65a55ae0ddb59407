//! Where the files go.

use berth_testbed::{NodeOptions, objects::*};

use crate::support::*;

#[test]
fn each_node_may_have_its_own_kubelet_directory() {
    alone(async |cluster| {
        let rooted = |dir: &str| NodeOptions {
            kubelet_dir: Some(dir.into()),
            ..NodeOptions::default()
        };
        cluster
            .install_profile(&profile("anywhere", Version::First))
            .await?;
        cluster.node_up(2, rooted("/var/lib/k0s/kubelet")).await?;
        cluster.node_up(3, rooted("/var/lib/unlisted")).await?;
        for node in ["node1", "node2"] {
            cluster
                .own_pods()
                .create(&on_node(pod(node, "anywhere"), node))
                .await?;
            assert_eq!(cluster.confinement(node).await?, Some(Version::First));
        }
        let complaint = failure(cluster, "node3", "anywhere", "WrongKubeletDirectory").await?;
        assert_mentions(&complaint, &["unlisted", "kubelet.dirs"]);
        assert_eq!(cluster.failed_starts().await?, [""; 0]);
        Ok(())
    });
}
