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

async fn a_bad_edit_leaves_the_last_good_file(cluster: &Cluster) -> Result<()> {
    let edited = &cluster.prefixed("edited");
    cluster
        .install_profile(&profile(edited, Version::First))
        .await?;
    let good = cluster.profile_file(1, edited).unwrap();
    let mut bad = profile(edited, Version::Second);
    bad["spec"]["syscalls"]
        .as_array_mut()
        .unwrap()
        .push(json!({"names": ["write"], "action": "SCMP_ACT_NOTIFY"}));
    cluster.profiles().apply(&bad).await?;
    assert_mentions(
        &fault(cluster, edited).await?,
        &["spec.syscalls[1]", "last good"],
    );

    cluster.own_pods().create(&pod("last-good", edited)).await?;
    assert_eq!(
        cluster.confinement("last-good").await?,
        Some(Version::First)
    );
    assert_mentions(
        &cluster.event("last-good", "LastGoodProfile").await?,
        &[edited],
    );
    assert_eq!(cluster.profile_file(1, edited), Some(good));
    Ok(())
}

async fn an_unknown_syscall_is_a_warning(cluster: &Cluster) -> Result<()> {
    let typo_name = &cluster.prefixed("typo");
    let mut typo = profile(typo_name, Version::First);
    typo["spec"]["syscalls"][0]["names"] = json!(["mkdir", "mkdirta"]);
    let stored = cluster.install_profile(&typo).await?;
    assert_mentions(
        &stored["status"]["warnings"].to_string(),
        &["spec.syscalls[0].names[1]", "mkdirta", "mkdirat"],
    );
    assert_mentions(
        &cluster.event(typo_name, "ProfileWarning").await?,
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
        cluster.own_pods().create(&user).await?;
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
    beside_others(async |cluster| {
        a_bad_edit_leaves_the_last_good_file(cluster).await?;
        an_unknown_syscall_is_a_warning(cluster).await?;
        any_name_works(cluster).await
    });
}

async fn bases_are_followed(cluster: &Cluster) -> Result<()> {
    let child_name = &cluster.prefixed("child");
    let base_name = &cluster.prefixed("base");
    let hen = &cluster.prefixed("hen");
    let egg = &cluster.prefixed("egg");
    let (profiles, pods) = (cluster.profiles(), cluster.own_pods());
    profiles.create(&child(child_name, base_name)).await?;
    assert_mentions(
        &fault(cluster, child_name).await?,
        &["spec.baseProfileName", &format!("no profile {base_name}")],
    );
    cluster
        .install_profile(&profile(base_name, Version::First))
        .await?;
    profiles.until(child_name, "to be Ready", is_ready).await?;

    profiles.apply(&profile(base_name, Version::Second)).await?;
    pods.create(&pod("heir", child_name)).await?;
    assert_eq!(cluster.confinement("heir").await?, Some(Version::Second));

    profiles.create(&child(hen, egg)).await?;
    profiles.create(&child(egg, hen)).await?;
    let named =
        |profile: &Value| message(profile, "Ready").contains(&format!("{hen} -> {egg} -> {hen}"));
    profiles
        .until(hen, "to name the cycle", named)
        .await
        .map(drop)
}

async fn numbers_reach_the_kernel_whole(cluster: &Cluster) -> Result<()> {
    let wide_name = &cluster.prefixed("wide");
    let wide_base = &cluster.prefixed("wide-base");
    let strict = &cluster.prefixed("strict");
    let filter = |value: Value| json!({"names": ["personality"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": value}]});
    let mut base = profile(wide_base, Version::Third);
    base["spec"]["syscalls"]
        .as_array_mut()
        .unwrap()
        .push(filter(json!((1_u64 << 53) + 1)));
    cluster.profiles().create(&base).await?;
    let mut wide = child(wide_name, wide_base);
    wide["spec"]["syscalls"] = json!([filter(json!("0xffffffffffffffff"))]);
    cluster.install_profile(&wide).await?;
    let file = cluster.profile_file(1, wide_name).unwrap();
    let mut values: Vec<u64> = items(&file["syscalls"])
        .iter()
        .filter_map(|rule| rule["args"][0]["value"].as_u64())
        .collect();
    values.sort_unstable();
    assert_eq!(values, [(1 << 53) + 1, u64::MAX]);
    cluster
        .own_pods()
        .create(&pod(wide_name, wide_name))
        .await?;
    assert_eq!(cluster.confinement(wide_name).await?, Some(Version::Third));

    let denying = json!({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38});
    cluster
        .install_profile(&profile_with(strict, &denying))
        .await?;
    assert_eq!(
        cluster.profile_file(1, strict).unwrap()["defaultErrnoRet"],
        38
    );
    Ok(())
}

async fn both_versions_are_one_object(cluster: &Cluster) -> Result<()> {
    let beta_name = &cluster.prefixed("beta");
    let mut old = profile(beta_name, Version::First);
    old["apiVersion"] = "security-profiles-operator.x-k8s.io/v1beta1".into();
    cluster
        .kubectl_input(&["apply", "-f", "-"], &old.to_string())
        .await?;
    cluster
        .kubectl(&[
            "wait",
            "--for=condition=Ready",
            "--timeout=2m",
            "sp",
            beta_name,
        ])
        .await?;
    assert_eq!(
        cluster.profiles().get(beta_name).await?["spec"]["syscalls"],
        old["spec"]["syscalls"]
    );
    let table = cluster
        .kubectl(&["get", "sp", beta_name, "-o", "wide"])
        .await?;
    assert_mentions(
        &table,
        &[
            "STATUS",
            "AGE",
            "LOCALHOSTPROFILE",
            "Installed",
            &format!("operator/{beta_name}.json"),
        ],
    );
    Ok(())
}

#[test]
fn profiles_resolve_to_the_right_file() {
    beside_others(async |cluster| {
        bases_are_followed(cluster).await?;
        numbers_reach_the_kernel_whole(cluster).await?;
        both_versions_are_one_object(cluster).await
    });
}

#[test]
fn a_profile_over_a_limit_is_refused_with_the_limit_and_its_size() {
    beside_others(async |cluster| {
        let large = &cluster.prefixed("large");
        let beside = &cluster.prefixed("beside");
        let filtering = |rules: usize| {
            let rule = |value| {
                let args: Vec<Value> = (0..6)
                    .map(|n| json!({"index": n, "op": "SCMP_CMP_EQ", "value": value}))
                    .collect();
                json!({"names": ["mmap"], "action": "SCMP_ACT_ERRNO", "args": args})
            };
            let rules: Vec<Value> = (0..rules).map(rule).collect();
            profile_with(
                large,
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
        let sizes = "at least 367 KiB, and the limit is 256 KiB";
        assert_mentions(&fault(cluster, large).await?, &["spec.syscalls", sizes]);
        holds_and_confines(cluster, beside).await
    });
}
