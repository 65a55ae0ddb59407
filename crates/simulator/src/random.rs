//! A run whose every step is picked by a seed.

use berth_api::Kind;
use berth_index::{Settings, Source};
use fastrand::Rng;
use jiff::SignedDuration;

use crate::{
    Agent, Failure, Form, Guard, PROFILES, Simulation,
    api::Snapshot,
    flight::Luck,
    objects::{self, BOUND_NAMESPACE, SENSOR_CONDITION, SIDECAR_LABEL},
};

const STEPS: usize = 700;
const PROFILE_NAMES: [&str; 3] = ["base", "child", "lone"];
const NODES: [&str; 3] = ["node0", "node1", "node2"];
const PODS: [&str; 6] = [
    "a/pod0",
    "a/pod1",
    "a/pod2",
    "b/pod3",
    "bound/pod4",
    "bound/pod5",
];
/// The watches that the order depends on, which are stepped more often than the rest.
const BUSY: [Source; 5] = [
    PROFILES,
    Source::Published,
    Source::Nodes,
    Source::Reports,
    Source::Pods,
];

/// Shakes a cluster, checking the promises after each step, and then lets it come to rest.
pub fn run_seed(seed: u64, without: Option<Guard>) -> Result<Simulation, Failure> {
    let mut shaker = Shaker::new(seed, without);
    let result = shaker.shake().and_then(|()| shaker.sim.recover());
    match result {
        Ok(()) => Ok(shaker.sim),
        Err(failure) => Err(failure.of_seed(seed)),
    }
}

/// A simulation, and the source of its luck.
struct Shaker {
    sim: Simulation,
    rng: Rng,
    backup: Option<Snapshot>,
    /// How rare faults are. Some races need a long stretch in which everything else works.
    calmness: u32,
    /// Whether every party catches up now and then. Without that few pods pass admission with no gate.
    has_lulls: bool,
    /// A watch that hardly moves for a while, on both replicas.
    stalled: Option<Source>,
}

impl Shaker {
    /// A cluster in which Berth has just been installed.
    fn new(seed: u64, without: Option<Guard>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let settings = Settings {
            max_hold: Some(SignedDuration::from_secs(if rng.bool() { 40 } else { 300 })),
            mirror: rng.u8(..4) == 0,
            ..Settings::default()
        };
        Self {
            sim: Simulation::new(settings, without),
            calmness: rng.u32(1..6),
            has_lulls: rng.bool(),
            rng,
            backup: None,
            stalled: None,
        }
    }

    fn shake(&mut self) -> Result<(), Failure> {
        self.sim.run_for(SignedDuration::from_secs(2))?;
        (0..STEPS).try_for_each(|_| self.step())
    }

    /// Takes one step, and checks the promises.
    fn step(&mut self) -> Result<(), Failure> {
        match self.rng.u8(..100) {
            0..9 => self.use_cluster(),
            9..12 => self.change_node(),
            12..15 if self.rng.u32(..self.calmness) == 0 => self.inject_fault(),
            12..19 => {
                let most = if self.rng.u8(..5) == 0 { 12_000 } else { 1000 };
                self.sim
                    .advance(SignedDuration::from_millis(self.rng.i64(1..most)));
            }
            19..20 => self.stalled = BUSY.get(self.rng.usize(..8)).copied(),
            20..21 if self.has_lulls => self.lull()?,
            20..32 => self.step_agent(),
            32..58 => self.step_watch(),
            58..62 => self.catch_up(),
            62..74 => {
                self.sim.turn();
                self.sim.check_no_key_is_missed();
            }
            _ => self.step_flights(),
        }
        self.sim.check()
    }

    /// Lets every party catch up, and then has users act before any watch shows it.
    fn lull(&mut self) -> Result<(), Failure> {
        self.sim.run_until_quiet()?;
        for _ in 0..6 {
            self.use_cluster();
            self.sim.check()?;
        }
        Ok(())
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }

    fn use_cluster(&mut self) {
        let profile = self.pick(PROFILE_NAMES);
        let pod = self.pick(PODS);
        let node = self.pick(NODES);
        match self.rng.u8(..100) {
            0..20 => self
                .sim
                .edit_profile(profile, (profile == "child").then_some("base")),
            20..22 => self.sim.spoil_profile(profile),
            22..25 => self.sim.disable_profile(profile),
            25..32 => self.sim.delete(PROFILES, profile),
            32..68 => self.replace_pod(pod, profile, node),
            68..77 => self.sim.schedule(pod, node),
            77..81 => self.sim.set_phase(pod, "Running"),
            81..83 => self.sim.set_phase(pod, "Succeeded"),
            83..91 => self.sim.delete(Source::Pods, pod),
            _ => self.change_rule(profile),
        }
    }

    fn replace_pod(&mut self, key: &str, profile: &str, node: &str) {
        self.sim.remove_pod(key);
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let mut pod = match self.rng.u8(..5) {
            _ if namespace == BOUND_NAMESPACE => objects::pod(name, None),
            0 => objects::daemon_pod(name, profile, node),
            _ => objects::pod(name, Some(profile)),
        };
        if objects::only_node(&pod).is_none() && self.rng.bool() {
            objects::adopt(&mut pod);
        }
        if self.rng.u8(..4) == 0 {
            pod["metadata"]["labels"][SIDECAR_LABEL] = "true".into();
        }
        self.sim.create_pod(self.rng.usize(..2), namespace, pod);
    }

