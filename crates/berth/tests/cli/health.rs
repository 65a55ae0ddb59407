//! What `status`, `why` and `doctor` say about Berth itself, and about objects that they cannot read.

use berth_api::names;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{Run, berth};

const SPO: &str = "security-profiles-operator.x-k8s.io/v1";
const LAST_SECOND: &str = "9999-12-31T23:59:59Z";

pub fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}

fn recording(name: &str, status: &str, reason: &str) -> Value {
    let mut recording = object(SPO, "ProfileRecording", Some("shop"), name);
    recording["metadata"]["generation"] = 1.into();
    let ready = json!({"type": "Ready", "status": status, "reason": reason, "message": format!("It is {reason}."), "observedGeneration": 1});
    recording["status"] = json!({"conditions": [ready]});
    recording
}

fn report(node: &str, field: &str, value: Value) -> Value {
    let mut report = object("berth.operator/v1", "NodeReport", None, node);
    report["spec"] = json!({"nodeUid": "", "bootId": ""});
    report["spec"][field] = value;
    report
}

/// A cluster in which all is well, with one recording that is Ready.
fn healthy() -> Vec<Value> {
    let mut controller = object("apps/v1", "Deployment", Some("berth"), names::CONTROLLER);
    controller["spec"] = json!({"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}});
    controller["status"] = json!({"readyReplicas": 2});
    let mut lease = object(
        "coordination.k8s.io/v1",
        "Lease",
        Some("berth"),
        names::CONTROLLER,
    );
    lease["spec"] = json!({"holderIdentity": "a", "renewTime": Timestamp::now()});
    let mut all = vec![
        controller,
        lease,
        object("v1", "Node", None, "idle"),
        recording("web", "True", "Available"),
    ];
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        for name in names::WEBHOOK_CONFIGURATIONS {
            all.push(object("admissionregistration.k8s.io/v1", kind, None, name));
        }
    }
    for crd in berth_api::crds() {
        let name = crd.metadata.name.unwrap();
        all.push(object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            None,
            &name,
        ));
    }
    all
}

pub fn healthy_with(more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    healthy().into_iter().chain(more).collect()
}

fn healthy_but(kind: &str, change: &Value) -> Vec<Value> {
    let mut all = healthy();
    let changed = all.iter_mut().find(|one| one["kind"] == kind).unwrap();
    json_patch::merge(changed, change);
    all
}

pub fn run(command: &str, cluster: &[Value]) -> Run {
    let words: Vec<&str> = command.split(' ').chain(["--from", "-"]).collect();
    berth(&words, &json!(cluster).to_string())
}

#[track_caller]
pub fn assert_says(command: &str, cluster: &[Value], code: i32, text: &str) {
    let run = run(command, cluster);
    assert!(
        run.code == code && run.out.contains(text),
        "berth {command} gave {}, and should give {code} and say {text:?}:\n{}{}",
        run.code,
        run.out,
        run.err
    );
}

#[track_caller]
pub fn assert_is_a_problem(cluster: &[Value], text: &str) {
    assert_says("doctor", cluster, 3, text);
    assert_says("status", cluster, 3, text);
}

