//! Simulated nodes that wait for something other than a profile.

use anyhow::Result;
use berth_api::names;
use berth_testbed::{Cluster, Fleet, LocalController, objects::*, rules::*};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::*;

fn simulated_rule(name: &str, mut spec: Value) -> Value {
    spec["nodeSelector"] = json!({"matchLabels": {"pool": name}});
    spec["taint"] = json!({"key": format!("example.com/{name}")});
    rule("Prerequisite", name, &spec)
}

/// A rule, and a simulated node of its own that it selects.
struct Case<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    node: String,
}

impl<'a> Case<'a> {
    async fn new(cluster: &'a Cluster, n: u32, name: &'a str, spec: Value) -> Result<Self> {
        Fleet::new(cluster)?.register(n).await?;
        let case = Self {
            cluster,
            name,
            node: Fleet::name(n),
        };
        case.label(name).await?;
        cluster
            .install_prerequisite(&simulated_rule(name, spec))
            .await?;
        Ok(case)
    }

    async fn label(&self, pool: &str) -> Result<()> {
        self.cluster
            .nodes()
            .merge(&self.node, &json!({"metadata": {"labels": {"pool": pool}}}))
            .await
            .map(drop)
    }

    async fn until_closed(&self, closed: bool) -> Result<()> {
        until_taint(
            self.cluster,
            &self.node,
            &format!("example.com/{}", self.name),
            closed,
        )
        .await
    }

    async fn report(&self, status: &str, seconds_ago: i64) -> Result<()> {
        let conditions = Fleet::conditions(
            "Agent",
            status,
            Timestamp::now() - SignedDuration::from_secs(seconds_ago),
        );
        self.cluster
            .nodes()
            .merge_status(&self.node, &conditions)
            .await
            .map(drop)
    }
}

async fn a_condition_is_followed_and_must_be_fresh(cluster: &Cluster) -> Result<()> {
    let spec = json!({"hold": "Continuous", "allOf": [{"condition": {"type": "Agent", "maxHeartbeatAge": "1m"}}]});
    let case = Case::new(cluster, 1, "follow", spec).await?;
    case.until_closed(true).await?;
    for (status, closed) in [("True", false), ("False", true), ("True", false)] {
        case.report(status, 0).await?;
        case.until_closed(closed).await?;
    }
    // Nothing changes after this write, so only the clock can close the node.
    case.report("True", 57).await?;
    case.until_closed(true).await
}

async fn a_join_is_remembered_until_a_reboot(cluster: &Cluster) -> Result<()> {
    let case = Case::new(
        cluster,
        2,
        "once",
        json!({"allOf": [{"condition": {"type": "Agent"}}]}),
    )
    .await?;
    case.report("True", 5).await?;
    case.until_closed(false).await?;
    case.report("False", 5).await?;
    // The leader lifts this taint only if it still takes the rule to be met.
    cluster
        .kubectl(&["taint", "node", &case.node, "example.com/once:NoSchedule"])
        .await?;
    case.until_closed(false).await?;
    case.report("True", 5).await?;
    cluster
        .nodes()
        .merge_status(&case.node, &json!({"nodeInfo": {"bootID": "second"}}))
        .await?;
    case.until_closed(true).await?;
    case.report("True", 0).await?;
    case.until_closed(false).await
}

async fn any_one_requirement_is_enough(cluster: &Cluster) -> Result<()> {
    let any = json!([{"resource": {"name": "example.com/gpu", "minimum": 2}}, {"csiDriver": "disk.example.com"}]);
    let case = Case::new(
        cluster,
        3,
        "any",
        json!({"hold": "Continuous", "anyOf": any}),
    )
    .await?;
    for (count, closed) in [("2", false), ("1", true)] {
        cluster
            .nodes()
            .merge_status(
                &case.node,
                &json!({"allocatable": {"example.com/gpu": count}}),
            )
            .await?;
        case.until_closed(closed).await?;
    }
    let drivers = json!({"metadata": {"name": case.node}, "spec": {"drivers": [{"name": "disk.example.com", "nodeID": "3"}]}});
    cluster
        .collection("/apis/storage.k8s.io/v1/csinodes")
        .create(&drivers)
        .await?;
    case.until_closed(false).await
}

