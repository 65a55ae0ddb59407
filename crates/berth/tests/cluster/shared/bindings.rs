//! Profile bindings.

use berth_testbed::{BUSYBOX, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_missing_profile_holds_the_pod_and_every_container_is_covered() {
    beside_others(async |cluster| {
        let late = &cluster.prefixed("late");
        let side = &cluster.prefixed("side");
        let (pods, bindings) = (cluster.own_pods(), cluster.bindings(cluster.namespace()));
        let older = labelled(plain_pod("older"), late);

        pods.create(&older).await?;
        bindings
            .create(&for_label(binding(late, late, BUSYBOX), late))
            .await?;
        assert_mentions(
            &until_binding_reason(cluster, late, "NamespaceNotEnabled").await?,
            &[&format!("kubectl label namespace {}", cluster.namespace())],
        );
        cluster.enable_bindings(cluster.namespace()).await?;
        assert_mentions(
            &until_binding_reason(cluster, late, "ProfileMissing").await?,
            &[&format!("SeccompProfile {late}")],
        );

        cluster.install_sidecar(&sidecar(side)).await?;
        let mut pod = labelled(labelled(plain_pod("bound"), late), side);
        pod["spec"]["initContainers"] =
            json!([{"name": "init", "image": BUSYBOX, "command": ["sh", "-c", "! mkdir /tmp/a"]}]);
        assert!(is_gated(&pods.create(&pod).await?));
        assert_mentions(
            &cluster.event("bound", "ProfileMissing").await?,
            &[&format!("SeccompProfile {late}")],
        );
        pods.create(&plain_pod("unmatched")).await?;
        assert_eq!(cluster.confinement("unmatched").await?, None);

        cluster
            .profiles()
            .create(&profile(late, Version::Second))
            .await?;
        assert_eq!(cluster.confinement("bound").await?, Some(Version::Second));
        until_logged(cluster, "bound", side, "Disk quota exceeded").await?;
        let workloads = json!([format!("{}/bound", cluster.namespace())]);
        let is_used = |binding: &Value| {
            is_ready(binding) && binding["status"]["activeWorkloads"] == workloads
        };
        bindings.until(late, "to list its pod", is_used).await?;

        pods.debug("older", &helper("debug")).await?;
        until_logged(cluster, "older", "debug", "Disk quota exceeded").await?;
        assert_eq!(cluster.failed_starts().await?, [""; 0]);

        Ok(())
    });
}
