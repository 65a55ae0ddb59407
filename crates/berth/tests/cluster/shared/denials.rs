//! Denials on a node that no audit record reaches, under profiles that ask for no logging.

use anyhow::{Context, Result};
use berth_api::seccomp::Architecture;
use berth_testbed::{Cluster, objects::*, probe::i386};
use serde_json::{Value, json};

use crate::support::*;

const THRICE: &str = "mkdir /tmp/a /tmp/b /tmp/c";

/// A pod that runs once, under a profile of one rule.
struct Case {
    pod: &'static str,
    action: &'static str,
    rule_for: &'static str,
    script: &'static str,
    /// The call as it is reported, and how often it is made.
    reported: (&'static str, u64),
}

#[rustfmt::skip]
const CASES: [Case; 7] = [
    Case { pod: "refused", action: "ERRNO", rule_for: "mkdir", script: THRICE, reported: ("mkdir", 3) },
    Case { pod: "killed", action: "KILL_PROCESS", rule_for: "mkdir", script: THRICE, reported: ("mkdir", 1) },
    Case { pod: "trapped", action: "TRAP", rule_for: "mkdir", script: THRICE, reported: ("mkdir", 1) },
    Case { pod: "logged", action: "LOG", rule_for: "mkdir", script: THRICE, reported: ("mkdir", 3) },
    Case { pod: "stillborn", action: "ERRNO", rule_for: "execve", script: "true", reported: ("execve", 1) },
    Case { pod: "refused-32", action: "ERRNO", rule_for: "umask", script: "/i386", reported: ("x86/umask", 1) },
    // The filter tells this call by the first argument of socketcall.
    Case { pod: "logged-32", action: "LOG", rule_for: "socket", script: "/i386", reported: ("x86/socketcall", 1) },
];

async fn start(cluster: &Cluster, case: &Case) -> Result<()> {
    let spec = json!({
        "defaultAction": "SCMP_ACT_ALLOW",
        "architectures": [Architecture::X86_64, Architecture::X86],
        "syscalls": [{"names": [case.rule_for], "action": format!("SCMP_ACT_{}", case.action)}],
        "allowFatal": true,
    });
    let profile = cluster.prefixed(case.pod);
    cluster
        .profiles()
        .create(&profile_with(&profile, &spec))
        .await?;
    let mut pod = pod(case.pod, &profile);
    let program = json!({"path": i386::program()?, "type": "File"});
    pod["spec"]["restartPolicy"] = "Never".into();
    pod["spec"]["volumes"] = json!([{"name": "program", "hostPath": program}]);
    let container = &mut pod["spec"]["containers"][0];
    container["command"] = json!(["sh", "-c", case.script]);
    container["volumeMounts"] = json!([{"name": "program", "mountPath": "/i386"}]);
    cluster.own_pods().create(&pod).await.map(drop)
}

/// The lines about a pod in the agent's log.
async fn lines(cluster: &Cluster, agent: &Value, pod: &str) -> Result<Vec<Value>> {
    let log = cluster
        .kubectl(&["logs", "-n", "berth", name(agent)])
        .await?;
    let lines = log
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok());
    let is_about_pod =
        |line: &Value| line["namespace"] == cluster.namespace() && line["pod"] == pod;
    Ok(lines.filter(is_about_pod).collect())
}

fn total(lines: &[Value]) -> u64 {
    lines.iter().filter_map(|line| line["count"].as_u64()).sum()
}

async fn check(cluster: &Cluster, agent: &Value, case: &Case) -> Result<()> {
    let (pod, (call, times)) = (case.pod, case.reported);
    let verb = if case.action == "LOG" {
        "would be denied"
    } else {
        "was denied"
    };
    let profile = cluster.prefixed(pod);
    let sentence = format!("Container probe {verb} {call} by seccomp operator/{profile}.json.");
    assert_mentions(&cluster.event(pod, "ProfileDenial").await?, &[&sentence]);

    let is_complete = async || Ok(total(&lines(cluster, agent, pod).await?) >= times);
    eventually("every call to have a line", is_complete).await?;
    let lines = lines(cluster, agent, pod).await?;
    assert_eq!(total(&lines), times, "{lines:?}");
    assert_eq!(lines[0]["accesses"], json!([call]));
    assert!(lines[0]["pid"].as_u64() > Some(0), "{lines:?}");
    if pod == "refused" {
        assert_eq!(lines[0]["executable"], "/bin/busybox");
    }

    let series = format!(
        "security_profiles_operator_seccomp_profile_audit_total{{node=\"node1\",namespace=\"{}\",\
         pod=\"{pod}\",container=\"probe\",syscall=\"{call}\"}} {times}\n",
        cluster.namespace()
    );
    assert_mentions(&cluster.metrics(agent).await?, &[&series]);
    Ok(())
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "it names the calls of x86")]
fn every_action_gives_a_line_a_metric_and_an_event_that_name_the_call() {
    beside_others(async |cluster| {
        for case in &CASES {
            start(cluster, case).await?;
        }
        let agents = cluster.pods("berth");
        let agents = agents.select("app.kubernetes.io/component=agent").await?;
        for case in &CASES {
            check(cluster, agents.first().context("no agent")?, case).await?;
        }
        let report = cluster.reports().get("node1").await?;
        assert!(!report.to_string().contains("AuditUnavailable"), "{report}");
        Ok(())
    });
}
