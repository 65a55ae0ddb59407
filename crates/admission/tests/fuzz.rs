//! Seeded fuzzing of all that the admission server does with a request: parse, decide, answer.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

use base64::{Engine, prelude::BASE64_STANDARD};
use berth_admission::{Request, Verdict, node, pod};
use berth_api::names;
use berth_index::{Event, Index, Settings, Source};
use berth_mutate::{
    Draft, Rules,
    binding::Binding,
    confine::Selection,
    devices::{Devices, Mappings},
    sidecar::{DefaultResources, Sidecar},
};
use berth_profile::Policy;
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

fn review() -> Value {
    let marker = json!({"digest": "0000000000000000", "placement": "First", "order": 0, "containers": ["old"], "volumes": ["v"]});
    let context = json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "operator/own.json"}, "seLinuxOptions": {"level": "s0"}});
    let container = |name| {
        let mounts = [json!({"name": "v", "mountPath": "/v"})];
        json!({"name": name, "image": "app", "env": [{"name": "A", "value": "1"}], "volumeMounts": mounts, "securityContext": context, "resources": {"limits": {"sgx.intel.com/epc": "1Mi", "fpga.intel.com/f": 2}}})
    };
    let pod = json!({
        "metadata": {"labels": {"a": "b"}, "annotations": {"sgx.intel.com/quote-provider": "aesmd", "sidecar.berth.operator/rule": marker.to_string()}},
        "spec": {
            "containers": [container("app")],
            "initContainers": [container("old")],
            "ephemeralContainers": [container("debug")],
            "volumes": [{"name": "v"}],
            "imagePullSecrets": [{"name": "s"}],
            "schedulingGates": [{"name": "other"}],
            "taints": [{"key": "k", "effect": "NoSchedule"}],
            "securityContext": context,
        },
    });
    json!({"request": {"uid": "1", "namespace": "default", "object": pod, "oldObject": {"spec": {}}}})
}

/// A cluster that has nothing but the agent's DaemonSet.
fn index_with_agent() -> Index {
    let now = Timestamp::UNIX_EPOCH;
    let mut index = Index::new(Settings::default(), Policy::default(), now);
    let agent =
        json!({"metadata": {"name": names::AGENT, "namespace": "berth"}, "spec": {"template": {}}});
    let agent = index.read(Source::DaemonSets, &agent.to_string());
    index.apply(agent.into(), now);
    for source in Source::shared() {
        index.apply(Event::Listed(source), now);
    }
    assert!(index.nodes().agent().is_some());
    index
}

/// Replaces one value, anywhere.
fn damage(rng: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Array(list) => list.iter_mut().collect(),
        Value::Object(map) => map.values_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = rng.choice(children).filter(|_| rng.u8(..8) > 0) {
        return damage(rng, child);
    }
    let odd = [
        json!(null),
        json!(-1),
        json!(1e300),
        json!(""),
        json!("~/é"),
        json!([]),
        json!([[null]]),
        json!({"0": {}}),
    ];
    *value = rng.choice(odd).unwrap();
}

fn verdicts(request: &Request, rules: &Rules<'_>, index: &Index) -> [Verdict; 3] {
    let mutate = || {
        let mut draft = Draft::new(request.object.clone());
        rules.apply(&mut draft)?;
        let pod = pod::read(draft.pod())?;
        pod::assess(&pod, index).gate(&mut draft, &pod);
        Ok(Verdict::mutate(draft))
    };
    let mut ephemeral = Draft::new(request.object.clone());
    let selection = Selection::new(
        &request.object,
        &rules.namespace,
        &rules.policies,
        rules.bindings.iter().copied(),
    );
    selection.bind_ephemeral(&mut ephemeral, &request.old_object);
    let _ = selection.confine_ephemeral(&mut ephemeral, &request.old_object);
    [
        mutate().unwrap_or_else(|refusal| refusal),
        Verdict::mutate(ephemeral),
        node::close(&request.object, index, true, Timestamp::UNIX_EPOCH),
    ]
}

