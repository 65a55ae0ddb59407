//! The amounts that a sidecar gets, and all else that is worked out from a pod's containers.

use berth_api::names::BINDING_LABEL;
use berth_mutate::{
    Rules,
    binding::Binding,
    sidecar::{DefaultResources, Sidecar},
};
use serde_json::{Value, json};

use crate::{
    admit, assert_mentions, container, injected, named, naming, pod, profile, refusal, sidecar,
    warnings,
};

fn amounts([cpu, memory]: [&str; 2], [most_cpu, most_memory]: [&str; 2]) -> Value {
    json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": most_cpu, "memory": most_memory}})
}

fn pod_with(resources: &[Value]) -> Value {
    let app = |(n, own): (usize, &Value)| json!({"name": format!("app{n}"), "image": "app", "resources": own});
    json!({"spec": {"containers": resources.iter().enumerate().map(app).collect::<Value>()}})
}

fn sized() -> Sidecar {
    let sizing = json!({
        "container": "side",
        "cpu": {"percent": 10, "min": "20m", "max": 0.5},
        "memory": {"percent": 25, "min": "16Mi", "max": "1Gi"},
    });
    sidecar(
        "a",
        json!({"containers": [container("side")], "sizing": [sizing]}),
    )
}

fn stating(resources: &Value) -> Sidecar {
    let side = json!({"name": "side", "image": "side", "resources": resources});
    sidecar(
        "a",
        json!({"containers": [side], "initContainers": [container("setup")]}),
    )
}

fn resources_of(rule: &Sidecar, pod: &Value) -> Value {
    named(&injected(rule, pod), "side")["resources"].clone()
}

#[test]
fn a_share_of_the_apps_stays_between_its_bounds() {
    let usual = amounts(["1", "1Gi"], ["2", "2Gi"]);
    for (apps, expected) in [
        (
            vec![usual.clone()],
            amounts(["100m", "256Mi"], ["200m", "512Mi"]),
        ),
        (
            vec![usual.clone(); 3],
            amounts(["300m", "768Mi"], ["500m", "1Gi"]),
        ),
        (
            vec![usual, json!({})],
            amounts(["100m", "256Mi"], ["500m", "1Gi"]),
        ),
        (vec![json!(null)], amounts(["20m", "16Mi"], ["500m", "1Gi"])),
        (
            vec![amounts(["1m", "100M"], ["1E", "1Ei"])],
            amounts(["20m", "24Mi"], ["500m", "1Gi"]),
        ),
    ] {
        assert_eq!(resources_of(&sized(), &pod_with(&apps)), expected);
    }
}

#[test]
fn an_annotation_chooses_an_amount_within_the_bounds() {
    let mut pod = pod();
    let (cpu, memory) = (
        "cpu.sidecar.berth.operator/side",
        "memory.sidecar.berth.operator/side",
    );
    pod["metadata"]["annotations"] = json!({cpu: "0.3", memory: "1"});
    assert_eq!(
        resources_of(&sized(), &pod),
        amounts(["300m", "16Mi"], ["300m", "16Mi"])
    );
    assert_mentions(&warnings(&sized(), &pod), &[memory, "16Mi"]);
    pod["metadata"]["annotations"][cpu] = "much".into();
    assert_mentions(&refusal(&sized(), &pod), &["Sidecar a", cpu, "100m"]);
}

#[test]
fn a_share_is_one_of_the_pods_own_amounts_and_fits_into_them() {
    let mut pod = pod_with(&[json!({"requests": {"cpu": "950m"}})]);
    pod["spec"]["resources"] = amounts(["1", "1Gi"], ["1", "1Gi"]);
    let result = injected(&sized(), &pod);
    assert_eq!(
        named(&result, "side")["resources"],
        amounts(["50m", "256Mi"], ["100m", "256Mi"])
    );
    assert_eq!(result["spec"]["resources"], pod["spec"]["resources"]);
}

#[test]
fn a_guaranteed_pod_stays_guaranteed() {
    let pod = pod_with(&[json!({"limits": {"cpu": "1", "memory": "1Gi"}})]);
    let fixed = |both| amounts(both, both);
    assert_eq!(resources_of(&sized(), &pod), fixed(["100m", "256Mi"]));
    let burstable = stating(&amounts(["10m", "16Mi"], ["50m", "64Mi"]));
    assert_eq!(resources_of(&burstable, &pod), fixed(["50m", "64Mi"]));
    let open = stating(&json!({"requests": {"memory": "1Gi"}}));
    assert_eq!(resources_of(&open, &pod), fixed(["100m", "1Gi"]));
    assert_eq!(
        named(&injected(&open, &pod), "setup")["resources"],
        fixed(["100m", "256Mi"])
    );
    assert_mentions(&warnings(&open, &pod), &["side", "Sidecar a", "Guaranteed"]);
}

