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
    let source = json!({"configMapRef": {"name": rng.choice(["settings", "unrelated"])}});
    vary(rng, &mut container, "envFrom", json!([source]));
    vary(rng, &mut container, "command", json!(["run", "~/"]));
    let resources = rng.choice([
        json!({"requests": {"cpu": "100m"}}),
        json!({"requests": {"cpu": "100m", "memory": "100M"}, "limits": {"memory": "1Gi"}}),
    ]);
    vary(
        rng,
        &mut container,
        "resources",
        resources.unwrap_or_default(),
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
    // The volume for a token has a name that is never the same.
    pod["spec"]["automountServiceAccountToken"] = false.into();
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
    if pod["spec"]["volumes"][0].is_object() && rng.bool() {
        pod["spec"]["containers"][0]["volumeMounts"] =
            json!([{"name": "own", "mountPath": "/own"}]);
    }
    if pod["metadata"]["annotations"].is_object() && rng.bool() {
        pod["metadata"]["annotations"]["cpu.sidecar.berth.operator/rule0-side0"] = "2".into();
    }
    if rng.u8(..4) == 0 {
        for list in ["containers", "initContainers"] {
            let containers = pod["spec"].get_mut(list).and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten() {
                container["resources"] = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
            }
        }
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
    let mut spec = json!({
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
    });
    for (field, value) in fittings(rng, name, &spec) {
        if rng.bool() {
            spec[field] = value;
        }
    }
    // No binding may give a protected sidecar its profile.
    if spec["protected"] == true {
        for container in spec["containers"].as_array_mut().into_iter().flatten() {
            container["image"] = "free".into();
        }
    }
    spec
}

/// The fields that fit a rule to each pod. What they put into an app is in angle brackets.
fn fittings(rng: &mut Rng, name: &str, spec: &Value) -> Vec<(&'static str, Value)> {
    let piece = format!("<{name}>");
    let mut extend = |variable: &str| {
        let end = if rng.bool() { "append" } else { "prepend" };
        json!({"name": variable, end: piece, "separator": ":"})
    };
    let extensions = ["OPTIONS", "NODE", "TEXT", "ABSENT"].map(&mut extend);
    let mut from = json!({"env": ["TEXT", "NODE", "OPTIONS"], "mounts": ["own"], "nameAs": "APP", "imageAs": "IMAGE"});
    if rng.bool() {
        from["mountsUnder"] = "/under".into();
    }
    let size = |container: &Value| {
        json!({
            "container": container["name"],
            "cpu": {"percent": 15, "min": "10m", "max": 0.25},
            "memory": {"percent": 33, "min": "8Mi", "max": "300M"},
        })
    };
    let sized = spec["containers"].as_array().into_iter().flatten().take(2);
    let apps = rng.choice([
        json!({"only": ["app0", "app2"]}),
        json!({"except": ["app1"]}),
    ]);
    vec![
        ("extendEnv", json!(extensions)),
        (
            "wrap",
            json!({"prefix": [piece, piece], "withoutCommand": "Skip"}),
        ),
        ("apps", apps.unwrap_or_default()),
        ("fromApp", from),
        ("sizing", sized.map(size).collect()),
        ("shareProcessNamespace", true.into()),
        ("protected", true.into()),
        (
            "update",
            json!({"strategy": "InPlace", "canary": {"percent": 10}, "maxUnavailable": "50%"}),
        ),
    ]
}
