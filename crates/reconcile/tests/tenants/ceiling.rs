//! A tenant's profile allows no more than the ceiling.

use berth_api::{NodeError, names};
use berth_index::{
    Key, Source,
    nodes::Mark,
    profiles::{Fault, copy_name},
};
use berth_reconcile::{Write, inspect::Summary, pod::release};
use serde_json::json;

use crate::cluster::*;

const WEB: &str = "web--in--shop";

#[test]
fn a_profile_over_the_ceiling_is_not_published_under_any_name_of_its_file() {
    for name in [WEB, "web--in--shop.json", "a--in--b--in--shop"] {
        let mut cluster = Cluster::with_tenants();
        cluster.profile(name, &allowing(&["read", "kexec_load"]));
        assert!(!cluster.publish(name), "{name}");
        assert_mentions(
            &cluster.status(&Key::ProfileStatus(name.into())),
            &["builtin://runtime-default", "kexec_load", "remove"],
        );
        let counts = Summary::of(&cluster.index, NOW).namespace_profiles;
        assert_eq!((counts[Fault::OVER_CEILING], counts["Accepted"]), (1, 0));

        cluster.profile(name, &modest());
        assert!(cluster.publish(name), "{name}");
    }
}

#[test]
fn without_tenants_such_a_name_has_no_ceiling() {
    let mut cluster = Cluster::without_tenants();
    cluster.profile(WEB, &allowing(&["kexec_load"]));
    assert!(cluster.publish(WEB));
}

#[test]
fn bases_count() {
    let mut cluster = Cluster::with_tenants();
    cluster.profile("base", &modest());
    cluster.profile(WEB, &built_on("base"));
    assert_eq!(cluster.reason(WEB), None);
    cluster.profile("base", &allowing(&["kexec_load"]));
    assert_eq!(cluster.reason(WEB), Some(Fault::OVER_CEILING));
    assert_eq!(cluster.reason("base"), None);
}

#[test]
fn the_ceiling_is_followed_through_its_bases_and_fails_closed() {
    let mut cluster = Cluster::with_ceiling("most");
    cluster.profile(WEB, &allowing(&["read", "write"]));
    assert_eq!(cluster.reason(WEB), Some(Fault::NO_CEILING));
    assert!(Summary::of(&cluster.index, NOW).is_ceiling_unusable);
    cluster.profile("most", &built_on("base"));
    assert_eq!(cluster.reason(WEB), Some(Fault::NO_CEILING));

    cluster.profile("base", &allowing(&["read", "write"]));
    assert_eq!(cluster.reason(WEB), None);
    assert!(cluster.dirty.contains(&Key::Publish(WEB.into())));
    let catalog = cluster.index.catalog();
    let edits = catalog.rests_on(catalog.get(WEB).unwrap());
    let names: Vec<&str> = edits.iter().map(|edit| &*edit.name).collect();
    assert_eq!(names, [WEB, "most", "base"]);

    cluster.profile("base", &modest());
    assert_eq!(cluster.reason(WEB), Some(Fault::OVER_CEILING));
    cluster.delete(SECCOMP, "most");
    assert_eq!(cluster.reason(WEB), Some(Fault::NO_CEILING));
}

#[test]
fn a_tenants_profile_cannot_be_the_ceiling() {
    let mut cluster = Cluster::with_ceiling(WEB);
    cluster.profile(WEB, &modest());
    assert_mentions(&cluster.fault(WEB).unwrap().message, &["could change it"]);
}

