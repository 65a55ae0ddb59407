//! Users, watches, agents, the scheduler and the leader, each taking one small step at a time.

use std::collections::BTreeMap;

use berth_api::{
    ConditionStatus, Digest, ProfileFile, names,
    node::{Hold, HoldReason},
};
use berth_plan::{
    Check, Effect, Lane, Memory, Outcome, World, Write,
    facts::{Node, Pod, Profile, Report, Stage},
    hold,
};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde_json::{Value, json};

use crate::store::{Positions, Store, anywhere};

const PROFILES: [&str; 3] = ["base", "child", "lone"];

/// Which safeguards of the shell around the planners are in place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guards {
    All,
    NoFreshReads,
    NoVersions,
    NoTaint,
}

/// A node's agent and its disk.
#[derive(Default)]
struct Machine {
    position: usize,
    /// The serial number of the latest edit in each file. A withdrawn file lingers.
    files: BTreeMap<ProfileFile, u64>,
    installed: Vec<Digest>,
}

pub struct Run {
    pub now: Timestamp,
    pub log: Vec<String>,
    pub released: usize,
    rng: Rng,
    guards: Guards,
    store: Store,
    machines: BTreeMap<String, Machine>,
    leader: Positions,
    webhook: Positions,
    memory: Memory,
    /// Planned effects, and whether each one's check has passed.
    in_flight: Vec<(Lane, Effect, bool)>,
    /// Each edit carries its serial number as an errno, so that a file shows how new it is.
    serial: u64,
    /// For each pod, the latest edit of its profile when it was created.
    owed: BTreeMap<String, u64>,
}

fn latest_edit(content: &str) -> u64 {
    let file: Value = serde_json::from_str(content).unwrap();
    file["syscalls"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|rule| rule["errnoRet"].as_u64())
        .max()
        .unwrap()
}

