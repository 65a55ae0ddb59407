//! Forgeries, copies and edits of injected pods.

use berth_api::{names::BINDING_LABEL, sidecar::Swap};
use berth_mutate::{
    Draft, Rules,
    binding::Binding,
    sidecar::{Injection, Sidecar},
};
use serde_json::{Value, json};

use crate::{admit, assert_mentions, container, injected, named, refusal, sidecar, warnings};

const MARKER: &str = "/metadata/annotations/sidecar.berth.operator~1sensor";

fn spec() -> Value {
    json!({
        "podSelector": {"matchLabels": {"watched": "true"}},
        "switch": {"key": "inject"},
        "shareProcessNamespace": true,
        "containers": [{
            "name": "side",
            "image": "sensor:1",
            "args": ["--watch"],
            "env": [{"name": "MODE", "value": "on"}],
            "volumeMounts": [{"name": "bin", "mountPath": "/shared"}],
            "securityContext": {"runAsUser": 7},
        }],
        "volumes": [{"name": "bin", "emptyDir": {"sizeLimit": "1024Mi"}}],
        "volumeMounts": [{"name": "bin", "mountPath": "/sensor"}],
        "env": [{"name": "SENSOR", "value": "on"}],
        "extendEnv": [{"name": "OPTIONS", "append": "-agent"}],
        "wrap": {"prefix": ["/sensor/run"]},
    })
}

fn plain() -> Sidecar {
    sidecar("sensor", spec())
}

fn protected() -> Sidecar {
    sidecar("sensor", with(spec(), "/protected", true))
}

fn pod() -> Value {
    json!({"metadata": {"labels": {"watched": "true"}}, "spec": {"containers": [{"name": "app", "image": "app", "command": ["app"]}]}})
}

/// The value with something set at a JSON pointer.
fn with(mut value: Value, pointer: &str, new: impl Into<Value>) -> Value {
    let add = json!([{"op": "add", "path": pointer, "value": new.into()}]);
    json_patch::patch(
        &mut value,
        &serde_json::from_value::<json_patch::Patch>(add).unwrap(),
    )
    .unwrap();
    value
}

/// Each makes an injected pod differ from its rule, with a word of the reason that is given.
fn alterations() -> Vec<(&'static str, Value, &'static str)> {
    vec![
        ("/spec/initContainers/0/image", json!("noop"), "noop"),
        ("/spec/initContainers/0/command", json!(["true"]), "command"),
        ("/spec/initContainers/0/args", json!([]), "args"),
        (
            "/spec/initContainers/0/restartPolicy",
            json!(null),
            "restartPolicy",
        ),
        (
            "/spec/initContainers/0/env/-",
            json!({"name": "MODE", "value": "off"}),
            "env",
        ),
        (
            "/spec/initContainers/0/volumeMounts/0/subPath",
            json!("x"),
            "volumeMounts",
        ),
        (
            "/spec/initContainers/0/securityContext/runAsUser",
            json!(8),
            "securityContext",
        ),
        (
            "/spec/volumes",
            json!([{"name": "bin", "configMap": {"name": "fake"}}]),
            "volume bin",
        ),
        ("/spec/shareProcessNamespace", json!(null), "processes"),
        (
            "/spec/containers/0/command",
            json!(["app", "/sensor/run", "x"]),
            "prefix",
        ),
        (
            "/spec/containers/0/env/-",
            json!({"name": "SENSOR", "value": "off"}),
            "SENSOR",
        ),
        (
            "/spec/containers/0/env/-",
            json!({"name": "OPTIONS"}),
            "OPTIONS",
        ),
        ("/spec/containers/0/volumeMounts", json!([]), "/sensor"),
    ]
}

