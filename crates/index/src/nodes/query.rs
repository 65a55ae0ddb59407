//! Questions about nodes.

use berth_api::{Digest, ProfileFile, agentless::Agentless, pod::Placement};
use jiff::{SignedDuration, Timestamp};

use super::{
    cohort::Cohort,
    mark::Mark,
    node::Node,
    report::Report,
    set::{NodeSet, Slot},
    table::{Agent, Nodes},
};
use crate::{
    Name, after,
    profiles::{Publications, Published},
};

/// The time that the agents of a new install get to pull their image and report, before a live node is overdue.
const FIRST_INSTALL: SignedDuration = SignedDuration::from_mins(5);
/// The time that a node gets while it says that it is loading. Its agent may have died saying so.
const LOADING: SignedDuration = SignedDuration::from_mins(5);
/// A set of up to this many nodes is sorted. The first few of a larger one are found sooner by going through all names.
const FEW: usize = 64;

/// One node and what its agent says.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// The object.
    pub node: &'a Node,
    /// How it stands with the profiles.
    pub cohort: &'a Cohort,
    nodes: &'a Nodes,
    slot: Slot,
}

/// The open nodes that have lacked something for too long.
#[derive(Debug, Default)]
pub struct Overdue {
    /// Those nodes.
    pub nodes: NodeSet,
    /// When another may join them.
    pub next: Option<Timestamp>,
}

impl Overdue {
    fn look_again_at(&mut self, time: Timestamp) {
        self.next = Some(self.next.map_or(time, |next| next.min(time)));
    }
}

impl<'a> Member<'a> {
    /// The node's name.
    pub fn name(&self) -> &'a Name {
        &self.node.id.key
    }

    /// Why it can never run an agent, if it cannot.
    pub fn agentless(&self) -> Option<Agentless> {
        Agentless::of(&self.node.labels)
    }

    /// Whether it has this mark.
    pub fn is(&self, mark: Mark) -> bool {
        self.is_in(self.nodes.marked(mark))
    }

    /// Whether it is in this set.
    pub fn is_in(&self, nodes: &NodeSet) -> bool {
        nodes.contains(self.slot)
    }

    /// Its report, if that is about this Node and this boot.
    pub fn report(&self) -> Option<&'a Report> {
        let report = self.nodes.reports.get(self.name())?;
        let is_current = report.node_uid == self.node.id.uid && report.boot_id == self.node.boot_id;
        is_current.then_some(report)
    }

    /// The CSI drivers that are registered on it.
    pub fn csi_drivers(&self) -> &'a [String] {
        let drivers = self.nodes.csi_drivers.get(self.name());
        drivers.map_or(&[], Vec::as_slice)
    }

    /// The node's name, and its error about `file` if it has one.
    pub fn explain(&self, file: &ProfileFile) -> String {
        match self.cohort.error(file) {
            Some(error) => format!("{} ({})", self.name(), error.message),
            None => self.name().to_string(),
        }
    }

    /// When an open node that lacks something has done so for too long.
    pub fn due(&self, grace: SignedDuration) -> Option<Timestamp> {
        let (since, wave) = self.nodes.clocks.of(self.slot)?;
        let grace = if self.cohort.is_loading() {
            grace.max(LOADING)
        } else {
            grace
        };
        let due = if !self.is(Mark::Ready) {
            // It takes no pods anyway, so nothing is gained by waiting.
            since
        } else if self.is(Mark::Failing) {
            after(since, grace)
        } else {
            after(wave.advanced, grace)
        };
        match &self.nodes.agent {
            Some(agent) if self.is(Mark::Silent) && self.node.id.created <= agent.created => {
                Some(due.max(after(agent.created, FIRST_INSTALL)))
            }
            _ => Some(due),
        }
    }
}

impl Nodes {
    /// The agent's DaemonSet, if it exists.
    pub fn agent(&self) -> Option<&Agent> {
        self.agent.as_ref()
    }

