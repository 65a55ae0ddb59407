use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    replica::Replica,
    step::{Care, Restart, Step},
    workload::{Kind, Workload, budget_against_surge},
};

const CARE: Care = Care {
    min_ready: SignedDuration::from_secs(5),
    allows_downtime: false,
};

fn with(mut object: Value, fields: &Value) -> Value {
    json_patch::merge(&mut object, fields);
    object
}

/// A workload at rest, with these fields merged in.
fn workload(kind: Kind, replicas: u32, fields: &Value) -> Workload {
    let limits = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    let object = json!({
        "metadata": {"generation": 1},
        "spec": {"replicas": replicas, "strategy": {"type": "RollingUpdate", "rollingUpdate": limits}},
        "status": {
            "observedGeneration": 1, "replicas": replicas, "updatedReplicas": replicas,
            "desiredNumberScheduled": replicas, "currentNumberScheduled": replicas, "updatedNumberScheduled": replicas,
        },
    });
    Workload::read(kind, &with(object, fields))
}

fn deployment(replicas: u32) -> Workload {
    workload(Kind::Deployment, replicas, &json!({}))
}

fn pod(name: &str, fields: Value) -> Replica {
    let mut fields = fields;
    fields["metadata"]["name"] = name.into();
    fields["metadata"]["uid"] = name.into();
    Replica::read(&fields)
}

fn ready(name: &str) -> Replica {
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    pod(name, json!({"status": {"conditions": conditions}}))
}

fn unready(name: &str) -> Replica {
    pod(name, json!({}))
}

fn with_container(name: &str, status: &Value) -> Replica {
    let status = with(json!({"name": "app"}), status);
    pod(name, json!({"status": {"containerStatuses": [status]}}))
}

fn backing_off(name: &str, restarts: u32) -> Replica {
    let status = json!({
        "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 159, "reason": "Error"}},
    });
    with_container(name, &status)
}

fn stopping(name: &str) -> Replica {
    let deadline = Timestamp::from_second(30).ok();
    Replica {
        deadline,
        ..ready(name)
    }
}

/// The pods `old1` and `old2` are outdated, and `pinned` is spared.
fn restart(care: Care) -> Restart {
    let outdated = ["old1".into(), "old2".into()];
    Restart::new(care, outdated.into(), ["pinned".into()].into())
}

fn next(restart: &mut Restart, workload: &Workload, pods: &[Replica], second: i64) -> String {
    match restart.next(workload, pods, Timestamp::from_second(second).unwrap()) {
        Step::Done => "done".into(),
        Step::Evict(pod) => format!("evict {}", pod.name),
        Step::Surge(pod) => format!("surge {}", pod.name),
        Step::WaitFor(pod) => format!("wait: {} {}", pod.name, pod.trouble),
        Step::Wait(why) => format!("wait: {why}"),
        Step::Leave(why) => format!("leave: {why}"),
        Step::Fail(pod) => format!("fail: {} {}", pod.name, pod.trouble),
    }
}

/// The step of a new run, once nothing has changed for a while.
fn first(workload: &Workload, pods: &[Replica]) -> String {
    let mut restart = restart(CARE);
    next(&mut restart, workload, pods, 0);
    next(&mut restart, workload, pods, 10)
}

#[test]
fn a_pod_is_evicted_only_once_the_last_replacement_has_stayed_ready() {
    let (mut restart, two) = (restart(CARE), deployment(2));
    let old2 = || ready("old2");
    for (second, pods, step) in [
        (0, vec![ready("old1"), old2()], "evict old1"),
        (1, vec![stopping("old1"), old2()], "wait: old1 is stopping"),
        (2, vec![old2()], "wait: it has 1 of its 2 pods"),
        (3, vec![unready("a"), old2()], "wait: a is not Ready"),
        (
            4,
            vec![ready("a"), old2()],
            "wait: a has not been Ready for 5s",
        ),
        (8, vec![unready("a"), old2()], "wait: a is not Ready"),
        (
            9,
            vec![ready("a"), old2()],
            "wait: a has not been Ready for 5s",
        ),
        (14, vec![ready("a"), old2()], "evict old2"),
        (
            15,
            vec![ready("a"), ready("b")],
            "wait: b has not been Ready for 5s",
        ),
        (20, vec![ready("a"), ready("b")], "done"),
    ] {
        assert_eq!(next(&mut restart, &two, &pods, second), step, "{second}");
    }
}

