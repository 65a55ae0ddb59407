//! The list of what runtimes call under a filter, against the real runc.

use std::{fs, path::PathBuf};

use anyhow::Result;
use berth_profile::seccomp::{Filter, NEEDS, When};
use berth_testbed::{BUSYBOX, Cluster, objects::*};
use serde_json::{Value, json};

use crate::support::*;

/// It makes no call but `exit_group`, so whatever else fails is the runtime's.
const PROGRAM: &str = "#include <unistd.h>\nvoid _start(void) { _exit(42); }\n";

async fn compile(cluster: &Cluster) -> Result<PathBuf> {
    let program = cluster.dir().join(cluster.prefixed("exit"));
    let source = program.with_extension("c");
    fs::write(&source, PROGRAM)?;
    let mut cc = cluster.command("cc");
    cc.args(["-static", "-nostartfiles", "-o"])
        .arg(&program)
        .arg(source);
    assert!(cc.status().await?.success());
    Ok(program)
}

/// Each file has a name, and says for which containers it is tried: those that may gain privileges, or not.
fn files() -> Vec<(String, Value, &'static [bool])> {
    let calls: Vec<&str> = NEEDS.iter().map(|need| need.call).collect();
    let only = json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": calls, "action": "SCMP_ACT_ALLOW"}]});
    let mut files = vec![("only".to_owned(), only, &[true, false][..])];
    for need in NEEDS {
        let containers: &[bool] = match need.when {
            When::Always => &[false],
            When::UnlessNoNewPrivileges => &[true, false],
            When::Sometimes => continue,
        };
        // The harsher action is tried only where the milder is said to do no harm.
        for (word, action) in [
            ("errno", "SCMP_ACT_ERRNO"),
            ("kill", "SCMP_ACT_KILL_PROCESS"),
        ] {
            let file = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": [need.call], "action": action}]});
            let is_harmless = is_said_to_start(&file, true);
            files.push((
                format!("{}-{word}", need.call.replace('_', "-")),
                file,
                containers,
            ));
            if !is_harmless {
                break;
            }
        }
    }
    files
}

fn is_said_to_start(file: &Value, may_gain: bool) -> bool {
    let lacking = Filter::read(&file.to_string()).unwrap().lacks_to_start();
    lacking.iter().all(|need| match need.when {
        When::Always => false,
        When::UnlessNoNewPrivileges => !may_gain,
        When::Sometimes => true,
    })
}

#[test]
#[ignore = "starts over fifty containers; run `cargo xtask test --all`"]
fn a_container_starts_exactly_if_its_filter_lacks_nothing_that_is_sure_to_be_needed() {
    beside_others(async |cluster| {
        let (mut containers, mut expected) = (Vec::new(), Vec::new());
        for (label, file, kinds) in files() {
            let profile = cluster.prefixed(&label);
            cluster
                .profiles()
                .create(&profile_with(&profile, &file))
                .await?;
            for &may_gain in kinds {
                let (name, mut context) =
                    (format!("{label}-{may_gain}"), security_context(&profile));
                context["allowPrivilegeEscalation"] = may_gain.into();
                containers.push(json!({
                    "name": name, "image": BUSYBOX, "command": ["/exit"], "securityContext": context,
                    "volumeMounts": [{"name": "exit", "mountPath": "/exit"}],
                }));
                expected.push((name, is_said_to_start(&file, may_gain)));
            }
        }
        let mut pod = plain_pod("starts");
        pod["spec"]["restartPolicy"] = "Never".into();
        pod["spec"]["containers"] = containers.into();
        pod["spec"]["volumes"] =
            json!([{"name": "exit", "hostPath": {"path": compile(cluster).await?}}]);
        let pods = cluster.own_pods();
        pods.create(&pod).await?;
        let ended = pods
            .until("starts", "to end", |pod| pod["status"]["phase"] == "Failed")
            .await?;

        let statuses = items(&ended["status"]["containerStatuses"]);
        let has_run = |name: &str| {
            let status = statuses
                .iter()
                .find(|status| status["name"] == name)
                .unwrap();
            status["state"]["terminated"]["exitCode"] == 42
        };
        expected.retain(|(name, starts)| has_run(name) != *starts);
        assert_eq!(expected, [], "these did the opposite");
        Ok(())
    });
}
