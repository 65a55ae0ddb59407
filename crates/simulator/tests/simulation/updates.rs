//! Bringing a sidecar's new version to the pods that run.

use berth_index::{Settings, Source};
use berth_reconcile::Method;
use berth_simulator::{
    Agent, Failure, Simulation,
    objects::{self, SIDECAR_LABEL},
};
use serde_json::{Value, json};

use crate::support::*;

const OLD: &str = "shipper:1";
const NEW: &str = "shipper:2";
const CRASHING: &str = "shipper:crashing";

/// The rule `shipper`, its pods, and a kubelet for them.
struct Fleet {
    sim: Simulation,
    /// The most pods whose sidecar has restarted within any ten seconds.
    most_unproved: usize,
}

fn image(pod: &Value) -> &str {
    pod["spec"]["initContainers"][0]["image"].as_str().unwrap()
}

impl Fleet {
    /// Every third pod has the label `early`. Each has an owner of its own, unless they are `replicas` of one.
    fn new(pods: usize, replicas: bool, in_place: bool) -> Result<Self, Failure> {
        let mut sim = Simulation::new(
            Settings {
                in_place,
                ..Settings::default()
            },
            None,
        );
        sim.run_for(seconds(2))?;
        sim.register_node(0, "node1", Agent::Working);
        let mut fleet = Self {
            sim,
            most_unproved: 0,
        };
        fleet.edit(OLD, &json!({}));
        fleet.run(5)?;
        for n in 0..pods {
            let owner = if replicas {
                "web".into()
            } else {
                format!("web{n}")
            };
            fleet.start(&format!("pod{n}"), &owner, n % 3 == 0);
        }
        fleet.run(30)?;
        fleet.most_unproved = 0;
        Ok(fleet)
    }

    fn start(&mut self, name: &str, owner: &str, is_early: bool) {
        let mut pod = objects::pod(name, None);
        pod["metadata"]["labels"] = json!({SIDECAR_LABEL: "true", "early": is_early.to_string()});
        objects::adopt(&mut pod);
        pod["metadata"]["ownerReferences"][0]["uid"] = owner.into();
        self.sim.create_pod(1, "a", pod);
        self.sim.schedule(&format!("a/{name}"), "node1");
    }

    fn edit(&mut self, image: &str, update: &Value) {
        let mut spec = with(objects::sidecar_spec(1), "update", update.clone());
        spec["containers"][0]["image"] = image.into();
        self.sim.apply(Source::Sidecars, "shipper", &spec);
    }

    /// Starts each sidecar whose image is not the one that runs.
    fn sync_pods(&mut self) {
        let (now, mut unproved) = (self.sim.api.now, 0);
        for pod in self.sim.api.list(Source::Pods) {
            let old = &pod.value["status"]["initContainerStatuses"][0];
            if old["image"] == image(&pod.value) {
                let since = old["state"]["running"]["startedAt"].as_str();
                let is_recent =
                    |since: &str| now.duration_since(since.parse().unwrap()) < seconds(10);
                unproved += usize::from(since.is_some_and(is_recent));
                continue;
            }
            unproved += 1;
            let is_well = image(&pod.value) != CRASHING;
            let state = if is_well {
                json!({"running": {"startedAt": now}})
            } else {
                json!({"waiting": {"reason": "CrashLoopBackOff"}})
            };
            let restarts = old["restartCount"].as_u64().map_or(0, |count| count + 1);
            let own = json!({"name": "shipper", "image": image(&pod.value), "ready": is_well, "restartCount": restarts, "state": state, "lastState": {"terminated": {}}});
            let ready = json!({"type": "Ready", "status": if is_well { "True" } else { "False" }});
            let status = json!({"status": {"phase": "Running", "conditions": [ready], "initContainerStatuses": [own]}});
            let path = format!("{}/status", Source::Pods.path_of(&pod.key));
            self.sim
                .api
                .call(Method::MergePatch, &path, &status)
                .unwrap();
        }
        self.most_unproved = self.most_unproved.max(unproved);
    }

    fn run(&mut self, span: i64) -> Outcome {
        for _ in 0..span {
            self.sync_pods();
            self.sim.run_for(seconds(1))?;
        }
        Ok(())
    }

    fn with_image(&self, wanted: &str) -> Vec<String> {
        let mut pods = self.sim.api.list(Source::Pods);
        pods.retain(|pod| image(&pod.value) == wanted && pod.deleted().is_none());
        pods.iter().map(|pod| pod.key.clone()).collect()
    }

