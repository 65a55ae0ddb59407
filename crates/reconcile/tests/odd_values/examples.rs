//! Full examples for every watch. They refer to each other, so that an odd value in one reaches the reconcilers of the
//! others, and they leave the healthy objects alone.

use berth_api::node::register;
use berth_api::{Digest, Kind, names};
use berth_index::{Configuration, Source};
use serde_json::{Value, json};

/// A minute before the tests' present.
pub const THEN: &str = "2026-01-01T00:00:00Z";
/// The version of the odd seccomp profile that is published.
const DIGEST: &str = "00000000000000aa";
/// The name of most examples, and their namespace.
const ODD: &str = "odd";

pub struct Example {
    pub source: Source,
    pub key: String,
    pub object: Value,
}

/// `body` has the fields besides the metadata, and any annotations.
fn example(source: Source, key: &str, mut body: Value) -> Example {
    let (namespace, name) = match key.split_once('/') {
        Some((namespace, name)) => (Some(namespace), name),
        None => (None, key),
    };
    let mut metadata = json!({
        "name": name,
        "namespace": namespace,
        "uid": name,
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": THEN,
        "managedFields": [{"time": THEN, "fieldsV1": {}}],
    });
    for (field, value) in body["metadata"].as_object().into_iter().flatten() {
        metadata[field] = value.clone();
    }
    body["metadata"] = metadata;
    let key = match source {
        Source::Profiles(kind) => kind.key(key),
        _ => key.into(),
    };
    Example {
        source,
        key,
        object: body,
    }
}

fn ready() -> Value {
    json!([{"type": "Ready", "status": "True", "reason": "Available", "message": "Yes.", "observedGeneration": 1, "lastTransitionTime": THEN}])
}

fn selector() -> Value {
    json!({"matchLabels": {"pool": ODD}, "matchExpressions": [{"key": "pool", "operator": "In", "values": [ODD]}]})
}

fn owner(kind: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": ODD, "uid": ODD, "controller": true}])
}

pub fn all() -> Vec<Example> {
    [profiles(), nodes(), pods(), rules(), leaders_own()]
        .into_iter()
        .flatten()
        .collect()
}

