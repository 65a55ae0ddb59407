//! Seeded pods and rules. The pods are valid, so a real API server can be asked about them too.

use fastrand::Rng;
use serde_json::{Value, json};

/// Leaves a map or list out, or makes it null, empty or filled.
fn vary(rng: &mut Rng, parent: &mut Value, key: &str, filled: Value) {
    match rng.u8(..4) {
        0 => {}
        1 => parent[key] = Value::Null,
        2 => {
            parent[key] = if filled.is_array() {
                json!([])
            } else {
                json!({})
            }
        }
        _ => parent[key] = filled,
    }
}

fn container(rng: &mut Rng, name: &str) -> Value {
    let mut container = json!({"name": name, "image": rng.choice(["bound", "free"])});
    let reference =
        json!({"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    vary(
        rng,
        &mut container,
        "env",
        json!([reference, {"name": "TEXT", "value": "\"a\"\n\\~/"}]),
    );
    vary(
        rng,
        &mut container,
        "securityContext",
        json!({"runAsUser": 7, "future": true}),
    );
    vary(rng, &mut container, "volumeMounts", json!([]));
    vary(
        rng,
        &mut container,
        "future",
        json!({"a/b": 1, "~0": [null]}),
    );
    container
}

/// A pod in which fields that no Kubernetes has are called `future`.
pub fn pod(rng: &mut Rng) -> Value {
    let containers: Vec<Value> = (0..rng.u8(1..4))
        .map(|n| container(rng, &format!("app{n}")))
        .collect();
    let mut pod = json!({"metadata": {"name": "generated"}, "spec": {"containers": containers}});
    vary(
        rng,
        &mut pod["metadata"],
        "labels",
        json!({"example.com/own": "a"}),
    );
    vary(
        rng,
        &mut pod["metadata"],
        "annotations",
        json!({"example.com/own": "~1/"}),
    );
    let mut native = container(rng, "native");
    native["restartPolicy"] = "Always".into();
    let inits = json!([container(rng, "init"), native]);
    for (key, filled) in [
        ("initContainers", inits),
        (
            "volumes",
            json!([{"name": "own", "emptyDir": {}, "future": 1}]),
        ),
        ("imagePullSecrets", json!([{"name": "own"}])),
        ("securityContext", json!({"fsGroup": 7, "future": "x"})),
        ("future", json!([{"~/": null}])),
    ] {
        vary(rng, &mut pod["spec"], key, filled);
    }
    pod
}

/// The spec of a rule with none, one or three of each thing, all of whose names start with `name`.
pub fn sidecar(rng: &mut Rng, name: &str) -> Value {
    let mut some = |part: &str, item: fn(&str) -> Value| -> Vec<Value> {
        (0..rng.choice([0, 1, 3]).unwrap_or(0))
            .map(|n| item(&format!("{name}-{part}{n}")))
            .collect()
    };
    let volumes = some("volume", |name| json!({"name": name, "emptyDir": {}}));
    let mount = |volume: &Value| json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].as_str().unwrap_or_default())});
    json!({
        "allPods": true,
        "containers": some("side", |name| json!({"name": name, "image": "bound", "resources": {"limits": {"cpu": 0.5}}})),
        "initContainers": some("init", |name| json!({"name": name, "image": "free"})),
        "env": some("env", |name| json!({"name": name, "value": "\"~/\n"})),
        "imagePullSecrets": some("secret", |name| json!({"name": name})),
        "volumeMounts": volumes.iter().map(mount).collect::<Vec<_>>(),
        "volumes": volumes,
        "annotations": {format!("example.com/{name}"): "~0"},
        "labels": {format!("example.com/{name}"): "x"},
        "nativeSidecars": rng.bool(),
        "placement": rng.choice(["First", "Last"]),
        "order": rng.i32(-1..2),
    })
}
