//! From the last release to this checkout and back, under traffic. What users have stored stays whole.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, time::Duration};

use anyhow::Result;
use berth_api::{Kind, names, spo};
use berth_testbed::release::{self, Release};
use berth_testbed::{BUSYBOX, Cluster, Fleet, Options, objects::*, product, rules::*};
use serde_json::{Value, json};

use crate::support::*;

/// These have Berth act on every kind of object.
const VALUES: &[&str] = &[
    "apparmor.enabled=true,selinux.enabled=true",
    "devices.fpga.enabled=true",
    "recording.enabled=true",
    "nodeStatusMirror=true",
];
/// The namespace with a binding. Its pods with the label `helper` get a sidecar too.
const SHOP: &str = "test-shop";
const RECORDED: &str = "test-recorded";
const WAITING_TAINT: &str = "example.com/waiting";

#[test]
fn an_upgrade_from_the_release_and_a_rollback_lose_nothing() {
    let release = Release::get().unwrap();
    let options = Options {
        images: vec![image(), release.image.clone()],
        ..nodes(2)
    };
    berth_testbed::run(options, async |cluster| {
        let released_image = format!("image={}", release::IMAGE);
        cluster
            .install_from(
                &release.chart,
                "berth",
                &[VALUES, &[&released_image]].concat(),
            )
            .await?;
        create_profiles(cluster).await?;
        create_rules(cluster).await?;
        create_pods(cluster).await?;
        let before = Stored::settled(cluster).await?;

        let finished = AtomicBool::new(false);
        let change_versions = async {
            upgrade_with_old_agents_for_a_while(cluster).await?;
            until_all_run(cluster, product::IMAGE).await?;
            before.assert_kept(cluster, "the upgrade").await?;
            holds_and_confines(cluster, "upgraded").await?;

            cluster
                .helm(&["rollback", "berth", "-n", "berth", "--wait", "--timeout=3m"])
                .await?;
            until_all_run(cluster, release::IMAGE).await?;
            before.assert_kept(cluster, "the rollback").await?;
            // The release has to take over what the new version has published.
            cluster
                .own_pods()
                .create(&pod("taken-over", "upgraded"))
                .await?;
            assert_eq!(
                cluster.confinement("taken-over").await?,
                Some(Version::First)
            );
            holds_and_confines(cluster, "rolled-back").await?;
            finished.store(true, Ordering::Relaxed);
            Ok(())
        };
        tokio::try_join!(
            change_versions,
            dry_runs(cluster, &finished),
            real_pods(cluster, &finished)
        )?;

        // The pod that the release gated at the very start is still let go.
        cluster
            .profiles()
            .create(&profile("absent", Version::Second))
            .await?;
        assert_eq!(cluster.confinement("gated").await?, Some(Version::Second));
        assert_eq!(cluster.events("Failed").await?, Vec::<Value>::new());
        assert_eq!(cluster.events("MissedMutation").await?, Vec::<Value>::new());
        Ok(())
    })
    .unwrap();
}

async fn create_profiles(cluster: &Cluster) -> Result<()> {
    cluster
        .install_profile(&profile("base", Version::First))
        .await?;
    let child = json!({"defaultAction": "SCMP_ACT_ALLOW", "baseProfileName": "base"});
    cluster
        .install_profile(&profile_with("kept", &child))
        .await?;
    for (kind, name, spec) in [
        (
            Kind::AppArmor,
            "armour",
            json!({"abstract": {"filesystem": {"readOnlyPaths": ["/etc/**"]}}}),
        ),
        (
            Kind::Selinux,
            "typed",
            json!({"allow": {"var_log_t": {"file": ["read"]}}}),
        ),
        (
            Kind::RawSelinux,
            "raw",
            json!({"policy": "(blockinherit container)"}),
        ),
    ] {
        let mut object = profile_with(name, &spec);
        object["kind"] = kind.name().into();
        cluster.profiles_of(kind).create(&object).await?;
        cluster
            .profiles_of(kind)
            .until(name, "to be Ready", is_ready)
            .await?;
    }
    Ok(())
}