/// A rule that reads all that it can of the pod.
fn sensor() -> Sidecar {
    let spec = json!({
        "allPods": true,
        "protected": true,
        "shareProcessNamespace": true,
        "containers": [{"name": "sensor", "image": "sensor"}],
        "fromApp": {"env": ["A", "B"], "mounts": ["v", "w"], "nameAs": "NAME", "imageAs": "IMAGE"},
        "extendEnv": [{"name": "B", "append": "b"}],
        "wrap": {"prefix": ["run"], "withoutCommand": "Skip"},
        "sizing": [{"container": "sensor", "cpu": {"percent": 10, "min": "1m", "max": 1}}],
    });
    Sidecar::new("sensor", &spec).unwrap()
}

#[test]
fn no_request_crashes_admission_or_gets_a_patch_that_fails() {
    let spec = json!({
        "allPods": true,
        "placement": "First",
        "containers": [{"name": "side", "image": "app"}],
        "volumes": [{"name": "v", "emptyDir": {}}],
        "env": [{"name": "A", "value": "2"}],
        "volumeMounts": [{"name": "v", "mountPath": "/w"}],
        "imagePullSecrets": [{"name": "t"}],
        "labels": {"c": "d"},
    });
    let sidecar = Sidecar::new("rule", &spec).unwrap();
    let sensor = sensor();
    let bindings = [
        ("SeccompProfile", "app"),
        ("SelinuxProfile", "app"),
        ("AppArmorProfile", "*"),
    ]
    .map(|(kind, image)| {
        Binding::new(
            kind,
            &json!({"profileRef": {"kind": kind, "name": "p"}, "image": image}),
        )
        .unwrap()
    });
    let (devices, mut mappings) = (
        Devices {
            sgx: true,
            fpga: true,
            provision_namespaces: None,
        },
        Mappings::default(),
    );
    mappings.add(
        "AcceleratorFunction",
        "f",
        &json!({"interfaceId": "0123abcd", "afuId": "4567ef01", "mode": "region"}),
    );
    let namespace = [(names::BINDING_LABEL.into(), String::new())].into();
    let spec = json!({"allPods": true, "images": ["app*"], "profileRef": {"kind": "AppArmorProfile", "name": "q"}, "mode": "Required"});
    let policies = [berth_mutate::policy::Policy::new("policy", &spec)
        .unwrap()
        .into()]
    .into_iter()
    .collect();
    let rules = Rules {
        default_resources: DefaultResources::default(),
        policies,
        namespace,
        sidecars: vec![&sidecar, &sensor],
        bindings: bindings.iter().collect(),
        devices,
        mappings,
    };
    let index = index_with_agent();

    let (mut unreadable, mut refused, mut patched) = (0, 0, 0);
    for seed in 0..10_000 {
        let (rng, mut review) = (&mut Rng::with_seed(seed), review());
        (0..rng.u8(..6)).for_each(|_| damage(rng, &mut review["request"]["object"]));
        let mut body = review.to_string().into_bytes();
        if seed % 4 == 0 {
            let at = rng.usize(..body.len());
            body[at] = rng.u8(..);
        }
        let Ok(request) = Request::parse(&body) else {
            unreadable += 1;
            continue;
        };
        for verdict in verdicts(&request, &rules, &index) {
            let response = &request.answer(&verdict)["response"];
            refused += u32::from(response["allowed"] == false);
            if let Some(patch) = response["patch"].as_str() {
                let patch: json_patch::Patch =
                    serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
                assert!(
                    json_patch::patch(&mut request.object.clone(), &patch).is_ok(),
                    "seed {seed}"
                );
                patched += 1;
            }
        }
    }
    assert!(
        unreadable > 100 && refused > 100 && patched > 100,
        "{unreadable} {refused} {patched}"
    );
    assert!(
        Request::parse(
            format!(
                r#"{{"request":{{"uid":"1","object":{}"#,
                "[".repeat(1 << 20)
            )
            .as_bytes()
        )
        .is_err()
    );
}

#[test]
fn the_twin_refuses_a_pod_that_lost_its_gate() {
    let index = index_with_agent();
    let mut draft = Draft::new(review()["request"]["object"].take());
    let before = pod::read(draft.pod()).unwrap();
    assert!(
        pod::assess(&before, &index)
            .verify(&before)
            .refusal
            .unwrap()
            .contains(names::GATE)
    );
    pod::assess(&before, &index).gate(&mut draft, &before);
    let after = pod::read(draft.pod()).unwrap();
    assert_eq!(
        pod::assess(&after, &index).verify(&after),
        Verdict::default()
    );
}
