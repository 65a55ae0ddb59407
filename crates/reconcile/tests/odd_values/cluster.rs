//! An index that has healthy objects, each of which is owed a write.

use std::collections::BTreeMap;

use berth_api::{Kind, Module, names};
use berth_index::{Event, Index, Key, Object, Settings, Source};
use berth_mutate::devices::Devices;
use berth_profile::Policy;
use berth_reconcile::{Action, Job, Outcome, Queue};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    examples::{Example, THEN},
    values::to_json,
};

pub fn now() -> Timestamp {
    THEN.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(1)
}

/// Every feature is on, so every source is watched.
pub fn settings() -> Settings {
    Settings {
        supply_pull_secrets: true,
        devices: Devices {
            sgx: true,
            fpga: true,
            provision_namespaces: None,
        },
        host_paths: ["/run/odd".into()].into(),
        mirror: true,
        recording: true,
        base_refresh: Some(SignedDuration::from_hours(1)),
        ..Settings::default()
    }
}

/// Gives the keys that became dirty.
pub fn apply(index: &mut Index, event: Event) -> Vec<Key> {
    let mut dirty = index.apply(event, now());
    while !index.is_settled() {
        dirty.extend(index.settle());
    }
    dirty
}

pub fn put(index: &mut Index, source: Source, object: &Value) -> Vec<Key> {
    let object = index.read(source, &to_json(object));
    apply(index, object.into())
}

pub fn delete(index: &mut Index, example: &Example) {
    apply(
        index,
        Object::deleted(example.source, &to_json(&example.object)).into(),
    );
}

fn named(name: &str, spec: &Value) -> Value {
    let mut object = json!({"metadata": {"name": name, "uid": name, "resourceVersion": "1", "creationTimestamp": THEN}});
    if let Some((namespace, name)) = name.split_once('/') {
        object["metadata"]["namespace"] = namespace.into();
        object["metadata"]["name"] = name.into();
    }
    object["spec"] = spec.clone();
    object
}

/// A leader's index with the healthy objects and the examples.
pub fn with(examples: &[Example]) -> Index {
    let policy = Policy {
        modules: Module::OPTIONAL.into(),
        ..Policy::default()
    };
    let mut index = Index::new(settings(), policy, now());
    index.lead(now());
    add_healthy(&mut index);
    for example in examples {
        put(&mut index, example.source, &example.object);
    }
    catch_up(&mut index);
    for source in Source::of_leader(&settings()) {
        apply(&mut index, Event::Listed(source));
    }
    index
}

/// Has the healthy node report all that is published.
pub fn catch_up(index: &mut Index) {
    let published = index.published().all();
    let profiles: BTreeMap<_, _> = published.map(|one| (&one.id.key, one.digest)).collect();
    let report = json!({"nodeUid": "good", "profiles": profiles});
    put(index, Source::Reports, &named("good", &report));
}

/// One profile that is published and one that is not, a gated pod for each, a binding, and a node that is closed.
fn add_healthy(index: &mut Index) {
    let everywhere = json!({"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}});
    put(
        index,
        Source::DaemonSets,
        &named(&settings().own(names::AGENT), &everywhere),
    );
    let log = json!({"defaultAction": "SCMP_ACT_LOG"});
    put(
        index,
        Source::Profiles(Kind::Seccomp),
        &named("fresh", &log),
    );
    let mut web = named("web", &log);
    web["metadata"]["finalizers"] = json!([names::FINALIZER]);
    put(index, Source::Profiles(Kind::Seccomp), &web);
    let web = index.catalog().get("web").unwrap();
    let digest = index.catalog().version(web).unwrap().digest;
    let content = index.catalog().render(web).unwrap();
    let spec = json!({"module": "seccomp", "path": "operator/web.json", "digest": digest, "content": content});
    put(index, Source::Published, &named("seccomp.web", &spec));

    let mut node = named("good", &json!({"taints": [settings().own_taint()]}));
    node["metadata"]["labels"] = json!({"pool": "good"});
    put(index, Source::Nodes, &node);

    put(index, Source::Namespaces, &named("calm", &Value::Null));
    for profile in ["web", "fresh"] {
        let pod = json!({
            "nodeSelector": {"pool": "good"},
            "schedulingGates": [{"name": names::GATE}],
            "securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": format!("operator/{profile}.json")}},
        });
        put(
            index,
            Source::Pods,
            &named(&format!("calm/{profile}"), &pod),
        );
    }
    let binding = json!({"profileRef": {"kind": "SeccompProfile", "name": "web"}, "image": "*"});
    put(index, Source::Bindings, &named("calm/web", &binding));
}

/// Runs a new leader's queue at a few times up to beyond the maximum hold, and gives its jobs. None of them takes effect.
pub fn drain(index: &mut Index) -> Vec<Job> {
    const MAX_TURNS: usize = 100;
    let (mut queue, mut jobs) = (Queue::new(index), Vec::new());
    for seconds in [0, 5, 600] {
        let now = now() + SignedDuration::from_secs(seconds);
        for turn in 0.. {
            assert!(turn < MAX_TURNS, "the queue never comes to rest");
            for job in queue.turn(index, now) {
                queue.finish(&job, Outcome::Done, index, now);
                jobs.push(job);
            }
            if queue.is_idle(now) {
                break;
            }
        }
        berth_reconcile::health::problems(index, &queue, now);
    }
    jobs
}

pub fn assert_healthy_objects_get_their_writes(jobs: &[Job]) {
    let body = |key: Key| {
        let request = jobs.iter().find_map(|job| match &job.action {
            Action::Request(request) if job.key == key => Some(request),
            _ => None,
        });
        assert!(request.is_some(), "there is no write for {key:?}");
        &request.unwrap().body
    };
    assert_eq!(
        body(Key::Publish("fresh".into()))["spec"]["path"],
        "operator/fresh.json"
    );
    assert_eq!(
        body(Key::Finalizer("fresh".into()))["metadata"]["finalizers"],
        json!([names::FINALIZER])
    );
    assert_eq!(body(Key::Node("good".into()))["spec"]["taints"], json!([]));
    assert_eq!(
        body(Key::Gate("calm/web".into()))["spec"]["schedulingGates"][0]["$patch"],
        "delete"
    );
    assert_eq!(body(Key::ProfileStatus("web".into()))[1]["path"], "/status");
    assert_eq!(body(Key::Binding("calm/web".into()))[1]["path"], "/status");
}
