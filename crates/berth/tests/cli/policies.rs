//! What `status`, `why`, `doctor` and `inject` say of policies.

use berth_api::names;
use berth_testbed::{
    objects::{items, plain_pod, security_context},
    rules::{policy, workload},
};
use serde_json::{Value, json};

use crate::{Run, berth, health::*, scene::*};

/// The policy `base`, which gives the profile `base` to the namespace `shop`, with these further fields.
fn base(more: &Value) -> Value {
    let mut spec = json!({"namespaceSelector": {"matchLabels": {"team": "shop"}}});
    json_patch::merge(&mut spec, more);
    policy("base", &spec)
}

fn given() -> Value {
    let mut pod = pod_with("given", &security_context("base"));
    let record = json!({"probe": {"seccomp": {"policy": "base", "profile": "operator/base.json"}}});
    pod["metadata"]["annotations"] = json!({names::POLICY_ANNOTATION: record.to_string()});
    pod
}

fn older() -> Value {
    let mut pod = pod_with("older", &json!({}));
    pod["metadata"]["creationTimestamp"] = BEFORE_THE_RULES.into();
    pod
}

fn unconfined() -> Value {
    pod_with("loose", &seccomp("Unconfined"))
}

#[track_caller]
fn assert_says_all(command: &str, cluster: &[Value], code: i32, parts: &[&str]) {
    for part in parts {
        assert_says(command, cluster, code, part);
    }
}

#[test]
fn a_policy_that_works_is_ok_and_is_named_by_its_pods() {
    let cluster = shop([ready(base(&json!({}))), given()]);
    assert_says("doctor", &cluster, 0, "no problem");
    let from = "ok: Pod shop/given: Container probe has operator/base.json as its seccompProfile, from ProfilePolicy base.";
    assert_says("why pod/shop/given", &cluster, 0, from);
    let parts = [
        "It is Available.",
        "the new pods that it selects are refused",
    ];
    assert_says_all("why policy/base", &cluster, 0, &parts);

    let admitting = shop([ready(base(&json!({"whileDown": "Admit"}))), given()]);
    assert_says(
        "why policy/base",
        &admitting,
        0,
        "start without the profile",
    );
}

#[test]
fn pods_that_lack_a_policy_or_opted_out_are_counted_and_named() {
    let root = pod_with("root", &json!({"privileged": true}));
    let later = pod_with("later", &json!({}));
    let pods = [given(), older(), later, unconfined(), root];
    let cluster = shop(pods.into_iter().chain([ready(base(&json!({})))]));

    let row = "policy/base         yes    Available  1/5 pods       Default, operator/base.json: 1 current, 2 missing, 2 opted out.";
    assert_says_all("status", &cluster, 3, &[row, "0 held, 2 missed"]);
    let data: Value = serde_json::from_str(&run("status -o json", &cluster).out).unwrap();
    let pods = json!({"current": 1, "missing": 2, "optedOut": 2});
    assert_eq!(
        data["rules"][0]["policy"],
        json!({"mode": "Default", "profile": "operator/base.json", "dryRun": false, "pods": pods})
    );
    let named = [
        "warning: ProfilePolicy base: These pods lack its profile: shop/later, shop/older.\n  next: Create them again",
        "Unconfined or another profile: shop/loose, shop/root.",
    ];
    assert_says_all("why policy/base", &cluster, 3, &named);
    assert_says_all("doctor", &cluster, 3, &named);

    for (pod, told) in [
        (
            "older",
            "from ProfilePolicy base. The pod is older than the policy.",
        ),
        ("later", "or no controller ran then."),
        (
            "loose",
            "Unconfined as its seccompProfile, and so has opted out of ProfilePolicy base.",
        ),
        (
            "root",
            "is privileged, and so has opted out of ProfilePolicy base.",
        ),
    ] {
        assert_says(&format!("why pod/shop/{pod}"), &cluster, 3, told);
    }
}

#[test]
fn a_dry_run_says_what_it_would_do_and_fails_no_command() {
    let dry_run = ready(base(&json!({"mode": "Required", "dryRun": true})));
    let cluster = shop([dry_run, older(), unconfined()]);
    let summary = "Required, dry run, operator/base.json: 0 current, 2 missing";
    assert_says("status", &cluster, 0, summary);
    assert_says("why policy/base", &cluster, 0, "changes and refuses no pod");
    assert_says("doctor", &cluster, 0, "no problem");
    assert_says(
        "why pod/shop/older",
        &cluster,
        0,
        "would give it operator/base.json",
    );
    assert_says("why pod/shop/loose", &cluster, 0, "would refuse the pod");
}