async fn create_rules(cluster: &Cluster) -> Result<()> {
    cluster.install_sidecar(&sidecar("helper")).await?;
    cluster.create_namespace(SHOP).await?;
    cluster.enable_bindings(SHOP).await?;
    cluster
        .install_binding(SHOP, &binding("all", "kept", BUSYBOX))
        .await?;

    cluster.create_namespace(RECORDED).await?;
    cluster
        .label_namespace(RECORDED, names::RECORDING_LABEL, "true")
        .await?;
    cluster
        .recordings(RECORDED)
        .create(&recording("watched", "SeccompProfile", "Bpf"))
        .await?;

    // This node has no kubelet and gets no agent, and the rule keeps it closed throughout.
    let prerequisite = json!({
        "nodeSelector": {"matchLabels": {"pool": "waiting"}},
        "allOf": [{"csiDriver": "absent"}],
        "taint": {"key": WAITING_TAINT},
        "maxHold": "never",
    });
    cluster
        .install_prerequisite(&rule("Prerequisite", "driver", &prerequisite))
        .await?;
    let node = json!({
        "metadata": {"name": "waiting", "labels": {"pool": "waiting"}},
        "spec": {"taints": [{"key": Fleet::KEY, "effect": "NoSchedule"}]},
    });
    cluster.nodes().create(&node).await?;
    until_taint(cluster, "waiting", WAITING_TAINT, true).await?;

    let (theirs, fpga) = (format!("{}/v1", spo::GROUP), "fpga.intel.com/v2");
    let function = json!({"interfaceId": "0123abcd", "afuId": "4567ef01", "mode": "region"});
    for (version, kind, name, spec) in [
        (fpga, "AcceleratorFunction", "function", function),
        (
            fpga,
            "FpgaRegion",
            "region",
            json!({"interfaceId": "0123abcd"}),
        ),
        (&theirs, spo::DAEMON, "spod", json!({})),
    ] {
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        cluster
            .kubectl_input(&["create", "-f", "-"], &object.to_string())
            .await?;
    }
    Ok(())
}

async fn create_pods(cluster: &Cluster) -> Result<()> {
    for (namespace, pod) in [
        ("default", on_node(pod("first", "kept"), "node1")),
        ("default", on_node(pod("second", "kept"), "node2")),
        (SHOP, labelled(plain_pod("bound"), "helper")),
        (RECORDED, labelled(plain_pod("recorded"), "watched")),
    ] {
        cluster
            .pods(namespace)
            .create(&labelled(pod.clone(), Stored::LABEL))
            .await?;
        cluster.pod_log(namespace, name(&pod)).await?;
    }
    let gated = labelled(pod("gated", "absent"), Stored::LABEL);
    assert!(is_gated(&cluster.own_pods().create(&gated).await?));
    cluster
        .profiles()
        .until("kept", "to be held", is_held)
        .await
        .map(drop)
}

