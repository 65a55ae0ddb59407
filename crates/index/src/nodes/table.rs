//! Keeping the sets of nodes up to date.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_api::{
    ConditionStatus, Digest,
    node::HoldReason,
    pod::Placement,
    prerequisite::{Progress, Record},
};
use jiff::Timestamp;

use super::{
    clocks::Clocks,
    closures::Closures,
    cohort::Cohort,
    mark::{MARKS, Mark},
    node::Node,
    placement::{Placements, is_alike},
    report::{Inventory, Report},
    set::{NodeSet, Slot},
    shortfall::{Shortfall, shortfall},
};
use crate::{
    Identity, Name,
    collections::{Interner, set_member, store},
    profiles::{Publications, Published},
};

/// The agent's DaemonSet, which says which nodes get an agent however it was configured or patched.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    /// When Berth was installed.
    pub created: Timestamp,
    /// Which nodes get an agent.
    pub placement: Placement,
}

/// What the nodes are measured against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub published: &'a Publications,
    pub now: Timestamp,
}

/// The nodes and their reports.
#[derive(Debug, Default)]
pub struct Nodes {
    pub(super) agent: Option<Agent>,
    pub(super) occupants: Vec<Option<Occupant>>,
    free_slots: Vec<Slot>,
    pub(super) placements: Placements,
    pub(super) marks: [NodeSet; MARKS],
    pub(super) cohorts: BTreeMap<Arc<Cohort>, Group>,
    pub(super) clocks: Clocks,
    pub(super) closures: Closures,
    pub(super) reports: BTreeMap<Name, Report>,
    pub(super) inventories: Interner<Inventory>,
    /// The reports whose Node is not known.
    pub(super) orphans: BTreeSet<Name>,
    /// Versions that some node's tools refuse and of which no node has a version to run pods under. The fault is theirs,
    /// so no node is closed for them.
    pub(super) unloadable: BTreeSet<Digest>,
    pub(super) csi_drivers: BTreeMap<Name, Vec<String>>,
    groups_made: u64,
    /// The nodes whose marks, cohort or labels have changed since this was last taken.
    changed: BTreeSet<Name>,
}

#[derive(Debug)]
pub(super) struct Occupant {
    pub node: Node,
    pub cohort: Arc<Cohort>,
    /// Whether the leader has asked for this version of the node to be opened.
    asked_to_open: bool,
    /// The prerequisites for which the leader has asked for this version, which is open, to be closed.
    asked_to_close: BTreeSet<String>,
}

impl Occupant {
    fn forget_writes(&mut self) {
        self.asked_to_open = false;
        self.asked_to_close.clear();
    }

    /// The prerequisites towards whose `maxClosed` the node counts.
    fn closed_by(&self) -> impl Iterator<Item = &String> {
        let records = self.node.records.iter();
        let recorded = records.filter_map(|(rule, record)| record.uses_budget().then_some(rule));
        recorded.chain(&self.asked_to_close)
    }
}

/// The nodes of one cohort.
#[derive(Debug)]
pub(super) struct Group {
    /// Tells it from every other.
    pub serial: u64,
    pub nodes: NodeSet,
    shortfall: Shortfall,
}

impl Nodes {
    /// Stores or removes a node. Says whether anything differs from before.
    pub(crate) fn put_node(
        &mut self,
        name: &Name,
        node: Option<Node>,
        context: Context<'_>,
    ) -> bool {
        let slot = self.placements.slots.get(name);
        let occupant = slot.and_then(|slot| self.occupants[*slot].as_ref());
        let stored = occupant.map(|occupant| &occupant.node);
        match (stored, node) {
            (None, None) => return false,
            (Some(old), Some(new)) if *old == new => return false,
            (Some(old), Some(new)) if old.id.uid == new.id.uid => self.update(new, context),
            (_, new) => {
                self.remove(name);
                if let Some(new) = new {
                    self.add(new, context);
                }
            }
        }
        self.note_orphan(name);
        true
    }

    /// Stores or removes a report. Says whether anything differs from before.
    pub(crate) fn put_report(
        &mut self,
        name: &Name,
        mut report: Option<Report>,
        context: Context<'_>,
    ) -> bool {
        if self.reports.get(name) == report.as_ref() {
            return false;
        }
        if let Some(report) = &mut report {
            report.inventory = self.inventories.intern(report.inventory.clone());
        }
        if let Some(old) = store(&mut self.reports, name, report) {
            self.inventories.release(&old.inventory);
        }
        self.note_orphan(name);
        if let Some(slot) = self.placements.slots.get(name) {
            self.refresh(*slot, context);
        }
        true
    }

    /// Says whether anything differs from before.
    pub(crate) fn put_agent(&mut self, agent: Option<Agent>, context: Context<'_>) -> bool {
        if self.agent == agent {
            return false;
        }
        self.agent = agent;
        self.select();
        self.refresh_each(&self.placements.all.clone(), context);
        true
    }

