//! A cluster with one container in each state that `coverage` tells apart.

use berth_api::{Digest, Module, ProfileFile, names};
use berth_testbed::{objects, rules};
use serde_json::{Value, json};

/// A time on the morning of the cluster. Profiles are from 09:00, rules from 10:00, and pods from 11:00 unless they say.
pub fn at(time: &str) -> String {
    format!("2026-01-05T{time}Z")
}

fn object(api_version: &str, kind: &str, key: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = api_version.into();
    fields["kind"] = kind.into();
    let metadata = &mut fields["metadata"];
    metadata["name"] = key.rsplit('/').next().into();
    if let Some((namespace, _)) = key.split_once('/') {
        metadata["namespace"] = namespace.into();
    }
    metadata["uid"] = key.into();
    fields
}

/// The object with these fields merged into it.
pub fn with(mut object: Value, fields: &Value) -> Value {
    json_patch::merge(&mut object, fields);
    object
}

pub fn namespace(name: &str, labels: &Value) -> Value {
    let fields = json!({"metadata": {"labels": labels}});
    object("v1", "Namespace", name, fields)
}

/// A node, and its report of these `ResolvedProfile`s.
pub fn node(name: &str, runtime: &str, installed: &[&Value]) -> [Value; 2] {
    let info = json!({"bootID": "boot", "containerRuntimeVersion": runtime});
    let mut profiles = json!({});
    for one in installed {
        profiles[objects::name(one)] = one["spec"]["digest"].clone();
    }
    let spec = json!({"nodeUid": name, "bootId": "boot", "capabilities": ["seccomp", "apparmor"], "profiles": profiles});
    [
        object("v1", "Node", name, json!({"status": {"nodeInfo": info}})),
        object(
            "berth.operator/v1",
            "NodeReport",
            name,
            json!({"spec": spec}),
        ),
    ]
}

pub fn resolved(module: Module, name: &str, content: &str) -> Value {
    let file = ProfileFile::of(module, name).unwrap();
    let spec = json!({"module": module.word(), "path": file.to_string(), "digest": Digest::of([name]), "content": content});
    let metadata = json!({"creationTimestamp": at("09:00:00"), "generation": 1});
    let fields = json!({"metadata": metadata, "spec": spec});
    object(
        "berth.operator/v1",
        "ResolvedProfile",
        &file.resolved_name(),
        fields,
    )
}

/// A filter that denies these syscalls and no other.
pub fn denying(name: &str, syscalls: &[&str]) -> Value {
    let rule = json!({"names": syscalls, "action": "SCMP_ACT_ERRNO"});
    let content = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]});
    resolved(Module::Seccomp, name, &content.to_string())
}

/// A pod on `node1` whose one container, `app`, runs with this security context.
pub fn pod(key: &str, context: &Value) -> Value {
    let app = json!({"name": "app", "image": "shop:1", "securityContext": context});
    let spec = json!({"nodeName": "node1", "containers": [app]});
    let pod = object("v1", "Pod", key, json!({"spec": spec}));
    timed(pod, "11:00:00", "11:00:02")
}

pub fn timed(pod: Value, created: &str, started: &str) -> Value {
    let status = json!({"name": "app", "state": {"running": {"startedAt": at(started)}}});
    let fields = json!({
        "metadata": {"creationTimestamp": at(created)},
        "status": {"phase": "Running", "containerStatuses": [status]},
    });
    with(pod, &fields)
}

pub fn under(profile: &str) -> Value {
    objects::security_context(profile)
}

pub fn of_type(type_: &str) -> Value {
    json!({"seccompProfile": {"type": type_}})
}

fn owned(pod: Value, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    let metadata = json!({"ownerReferences": [owner], "labels": {"pod-template-hash": "5d9"}});
    with(pod, &json!({"metadata": metadata}))
}

fn annotated(pod: Value, key: &str, value: &str) -> Value {
    with(pod, &json!({"metadata": {"annotations": {key: value}}}))
}

fn rule(rule: Value, namespace: Option<&str>) -> Value {
    let metadata = json!({"namespace": namespace, "creationTimestamp": at("10:00:00")});
    with(rule, &json!({"metadata": metadata}))
}

fn in_namespaces(label: &str) -> Value {
    json!({"namespaceSelector": {"matchLabels": {label: "true"}}})
}

/// A policy gives `strict` in `shop`.
fn shop() -> Vec<Value> {
    let gift = json!({"app": {"seccomp": {"policy": "strict", "profile": "operator/strict.json"}}});
    let given = |key: &str| {
        let pod = pod(key, &under("strict"));
        annotated(pod, names::POLICY_ANNOTATION, &gift.to_string())
    };
    let older = |key: &str, context: &Value| timed(pod(key, context), "09:30:00", "09:30:02");
    let ended = json!({"terminated": {"exitCode": 0}});
    let whole = json!({
        "spec": {
            "initContainers": [
                {"name": "setup", "securityContext": {"privileged": true, "seccompProfile": under("strict")["seccompProfile"]}},
                {"name": "proxy", "restartPolicy": "Always", "securityContext": under("strict")},
            ],
            "ephemeralContainers": [{"name": "ended"}, {"name": "shell", "securityContext": under("strict")}],
        },
        "status": {
            "initContainerStatuses": [{"name": "setup", "state": ended}],
            "ephemeralContainerStatuses": [{"name": "ended", "state": ended}],
        },
    });
    let admin = with(
        of_type("RuntimeDefault"),
        &json!({"capabilities": {"add": ["SYS_ADMIN"]}}),
    );
    let leaving = json!({"metadata": {"deletionTimestamp": at("11:30:00")}});
    let mut all = vec![
        namespace("shop", &json!({"strict": "true"})),
        rule(rules::policy("strict", &in_namespaces("strict")), None),
        owned(
            older("shop/web-5d9-old", &Value::Null),
            "ReplicaSet",
            "web-5d9",
        ),
        with(given("shop/whole"), &whole),
        older("shop/default", &of_type("RuntimeDefault")),
        older("shop/admin", &admin),
        with(older("shop/leaving", &Value::Null), &leaving),
        pod("shop/missed", &Value::Null),
        pod("shop/opted-out", &of_type("Unconfined")),
        with(
            pod("shop/done", &Value::Null),
            &json!({"status": {"phase": "Succeeded"}}),
        ),
        with(
            pod("shop/windows", &Value::Null),
            &json!({"spec": {"os": {"name": "windows"}}}),
        ),
        annotated(
            pod("shop/static-node1", &Value::Null),
            "kubernetes.io/config.mirror",
            "x",
        ),
        with(
            given("shop/lagging"),
            &json!({"spec": {"nodeName": "node2"}}),
        ),
        // 29460180 is the minute of 11:00.
        owned(given("shop/backup-29460180-a"), "Job", "backup-29460180"),
        owned(given("shop/import-20260105-a"), "Job", "import-20260105"),
    ];
    for replica in ["a", "b", "c", "d", "e"] {
        let pod = given(&format!("shop/web-5d9-{replica}"));
        all.push(owned(pod, "ReplicaSet", "web-5d9"));
    }
    all
}

