//! What a sidecar takes from the app, and what it changes there.

use berth_mutate::{Rules, sidecar::Sidecar};
use serde_json::{Value, json};

use crate::{
    admit, assert_mentions, container, injected, kubelet, named, pod, refusal, sidecar, warnings,
};

/// A rule with one container, `side`.
fn sensor(mut spec: Value) -> Sidecar {
    spec["containers"] = json!([container("side")]);
    sidecar("sensor", spec)
}

fn with_app(fields: &Value) -> Value {
    let mut pod = pod();
    for (key, value) in fields.as_object().unwrap() {
        pod["spec"]["containers"][0][key] = value.clone();
    }
    pod
}

#[test]
fn processes_are_shared_unless_the_pod_cannot_have_that() {
    let rule = sensor(json!({"shareProcessNamespace": true}));
    assert_eq!(
        injected(&rule, &pod())["spec"]["shareProcessNamespace"],
        true
    );
    for (field, value) in [("hostPID", true), ("shareProcessNamespace", false)] {
        let mut pod = pod();
        pod["spec"][field] = value.into();
        let parts = ["Sidecar sensor", &format!("pod's spec.{field}"), "remove"];
        assert_mentions(&refusal(&rule, &pod), &parts);
    }
}

#[test]
fn a_variable_is_extended_and_copied_wherever_its_value_comes_from() {
    let from = |name: &str| json!({"configMapRef": {"name": name}});
    let key = |name: &str, optional: bool| json!({"name": "OPTIONS", "valueFrom": {"secretKeyRef": {"name": name, "key": "OPTIONS", "optional": optional}}});
    let own = |value: &str| json!({"name": "OPTIONS", "value": value});
    let prefixed = json!({"prefix": "APP_", "secretRef": {"name": "override"}});
    let rule = sensor(json!({
        "extendEnv": [{"name": "OPTIONS", "prepend": "a", "append": "z", "separator": ":"}],
        "fromApp": {"env": ["OPTIONS"]},
    }));
    for (app, before, after) in [
        (json!({}), None, "a:z"),
        (json!({"env": [own("own")]}), Some("own"), "a:own:z"),
        (json!({"env": [own("az")]}), Some("az"), "a:az:z"),
        (
            json!({"env": [key("settings", false)]}),
            Some("from-settings"),
            "a:from-settings:z",
        ),
        (json!({"env": [key("unrelated", true)]}), None, "a::z"),
        (json!({"envFrom": [from("unrelated")]}), None, "a::z"),
        (
            json!({"envFrom": [from("settings"), from("unrelated"), prefixed]}),
            Some("from-settings"),
            "a:from-settings:z",
        ),
        (
            json!({"envFrom": [from("settings"), from("override")]}),
            Some("from-override"),
            "a:from-override:z",
        ),
        (
            json!({"envFrom": [from("settings")], "env": [key("unrelated", true)]}),
            Some("from-settings"),
            "a:from-settings:z",
        ),
        (
            json!({"envFrom": [from("settings")], "env": [own("$(OPTIONS):b")]}),
            Some("from-settings:b"),
            "a:from-settings:b:z",
        ),
    ] {
        let pod = with_app(&app);
        let result = injected(&rule, &pod);
        let mut expected = kubelet::variables(named(&pod, "app"));
        assert_eq!(
            expected.insert("OPTIONS".into(), after.into()).as_deref(),
            before
        );
        assert_eq!(kubelet::variables(named(&result, "app")), expected, "{app}");
        let copied = kubelet::variables(named(&result, "side"));
        assert_eq!(copied.get("OPTIONS").map(String::as_str), before, "{app}");
        assert!(!copied.contains_key("OTHER"), "{app}");
    }
}