fn profiles() -> Vec<Example> {
    let argument = json!({"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 1, "valueTwo": "0x1"});
    let seccomp = json!({
        "metadata": {"finalizers": [names::FINALIZER], "annotations": {names::SOURCE_ANNOTATION: "oci://example.com/a:1"}},
        "spec": {
            "state": "Enabled",
            "baseProfileName": "web",
            "defaultAction": "SCMP_ACT_ERRNO",
            "defaultErrnoRet": 1,
            "architectures": ["SCMP_ARCH_X86_64"],
            "listenerPath": "/run/listener",
            "listenerMetadata": "a",
            "flags": ["SECCOMP_FILTER_FLAG_LOG"],
            "syscalls": [{"names": ["clone"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38, "args": [argument]}],
        },
        "status": {"status": "Installed", "localhostProfile": "operator/odd.json", "digest": DIGEST, "activeWorkloads": ["odd/odd"], "warnings": ["a"], "conditions": ready()},
    });
    let apparmor = json!({"metadata": {"finalizers": [names::FINALIZER]}, "spec": {"mode": "Complain", "abstract": {
        "executable": {"allowedExecutables": ["/bin/sh"], "allowedLibraries": ["/lib/**"]},
        "filesystem": {"readOnlyPaths": ["/etc/**"], "writeOnlyPaths": ["/log"], "readWritePaths": ["/data/*"]},
        "network": {"allowRaw": false, "allowedProtocols": {"allowTcp": true, "allowUdp": false}},
        "capability": {"allowedCapabilities": ["chown"]},
    }}});
    let selinux = json!({
        "metadata": {"deletionTimestamp": THEN, "finalizers": [names::FINALIZER]},
        "spec": {"mode": "Enforcing", "inherit": [{"kind": "System", "name": "container"}], "allow": {"var_log_t": {"file": ["read"]}}},
    });
    let raw = json!({"spec": {"policy": "(blockinherit container)"}});
    let published = json!({"spec": {"module": "seccomp", "path": "operator/odd.json", "digest": DIGEST, "content": "{}"}});
    vec![
        example(Source::Profiles(Kind::Seccomp), ODD, seccomp),
        example(Source::Profiles(Kind::AppArmor), ODD, apparmor),
        example(Source::Profiles(Kind::Selinux), ODD, selinux),
        example(Source::Profiles(Kind::RawSelinux), "raw", raw),
        example(Source::Published, "seccomp.odd", published),
    ]
}

fn nodes() -> Vec<Example> {
    let taint =
        json!({"key": "example.com/odd", "value": "a", "effect": "NoSchedule", "timeAdded": THEN});
    let hold = json!({"reason": "Lagging", "since": THEN, "taint": names::DEFAULT_TAINT, "excused": ["seccomp.odd"]});
    let record = json!({"uid": ODD, "boot": "1", "state": "Waiting", "since": THEN, "taint": taint, "rebooted": THEN});
    let node = json!({
        "metadata": {"labels": {"pool": ODD, "size": "2"}, "annotations": {names::HOLD_ANNOTATION: hold, names::RECORDS_ANNOTATION: {ODD: record}}},
        "spec": {"taints": [taint, {"key": names::DEFAULT_TAINT, "effect": "NoSchedule"}]},
        "status": {
            "nodeInfo": {"bootID": "1"},
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": THEN, "lastHeartbeatTime": THEN}],
            "capacity": {names::SGX_EPC: "1Mi"},
            "allocatable": {names::SGX_ENCLAVE: "110"},
        },
    });
    let digest: Digest = DIGEST.parse().unwrap();
    let report = json!({"spec": {
        "nodeUid": ODD,
        "bootId": "1",
        "capabilities": ["seccomp", "apparmor"],
        "installed": {"seccomp": {"set": Digest::of_set([digest]), "except": [DIGEST]}},
        "profiles": {"seccomp.odd": DIGEST},
        "loading": true,
        "rejected": [DIGEST],
        "hostPaths": {"/run/odd": "Socket"},
        "epcBytes": 4096,
        "errors": [{"profile": "seccomp.odd", "reason": "CannotWrite", "message": "The disk is full."}],
        "warnings": [{"reason": "NoAudit", "message": "No record arrives."}],
    }});
    let daemon_set = json!({"spec": {"template": {"spec": placement()}}});
    vec![
        example(Source::Nodes, ODD, node),
        example(Source::Reports, ODD, report),
        example(
            Source::CsiNodes,
            ODD,
            json!({"spec": {"drivers": [{"name": "disk"}]}}),
        ),
        example(
            Source::Slices,
            ODD,
            json!({"spec": {"driver": "gpu", "nodeName": ODD, "devices": [{"name": "a"}]}}),
        ),
        example(Source::DaemonSets, "odd/odd", daemon_set),
    ]
}

fn placement() -> Value {
    let term = json!({
        "matchExpressions": [{"key": "size", "operator": "Gt", "values": ["1"]}],
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": [ODD]}],
    });
    json!({
        "nodeSelector": {"pool": ODD},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "tolerations": [{"key": "example.com/odd", "operator": "Equal", "value": "a", "effect": "NoSchedule", "tolerationSeconds": 1}],
    })
}

/// Each uses the odd seccomp profile.
fn pods() -> Vec<Example> {
    let seccomp =
        json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "operator/odd.json"}});
    let limits = json!({"limits": {names::SGX_EPC: "1Mi", "fpga.intel.com/odd": "1"}});
    let container = json!({"name": "app", "image": "app", "resources": limits});

    let mut gated =
        json!({"metadata": {"ownerReferences": owner("DaemonSet")}, "spec": placement()});
    gated["spec"]["schedulingGates"] = json!([{"name": names::GATE}]);
    gated["spec"]["securityContext"] = seccomp.clone();

    let marker = json!({"digest": DIGEST, "placement": "First", "order": 0, "containers": ["side"], "volumes": ["v"]});
    let modules = json!({"appArmorProfile": {"type": "Localhost", "localhostProfile": ODD}, "seLinuxOptions": {"type": "odd.process"}});
    let running = json!({
        "metadata": {
            "labels": {"pool": ODD, "controller-revision-hash": "1"},
            "annotations": {"sidecar.berth.operator/odd": marker.to_string(), names::BOUND_ANNOTATION: "seccomp.odd"},
            "ownerReferences": owner("DaemonSet"),
        },
        "spec": {
            "nodeName": ODD,
            "os": {"name": "linux"},
            "securityContext": seccomp,
            "containers": [container],
            "initContainers": [{"name": "side", "image": "side", "restartPolicy": "Always"}],
            "ephemeralContainers": [{"name": "debug", "securityContext": modules}],
        },
        "status": {
            "phase": "Running",
            "startTime": THEN,
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": THEN}],
            "containerStatuses": [{"restartCount": 0, "state": {"running": {"startedAt": THEN}}}],
            "initContainerStatuses": [{"name": "side", "ready": true, "restartCount": 1, "state": {"running": {"startedAt": THEN}}}],
        },
    });
    let leaving = json!({
        "metadata": {"deletionTimestamp": "2026-01-02T00:00:00Z", "deletionGracePeriodSeconds": 30},
        "spec": {"nodeName": ODD, "securityContext": seccomp},
    });
    let failed = json!({
        "metadata": {"ownerReferences": owner("Job")},
        "spec": {"containers": [container], "securityContext": seccomp},
        "status": {"phase": "Failed", "reason": "Evicted"},
    });
    vec![
        example(Source::Pods, "odd/gated", gated),
        example(Source::Pods, "odd/running", running),
        example(Source::Pods, "odd/leaving", leaving),
        example(Source::FailedPods, "odd/failed", failed),
    ]
}

