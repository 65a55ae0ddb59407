//! Denials on a node that no audit record reaches, under profiles that ask for no logging.

use anyhow::{Context, Result};
use berth_testbed::{Cluster, objects::*};
use serde_json::{Value, json};

use crate::support::*;

/// Starts a pod that runs `script` once, under a profile that applies `action` to some calls.
async fn start(cluster: &Cluster, action: &str, calls: &[&str], script: &str) -> Result<String> {
    let name = format!("{}-{}", calls[0], action.replace('_', "-").to_lowercase());
    let rule = json!({"names": calls, "action": format!("SCMP_ACT_{action}")});
    let mut spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]});
    if calls.contains(&"execve") {
        spec["allowFatal"] = true.into();
    }
    let profile = cluster.prefixed(&name);
    cluster
        .profiles()
        .create(&profile_with(&profile, &spec))
        .await?;
    let mut pod = pod(&name, &profile);
    pod["spec"]["restartPolicy"] = "Never".into();
    pod["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    cluster.own_pods().create(&pod).await?;
    Ok(name)
}

#[test]
fn every_action_gives_a_line_a_metric_and_an_event_that_name_the_call() {
    beside_others(async |cluster| {
        let mkdir = ["mkdir", "mkdirat"];
        let thrice = "mkdir /tmp/a /tmp/b /tmp/c";
        // Each pod, with what its Event says and how often it makes the call.
        let cases = [
            (
                start(cluster, "ERRNO", &mkdir, thrice).await?,
                "was denied mkdir",
                3,
            ),
            (
                start(cluster, "KILL_PROCESS", &mkdir, thrice).await?,
                "was denied mkdir",
                1,
            ),
            (
                start(cluster, "TRAP", &mkdir, thrice).await?,
                "was denied mkdir",
                1,
            ),
            (
                start(cluster, "LOG", &mkdir, thrice).await?,
                "would be denied mkdir",
                3,
            ),
            (
                start(cluster, "ERRNO", &["execve"], "true").await?,
                "was denied execve",
                1,
            ),
        ];
        let agents = cluster.pods("berth");
        let agents = agents.select("app.kubernetes.io/component=agent").await?;
        let agent = agents.first().context("no agent")?;
        let log = async || cluster.kubectl(&["logs", "-n", "berth", name(agent)]).await;

        for (pod, words, times) in &cases {
            let profile = format!("by seccomp operator/{}.json", cluster.prefixed(pod));
            assert_mentions(
                &cluster.event(pod, "ProfileDenial").await?,
                &[words, &profile],
            );

            let lines_of_pod = async || -> Result<Vec<Value>> {
                let is_ours =
                    |line: &Value| line["namespace"] == cluster.namespace() && line["pod"] == **pod;
                let log = log().await?;
                let lines = log
                    .lines()
                    .filter_map(|line| serde_json::from_str(line).ok());
                Ok(lines.filter(is_ours).collect())
            };
            let total = |lines: &[Value]| {
                lines
                    .iter()
                    .filter_map(|line| line["count"].as_u64())
                    .sum::<u64>()
            };
            eventually("every call to have a line", async || {
                Ok(total(&lines_of_pod().await?) >= *times)
            })
            .await?;
            let lines = lines_of_pod().await?;
            assert_eq!(total(&lines), *times, "{lines:?}");
            let (line, call) = (
                &lines[0],
                lines[0]["syscallName"].as_str().unwrap_or_default(),
            );
            assert!(line["pid"].as_u64() > Some(0), "{line}");
            if call != "execve" {
                assert_mentions(&line["executable"].to_string(), &["/bin/"]);
            }

            let series = format!(
                "security_profiles_operator_seccomp_profile_audit_total{{node=\"node1\",namespace=\"{}\",\
                 pod=\"{pod}\",container=\"probe\",syscall=\"{call}\"}} {times}\n",
                cluster.namespace()
            );
            assert_mentions(&cluster.metrics(agent).await?, &[&series]);
        }
        let report = cluster.reports().get("node1").await?;
        assert!(!report.to_string().contains("AuditUnavailable"), "{report}");
        Ok(())
    });
}