#[test]
fn the_policy_that_refuses_a_workload_is_named() {
    let mut deployment = workload("Deployment", &unconfined());
    deployment["metadata"]["namespace"] = "shop".into();
    let required = ready(base(&json!({"mode": "Required"})));
    let mut cluster = shop([required, deployment, unconfined()]);
    let refusal =
        "Its next pod would be refused: ProfilePolicy base admits only operator/base.json";
    assert_says("why deploy/shop/loose", &cluster, 3, refusal);
    assert_says(
        "why pod/shop/loose",
        &cluster,
        3,
        "a replacement would be refused",
    );
    assert_says(
        "doctor",
        &cluster,
        3,
        "would refuse their replacements: shop/loose.",
    );

    let mut event = object("v1", "Event", Some("shop"), "a");
    event["reason"] = "FailedCreate".into();
    event["involvedObject"] = json!({"kind": "ReplicaSet", "namespace": "shop", "name": "loose-1"});
    event["message"] =
        r#"failed calling webhook "mutate-0.policy.berth.operator": no endpoints"#.into();
    cluster.push(event);
    let parts = [
        "No Berth controller answers",
        "ProfilePolicy base: While no controller runs",
    ];
    assert_says_all("why deploy/shop/loose", &cluster, 3, &parts);
}

#[test]
fn a_policy_that_is_not_ready_or_selects_no_namespace_is_a_problem() {
    let unready = with_ready(base(&json!({})), "False", "ProfileMissing");
    let elsewhere = ready(base(
        &json!({"namespaceSelector": {"matchLabels": {"team": "other"}}}),
    ));
    for (policy, told) in [
        (unready, "It is ProfileMissing."),
        (elsewhere, "spec.namespaceSelector: it selects no namespace"),
    ] {
        let cluster = shop([policy, given()]);
        assert_is_a_problem(&cluster, told);
        assert_says("why policy/base", &cluster, 3, told);
    }

    let idle = ready(base(&json!({"images": ["absent"]})));
    assert_says(
        "doctor",
        &shop([idle, given()]),
        0,
        "note: ProfilePolicy base: spec.images",
    );
}

#[test]
fn no_policy_is_ready_without_its_webhook_configurations() {
    let mut cluster = shop([ready(base(&json!({}))), given()]);
    cluster.retain(|one| one["metadata"]["name"] != names::POLICY_WEBHOOKS);
    assert_is_a_problem(&cluster, "zz-berth-3-policies: It does not exist");
    let why = run("why policy/base", &cluster);
    assert!(
        why.code == 3 && !why.out.contains("are refused"),
        "{}",
        why.out
    );
}

#[test]
fn doctor_warns_if_all_pods_depend_on_one_replica() {
    for (replicas, more, code, told) in [
        (1, json!({}), 3, "the controller has one replica"),
        (2, json!({}), 0, "no problem"),
        (1, json!({"whileDown": "Admit"}), 0, "no problem"),
        (1, json!({"dryRun": true}), 0, "no problem"),
    ] {
        let mut policy = base(&more);
        json_patch::merge(
            &mut policy["spec"],
            &json!({"allPods": true, "namespaceSelector": null}),
        );
        let mut cluster = shop([ready(policy), given()]);
        cluster[0]["spec"]["replicas"] = replicas.into();
        assert_says("doctor", &cluster, code, told);
    }
}

fn inject(objects: &[Value], more: &[&str]) -> Run {
    let args = [&["inject", "-f", "-", "-o", "json"], more].concat();
    berth(&args, &json!(objects).to_string())
}

#[test]
fn inject_applies_the_policies_in_its_files() {
    let objects = [base(&json!({})), plain_pod("plain"), unconfined()];
    let run = inject(&objects, &["-l", "team=shop"]);
    let printed: Value = serde_json::from_str(&run.out).unwrap();
    let context =
        |at: usize| &items(&printed["items"])[at]["spec"]["containers"][0]["securityContext"];
    assert_eq!(
        [context(1), context(2)],
        [&security_context("base"), &seccomp("Unconfined")]
    );
    assert_eq!(
        run.err,
        "warning: Pod/loose: Container probe has Unconfined as its seccompProfile, so ProfilePolicy base does not confine it.\n"
    );

    let unlabelled = inject(&objects, &[]);
    assert!(!unlabelled.out.contains("operator/base.json"));
    assert!(
        unlabelled.err.contains("pass --namespace-label"),
        "{}",
        unlabelled.err
    );
}

#[test]
fn inject_warns_and_refuses_as_admission_does() {
    for (more, code, told) in [
        (
            json!({"mode": "Required"}),
            1,
            "error: Pod/loose would be refused: ProfilePolicy base admits only operator/base.json",
        ),
        (
            json!({"mode": "Required", "dryRun": true}),
            0,
            "warning: Pod/loose: Dry run: the pod would be refused",
        ),
        (
            json!({"allPods": true}),
            0,
            "warning: ProfilePolicy/base: spec.whileDown: ",
        ),
        (
            json!({"images": []}),
            1,
            "error: standard input: ProfilePolicy/base: spec.images: an empty list selects nothing; name an image",
        ),
    ] {
        let run = inject(&[base(&more), unconfined()], &["-l", "team=shop"]);
        assert!(
            run.code == code && run.err.contains(told),
            "{more}: {}",
            run.err
        );
    }
}
