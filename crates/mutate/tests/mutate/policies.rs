use std::sync::Arc;

use berth_api::{names, selector::Labels};
use berth_mutate::{
    Draft, Rules,
    binding::Binding,
    confine::{Selection, check_namespace_edit, check_pod_edit},
    policy::{Policies, Policy},
    recording::Recording,
};
use serde_json::{Value, json};

use crate::{admit, assert_mentions, container, naming, pod, profile, sidecar};

/// A policy for all pods that gives the seccomp profile of its own name, unless `spec` says otherwise.
fn spec_of(name: &str, spec: &Value) -> Value {
    let mut whole =
        json!({"allPods": true, "profileRef": {"kind": "SeccompProfile", "name": name}});
    json_patch::merge(&mut whole, spec);
    whole
}

fn policies(specs: &[(&str, Value)]) -> Policies {
    let check =
        |(name, spec): &(&str, Value)| Arc::new(Policy::new(name, &spec_of(name, spec)).unwrap());
    specs.iter().map(check).collect()
}

fn required() -> Value {
    json!({"mode": "Required", "allowed": [{"kind": "SeccompProfile", "name": "other"}]})
}

fn binding(profile: &str, image: &str) -> Binding {
    let spec = json!({"profileRef": {"kind": "SeccompProfile", "name": profile}, "image": image});
    Binding::new(profile, &spec).unwrap()
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(key, value)| ((*key).into(), (*value).into()))
        .collect()
}

fn confine(
    specs: &[(&str, Value)],
    bindings: &[Binding],
    pod: &Value,
) -> Result<(Value, Vec<String>), String> {
    let rules = Rules {
        namespace: labels(&[(names::BINDING_LABEL, ""), ("tier", "prod")]),
        policies: policies(specs),
        bindings: bindings.iter().collect(),
        ..Rules::default()
    };
    admit(&rules, pod)
}

/// The name of the profile that the first container ends up with.
fn given(specs: &[(&str, Value)], bindings: &[Binding], pod: &Value) -> String {
    let spec = &confine(specs, bindings, pod).unwrap().0["spec"];
    let path = [profile(&spec["containers"][0]), profile(spec)]
        .into_iter()
        .find(|path| !path.is_empty());
    path.unwrap_or_default()
        .replace("operator/", "")
        .replace(".json", "")
}

fn with_context(context: Value) -> Value {
    let mut pod = pod();
    pod["spec"]["containers"][0]["securityContext"] = context;
    pod
}

#[test]
fn a_default_goes_to_containers_that_chose_nothing_and_yields_to_a_binding() {
    let default = [("p", json!({}))];
    for (pod, expected) in [
        (pod(), "p"),
        (with_context(naming("RuntimeDefault")), "p"),
        (with_context(naming("operator/own.json")), "own"),
    ] {
        assert_eq!(given(&default, &[], &pod), expected);
    }
    for context in [naming("Unconfined"), json!({"privileged": true})] {
        let pod = with_context(context);
        let (admitted, warnings) = confine(&default, &[], &pod).unwrap();
        assert_eq!(admitted, pod);
        assert_mentions(&warnings.concat(), &["ProfilePolicy p does not confine it"]);
    }
    for image in ["app", "*"] {
        assert_eq!(given(&default, &[binding("bound", image)], &pod()), "bound");
    }
}

#[test]
fn the_mode_wins_then_the_priority_then_the_name() {
    let mut specs = vec![("b", json!({})), ("a", json!({}))];
    assert_eq!(given(&specs, &[], &pod()), "a");
    for (name, spec, wins) in [
        ("high", json!({"priority": 5}), true),
        (
            "elsewhere",
            json!({"priority": 9, "namespaceSelector": {"matchLabels": {"tier": "test"}}}),
            false,
        ),
        (
            "other-pods",
            json!({"priority": 9, "podSelector": {"matchLabels": {"a": "b"}}}),
            false,
        ),
        (
            "other-image",
            json!({"priority": 9, "images": ["application"]}),
            false,
        ),
        ("dry", json!({"priority": 9, "dryRun": true}), false),
        (
            "image",
            json!({"priority": 6, "images": ["docker.io/library/app"]}),
            true,
        ),
        ("low", json!({"priority": -1, "mode": "Required"}), true),
    ] {
        specs.push((name, spec));
        assert_eq!(given(&specs, &[], &pod()) == name, wins, "{name}");
    }
}