#[test]
fn a_variable_that_may_replace_one_from_env_from_draws_a_warning() {
    let rule = sensor(json!({"env": [{"name": "OPTIONS", "value": "--tracer"}]}));
    let pod = with_app(&json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    assert_mentions(
        &warnings(&rule, &pod),
        &["Sidecar sensor", "OPTIONS", "extendEnv"],
    );
    let prefixed =
        with_app(&json!({"envFrom": [{"prefix": "APP_", "configMapRef": {"name": "settings"}}]}));
    assert_eq!(warnings(&rule, &prefixed), "");
}

#[test]
fn the_sidecar_gets_the_apps_variables_mounts_name_and_image() {
    let limit =
        json!({"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}});
    let mut pod = with_app(&json!({
        "image": "web:1",
        "env": [{"name": "HOST", "value": "h"}, {"name": "URL", "value": "//$(HOST)"}, limit, {"name": "SECRET", "value": "s"}],
        "volumeMounts": [{"name": "logs", "mountPath": "/var/log", "readOnly": true, "mountPropagation": "Bidirectional"}, {"name": "data", "mountPath": "/data"}],
    }));
    pod["spec"]["volumes"] =
        json!([{"name": "logs", "emptyDir": {}}, {"name": "data", "emptyDir": {}}]);
    let from = json!({"env": ["URL", "LIMIT", "HOST", "ABSENT"], "mounts": ["logs", "absent"], "nameAs": "NAME", "imageAs": "IMAGE"});
    let result = injected(&sensor(json!({"fromApp": from})), &pod);
    let side = named(&result, "side");
    let variables = kubelet::variables(side);
    assert_eq!(
        variables.keys().collect::<Vec<_>>(),
        ["HOST", "IMAGE", "LIMIT", "NAME", "URL"]
    );
    assert_eq!(
        [&variables["URL"], &variables["NAME"], &variables["IMAGE"]],
        ["//h", "app", "web:1"]
    );
    assert_mentions(&variables["LIMIT"], &[r#""containerName":"app""#]);
    assert_eq!(
        side["volumeMounts"],
        json!([{"name": "logs", "mountPath": "/var/log", "readOnly": true, "mountPropagation": "HostToContainer"}])
    );
    assert_mentions(
        &warnings(&sensor(json!({"fromApp": {"env": ["URL"]}})), &pod),
        &["URL", "HOST", "spec.fromApp.env"],
    );
}

#[test]
fn a_mount_that_cannot_be_copied_names_the_fix() {
    let mut pod = with_app(
        &json!({"volumeMounts": [{"name": "logs", "mountPath": "/logs", "subPathExpr": "$(POD)"}]}),
    );
    pod["spec"]["volumes"] = json!([{"name": "logs", "emptyDir": {}}]);
    let mut spec = json!({"fromApp": {"mounts": ["logs"]}});
    assert_mentions(
        &refusal(&sensor(spec.clone()), &pod),
        &["POD", "spec.fromApp.env"],
    );

    pod["spec"]["containers"][0]["volumeMounts"][0]["subPathExpr"].take();
    spec["volumes"] = json!([{"name": "own", "emptyDir": {}}]);
    spec["containers"] = json!([{"name": "side", "image": "side", "volumeMounts": [{"name": "own", "mountPath": "/logs/"}]}]);
    assert_mentions(
        &refusal(&sidecar("a", spec.clone()), &pod),
        &["\"logs\"", "\"own\"", "mountsUnder"],
    );
    spec["fromApp"]["mountsUnder"] = "/host/".into();
    let result = injected(&sidecar("a", spec), &pod);
    assert_eq!(
        named(&result, "side")["volumeMounts"][1]["mountPath"],
        "/host/logs"
    );
}

#[test]
fn a_command_is_wrapped_and_a_missing_one_follows_the_rules_choice() {
    let rule = |choice: &str| {
        sensor(json!({"wrap": {"prefix": ["/run", "--"], "withoutCommand": choice}}))
    };
    let app = with_app(&json!({"command": ["sh", "/run", "--", "x"], "args": ["y"]}));
    let result = injected(&rule("Refuse"), &app);
    assert_eq!(
        named(&result, "app")["command"],
        json!(["/run", "--", "sh", "/run", "--", "x"])
    );
    assert_eq!(named(&result, "app")["args"], json!(["y"]));

    let parts = ["Sidecar sensor", "app", "entrypoint"];
    assert_mentions(&refusal(&rule("Refuse"), &pod()), &parts);
    assert_mentions(&warnings(&rule("Skip"), &pod()), &parts);
    assert_eq!(
        named(&injected(&rule("Skip"), &pod()), "app"),
        &container("app")
    );
}

#[test]
fn two_rules_wrap_and_extend_in_their_order_and_an_edit_replaces_its_own_part() {
    let rule = |name: &str, word: &str| {
        sidecar(
            name,
            json!({"wrap": {"prefix": [word]}, "extendEnv": [{"name": "V", "append": word}]}),
        )
    };
    let (a, edited, b) = (rule("a", "a1"), rule("a", "a2"), rule("b", "b1"));
    let both = |first: &Sidecar, pod: &Value| {
        let rules = Rules {
            sidecars: vec![&b, first],
            ..Rules::default()
        };
        admit(&rules, pod).unwrap().0
    };
    let pod = both(
        &a,
        &with_app(&json!({"command": ["app"], "env": [{"name": "V", "value": "own"}]})),
    );
    assert_eq!(named(&pod, "app")["command"], json!(["a1", "b1", "app"]));
    assert_eq!(named(&pod, "app")["env"][0]["value"], "own a1 b1");
    let copy = both(&edited, &pod);
    assert_eq!(named(&copy, "app")["command"], json!(["b1", "a2", "app"]));
    assert_eq!(named(&copy, "app")["env"][0]["value"], "own b1 a2");
}

#[test]
fn a_rule_changes_only_the_containers_that_it_calls_apps() {
    let mut pod = pod();
    pod["spec"]["containers"] = json!([container("app"), container("proxy"), container("tool")]);
    for (apps, changed) in [
        (json!({"only": ["app", "tool"]}), "app,tool"),
        (json!({"except": ["app"]}), "proxy,tool"),
        (json!({"only": ["app", "tool"], "except": ["tool"]}), "app"),
    ] {
        let rule =
            sensor(json!({"apps": apps, "env": [{"name": "V"}], "fromApp": {"nameAs": "APPS"}}));
        let result = injected(&rule, &pod);
        assert_eq!(kubelet::variables(named(&result, "side"))["APPS"], changed);
        for name in ["app", "proxy", "tool"] {
            assert_eq!(
                named(&result, name)["env"].is_array(),
                changed.contains(name)
            );
        }
    }
    let none = sensor(json!({"apps": {"only": ["other"]}}));
    assert_mentions(&warnings(&none, &pod), &["spec.apps"]);
}

#[test]
fn a_bad_field_is_named() {
    let share = |min: &str, max: &str| json!([{"container": "side", "memory": {"percent": 1, "min": min, "max": max}}]);
    for (spec, field) in [
        (json!({"extendEnv": [{"name": "A"}]}), "spec.extendEnv[0]"),
        (
            json!({"extendEnv": [{"name": "A)", "append": "x"}]}),
            "spec.extendEnv[0].name",
        ),
        (
            json!({"env": [{"name": "A"}], "extendEnv": [{"name": "A", "append": "x"}]}),
            "spec.extendEnv[0].name",
        ),
        (json!({"wrap": {"prefix": []}}), "spec.wrap.prefix"),
        (
            json!({"fromApp": {"env": ["A"], "nameAs": "A"}}),
            "spec.fromApp.nameAs",
        ),
        (
            json!({"fromApp": {"mountsUnder": "/"}}),
            "spec.fromApp.mountsUnder",
        ),
        (json!({"fromApp": {"mount": ["a"]}}), "spec.fromApp"),
        (
            json!({"sizing": [{"container": "other"}]}),
            "spec.sizing[0].container",
        ),
        (
            json!({"sizing": share("2Mi", "1Mi")}),
            "spec.sizing[0].memory.min",
        ),
        (
            json!({"sizing": share("100m", "1Mi")}),
            "spec.sizing[0].memory.min",
        ),
        (
            json!({"sizing": share("1Mi", "lots")}),
            "spec.sizing[0].memory.max",
        ),
        (
            json!({"windows": true, "shareProcessNamespace": true}),
            "spec.shareProcessNamespace",
        ),
        (
            json!({"update": {"maxUnavailable": 0}}),
            "spec.update.maxUnavailable",
        ),
        (
            json!({"update": {"maxUnavailable": "ten"}}),
            "spec.update.maxUnavailable",
        ),
        (json!({"update": {"canary": {}}}), "spec.update.canary"),
        (
            json!({"update": {"canary": {"selector": {"matchLabels": {"a b": "c"}}}}}),
            "spec.update.canary.selector",
        ),
    ] {
        let mut spec = spec;
        spec["allPods"] = true.into();
        spec["containers"] = json!([container("side")]);
        assert_mentions(&Sidecar::new("a", &spec).unwrap_err(), &[field]);
    }
}