    pub(crate) fn put_csi_drivers(&mut self, name: &Name, drivers: Option<Vec<String>>) {
        store(&mut self.csi_drivers, name, drivers);
    }

    /// A write to open a node succeeds only on the version that it was planned on. Until the watch shows another
    /// version, the node may therefore be open already, and pods must not be released as if it were closed.
    pub(crate) fn note_opening(&mut self, id: &Identity, may_open: bool, context: Context<'_>) {
        self.note(id, context, |occupant| occupant.asked_to_open = may_open);
    }

    /// The same for a write that closes it for these prerequisites. Without that, all nodes that fail at once would
    /// find room under `maxClosed`.
    pub(crate) fn note_closing(&mut self, id: &Identity, rules: Vec<String>, context: Context<'_>) {
        self.note(id, context, |occupant| {
            occupant.asked_to_close.extend(rules);
        });
    }

    fn note(&mut self, id: &Identity, context: Context<'_>, change: impl FnOnce(&mut Occupant)) {
        let Some(slot) = self.placements.slots.get(&id.key).copied() else {
            return;
        };
        if let Some(occupant) = &mut self.occupants[slot]
            && occupant.node.id == *id
        {
            change(occupant);
            self.refresh(slot, context);
        }
    }

    pub(crate) fn forget_writes(&mut self, context: Context<'_>) {
        for occupant in self.occupants.iter_mut().flatten() {
            occupant.forget_writes();
        }
        self.refresh_each(&self.placements.all.clone(), context);
    }

    /// While a watch was broken, the agents may have been cut off too.
    pub(crate) fn restart_clocks(&mut self, now: Timestamp) {
        self.clocks.restart_all(now);
    }

    /// Finds the versions that no node can load, and says whether they are others than before.
    pub(crate) fn find_unloadable(&mut self, published: &Publications) -> bool {
        let inventories = self.inventories.values();
        let rejected: BTreeSet<Digest> = inventories
            .flat_map(|inventory| inventory.rejected.iter().copied())
            .collect();
        let mut unloadable = BTreeSet::new();
        if !rejected.is_empty() {
            for version in published.all() {
                if rejected.contains(&version.digest)
                    && !self.is_reported(published, version)
                    && !self
                        .inventories
                        .values()
                        .any(|one| one.keeps_earlier(version))
                {
                    unloadable.insert(version.digest);
                }
            }
        }
        let differs = unloadable != self.unloadable;
        self.unloadable = unloadable;
        differs
    }

    /// Measures each cohort again, after a change in what nodes should have.
    pub(crate) fn measure_cohorts(&mut self, context: Context<'_>) {
        let mut affected = NodeSet::default();
        for (cohort, group) in &mut self.cohorts {
            let found = shortfall(cohort, context.published, &self.unloadable);
            if found != group.shortfall {
                group.shortfall = found;
                affected.add(&group.nodes);
            }
        }
        self.refresh_each(&affected, context);
    }

