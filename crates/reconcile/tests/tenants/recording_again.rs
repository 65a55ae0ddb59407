//! What a recording leaves alone, and what it puts beside that.

use berth_api::{names, recording::Method};
use berth_index::{Key, Source, rules::Trace};
use berth_reconcile::{
    Write,
    recording::{self, Folded, Names, Stored, User},
};
use serde_json::{Value, json};

use crate::{cluster::*, results::*};

type SpecNaming = fn(&str) -> Value;

const NEXT: &str = "payments-api-next";

fn later_run(syscall: &str) -> Trace {
    let mut trace = trace(syscall);
    trace.status.as_mut().unwrap().recording_uid = "second-run".into();
    trace
}

fn first_result() -> Value {
    fold(&Cluster::without_tenants(), &trace("mkdir"), &[]).unwrap()
}

fn folded(cluster: &Cluster, trace: &Trace, stored: &Stored) -> Folded {
    let names = Names::of(trace).unwrap();
    recording::fold(&cluster.index, trace, &names, stored, NOW).unwrap()
}

fn annotation<'a>(profile: &'a Value, key: &str) -> &'a str {
    let value = &profile["metadata"]["annotations"][key];
    value.as_str().unwrap_or_default()
}

fn allows(profile: &Value, syscall: &str) -> bool {
    let names = profile["spec"]["syscalls"][0]["names"].as_array();
    names.unwrap().contains(&json!(syscall))
}

fn edited(mut result: Value) -> Value {
    result["spec"]["defaultAction"] = "SCMP_ACT_KILL".into();
    result
}

#[test]
fn a_result_that_nothing_relies_on_is_added_to_by_replicas_and_replaced_by_a_later_run() {
    let (cluster, mut first) = (Cluster::without_tenants(), first_result());
    // Neither the API server's defaults nor a label are an edit.
    first["spec"]["state"] = "Enabled".into();
    first["metadata"]["managedFields"] = json!([
        {"manager": "berth", "fieldsV1": {"f:spec": {}}},
        {"manager": "kubectl-label", "fieldsV1": {"f:metadata": {}}},
    ]);
    let merged = fold(&cluster, &trace("rmdir"), &[&first]).unwrap();
    assert!(name(&merged) == USUAL && allows(&merged, "mkdir") && allows(&merged, "rmdir"));
    let replaced = fold(&cluster, &later_run("rmdir"), &[&first]).unwrap();
    assert!(name(&replaced) == USUAL && !allows(&replaced, "mkdir"));
}

#[test]
fn a_result_in_use_is_left_alone_and_the_difference_is_shown() {
    let first = first_result();
    let mut child = json!({"metadata": {"name": "child"}, "spec": built_on(USUAL)});
    child["metadata"]["annotations"][names::RECORDED_IN_ANNOTATION] = "guest".into();
    let own = |spec: Value| Cluster::without_tenants().object("guest/own", &spec);
    let policy = Cluster::without_tenants().object("all", &policy_of(USUAL));
    for (source, user, expected, reason) in [
        (Source::Pods, own(pod_under(USUAL)), NEXT, "in use by a pod"),
        (
            Source::Bindings,
            own(binding_of(USUAL)),
            NEXT,
            "a ProfileBinding",
        ),
        (SECCOMP, child, NEXT, "in use by another profile"),
        (Source::Policies, policy, QUALIFIED, "names payments-api"),
    ] {
        let mut cluster = Cluster::without_tenants();
        cluster.store(SECCOMP, &first);
        cluster.store(source, &user);
        let Folded {
            profile, events, ..
        } = folded(&cluster, &later_run("rmdir"), &stored(&[&first]));
        let result = profile.unwrap();
        assert_eq!(name(&result), expected);

        let spec = json!({"kind": "SeccompProfile", "recorder": "Bpf", "podSelector": {}});
        cluster.put(Source::Recordings, "guest/payments", &spec);
        cluster.store(SECCOMP, &result);
        let status = cluster.status(&Key::Recording("guest/payments".into()));
        let (lost, gained) = ("mkdir: was allowed; is denied", "rmdir: was denied");
        for told in [&status, &events[1].message] {
            assert_mentions(
                told,
                &[reason, expected, lost, gained, "berth profile diff"],
            );
        }
    }
}