/// Bindings act in `bound`, and would in `unlabelled`.
fn bound() -> Vec<Value> {
    let binding = |namespace| rule(rules::binding("shop", "strict", "shop:1"), Some(namespace));
    let mut retagged = pod("bound/retagged", &Value::Null);
    retagged["spec"]["containers"][0]["image"] = "shop:2".into();
    vec![
        namespace("bound", &json!({names::BINDING_LABEL: "true"})),
        binding("bound"),
        pod("bound/bound", &under("strict")),
        timed(pod("bound/older", &Value::Null), "09:30:00", "09:30:02"),
        retagged,
        namespace("unlabelled", &json!({})),
        binding("unlabelled"),
        pod("unlabelled/app", &Value::Null),
        namespace("trial", &json!({"trial": "true"})),
        rule(
            rules::policy(
                "trial",
                &with(in_namespaces("trial"), &json!({"dryRun": true})),
            ),
            None,
        ),
        pod("trial/app", &Value::Null),
    ]
}

/// No rule selects anything in `own`.
fn own() -> Vec<Value> {
    let foreign =
        json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "vendor/x.json"}});
    let apparmor = |name: &str| {
        let profile = json!({"appArmorProfile": {"type": "Localhost", "localhostProfile": name}});
        with(under("strict"), &profile)
    };
    let gated = json!({"spec": {"nodeName": null, "schedulingGates": [{"name": names::GATE}]}, "status": null});
    let recorded = pod("own/recorded", &under("berth-recording-bpf"));
    let mut large = pod("own/large", &under("strict"));
    large["spec"]["containers"][0]["image"] = "x".repeat(70_000).into();
    vec![
        namespace("own", &json!({})),
        pod("own/nothing", &Value::Null),
        pod("own/lax", &under("lax")),
        pod("own/foreign", &foreign),
        pod("own/enforcing", &apparmor("enforcing")),
        pod("own/complaining", &apparmor("complaining")),
        with(pod("own/gated", &under("absent")), &gated),
        with(
            pod("own/cri-o", &of_type("RuntimeDefault")),
            &json!({"spec": {"nodeName": "node2"}}),
        ),
        annotated(recorded, "seccomp.recording.berth.operator/app", "learn"),
        large,
        with(
            pod("own/unreadable", &Value::Null),
            &json!({"spec": {"containers": 7}}),
        ),
    ]
}

fn profiles_and_idle_rules() -> Vec<Value> {
    let profile = |name: &str, base: Option<&str>| {
        let spec = json!({"defaultAction": "SCMP_ACT_ALLOW", "baseProfileName": base});
        objects::profile_with(name, &spec)
    };
    let allowed = json!({"mode": "Required", "allowed": [{"kind": "SeccompProfile", "name": "allowed"}], "dryRun": true});
    vec![
        profile("strict", Some("base")),
        profile("base", None),
        profile("lax", None),
        profile("allowed", None),
        profile("idle", Some("idle-base")),
        profile("idle-base", None),
        rule(
            rules::policy("stricter", &with(in_namespaces("trial"), &allowed)),
            None,
        ),
        rule(rules::policy("idle", &in_namespaces("nowhere")), None),
        rule(rules::sidecar("idle"), None),
        rule(
            rules::recording("learn", "SeccompProfile", "bpf"),
            Some("own"),
        ),
        rule(
            rules::recording("idle", "SeccompProfile", "bpf"),
            Some("own"),
        ),
    ]
}

pub fn all() -> Vec<Value> {
    let apparmor = |name, flags| {
        let policy = format!("profile {name} flags=({flags}) {{}}");
        resolved(Module::AppArmor, name, &policy)
    };
    let published = [
        denying("strict", &["bpf"]),
        resolved(
            Module::Seccomp,
            "lax",
            r#"{"defaultAction": "SCMP_ACT_LOG"}"#,
        ),
        apparmor("enforcing", "attach_disconnected"),
        apparmor("complaining", "complain,attach_disconnected"),
    ];
    let mut all = vec![
        namespace("kube-system", &json!({})),
        pod("kube-system/proxy", &json!({"privileged": true})),
    ];
    all.extend(node("node1", "containerd://2.1.4", &published.each_ref()));
    all.extend(node("node2", "cri-o://1.34.1", &[&published[1]]));
    all.extend(published);
    all.extend([shop(), bound(), own(), profiles_and_idle_rules()].concat());
    all
}