    pub(crate) fn take_changed(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.changed)
    }

    pub(crate) fn report_names(&self) -> impl Iterator<Item = &Name> {
        self.reports.keys()
    }

    pub(crate) fn csi_node_names(&self) -> impl Iterator<Item = &Name> {
        self.csi_drivers.keys()
    }

    fn note_orphan(&mut self, name: &Name) {
        let is_orphan =
            self.reports.contains_key(name) && !self.placements.slots.contains_key(name);
        set_member(&mut self.orphans, name, is_orphan);
    }

    fn add(&mut self, node: Node, context: Context<'_>) {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.occupants.push(None);
            self.occupants.len() - 1
        });
        self.changed.insert(node.id.key.clone());
        self.placements.set(slot, &node, true);
        self.select();
        let cohort = Cohort::of(&node, self.reports.get(&node.id.key));
        let cohort = self.join(slot, cohort, context);
        self.occupants[slot] = Some(Occupant {
            node,
            cohort,
            asked_to_open: false,
            asked_to_close: BTreeSet::new(),
        });
        self.refresh(slot, context);
    }

    fn update(&mut self, node: Node, context: Context<'_>) {
        let Some(slot) = self.placements.slots.get(&node.id.key).copied() else {
            return;
        };
        let Some(occupant) = &mut self.occupants[slot] else {
            return;
        };
        let old = std::mem::replace(&mut occupant.node, node);
        if old.id != occupant.node.id {
            occupant.forget_writes();
        }
        if !is_alike(&old, &occupant.node) {
            self.placements.set(slot, &old, false);
            self.placements.set(slot, &occupant.node, true);
            self.changed.insert(old.id.key);
            self.select();
        }
        self.refresh(slot, context);
    }

    fn remove(&mut self, name: &Name) {
        let Some(slot) = self.placements.slots.get(name).copied() else {
            return;
        };
        let Some(occupant) = self.occupants[slot].take() else {
            return;
        };
        self.placements.set(slot, &occupant.node, false);
        self.leave(slot, &occupant.cohort);
        self.clocks.stop(slot);
        self.closures.set(slot, []);
        for marked in &mut self.marks {
            marked.set(slot, false);
        }
        self.free_slots.push(slot);
        self.changed.insert(name.clone());
    }

    fn select(&mut self) {
        self.marks[Mark::Selected as usize] = match &self.agent {
            Some(agent) => self.fitting(&agent.placement).without(&self.agentless()),
            None => NodeSet::default(),
        };
    }

    fn join(&mut self, slot: Slot, cohort: Cohort, context: Context<'_>) -> Arc<Cohort> {
        let entry = self.cohorts.entry(Arc::new(cohort));
        let cohort = entry.key().clone();
        let group = entry.or_insert_with(|| {
            self.groups_made += 1;
            Group {
                serial: self.groups_made,
                nodes: NodeSet::default(),
                shortfall: shortfall(&cohort, context.published, &self.unloadable),
            }
        });
        group.nodes.set(slot, true);
        cohort
    }

    fn leave(&mut self, slot: Slot, cohort: &Cohort) {
        if let Some(group) = self.cohorts.get_mut(cohort) {
            group.nodes.set(slot, false);
            if group.nodes.is_empty() {
                self.cohorts.remove(cohort);
            }
        }
    }

    fn refresh_each(&mut self, nodes: &NodeSet, context: Context<'_>) {
        for slot in nodes.slots() {
            self.refresh(slot, context);
        }
    }

    /// Brings one node's cohort, marks and clock up to date.
    fn refresh(&mut self, slot: Slot, context: Context<'_>) {
        let Some(mut occupant) = self.occupants[slot].take() else {
            return;
        };
        let name = occupant.node.id.key.clone();
        let cohort = Cohort::of(&occupant.node, self.reports.get(&name));
        if cohort != *occupant.cohort {
            if cohort.is_progress_from(&occupant.cohort) {
                self.clocks.note_progress(slot, context.now);
            }
            self.leave(slot, &occupant.cohort);
            occupant.cohort = self.join(slot, cohort, context);
            self.changed.insert(name.clone());
        }
        for (mark, applies) in self.marks_of(slot, &occupant) {
            if self.marked(mark).contains(slot) != applies {
                self.marks[mark as usize].set(slot, applies);
                self.changed.insert(name.clone());
            }
        }
        if self.marked(Mark::Owing).contains(slot) && !self.marked(Mark::Tainted).contains(slot) {
            self.clocks.start(slot, context.now);
        } else {
            self.clocks.stop(slot);
        }
        self.closures.set(slot, occupant.closed_by());
        self.occupants[slot] = Some(occupant);
    }

    fn marks_of(&self, slot: Slot, occupant: &Occupant) -> [(Mark, bool); 12] {
        let Occupant { node, cohort, .. } = occupant;
        let mut taints = node.taints.iter();
        let tainted = taints.any(|taint| node.is_own_taint(taint));
        let shortfall = match self.cohorts.get(cohort) {
            Some(group) if self.marked(Mark::Selected).contains(slot) => group.shortfall,
            _ => Shortfall::Nothing,
        };
        let has_record = |test: fn(&Record) -> bool| node.records.values().any(test);
        [
            (Mark::Tainted, tainted),
            (Mark::Opening, tainted && occupant.asked_to_open),
            (Mark::Ready, node.ready == ConditionStatus::True),
            (
                Mark::Lagging,
                node.hold_reason() == Some(HoldReason::Lagging),
            ),
            (
                Mark::Expired,
                node.hold_reason() == Some(HoldReason::Expired),
            ),
            (Mark::Behind, shortfall != Shortfall::Nothing),
            (Mark::Owing, shortfall == Shortfall::Owed),
            (Mark::Silent, !cohort.has_reported()),
            (Mark::Failing, !cohort.errors().is_empty()),
            (
                Mark::Spared,
                has_record(|one| one.state == Progress::Spared),
            ),
            (Mark::Refuge, has_record(|one| one.is_refuge)),
            (Mark::Unmet, has_record(|one| one.state != Progress::Met)),
        ]
    }

    /// The nodes that have this mark.
    pub fn marked(&self, mark: Mark) -> &NodeSet {
        &self.marks[mark as usize]
    }

    /// Whether any report lists this version, whatever node and boot it is about.
    pub fn is_reported(&self, published: &Publications, version: &Published) -> bool {
        let mut inventories = self.inventories.values();
        inventories.any(|inventory| inventory.lists(published, version))
    }
}