#[test]
fn a_profile_that_someone_has_taken_over_is_left_alone() {
    let with = |field: &str, value: Value| {
        let mut result = first_result();
        result["metadata"][field] = value;
        result
    };
    let mut applied = first_result();
    applied["metadata"]["annotations"][names::LAST_APPLIED_ANNOTATION] = "{}".into();
    let applier = json!([{"manager": "flux", "operation": "Apply", "fieldsV1": {"f:spec": {}}}]);
    let of_the_release = json!({names::RECORDED_BY_ANNOTATION: "first-run"});
    for (profile, expected, reason) in [
        (edited(first_result()), NEXT, "was edited"),
        (applied, NEXT, "applied from a manifest"),
        (
            with("managedFields", applier),
            NEXT,
            "applied from a manifest",
        ),
        (with("annotations", json!({})), NEXT, "not this recording's"),
        (with("deletionTimestamp", json!(NOW)), NEXT, "being deleted"),
        (with("annotations", of_the_release), QUALIFIED, "is shared"),
    ] {
        let result = fold(&Cluster::without_tenants(), &trace("rmdir"), &[&profile]).unwrap();
        assert_eq!(name(&result), expected, "{reason}");
        assert_mentions(
            annotation(&result, names::NAMED_BECAUSE_ANNOTATION),
            &[reason],
        );
        assert_mentions(
            annotation(&result, names::DIFFERENCE_ANNOTATION),
            &[USUAL, "rmdir"],
        );
    }
}

#[test]
fn results_beside_a_profile_do_not_pile_up() {
    for (cluster, ending) in [
        (Cluster::without_tenants(), ""),
        (Cluster::with_tenants(), "--in--guest"),
    ] {
        let mut kept: Vec<Value> = Vec::new();
        for expected in [USUAL, NEXT, "payments-api-next-2"] {
            let mut profiles = Vec::from_iter(&kept);
            let result = fold(&cluster, &trace("mkdir"), &profiles).unwrap();
            profiles.push(&result);
            let again = fold(&cluster, &later_run("rmdir"), &profiles).unwrap();
            assert_eq!(
                [name(&result), name(&again)],
                [&format!("{expected}{ending}"); 2]
            );
            kept.push(edited(again));
        }
        let problem = fold(&cluster, &trace("mkdir"), &Vec::from_iter(&kept)).unwrap_err();
        assert_mentions(
            &problem,
            &[USUAL, "was edited", "until one of them is deleted"],
        );
    }
}

#[test]
fn replicas_that_end_after_the_result_was_bound_merge_beside_it() {
    let (mut cluster, first) = (Cluster::without_tenants(), first_result());
    cluster.put(Source::Bindings, "guest/own", &binding_of(USUAL));
    let nothing_new = folded(&cluster, &trace("mkdir"), &stored(&[&first]));
    assert_eq!(nothing_new.profile, None);
    let second = fold(&cluster, &trace("rmdir"), &[&first]).unwrap();
    cluster.delete(Source::Bindings, "guest/own");
    let third = fold(&cluster, &trace("fsync"), &[&first, &second]).unwrap();
    assert_eq!(name(&third), NEXT);
    assert!(
        ["mkdir", "rmdir", "fsync"]
            .iter()
            .all(|call| allows(&third, call))
    );
}

#[test]
fn a_user_that_only_a_fresh_read_finds_keeps_the_result_too() {
    let (mut cluster, first) = (Cluster::without_tenants(), first_result());
    let mut stored = stored(&[&first]);
    assert_eq!(folded(&cluster, &trace("mkdir"), &stored).replaces, None);
    let target = folded(&cluster, &trace("rmdir"), &stored).replaces.unwrap();
    let users: [(User, SpecNaming); 3] = [
        (User::Binding, binding_of),
        (User::Policy, policy_of),
        (User::Profile, built_on),
    ];
    for (user, naming) in users {
        for named in [USUAL, "other"] {
            let object = cluster.object("user", &naming(named)).to_string();
            assert_eq!(
                target.is_named_in(user, &object),
                named == USUAL,
                "{object}"
            );
        }
    }
    stored.users.insert(target.name, User::Pod);
    let beside = folded(&cluster, &trace("rmdir"), &stored);
    assert_eq!(
        (name(&beside.profile.unwrap()), beside.replaces),
        (NEXT, None)
    );
}