    /// Removes the pods that are leaving, and starts one in the place of each.
    fn replace_evicted(&mut self) -> usize {
        let mut pods = self.sim.api.list(Source::Pods);
        pods.retain(|pod| pod.deleted().is_some());
        for pod in &pods {
            let metadata = &pod.value["metadata"];
            let owner = metadata["ownerReferences"][0]["uid"].as_str().unwrap();
            self.start(
                &format!("{}x", metadata["name"].as_str().unwrap()),
                owner,
                false,
            );
            self.sim.remove_pod(&pod.key);
        }
        pods.len()
    }

    #[track_caller]
    fn assert_state(&self, reason: &str, words: &str) {
        let updated = condition(&self.sim, Source::Sidecars, "shipper", "Updated");
        assert_eq!(updated["reason"], reason, "{updated}");
        assert!(
            updated["message"].as_str().unwrap().contains(words),
            "{updated}"
        );
    }

    fn counts(&self) -> Value {
        self.sim.api.get(Source::Sidecars, "shipper").unwrap().value["status"]["update"].clone()
    }
}

#[test]
fn an_update_stops_at_its_canary_and_its_pause_and_then_goes_a_few_at_a_time() -> Outcome {
    let mut fleet = Fleet::new(30, true, true)?;
    fleet.edit(NEW, &json!({}));
    fleet.run(60)?;
    assert_eq!(fleet.with_image(NEW), [""; 0]);

    let mut update = json!({"strategy": "InPlace", "canary": {"percent": 9}, "maxUnavailable": 2});
    fleet.edit(NEW, &update);
    fleet.run(60)?;
    fleet.assert_state("Canary", "spec.update.canary");
    assert_eq!(
        fleet.counts(),
        json!({"updated": 3, "updating": 0, "failed": 0, "waiting": 27, "blocked": 0})
    );

    update["canary"].take();
    fleet.edit(NEW, &with(update.clone(), "paused", true));
    fleet.run(60)?;
    fleet.assert_state("Paused", "spec.update.paused");
    assert_eq!(fleet.with_image(NEW).len(), 3);

    fleet.edit(NEW, &update);
    fleet.run(45)?;
    fleet.assert_state("Progressing", "a/pod");
    fleet.sim.hand_over();
    fleet.run(180)?;
    fleet.assert_state("Complete", "Every pod");
    assert_eq!((fleet.with_image(NEW).len(), fleet.most_unproved), (30, 2));
    assert_eq!(events(&fleet.sim, "SidecarUpdated"), 30);
    let writes = fleet.sim.tally.writes.len();
    fleet.run(60)?;
    assert_eq!(fleet.sim.tally.writes.len(), writes);
    Ok(())
}

#[test]
fn a_watch_that_lags_lets_no_further_pod_be_updated() -> Outcome {
    let mut fleet = Fleet::new(12, true, true)?;
    fleet.sim.stall_watch(0, Source::Pods);
    fleet.edit(
        NEW,
        &json!({"strategy": "InPlace", "maxUnavailable": "25%"}),
    );
    fleet.run(60)?;
    assert_eq!(fleet.with_image(NEW).len(), 3);
    fleet.sim.mend();
    fleet.run(60)?;
    fleet.assert_state("Complete", "");
    Ok(())
}

#[test]
fn a_canary_by_selector_goes_back_though_the_selector_has_changed() -> Outcome {
    let mut fleet = Fleet::new(6, true, true)?;
    let canary = |early: &str| json!({"strategy": "InPlace", "canary": {"selector": {"matchLabels": {"early": early}}}});
    fleet.edit(NEW, &canary("true"));
    fleet.run(60)?;
    assert_eq!(fleet.with_image(NEW), ["a/pod0", "a/pod3"]);
    fleet.assert_state("Canary", "");
    fleet.edit(OLD, &canary("none"));
    fleet.run(60)?;
    assert_eq!(fleet.with_image(OLD).len(), 6);
    Ok(())
}

#[test]
fn a_crashing_image_stops_the_update_and_the_old_one_repairs_it() -> Outcome {
    let mut fleet = Fleet::new(20, true, true)?;
    let update = json!({"strategy": "InPlace", "maxUnavailable": 2});
    fleet.edit(CRASHING, &update);
    fleet.run(600)?;
    assert_eq!(fleet.with_image(CRASHING).len(), 2);
    fleet.assert_state("Failed", "(CrashLoopBackOff)");
    assert_eq!(events(&fleet.sim, "UpdateStopped"), 1);

    fleet.edit(CRASHING, &with(update.clone(), "maxFailed", 2));
    fleet.run(60)?;
    assert_eq!(fleet.with_image(CRASHING).len(), 4);

    fleet.edit(OLD, &with(update, "canary", json!({"percent": 1})));
    fleet.run(5)?;
    assert_eq!(fleet.with_image(OLD).len(), 20);
    fleet.run(20)?;
    fleet.assert_state("Complete", "");
    Ok(())
}