    /// The node with this name.
    pub fn get(&self, name: &str) -> Option<Member<'_>> {
        self.member(*self.placements.slots.get(name)?)
    }

    /// Every node, by name.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let slots = self.placements.slots.values();
        slots.filter_map(|slot| self.member(*slot))
    }

    /// Every report, by name, whether or not it is about a present node.
    pub fn reports(&self) -> impl Iterator<Item = (&Name, &Report)> {
        self.reports.iter()
    }

    /// The nodes of a set, by name.
    pub fn by_name<'a: 'b, 'b>(
        &'a self,
        nodes: &'b NodeSet,
    ) -> Box<dyn Iterator<Item = Member<'a>> + 'b> {
        if nodes.len() > FEW {
            return Box::new(self.members().filter(|member| member.is_in(nodes)));
        }
        let mut members: Vec<_> = nodes.slots().filter_map(|slot| self.member(slot)).collect();
        members.sort_by_key(Member::name);
        Box::new(members.into_iter())
    }

    /// The names of the nodes of a set, in no order.
    pub fn names<'a>(&'a self, nodes: &'a NodeSet) -> impl Iterator<Item = &'a Name> {
        nodes
            .slots()
            .filter_map(|slot| Some(self.member(slot)?.name()))
    }

    /// Every node.
    pub fn all(&self) -> &NodeSet {
        &self.placements.all
    }

    /// The nodes that the scheduler may use, as far as Berth's taint goes.
    pub fn open(&self) -> NodeSet {
        let untainted = self.all().without(self.marked(Mark::Tainted));
        untainted.or(self.marked(Mark::Opening))
    }

    /// The nodes that count towards this prerequisite's `maxClosed`, those with a write under way included.
    pub fn closed_by(&self, rule: &str) -> NodeSet {
        self.closures.by(rule).cloned().unwrap_or_default()
    }

    /// The nodes that a pod could land on once Berth's taint and any passing ones are gone.
    pub fn fitting(&self, placement: &Placement) -> NodeSet {
        self.placements.fitting(placement)
    }

    /// The nodes that can never run an agent, whatever its DaemonSet says.
    pub fn agentless(&self) -> NodeSet {
        let mut nodes = NodeSet::default();
        for kind in Agentless::ALL {
            nodes.add(&self.of_kind(kind));
        }
        nodes
    }

    /// Those of one kind.
    pub fn of_kind(&self, kind: Agentless) -> NodeSet {
        self.placements.of_kind(kind)
    }

    /// Whether there is a node with this name, and it runs Windows.
    pub fn is_windows(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|member| member.agentless() == Some(Agentless::Windows))
    }

    /// The nodes whose cohort passes a test.
    pub fn whose_cohort(&self, test: impl Fn(&Cohort) -> bool) -> NodeSet {
        let mut nodes = NodeSet::default();
        for (cohort, group) in &self.cohorts {
            if test(cohort) {
                nodes.add(&group.nodes);
            }
        }
        nodes
    }

    /// The nodes that have not proved to have this version, whether or not they should or could.
    pub fn lacking(&self, published: &Publications, version: &Published) -> NodeSet {
        self.whose_cohort(|cohort| !cohort.has(published, version))
    }

    /// Whether some node's tools refuse this version, and no node has it or runs pods under an earlier one.
    pub fn is_unloadable(&self, digest: Digest) -> bool {
        self.unloadable.contains(&digest)
    }

    /// Whether some report that lacks this version is about a node that the watch has not shown.
    pub fn unseen_node_may_lack(&self, published: &Publications, version: &Published) -> bool {
        let mut orphans = self
            .orphans
            .iter()
            .filter_map(|name| self.reports.get(name));
        orphans.any(|report| !report.inventory.lists(published, version))
    }

    /// The open nodes that have lacked something for too long. A wave that still has time is passed over whole.
    pub fn overdue(&self, grace: SignedDuration, now: Timestamp) -> Overdue {
        let mut overdue = Overdue::default();
        let not_ready = self.all().without(self.marked(Mark::Ready));
        let on_their_own = not_ready.or(self.marked(Mark::Failing));
        let mut candidates = on_their_own.and(self.marked(Mark::Owing));
        for wave in self.clocks.waves() {
            let end = after(wave.advanced, grace);
            if end <= now {
                candidates.add(&wave.nodes);
            } else {
                overdue.look_again_at(end);
            }
        }
        for slot in candidates.slots() {
            match self.member(slot).and_then(|member| member.due(grace)) {
                Some(due) if due <= now => overdue.nodes.set(slot, true),
                Some(due) => overdue.look_again_at(due),
                None => {}
            }
        }
        overdue
    }

    /// Changes whenever the set does, or the cohort or one of these marks of one of its nodes.
    pub fn fingerprint(&self, nodes: &NodeSet, marks: &[Mark]) -> Digest {
        let mut bytes = Vec::new();
        for member in nodes.slots().filter_map(|slot| self.member(slot)) {
            let serial = self.cohorts.get(member.cohort).map(|group| group.serial);
            bytes.extend(member.name().as_bytes());
            bytes.extend(serial.unwrap_or_default().to_be_bytes());
            bytes.extend(marks.iter().map(|mark| u8::from(member.is(*mark))));
        }
        Digest::of([bytes])
    }

    fn member(&self, slot: Slot) -> Option<Member<'_>> {
        let occupant = self.occupants.get(slot)?.as_ref()?;
        Some(Member {
            node: &occupant.node,
            cohort: &occupant.cohort,
            nodes: self,
            slot,
        })
    }
}
