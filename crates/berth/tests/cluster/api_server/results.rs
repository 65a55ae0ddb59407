//! Who gets the result of a recording. The test writes the traces that an agent would.

use anyhow::Result;
use berth_api::{
    names::RECORDED_IN_ANNOTATION,
    recording::{Trace, TraceSpec},
};
use berth_testbed::{Cluster, objects::*, rules::*};
use serde_json::{Value, json};

use crate::support::*;

/// Has the recording `payments` of the namespace `guest` take in one container, and gives the result.
async fn record(cluster: &Cluster, container: &str) -> Result<Value> {
    let spec = TraceSpec {
        namespace: "guest".into(),
        recording: "payments".into(),
        pod: "pod".into(),
        container: container.into(),
        module: "seccomp".into(),
        architecture: "SCMP_ARCH_X86_64".into(),
        accesses: ["ptrace".into()].into(),
        finished: true,
        ..TraceSpec::default()
    };
    let traces = cluster.collection("/apis/berth.operator/v1/traces");
    traces.create(&json!(Trace::new(container, spec))).await?;
    traces.until_gone(container).await?;
    let label = format!("spo.x-k8s.io/container-id={container}");
    Ok(cluster.profiles().select(&label).await?.remove(0))
}

#[test]
fn a_result_reaches_no_other_namespace_until_it_is_shared() {
    on_api_server(&["recording.enabled=true"], async |cluster, _| {
        let (pods, profiles) = (cluster.pods("default"), cluster.profiles());
        cluster.create_namespace("guest").await?;
        let recordings = cluster.recordings("guest");
        recordings
            .create(&recording("payments", "SeccompProfile", "Bpf"))
            .await?;

        pods.create(&pod("early", "payments-api")).await?;
        cluster.event("early", "ProfileMissing").await?;
        let result = record(cluster, "api").await?;
        assert_eq!(name(&result), "payments-api--in--guest");

        assert_eq!(name(&record(cluster, "db").await?), "payments-db");
        profiles
            .until("payments-db", "to be Ready", is_ready)
            .await?;
        assert!(is_gated(&pods.create(&pod("late", "payments-db")).await?));
        assert_mentions(
            &cluster.event("late", "ForeignProfile").await?,
            &["recorded in the namespace guest", RECORDED_IN_ANNOTATION],
        );
        let lists_both = |one: &Value| items(&one["status"]["results"]).len() == 2;
        let listing = recordings.until("payments", "to list both", lists_both);
        assert_mentions(
            &listing.await?["status"]["results"].to_string(),
            &["payments-api--in--guest", "outside this namespace names"],
        );

        let share = format!("{RECORDED_IN_ANNOTATION}-");
        cluster
            .kubectl(&["annotate", "seccompprofile", "payments-db", &share])
            .await?;
        pods.until("late", "to be released", |pod| !is_gated(pod))
            .await?;
        assert!(is_gated(&pods.get("early").await?));
        Ok(())
    });
}