#[test]
fn a_pod_is_judged_by_its_spec_and_not_by_its_marker() {
    let (rule, real) = (plain(), injected(&plain(), &pod()));
    for (pointer, value, reason) in alterations() {
        let assessment = rule.assess(&with(real.clone(), pointer, value));
        assert_eq!(assessment.injection, Injection::Missing, "{pointer}");
        assert_mentions(&assessment.forgery.unwrap(), &[reason]);
    }
    for (pointer, value) in [
        ("/metadata/annotations", json!({})),
        (MARKER, json!("{")),
        ("/spec/volumes/0/emptyDir/sizeLimit", json!("1Gi")),
        ("/spec/initContainers/0/imagePullPolicy", json!("Always")),
        (
            "/spec/initContainers/0/env/-",
            json!({"name": "ROLE", "value": "from a webhook"}),
        ),
        (
            "/spec/initContainers/0/securityContext/seccompProfile",
            json!({"type": "RuntimeDefault"}),
        ),
    ] {
        let assessment = rule.assess(&with(real.clone(), pointer, value));
        assert_eq!(assessment, Injection::Current.into(), "{pointer}");
    }
}

#[test]
fn an_edit_that_cannot_be_made_in_place_names_its_field() {
    let old = injected(&plain(), &pod());
    for (pointer, value, obstacle) in [
        ("/containers/0/image", json!("sensor:2"), None),
        (
            "/containers/0/args",
            json!(["--more"]),
            Some("spec.containers[0].args"),
        ),
        (
            "/containers/0/env",
            json!([]),
            Some("spec.containers[0].env"),
        ),
        (
            "/containers/0/resources",
            json!({"limits": {"cpu": 1}}),
            Some("spec.containers[0].resources"),
        ),
        ("/env", json!([]), Some("spec.env")),
        ("/wrap", json!(null), Some("spec.wrap")),
        ("/labels", json!({"a": "b"}), Some("spec.labels")),
        (
            "/initContainers",
            json!([container("setup")]),
            Some("spec.initContainers[0].image"),
        ),
    ] {
        let assessment = sidecar("sensor", with(spec(), pointer, value)).assess(&old);
        assert_eq!(assessment.injection, Injection::Outdated, "{pointer}");
        assert_eq!(assessment.obstacle.as_deref(), obstacle);
    }
    let paused = sidecar("sensor", with(spec(), "/update", json!({"paused": true})));
    assert_eq!(paused.assess(&old).injection, Injection::Current);
}

#[test]
fn a_pod_with_new_images_is_current_and_can_go_back() {
    let (old, new) = (
        plain(),
        sidecar("sensor", with(spec(), "/containers/0/image", "sensor:2")),
    );
    let before = injected(&old, &pod());
    let by_hand = with(before.clone(), "/spec/initContainers/0/image", "sensor:2");
    assert_eq!(new.assess(&by_hand).injection, Injection::Current);

    let mut draft = Draft::new(before);
    let swap = Swap {
        at: jiff::Timestamp::UNIX_EPOCH,
        was_ready: true,
        restarts: [("side".into(), 1)].into(),
    };
    new.swap_images(&mut draft, swap);
    assert_eq!(draft.pod()["spec"], by_hand["spec"]);
    assert_eq!(new.assess(draft.pod()).injection, Injection::Current);
    let back = old.assess(draft.pod());
    assert_eq!(
        (back.injection, back.obstacle, back.is_going_back),
        (Injection::Outdated, None, true)
    );
    assert_eq!(injected(&old, draft.pod()), injected(&old, &pod()));
}

#[test]
fn a_pod_of_the_first_release_stays_current_and_can_be_updated_in_place() {
    let marker = r#"{"containers":["side"],"digest":"80beaa3621b1cc64","order":0,"placement":"Last","volumes":[]}"#;
    let side = json!({"name": "side", "image": "side", "restartPolicy": "Always"});
    let pod = json!({"metadata": {"annotations": {"sidecar.berth.operator/a": marker}}, "spec": {"containers": [container("app")], "initContainers": [side]}});
    let rule = sidecar("a", json!({"containers": [container("side")]}));
    assert_eq!(rule.assess(&pod).injection, Injection::Current);
    assert_eq!(injected(&rule, &pod), pod);
    let fresh = injected(&rule, &crate::pod());
    assert_eq!(
        fresh["metadata"]["annotations"]["sidecar.berth.operator/a"],
        marker
    );

    let mut edit = json!({"containers": [{"name": "side", "image": "side:2"}]});
    assert_eq!(
        sidecar("a", edit.clone()).assess(&pod),
        Injection::Outdated.into()
    );
    edit["containers"][0]["tty"] = true.into();
    assert!(sidecar("a", edit).assess(&pod).obstacle.is_some());
}

