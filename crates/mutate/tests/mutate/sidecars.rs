use berth_mutate::{
    Rules,
    sidecar::{Injection, Sidecar},
};
use serde_json::{Value, json};

use crate::{admit, assert_mentions, container, names, pod, sidecar};

fn inject(rules: &[&Sidecar], pod: &Value) -> Result<Value, String> {
    admit(
        &Rules {
            sidecars: rules.to_vec(),
            ..Rules::default()
        },
        pod,
    )
    .map(|(pod, _)| pod)
}

fn within(
    labels: &[(&str, &str)],
    rule: &Sidecar,
    pod: &Value,
) -> Result<(Value, Vec<String>), String> {
    let namespace = labels
        .iter()
        .map(|(key, value)| ((*key).into(), (*value).into()))
        .collect();
    admit(
        &Rules {
            namespace,
            sidecars: vec![rule],
            ..Rules::default()
        },
        pod,
    )
}

#[test]
fn containers_are_native_unless_the_rule_says_otherwise() {
    let native = sidecar(
        "a",
        json!({"containers": [container("side")], "initContainers": [container("setup")]}),
    );
    let injected = inject(&[&native], &pod()).unwrap();
    assert_eq!(
        injected["spec"]["initContainers"],
        json!([container("setup"), {"name": "side", "image": "side", "restartPolicy": "Always"}])
    );
    let classic = sidecar(
        "a",
        json!({"containers": [container("side")], "nativeSidecars": false}),
    );
    assert_eq!(
        inject(&[&classic], &pod()).unwrap()["spec"],
        json!({"containers": [container("app"), container("side")]})
    );
}

#[test]
fn placement_and_order_hold_around_a_late_container() {
    let rule = |name, placement, order| {
        sidecar(
            name,
            json!({"containers": [container(name)], "placement": placement, "order": order}),
        )
    };
    let rules = [
        rule("d", "Last", 2),
        rule("b", "First", 1),
        rule("c", "Last", 1),
        rule("z", "First", 0),
        rule("a", "First", 1),
    ];
    let rules: Vec<&Sidecar> = rules.iter().collect();
    let mut pod = pod();
    pod["spec"]["initContainers"] = json!([container("own")]);
    let mut pod = inject(&rules, &pod).unwrap();
    assert_eq!(
        names(&pod, "initContainers"),
        ["z", "a", "b", "own", "c", "d"]
    );
    let list = pod["spec"]["initContainers"].as_array_mut().unwrap();
    list.insert(0, container("front"));
    list.push(container("back"));
    assert_eq!(
        names(&inject(&rules, &pod).unwrap(), "initContainers"),
        ["z", "a", "b", "front", "own", "back", "c", "d"]
    );
}

#[test]
fn a_clash_names_both_sides() {
    let mut pod = pod();
    pod["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data/"}]);
    pod["spec"]["containers"][0]["env"] = json!([{"name": "MODE", "value": "own"}]);
    let volume = json!([{"name": "extra", "emptyDir": {}}]);
    for (spec, parts) in [
        (
            json!({"containers": [container("app")]}),
            &["container \"app\"", "the pod's own in spec.containers"][..],
        ),
        (
            json!({"volumes": [{"name": "data", "emptyDir": {}}]}),
            &["volume \"data\"", "the pod's own"],
        ),
        (
            json!({"volumes": volume, "volumeMounts": [{"name": "extra", "mountPath": "/data"}]}),
            &["\"extra\"", "\"data\"", "/data/", "\"app\""],
        ),
        (json!({"env": [{"name": "MODE"}]}), &["MODE", "\"app\""]),
        (
            json!({"volumeMounts": [{"name": "absent", "mountPath": "/x"}]}),
            &["\"absent\"", "spec.volumes"],
        ),
    ] {
        let refusal = inject(&[&sidecar("rule", spec)], &pod).unwrap_err();
        assert_mentions(&refusal, &[&["Sidecar rule: "], parts].concat());
    }
    let twin = |name| sidecar(name, json!({"containers": [container("side")]}));
    assert_mentions(
        &inject(&[&twin("a"), &twin("b")], &pod).unwrap_err(),
        &["Sidecar b: ", "Sidecar a's"],
    );
    let sharing = |name| sidecar(name, json!({"volumes": volume}));
    assert_eq!(
        names(
            &inject(&[&sharing("a"), &sharing("b")], &pod).unwrap(),
            "volumes"
        ),
        ["data", "extra"]
    );
}

#[test]
fn the_pods_own_labels_win_with_a_warning() {
    let mut pod = pod();
    pod["metadata"] = json!({"labels": {"app": "own"}});
    let (injected, warnings) = within(
        &[],
        &sidecar("a", json!({"labels": {"app": "other", "new": "x"}})),
        &pod,
    )
    .unwrap();
    assert_eq!(
        injected["metadata"]["labels"],
        json!({"app": "own", "new": "x"})
    );
    assert_mentions(&warnings.concat(), &["app", "Sidecar a"]);
}

