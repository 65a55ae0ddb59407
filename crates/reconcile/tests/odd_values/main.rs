//! Values that the API server accepts and our types may not, in every field of every watched kind.
//!
//! More is tried than a schema lets through, because a CRD can be older or newer than the controller.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

mod cluster;
mod examples;
mod values;

use std::collections::BTreeSet;

use berth_api::{Module, ProfileFile};
use berth_index::{Index, Key, Source};
use berth_reconcile::{Request, State, Write, inspect, reconcile, recording};
use fastrand::Rng;

use cluster::now;
use examples::Example;
use values::{Change, Type, changes_of};

const SEEDS: u64 = 200;

/// Names the case if an assertion or the product panics while this lives.
struct Case(String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the case: {}", self.0);
        }
    }
}

fn describe(example: &Example, change: &Change) -> String {
    format!(
        "{:?} {}: {}",
        example.source,
        example.key,
        change.describe()
    )
}

fn is_in(index: &Index, example: &Example) -> bool {
    let (key, rules) = (example.key.as_str(), index.rules());
    match example.source {
        Source::Profiles(_) => index.catalog().get(key).is_some(),
        Source::Published => index.published().stored(key).is_some(),
        Source::Histories => index.history(key).is_some(),
        Source::Nodes => index.nodes().get(key).is_some(),
        Source::Reports => index.nodes().reports().any(|(name, _)| **name == *key),
        Source::DaemonSets => rules.daemon_sets().contains_key(key),
        Source::Namespaces => rules.namespace(key).is_some(),
        Source::Sidecars => rules.sidecars().contains_key(key),
        Source::Bindings => rules.bindings().contains_key(key),
        Source::Policies => rules.policies().contains_key(key),
        Source::Prerequisites => rules.prerequisites().contains_key(key),
        Source::Pods => index.pods().get(key).is_some(),
        Source::FailedPods => index.pods().failed().contains_key(key),
        Source::CsiNodes => !index.nodes().get(key).unwrap().csi_drivers().is_empty(),
        Source::Slices => index.slices().of(key).next().is_some(),
        Source::TaintRegister => index.own_taints().register().is_some(),
        Source::Ledger => rules.ledger().is_some(),
        Source::Webhooks(which) => rules.webhooks(which).is_some(),
        Source::PullSecrets => rules.secret(key).is_some(),
        Source::Guards | Source::GuardBindings => rules.has_guard(example.source, key),
        Source::Spods => rules.spods().contains_key(key),
        Source::NodeStatuses => rules.node_statuses().contains_key(key),
        Source::Recordings => rules.recordings().contains_key(key),
        Source::Traces => rules.traces().contains_key(key),
    }
}

fn is_unreadable(index: &Index, example: &Example) -> bool {
    let mut unreadable = index.watches().unreadable();
    unreadable.any(|(source, key, _)| source == example.source && **key == *example.key)
}

/// Any time has to be read. So has any string in the kinds that pods and nodes are judged by.
fn must_be_read(example: &Example, change: &Change) -> bool {
    let takes_any_string = matches!(
        example.source,
        Source::Pods | Source::FailedPods | Source::Nodes | Source::DaemonSets | Source::Namespaces
    );
    change.type_ == Type::Time || (change.type_ == Type::String && takes_any_string)
}

/// A failed pod without a device, a `CSINode` without a driver, a slice for no such node, and a policy's binding that
/// does not deny leave no trace.
fn may_lose_its_interest(example: &Example, change: &Change) -> bool {
    if matches!(example.source, Source::GuardBindings | Source::Slices) {
        return change.field.starts_with("/spec");
    }
    matches!(example.source, Source::FailedPods | Source::CsiNodes)
        && change.type_ == Type::Any
        && change.field.starts_with("/spec")
}

/// The key of the status of a profile or rule whose spec is at fault.
fn invalid_status(index: &Index, example: &Example) -> Option<Key> {
    let (key, rules, catalog) = (example.key.as_str(), index.rules(), index.catalog());
    let (is_invalid, status): (bool, fn(_) -> Key) = match example.source {
        Source::Profiles(_) => (
            catalog.version(catalog.get(key)?).is_err(),
            Key::ProfileStatus,
        ),
        Source::Sidecars => (rules.sidecars().get(key)?.rule.spec.is_err(), Key::Sidecar),
        Source::Bindings => (rules.bindings().get(key)?.spec.is_err(), Key::Binding),
        Source::Policies => (rules.policies().get(key)?.rule.spec.is_err(), Key::Policy),
        Source::Prerequisites => (
            rules.prerequisites().get(key)?.rule.spec.is_err(),
            Key::Prerequisite,
        ),
        Source::Recordings => (rules.recordings().get(key)?.spec.is_err(), Key::Recording),
        _ => return None,
    };
    is_invalid.then(|| status(key.into()))
}

fn assert_says_not_ready(index: &Index, key: &Key) {
    let effect = reconcile(key, index, &State::default(), now()).effect;
    let status = match effect.map(|effect| effect.write) {
        Some(Write::Status(status)) => Some(status),
        _ => None,
    };
    let status = status.unwrap();
    let mut conditions = status["conditions"].as_array().unwrap().iter();
    assert!(
        conditions.any(|one| one["type"] == "Ready" && one["status"] == "False"),
        "{status}"
    );
}

