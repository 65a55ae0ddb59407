//! Scaling from zero, with an autoscaler that knows only what a pool's template says.

use berth_testbed::{NodeOptions, objects::*, wait};
use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "startup-taint.cluster-autoscaler.kubernetes.io/berth";

/// Like the real ones, it sees only pods that the scheduler gave up on, and adds a node only if they would fit it.
fn would_scale_up(pod: &Value, template: &Value) -> bool {
    let selector = pod["spec"]["nodeSelector"]
        .as_object()
        .into_iter()
        .flatten();
    let mut requests = items(&pod["spec"]["containers"])
        .iter()
        .map(|container| &container["resources"]["requests"]);
    is_unschedulable(pod)
        && selector
            .into_iter()
            .all(|(key, value)| template[key] == *value)
        && pod["spec"]["affinity"].is_null()
        && requests.all(Value::is_null)
}

#[test]
fn a_pool_scales_from_zero_under_the_autoscalers_own_taint_key() {
    with_berth(nodes(1), &[&format!("taint.key={KEY}")], async |cluster| {
        let (pods, template) = (cluster.pods("default"), json!({"pool": "batch"}));
        let mut job = pod("job", "batch");
        job["spec"]["nodeSelector"] = template.clone();
        let held = pods.create(&job).await?;
        assert!(is_gated(&held) && !would_scale_up(&held, &template));

        cluster
            .profiles()
            .create(&profile("batch", Version::First))
            .await?;
        pods.until("job", "to ask for a node", |pod| {
            would_scale_up(pod, &template)
        })
        .await?;

        // The first node relies on the webhook. The second lists the taint in its template, and gets it once.
        for (n, taints) in [(2, vec![]), (3, vec![format!("{KEY}=:NoSchedule")])] {
            let options = NodeOptions {
                labels: vec!["pool=batch".into()],
                taints,
                ..NodeOptions::default()
            };
            join_without_agent(cluster, n, options).await?;
            let node = cluster.nodes().get(&format!("node{n}")).await?;
            // Kubernetes may put `not-ready` back for a moment, from a stale view of a new node.
            let keys = items(&node["spec"]["taints"])
                .iter()
                .map(|taint| &taint["key"]);
            assert_eq!(
                keys.filter(|key| *key != "node.kubernetes.io/not-ready")
                    .collect::<Vec<_>>(),
                [KEY]
            );
        }
        for n in [2, 3] {
            cluster.load_image(n, &image()).await?;
        }
        wait::until("the taints to go", PATIENCE, async || {
            Ok((!cluster
                .nodes()
                .list()
                .await?
                .iter()
                .any(|node| has_taint(node, KEY)))
            .then_some(()))
        })
        .await?;
        assert_eq!(cluster.confinement("job").await?, Some(Version::First));
        assert_eq!(cluster.failed_starts().await?, [""; 0]);
        Ok(())
    });
}
