use berth_api::names::BINDING_LABEL;
use berth_mutate::{
    Quantity, Rules,
    binding::Binding,
    container::Container,
    items,
    sidecar::{Injection, Sidecar},
    text,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{admit, generate, kubelet, named, names};

/// The pod with its variables as the kubelet would set them, and without what rules add to those and to its commands.
fn without_additions(pod: &Value) -> Value {
    let is_own = |part: &&str| !part.is_empty() && !part.starts_with('<');
    let mut pod = pod.clone();
    for container in pod["spec"]["containers"].as_array_mut().unwrap() {
        let mut variables = kubelet::variables(container);
        for value in variables.values_mut() {
            *value = value
                .split(':')
                .filter(is_own)
                .collect::<Vec<_>>()
                .join(":");
        }
        variables.retain(|name, value| !value.is_empty() && !name.starts_with("rule"));
        container["env"] = json!(variables);
        let words = items(&container["command"]).iter().map(text);
        container["command"] = words.filter(is_own).collect();
    }
    pod["spec"]["shareProcessNamespace"] = Value::Null;
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = Value::Null;
    without_rules(&pod)
}

fn is_guaranteed(pod: &Value) -> bool {
    let is_fixed = |resources: &Value, resource: &str| {
        let [request, limit] =
            ["requests", "limits"].map(|kind| Quantity::read(&resources[kind][resource]));
        limit.is_some() && request.or(limit) == limit
    };
    let mut all = Container::all(pod).map(|container| &container.spec["resources"]);
    all.all(|resources| is_fixed(resources, "cpu") && is_fixed(resources, "memory"))
}

/// The container that `kubectl logs` takes.
fn default_container(pod: &Value) -> &str {
    let chosen = &pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"];
    chosen.as_str().unwrap_or(names(pod, "containers")[0])
}

/// What holds of a pod that has been injected, whatever its rules say.
fn check_fittings(rules: &Rules<'_>, pod: &Value, patched: &Value) {
    assert_eq!(without_additions(patched), without_additions(pod));
    assert_eq!(is_guaranteed(patched), is_guaranteed(pod), "{patched}");
    assert_eq!(default_container(patched), "app0");
    let shares = rules
        .sidecars
        .iter()
        .any(|rule| rule.spec.shares_processes());
    assert_eq!(patched["spec"]["shareProcessNamespace"] == true, shares);
    for rule in &rules.sidecars {
        assert_eq!(rule.assess(patched), Injection::Current.into(), "{patched}");
        let (spec, piece) = (&rule.spec, format!("<{}>", rule.name));
        for name in names(pod, "containers") {
            let (app, is_app) = (
                named(patched, name),
                spec.apps.iter().all(|apps| apps.include(name)),
            );
            let words = items(&app["command"]);
            let is_wrapped = is_app && spec.wrap.is_some() && !words.is_empty();
            assert_eq!(
                words.iter().filter(|word| **word == piece).count(),
                2 * usize::from(is_wrapped)
            );
            let values = kubelet::variables(app).into_values();
            let extended = values.filter(|value| value.contains(&piece)).count();
            assert_eq!(extended, spec.extend_env.len() * usize::from(is_app));
        }
    }
}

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
        println!("seed {seed}");
        check_fittings(&rules, &pod, &patched);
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
