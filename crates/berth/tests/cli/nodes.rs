//! What `why` and `status` say about the profiles that a node has.

use berth_api::{Digest, NodeError, names};
use serde_json::{Value, json};

use crate::{Run, berth};

const OWN: &str = "berth.operator/v1";
const WEB: &str = "00000000000000aa";
const SHOP: &str = "00000000000000bb";

fn agent() -> Value {
    let template = json!({"spec": {"nodeSelector": {"pool": "apps"}}});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": names::AGENT, "namespace": "berth"}, "spec": {"template": template}})
}

fn node(pool: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "uid": "1", "labels": {"pool": pool}}})
}

fn published(name: &str, digest: &str) -> Value {
    let spec = json!({"module": "seccomp", "path": format!("operator/{name}.json"), "digest": digest, "content": "{}"});
    json!({"apiVersion": OWN, "kind": "ResolvedProfile", "metadata": {"name": format!("seccomp.{name}")}, "spec": spec})
}

fn report_of_set(digests: &[&str]) -> Value {
    let set = Digest::of_set(digests.iter().map(|digest| digest.parse().unwrap()));
    let spec = json!({"nodeUid": "1", "bootId": "", "installed": {"seccomp": {"set": set}}});
    json!({"apiVersion": OWN, "kind": "NodeReport", "metadata": {"name": "one"}, "spec": spec})
}

/// Asks about the node, in a cluster with two profiles and these objects.
fn why(objects: &[Value]) -> Run {
    let mut cluster = vec![published("web", WEB), published("shop", SHOP)];
    cluster.extend_from_slice(objects);
    berth(
        &["why", "node/one", "--from", "-"],
        &json!(cluster).to_string(),
    )
}

#[track_caller]
fn assert_says(run: &Run, code: i32, text: &str) {
    assert!(
        run.code == code && run.out.contains(text),
        "exit {}: {}{}",
        run.code,
        run.out,
        run.err
    );
}

#[test]
fn a_node_that_names_the_present_set_lacks_nothing() {
    let run = why(&[agent(), node("apps"), report_of_set(&[WEB, SHOP])]);
    assert_says(&run, 0, "lacks nothing");
    assert_eq!(run.out.lines().count(), 1);
}

#[test]
fn a_node_that_names_an_earlier_set_is_judged_by_its_list() {
    let mut report = report_of_set(&[WEB]);
    report["spec"]["profiles"] = json!({"seccomp.web": WEB});
    let run = why(&[agent(), node("apps"), report]);
    assert_says(&run, 3, "it lacks these profiles: operator/shop.json.");
}

#[test]
fn the_profiles_that_a_node_is_excused_from_are_named() {
    for (excused, named) in [
        (json!(["seccomp.web"]), "operator/web.json. "),
        (json!([]), "operator/shop.json, operator/web.json. "),
    ] {
        let hold = json!({"reason": "Expired", "since": "2026-01-01T00:00:00Z", "taint": names::DEFAULT_TAINT, "excused": excused});
        let mut node = node("apps");
        node["metadata"]["annotations"] = json!({names::HOLD_ANNOTATION: hold.to_string()});
        assert_says(
            &why(&[agent(), node]),
            3,
            &format!("excused it from {named}"),
        );
    }
}

#[test]
fn a_node_without_an_agent_is_explained() {
    assert_says(
        &why(&[agent(), node("apps")]),
        3,
        "its agent has not reported",
    );
    assert_says(
        &why(&[agent(), node("other")]),
        0,
        "DaemonSet leaves it out",
    );

    let mut other = agent();
    other["metadata"]["name"] = "other".into();
    assert_says(
        &why(&[other, node("apps")]),
        3,
        "berth/berth-agent does not exist",
    );
}

/// The report of a node whose runtime cannot load the latest `web`.
fn rejecting(node: &str, reason: &str) -> Value {
    let mut report = report_of_set(&[WEB, SHOP]);
    report["metadata"]["name"] = node.into();
    report["spec"]["installed"]["seccomp"]["except"] = json!([WEB]);
    report["spec"]["rejected"] = json!([WEB]);
    report["spec"]["errors"] =
        json!([{"profile": "seccomp.web", "reason": reason, "message": "spec.flags: no"}]);
    report
}

#[test]
fn a_node_that_cannot_load_a_version_is_behind_only_if_it_has_none_and_another_has_one() {
    let (kept, none) = (NodeError::EARLIER_KEPT, NodeError::REJECTED);
    let mut current = report_of_set(&[WEB, SHOP]);
    current["metadata"]["name"] = "two".into();
    let (open, behind) = (
        "It cannot load the latest operator/web.json: spec.flags",
        "it lacks these profiles",
    );
    for (own, other, expected) in [
        (kept, current.clone(), open),
        (kept, rejecting("two", kept), open),
        (none, rejecting("two", none), open),
        (none, rejecting("two", kept), behind),
        (none, current, behind),
    ] {
        assert_says(
            &why(&[agent(), node("apps"), rejecting("one", own), other]),
            3,
            expected,
        );
    }
}

#[test]
fn a_pod_with_no_profile_is_told_which_closed_node_it_does_not_tolerate() {
    let taint = json!({"key": names::DEFAULT_TAINT, "effect": "NoSchedule"});
    let mut node = node("apps");
    node["spec"] = json!({"taints": [taint]});
    for (tolerations, is_told) in [(json!([]), true), (json!([taint]), false)] {
        let unschedulable = json!({"type": "PodScheduled", "reason": "Unschedulable"});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain", "namespace": "shop"},
            "spec": {"tolerations": tolerations}, "status": {"conditions": [unschedulable]},
        });
        let cluster = json!([agent(), node, published("web", WEB), pod]);
        let run = berth(
            &["why", "pod/shop/plain", "--from", "-"],
            &cluster.to_string(),
        );
        assert_says(&run, 3, "The scheduler says");
        assert_eq!(
            run.out.contains("berth why node/one"),
            is_told,
            "{}",
            run.out
        );
    }
}