/// Agents are replaced a tenth at a time, so on a large cluster the old ones serve the new controller for long. Here a
/// policy keeps them until they have shown that.
async fn upgrade_with_old_agents_for_a_while(cluster: &Cluster) -> Result<()> {
    const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
    let bindings = cluster.collection(&format!("{ADMISSION}/validatingadmissionpolicybindings"));
    let deletion = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]});
    let is_agent = json!({"matchLabels": {"app.kubernetes.io/component": "agent"}});
    let policy = json!({"metadata": {"name": "keep-agents"}, "spec": {
        "matchConstraints": {"resourceRules": [deletion], "objectSelector": is_agent},
        "validations": [{"expression": "false", "message": "the old agents stay"}],
    }});
    cluster
        .collection(&format!("{ADMISSION}/validatingadmissionpolicies"))
        .create(&policy)
        .await?;
    let spec = json!({"policyName": "keep-agents", "validationActions": ["Deny"]});
    bindings
        .create(&json!({"metadata": {"name": "keep-agents"}, "spec": spec}))
        .await?;
    let probe = [
        "delete",
        "pods",
        "-n",
        "berth",
        "-l",
        "app.kubernetes.io/component=agent",
        "--dry-run=server",
    ];
    eventually("the policy to bite", async || {
        Ok(cluster.kubectl(&probe).await.is_err())
    })
    .await?;

    let with_old_agents = async {
        until_running(cluster, "controller", product::IMAGE).await?;
        holds_and_confines(cluster, "old-agents").await?;
        let edited = cluster
            .install_profile(&profile("old-agents", Version::Second))
            .await?;
        assert_eq!(condition(&edited, "Degraded")["status"], "False");
        for n in [1, 2] {
            let file = cluster.profile_file(n, "old-agents").unwrap();
            assert_eq!(file["syscalls"][0]["errnoRet"], Version::Second.errno());
        }
        until_running(cluster, "agent", release::IMAGE).await?;

        bindings.delete("keep-agents").await?;
        eventually("the policy to let go", async || {
            cluster.kubectl(&probe).await.map(|_| true)
        })
        .await?;
        // Any edit ends the DaemonSet controller's back-off.
        let nudge = json!({"metadata": {"annotations": {"example.com/nudge": "now"}}});
        cluster
            .workloads("DaemonSet", "berth")
            .merge(names::AGENT, &nudge)
            .await
            .map(drop)
    };
    tokio::try_join!(cluster.install(VALUES), with_old_agents).map(drop)
}

async fn until_all_run(cluster: &Cluster, image: &str) -> Result<()> {
    until_running(cluster, "controller", image).await?;
    until_running(cluster, "agent", image).await
}

/// Waits until both pods of a component are ready and have this image, and no other is left.
async fn until_running(cluster: &Cluster, component: &str, image: &str) -> Result<()> {
    let selector = format!("app.kubernetes.io/component={component}");
    let runs_it = |pod: &Value| {
        pod["spec"]["containers"][0]["image"] == image
            && condition(pod, "Ready")["status"] == "True"
    };
    eventually(&format!("each {component} to run {image}"), async || {
        let pods = cluster.pods("berth").select(&selector).await?;
        Ok(pods.len() == 2 && pods.iter().all(runs_it))
    })
    .await
}

