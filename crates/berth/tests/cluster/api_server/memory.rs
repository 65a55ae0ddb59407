//! The limits on the size of profiles, and the memory that large objects take.

use anyhow::Result;
use berth_testbed::{Cluster, objects::*};
use serde_json::{Value, json};

use crate::support::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Long names make a large profile that is quick to check.
const LONG: usize = 60;
const ONE_REPLICA: [&str; 1] = ["controller.replicas=1"];

/// A profile whose spec has about this many bytes, in names of this length. Names that Berth does not know are passed
/// on to the runtime, so its file is about as large.
fn of_size(name: &str, bytes: usize, name_length: usize) -> Value {
    let count = bytes / (name_length + r#""","#.len());
    let names: Vec<String> = (0..count).map(|n| format!("{n:x>name_length$}")).collect();
    let rules: Vec<Value> = names
        .chunks(1000)
        .map(|names| json!({"names": names, "action": "SCMP_ACT_ALLOW"}))
        .collect();
    profile_with(
        name,
        &json!({"defaultAction": "SCMP_ACT_LOG", "syscalls": rules}),
    )
}

fn spec_size(profile: &Value) -> usize {
    profile["spec"].to_string().len()
}

/// The message may give the size in bytes, KiB or MiB, and rounded.
#[track_caller]
fn assert_gives_size(message: &str, bytes: usize) {
    let numbers = message.split([' ', '(', ')']).filter_map(|word| {
        word.replace(',', "")
            .trim_end_matches('.')
            .parse::<usize>()
            .ok()
    });
    let mut sizes = numbers.flat_map(|number| [number, number * KIB, number * MIB]);
    assert!(
        sizes.any(|size| size.abs_diff(bytes) < bytes / 20),
        "no size of {bytes} bytes is in: {message}"
    );
}

#[test]
fn a_spec_over_the_limit_is_refused_with_the_limit_and_its_size() {
    on_api_server(&ONE_REPLICA, async |cluster, _| {
        let large = of_size("large", 600 * KIB, LONG);
        cluster.profiles().create(&large).await?;
        let message = fault(cluster, "large").await?;
        assert_gives_size(&message, 512 * KIB);
        assert_gives_size(&message, spec_size(&large));
        cluster
            .install_profile(&of_size("large", 200 * KIB, LONG))
            .await
            .map(drop)
    });
}

#[test]
#[ignore = "stores 50 MiB of profiles; run `cargo xtask test --all`"]
fn refused_profiles_keep_next_to_no_memory() {
    const PROFILES: u32 = 50;
    on_api_server(&ONE_REPLICA, async |cluster, controller| {
        let refuse = async |n: u32| {
            // Short names take the most memory once they are parsed.
            let large = of_size(&format!("large-{n}"), MIB, 8);
            cluster.profiles().create(&large).await?;
            fault(cluster, name(&large)).await
        };
        // The first one pays for the buffers.
        refuse(0).await?;
        let before = controller.replicas[0].memory()?.anonymous;
        for n in 1..=PROFILES {
            refuse(n).await?;
        }
        let each = (controller.replicas[0].memory()?.anonymous - before) / f64::from(PROFILES);
        assert!(
            each < 0.5,
            "each refused profile of 1 MiB keeps {each:.1} MiB"
        );
        Ok(())
    });
}

#[test]
#[ignore = "stores 250 MiB of pods; run `cargo xtask test --all`"]
fn a_new_leader_lists_large_pods_in_little_memory() {
    on_api_server(&ONE_REPLICA, async |cluster, controller| {
        let pods = cluster.own_pods();
        // Lists come in order of name, so this pod is the last.
        assert!(is_gated(&pods.create(&pod("waiting", "late")).await?));
        controller.scale(0).await?;
        for n in 0..250 {
            let mut large = plain_pod(&format!("large-{n}"));
            large["spec"]["containers"][0]["env"] =
                json!([{"name": "A", "value": "a".repeat(MIB)}]);
            pods.create(&large).await?;
        }
        cluster
            .profiles()
            .create(&profile("late", Version::First))
            .await?;
        controller.scale(1).await?;
        pods.until("waiting", "to be released", |pod| !is_gated(pod))
            .await?;

        let deployment = cluster
            .workloads("Deployment", "berth")
            .get("berth-controller")
            .await?;
        let limit = &deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
            ["memory"];
        let limit: f64 = limit.as_str().unwrap().trim_end_matches("Mi").parse()?;
        let peak = controller.replicas[0].memory()?.peak;
        assert!(
            peak < limit / 2.0,
            "the leader took {peak:.0} MiB, and its limit is {limit} MiB"
        );
        Ok(())
    });
}

/// Within one second the name decides which profile is newer, so these sort as their numbers do.
fn numbered(n: usize) -> String {
    format!("p{n:04}")
}

/// Creates a few more profiles of `size` bytes than `limit` has room for, and then makes room.
async fn the_newest_wait_for_room(
    cluster: &Cluster,
    limit: usize,
    size: usize,
    make: impl Fn(&str) -> Value,
) -> Result<()> {
    const SURPLUS: usize = 5;
    let (profiles, pods) = (cluster.profiles(), cluster.own_pods());
    let count = limit / size + SURPLUS;
    for n in 0..count {
        profiles.create(&make(&numbered(n))).await?;
    }
    let newest = &numbered(count - 1);
    let message = fault(cluster, newest).await?;
    assert_gives_size(&message, limit);
    assert_gives_size(&message, size);
    cluster.event(newest, "TooManyProfiles").await?;
    assert!(is_gated(&pods.create(&pod("waiting", newest)).await?));

    let oldest = 0..2 * SURPLUS;
    let fitting = &numbered(count - oldest.len());
    profiles.until(fitting, "to be Ready", is_ready).await?;
    pods.create(&pod("served", fitting)).await?;
    pods.until("served", "to be released", |pod| !is_gated(pod))
        .await?;

    for n in oldest {
        profiles.delete(&numbered(n)).await?;
    }
    profiles.until(newest, "to be Ready", is_ready).await?;
    pods.until("waiting", "to be released", |pod| !is_gated(pod))
        .await
        .map(drop)
}

#[test]
#[ignore = "stores 64 MiB of profiles; run `cargo xtask test --all`"]
fn profiles_past_the_total_size_of_specs_wait_for_room() {
    on_api_server(&ONE_REPLICA, async |cluster, _| {
        let make = |name: &str| of_size(name, 200 * KIB, LONG);
        the_newest_wait_for_room(cluster, 64 * MIB, spec_size(&make("any")), make).await
    });
}

#[test]
#[ignore = "publishes 128 MiB of files; run `cargo xtask test --all`"]
fn profiles_past_the_total_size_of_files_wait_for_room() {
    on_api_server(&ONE_REPLICA, async |cluster, _| {
        cluster
            .install_profile(&of_size("base", 200 * KIB, LONG))
            .await?;
        let resolved = cluster.resolved().get("seccomp.base").await?;
        let size = resolved["spec"]["content"].as_str().unwrap().len();

        let child = json!({"defaultAction": "SCMP_ACT_LOG", "baseProfileName": "base"});
        the_newest_wait_for_room(cluster, 128 * MIB, size, |name| profile_with(name, &child)).await
    });
}

#[test]
#[ignore = "stores over 1,000 pods; run `cargo xtask test --all`"]
fn among_many_pods_a_deletion_waits_for_the_watch_and_lists_none() {
    const LISTS_OF_PODS: &str = r#"resource="pods",scope="cluster",subresource="",verb="LIST""#;
    on_api_server(&ONE_REPLICA, async |cluster, _| {
        let (pods, profiles) = (cluster.own_pods(), cluster.profiles());
        for n in 0..1100 {
            pods.create(&plain_pod(&format!("plain-{n}"))).await?;
        }
        cluster
            .install_profile(&profile("used", Version::First))
            .await?;
        pods.create(&pod("user", "used")).await?;
        profiles.until("used", "to be held", is_held).await?;
        profiles.delete("used").await?;
        until_held_by(cluster, "used", "default/user").await?;

        let count_lists = || cluster.api_server_count("request_total", LISTS_OF_PODS);
        let before = count_lists().await?;
        assert!(before > 0, "the leader has listed the pods once");
        pods.force_delete("user").await?;
        let changes = std::cell::Cell::new(0);
        eventually("the profile and its file to go", async || {
            changes.set(changes.get() + 1);
            let patch = json!({"metadata": {"labels": {"change": changes.get().to_string()}}});
            pods.merge("plain-0", &patch).await?;
            let is_gone = profiles.find("used").await?.is_none();
            Ok(is_gone && cluster.resolved().find("seccomp.used").await?.is_none())
        })
        .await?;
        // The finalizer and the file each cost one read of the revision. A list of these pods has four pages.
        let requests = count_lists().await? - before;
        assert!(requests < 4, "{requests} requests listed pods");
        Ok(())
    });
}
