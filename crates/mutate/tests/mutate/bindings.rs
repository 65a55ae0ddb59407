use berth_api::names::BINDING_LABEL;
use berth_mutate::{Draft, Rules, binding::Binding, confine::Selection, policy::Policies};
use serde_json::{Value, json};

use crate::{admit, assert_mentions, container, naming, pod, profile};

fn binding(kind: &str, name: &str, image: &str, labels: &Value) -> Binding {
    Binding::new(
        name,
        &json!({"profileRef": {"kind": kind, "name": name}, "image": image, "podSelector": {"matchLabels": labels}}),
    )
    .unwrap()
}

fn seccomp(name: &str, image: &str) -> Binding {
    binding("SeccompProfile", name, image, &json!({}))
}

fn bind(bindings: &[Binding], pod: &Value) -> (Value, Vec<String>) {
    let namespace = [(BINDING_LABEL.into(), "false".into())].into();
    admit(
        &Rules {
            namespace,
            bindings: bindings.iter().collect(),
            ..Rules::default()
        },
        pod,
    )
    .unwrap()
}

#[test]
fn the_most_specific_binding_wins_in_any_order() {
    let tier = json!({"tier": "web"});
    let mut bindings = [
        seccomp("any", "*"),
        seccomp("image", "app"),
        binding("SeccompProfile", "tier", "*", &tier),
        binding("SeccompProfile", "tier-and-image", "app", &tier),
    ];
    let mut plain = pod();
    plain["spec"]["initContainers"] = json!([container("app"), container("other")]);
    let mut web = plain.clone();
    web["metadata"]["labels"] = tier;
    for seed in 0..50 {
        fastrand::Rng::with_seed(seed).shuffle(&mut bindings);
        for (pod, default, exact) in [(&plain, "any", "image"), (&web, "tier", "tier-and-image")] {
            let spec = &bind(&bindings, pod).0["spec"];
            let (default, exact) = (
                format!("operator/{default}.json"),
                format!("operator/{exact}.json"),
            );
            let holders = [
                spec,
                &spec["containers"][0],
                &spec["initContainers"][0],
                &spec["initContainers"][1],
            ];
            assert_eq!(holders.map(profile), [&default, &exact, &exact, ""]);
        }
    }
    let (result, warnings) = bind(&[seccomp("b", "app"), seccomp("a", "app")], &pod());
    assert_eq!(profile(&result["spec"]["containers"][0]), "operator/a.json");
    assert_mentions(&warnings.concat(), &["a and b"]);
}

#[test]
fn an_image_overwrites_and_a_wildcard_does_not() {
    let own = json!({"seccompProfile": {"type": "Unconfined"}});
    let legacy = "container.seccomp.security.alpha.kubernetes.io/app";
    let pod = json!({
        "metadata": {"annotations": {legacy: "unconfined"}},
        "spec": {"securityContext": own, "containers": [{"name": "app", "image": "app", "securityContext": own}]},
    });
    assert_eq!(bind(&[seccomp("p", "*")], &pod).0, pod);
    let (bound, _) = bind(&[seccomp("p", "app")], &pod);
    assert_eq!(profile(&bound["spec"]["containers"][0]), "operator/p.json");
    assert_eq!(
        bound["metadata"]["annotations"][legacy],
        "localhost/operator/p.json"
    );
    assert_eq!(
        admit(
            &Rules {
                bindings: vec![&seccomp("p", "app")],
                ..Rules::default()
            },
            &pod
        )
        .unwrap()
        .0,
        pod
    );
}

#[test]
fn each_kind_is_bound_by_itself_and_the_selinux_level_stays() {
    let none = json!({});
    let bindings = [
        seccomp("s", "*"),
        binding("AppArmorProfile", "a", "*", &none),
        binding("SelinuxProfile", "e", "app", &none),
    ];
    let mut pod = pod();
    pod["spec"]["securityContext"] = json!({"seLinuxOptions": {"level": "s0:c1"}});
    let spec = &bind(&bindings, &pod).0["spec"];
    assert_eq!(profile(spec), "operator/s.json");
    assert_eq!(
        spec["securityContext"]["appArmorProfile"],
        json!({"type": "Localhost", "localhostProfile": "a"})
    );
    assert_eq!(
        spec["containers"][0]["securityContext"],
        json!({"seLinuxOptions": {"level": "s0:c1", "type": "e.process"}})
    );
    pod["spec"]["os"] = json!({"name": "windows"});
    assert_eq!(bind(&bindings, &pod).0, pod);
}

#[test]
fn only_a_new_ephemeral_container_is_bound() {
    let mut old = pod();
    old["spec"]["ephemeralContainers"] = json!([{"name": "first", "image": "app"}]);
    let mut new = old.clone();
    new["spec"]["ephemeralContainers"]
        .as_array_mut()
        .unwrap()
        .extend([container("app"), container("other")]);
    let mut draft = Draft::new(new);
    let (bindings, no_policies) = (
        [seccomp("exact", "app"), seccomp("any", "*")],
        Policies::default(),
    );
    Selection::new(draft.pod(), &[].into(), &no_policies, &bindings)
        .bind_ephemeral(&mut draft, &old);
    let spec = &draft.pod()["spec"];
    assert_eq!(
        [0, 1, 2].map(|at| profile(&spec["ephemeralContainers"][at])),
        ["", "operator/exact.json", "operator/any.json"]
    );
    assert_eq!([profile(spec), profile(&spec["containers"][0])], ["", ""]);
}

#[test]
fn a_binding_counts_only_where_its_profile_would_confine_something() {
    let no_policies = Policies::default();
    let outcome = |image: &str, context: Value| {
        let (bindings, mut pod) = ([seccomp("p", image)], pod());
        pod["spec"]["containers"][0]["securityContext"] = context;
        let mut draft = Draft::new(pod);
        let bound =
            Selection::new(draft.pod(), &[].into(), &no_policies, &bindings).bind(&mut draft);
        (
            bound.uses.get("p").copied(),
            bound.near_misses.len(),
            draft.warnings.len(),
        )
    };
    assert_eq!(outcome("*", Value::Null), (Some(true), 0, 0));
    assert_eq!(
        outcome("app", naming("operator/p.json")),
        (Some(false), 0, 0)
    );
    assert_eq!(outcome("*", naming("operator/own.json")), (None, 0, 0));
    assert_eq!(outcome("application", Value::Null), (None, 0, 0));
    for context in [
        naming("Unconfined"),
        naming("RuntimeDefault"),
        json!({"privileged": true}),
    ] {
        assert_eq!(outcome("*", context), (None, 0, 1));
    }
    assert_eq!(outcome("app", json!({"privileged": true})), (None, 0, 1));
    for image in ["app:1", "docker.io/library/app", "app@sha256:11"] {
        assert_eq!(outcome(image, Value::Null), (None, 1, 1), "{image}");
    }
}