    fn change_rule(&mut self, profile: &str) {
        let (source, key, spec) = match self.rng.u8(..4) {
            3 => (Source::Policies, "all", objects::policy_spec(profile)),
            0 => (
                Source::Bindings,
                "bound/all",
                objects::binding_spec(profile),
            ),
            1 => (
                Source::Sidecars,
                "shipper",
                objects::sidecar_spec(self.sim.next_serial()),
            ),
            _ => (
                Source::Prerequisites,
                "sensor",
                objects::prerequisite_spec(),
            ),
        };
        if self.rng.u8(..4) == 0 {
            self.sim.delete(source, key);
        } else {
            self.sim.apply(source, key, &spec);
        }
    }

    fn change_node(&mut self) {
        let node = self.pick(NODES);
        match self.rng.u8(..20) {
            0..9 => {
                let agent =
                    self.pick([Agent::Working, Agent::Working, Agent::Working, Agent::Dead]);
                self.sim.register_node(self.rng.usize(..2), node, agent);
                let form = self.pick([Form::List, Form::Set, Form::Both]);
                self.sim.set_form(node, form);
            }
            9..10 => self.sim.remove_node(node),
            10..14 => self.sim.set_agent(node, Agent::Working),
            14..17 => {
                let status = self.pick(["True", "True", "True", "False", "Unknown"]);
                self.sim.set_condition(node, "Ready", status);
            }
            _ => {
                let status = self.pick(["True", "False"]);
                self.sim.set_condition(node, SENSOR_CONDITION, status);
            }
        }
    }

    fn inject_fault(&mut self) {
        let node = self.pick(NODES);
        let replica = self.rng.usize(..2);
        let span = SignedDuration::from_secs(self.rng.i64(0..20));
        match self.rng.u8(..24) {
            0..2 => self.sim.crash(replica),
            2..3 => self.sim.cut_off_from_lease(replica, span * 2),
            3..5 => self.sim.hand_over(),
            5..9 => {
                let source = self.any_source();
                self.sim.break_watch(replica, source, span);
            }
            9..11 => {
                let source = self.any_source();
                self.sim.expire_watch(replica, source);
            }
            11..12 => {
                let apparmor = Source::Profiles(Kind::AppArmor);
                let source = self.pick([
                    apparmor,
                    Source::Sidecars,
                    Source::Bindings,
                    Source::Policies,
                    Source::Prerequisites,
                    Source::Reports,
                ]);
                self.sim.remove_crd(source);
            }
            12..15 => self.sim.api.restore_crds(),
            15..19 => match self.backup.take() {
                Some(backup) => self.sim.roll_back(backup),
                None => self.backup = Some(self.sim.back_up()),
            },
            19..20 => self.sim.reboot(node),
            // The kubelet is mostly back before the agent.
            20..22 => {
                self.sim.set_agent(node, Agent::Dead);
                self.sim.reboot(node);
            }
            22..23 => self.sim.set_agent(node, Agent::Dead),
            _ => {
                let profile = self.pick(PROFILE_NAMES);
                self.sim.set_agent(node, Agent::FailingOn(profile));
            }
        }
    }

    fn any_source(&mut self) -> Source {
        if self.rng.u8(..4) > 0 {
            return self.pick(BUSY);
        }
        let sources = Source::of_leader(&self.sim.settings);
        sources[self.rng.usize(..sources.len())]
    }

    fn step_agent(&mut self) {
        let node = self.pick(NODES);
        let changes = self.pick([0, 1, usize::MAX, usize::MAX]);
        self.sim.install(node, changes);
        if self.rng.u8(..4) > 0 {
            self.sim.report(node);
        }
    }

    fn step_watch(&mut self) {
        let source = self.any_source();
        let replica = match self.sim.leader() {
            Some(leader) if self.rng.bool() => leader,
            _ => self.rng.usize(..2),
        };
        if Some(source) != self.stalled {
            let events = self.pick([1, 2, usize::MAX, usize::MAX]);
            self.sim.deliver(replica, source, events);
        }
        if self.rng.bool() {
            self.sim.settle(replica, 1);
        }
    }

    /// Brings all of one replica's watches up to date, but for the one that is stalled.
    fn catch_up(&mut self) {
        let replica = self.rng.usize(..2);
        for source in Source::of_leader(&self.sim.settings) {
            if Some(source) != self.stalled {
                self.sim.deliver(replica, source, usize::MAX);
            }
        }
        self.sim.settle(replica, usize::MAX);
    }

    fn step_flights(&mut self) {
        for _ in 0..self.rng.u8(1..4) {
            let Some(flight) = self.rng.choice(0..self.sim.flights.len()) else {
                return;
            };
            let luck = match self.rng.u32(..20 * self.calmness) {
                0 => Luck::RequestLost,
                1 => Luck::ReplyLost,
                2 => Luck::Hangs,
                3 => Luck::LandsLate,
                _ => Luck::Good,
            };
            self.sim.step_flight(flight, luck);
        }
    }
}
