//! Which binding a pod gets.

use berth_testbed::{BUSYBOX, objects::*, rules::*};
use futures::future::try_join_all;
use serde_json::Value;

use crate::support::*;

#[test]
fn a_binding_acts_at_once_and_admission_writes_nothing() {
    on_api_server(&[], async |cluster, _| {
        let (pods, bindings) = (cluster.pods("default"), cluster.bindings("default"));
        let bound_to = async |pod: &Value| {
            let admitted = pods.dry_run(pod).await?;
            let holders = [&admitted["spec"]["containers"][0], &admitted["spec"]];
            let named = holders.iter().find_map(|holder| {
                holder["securityContext"]["seccompProfile"]["localhostProfile"].as_str()
            });
            anyhow::Ok(named.unwrap_or_default().to_owned())
        };
        cluster.enable_bindings("default").await?;
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        cluster
            .install_binding("default", &binding("any", "any", "*"))
            .await?;

        let before = cluster.settled_writes().await?;
        let client = async |client| {
            for n in 0..10 {
                assert_eq!(
                    bound_to(&plain_pod(&format!("pod-{client}-{n}"))).await?,
                    "operator/any.json"
                );
            }
            anyhow::Ok(())
        };
        try_join_all((0..10).map(client)).await?;
        assert_eq!(cluster.berth_writes()?.len(), before);

        // The most specific comes first here, and last in the unit tests' other orders.
        let web = labelled(plain_pod("web"), "web");
        for added in [
            for_label(binding("both", "both", BUSYBOX), "web"),
            binding("image", "image", BUSYBOX),
            for_label(binding("tier", "tier", "*"), "web"),
        ] {
            bindings.create(&added).await?;
            assert_eq!(bound_to(&web).await?, "operator/both.json");
        }
        assert_eq!(bound_to(&plain_pod("plain")).await?, "operator/image.json");
        for round in 0..20 {
            bindings
                .apply(&binding("image", &format!("p{round}"), BUSYBOX))
                .await?;
            assert_eq!(
                bound_to(&plain_pod("plain")).await?,
                format!("operator/p{round}.json")
            );
        }

        let mut beta = for_label(binding("beta", "any", "*"), "not a key");
        beta["apiVersion"] = "security-profiles-operator.x-k8s.io/v1alpha1".into();
        cluster
            .kubectl_input(&["apply", "-f", "-"], &beta.to_string())
            .await?;
        assert_mentions(
            &until_binding_reason(cluster, "beta", "Invalid").await?,
            &["spec.podSelector"],
        );
        assert_eq!(bound_to(&web).await?, "operator/both.json");
        Ok(())
    });
}
