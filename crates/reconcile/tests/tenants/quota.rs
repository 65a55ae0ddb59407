//! No namespace takes more than its share.

use berth_index::{
    Key, Source,
    profiles::{Fault, MAX_PROFILES},
};
use serde_json::Value;

use crate::cluster::*;

fn of_shop(n: usize) -> String {
    format!("p{n}--in--shop")
}

/// A profile of somewhat more than this size, which allows nothing that exists.
fn of_kib(kib: usize) -> Value {
    let mut spec = allowing(&[&"a".repeat(kib * 1024)]);
    spec["syscalls"][0]["action"] = "SCMP_ACT_KILL".into();
    spec
}

#[test]
fn a_flood_of_one_tenants_profiles_displaces_nobodys() {
    let mut cluster = Cluster::with_tenants();
    for n in 0..=MAX_PROFILES {
        cluster.profile(&of_shop(n), &modest());
    }
    cluster.profile("platform", &modest());
    cluster.profile("web--in--bank", &modest());
    let catalog = cluster.index.catalog();
    let accepted = catalog.entries().filter(|one| catalog.version(one).is_ok());
    let accepted: Vec<&str> = accepted.map(|entry| &**entry.name()).collect();
    let [first, second, third] = [0, 1, 2].map(of_shop);
    assert_eq!(
        accepted,
        [&*first, &second, &third, "platform", "web--in--bank"]
    );
    assert_mentions(
        &cluster.fault(&of_shop(3)).unwrap().message,
        &["shop may have 3 profiles", "delete some"],
    );
    assert!(catalog.lack_of_room("shop").is_some() && catalog.lack_of_room("bank").is_none());

    cluster.delete(SECCOMP, &first);
    assert!(cluster.dirty.contains(&Key::Publish(of_shop(3).into())));
    assert_eq!(cluster.reason(&of_shop(3)), None);
    assert_eq!(cluster.reason(&of_shop(4)), Some(Fault::OVER_QUOTA));
}

#[test]
fn many_tenants_together_displace_none_of_the_clusters_profiles() {
    let mut cluster = Cluster::with_ceiling("most");
    cluster.profile("most", &modest());
    for n in 0..MAX_PROFILES {
        cluster.profile(&format!("web--in--team{n}"), &modest());
    }
    cluster.profile("platform", &modest());
    assert_eq!(cluster.reason("platform"), None);
    assert_eq!(cluster.reason("web--in--team1997"), None);
    assert_eq!(cluster.reason("web--in--team1998"), Some("TooManyProfiles"));
}

#[test]
fn the_bytes_of_a_base_count_for_each_profile_that_is_built_on_it() {
    let mut cluster = Cluster::with_tenants();
    cluster.profile("base", &of_kib(9));
    cluster.profile(&of_shop(0), &built_on("base"));
    cluster.profile(&of_shop(1), &built_on("base"));
    assert_eq!(cluster.reason(&of_shop(0)), None);
    assert_mentions(
        &cluster.fault(&of_shop(1)).unwrap().message,
        &["16 KiB together", "this one of 10 KiB"],
    );
    cluster.profile(&of_shop(0), &modest());
    assert!(cluster.dirty.contains(&Key::Publish(of_shop(1).into())));
    assert_eq!(cluster.reason(&of_shop(1)), None);
}

#[test]
fn files_that_outlast_their_profiles_count_too() {
    for (spec, fitting) in [(modest(), QUOTA.profiles), (of_kib(9), 1)] {
        let mut cluster = Cluster::with_tenants();
        for n in 0..fitting {
            cluster.profile(&of_shop(n), &spec);
            assert!(cluster.publish(&of_shop(n)));
            cluster.delete(SECCOMP, &of_shop(n));
        }
        let last = of_shop(fitting);
        cluster.profile(&last, &spec);
        assert!(!cluster.publish(&last));
        assert_mentions(
            &cluster.status(&Key::ProfileStatus(last.as_str().into())),
            &["earlier versions of its profiles take that room"],
        );

        cluster.delete(Source::Published, &file(&of_shop(0)).resolved_name());
        assert!(cluster.dirty.contains(&Key::Publish(last.as_str().into())));
        assert!(cluster.publish(&last));
    }
}