#[test]
fn the_difference_tells_nothing_of_another_namespaces_result() {
    let mut others = trace("keyctl");
    others.spec.namespace = "shop".into();
    let cluster = Cluster::without_tenants();
    let others = fold(&cluster, &others, &[]).unwrap();
    let result = fold(&cluster, &trace("mkdir"), &[&others]).unwrap();
    assert!(name(&result) == QUALIFIED && !result.to_string().contains("keyctl"));
}

#[test]
fn a_result_of_another_module_is_known_again_and_compared_too() {
    let cluster = Cluster::without_tenants();
    for (module, first, second, shown) in [
        (
            "apparmor",
            "capability chown",
            "capability kill",
            "+ capability kill",
        ),
        (
            "selinux",
            "var_log_t file read",
            "var_log_t file write",
            "file write",
        ),
    ] {
        let [mut one, mut other] = [first, second].map(trace);
        one.spec.module = module.into();
        other.spec.module = module.into();
        let mut result = fold(&cluster, &one, &[]).unwrap();
        assert_eq!(name(&fold(&cluster, &other, &[&result]).unwrap()), USUAL);
        result["metadata"]["annotations"][names::LAST_APPLIED_ANNOTATION] = "{}".into();
        let beside = fold(&cluster, &other, &[&result]).unwrap();
        assert_mentions(
            annotation(&beside, names::DIFFERENCE_ANNOTATION),
            &[shown, "--kind"],
        );
    }
}

#[test]
fn a_result_lists_the_conventions_that_were_used_and_says_what_it_cannot_name() {
    let cluster = Cluster::without_tenants();
    for (call, architectures, is_whole) in [
        ("mkdir", &["X86_64"][..], true),
        ("x86/mkdir", &["X86", "X86_64"], true),
        ("x32/mkdir", &["X32", "X86_64"], true),
        ("x86/other syscall 500", &["X86", "X86_64"], false),
        ("mips/mkdir", &["X86_64"], false),
        // The release's word for every 32-bit call.
        ("other 32-bit syscalls", &["X86_64"], false),
    ] {
        let result = fold(&cluster, &trace(call), &[]).unwrap();
        let listed = architectures.iter().map(|one| format!("SCMP_ARCH_{one}"));
        assert_eq!(
            result["spec"]["architectures"],
            json!(listed.collect::<Vec<_>>())
        );
        assert_eq!(allows(&result, "mkdir"), is_whole, "{call}");
        assert_eq!(
            annotation(&result, names::INCOMPLETE_ANNOTATION).contains(call),
            !is_whole
        );
        assert_eq!(allows(&result, "sigreturn"), call.starts_with("x86/"));
        assert!(
            ["restart_syscall", "statx", "clock_gettime"]
                .iter()
                .all(|call| allows(&result, call))
        );
    }
}

#[test]
fn the_recorders_profile_of_an_earlier_release_is_brought_up_to_date() {
    let (mut cluster, key) = (Cluster::without_tenants(), Key::Recorder(Method::Logs));
    let namespace =
        json!({"metadata": {"name": "guest", "labels": {names::RECORDING_LABEL: "true"}}});
    cluster.store(Source::Namespaces, &namespace);
    let spec = json!({"kind": "SeccompProfile", "recorder": "Logs", "podSelector": {}});
    cluster.put(Source::Recordings, "guest/payments", &spec);
    let mut old = cluster.object(
        Method::Logs.profile(),
        &json!({"defaultAction": "SCMP_ACT_LOG"}),
    );
    old["metadata"]["finalizers"] = json!([names::FINALIZER]);
    cluster.store(SECCOMP, &old);
    let Write::Put(mut new) = cluster.effect(&key).unwrap().write else {
        panic!("the profile is not replaced");
    };
    assert_mentions(&new.to_string(), &["SCMP_ARCH_X86", names::FINALIZER]);
    new["spec"]["state"] = "Enabled".into();
    cluster.store(SECCOMP, &new);
    assert!(cluster.effect(&key).is_none());
}
