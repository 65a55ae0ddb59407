//! An edit under which no container can start.

use berth_profile::seccomp::runtime_default;
use berth_testbed::objects::*;
use serde_json::{Value, json};

use crate::support::*;

/// F26: an edit that misspells `execve` would crash every container that restarts under it.
#[test]
fn a_misspelt_execve_stays_off_the_nodes_until_it_is_asked_for() {
    beside_others(async |cluster| {
        let (name, pods, profiles) = (
            &cluster.prefixed("web"),
            cluster.own_pods(),
            cluster.profiles(),
        );
        let good = json!(runtime_default());
        let misspelt: Value =
            serde_json::from_str(&good.to_string().replace("\"execve\"", "\"exceve\""))?;
        cluster.install_profile(&profile_with(name, &good)).await?;
        pods.create(&pod("before", name)).await?;
        container_id(cluster, "before").await?;
        let file = cluster.profile_file(1, name);

        profiles.merge(name, &json!({"spec": misspelt})).await?;
        let is_judged = |one: &Value| {
            let ready = condition(one, "Ready");
            ready["observedGeneration"] == 2 && ready["reason"] != "Creating"
        };
        let edited = profiles.until(name, "to be judged", is_judged).await?;
        assert_eq!(cluster.profile_file(1, name), file);
        let expected = [".names[", "did you mean \"execve\"", "spec.allowFatal"];
        assert_mentions(message(&edited, "Ready"), &expected);
        pods.create(&pod("after", name)).await?;
        container_id(cluster, "after").await?;
        assert_mentions(
            &cluster.event("after", "LastGoodProfile").await?,
            &["execve"],
        );

        profiles
            .merge(name, &json!({"spec": {"allowFatal": true}}))
            .await?;
        profiles.until(name, "to be shipped", is_ready).await?;
        pods.create(&pod("doomed", name)).await?;
        let has_crashed = |pod: &Value| container(pod)["lastState"]["terminated"].is_object();
        pods.until("doomed", "to crash", has_crashed).await?;
        let (_, why) =
            berth_outcome(cluster, &["why", "-n", cluster.namespace(), "pod/doomed"]).await?;
        assert_mentions(&why, &[name, "execve", "berth profile history"]);
        Ok(())
    });
}
