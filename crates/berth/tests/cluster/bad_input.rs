//! Profiles, good and bad, from the API to the file on the node.

use anyhow::Result;
use berth_testbed::{Cluster, objects::*};
use serde_json::{Value, json};

use crate::support::*;

fn child(name: &str, base: &str) -> Value {
    profile_with(
        name,
        &json!({"defaultAction": "SCMP_ACT_ALLOW", "baseProfileName": base}),
    )
}

/// Waits for the latest edit to be refused, and gives the reason.
async fn fault(cluster: &Cluster, name: &str) -> Result<String> {
    let refused = |profile: &Value| {
        let ready = condition(profile, "Ready");
        profile["status"]["status"] == "Error"
            && ready["observedGeneration"] == profile["metadata"]["generation"]
    };
    let profile = cluster
        .profiles()
        .until(name, "to be refused", refused)
        .await?;
    assert_eq!(condition(&profile, "Ready")["status"], "False");
    Ok(message(&profile, "Ready").into())
}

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

async fn a_bad_edit_leaves_the_last_good_file(cluster: &Cluster) -> Result<()> {
    cluster
        .install_profile(&profile("edited", Version::First))
        .await?;
    let good = cluster.profile_file(1, "edited").unwrap();
    let mut bad = profile("edited", Version::Second);
    bad["spec"]["syscalls"]
        .as_array_mut()
        .unwrap()
        .push(json!({"names": ["write"], "action": "SCMP_ACT_NOTIFY"}));
    cluster.profiles().apply(&bad).await?;
    assert_mentions(
        &fault(cluster, "edited").await?,
        &["spec.syscalls[1]", "last good"],
    );

    cluster
        .pods("default")
        .create(&pod("last-good", "edited"))
        .await?;
    assert_eq!(
        cluster.confinement("last-good").await?,
        Some(Version::First)
    );
    assert_mentions(
        &cluster.event("last-good", "LastGoodProfile").await?,
        &["edited"],
    );
    assert_eq!(cluster.profile_file(1, "edited"), Some(good));
    Ok(())
}

async fn an_unknown_syscall_is_a_warning(cluster: &Cluster) -> Result<()> {
    let mut typo = profile("typo", Version::First);
    typo["spec"]["syscalls"][0]["names"] = json!(["mkdir", "mkdirta"]);
    let stored = cluster.install_profile(&typo).await?;
    assert_mentions(
        &stored["status"]["warnings"].to_string(),
        &["spec.syscalls[0].names[1]", "mkdirta", "mkdirat"],
    );
    assert_mentions(
        &cluster.event("typo", "ProfileWarning").await?,
        &["mkdirat"],
    );
    Ok(())
}

async fn any_name_works(cluster: &Cluster) -> Result<()> {
    let longest = vec!["a".repeat(62); 4].join(".") + ".a";
    for (n, name) in [&longest, &longest[..250], "dotted.name.json", "0"]
        .into_iter()
        .enumerate()
    {
        let stored = cluster
            .install_profile(&profile(name, Version::Second))
            .await?;
        let path = stored["status"]["localhostProfile"].as_str().unwrap();
        assert!(
            path.strip_prefix("operator/")
                .is_some_and(|file| !file.contains('/')),
            "{path}"
        );
        let mut user = pod(&format!("name-{n}"), "");
        user["spec"]["containers"][0]["securityContext"]["seccompProfile"]["localhostProfile"] =
            path.into();
        cluster.pods("default").create(&user).await?;
        assert_eq!(
            cluster.confinement(&format!("name-{n}")).await?,
            Some(Version::Second)
        );
    }
    let outside = cluster
        .node_exec(1, &["ls", "-A", "/var/lib/kubelet/seccomp"])
        .await?;
    assert_eq!(outside, "operator\n");
    Ok(())
}

#[test]
fn bad_profiles_are_explained_and_stall_nothing() {
    with_berth(nodes(1), &[], async |cluster| {
        the_schema_refuses_what_it_can(cluster).await?;
        a_bad_edit_leaves_the_last_good_file(cluster).await?;
        an_unknown_syscall_is_a_warning(cluster).await?;
        any_name_works(cluster).await
    });
}

async fn bases_are_followed(cluster: &Cluster) -> Result<()> {
    let (profiles, pods) = (cluster.profiles(), cluster.pods("default"));
    profiles.create(&child("child", "base")).await?;
    assert_mentions(
        &fault(cluster, "child").await?,
        &["spec.baseProfileName", "no profile base"],
    );
    cluster
        .install_profile(&profile("base", Version::First))
        .await?;
    profiles.until("child", "to be Ready", is_ready).await?;

    profiles.apply(&profile("base", Version::Second)).await?;
    pods.create(&pod("heir", "child")).await?;
    assert_eq!(cluster.confinement("heir").await?, Some(Version::Second));

    profiles.create(&child("hen", "egg")).await?;
    profiles.create(&child("egg", "hen")).await?;
    let named = |profile: &Value| message(profile, "Ready").contains("hen -> egg -> hen");
    profiles
        .until("hen", "to name the cycle", named)
        .await
        .map(drop)
}

