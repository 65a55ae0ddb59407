//! Profiles that the schema or the allow list refuses.

use anyhow::Result;
use berth_testbed::{Cluster, Fleet, objects::*};
use serde_json::{Value, json};

use crate::support::*;

async fn the_schema_refuses_what_it_can(cluster: &Cluster) -> Result<()> {
    let rule = |rule: Value| json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]});
    let arg =
        |arg: Value| rule(json!({"names": ["read"], "action": "SCMP_ACT_ERRNO", "args": [arg]}));
    for (spec, field) in [
        (json!({}), "spec.defaultAction"),
        (json!({"defaultAction": "ALLOW"}), "spec.defaultAction"),
        (
            json!({"defaultAction": "SCMP_ACT_NOTIFY"}),
            "SCMP_ACT_NOTIFY",
        ),
        (
            json!({"defaultAction": "SCMP_ACT_LOG", "architectures": ["amd64"]}),
            "spec.architectures[0]",
        ),
        (rule(json!({"names": ["read"]})), "spec.syscalls[0].action"),
        (
            rule(json!({"names": ["read"], "action": "SCMP_ACT_ERRNO", "errnoRet": "EPERM"})),
            "errnoRet",
        ),
        (
            arg(json!({"index": 6, "op": "SCMP_CMP_EQ"})),
            "spec.syscalls[0].args[0].index",
        ),
        (
            arg(json!({"index": 0, "op": "=="})),
            "spec.syscalls[0].args[0].op",
        ),
    ] {
        let refusal = cluster
            .profiles()
            .dry_run(&profile_with("bad", &spec))
            .await
            .expect_err(field);
        assert_mentions(&refusal.to_string(), &[field]);
    }
    Ok(())
}

#[test]
fn a_malformed_profile_is_refused_by_its_field() {
    on_api_server(&[], async |cluster, _| {
        the_schema_refuses_what_it_can(cluster).await
    });
}

#[test]
fn an_allow_list_refuses_a_profile_and_never_deletes_it() {
    on_api_server(&[], async |cluster, controller| {
        let fleet = Fleet::new(cluster)?;
        fleet.join(1..2).await?;
        cluster
            .reports()
            .until("sim1", "to exist", |_| true)
            .await?;
        let allowing = |name: &str, syscall: &str| {
            let rule = json!({"names": [syscall], "action": "SCMP_ACT_ALLOW"});
            profile_with(
                name,
                &json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [rule]}),
            )
        };
        cluster
            .install_profile(&allowing("older", "ptrace"))
            .await?;
        controller
            .install(&["seccomp.allowedSyscalls={read,write}"])
            .await?;

        assert_mentions(&fault(cluster, "older").await?, &["ptrace"]);
        assert!(fleet.profile_file(1, "older").is_some());
        cluster
            .pods("default")
            .create(&pod("refused", "older"))
            .await?;
        assert_mentions(
            &cluster.event("refused", "ProfileInvalid").await?,
            &["ptrace"],
        );

        cluster
            .profiles()
            .create(&allowing("newer", "mount"))
            .await?;
        assert_mentions(&fault(cluster, "newer").await?, &["mount"]);
        cluster.install_profile(&allowing("fine", "read")).await?;
        assert_eq!(fleet.profile_file(1, "newer"), None);
        Ok(())
    });
}
