//! The controller runs, and answers late or never.

use std::time::Duration;

use anyhow::Result;
use berth_testbed::{Cluster, Fleet, Signal, objects::*};
use serde_json::json;

use crate::support::*;

/// How often the API server has called one of Berth's webhooks.
async fn webhook_calls(cluster: &Cluster) -> Result<u64> {
    cluster
        .api_server_count(
            "admission_webhook_admission_duration_seconds_count",
            ".berth.operator",
        )
        .await
}

#[test]
fn a_hung_webhook_is_not_asked_about_other_writes() {
    on_api_server(&[], async |cluster, controller| {
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        Fleet::new(cluster)?.register(1).await?;
        for replica in &controller.replicas {
            replica.signal(Signal::STOP)?;
        }
        let before = webhook_calls(cluster).await?;
        let event = json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}});
        for (url, object) in [
            (
                "/apis/coordination.k8s.io/v1/namespaces/default/leases",
                json!({"metadata": {"name": "a"}}),
            ),
            (
                "/api/v1/namespaces/default/configmaps",
                json!({"metadata": {"name": "a"}}),
            ),
            ("/api/v1/namespaces/default/events", event),
            ("/api/v1/namespaces/default/pods", plain_pod("a")),
        ] {
            let collection = cluster.collection(url);
            collection.create(&object).await?;
            collection
                .merge("a", &json!({"metadata": {"labels": {"b": "c"}}}))
                .await?;
            collection.delete("a").await?;
        }
        cluster
            .nodes()
            .merge("sim1", &json!({"metadata": {"labels": {"b": "c"}}}))
            .await?;
        cluster
            .nodes()
            .merge_status("sim1", &json!({"capacity": {"example.com/things": "1"}}))
            .await?;
        assert_eq!(webhook_calls(cluster).await?, before);

        // A registration is the one other call, and it goes through unanswered.
        let node = json!({"metadata": {"name": "new", "labels": {"kubernetes.io/os": "linux"}}});
        let let_through = cluster.nodes_let_through().await?;
        assert!(!is_closed(&cluster.nodes().create(&node).await?));
        assert_eq!(cluster.nodes_let_through().await?, let_through + 1);
        assert_eq!(webhook_calls(cluster).await?, before + 1);
        Ok(())
    });
}

#[test]
fn a_node_is_closed_by_an_answer_that_takes_over_two_seconds() {
    on_api_server(&["controller.replicas=1"], async |cluster, controller| {
        let (fleet, replica) = (Fleet::new(cluster)?, &controller.replicas[0]);
        cluster
            .install_profile(&profile("any", Version::First))
            .await?;
        replica.signal(Signal::STOP)?;
        let resume = async {
            tokio::time::sleep(Duration::from_millis(2500)).await;
            replica.signal(Signal::CONT)
        };
        let (node, ()) = tokio::try_join!(fleet.register(1), resume)?;
        assert!(is_closed(&node));
        Ok(())
    });
}
