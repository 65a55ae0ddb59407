//! `--outdated`, and the mode of a profile.

use std::collections::BTreeMap;

use berth_api::{Module, names};
use berth_testbed::objects::{items, profile_with};
use serde_json::{Value, json};

use super::{
    cluster::{at, denying, node, of_type, pod, resolved, timed, under, with},
    coverage, small,
};

fn document(flags: &str, objects: &[Value]) -> Value {
    serde_json::from_str(&coverage(&format!("{flags} -o json"), objects).out).unwrap()
}

/// What `--outdated` says of each pod that it lists.
fn versions(objects: &[Value]) -> Value {
    let mut all = BTreeMap::new();
    for row in items(&document("--outdated", objects)["containers"]) {
        for pod in items(&row["pods"]) {
            all.insert(pod.as_str().unwrap().to_owned(), row["version"].clone());
        }
    }
    json!(all)
}

fn started(name: &str, created: &str, started: &str) -> Value {
    timed(pod(&format!("a/{name}"), &under("p")), created, started)
}

/// A cluster whose profile `p` was changed at 10:00:00, and on which no node has lagged since `whole`.
fn edited(whole: &str, pods: &[Value]) -> Vec<Value> {
    let note = json!({"generation": 2, "annotations": {names::CHANGED_ANNOTATION: at("10:00:00")}});
    let file = with(denying("p", &["bpf"]), &json!({"metadata": note}));
    let degraded = json!({"type": "Degraded", "status": "False", "reason": "", "message": "", "lastTransitionTime": at(whole)});
    let status = json!({"status": {"digest": file["spec"]["digest"], "conditions": [degraded]}});
    let profile = profile_with("p", &json!({"defaultAction": "SCMP_ACT_ALLOW"}));
    let mut all = small(&file, pods.iter().cloned().chain([with(profile, &status)]));
    all.extend(node(
        "behind",
        "containerd://2.1.4",
        &[&denying("other", &[])],
    ));
    all
}

#[test]
fn only_a_container_that_must_have_the_present_version_is_current() {
    let new = |name: &str, fields: Value| with(started(name, "10:00:01", "10:02:00"), &fields);
    let by_name = json!([{"manager": "kubectl", "fieldsV1": {"f:spec": {"f:nodeName": {}}}}]);
    let pods = [
        started("old", "09:30:00", "09:30:02"),
        started("same-second", "10:00:00", "10:00:01"),
        started("restarted-at-once", "09:30:00", "10:00:03"),
        started("restarted-later", "09:30:00", "10:05:00"),
        new("held", json!({})),
        new("lagging", json!({"spec": {"nodeName": "behind"}})),
        new(
            "tolerant",
            json!({"spec": {"tolerations": [{"operator": "Exists"}]}}),
        ),
        new("placed", json!({"metadata": {"managedFields": by_name}})),
        with(
            started("waiting", "09:30:00", "09:30:02"),
            &json!({"status": null}),
        ),
        timed(
            pod("a/default", &of_type("RuntimeDefault")),
            "09:30:00",
            "09:30:02",
        ),
    ];
    let mut expected = json!({
        "old": "outdated", "same-second": "unknown", "restarted-at-once": "unknown", "lagging": "unknown",
    });
    let prompt = edited("09:00:00", &pods);
    assert_eq!(versions(&prompt), expected);
    let counts = json!({"current": 4, "outdated": 1, "unknown": 3});
    assert_eq!(
        document("--outdated", &prompt)["counts"]["versions"],
        counts
    );

    // Some node got the file only at 10:30, and nothing kept these from starting there before.
    for name in ["restarted-later", "tolerant", "placed"] {
        expected[name] = "unknown".into();
    }
    assert_eq!(versions(&edited("10:30:00", &pods)), expected);
}

#[test]
fn the_exit_code_says_whether_anything_may_be_outdated() {
    let old = [started("old", "09:30:00", "09:30:02")];
    let run = coverage("--outdated -n a", &edited("09:00:00", &old));
    let says_why = run
        .out
        .contains("started before the change of 2026-01-05T10:00:00Z");
    assert!(run.code == 3 && says_why, "{}", run.out);

    // Edits that render the same text raise the generation and leave the note.
    let note = json!({"generation": 5, "annotations": {names::CHANGED_ANNOTATION: "never"}});
    let same = small(
        &with(denying("p", &["bpf"]), &json!({"metadata": note})),
        old,
    );
    assert_eq!(coverage("--outdated", &same).code, 0);
    for kind in ["ResolvedProfile", "Node", "NodeReport"] {
        let mut partial = same.clone();
        partial.retain(|object| object["kind"] != kind);
        assert_eq!(versions(&partial), json!({"old": "unknown"}), "{kind}");
    }
}

#[test]
fn an_audited_profile_shows_its_mode_and_counts_for_what_it_still_denies() {
    let pods = || [pod("a/one", &under("p"))];
    let enforced = denying("p", &["bpf"]);
    let audit = json!({"spec": {"audit": {"enforced": enforced["spec"]["content"]}}});
    let logging = resolved(Module::Seccomp, "p", r#"{"defaultAction": "SCMP_ACT_LOG"}"#);
    for (file, mode, state) in [
        (enforced.clone(), "Enforce", "confined"),
        (with(enforced, &audit), "Audit", "confined"),
        (
            with(logging, &json!({"spec": {"audit": {}}})),
            "Audit",
            "unconfined",
        ),
    ] {
        let objects = small(&file, pods());
        let document = document("", &objects);
        let row = &document["containers"][0];
        assert_eq!([&row["mode"], &row["state"]], [mode, state]);
        assert_eq!(document["counts"]["audited"], u8::from(mode == "Audit"));
        assert_eq!(coverage("", &objects).out.contains("MODE"), mode == "Audit");
    }
}