#[test]
fn a_workloads_own_min_ready_seconds_count() {
    let slow = workload(
        Kind::Deployment,
        2,
        &json!({"spec": {"minReadySeconds": 60}}),
    );
    let step = first(&slow, &[ready("a"), ready("old1")]);
    assert_eq!(step, "wait: a has not been Ready for 1m");
}

#[test]
fn an_only_pod_is_surged_or_left_unless_downtime_is_allowed() {
    let only = [ready("old1")];
    assert_eq!(first(&deployment(1), &only), "surge old1");
    let limits = |limits: Value| json!({"strategy": {"rollingUpdate": limits}});
    for (kind, spec, why) in [
        (Kind::Deployment, json!({"paused": true}), "paused"),
        (
            Kind::Deployment,
            json!({"strategy": {"type": "Recreate"}}),
            "Recreate",
        ),
        (Kind::Deployment, limits(json!({"maxSurge": 0})), "maxSurge"),
        (
            Kind::Deployment,
            limits(json!({"maxUnavailable": 1})),
            "maxSurge",
        ),
        (
            Kind::Deployment,
            limits(json!({"maxUnavailable": "100%"})),
            "maxSurge",
        ),
        (Kind::StatefulSet, json!({}), "only a Deployment"),
        (Kind::ReplicaSet, json!({}), "only a Deployment"),
    ] {
        let single = workload(kind, 1, &json!({"spec": spec}));
        let step = first(&single, &only);
        assert!(step.starts_with("leave") && step.contains(why), "{step}");
        let mut bold = restart(Care {
            allows_downtime: true,
            ..CARE
        });
        assert_eq!(next(&mut bold, &single, &only, 0), "evict old1");
        assert_eq!(first(&single, &[unready("old1")]), "evict old1");
    }
    let daemon_set = workload(Kind::DaemonSet, 1, &json!({}));
    assert_eq!(first(&daemon_set, &only), "evict old1");
}

#[test]
fn a_second_run_adds_nothing_to_what_is_under_way() {
    let unseen = workload(Kind::Deployment, 1, &json!({"metadata": {"generation": 2}}));
    let surging = workload(Kind::Deployment, 1, &json!({"status": {"replicas": 2}}));
    let rolling = "wait: its rollout has not ended";
    assert_eq!(first(&unseen, &[ready("old1")]), rolling);
    assert_eq!(first(&surging, &[ready("a"), ready("old1")]), rolling);
    let step = first(&deployment(2), &[backing_off("a", 3), ready("old1")]);
    assert!(step.starts_with("wait: a has crashed"), "{step}");
}

#[test]
fn a_pod_that_serves_nothing_goes_first_and_a_spared_one_never() {
    assert_eq!(
        first(&deployment(2), &[ready("old1"), unready("old2")]),
        "evict old2"
    );
    assert_eq!(
        first(&deployment(2), &[ready("pinned"), ready("a")]),
        "done"
    );
    let pods = [unready("pinned"), ready("old1")];
    assert_eq!(first(&deployment(2), &pods), "wait: pinned is not Ready");
    assert_eq!(
        first(&workload(Kind::DaemonSet, 2, &json!({})), &pods),
        "evict old1"
    );
}

#[test]
fn an_edit_of_the_template_that_waits_for_a_deletion_is_not_let_in() {
    let pods = [ready("old1"), ready("old2")];
    let set = |strategy: &Value, updated: u32| {
        let fields =
            json!({"spec": {"updateStrategy": strategy}, "status": {"updatedReplicas": updated}});
        workload(Kind::StatefulSet, 2, &fields)
    };
    let on_delete = json!({"type": "OnDelete"});
    assert_eq!(first(&set(&on_delete, 2), &pods), "evict old1");
    assert!(first(&set(&on_delete, 0), &pods).starts_with("leave: its strategy is OnDelete"));
    let partitioned = json!({"rollingUpdate": {"partition": 1}});
    assert_eq!(first(&set(&partitioned, 1), &pods), "evict old1");
    assert!(first(&set(&partitioned, 0), &pods).starts_with("wait"));
}

