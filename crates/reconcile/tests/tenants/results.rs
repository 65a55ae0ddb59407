//! What a recording's result is called, and who can use it.

use berth_api::{
    names,
    recording::{TraceSpec, TraceStatus},
};
use berth_index::{
    Identity, Key, Source,
    profiles::{Fault, Quota},
    rules::Trace,
};
use berth_reconcile::{
    pod::release,
    recording::{self, Names, Stored},
};
use serde_json::{Value, json};

use crate::cluster::*;

pub const USUAL: &str = "payments-api";
pub const QUALIFIED: &str = "payments-api--in--guest";

pub fn trace(syscall: &str) -> Trace {
    Trace {
        id: Identity::absent("trace"),
        spec: TraceSpec {
            namespace: "guest".into(),
            recording: "payments".into(),
            container: "api".into(),
            module: "seccomp".into(),
            architecture: "SCMP_ARCH_X86_64".into(),
            accesses: [syscall.into()].into(),
            finished: true,
            ..TraceSpec::default()
        },
        status: Some(TraceStatus {
            recording_uid: "first-run".into(),
            merge: true,
            ..TraceStatus::default()
        }),
    }
}

pub fn stored(profiles: &[&Value]) -> Stored {
    let named = |one: &&Value| (name(one).to_owned(), (*one).clone());
    Stored {
        profiles: profiles.iter().map(named).collect(),
        ..Stored::default()
    }
}

pub fn fold(cluster: &Cluster, trace: &Trace, profiles: &[&Value]) -> Result<Value, String> {
    let names = Names::of(trace)?;
    let folded = recording::fold(&cluster.index, trace, &names, &stored(profiles), NOW)?;
    Ok(folded.profile.unwrap())
}

pub fn name(profile: &Value) -> &str {
    profile["metadata"]["name"].as_str().unwrap()
}

pub fn policy_of(profile: &str) -> Value {
    json!({"allPods": true, "whileDown": "Refuse", "profileRef": {"kind": "SeccompProfile", "name": profile}})
}

pub fn shared(mut result: Value) -> Value {
    let annotations = result["metadata"]["annotations"].as_object_mut().unwrap();
    annotations.remove(names::RECORDED_IN_ANNOTATION).unwrap();
    result
}

#[test]
fn the_usual_name_is_left_to_whatever_names_it_in_another_namespace() {
    for (source, key, spec, expected) in [
        (Source::Pods, "guest/own", pod_under(USUAL), USUAL),
        (Source::Bindings, "guest/own", binding_of(USUAL), USUAL),
        (Source::Pods, "shop/web", pod_under(USUAL), QUALIFIED),
        (Source::Bindings, "shop/web", binding_of(USUAL), QUALIFIED),
        (SECCOMP, "platform", built_on(USUAL), QUALIFIED),
        (Source::Policies, "all", policy_of(USUAL), QUALIFIED),
    ] {
        let mut cluster = Cluster::without_tenants();
        cluster.put(source, key, &spec);
        let result = fold(&cluster, &trace("read"), &[]).unwrap();
        assert_eq!(name(&result), expected, "{source:?} {key}");
    }
}

#[test]
fn whoever_comes_later_cannot_use_a_result_until_it_is_shared() {
    let mut cluster = Cluster::without_tenants();
    let result = fold(&cluster, &trace("read"), &[]).unwrap();
    cluster.store(SECCOMP, &result);
    cluster.profile("platform", &built_on(USUAL));
    cluster.put(Source::Bindings, "shop/web", &binding_of(USUAL));
    let waits = |cluster: &Cluster, namespace: &str| {
        release::foreign(&cluster.index, namespace, &file(USUAL)).is_some()
    };
    assert!(waits(&cluster, "shop") && !waits(&cluster, "guest"));
    assert_eq!(cluster.reason("platform"), Some(Fault::FORBIDDEN_BASE));

    let result = shared(result);
    cluster.store(SECCOMP, &result);
    assert!(cluster.dirty.contains(&Key::Binding("shop/web".into())));
    assert!(!waits(&cluster, "shop") && cluster.reason("platform").is_none());

    // From then on it is out of the recording's reach, even while nothing uses it.
    let again = fold(&Cluster::without_tenants(), &trace("bpf"), &[&result]).unwrap();
    assert_eq!(name(&again), QUALIFIED);
}

