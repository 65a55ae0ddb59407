//! What an agent may write.

use berth_api::recording::{Trace, TraceSpec};
use berth_testbed::{Collection, Fleet};
use serde_json::json;

use crate::support::*;

#[test]
fn an_agent_can_write_its_own_report_and_nothing_else() {
    on_api_server(&["recording.enabled=true"], async |cluster, _| {
        let fleet = Fleet::new(cluster)?;
        fleet.join(1..3).await?;
        let mut other = cluster
            .reports()
            .until("sim2", "to exist", |_| true)
            .await?;
        cluster
            .reports()
            .until("sim1", "to exist", |_| true)
            .await?;
        let as_agent = |url: &str| Collection::new(fleet.agent_client(1).unwrap(), url);

        other["metadata"] = json!({"name": "sim3"});
        let refusal = as_agent("/apis/berth.operator/v1/nodereports")
            .create(&other)
            .await
            .unwrap_err();
        assert_mentions(&refusal.to_string(), &["only its own node's report"]);
        let trace = |node: &str| {
            json!(Trace::new(
                node,
                TraceSpec {
                    node: node.into(),
                    ..TraceSpec::default()
                }
            ))
        };
        let (url, take_over) = (
            "/apis/berth.operator/v1/traces",
            json!({"spec": {"node": "sim1"}}),
        );
        as_agent(url).create(&trace("sim1")).await?;
        cluster.collection(url).create(&trace("sim2")).await?;
        for refused in [
            as_agent(url).create(&trace("sim3")).await,
            as_agent(url).merge("sim2", &take_over).await,
        ] {
            assert_mentions(
                &refused.unwrap_err().to_string(),
                &["only its own node's report"],
            );
        }
        let refusal = as_agent("/api/v1/nodes")
            .merge("sim1", &json!({"spec": {"taints": []}}))
            .await
            .unwrap_err();
        assert_mentions(&refusal.to_string(), &["forbidden"]);
        let refusal = as_agent("/api/v1/namespaces/berth/secrets")
            .list()
            .await
            .unwrap_err();
        assert_mentions(&refusal.to_string(), &["forbidden"]);
        Ok(())
    });
}