#[test]
fn a_pod_on_a_dead_node_is_not_waited_for_for_ever() {
    let (mut restart, two) = (restart(CARE), deployment(2));
    let pods = [stopping("old1"), ready("old2"), ready("a")];
    assert_eq!(
        next(&mut restart, &two, &pods, 59),
        "wait: old1 is stopping"
    );
    assert_eq!(next(&mut restart, &two, &pods, 65), "evict old2");
}

#[test]
fn a_new_pod_that_fails_stops_the_restart_and_says_why() {
    let ended = json!({"state": {"terminated": {"exitCode": 1, "reason": "Error"}}});
    let refused =
        json!({"state": {"waiting": {"reason": "RunContainerError", "message": "no execve"}}});
    let pulling = json!({"state": {"waiting": {"reason": "ErrImagePull"}}});
    let set_up = json!({"name": "setup", "state": {"terminated": {"exitCode": 0}}});
    let unplaced = json!([{"type": "PodScheduled", "status": "False", "message": "no room"}]);
    for (new, step) in [
        (
            with_container("a", &ended),
            "fail: a has crashed: its container app ended with exit code 1 (Error)",
        ),
        (
            backing_off("a", 0),
            "fail: a has crashed: its container app ended with exit code 159 (Error)",
        ),
        (
            with_container("a", &refused),
            "fail: a cannot start its container app: RunContainerError, no execve",
        ),
        (
            pod(
                "a",
                json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}}),
            ),
            "fail: a has failed: OutOfcpu",
        ),
        (
            with_container("a", &pulling),
            "wait: a has not started: ErrImagePull",
        ),
        (
            pod("a", json!({"spec": {"schedulingGates": [{"name": "g"}]}})),
            "wait: a is held by the scheduling gate g",
        ),
        (
            pod("a", json!({"status": {"conditions": unplaced}})),
            "wait: a has no node: no room",
        ),
        (
            pod("a", json!({"status": {"initContainerStatuses": [set_up]}})),
            "wait: a is not Ready",
        ),
    ] {
        let (mut restart, two) = (restart(CARE), deployment(2));
        next(&mut restart, &two, &[ready("old1"), ready("old2")], 0);
        assert_eq!(next(&mut restart, &two, &[new, ready("old2")], 1), step);
    }
}

#[test]
fn a_pod_that_crashed_earlier_may_recover_but_not_crash_again() {
    let (mut restart, two) = (restart(CARE), deployment(2));
    let mut look = |a: Replica, second| next(&mut restart, &two, &[a, ready("old1")], second);
    assert!(look(backing_off("a", 3), 0).starts_with("wait"));
    let running = with_container("a", &json!({"restartCount": 4, "state": {"running": {}}}));
    assert!(look(running, 1).starts_with("wait"));
    assert!(look(backing_off("a", 4), 2).starts_with("fail"));
}

#[test]
fn a_surge_honours_a_budget_that_is_not_met_or_lets_no_pod_stop() {
    let forbids = |fields: Value| {
        let budget = json!({
            "spec": {"selector": {"matchLabels": {"app": "web"}}},
            "status": {"currentHealthy": 1, "desiredHealthy": 1},
        });
        budget_against_surge(&[with(budget, &fields)], &json!({"app": "web"})).is_some()
    };
    assert!(!forbids(json!({"spec": {"minAvailable": 1}})));
    assert!(forbids(json!({"status": {"desiredHealthy": 2}})));
    assert!(forbids(json!({"spec": {"maxUnavailable": 0}})));
    assert!(forbids(json!({"spec": {"maxUnavailable": "0%"}})));
    assert!(!forbids(
        json!({"spec": {"maxUnavailable": 0, "selector": null}})
    ));
    let other = json!({"matchLabels": {"app": "db"}});
    assert!(!forbids(
        json!({"spec": {"maxUnavailable": 0, "selector": other}})
    ));
}