#[test]
fn a_copy_of_an_older_injection_is_brought_up_to_date() {
    let version = |side: &str, value: &str| {
        let volumes = [json!({"name": "v", "secret": {"secretName": value}})];
        sidecar(
            "a",
            json!({"containers": [container(side)], "volumes": volumes, "env": [{"name": "V", "value": value}]}),
        )
    };
    let (old, new) = (version("old", "1"), version("new", "2"));
    let copy = inject(&[&old], &pod()).unwrap();
    let standing = |rule: &Sidecar, pod: &Value| rule.assess(pod).injection;
    assert_eq!(
        [
            standing(&old, &pod()),
            standing(&old, &copy),
            standing(&new, &copy)
        ],
        [Injection::Missing, Injection::Current, Injection::Outdated]
    );
    assert_eq!(
        inject(&[&new], &copy).unwrap(),
        inject(&[&new], &pod()).unwrap()
    );
}

#[test]
fn opting_out_beats_opting_in() {
    let said = [None, Some("enabled"), Some("disabled")];
    for (consent, expected) in [("OptOut", "yyn yyn nnn"), ("OptIn", "nnn nyn nnn")] {
        let switch = json!({"key": "inject", "namespaces": consent, "pods": consent});
        let rule = sidecar(
            "a",
            json!({"containers": [container("side")], "switch": switch}),
        );
        for field in ["labels", "annotations"] {
            let answer = |namespace: Option<&str>, own: Option<&str>| {
                let mut pod = pod();
                pod["metadata"][field] = own.map(|own| ("inject", own)).into_iter().collect();
                let labels: Vec<_> = namespace
                    .map(|value| ("inject", value))
                    .into_iter()
                    .collect();
                if within(&labels, &rule, &pod).unwrap().0 == pod {
                    "n"
                } else {
                    "y"
                }
            };
            assert_eq!(
                said.map(|namespace| said.map(|own| answer(namespace, own)).concat())
                    .join(" "),
                expected,
                "{field}"
            );
        }
    }
}

#[test]
fn a_dry_run_only_warns() {
    for (name, outcome) in [("side", "would be injected"), ("app", "would refuse")] {
        let (result, warnings) = within(
            &[],
            &sidecar(
                "a",
                json!({"containers": [container(name)], "dryRun": true}),
            ),
            &pod(),
        )
        .unwrap();
        assert_eq!(result, pod());
        assert_mentions(&warnings.concat(), &[outcome]);
    }
}

#[test]
fn pod_security_names_the_rule_and_the_field() {
    let with = |context: Value| {
        sidecar(
            "a",
            json!({"containers": [{"name": "s", "image": "s", "securityContext": context}]}),
        )
    };
    let level = |level| [("pod-security.kubernetes.io/enforce", level)];
    let privileged = with(json!({"privileged": true}));
    let refusal = within(&level("baseline"), &privileged, &pod()).unwrap_err();
    assert_mentions(
        &refusal,
        &[
            "Sidecar a",
            "baseline",
            "spec.containers[0].securityContext.privileged",
        ],
    );
    assert!(within(&level("privileged"), &privileged, &pod()).is_ok());

    let hardened =
        with(json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}));
    assert_mentions(
        &within(&level("restricted"), &hardened, &pod()).unwrap_err(),
        &["runAsNonRoot", "seccompProfile"],
    );
    let mut careful = pod();
    careful["spec"]["securityContext"] =
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    assert_mentions(
        &within(&level("restricted"), &hardened, &careful)
            .unwrap()
            .1
            .concat(),
        &["inherits runAsNonRoot"],
    );
    assert_eq!(
        [privileged, with(json!({})), hardened].map(|rule| rule.pod_security()),
        ["privileged", "baseline", "restricted"]
    );
}

#[test]
fn a_bad_rule_names_its_field() {
    let all = |key: &str, value: Value| json!({"allPods": true, key: value});
    for (spec, field) in [
        (json!({"podSelector": {}}), "allPods"),
        (
            json!({"podSelector": {"matchLabels": {"a b": "c"}}}),
            "spec.podSelector.matchLabels",
        ),
        (all("container", json!([])), "container"),
        (
            all("containers", json!([{"name": "a"}])),
            "spec.containers[0].image",
        ),
        (all("containers", json!([7])), "spec.containers[0].name"),
        (
            all("containers", json!([container("a"), container("a")])),
            "spec.containers[1].name",
        ),
        (
            all(
                "containers",
                json!([{"name": "a", "image": "a", "args": "x"}]),
            ),
            "spec.containers[0].args",
        ),
        (
            all(
                "containers",
                json!([{"name": "a", "image": "a", "resources": {"limits": {"cpu": "1 core"}}}]),
            ),
            "limits.cpu",
        ),
        (
            all("env", json!([{"name": "A", "value": 1}])),
            "spec.env[0].value",
        ),
        (all("labels", json!({"a": "b c"})), "spec.labels"),
    ] {
        assert_mentions(&Sidecar::new("a", &spec).unwrap_err(), &[field]);
    }
    let typo = sidecar(
        "a",
        json!({"containers": [{"name": "a", "image": "a", "securityContext": {"priviledged": true}}]}),
    );
    assert_mentions(
        &typo.warnings.concat(),
        &["spec.containers[0].securityContext.priviledged"],
    );
}
