//! What each kind of rule does to a pod.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

mod bindings;
mod devices;
mod generate;
mod kubelet;
mod mixed;
mod policies;
mod properties;
mod protected;
mod sensors;
mod sidecars;
mod sizing;

use berth_mutate::{Draft, Rules, items, sidecar::Sidecar, text};
use serde_json::{Value, json};

/// A rule for every pod.
fn sidecar(name: &str, mut spec: Value) -> Sidecar {
    spec["allPods"] = true.into();
    Sidecar::new(name, &spec).unwrap()
}

fn container(name: &str) -> Value {
    json!({"name": name, "image": name})
}

fn pod() -> Value {
    json!({"spec": {"containers": [container("app")]}})
}

/// A security context that names a type of seccomp profile, or a path.
fn naming(profile: &str) -> Value {
    if profile.contains('/') {
        json!({"seccompProfile": {"type": "Localhost", "localhostProfile": profile}})
    } else {
        json!({"seccompProfile": {"type": profile}})
    }
}

/// The path that a container or a pod's spec names.
fn profile(holder: &Value) -> &str {
    text(&holder["securityContext"]["seccompProfile"]["localhostProfile"])
}

/// The pod after the rules and their warnings. The patch is applied by the `json-patch` crate, of which the editor uses
/// only the types, and a second pass must find nothing to do.
fn admit(rules: &Rules<'_>, pod: &Value) -> Result<(Value, Vec<String>), String> {
    let mut draft = Draft::new(pod.clone());
    rules.apply(&mut draft)?;
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, draft.editor.operations()).unwrap();
    assert_eq!(&patched, draft.pod());
    let mut again = Draft::new(patched.clone());
    rules.apply(&mut again).unwrap();
    assert_eq!(
        again.editor.operations(),
        [],
        "a second pass changes {patched}"
    );
    Ok((patched, draft.warnings))
}

fn under(rule: &Sidecar, pod: &Value) -> Result<(Value, Vec<String>), String> {
    let rules = Rules {
        sidecars: vec![rule],
        ..Rules::default()
    };
    admit(&rules, pod)
}

#[track_caller]
fn injected(rule: &Sidecar, pod: &Value) -> Value {
    under(rule, pod).unwrap().0
}

#[track_caller]
fn warnings(rule: &Sidecar, pod: &Value) -> String {
    under(rule, pod).unwrap().1.concat()
}

#[track_caller]
fn refusal(rule: &Sidecar, pod: &Value) -> String {
    under(rule, pod).unwrap_err()
}

/// The container of this name, in whichever list.
#[track_caller]
fn named<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let mut all = berth_mutate::container::Container::all(pod);
    all.find(|one| one.name() == name).unwrap().spec
}

fn names<'a>(pod: &'a Value, list: &str) -> Vec<&'a str> {
    items(&pod["spec"][list])
        .iter()
        .map(|item| text(&item["name"]))
        .collect()
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