#[test]
fn a_copy_has_exactly_one_sidecar_with_or_without_its_annotations() {
    for rule in [plain(), protected()] {
        let real = injected(&rule, &pod());
        let bare = with(real.clone(), "/metadata/annotations", json!({}));
        let older = with(bare.clone(), "/spec/initContainers/0/image", "sensor:0");
        for copy in [&real, &bare, &older] {
            assert_eq!(injected(&rule, copy), real);
        }
        assert_mentions(&warnings(&rule, &bare), &["side", "replaced"]);
    }
    let own = with(pod(), "/spec/initContainers", json!([container("side")]));
    assert_mentions(&refusal(&plain(), &own), &["the pod's own"]);
}

#[test]
fn no_forgery_of_a_protected_sidecar_survives() {
    let mut forgeries: Vec<_> = alterations()
        .into_iter()
        .map(|(at, value, _)| (at, value))
        .collect();
    let hiding = json!({"digest": "0", "placement": "First", "order": -9, "containers": ["init"], "volumes": [], "prefix": ["sh"]});
    forgeries.extend([
        (
            "/spec/initContainers/0/env/-",
            json!({"name": "LD_PRELOAD", "value": "/evil.so"}),
        ),
        (
            "/spec/initContainers/0/volumeMounts/-",
            json!({"name": "bin", "mountPath": "/bin"}),
        ),
        (
            "/spec/initContainers/0/lifecycle",
            json!({"postStart": {"exec": {"command": ["kill", "-STOP", "-1"]}}}),
        ),
        (
            "/spec/initContainers/0/resources",
            json!({"limits": {"memory": "1"}}),
        ),
        ("/spec/initContainers/0", container("init")),
        (
            "/spec/containers/0/command",
            json!(["sh", "/sensor/run", "app"]),
        ),
        (
            "/metadata/annotations/container.apparmor.security.beta.kubernetes.io~1side",
            json!("localhost/deny"),
        ),
        ("/metadata/annotations/inject", json!("disabled")),
        ("/metadata/labels/inject", json!("false")),
    ]);
    let (rule, real) = (protected(), injected(&protected(), &pod()));
    for (pointer, value) in forgeries {
        let forged = with(real.clone(), pointer, value);
        let other = "/metadata/annotations/sidecar.berth.operator~1other";
        for forged in [with(forged.clone(), other, hiding.to_string()), forged] {
            let result = injected(&rule, &forged);
            assert_eq!(
                result["spec"]["initContainers"][0], real["spec"]["initContainers"][0],
                "{pointer}"
            );
            assert_eq!(
                named(&result, "app")["command"][0],
                "/sensor/run",
                "{pointer}"
            );
            assert_eq!(
                rule.assess(&result).injection,
                Injection::Current,
                "{pointer}"
            );
            assert!(!result.to_string().contains("localhost/deny"));
        }
    }
    let opted_out = with(pod(), "/metadata/labels/inject", "disabled");
    assert_mentions(&warnings(&rule, &opted_out), &["protected", "inject"]);
    assert_eq!(injected(&plain(), &opted_out), opted_out);
}

