//! From what the watches and the installer say to what the runtime is told.

use std::{fs, sync::Arc};

use berth_api::{Digest, HostPluginState, ProfileFile};
use berth_nri::{Pod, host::Host};
use serde_json::json;

use super::{confirm::Latest, link::Knowledge, *};
use crate::view::Profile;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn version(text: &str) -> Profile {
    Profile::new(
        ProfileFile::of_profile("web").unwrap(),
        Digest::of([text]),
        text,
    )
}

/// A running pod, whose UID is its name.
fn pod(name: &str, spec: &Value) -> Value {
    json!({"metadata": {"name": name, "namespace": "shop", "uid": name}, "spec": spec, "status": {"phase": "Running"}})
}

fn confined(name: &str, phase: &str) -> Value {
    let profile = json!({"type": "Localhost", "localhostProfile": "operator/web.json"});
    let mut pod = pod(
        name,
        &json!({"securityContext": {"seccompProfile": profile}}),
    );
    pod["status"]["phase"] = phase.into();
    pod
}

fn node(boot: &str, state: &str) -> Value {
    let terms = json!({"taint": {"key": "wait", "effect": "NoSchedule"}, "maxHold": "PT1M", "asksFor": "a sensor"});
    let record = json!({"uid": "1", "boot": boot, "state": state, "since": "2027-01-01T00:00:00Z", "terms": terms});
    json!({"metadata": {"name": "node", "annotations": {names::RECORDS_ANNOTATION: json!({"sensor": record}).to_string()}}})
}

fn sandbox(uid: &str) -> Pod {
    Pod {
        uid: uid.into(),
        namespace: "shop".into(),
        ..Pod::default()
    }
}

/// An agent in the boot "second", whose node has the first version of `web`.
struct Bench {
    facts: Facts,
    orders: Orders,
    next_boot: Orders,
}

impl Bench {
    fn new(node: &Value, pods: &[Value]) -> Self {
        let mut bench = Self {
            facts: Facts::new("second"),
            orders: Orders::default(),
            next_boot: Orders::default(),
        };
        for (source, objects) in [
            (Source::Node, std::slice::from_ref(node)),
            (Source::Pods, pods),
        ] {
            bench.facts.hear(source, &News::Listing, at(0));
            for object in objects {
                bench.put(source, object, 0);
            }
            bench.facts.hear(source, &News::Listed, at(0));
        }
        bench.publish("first");
        bench.install("first", 0);
        bench
    }

    fn put(&mut self, source: Source, object: &Value, second: u64) {
        self.facts
            .hear(source, &News::Put(&object.to_string()), at(second));
    }

    fn publish(&mut self, text: &str) {
        let wanted = [("seccomp.web".into(), version(text).wanted())];
        self.facts.set_wanted(Some(Arc::new(wanted.into())));
    }

    fn install(&mut self, text: &str, second: u64) {
        let installed = [("seccomp.web".into(), version(text).digest)].into();
        let inventory = Inventory {
            installed,
            ..Inventory::default()
        };
        self.facts
            .note_installed(vec![Module::Seccomp], &inventory, at(second));
    }

    fn answer(&mut self, latest: Latest, second: u64) {
        let (questions, _) = self.facts.take_questions(Some(at(300)), at(second));
        assert_eq!(questions.len(), 1);
        self.facts.answer(&questions[0], latest);
    }

    fn know(&mut self, second: u64) -> Knowledge {
        let options = NriOptions {
            socket: PathBuf::new(),
            plugin_dir: None,
            boot_id_file: PathBuf::new(),
            namespace: "berth".into(),
            max_hold: Some(at(300)),
            hold_control_plane: false,
        };
        let plan = plan::plan(&self.facts, &options, &self.orders, at(second)).unwrap();
        (self.orders, self.next_boot) = (plan.now, plan.next_boot);
        Knowledge {
            orders: self.orders.clone(),
            pods: self.facts.for_link(),
        }
    }

    fn holds(&mut self, uid: &str, second: u64) -> bool {
        self.know(second)
            .refusal(&sandbox(uid), None, at(second))
            .is_some()
    }
}

#[test]
fn a_rule_that_was_met_in_the_last_boot_holds_all_but_those_who_tolerate_it() {
    let tolerant = pod(
        "tolerant",
        &json!({"tolerations": [{"key": "wait", "operator": "Exists"}]}),
    );
    let mut bench = Bench::new(&node("first", "Met"), &[tolerant]);
    assert!(bench.holds("unknown", 10) && !bench.holds("tolerant", 10));
    bench.put(Source::Node, &node("second", "Waiting"), 30);
    assert!(
        bench.holds("unknown", 69) && !bench.holds("unknown", 70),
        "one clock runs from the start"
    );

    for state in ["Met", "Expired", "Spared"] {
        let mut bench = Bench::new(&node("second", state), &[]);
        assert!(!bench.holds("unknown", 10));
        assert!(
            bench
                .next_boot
                .refusal(&sandbox("unknown"), at(10))
                .is_some()
        );
    }
}

#[test]
fn a_static_pod_waits_under_its_own_uid_although_the_kubelet_lets_it_tolerate_evictions() {
    let tolerations = json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]});
    let mut mirror = pod("mirror", &tolerations);
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
    let mut control = mirror.clone();
    control["metadata"]["name"] = "control".into();
    control["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "other-hash".into();
    control["spec"]["tolerations"][0]["key"] = "wait".into();
    let evicting = node("second", "Waiting")
        .to_string()
        .replace("NoSchedule", "NoExecute");
    let mut bench = Bench::new(&evicting.parse().unwrap(), &[mirror, control]);
    assert!(bench.holds("hash", 10) && !bench.holds("other-hash", 10));
}

