use berth_api::names::BINDING_LABEL;
use berth_mutate::{Rules, binding::Binding, sidecar::Sidecar, text};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{admit, generate, names};

/// Takes out all that the rules name, and then whatever is null or empty.
fn without_rules(value: &Value) -> Value {
    let is_blank = |value: &Value| [json!(null), json!({}), json!([])].contains(value);
    match value {
        Value::Array(list) => {
            let own = list
                .iter()
                .filter(|item| !text(&item["name"]).starts_with("rule"));
            own.map(without_rules).collect()
        }
        Value::Object(map) => {
            let own = map
                .iter()
                .filter(|(key, _)| !key.contains("/rule") && *key != "seccompProfile");
            let cleaned = own.map(|(key, inner)| {
                (
                    key.clone(),
                    if key == "future" {
                        inner.clone()
                    } else {
                        without_rules(inner)
                    },
                )
            });
            cleaned
                .filter(|(key, inner)| key == "future" || !is_blank(inner))
                .collect()
        }
        other => other.clone(),
    }
}

#[test]
fn every_patch_applies_changes_nothing_else_and_is_not_repeated() {
    let binding = |image| {
        Binding::new(
            image,
            &json!({"profileRef": {"kind": "SeccompProfile", "name": "p"}, "image": image}),
        )
    };
    let bindings = [binding("bound").unwrap(), binding("*").unwrap()];
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let mut pod = generate::pod(rng);
        // No valid key has a tilde, but a webhook is asked before the pod is validated.
        if pod["metadata"]["annotations"].is_object() {
            pod["metadata"]["annotations"]["a~/b"] = "kept".into();
        }
        let rule = |n| {
            Sidecar::new(
                &format!("rule{n}"),
                &generate::sidecar(rng, &format!("rule{n}")),
            )
            .unwrap()
        };
        let sidecars: Vec<Sidecar> = (0..3).map(rule).collect();
        let namespace = [(BINDING_LABEL.into(), String::new())].into();
        let rules = Rules {
            namespace,
            sidecars: sidecars.iter().collect(),
            bindings: bindings.iter().collect(),
            ..Rules::default()
        };

        let (patched, _) = admit(&rules, &pod).unwrap();
        assert_eq!(without_rules(&patched), without_rules(&pod), "seed {seed}");
        let containers = [
            names(&patched, "initContainers"),
            names(&patched, "containers"),
        ]
        .concat();
        let own = patched["spec"]["containers"]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["name"] == "app0")
            .unwrap();
        for spec in sidecars.iter().map(|sidecar| &sidecar.spec) {
            assert!(
                spec.containers
                    .iter()
                    .chain(&spec.init_containers)
                    .all(|one| containers.contains(&text(&one["name"])))
            );
            assert!(
                spec.volumes
                    .iter()
                    .all(|one| patched["spec"]["volumes"].as_array().unwrap().contains(one))
            );
            assert!(
                spec.env
                    .iter()
                    .all(|one| own["env"].as_array().unwrap().contains(one))
            );
            assert!(
                spec.volume_mounts
                    .iter()
                    .all(|one| own["volumeMounts"].as_array().unwrap().contains(one))
            );
            assert!(
                spec.image_pull_secrets
                    .iter()
                    .all(|one| names(&patched, "imagePullSecrets").contains(&&*one.name))
            );
            assert!(
                spec.annotations
                    .iter()
                    .all(|(key, value)| patched["metadata"]["annotations"][key] == **value)
            );
        }
        assert_eq!(admit(&Rules::default(), &pod).unwrap().0, pod);
    }
}