#[test]
fn what_could_disable_a_protected_sidecar_from_outside_is_refused() {
    let mut hiding = with(
        pod(),
        "/spec/volumes",
        json!([{"name": "own", "emptyDir": {}}]),
    );
    hiding["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "own", "mountPath": "/sensor/run"}]);
    assert_mentions(
        &refusal(&protected(), &hiding),
        &["/sensor/run", "move that mount"],
    );

    let real = json!({"name": "bin", "mountPath": "/sensor"});
    let twice = json!([{"name": "own", "mountPath": "/sensor//"}, real]);
    let twice = with(hiding.clone(), "/spec/containers/0/volumeMounts", twice);
    assert_mentions(&refusal(&protected(), &twice), &["/sensor//"]);

    let copying = with(
        with(spec(), "/protected", true),
        "/fromApp",
        json!({"mounts": ["own"]}),
    );
    let (copying, path) = (
        sidecar("sensor", copying),
        "/spec/containers/0/volumeMounts/0/mountPath",
    );
    let result = injected(&copying, &with(hiding.clone(), path, "/bin"));
    assert_eq!(
        named(&result, "side")["volumeMounts"][1]["mountPath"],
        "/app/bin"
    );
    assert_mentions(
        &refusal(&copying, &with(hiding, path, "/../bin")),
        &["lead out of /app"],
    );

    let rule = protected();
    let binding =
        json!({"profileRef": {"kind": "SeccompProfile", "name": "deny"}, "image": "sensor:1"});
    let binding = Binding::new("tenant", &binding).unwrap();
    let rules = Rules {
        namespace: [(BINDING_LABEL.into(), String::new())].into(),
        sidecars: vec![&rule],
        bindings: vec![&binding],
        ..Rules::default()
    };
    let gift = json!({"side": {"seccomp": {"policy": "p", "profile": "operator/deny.json"}}});
    let claiming = with(
        pod(),
        "/metadata/annotations",
        json!({"berth.operator/policies": gift.to_string()}),
    );
    assert_mentions(
        &admit(&rules, &claiming).unwrap_err(),
        &["operator/deny.json", "ProfileBindings"],
    );

    let mut later = Draft::new(with(
        injected(&rule, &pod()),
        "/spec/initContainers/0/image",
        "mirror/sensor:1",
    ));
    let refusal = rule.admit(&mut later, &rules.namespace).unwrap_err();
    assert_mentions(&refusal, &["mirror/sensor:1", "spec.containers[0].image"]);
}

#[test]
fn a_pod_with_more_markers_than_rules_would_write_is_refused() {
    let marker = |names: usize| {
        json!({"digest": "0", "placement": "Last", "order": 0, "containers": vec!["a"; names], "volumes": []}).to_string()
    };
    for (markers, names) in [(65, 1), (1, 1025)] {
        let all = (0..markers).map(|n| (format!("sidecar.berth.operator/{n}"), marker(names)));
        let pod = with(pod(), "/metadata/annotations", all.collect::<Value>());
        for rule in [plain(), protected()] {
            assert_mentions(&refusal(&rule, &pod), &["metadata.annotations", "64"]);
        }
    }
}

#[test]
fn a_running_pod_keeps_its_protected_sidecar() {
    let (rule, real) = (protected(), injected(&protected(), &pod()));
    for (pointer, value, reason) in [
        (
            "/spec/initContainers/0/image",
            json!("noop"),
            "image of its container",
        ),
        (
            "/spec/initContainers/0/resources",
            json!({"limits": {"cpu": "1m"}}),
            "resources",
        ),
        (
            "/metadata/labels/watched",
            json!("false"),
            "take the pod out",
        ),
        (MARKER, json!("{}"), "metadata.annotations"),
    ] {
        let edited = with(real.clone(), pointer, value);
        assert_mentions(
            &rule.check_pod_edit(&real, &edited).unwrap_err(),
            &["Sidecar sensor", reason],
        );
        assert_eq!(plain().check_pod_edit(&real, &edited), Ok(()));
    }
    for (pointer, value) in [
        ("/spec/containers/0/image", "app:2"),
        ("/metadata/labels/inject", "false"),
    ] {
        assert_eq!(
            rule.check_pod_edit(&real, &with(real.clone(), pointer, value)),
            Ok(())
        );
    }
    let unselected = with(pod(), "/metadata/labels", json!({}));
    assert_mentions(
        &rule.check_pod_edit(&unselected, &pod()).unwrap_err(),
        &["created without it"],
    );
    let renewed = with(pod(), "/spec/containers/0/image", "app:2");
    assert_mentions(
        &rule.check_pod_edit(&pod(), &renewed).unwrap_err(),
        &["lacks it"],
    );

    let (none, off) = ([].into(), [("inject".into(), "disabled".into())].into());
    assert_mentions(
        &rule.check_namespace_edit(&none, &off).unwrap_err(),
        &["namespace"],
    );
    assert_eq!(rule.check_namespace_edit(&off, &none), Ok(()));
}
