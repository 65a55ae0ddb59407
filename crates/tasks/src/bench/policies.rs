//! The creation of a pod under a policy, against that of a bound pod on a second cluster that has no policy.

use std::path::Path;

use anyhow::Result;
use berth_testbed::objects::{Version, is_ready, name, profile};
use berth_testbed::{Cluster, rules};
use serde_json::{Value, json};

use super::turns::{Baseline, Case, SELECTED, side_by_side};
use super::{judge, moment};

const MANY: usize = 200;

/// One way in which many policies differ: its name, and the spec of the policy with each number.
type Family = (&'static str, fn(usize) -> Value);

const FAMILIES: [Family; 3] = [
    (
        "each for a team's namespaces",
        |n| json!({"namespaceSelector": label("team", n)}),
    ),
    (
        "each for all pods and one image",
        |n| json!({"allPods": true, "priority": 1, "images": [format!("example.com/team-{n}/*")]}),
    ),
    // No two of these can share a webhook.
    (
        "each Required for one app of one team",
        |n| json!({"mode": "Required", "namespaceSelector": label("team", n), "podSelector": label("app", n)}),
    ),
];

fn label(key: &str, n: usize) -> Value {
    json!({"matchLabels": {key: format!("{key}-{n}")}})
}

pub fn run(image: &Path) -> Result<()> {
    side_by_side(image, Baseline::WithBinding, async |cluster, turns| {
        let measure = async |what: &str| {
            let ratio = turns.compare(cluster, Case::UnderPolicy, what).await?;
            judge(&format!("{what} against a bound pod: p50"), ratio, 1.0, "");
            anyhow::Ok(())
        };
        cluster.install(&[]).await?;
        cluster.create_namespace(SELECTED).await?;
        cluster.label_namespace(SELECTED, "team", "team-0").await?;
        cluster
            .install_profile(&profile("selected", Version::First))
            .await?;

        cluster
            .install_policy(&rules::policy("selected", &json!({"allPods": true})))
            .await?;
        measure("One policy for all pods").await?;
        let by_label = json!({"namespaceSelector": label("team", 0), "mode": "Required"});
        cluster
            .install_policy(&rules::policy("selected", &by_label))
            .await?;
        measure("One Required policy for a namespace's label").await?;
        for (each, spec) in FAMILIES {
            install_others(cluster, spec).await?;
            measure(&format!("{MANY} policies, {each}")).await?;
        }
        Ok(())
    })
}

/// Gives this spec to all policies but the one that confines the measured pods.
async fn install_others(cluster: &Cluster, spec: fn(usize) -> Value) -> Result<()> {
    let policies = cluster.policies();
    let mut others = Vec::new();
    for n in 1..MANY {
        let mut policy = rules::policy(&format!("other-{n}"), &spec(n));
        policy["spec"]["profileRef"]["name"] = "selected".into();
        others.push(policies.apply(&policy).await?);
    }
    for policy in &others {
        moment(&policies, name(policy), is_ready).await?;
    }
    Ok(())
}