async fn a_dry_run_counts_and_a_hold_ends(cluster: &Cluster) -> Result<()> {
    let case = Case::new(
        cluster,
        4,
        "trial",
        json!({"dryRun": true, "maxHold": "2s", "allOf": [{"condition": {"type": "Agent"}}]}),
    )
    .await?;
    let counts = json!({"selected": 1, "toClose": 1, "toOpen": 0, "missingCondition": 1});
    cluster
        .prerequisites()
        .until("trial", "to count", |rule| {
            rule["status"]["dryRun"] == counts
        })
        .await?;
    assert!(!has_taint(
        &cluster.nodes().get(&case.node).await?,
        "example.com/trial"
    ));
    cluster
        .prerequisites()
        .merge("trial", &json!({"spec": {"dryRun": false}}))
        .await?;
    assert_mentions(
        &cluster.event(&case.node, "PrerequisiteUnmet").await?,
        &["no condition Agent"],
    );
    assert_mentions(
        &cluster.event(&case.node, "MaximumHoldReached").await?,
        &["Prerequisite trial"],
    );
    case.until_closed(false).await
}

async fn no_taint_is_orphaned(
    cluster: &Cluster,
    controller: &mut LocalController<'_>,
) -> Result<()> {
    let (rules, spec) = (
        cluster.prerequisites(),
        json!({"allOf": [{"csiDriver": "never"}]}),
    );
    let case = Case::new(cluster, 5, "orphan", spec.clone()).await?;
    for (pool, closed) in [("elsewhere", false), ("orphan", true)] {
        case.label(pool).await?;
        case.until_closed(closed).await?;
    }
    let mut second = simulated_rule("orphan", spec);
    second["metadata"]["name"] = "second".into();
    cluster.install_prerequisite(&second).await?;
    rules.delete("orphan").await?;
    let forgotten = |node: &Value| {
        !node["metadata"]["annotations"][names::RECORDS_ANNOTATION]
            .as_str()
            .unwrap()
            .contains("\"orphan\"")
    };
    assert!(has_taint(
        &cluster
            .nodes()
            .until(&case.node, "to forget the rule", forgotten)
            .await?,
        "example.com/orphan"
    ));
    controller.scale(0).await?;
    rules.delete("second").await?;
    controller.scale(1).await?;
    case.until_closed(false).await
}

#[test]
fn each_kind_of_requirement_opens_and_closes_its_nodes() {
    on_api_server(&["controller.replicas=1"], async |cluster, controller| {
        for (spec, field) in [
            (json!({"allOf": [{"csiDriver": "a"}]}), "allNodes"),
            (json!({"allNodes": true}), "spec.allOf"),
            (json!({"allNodes": true, "allOf": [{}]}), "spec.allOf[0]"),
            (
                json!({"allNodes": true, "allOf": [{"csiDriver": "a"}], "maxHold": "soon"}),
                "spec.maxHold",
            ),
        ] {
            assert_mentions(
                &cluster
                    .prerequisites()
                    .dry_run(&rule("Prerequisite", "bad", &spec))
                    .await
                    .unwrap_err()
                    .to_string(),
                &[field],
            );
        }
        cluster
            .prerequisites()
            .create(&rule(
                "Prerequisite",
                "blind",
                &json!({"allNodes": true, "allOf": [{"hostPath": {"path": "/a/b"}}]}),
            ))
            .await?;
        assert_mentions(
            &cluster.event("blind", "RuleNotReady").await?,
            &["/a/b", "agent.hostPaths"],
        );
        a_condition_is_followed_and_must_be_fresh(cluster).await?;
        a_join_is_remembered_until_a_reboot(cluster).await?;
        any_one_requirement_is_enough(cluster).await?;
        a_dry_run_counts_and_a_hold_ends(cluster).await?;
        no_taint_is_orphaned(cluster, controller).await?;

        let new = json!({"metadata": {"name": "new", "labels": {"pool": "follow"}}});
        assert!(has_taint(
            &cluster.nodes().create(&new).await?,
            "example.com/follow"
        ));
        controller.scale(0).await?;
        berth(cluster, &binary(), &["uninstall"]).await?;
        for node in cluster.nodes().list().await? {
            assert!(
                !node["spec"].to_string().contains("example.com")
                    && node["metadata"]["annotations"][names::RECORDS_ANNOTATION].is_null(),
                "{node}"
            );
        }
        Ok(())
    });
}