/// Pods that each webhook has to act on. None may be refused, or pass unchanged.
async fn dry_runs(cluster: &Cluster, finished: &AtomicBool) -> Result<()> {
    while !finished.load(Ordering::Relaxed) {
        assert!(is_gated(
            &cluster.own_pods().dry_run(&pod("load", "absent")).await?
        ));
        let admitted = cluster
            .pods(SHOP)
            .dry_run(&labelled(plain_pod("load"), "helper"))
            .await?;
        assert_eq!(listed(&admitted, "initContainers"), ["helper"]);
        assert_eq!(
            admitted["spec"]["containers"][0]["securityContext"],
            security_context("kept")
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// One pod after another, each created before its profile.
async fn real_pods(cluster: &Cluster, finished: &AtomicBool) -> Result<()> {
    let mut started = 0;
    while !finished.load(Ordering::Relaxed) {
        holds_and_confines(cluster, &format!("traffic-{started}")).await?;
        started += 1;
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}

/// All that must outlast a change of version, each under a name that says what it is.
struct Stored {
    objects: BTreeMap<String, Value>,
    /// The kinds of custom resource of which there is no object.
    absent_kinds: BTreeSet<String>,
}

impl Stored {
    /// The label of the pods that are compared.
    const LABEL: &str = "from-the-release";

    /// What is stored once there is an object of every kind, and Berth has stopped writing.
    async fn settled(cluster: &Cluster) -> Result<Self> {
        berth_testbed::wait::until("an object of every kind, at rest", PATIENCE, async || {
            let first = Self::now(cluster).await?;
            anyhow::ensure!(
                first.absent_kinds.is_empty(),
                "there are no {:?}",
                first.absent_kinds
            );
            tokio::time::sleep(Duration::from_secs(2)).await;
            Ok((Self::now(cluster).await?.objects == first.objects).then_some(first))
        })
        .await
    }

    /// A new leader may take a moment to prove the rules again, so a difference counts only if it stays.
    async fn assert_kept(&self, cluster: &Cluster, change: &str) -> Result<()> {
        eventually(
            &format!("all that was stored to be as before {change}"),
            async || {
                let now = Self::now(cluster).await?;
                for (what, before) in &self.objects {
                    let after = now.objects.get(what).unwrap_or(&Value::Null);
                    anyhow::ensure!(after == before, "{what} was {before} and is {after}");
                }
                Ok(true)
            },
        )
        .await
    }

    async fn now(cluster: &Cluster) -> Result<Self> {
        let mut stored = Self {
            objects: BTreeMap::new(),
            absent_kinds: BTreeSet::new(),
        };
        for crd in cluster
            .collection("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
            .list()
            .await?
        {
            let (plural, group) = name(&crd).split_once('.').unwrap();
            let version = crd["status"]["storedVersions"][0].as_str().unwrap();
            let all = cluster
                .collection(&format!("/apis/{group}/{version}/{plural}"))
                .list()
                .await?;
            if all.is_empty() {
                stored.absent_kinds.insert(plural.into());
            }
            for object in &all {
                stored.add(plural, object, lasting_part(plural, object));
            }
        }
        for pod in cluster
            .collection("/api/v1/pods")
            .select(Self::LABEL)
            .await?
        {
            let status = &pod["status"];
            let containers = items(&status["initContainerStatuses"])
                .iter()
                .chain(items(&status["containerStatuses"]));
            let runs: Vec<Value> = containers
                .map(|one| json!([one["containerID"], one["restartCount"], one["state"]]))
                .collect();
            stored.add(
                "pods",
                &pod,
                json!([
                    pod["metadata"]["uid"],
                    pod["metadata"]["annotations"],
                    pod["spec"],
                    runs
                ]),
            );
        }
        for node in cluster.nodes().list().await? {
            let records = &node["metadata"]["annotations"][names::RECORDS_ANNOTATION];
            let marks = json!([
                node["metadata"]["labels"],
                records,
                is_closed(&node),
                has_taint(&node, WAITING_TAINT)
            ]);
            stored.add("nodes", &node, marks);
        }
        for n in [1, 2] {
            for profile in ["base", "kept"] {
                // A file that is written again, even with the same content, gets a new inode.
                let inode = fs::metadata(cluster.profile_path(n, profile))?.ino();
                let file = json!([inode, cluster.profile_file(n, profile)]);
                stored
                    .objects
                    .insert(format!("the file of {profile} on node{n}"), file);
            }
        }
        Ok(stored)
    }

    fn add(&mut self, plural: &str, object: &Value, facts: Value) {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        self.objects
            .insert(format!("{plural} {namespace}/{}", name(object)), facts);
    }
}

/// The part of a custom resource that only its user may change.
fn lasting_part(plural: &str, object: &Value) -> Value {
    let metadata = &object["metadata"];
    match plural {
        // The traffic adds profiles to these.
        "nodereports" => json!([metadata["uid"], object["spec"]["profiles"]["seccomp.kept"]]),
        // A new agent notes the gap that its start has left.
        "traces" => json!([
            metadata["uid"],
            object["spec"].to_string().contains("\"mkdir\"")
        ]),
        // The recorder's profile is Berth's own, and each release writes its own rules into it.
        _ if name(object).contains("berth-recording") => {
            json!([metadata["uid"], metadata["finalizers"], is_ready(object)])
        }
        // The release's rendering lacks the rules that let runtimes signal the container. All others stay.
        "resolvedprofiles" if object["spec"]["module"] == "apparmor" => {
            let lines = object["spec"]["content"].as_str().unwrap().lines();
            let rules: Vec<&str> = lines.filter(|line| !line.contains(" peer=")).collect();
            json!([metadata["uid"], object["spec"]["path"], rules])
        }
        _ => json!({
            "metadata": [metadata["uid"], metadata["labels"], metadata["annotations"], metadata["finalizers"]],
            "spec": object["spec"],
            "ready": is_ready(object),
        }),
    }
}