/// The API server stores such a time if it is given with an offset, but refuses a write that has it in UTC.
fn assert_has_no_time_before_year_zero(request: &Request) {
    let body = request.body.to_string();
    for start in [r#""timeAdded":"-"#, r#""lastTransitionTime":"-"#] {
        assert!(!body.contains(start), "{body}");
    }
}

/// Works out all that would be written or counted, which must not panic.
fn reconcile_each(index: &Index, keys: Vec<Key>) {
    for key in BTreeSet::from_iter(keys) {
        if let Some(effect) = reconcile(&key, index, &State::default(), now()).effect {
            if let Some(request) = Request::of(effect.source, &effect.target, &effect.write) {
                assert_has_no_time_before_year_zero(&request);
            }
            if let Write::Finish(trace) = &effect.write
                && let Ok(names) = recording::Names::of(trace)
            {
                recording::fold(index, trace, &names, &recording::Stored::default(), now()).ok();
            }
        }
    }
    inspect::Summary::of(index, now());
    inspect::shortfalls(index, now());
}

#[test]
fn every_watch_has_an_example_that_is_read_and_valid() {
    let examples = examples::all();
    let sources: BTreeSet<Source> = examples.iter().map(|example| example.source).collect();
    assert_eq!(
        sources,
        BTreeSet::from_iter(Source::of_leader(&cluster::settings()))
    );
    let mut index = cluster::with(&examples);
    for example in &examples {
        assert!(is_in(&index, example), "{:?}", example.source);
        assert_eq!(invalid_status(&index, example), None);
    }
    cluster::assert_healthy_objects_get_their_writes(&cluster::drain(&mut index));
}

#[test]
fn each_odd_value_is_read_or_reported_and_costs_no_other_object_its_place() {
    let examples = examples::all();
    let mut index = cluster::with(&examples);
    let (mut unreadable, mut invalid) = (0, 0);
    for example in &examples {
        for change in changes_of(&example.object) {
            let _case = Case(describe(example, &change));
            let mut object = example.object.clone();
            change.apply(&mut object);
            cluster::delete(&mut index, example);
            let dirty = cluster::put(&mut index, example.source, &object);
            reconcile_each(&index, dirty);

            if is_unreadable(&index, example) {
                assert!(!must_be_read(example, &change), "it cannot be read");
                unreadable += 1;
            } else {
                assert!(is_in(&index, example) || may_lose_its_interest(example, &change));
            }
            if let Some(status) = invalid_status(&index, example) {
                assert_says_not_ready(&index, &status);
                invalid += 1;
            }
        }
        cluster::put(&mut index, example.source, &example.object);
        assert_eq!(index.watches().unreadable().count(), 0);
        assert!(examples.iter().all(|other| is_in(&index, other)));
    }
    assert!(unreadable > 100 && invalid > 100, "{unreadable} {invalid}");
    cluster::assert_healthy_objects_get_their_writes(&cluster::drain(&mut index));
}

#[test]
fn a_pod_holds_its_profile_whatever_its_times_and_managed_fields_are() {
    let examples = examples::all();
    let mut index = cluster::with(&[]);
    let file = ProfileFile::of(Module::Seccomp, "odd").unwrap();
    let mut tried = 0;
    for pod in examples.iter().filter(|one| one.source == Source::Pods) {
        for change in changes_of(&pod.object) {
            if change.type_ != Type::Time && !change.field.contains("managedFields") {
                continue;
            }
            let _case = Case(describe(pod, &change));
            let mut object = pod.object.clone();
            change.apply(&mut object);
            cluster::delete(&mut index, pod);
            cluster::put(&mut index, Source::Pods, &object);

            let is_past_its_deadline =
                change.field == "/metadata/deletionTimestamp" && !change.is_far_future();
            let mut users = index.pods().usage().pods(&file, now());
            assert_eq!(users.any(|key| **key == *pod.key), !is_past_its_deadline);
            tried += 1;
        }
    }
    assert!(tried > 100, "{tried}");
}

#[test]
fn healthy_objects_get_their_writes_among_many_odd_ones() {
    let sound = examples::all();
    let changes: Vec<Vec<Change>> = sound.iter().map(|one| changes_of(&one.object)).collect();
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (mut odd, mut case) = (examples::all(), Case(format!("seed {seed}")));
        for (example, changes) in odd.iter_mut().zip(&changes) {
            for _ in 0..rng.u8(..3) {
                let change = rng.choice(changes).unwrap();
                change.apply(&mut example.object);
                case.0.extend(["\n  ", &describe(example, change)]);
            }
        }
        rng.shuffle(&mut odd);
        // A leader has either seen the objects before they turned odd, or lists them so.
        let mut index = cluster::with(if rng.bool() { &sound } else { &[] });
        for example in &odd {
            cluster::put(&mut index, example.source, &example.object);
        }
        cluster::catch_up(&mut index);
        reconcile_each(&index, index.all_keys());
        cluster::assert_healthy_objects_get_their_writes(&cluster::drain(&mut index));
    }
}