#[test]
fn a_required_policy_refuses_every_other_choice_and_says_what_it_admits() {
    let specs = [("p", required())];
    for (named, expected) in [("RuntimeDefault", "p"), ("operator/other.json", "other")] {
        assert_eq!(given(&specs, &[], &with_context(naming(named))), expected);
    }
    let mut privileged = naming("operator/p.json");
    privileged["privileged"] = true.into();
    for (context, fault) in [
        (naming("Unconfined"), "has Unconfined"),
        (naming("operator/own.json"), "has operator/own.json"),
        (naming("profiles/p.json"), "has profiles/p.json"),
        (privileged, "Remove securityContext.privileged"),
    ] {
        let mut in_init = pod();
        in_init["spec"]["initContainers"] = json!([{"name": "init", "securityContext": context}]);
        for pod in [with_context(context), in_init] {
            assert_mentions(
                &confine(&specs, &[], &pod).unwrap_err(),
                &[
                    "ProfilePolicy p admits only operator/p.json or operator/other.json",
                    fault,
                ],
            );
        }
    }
    let mut at_pod_level = pod();
    at_pod_level["spec"]["securityContext"] = naming("Unconfined");
    assert!(confine(&specs, &[], &at_pod_level).is_err());
}

#[test]
fn a_required_policy_beats_a_binding_unless_it_allows_the_profile() {
    let specs = [("p", required())];
    for image in ["app", "*"] {
        let (admitted, warnings) = confine(&specs, &[binding("aaa", image)], &pod()).unwrap();
        assert_eq!(
            profile(&admitted["spec"]["containers"][0]),
            "operator/p.json"
        );
        assert!(!admitted.to_string().contains("aaa"), "{admitted}");
        assert_mentions(
            &warnings.concat(),
            &["ProfileBinding aaa is not applied", "ProfilePolicy p"],
        );
        assert_eq!(given(&specs, &[binding("other", image)], &pod()), "other");
    }

    let overwritten = with_context(naming("Unconfined"));
    assert_eq!(given(&specs, &[binding("aaa", "app")], &overwritten), "p");

    let mut two = pod();
    two["spec"]["initContainers"] = json!([container("free")]);
    let narrow = [("p", json!({"mode": "Required", "images": ["app"]}))];
    let spec = &confine(&narrow, &[binding("aaa", "*")], &two).unwrap().0["spec"];
    let holders = [spec, &spec["initContainers"][0], &spec["containers"][0]];
    assert_eq!(
        holders.map(profile),
        ["operator/aaa.json", "", "operator/p.json"]
    );
}

#[test]
fn a_recording_cannot_take_a_container_from_a_required_policy() {
    let spec = json!({"kind": "SeccompProfile", "recorder": "Bpf", "podSelector": {}});
    let recording = Recording::new("r", &spec).unwrap();
    for (spec, is_recorded) in [(json!({}), true), (required(), false)] {
        let (policies, mut draft) = (policies(&[("p", spec)]), Draft::new(pod()));
        let selection = Selection::new(&pod(), &Labels::new(), &policies, []);
        recording.apply(&mut draft, &selection);
        selection.confine(&mut draft).unwrap();
        let named = profile(&draft.pod()["spec"]["containers"][0]);
        assert_eq!(named.contains("berth-recording"), is_recorded, "{named}");
    }
}