#[test]
fn an_image_that_someone_rewrites_stops_the_update() -> Outcome {
    let mut fleet = Fleet::new(6, true, true)?;
    fleet.edit(NEW, &json!({"strategy": "InPlace", "maxUnavailable": 1}));
    for _ in 0..60 {
        fleet.run(1)?;
        for pod in fleet.with_image(NEW) {
            let rewrite = json!([{"op": "add", "path": "/spec/initContainers/0/image", "value": "mirror/shipper:2"}]);
            let path = Source::Pods.path_of(&pod);
            fleet
                .sim
                .api
                .call(Method::JsonPatch, &path, &rewrite)
                .unwrap();
        }
    }
    fleet.assert_state("Failed", "changed by someone else");
    assert_eq!(
        fleet.counts(),
        json!({"updated": 0, "updating": 0, "failed": 1, "waiting": 5, "blocked": 0})
    );
    Ok(())
}

#[test]
fn a_sidecar_that_restarts_now_and_then_holds_the_update_until_it_is_steady() -> Outcome {
    let mut fleet = Fleet::new(3, true, true)?;
    fleet.edit(NEW, &json!({"strategy": "InPlace", "maxUnavailable": 1}));
    fleet.run(5)?;
    let pod = fleet.with_image(NEW).remove(0);
    let restart =
        json!([{"op": "add", "path": "/status/initContainerStatuses/0/restartCount", "value": 2}]);
    let path = format!("{}/status", Source::Pods.path_of(&pod));
    fleet
        .sim
        .api
        .call(Method::JsonPatch, &path, &restart)
        .unwrap();
    fleet.run(280)?;
    fleet.assert_state("Failed", "(restarted)");
    assert_eq!(fleet.with_image(NEW), [pod]);
    fleet.run(80)?;
    fleet.assert_state("Complete", "");
    Ok(())
}

#[test]
fn a_sidecar_that_its_kubelet_never_restarts_fails_the_update() -> Outcome {
    let mut fleet = Fleet::new(4, true, true)?;
    fleet.edit(NEW, &json!({"strategy": "InPlace"}));
    fleet.sim.run_for(seconds(290))?;
    fleet.assert_state("Progressing", "waits for");
    fleet.sim.run_for(seconds(20))?;
    fleet.assert_state("Failed", "not restarted by its kubelet");
    assert_eq!(fleet.with_image(NEW).len(), 1);
    Ok(())
}

#[test]
fn an_update_that_cannot_be_made_says_what_prevents_it() -> Outcome {
    let mut fleet = Fleet::new(2, true, false)?;
    let update = json!({"strategy": "InPlace"});
    fleet.edit(NEW, &update);
    fleet.run(10)?;
    fleet.assert_state("Blocked", "sidecars.inPlace");

    let mut spec = with(objects::sidecar_spec(3), "update", update);
    spec["containers"][0]["args"] = json!(["--more"]);
    fleet.sim.apply(Source::Sidecars, "shipper", &spec);
    fleet.run(10)?;
    fleet.assert_state("Blocked", "spec.containers[0].args");
    assert_eq!(
        (fleet.with_image(OLD).len(), &fleet.counts()["blocked"]),
        (2, &json!(2))
    );
    Ok(())
}

#[test]
fn evictions_take_one_replica_at_a_time() -> Outcome {
    let mut fleet = Fleet::new(4, true, false)?;
    fleet.edit(NEW, &json!({"strategy": "Evict", "maxUnavailable": 3}));
    for _ in 0..4 {
        fleet.run(20)?;
        assert_eq!(fleet.replace_evicted(), 1);
    }
    fleet.run(20)?;
    assert_eq!(fleet.with_image(NEW).len(), 4);
    fleet.assert_state("Complete", "");
    Ok(())
}

#[test]
fn evictions_keep_to_the_canary_and_stop_when_a_replacement_fails() -> Outcome {
    let mut fleet = Fleet::new(10, false, false)?;
    let mut update = json!({"strategy": "Evict", "maxUnavailable": 3, "canary": {"percent": 20}});
    fleet.edit(CRASHING, &update);
    fleet.run(20)?;
    assert_eq!(fleet.replace_evicted(), 2);
    update["canary"].take();
    fleet.run(2)?;
    fleet.edit(CRASHING, &update);
    fleet.run(120)?;
    assert_eq!(fleet.replace_evicted(), 0);
    fleet.assert_state("Failed", "Undo the edit");

    fleet.edit(OLD, &update);
    fleet.run(20)?;
    assert_eq!(fleet.replace_evicted(), 2);
    assert_eq!(fleet.with_image(OLD).len(), 10);
    Ok(())
}