impl Run {
    pub fn new(seed: u64, guards: Guards) -> Self {
        Self {
            now: Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24),
            log: Vec::new(),
            released: 0,
            rng: Rng::with_seed(seed),
            guards,
            store: Store::default(),
            machines: BTreeMap::new(),
            leader: Positions::default(),
            webhook: Positions::default(),
            memory: Memory::default(),
            in_flight: Vec::new(),
            serial: 0,
            owed: BTreeMap::new(),
        }
    }

    pub fn step(&mut self) {
        let profile = self.rng.choice(PROFILES).unwrap();
        let (node, pod) = (
            format!("node{}", self.rng.u8(..3)),
            format!("default/pod{}", self.rng.u8(..5)),
        );
        match self.rng.u16(..1000) {
            0..20 => self.edit_profile(profile),
            20..25 => self.delete_profile(profile),
            25..65 => self.replace_pod(&pod, profile),
            65..75 => self.store.pods.set(&pod, None),
            75..80 => self.schedule(&pod),
            80..95 => self.replace_node(&node),
            95..98 => self.remove_node(&node),
            98..108 => {
                self.store
                    .nodes
                    .now()
                    .get(&node)
                    .cloned()
                    .into_iter()
                    .for_each(|node| self.store.put_node(node));
            }
            108..112 => self.fail_over(),
            112..140 => self.now += SignedDuration::from_millis(self.rng.i64(300..8000)),
            140..220 => self.install(&node),
            220..300 => self.report(&node),
            300..400 => self.webhook = self.advanced(self.webhook),
            400..620 => self.leader = self.advanced(self.leader),
            620..760 => {
                let lane = self.rng.choice(Lane::ALL).unwrap();
                self.plan(lane);
            }
            _ => self.write(true),
        }
    }

    /// Every pod that the scheduler may take must find its profile, new enough, on every open node.
    pub fn check_order(&self) -> Result<(), String> {
        for pod in self
            .store
            .pods
            .now()
            .values()
            .filter(|pod| matches!(pod.stage, Stage::Unscheduled(_)))
        {
            for node in self
                .store
                .nodes
                .now()
                .values()
                .filter(|node| node.taints.is_empty())
            {
                let (has, owed) = (
                    self.machines[&node.id.key].files.get(&pod.needs[0]),
                    self.owed[&pod.id.key],
                );
                if has.is_none_or(|has| *has < owed) {
                    return Err(format!(
                        "{} is owed edit {owed}, and {} has {has:?}",
                        pod.id.key, node.id.key
                    ));
                }
            }
        }
        Ok(())
    }

    /// Lets everything catch up, until the leader has had nothing to do for a minute.
    pub fn settle(&mut self) -> World {
        let mut idle = 0;
        for _ in 0..100 {
            let before = self.store.end();
            while !self.in_flight.is_empty() {
                self.write(false);
            }
            for node in self.machines.keys().cloned().collect::<Vec<_>>() {
                self.machines.get_mut(&node).unwrap().position = self.store.resolved.end();
                self.install(&node);
                self.report(&node);
            }
            self.leader = self.store.end();
            for lane in Lane::ALL {
                self.plan(lane);
            }
            self.now += SignedDuration::from_secs(20);
            idle = if self.in_flight.is_empty() && self.store.end() == before {
                idle + 1
            } else {
                0
            };
            if idle == 3 {
                return self.store.world(self.leader);
            }
        }
        panic!("the run does not converge:\n{}", self.log.join("\n"));
    }

    fn advanced(&mut self, mut positions: Positions) -> Positions {
        let watch = self.rng.usize(..positions.len());
        let end = self.store.end()[watch];
        positions[watch] = if self.rng.bool() {
            end
        } else {
            self.rng.usize(positions[watch]..=end)
        };
        positions
    }

    fn edit_profile(&mut self, name: &str) {
        let old = self.store.profiles.now().get(name).cloned();
        self.serial += 1;
        self.log.push(format!("edit {name} to {}", self.serial));
        let syscall = if name == "child" { "rmdir" } else { "mkdir" };
        let spec = json!({
            "defaultAction": "SCMP_ACT_ALLOW",
            "baseProfileName": (name == "child").then_some("base"),
            "syscalls": [{"names": [syscall], "action": "SCMP_ACT_ERRNO", "errnoRet": self.serial}],
        });
        let id = old
            .as_ref()
            .map_or_else(|| self.store.identity(name, self.now), |old| old.id.clone());
        let metadata = ObjectMeta {
            name: Some(id.key),
            uid: Some(id.uid),
            creation_timestamp: Some(Time(id.created)),
            generation: Some(old.as_ref().map_or(1, |old| old.generation + 1)),
            deletion_timestamp: old.as_ref().and_then(|old| old.deleted).map(Time),
            finalizers: old.as_ref().map(|old| old.finalizers.clone()),
            ..ObjectMeta::default()
        };
        self.store.put_profile(Profile::read(
            berth_api::Kind::Seccomp,
            &metadata,
            &json!({"spec": spec, "status": old.map(|old| old.status)}),
        ));
    }

    fn delete_profile(&mut self, name: &str) {
        if let Some(old) = self
            .store
            .profiles
            .now()
            .get(name)
            .filter(|old| old.deleted.is_none())
            .cloned()
        {
            self.log.push(format!("delete {name}"));
            self.store.put_profile(Profile {
                deleted: Some(self.now),
                generation: old.generation + 1,
                ..old
            });
        }
    }

    fn replace_pod(&mut self, key: &str, profile: &str) {
        let (file, to) = (
            ProfileFile::of_profile(profile).unwrap(),
            Box::new(anywhere()),
        );
        let verdict = hold::pass(&self.store.world(self.webhook), &to, &file);
        let passes = verdict.is_ok_and(|stamps| self.confirms(&Check::Standing(stamps)));
        let catalog = self.store.world(self.store.end()).catalog;
        let current = catalog
            .get(profile)
            .and_then(|entry| catalog.version(entry).ok());
        self.owed.insert(
            key.into(),
            current.map_or(0, |version| latest_edit(&version.content)),
        );
        self.log.push(format!(
            "create {key} with {profile}, passes: {passes}, webhook at {:?}",
            self.webhook
        ));
        let stage = if passes {
            Stage::Unscheduled(to)
        } else {
            Stage::Gated(to)
        };
        let id = self.store.identity(key, self.now);
        self.store.pods.set(
            key,
            Some(Pod {
                id,
                needs: vec![file.clone()],
                uses: vec![file],
                stage,
                deadline: None,
            }),
        );
    }

    fn schedule(&mut self, key: &str) {
        if let Some(pod) = self
            .store
            .pods
            .now()
            .get(key)
            .filter(|pod| matches!(pod.stage, Stage::Unscheduled(_)))
        {
            self.store.pods.set(
                key,
                Some(Pod {
                    stage: Stage::Running,
                    ..pod.clone()
                }),
            );
        }
    }

    /// A new machine, perhaps under the name of an old one whose report is still there.
    fn replace_node(&mut self, name: &str) {
        let any_profile =
            !self.store.profiles.now().is_empty() || !self.store.resolved.now().is_empty();
        let hold = Hold {
            reason: HoldReason::Joining,
            since: self.now,
            taint: names::DEFAULT_TAINT.into(),
        };
        let hold = Some(hold).filter(|_| any_profile && self.guards != Guards::NoTaint);
        self.log
            .push(format!("register {name}, closed: {}", hold.is_some()));
        let node = Node {
            id: self.store.identity(name, self.now),
            labels: BTreeMap::new(),
            taints: hold.iter().map(Hold::to_taint).collect(),
            hold,
            boot_id: "boot".into(),
            ready: ConditionStatus::True,
            ready_since: Some(self.now),
            records: BTreeMap::new(),
            offer: berth_plan::facts::Offer::default(),
        };
        self.store.put_node(node);
        self.machines.insert(
            name.into(),
            Machine {
                position: self.store.resolved.end(),
                ..Machine::default()
            },
        );
    }

    fn remove_node(&mut self, name: &str) {
        self.log.push(format!("remove {name}"));
        self.store.nodes.set(name, None);
        self.store.reports.set(name, None);
        self.machines.remove(name);
    }

    fn install(&mut self, node: &str) {
        let Some(machine) = self.machines.get_mut(node) else {
            return;
        };
        machine.position = self.rng.usize(machine.position..=self.store.resolved.end());
        let wanted = self.store.resolved.at(machine.position).values();
        machine.files.extend(
            wanted
                .clone()
                .map(|one| (one.file().unwrap(), latest_edit(&one.spec.content))),
        );
        machine.installed = wanted.map(|one| one.spec.digest).collect();
        machine.installed.sort_unstable();
    }

    fn report(&mut self, node: &str) {
        let Some(machine) = self.machines.get(node) else {
            return;
        };
        let node_uid = self.store.nodes.now()[node].id.uid.clone();
        let report = Report {
            node_uid,
            boot_id: "boot".into(),
            digests: machine.installed.clone().into(),
            ..Report::default()
        };
        if self.store.reports.now().get(node) != Some(&report) {
            self.log
                .push(format!("{node} reports {:?}", machine.files.values()));
            self.store.reports.set(node, Some(report));
        }
    }

    /// The lease ensures that the old leader's writes have landed or died before the new one lists.
    fn fail_over(&mut self) {
        self.log.push("new leader".into());
        self.in_flight.clear();
        (self.memory, self.leader) = (Memory::default(), self.store.end());
    }

    fn plan(&mut self, lane: Lane) {
        if self.in_flight.iter().all(|(busy, ..)| *busy != lane) {
            let plan = berth_plan::plan(
                lane,
                &self.store.world(self.leader),
                &mut self.memory,
                self.now,
            );
            if !plan.effects.is_empty() {
                self.log.push(format!(
                    "plan {lane:?} at {:?} of {:?}",
                    self.leader,
                    self.store.end()
                ));
            }
            self.in_flight
                .extend(plan.effects.into_iter().map(|effect| (lane, effect, false)));
        }
    }

    fn confirms(&self, check: &Check) -> bool {
        self.guards == Guards::NoFreshReads || self.store.confirms(check)
    }

    /// Takes one effect a step further. With `flaky`, a request or its answer may be lost.
    fn write(&mut self, flaky: bool) {
        let Some(index) = self.rng.choice(0..self.in_flight.len()) else {
            return;
        };
        let (lane, effect, checked) = self.in_flight.swap_remove(index);
        let confirmed = checked || self.confirms(&effect.check);
        if confirmed && !checked && effect.check != Check::None {
            return self.in_flight.push((lane, effect, true));
        }
        let luck = if flaky { self.rng.u8(..20) } else { u8::MAX };
        let made = match luck {
            _ if !confirmed => Outcome::Stale,
            0 => Outcome::Failed,
            _ => self.store.apply(&effect, self.guards != Guards::NoVersions),
        };
        if matches!((&effect.write, &made), (Write::Ungate, Outcome::Done)) {
            self.released += 1;
            // After a bad edit, pods run under the last good version and are told so.
            if effect
                .notices
                .iter()
                .any(|notice| notice.reason == "LastGoodProfile")
            {
                self.owed.insert(effect.target.key.clone(), 0);
            }
        }
        self.log.push(format!(
            "{:?} {}: {made:?}",
            effect.subject(),
            effect.target.key
        ));
        self.memory.record(
            &effect,
            if luck == 1 { Outcome::Failed } else { made },
            self.now,
        );
    }
}