#[test]
fn a_copy_of_a_pod_gets_todays_profile_and_a_forged_record_gains_nothing() {
    let (earlier, _) = confine(&[("old", json!({}))], &[], &pod()).unwrap();
    assert_eq!(given(&[("new", json!({}))], &[], &earlier), "new");
    assert_eq!(given(&[("new", required())], &[], &earlier), "new");

    let mut forged = with_context(naming("Unconfined"));
    let record = json!({"app": {"seccomp": {"policy": "p", "profile": "Unconfined"}}});
    forged["metadata"]["annotations"][names::POLICY_ANNOTATION] = record.to_string().into();
    assert_eq!(given(&[("p", required())], &[], &forged), "p");
}

#[test]
fn an_injected_container_counts() {
    let with_sidecar = |named: &str| {
        let injected = json!({"name": "side", "image": "side", "securityContext": naming(named)});
        let side = sidecar("side", json!({"containers": [injected]}));
        let rules = Rules {
            sidecars: vec![&side],
            policies: policies(&[("p", required())]),
            ..Rules::default()
        };
        admit(&rules, &pod())
    };
    let (admitted, _) = with_sidecar("RuntimeDefault").unwrap();
    assert_eq!(
        profile(&admitted["spec"]["initContainers"][0]),
        "operator/p.json"
    );
    assert_mentions(
        &with_sidecar("Unconfined").unwrap_err(),
        &["container side"],
    );
}

#[test]
fn a_dry_run_only_warns() {
    let dry = [("p", json!({"mode": "Required", "dryRun": true}))];
    for (pod, warning) in [
        (pod(), "would give operator/p.json to container app"),
        (with_context(naming("Unconfined")), "would be refused"),
    ] {
        let (admitted, warnings) = confine(&dry, &[], &pod).unwrap();
        assert_eq!(admitted, pod);
        assert_mentions(&warnings.concat(), &[warning]);
    }
    assert_eq!(given(&dry, &[binding("bound", "app")], &pod()), "bound");
}

#[test]
fn each_module_is_decided_by_itself() {
    let of_kind = |kind: &str| json!({"mode": "Required", "profileRef": {"kind": kind}});
    let specs = [
        ("s", json!({"profileRef": null, "runtimeDefault": true})),
        ("a", of_kind("AppArmorProfile")),
        ("e", of_kind("SelinuxProfile")),
    ];
    let mut pod = pod();
    pod["spec"]["securityContext"] = json!({"seLinuxOptions": {"level": "s0:c1"}});
    let (admitted, _) = confine(&specs, &[], &pod).unwrap();
    assert_eq!(
        admitted["spec"]["containers"][0]["securityContext"],
        json!({
            "seccompProfile": {"type": "RuntimeDefault"},
            "appArmorProfile": {"type": "Localhost", "localhostProfile": "a"},
            "seLinuxOptions": {"level": "s0:c1", "type": "e.process"},
        })
    );
    assert_eq!(
        admitted["metadata"]["annotations"][names::BOUND_ANNOTATION],
        "apparmor.a,selinux.e"
    );

    let mut annotated = pod.clone();
    annotated["metadata"]["annotations"] =
        json!({"container.apparmor.security.beta.kubernetes.io/app": "unconfined"});
    let super_privileged = with_context(json!({"seLinuxOptions": {"type": "spc_t"}}));
    for (pod, policy) in [
        (annotated, "ProfilePolicy a"),
        (super_privileged, "ProfilePolicy e"),
    ] {
        assert_mentions(&confine(&specs, &[], &pod).unwrap_err(), &[policy]);
    }
    pod["spec"]["os"] = json!({"name": "windows"});
    assert_eq!(confine(&specs, &[], &pod).unwrap().0, pod);
}