#[test]
fn a_namespace_cannot_record_the_profile_that_a_policy_gives_it() {
    let mut cluster = Cluster::without_tenants();
    let result = fold(&cluster, &trace("read"), &[]).unwrap();
    cluster.store(SECCOMP, &result);
    let mut pod = pod_under(USUAL);
    pod["schedulingGates"] = json!([{"name": names::GATE}]);
    cluster.put(Source::Pods, "guest/own", &pod);
    cluster.put(Source::Policies, "all", &policy_of(USUAL));
    let gate = Key::Gate("guest/own".into());
    assert!(cluster.dirty.contains(&gate));
    assert_mentions(
        &cluster.effect(&gate).unwrap().events[0].message,
        &["ProfilePolicy all", "kubectl annotate"],
    );

    cluster.put(Source::Policies, "other", &policy_of(QUALIFIED));
    let problem = fold(&cluster, &trace("read"), &[&result]).unwrap_err();
    assert_mentions(&problem, &["A ProfilePolicy names"]);
}

#[test]
fn a_result_that_changes_its_name_loses_no_replica_and_keeps_the_new_name() {
    let mut cluster = Cluster::without_tenants();
    let first = fold(&cluster, &trace("mkdir"), &[]).unwrap();
    cluster.put(Source::Pods, "shop/web", &pod_under(USUAL));
    let second = fold(&cluster, &trace("rmdir"), &[&first]).unwrap();
    cluster.delete(Source::Pods, "shop/web");
    let third = fold(&cluster, &trace("fsync"), &[&first, &second]).unwrap();
    assert_eq!(name(&third), QUALIFIED);
    assert_mentions(&third["spec"].to_string(), &["mkdir", "rmdir", "fsync"]);

    let spec = json!({"kind": "SeccompProfile", "recorder": "Bpf", "podSelector": {}});
    cluster.put(Source::Recordings, "guest/payments", &spec);
    cluster.store(SECCOMP, &third);
    let key = Key::Recording("guest/payments".into());
    assert!(cluster.dirty.contains(&key));
    assert_mentions(
        &cluster.status(&key),
        &[QUALIFIED, "outside this namespace names payments-api"],
    );
}

#[test]
fn no_choice_of_names_reaches_a_profile_of_berth_or_of_another_namespace() {
    let cluster = Cluster::without_tenants();
    for (recording, container) in [
        ("berth-recording", "bpf"),
        ("oci", "0123456789abcdef"),
        ("web", "api--in--shop"),
        ("payments", "api.json"),
    ] {
        let mut trace = trace("read");
        trace.spec.recording = recording.into();
        trace.spec.container = container.into();
        let result = fold(&cluster, &trace, &[]).unwrap();
        assert_eq!(file(name(&result)).namespace(), Some("guest"));
    }
    let mut trace = trace("read");
    trace.spec.namespace = "guest--in--shop".into();
    let problem = fold(&Cluster::with_tenants(), &trace, &[]).unwrap_err();
    assert_mentions(&problem, &["would not be this namespace's"]);
}

#[test]
fn with_tenants_a_result_is_under_the_ceiling_or_else_disabled() {
    let mut cluster = Cluster::with_tenants();
    let result = fold(&cluster, &trace("kexec_load"), &[]).unwrap();
    cluster.store(SECCOMP, &result);
    assert_eq!(cluster.reason(QUALIFIED), Some(Fault::OVER_CEILING));

    let mut apparmor = trace("capability chown");
    apparmor.spec.module = "apparmor".into();
    let result = fold(&cluster, &apparmor, &[]).unwrap();
    assert_eq!(name(&result), QUALIFIED);
    assert_eq!(result["spec"]["state"], "Disabled");
}

#[test]
fn unmerged_results_stop_at_the_quota() {
    for (mut cluster, quota) in [
        (Cluster::without_tenants(), Quota::OF_RESULTS),
        (Cluster::with_tenants(), QUOTA),
    ] {
        let mut replica = trace("read");
        replica.status.as_mut().unwrap().merge = false;
        let mut last = Value::Null;
        for n in 0..quota.profiles {
            replica.spec.replica = n.to_string();
            last = fold(&cluster, &replica, &[]).unwrap();
            cluster.store(SECCOMP, &last);
        }
        assert!(fold(&cluster, &replica, &[&last]).is_ok());
        replica.spec.replica = "more".into();
        let problem = fold(&cluster, &replica, &[]).unwrap_err();
        assert_mentions(&problem, &["wait for room", "mergeStrategy"]);
    }
}

#[test]
fn only_so_many_traces_of_a_namespace_wait() {
    let (mut cluster, waiting) = (Cluster::without_tenants(), trace("read"));
    for n in 0..50 {
        assert!(recording::may_wait(&cluster.index, &waiting));
        let mut other = cluster.object(&format!("t{n}"), &json!(waiting.spec));
        other["status"] = json!({"problem": "no room"});
        cluster.store(Source::Traces, &other);
    }
    assert!(!recording::may_wait(&cluster.index, &waiting));
    let mut elsewhere = waiting;
    elsewhere.spec.namespace = "shop".into();
    assert!(recording::may_wait(&cluster.index, &elsewhere));
}
