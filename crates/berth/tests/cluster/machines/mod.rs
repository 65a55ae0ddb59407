//! AppArmor and SELinux, enforced by the kernel of a virtual node beside one that has neither.

mod apparmor;
mod selinux;

use std::{fs, time::Duration};

use anyhow::Result;
use berth_api::Kind;
use berth_testbed::{Cluster, objects::*, product, rules::*, vm::Machine};
use serde_json::{Value, json};

use crate::support::*;

/// The agent shares one emulated core with the pods whose every syscall it reads.
const AUDITING: &str = "recording.enabled=true,agent.resources.requests.cpu=200m,denials.enabled=true,\
    denials.file.path=/var/log/berth/denials.log,\
    denials.filters[0].level=None,denials.filters[0].matchKeys={resource/pod},denials.filters[0].matchValues={edited}";

struct Lab<'a> {
    cluster: &'a Cluster,
    machine: Machine,
    kind: Kind,
}

fn object(kind: Kind, name: &str, spec: &Value) -> Value {
    let mut object = profile_with(name, spec);
    object["kind"] = kind.name().into();
    object
}

/// A pod that reads a file of its node and then appends to it, and logs what worked.
fn probe(kind: Kind, name: &str, profile: &str) -> Value {
    let mut pod = plain_pod(name);
    let script = "exec 2>&-; r=$(cat /host/data); echo x >>/host/data && w=wrote; echo $r ${w:-denied} | sed 's/ x//g'; exec sleep infinity";
    pod["spec"]["containers"][0]["command"][2] = script.into();
    pod["spec"]["volumes"] = json!([{"name": "host", "hostPath": {"path": "/srv/host"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "host", "mountPath": "/host"}]);
    pod["spec"]["containers"][0]["securityContext"] = match kind {
        Kind::AppArmor => {
            json!({"appArmorProfile": {"type": "Localhost", "localhostProfile": profile}})
        }
        _ => json!({"seLinuxOptions": {"type": format!("{profile}.process")}}),
    };
    pod
}

impl<'a> Lab<'a> {
    async fn start(cluster: &'a Cluster, kind: Kind, loader: &str) -> Result<Self> {
        let module = kind.module();
        cluster
            .profiles_of(kind)
            .create(&object(kind, "first", &json!({})))
            .await?;
        let off = cluster
            .profiles_of(kind)
            .until("first", "to be refused", |one| {
                one["status"]["status"] == "Error"
            })
            .await?;
        assert_mentions(
            message(&off, "Ready"),
            &[&format!("{}.enabled", module.word())],
        );
        let on = format!("{}.enabled=true", module.word());
        cluster
            .install(&[
                CONTROLLER_ON_NODE1,
                "controller.replicas=1",
                "agent.keepRemoved=0s",
                "selinux.allowedSystemProfiles={restricted_net_container}",
                &on,
                AUDITING,
            ])
            .await?;
        // With no node that has the module, nothing is waited for.
        cluster
            .profiles_of(kind)
            .until("first", "to be Ready", is_ready)
            .await?;
        cluster
            .nodes()
            .until("node1", "to be labelled", |node| {
                node["metadata"]["labels"][module.absence_label()] == "true"
            })
            .await?;

        let machine = cluster.machine_up(2, module).await?;
        let counting = format!(
            "mv {loader} {loader}.real; printf '#!/bin/sh\\necho \"$*\" >>/runs\\nexec {loader}.real \"$@\"\\n' >{loader}; chmod +x {loader}"
        );
        machine
            .run(&format!("echo read >/srv/host/data; : >/runs; {counting}"))
            .await?;
        let lab = Self {
            cluster,
            machine,
            kind,
        };
        lab.until_open().await?;
        assert!(!is_closed(&cluster.nodes().get("node1").await?));
        Ok(lab)
    }

    async fn until_open(&self) -> Result<()> {
        let node = self.cluster.nodes().get("node2").await?;
        let this_boot =
            |report: &Value| report["spec"]["bootId"] == node["status"]["nodeInfo"]["bootID"];
        self.cluster
            .reports()
            .until("node2", "to report", this_boot)
            .await?;
        self.cluster
            .nodes()
            .until("node2", "to open", |node| {
                items(&node["spec"]["taints"]).is_empty()
            })
            .await
            .map(drop)
    }

    /// Applies a profile and its pod together, and gives what the pod was able to do.
    async fn outcome(&self, profile: &str, spec: &Value, pod: &str) -> Result<String> {
        let both = format!(
            "{}\n{}",
            object(self.kind, profile, spec),
            probe(self.kind, pod, profile)
        );
        self.cluster
            .kubectl_input(&["apply", "-f", "-"], &both)
            .await?;
        self.log(pod).await
    }

    async fn log(&self, pod: &str) -> Result<String> {
        let log = self.cluster.pod_log("default", pod).await?;
        assert_eq!(
            self.cluster.pods("default").get(pod).await?["spec"]["nodeName"],
            "node2"
        );
        Ok(log.trim().into())
    }

    /// How often the agent has run the node's loader.
    async fn runs(&self) -> Result<usize> {
        let runs = self.machine.run("cat /runs").await?;
        Ok(runs
            .lines()
            .filter(|line| line.starts_with("--priority") || *line == "--replace --skip-cache")
            .count())
    }

    async fn fault(&self, kind: Kind, name: &str) -> Result<String> {
        let failed = |one: &Value| {
            one["status"]["status"] == "Error"
                && condition(one, "Ready")["observedGeneration"] == one["metadata"]["generation"]
        };
        Ok(message(
            &self
                .cluster
                .profiles_of(kind)
                .until(name, "to fail", failed)
                .await?,
            "Ready",
        )
        .into())
    }

    async fn audit(&self, pattern: &str) -> Result<()> {
        eventually(pattern, async || {
            self.machine
                .run(&format!("grep -q '{pattern}' /var/log/audit/audit.log"))
                .await
                .map(|_| true)
        })
        .await
    }

    /// The pod `strict` was denied a write, and so was `edited`, which the filter leaves out.
    async fn denials_are_told(&self, missing: &str) -> Result<()> {
        let (cluster, module) = (self.cluster, self.kind.module().word());
        assert_mentions(
            &cluster.event("strict", "ProfileDenial").await?,
            &["Container probe was denied", module],
        );
        let agents = cluster
            .pods("berth")
            .select("app.kubernetes.io/component=agent")
            .await?;
        let metrics = cluster
            .metrics(
                agents
                    .iter()
                    .find(|pod| pod["spec"]["nodeName"] == "node2")
                    .unwrap(),
            )
            .await?;
        let labels = r#"{node="node2",namespace="default",pod="strict",container="probe""#;
        assert_mentions(
            &metrics,
            &[
                &format!("{module}_profile_audit_total{labels}"),
                "audit_unparsable_total 0",
            ],
        );
        let lines = self.machine.run("cat /var/log/berth/denials.log").await?;
        assert!(
            lines.contains(r#""pod":"strict""#) && !lines.contains(r#""pod":"edited""#),
            "{lines}"
        );
        let args = ["profile", "suggest", "strict", "--kind", self.kind.name()];
        let output = cluster.command(binary()).args(args).output().await?;
        let diff = String::from_utf8(output.stdout)?;
        assert!(
            diff.lines()
                .any(|line| line.starts_with('+') && line.contains(missing)),
            "{diff}"
        );
        assert_eq!(output.status.code(), Some(3));
        Ok(())
    }

    /// Records a pod that only reads. Under the result it can read, and cannot write.
    async fn a_recording_replays(&self, recorder: &str) -> Result<()> {
        let (cluster, kind, pods) = (self.cluster, self.kind, self.cluster.pods("default"));
        cluster
            .label_namespace("default", berth_api::names::RECORDING_LABEL, "true")
            .await?;
        cluster
            .recordings("default")
            .create(&recording("reader", kind.name(), recorder))
            .await?;
        let mut pod = labelled(probe(kind, "recorded", ""), "reader");
        let container = &mut pod["spec"]["containers"][0];
        container["command"][2] = container["command"][2]
            .as_str()
            .unwrap()
            .replace(">>/host/data", ">&-")
            .into();
        container["securityContext"].take();
        pods.create(&pod).await?;
        assert_eq!(self.log("recorded").await?, "read denied");
        pods.delete("recorded").await?;
        let profile = cluster
            .profiles_of(kind)
            .until("reader-probe", "to be recorded", is_ready)
            .await?;
        assert_eq!(
            profile["metadata"]["annotations"][berth_api::names::INCOMPLETE_ANNOTATION],
            Value::Null,
            "{profile}"
        );
        pods.create(&probe(kind, "replayed", "reader-probe"))
            .await?;
        assert_eq!(self.log("replayed").await?, "read denied", "{profile}");
        pods.force_delete("replayed").await?;
        cluster.recordings("default").delete("reader").await
    }

    /// Other projects' examples, each under a name of its own.
    async fn samples_load(&self) -> Result<()> {
        let Some(folder) = product::sample("spo") else {
            return Ok(());
        };
        let mut applied = Vec::new();
        for (release, entry) in ["v0.8.4", "v0.9.1", "v1.0.0"].iter().flat_map(|release| {
            fs::read_dir(folder.join(release).join("examples"))
                .unwrap()
                .map(move |entry| (release, entry))
        }) {
            for mut sample in
                serde_saphyr::from_multiple::<Value>(&fs::read_to_string(entry?.path())?)?
            {
                let Some(kind) = sample["kind"]
                    .as_str()
                    .and_then(Kind::named)
                    .filter(|kind| kind.module() == self.kind.module())
                else {
                    continue;
                };
                let own = format!("sample-{}", applied.len());
                if let Some(policy) = sample["spec"]["policy"].as_str() {
                    sample["spec"]["policy"] = policy.replace(name(&sample), &own).into();
                }
                sample["metadata"] = json!({"name": own});
                self.cluster
                    .kubectl_input(&["apply", "-f", "-"], &sample.to_string())
                    .await
                    .map_err(|error| error.context(*release))?;
                applied.push((kind, own));
            }
        }
        assert!(applied.len() >= 6);
        for (kind, name) in applied {
            self.cluster
                .profiles_of(kind)
                .until(&name, "to load", is_ready)
                .await?;
        }
        Ok(())
    }

    /// Reboots the node. The pod must be confined again with nothing loaded anew.
    async fn reboot(self, pod: &str) -> Result<Self> {
        let (
            before,
            Self {
                cluster,
                machine,
                kind,
            },
        ) = (self.runs().await?, self);
        machine.run("sync").await?;
        drop(machine);
        let lab = Self {
            cluster,
            machine: cluster.machine_up(2, kind.module()).await?,
            kind,
        };
        cluster
            .pods("default")
            .until(pod, "to restart", |pod| {
                container(pod)["restartCount"] != 0 && container(pod)["ready"] == true
            })
            .await?;
        assert_eq!(lab.log(pod).await?, "read denied");
        lab.until_open().await?;
        cluster
            .profiles_of(kind)
            .until("strict", "to be Ready", is_ready)
            .await?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert_eq!(lab.runs().await?, before);
        Ok(lab)
    }
}