fn rules() -> Vec<Example> {
    let labels = json!({"pool": ODD, names::BINDING_LABEL: "true", names::RECORDING_LABEL: "true"});
    let sidecar = json!({
        "spec": {
            "podSelector": selector(),
            "namespaceSelector": {"matchLabels": {"pool": ODD}},
            "switch": {"key": "example.com/odd", "namespaces": "OptOut", "pods": "OptOut"},
            "containers": [{"name": "side", "image": "side", "ports": [{"containerPort": 80}], "resources": {"limits": {"memory": "1Mi"}}}],
            "initContainers": [{"name": "first", "image": "side"}],
            "volumes": [{"name": "v", "emptyDir": {}}],
            "volumeMounts": [{"name": "v", "mountPath": "/v"}],
            "env": [{"name": "A", "value": "1"}],
            "imagePullSecrets": [{"name": ODD}],
            "supplyPullSecrets": true,
            "annotations": {"a": "b"},
            "labels": {"a": "b"},
            "placement": "First",
            "order": 1,
            "evictMissed": true,
            "protected": true,
            "sizing": [{"container": "side", "cpu": {"percent": 10, "min": "1m", "max": "1"}}],
            "update": {"strategy": "Evict", "canary": {"percent": 10}, "maxUnavailable": "10%", "maxFailed": 1, "minReadySeconds": 1},
        },
        "status": {
            "pods": {"current": 1, "outdated": 0, "missing": 0},
            "lastGood": {"podSelector": {"matchLabels": {"pool": ODD}}, "containers": [{"name": "side", "image": "old"}]},
            "conditions": ready(),
        },
    });
    let binding = json!({
        "metadata": {"annotations": {names::EVICT_ANNOTATION: "true"}},
        "spec": {"profileRef": {"kind": "AppArmorProfile", "name": ODD}, "image": "app", "podSelector": selector()},
        "status": {"activeWorkloads": ["odd/running"], "conditions": ready()},
    });
    let prerequisite = json!({
        "spec": {
            "nodeSelector": selector(),
            "allOf": [
                {"condition": {"type": "Ready", "status": "True", "defaultStatus": "False", "maxHeartbeatAge": "15m"}},
                {"daemonSet": {"namespace": ODD, "name": ODD}},
                {"resource": {"name": names::SGX_ENCLAVE, "minimum": 200}},
            ],
            "anyOf": [{"csiDriver": "disk"}, {"hostPath": {"path": "/run/odd", "type": "Socket"}}, {"resourceSlice": {"driver": "gpu"}}],
            "maxClosed": "10%",
            "hold": "Continuous",
            "taint": {"key": "example.com/odd", "value": "a", "effect": "NoSchedule"},
            "maxHold": "1h",
        },
        "status": {"waiting": [ODD], "dryRun": {"selected": 1, "toClose": 0, "toOpen": 0, "missingCondition": 0}, "conditions": ready()},
    });
    let profile = json!({"kind": "SeccompProfile", "name": ODD});
    let policy = json!({
        "spec": {
            "namespaceSelector": selector(), "podSelector": selector(), "images": ["app*"], "profileRef": profile,
            "mode": "Required", "allowed": [profile], "priority": 1, "whileDown": "Admit", "evictMissed": true,
        },
        "status": {"pods": {"current": 1, "missing": 0, "optedOut": 0}, "conditions": ready()},
    });
    let recording = json!({
        "spec": {"kind": "SeccompProfile", "recorder": "Bpf", "mergeStrategy": "Containers", "podSelector": selector(), "containers": ["app"]},
        "status": {"activeWorkloads": ["running"], "conditions": ready()},
    });
    vec![
        example(
            Source::Namespaces,
            ODD,
            json!({"metadata": {"labels": labels}}),
        ),
        example(Source::Sidecars, ODD, sidecar),
        example(Source::Bindings, "odd/odd", binding),
        example(Source::Policies, ODD, policy),
        example(Source::Prerequisites, ODD, prerequisite),
        example(Source::Recordings, "odd/odd", recording),
    ]
}

