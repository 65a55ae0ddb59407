//! Deletion ends, whatever became of a node or a finalizer.

use berth_testbed::{NodeOptions, objects::*};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_node_that_is_off_holds_up_no_deletion() {
    alone(async |cluster| {
        join(cluster, 2).await?;
        let pods = cluster.own_pods();
        cluster
            .install_profile(&profile("stranded", Version::First))
            .await?;
        pods.create(&on_node(pod("stranded", "stranded"), "node2"))
            .await?;
        pods.until("stranded", "to run", is_running).await?;
        cluster.node_down(2).await?;
        cluster.profiles().delete("stranded").await?;
        until_held_by(
            cluster,
            "stranded",
            &format!("{}/stranded", cluster.namespace()),
        )
        .await?;

        pods.delete("stranded").await?;
        until_removed(cluster, "stranded").await?;
        assert!(
            pods.find("stranded").await?.is_some(),
            "no kubelet can confirm its end"
        );

        cluster
            .node_up(2, berth_testbed::NodeOptions::default())
            .await?;
        eventually("the node to catch up", async || {
            Ok(cluster.profile_file(2, "stranded").is_none())
        })
        .await
    });
}

#[test]
fn a_refused_finalizer_is_reported_and_the_profile_still_works() {
    alone(async |cluster| {
        let (pods, profiles) = (cluster.own_pods(), cluster.profiles());
        let policies =
            cluster.collection("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies");
        let bindings = cluster
            .collection("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings");
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["seccompprofiles"]});
        let check = "request.operation != 'UPDATE' || \
                     object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])";
        let spec = json!({
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": check, "message": "finalizers are frozen"}],
        });
        policies
            .create(&json!({"metadata": {"name": "frozen"}, "spec": spec}))
            .await?;
        let binding = json!({"policyName": "frozen", "validationActions": ["Deny"]});
        bindings
            .create(&json!({"metadata": {"name": "frozen"}, "spec": binding}))
            .await?;
        cluster
            .install_profile(&profile("bare", Version::First))
            .await?;
        let probe = [
            "patch",
            "sp/bare",
            "--dry-run=server",
            "--type=merge",
            "-p",
            r#"{"metadata":{"finalizers":["a/b"]}}"#,
        ];
        eventually("the policy to bite", async || {
            Ok(cluster.kubectl(&probe).await.is_err())
        })
        .await?;

        pods.create(&pod("first", "bare")).await?;
        assert_mentions(
            &cluster.event("bare", "FinalizerRefused").await?,
            &["finalizers are frozen"],
        );
        let stored = cluster
            .install_profile(&profile("bare", Version::Second))
            .await?;
        assert_mentions(
            message(&stored, "FinalizerRefused"),
            &["finalizers are frozen", "berth-controller"],
        );
        pods.create(&pod("second", "bare")).await?;
        assert_eq!(cluster.confinement("second").await?, Some(Version::Second));

        // The object gets away, but its file follows its pods, even to a new node.
        profiles.delete("bare").await?;
        profiles.until_gone("bare").await?;
        cluster.node_up(2, NodeOptions::default()).await?;
        eventually("the new node to get it", async || {
            Ok(cluster.profile_file(2, "bare").is_some())
        })
        .await?;
        assert!(cluster.profile_file(1, "bare").is_some());

        profiles.create(&profile("bare", Version::Second)).await?;
        profiles
            .until("bare", "to complain", |profile| {
                !condition(profile, "FinalizerRefused").is_null()
            })
            .await?;
        bindings.delete("frozen").await?;
        let healed =
            |profile: &Value| is_held(profile) && condition(profile, "FinalizerRefused").is_null();
        profiles
            .until("bare", "to be held once the policy is gone", healed)
            .await
            .map(drop)
    });
}