#[test]
fn a_last_good_version_starts_new_pods_only_while_the_ceiling_accepts_it() {
    let mut cluster = Cluster::with_ceiling("most");
    let refusal = |cluster: &Cluster| release::over_ceiling(&cluster.index, &file(WEB));
    let withdrawal = Key::Withdraw(file(WEB).resolved_name().into());
    cluster.profile("most", &allowing(&["read", "write"]));
    cluster.profile(WEB, &allowing(&["read", "write"]));
    assert!(cluster.publish(WEB));
    cluster.profile(WEB, &allowing(&["bpf"]));
    assert!(refusal(&cluster).is_none() && cluster.effect(&withdrawal).is_none());

    cluster.profile("most", &modest());
    assert_mentions(&refusal(&cluster).unwrap(), &["write"]);
    assert_mentions(
        &cluster.status(&Key::ProfileStatus(WEB.into())),
        &["new pods are refused"],
    );
    assert!(cluster.dirty.contains(&withdrawal));
    assert!(matches!(
        cluster.effect(&withdrawal).unwrap().write,
        Write::Delete
    ));

    // A running pod keeps the file, and deleting the profile does not get other pods past the ceiling.
    cluster.put(Source::Pods, "shop/web", &pod_under(WEB));
    cluster.delete(SECCOMP, WEB);
    assert!(refusal(&cluster).is_some() && cluster.effect(&withdrawal).is_none());
}

#[test]
fn nothing_is_pulled_for_a_tenant() {
    const BASE: &str = "oci://registry.example/base:1";
    let pull = Key::RemoteBase(copy_name(BASE).into());
    let mut cluster = Cluster::with_tenants();
    cluster.profile(WEB, &built_on(BASE));
    cluster.profile("child--in--shop", &built_on(WEB));
    cluster.profile("sly--in--shop", &built_on(&copy_name(BASE)));
    for name in [WEB, "child--in--shop", "sly--in--shop"] {
        assert_eq!(cluster.reason(name), Some(Fault::FORBIDDEN_BASE), "{name}");
    }
    assert!(cluster.effect(&pull).is_none());

    cluster.profile("offered", &built_on(BASE));
    assert!(cluster.effect(&pull).is_some());
    cluster.profile(&copy_name(BASE), &modest());
    cluster.profile(WEB, &built_on("offered"));
    assert_eq!(cluster.reason(WEB), None);
}

#[test]
fn an_audit_is_no_way_over_the_ceiling() {
    let mut cluster = Cluster::with_tenants();
    let mut audited = modest();
    audited["mode"] = "Audit".into();
    cluster.profile(WEB, &audited);
    assert!(!cluster.publish(WEB));
    let fault = cluster.fault(WEB).unwrap();
    assert_eq!(fault.reason, Fault::CANNOT_AUDIT);
    assert_mentions(&fault.message, &["denies nothing", "ceiling"]);

    cluster.profile(WEB, &modest());
    assert!(cluster.publish(WEB));
    cluster.profile(WEB, &audited);
    let effect = cluster.effect(&Key::Publish(WEB.into())).unwrap();
    assert!(matches!(effect.write, Write::StartAudit));
}

#[test]
fn an_edit_that_a_node_cannot_load_neither_closes_it_nor_starts_pods_under_the_earlier_version() {
    let mut cluster = Cluster::with_tenants();
    cluster.profile(WEB, &modest());
    assert!(cluster.publish(WEB));
    let refusal = |cluster: &Cluster| release::over_ceiling(&cluster.index, &file(WEB));
    assert_eq!(refusal(&cluster), None);

    let agent = cluster.index.settings().own(names::AGENT);
    cluster.put(
        Source::DaemonSets,
        &agent,
        &json!({"template": {"spec": {}}}),
    );
    let (name, digest) = (
        file(WEB).resolved_name(),
        cluster.index.published().of(&file(WEB)).unwrap().digest,
    );
    let error =
        json!({"profile": name, "reason": NodeError::EARLIER_KEPT, "message": "spec.flags: no"});
    let reports = [
        (
            "new",
            json!({"nodeUid": "new", "profiles": {&name: digest}}),
        ),
        (
            "old",
            json!({"nodeUid": "old", "rejected": [digest], "errors": [error]}),
        ),
    ];
    for (node, spec) in reports {
        let metadata = json!({"name": node, "uid": node});
        cluster.store(Source::Nodes, &json!({"metadata": metadata}));
        cluster.store(
            Source::Reports,
            &json!({"metadata": metadata, "spec": spec}),
        );
    }
    assert_mentions(&refusal(&cluster).unwrap(), &["old (spec.flags: no)"]);
    let old = cluster.index.nodes().get("old").unwrap();
    assert!(old.is(Mark::Selected) && !old.is(Mark::Behind));
}