async fn numbers_reach_the_kernel_whole(cluster: &Cluster) -> Result<()> {
    let filter = |value: Value| json!({"names": ["personality"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": value}]});
    let mut base = profile("wide-base", Version::Third);
    base["spec"]["syscalls"]
        .as_array_mut()
        .unwrap()
        .push(filter(json!((1_u64 << 53) + 1)));
    cluster.profiles().create(&base).await?;
    let mut wide = child("wide", "wide-base");
    wide["spec"]["syscalls"] = json!([filter(json!("0xffffffffffffffff"))]);
    cluster.install_profile(&wide).await?;
    let file = cluster.profile_file(1, "wide").unwrap();
    let mut values: Vec<u64> = items(&file["syscalls"])
        .iter()
        .filter_map(|rule| rule["args"][0]["value"].as_u64())
        .collect();
    values.sort_unstable();
    assert_eq!(values, [(1 << 53) + 1, u64::MAX]);
    cluster.pods("default").create(&pod("wide", "wide")).await?;
    assert_eq!(cluster.confinement("wide").await?, Some(Version::Third));

    let strict = json!({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38});
    cluster
        .install_profile(&profile_with("strict", &strict))
        .await?;
    assert_eq!(
        cluster.profile_file(1, "strict").unwrap()["defaultErrnoRet"],
        38
    );
    Ok(())
}

async fn both_versions_are_one_object(cluster: &Cluster) -> Result<()> {
    let mut old = profile("beta", Version::First);
    old["apiVersion"] = "security-profiles-operator.x-k8s.io/v1beta1".into();
    cluster
        .kubectl_input(&["apply", "-f", "-"], &old.to_string())
        .await?;
    cluster
        .kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "sp/beta"])
        .await?;
    assert_eq!(
        cluster.profiles().get("beta").await?["spec"]["syscalls"],
        old["spec"]["syscalls"]
    );
    let table = cluster
        .kubectl(&["get", "sp", "beta", "-o", "wide"])
        .await?;
    assert_mentions(
        &table,
        &[
            "STATUS",
            "AGE",
            "LOCALHOSTPROFILE",
            "Installed",
            "operator/beta.json",
        ],
    );
    Ok(())
}

#[test]
fn profiles_resolve_to_the_right_file() {
    with_berth(nodes(1), &[], async |cluster| {
        bases_are_followed(cluster).await?;
        numbers_reach_the_kernel_whole(cluster).await?;
        both_versions_are_one_object(cluster).await
    });
}

#[test]
fn an_allow_list_refuses_a_profile_and_never_deletes_it() {
    with_berth(nodes(1), &[], async |cluster| {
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
        cluster
            .install(&["seccomp.allowedSyscalls={read,write}"])
            .await?;
        // The old replicas answer by the old list until they are gone.
        cluster.scale_controller(2).await?;
        assert_mentions(&fault(cluster, "older").await?, &["ptrace"]);
        assert!(cluster.profile_file(1, "older").is_some());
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
        assert_eq!(cluster.profile_file(1, "newer"), None);
        Ok(())
    });
}

#[test]
fn a_profile_over_a_limit_is_refused_with_the_limit() {
    with_berth(nodes(1), &[], async |cluster| {
        let filtering = |rules: usize| {
            let rule = |value| {
                let args: Vec<Value> = (0..6)
                    .map(|n| json!({"index": n, "op": "SCMP_CMP_EQ", "value": value}))
                    .collect();
                json!({"names": ["mmap"], "action": "SCMP_ACT_ERRNO", "args": args})
            };
            let rules: Vec<Value> = (0..rules).map(rule).collect();
            profile_with(
                "large",
                &json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}),
            )
        };
        let refusal = cluster
            .profiles()
            .create(&filtering(2049))
            .await
            .unwrap_err();
        assert_mentions(&refusal.to_string(), &["spec.syscalls", "2048"]);
        cluster.profiles().create(&filtering(1200)).await?;
        assert_mentions(
            &fault(cluster, "large").await?,
            &["spec.syscalls", "256 KiB"],
        );
        holds_and_confines(cluster, "beside").await
    });
}

#[test]
#[ignore = "installs 2,000 profiles; run `cargo xtask test --all`"]
fn the_profile_after_the_last_that_fits_waits_for_room() {
    const LIMIT: usize = 2000;
    with_berth(nodes(1), &[], async |cluster| {
        let profiles = cluster.profiles();
        for n in 0..LIMIT {
            profiles
                .create(&profile(&format!("p{n}"), Version::First))
                .await?;
        }
        // Within one second, the name decides which is newer.
        profiles.create(&profile("surplus", Version::First)).await?;
        assert_mentions(
            &fault(cluster, "surplus").await?,
            &["over 2000 profiles", "delete some"],
        );
        for n in 0..LIMIT {
            profiles
                .until(&format!("p{n}"), "to be Ready", is_ready)
                .await?;
        }
        assert!(is_gated(
            &cluster
                .pods("default")
                .create(&pod("waiting", "surplus"))
                .await?
        ));
        assert_eq!(cluster.profile_file(1, "surplus"), None);

        profiles.delete("p0").await?;
        assert_eq!(cluster.confinement("waiting").await?, Some(Version::First));
        Ok(())
    });
}