#[test]
fn an_autoscaler_still_finds_a_request_in_every_container() {
    let (open, pod) = (
        stating(&json!({})),
        pod_with(&[json!({"requests": {"cpu": "1"}})]),
    );
    assert_eq!(resources_of(&open, &pod), json!({"requests": {"cpu": "0"}}));
    assert_eq!(resources_of(&open, &crate::pod()), json!({}));
}

#[test]
fn the_defaults_of_a_limit_range_come_before_berths() {
    let limits = json!({"type": "Container", "min": {"cpu": "200m"}, "default": {"cpu": "300m", "memory": "2Gi"}});
    let open = stating(&json!({}));
    let rules = Rules {
        sidecars: vec![&open],
        default_resources: DefaultResources::of([&json!({"spec": {"limits": [limits]}})]),
        ..Rules::default()
    };
    let given = |app: Value| {
        let pod = pod_with(&[app]);
        assert!(open.needs_default_resources(&pod) && !sized().needs_default_resources(&pod));
        let (result, _) = admit(&rules, &pod).unwrap();
        assert!(!open.needs_default_resources(&result));
        named(&result, "side")["resources"].clone()
    };
    assert_eq!(given(json!({"requests": {"cpu": "1"}})), json!({}));
    assert_eq!(
        given(json!({"limits": {"cpu": "1", "memory": "1Gi"}})),
        amounts(["300m", "2Gi"], ["300m", "2Gi"])
    );
}

fn classic(placement: &str) -> Sidecar {
    let side =
        json!({"name": "side", "image": "side", "ports": [{"name": "http", "containerPort": 1}]});
    sidecar(
        "a",
        json!({"containers": [side], "nativeSidecars": false, "placement": placement}),
    )
}

#[test]
fn kubectl_keeps_its_default_container() {
    const KEY: &str = "kubectl.kubernetes.io/default-container";
    let default = |placement, pod: &Value| {
        injected(&classic(placement), pod)["metadata"]["annotations"][KEY].clone()
    };
    assert_eq!(default("First", &pod()), "app");
    assert_eq!(default("Last", &pod()), Value::Null);
    let mut chosen = pod_with(&[json!({}), json!({})]);
    chosen["metadata"]["annotations"] = json!({KEY: "app1"});
    assert_eq!(default("First", &chosen), "app1");
}

#[test]
fn a_named_port_keeps_its_traffic_and_a_pod_that_cannot_end_is_told() {
    let mut pod = pod();
    pod["spec"]["containers"][0]["ports"] = json!([{"name": "http", "containerPort": 80}]);
    assert_mentions(
        &refusal(&classic("First"), &pod),
        &["Sidecar a", "\"http\"", "\"app\""],
    );
    assert_eq!(warnings(&classic("Last"), &pod), "");
    pod["spec"]["restartPolicy"] = "Never".into();
    assert_mentions(&warnings(&classic("Last"), &pod), &["nativeSidecars"]);
}

#[test]
fn a_sidecar_inherits_no_profile_that_was_made_for_the_app() {
    let runtime = json!({"type": "RuntimeDefault"});
    let plain = sidecar("a", json!({"containers": [container("side")]}));
    let mut confined = pod();
    confined["spec"]["securityContext"] = naming("operator/app.json");
    confined["spec"]["securityContext"]["appArmorProfile"] =
        json!({"type": "Localhost", "localhostProfile": "app"});
    confined["spec"]["securityContext"]["seLinuxOptions"] =
        json!({"type": "app.process", "level": "s0:c1"});
    assert_eq!(
        named(&injected(&plain, &confined), "side")["securityContext"],
        json!({"seccompProfile": runtime, "appArmorProfile": runtime, "seLinuxOptions": {"type": "container_t", "level": "s0:c1"}})
    );

    let own =
        json!({"name": "own", "image": "own", "securityContext": naming("operator/own.json")});
    let rule = sidecar("a", json!({"containers": [container("side"), own]}));
    let any = json!({"profileRef": {"kind": "SeccompProfile", "name": "app"}, "image": "*"});
    let any = Binding::new("any", &any).unwrap();
    let rules = Rules {
        namespace: [(BINDING_LABEL.into(), String::new())].into(),
        sidecars: vec![&rule],
        bindings: vec![&any],
        ..Rules::default()
    };
    let (result, warnings) = admit(&rules, &pod()).unwrap();
    assert_eq!(profile(&result["spec"]), "operator/app.json");
    assert_eq!(
        named(&result, "side")["securityContext"],
        naming("RuntimeDefault")
    );
    assert_eq!(profile(named(&result, "own")), "operator/own.json");
    assert_eq!(warnings, [""; 0]);
}