fn leaders_own() -> Vec<Example> {
    let trace = json!({
        "spec": {
            "node": ODD, "namespace": ODD, "recording": ODD, "pod": "running", "podUid": "running", "replica": "0", "container": "app",
            "module": "seccomp", "architecture": "x86_64", "accesses": ["read"], "incomplete": "A gap.", "finished": true,
        },
        "status": {"recordingUid": ODD, "merge": true, "disable": false, "problem": "None."},
    });
    let secret = json!({
        "metadata": {"labels": {names::SUPPLIED_LABEL: "true"}, "ownerReferences": owner("Sidecar")},
        "data": {".dockerconfigjson": "e30="},
    });
    let spod = json!({
        "spec": {"verbosity": 1, "security": {"allowedSyscalls": ["read"]}, "selinux": {"enable": true, "options": {"deniedTypes": ["a_t"]}}},
        "status": {"state": "Running", "conditions": ready()},
    });
    let node_status = json!({
        "metadata": {"ownerReferences": owner("SeccompProfile")},
        "spec": {"nodeName": ODD},
        "status": {"status": "Installed"},
    });
    let summary = json!({"number": 1, "digest": DIGEST, "bytes": [10]}).to_string();
    let history = json!({
        "metadata": {"ownerReferences": owner("SeccompProfile"), "annotations": {names::VERSIONS_ANNOTATION: summary}},
    });
    let ledger = json!({"data": {DIGEST: THEN}});
    let annotations = json!({
        register::KEY: names::DEFAULT_TAINT,
        register::STATUS_KEY: names::DEFAULT_TAINT,
        register::FORMER_KEYS: "example.com/former",
        register::ENTRIES: "example.com/odd:NoSchedule",
    });
    let taints = json!({"metadata": {"annotations": annotations}});
    let mut examples = vec![
        example(
            Source::TaintRegister,
            &format!("berth/{}", register::NAME),
            taints,
        ),
        example(Source::Traces, ODD, trace),
        example(
            Source::Guards,
            ODD,
            json!({"spec": {"failurePolicy": "Fail"}}),
        ),
        example(
            Source::GuardBindings,
            ODD,
            json!({"spec": {"validationActions": ["Deny"]}}),
        ),
        example(Source::Histories, "seccomp.odd", history),
        example(Source::PullSecrets, "berth/odd", secret),
        example(Source::Spods, "odd/spod", spod),
        example(Source::NodeStatuses, ODD, node_status),
        example(Source::Ledger, &format!("berth/{}", names::LEDGER), ledger),
    ];
    for which in Configuration::ALL {
        let service = json!({"name": names::WEBHOOK_SERVICE, "path": "/bindings/mutate"});
        let entry = json!({"name": "odd.berth.operator", "timeoutSeconds": 10, "clientConfig": {"service": service, "caBundle": "e30="}});
        examples.push(example(
            Source::Webhooks(which),
            which.name(),
            json!({"webhooks": [entry]}),
        ));
    }
    examples
}