#[test]
fn an_edit_of_a_running_pod_cannot_get_around_a_required_policy() {
    let by_label = json!({"mode": "Required", "podSelector": {"matchLabels": {"app": "shop"}}});
    let by_image = json!({"mode": "Required", "images": ["shop"]});
    let running = |label: &str, image: &str, named: &str| {
        let mut pod = with_context(naming(named));
        pod["metadata"]["labels"] = json!({"app": label});
        pod["spec"]["containers"][0]["image"] = image.into();
        pod
    };
    let (own, none) = ("operator/p.json", "Unconfined");
    for (spec, named, before, after, refusal) in [
        (
            &by_label,
            none,
            ("other", "a"),
            ("shop", "a"),
            Some("admits only"),
        ),
        (&by_label, own, ("other", "a"), ("shop", "a"), None),
        (
            &by_label,
            own,
            ("shop", "a"),
            ("other", "a"),
            Some("out of ProfilePolicy p"),
        ),
        (&by_label, own, ("shop", "a"), ("shop", "b"), None),
        (
            &by_label,
            none,
            ("shop", "a"),
            ("shop", "b"),
            Some("admits only"),
        ),
        (
            &by_image,
            none,
            ("a", "other"),
            ("a", "shop:2"),
            Some("admits only"),
        ),
        (&by_image, none, ("a", "shop"), ("b", "shop"), None),
        (&by_image, own, ("a", "shop"), ("a", "other"), None),
    ] {
        let (old, new) = (
            running(before.0, before.1, named),
            running(after.0, after.1, named),
        );
        let verdict = check_pod_edit(
            &old,
            &new,
            &Labels::new(),
            &policies(&[("p", spec.clone())]),
        );
        assert_eq!(
            verdict.is_err(),
            refusal.is_some(),
            "{before:?} {after:?} {named}"
        );
        assert_mentions(&verdict.err().unwrap_or_default(), refusal.as_slice());
    }
}

#[test]
fn a_namespace_may_enter_a_required_policy_but_not_leave_it_for_another() {
    let tier = |value: &str, priority: i32| {
        let selector = json!({"matchLabels": {value: "true"}});
        json!({"mode": "Required", "priority": priority, "namespaceSelector": selector})
    };
    let default = json!({"namespaceSelector": {"matchLabels": {"default": "true"}}});
    let policies = policies(&[
        ("strict", tier("strict", 0)),
        ("lenient", tier("lenient", 9)),
        ("default", default),
    ]);
    let with = |keys: &[&str]| {
        keys.iter()
            .map(|key| ((*key).into(), "true".into()))
            .collect::<Labels>()
    };
    for (before, after, is_allowed) in [
        (&[][..], &["strict"][..], true),
        (&["strict"], &["strict", "unrelated"], true),
        (&["default"], &[], true),
        (&["strict"], &[], false),
        (&["strict"], &["lenient"], false),
        (&["strict"], &["strict", "lenient"], false),
    ] {
        let verdict = check_namespace_edit(&with(before), &with(after), &policies);
        assert_eq!(verdict.is_ok(), is_allowed, "{before:?} {after:?}");
    }
}

#[test]
fn a_bad_spec_is_refused_with_its_field_and_the_fix() {
    let never = json!({"matchLabels": {"a": "x"}, "matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["x"]}]});
    let apparmor = json!([{"kind": "AppArmorProfile", "name": "a"}]);
    for (spec, field, fix) in [
        (
            json!({"allPods": false, "podSelector": {}}),
            "spec.namespaceSelector",
            "allPods: true",
        ),
        (
            json!({"podSelector": never}),
            "spec.podSelector",
            "the label a",
        ),
        (json!({"images": []}), "spec.images", "remove the field"),
        (
            json!({"images": ["a", "Shop"]}),
            "spec.images[1]",
            "lower case",
        ),
        (
            json!({"runtimeDefault": true}),
            "spec.profileRef",
            "not both",
        ),
        (
            json!({"profileRef": {"name": "a/b"}}),
            "spec.profileRef.name",
            "correct it",
        ),
        (
            json!({"allowed": apparmor}),
            "spec.allowed",
            "mode: Required",
        ),
        (
            json!({"mode": "Required", "allowed": apparmor}),
            "spec.allowed[0].kind",
            "each kind",
        ),
    ] {
        let error = Policy::new("p", &spec_of("p", &spec)).unwrap_err();
        assert!(error.starts_with(&format!("{field}: ")), "{error}");
        assert_mentions(&error, &[fix]);
    }
}