#[test]
fn after_a_boot_only_pods_that_may_have_a_profile_wait_for_the_agent() {
    let mut daemon = confined("proxy", "Running");
    daemon["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    let pods = [confined("web", "Running"), pod("plain", &json!({})), daemon];
    let mut bench = Bench::new(&json!({"metadata": {"name": "node"}}), &pods);
    bench.know(10);
    let waits = ["web", "unknown", "plain", "proxy"]
        .map(|uid| bench.next_boot.refusal(&sandbox(uid), at(10)).is_some());
    assert_eq!(waits, [true, true, false, false]);

    // The agent comes late, and finds the file out of date.
    bench.orders = bench.next_boot.clone().starting_at(at(100));
    bench.publish("second");
    assert!(bench.holds("web", 399) && !bench.holds("web", 400));
}

#[test]
fn a_new_pod_waits_until_the_node_has_the_version_that_a_read_has_shown() {
    let mut bench = Bench::new(&node("second", "Met"), &[confined("old", "Running")]);
    bench.put(Source::Pods, &confined("new", "Pending"), 10);
    assert!(bench.holds("new", 10) && !bench.holds("old", 10));
    let is_undecided =
        |bench: &mut Bench, uid, second| bench.know(second).is_undecided(&sandbox(uid), at(second));
    assert!(is_undecided(&mut bench, "new", 10) && !is_undecided(&mut bench, "new", 20));
    assert!(is_undecided(&mut bench, "unknown", 10) && !is_undecided(&mut bench, "old", 10));

    for (second, latest) in [
        (20, Latest::Unknown),
        (30, Latest::Unpublished),
        (40, Latest::Version(version("second").digest)),
    ] {
        bench.answer(latest, second);
        assert!(bench.holds("new", second) && !bench.holds("old", second));
    }
    bench.publish("second");
    assert!(bench.holds("old", 50));
    bench.install("second", 60);
    bench.publish("second");
    assert!(!bench.holds("new", 70) && !bench.holds("old", 70));
    assert!(bench.facts.take_questions(None, at(80)).0.is_empty());
}

#[test]
fn a_container_whose_file_the_runtime_may_have_read_too_early_is_refused_once() {
    let mut bench = Bench::new(&node("second", "Met"), &[confined("web", "Running")]);
    bench.publish("second");
    bench.install("second", 60);
    let known = bench.know(60);
    let refuses = |up: Option<u64>, second| {
        known
            .refusal(&sandbox("web"), up.map(at), at(second))
            .is_some()
    };
    assert!(refuses(None, 61) && refuses(Some(59), 61));
    assert!(!refuses(Some(61), 61) && !refuses(None, 62));
}

#[test]
fn an_edit_is_the_latest_version_only_once_the_controller_has_dealt_with_it() {
    let digest = Digest::of(["first"]);
    for (observed, phase, latest) in [
        (1, "Installed", Latest::Unpublished),
        (2, "Pending", Latest::Unpublished),
        (2, "InProgress", Latest::Version(digest)),
        (2, "Error", Latest::Version(digest)),
    ] {
        let ready = json!({"type": "Ready", "status": "False", "reason": "", "message": "", "observedGeneration": observed, "lastTransitionTime": "2027-01-01T00:00:00Z"});
        let profile = json!({"metadata": {"generation": 2}, "status": {"status": phase, "digest": digest, "conditions": [ready]}});
        assert_eq!(
            serde_json::from_value::<confirm::Profile>(profile)
                .unwrap()
                .latest(),
            latest
        );
    }
}

#[test]
fn the_host_plugin_is_restored_and_a_boot_without_it_is_reported() {
    let root = tempfile::tempdir().unwrap();
    let (plugins, run) = (
        PluginDir(root.path().join("plugins")),
        RunDir(root.path().join("run")),
    );
    let source = root.path().join("berth-nri");
    fs::create_dir(&run.0).unwrap();
    let agent = || Upkeep::new(source.clone(), plugins.clone(), run.clone());
    let state = |upkeep: &Upkeep| {
        upkeep
            .pass(&Orders::default())
            .map(|standing| standing.state)
    };
    assert_eq!(state(&agent()), Some(HostPluginState::Failed));
    fs::write(&source, "program").unwrap();
    assert_eq!(state(&agent()), Some(HostPluginState::Installed));

    for damage in ["program", "pr0gram"] {
        run.clear();
        fs::write(plugins.program(), damage).unwrap();
        assert_eq!(state(&agent()), Some(HostPluginState::NotStarted));
        assert_eq!(fs::read(plugins.program()).unwrap(), b"program");
    }
    Host::start(plugins.clone(), run.clone(), at(0));
    let upkeep = agent();
    assert_eq!(state(&upkeep), Some(HostPluginState::Dropped));
    upkeep.remove().unwrap();
    assert_eq!(
        (state(&upkeep), fs::read_dir(&plugins.0).unwrap().count()),
        (None, 0)
    );
}

#[test]
fn the_host_plugin_stays_only_for_a_daemon_set_that_will_keep_it() {
    let flag = "--nri-plugin-dir=/opt/nri/plugins";
    let set =
        |args: &[&str]| json!({"spec": {"template": {"spec": {"containers": [{"args": args}]}}}});
    let mut deleted = set(&[flag]);
    deleted["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
    assert!(asks_for(&set(&["agent", flag]).to_string(), flag));
    for other in [
        set(&["--nri-plugin-dir=/opt/nri/plugins2"]),
        set(&[flag, "--hand-back=/spo"]),
        deleted,
    ] {
        assert!(!asks_for(&other.to_string(), flag), "{other}");
    }
}