#[test]
fn a_healthy_cluster_has_no_problem_even_if_its_lease_was_not_saved() {
    let mut cluster = healthy();
    for _ in 0..2 {
        assert_says("doctor", &cluster, 0, "no problem");
        assert_says("status -o json", &cluster, 0, r#""problems": []"#);
        cluster.retain(|one| one["kind"] != "Lease");
    }
}

#[test]
fn a_lease_that_nobody_holds_or_renews_is_a_problem() {
    let free = healthy_but("Lease", &json!({"spec": {"holderIdentity": null}}));
    assert_is_a_problem(&free, "It has no holder");

    let earlier = Timestamp::now() - SignedDuration::from_secs(61);
    let old = healthy_but("Lease", &json!({"spec": {"renewTime": earlier}}));
    assert_is_a_problem(&old, "It was last renewed at");
}

#[test]
fn the_leaders_problems_are_shown_wherever_something_waits() {
    let problem =
        json!({"subject": "The watch on pods", "cause": "It is broken.", "next": "Read the log."});
    let annotations = json!({names::PROBLEMS_ANNOTATION: json!([problem]).to_string()});
    let mut cluster = healthy_but("Lease", &json!({"metadata": {"annotations": annotations}}));
    let shown = "error: The watch on pods: It is broken.\n  next: Read the log.\n";
    assert_is_a_problem(&cluster, shown);
    let data: Value = serde_json::from_str(&run("status -o json", &cluster).out).unwrap();
    assert_eq!(data["problems"][0]["subject"], problem["subject"]);

    cluster.push(recording("late", "False", "RecorderStarting"));
    assert_says("why recording/shop/late", &cluster, 3, shown);
    assert_says("why node/idle", &cluster, 0, "lacks nothing");
}

#[test]
fn each_missing_crd_is_named() {
    let gone = [
        "securityprofilesoperatordaemons.security-profiles-operator.x-k8s.io",
        "traces.berth.operator",
    ];
    let mut cluster = healthy();
    cluster.retain(|one| gone.iter().all(|name| one["metadata"]["name"] != *name));
    for name in gone {
        assert_is_a_problem(&cluster, &format!("{name}: It does not exist"));
    }
}

#[test]
fn no_rule_is_shown_as_ready_without_its_webhooks_or_the_controller() {
    let renamed = json!({"metadata": {"name": "other"}});
    for (kind, state, cause) in [
        (
            "MutatingWebhookConfiguration",
            "WebhookMissing",
            "It does not exist",
        ),
        ("Deployment", "NoController", "It is not installed"),
    ] {
        let cluster = healthy_but(kind, &renamed);
        assert_is_a_problem(&cluster, cause);
        assert_says(
            "status",
            &cluster,
            3,
            &format!("recording/shop/web  no     {state}"),
        );
        assert_says("why recording/shop/web", &cluster, 3, cause);
    }
}

#[test]
fn the_nodes_warnings_are_grouped_by_reason() {
    let warning = |reason: &str| json!({"reason": reason, "message": "Look here."});
    let cluster = healthy_with([
        report("a", "warnings", json!([warning("One"), warning("Two")])),
        report("b", "warnings", json!([warning("Two")])),
    ]);
    assert_is_a_problem(
        &cluster,
        "warning: Nodes a: One: Look here.\nwarning: Nodes a, b: Two: Look here.\n",
    );
}

#[test]
fn an_object_that_cannot_be_read_is_named_with_its_field() {
    let cluster = healthy_with([report("idle", "epcBytes", json!(-1))]);
    let named = "NodeReport idle: It cannot be read, and is left out here: spec.epcBytes";
    assert_is_a_problem(&cluster, named);
    assert_says("why node/idle", &cluster, 3, named);
}

#[test]
fn a_pod_counts_whatever_its_managed_fields_hold() {
    let mut pod = object("v1", "Pod", Some("default"), "odd");
    pod["metadata"]["managedFields"] = json!([{"time": LAST_SECOND}]);
    let profile = json!({"type": "Localhost", "localhostProfile": "operator/absent.json"});
    pod["spec"] = json!({"schedulingGates": [{"name": names::GATE}], "securityContext": {"seccompProfile": profile}});
    let cluster = healthy_with([pod]);
    assert_says("status", &cluster, 3, "1 held");
    assert_says(
        "why pod/odd",
        &cluster,
        3,
        "Waiting for SeccompProfile absent",
    );
}

#[test]
fn a_recording_that_is_not_ready_is_shown_by_each_command() {
    let cluster = healthy_with([recording("off", "False", "RecordingOff")]);
    assert_is_a_problem(&cluster, "It is RecordingOff.");
    assert_says("status -n other", &cluster, 0, "Nodes");
    for name in [
        "recording/shop/off",
        "ProfileRecording/off -n shop",
        "profilerecordings.security-profiles-operator.x-k8s.io/off -n shop",
    ] {
        assert_says(&format!("why {name}"), &cluster, 3, "It is RecordingOff.");
    }
}

#[test]
fn wait_takes_the_names_that_why_takes() {
    // 1 is for the missing cluster, and so means that the name was taken.
    let code = |name: &str| berth(&["wait", name, "--kubeconfig", "absent.yaml"], "").code;
    for name in [
        "sp/a",
        "aa/a",
        "profile/a",
        "prereq/a",
        "Sidecars.berth.operator/a",
        "policy/a",
        "policies/a",
        "profilepolicies.berth.operator/a",
        "bindings/shop/a",
        "profilebinding/shop/a",
        "recording/shop/a",
    ] {
        assert_eq!(code(name), 1, "{name}");
        let why = run(&format!("why {name}"), &healthy());
        assert!(why.err.contains("can say anything about"), "{}", why.err);
    }
    for name in [
        "pod/shop/a",
        "recording/a",
        "sp/shop/a",
        "sp/A",
        "thing/a",
        "/a",
    ] {
        assert_eq!(code(name), 2, "{name}");
    }
}
