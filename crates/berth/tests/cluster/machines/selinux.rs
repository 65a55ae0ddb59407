//! SELinux, under a small test policy.

use anyhow::Result;
use berth_api::{Kind, Module};
use berth_testbed::objects::*;
use serde_json::{Value, json};

use super::{Lab, object, probe};
use crate::support::*;

async fn a_batch_takes_few_runs_and_isolates_a_bad_module(lab: &Lab<'_>) -> Result<()> {
    let (cluster, before) = (lab.cluster, lab.runs().await?);
    let profiles = cluster.profiles_of(Kind::Selinux);
    let mut batch: Vec<Value> = (0..20)
        .map(|n| object(Kind::Selinux, &format!("batch-{n}"), &json!({})))
        .collect();
    batch.insert(
        7,
        object(
            Kind::RawSelinux,
            "bad",
            &json!({"policy": "(blockinherit container)\n(allow process no_such_t (file (read)))"}),
        ),
    );
    cluster
        .kubectl_input(
            &["apply", "-f", "-"],
            &json!({"apiVersion": "v1", "kind": "List", "items": batch}).to_string(),
        )
        .await?;
    for n in 0..20 {
        profiles
            .until(&format!("batch-{n}"), "to load", is_ready)
            .await?;
    }
    assert_mentions(
        &lab.fault(Kind::RawSelinux, "bad").await?,
        &["line 2", "no_such_t"],
    );
    assert!(
        lab.runs().await? - before <= 3,
        "{}",
        lab.machine.run("cat /runs").await?
    );
    assert!(
        cluster
            .events("NodeClosed")
            .await?
            .iter()
            .all(|event| event["involvedObject"]["name"] != "node2")
    );
    cluster.profiles_of(Kind::RawSelinux).delete("bad").await
}

/// F41: a template of udica's was missing.
async fn a_template_is_loaded_with_its_first_heir(lab: &Lab<'_>) -> Result<()> {
    let modules = async || {
        lab.machine
            .run("ls /var/lib/selinux/small/active/modules/345")
            .await
    };
    assert!(!modules().await?.contains("restricted_net"));
    let spec = json!({"inherit": [{"name": "restricted_net_container"}]});
    let profiles = lab.cluster.profiles_of(Kind::Selinux);
    profiles
        .create(&object(Kind::Selinux, "online", &spec))
        .await?;
    profiles.until("online", "to load", is_ready).await?;
    assert_mentions(
        &modules().await?,
        &["berth_restricted_net_container", "online"],
    );
    Ok(())
}

async fn a_module_goes_only_after_its_pods(lab: &Lab<'_>) -> Result<()> {
    let (cluster, kind) = (lab.cluster, Kind::RawSelinux);
    let is_loaded = async || {
        Ok(lab
            .machine
            .run("ls /var/lib/selinux/small/active/modules/345")
            .await?
            .contains("leaving"))
    };
    cluster.create_namespace("test-leaving").await?;
    cluster
        .profiles_of(kind)
        .create(&object(
            kind,
            "leaving",
            &json!({"policy": "(blockinherit container)"}),
        ))
        .await?;
    let (pods, mut pod) = (
        cluster.pods("test-leaving"),
        probe(kind, "leaving", "leaving_"),
    );
    pod["spec"]["terminationGracePeriodSeconds"] = 10.into();
    pods.create(&pod).await?;
    assert_eq!(
        cluster.pod_log("test-leaving", "leaving").await?,
        "denied\n"
    );
    cluster
        .kubectl(&[
            "delete",
            "--wait=false",
            "rawselinuxprofile/leaving",
            "namespace/test-leaving",
        ])
        .await?;
    eventually("the module to be unloaded", async || {
        let loaded: Result<bool> = is_loaded().await;
        assert!(
            *loaded.as_ref().unwrap_or(&true)
                || pods
                    .find("leaving")
                    .await?
                    .is_none_or(|pod| !is_running(&pod)),
            "it went before its pod"
        );
        loaded.map(|loaded| !loaded)
    })
    .await?;
    cluster.profiles_of(kind).until_gone("leaving").await?;
    cluster.namespaces().until_gone("test-leaving").await
}

#[test]
#[ignore = "boots a virtual machine; run `cargo xtask test --all`"]
fn selinux_profiles_are_enforced() {
    with_berth(nodes(1), &["controller.replicas=1"], async |cluster| {
        let kind = Kind::Selinux;
        let (lab, profiles) = (
            Lab::start(cluster, kind, "/usr/sbin/semodule").await?,
            cluster.profiles_of(kind),
        );
        lab.machine
            .run("setfilecon system_u:object_r:var_log_t:s0 /srv/host/data")
            .await?;
        let allowing =
            |permissions: &[&str]| json!({"allow": {"var_log_t": {"file": permissions}}});
        assert_eq!(
            lab.outcome("strict", &allowing(&["open", "read", "getattr"]), "strict")
                .await?,
            "read denied"
        );
        assert_eq!(
            profiles.get("strict").await?["status"]["usage"],
            "strict.process"
        );
        assert_eq!(
            lab.outcome("edited", &json!({"permissive": true}), "permissive")
                .await?,
            "read wrote"
        );
        lab.audit("denied.*append.*edited.process.*permissive=1")
            .await?;
        let heir = json!({"inherit": [{"kind": "SelinuxProfile", "name": "strict"}]});
        assert_eq!(lab.outcome("edited", &heir, "edited").await?, "read denied");
        lab.denials_are_told("append").await?;
        lab.a_recording_replays("Logs").await?;

        profiles
            .merge("edited", &json!({"spec": allowing(&["fly"])}))
            .await?;
        assert_mentions(&lab.fault(kind, "edited").await?, &["line 3", "fly"]);
        lab.machine
            .run("printf system_u:system_r:edited.process:s0 >/sys/fs/selinux/context")
            .await?;
        profiles.create(&object(kind, "small", &json!({}))).await?;
        assert_mentions(&lab.fault(kind, "small").await?, &["not Berth's"]);
        profiles.delete("small").await?;
        cluster
            .profiles_of(kind)
            .merge("edited", &json!({"spec": {"allow": null}}))
            .await?;
        profiles.until("edited", "to recover", is_ready).await?;

        a_batch_takes_few_runs_and_isolates_a_bad_module(&lab).await?;
        lab.samples_load().await?;
        a_template_is_loaded_with_its_first_heir(&lab).await?;
        a_module_goes_only_after_its_pods(&lab).await?;
        assert_eq!(cluster.failed_starts().await?, [""; 0]);
        for pod in ["permissive", "edited"] {
            cluster.pods("default").force_delete(pod).await?;
        }
        drop(lab.reboot("strict").await?);

        cluster.helm(&["uninstall", "berth", "-n", "berth"]).await?;
        assert!(
            cluster.nodes().get("node1").await?["metadata"]["labels"]
                [Module::Selinux.absence_label()]
            .is_null()
        );
        assert!(!is_held(&profiles.get("strict").await?));
        Ok(())
    });
}
