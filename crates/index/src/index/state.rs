//! The index itself.

use std::collections::{BTreeMap, BTreeSet};

use berth_profile::Policy;
use jiff::Timestamp;

use crate::{
    Audits, Health, Key, Name, Object, Settings, Source, Watches,
    nodes::{Nodes, OwnTaints, Slices},
    object::Facts,
    pods::{Pod, Pods},
    profiles::{Catalog, History, Publications},
    rules::Rules,
};

/// News from a watch.
#[derive(Debug)]
pub enum Event {
    /// An object was added, changed or deleted.
    Object(Box<Object>),
    /// A full list begins. What it does not show is gone.
    Listing(Source),
    /// The list is complete.
    Listed(Source),
    /// The watch broke, for this reason.
    Lost(Source, String),
    /// It goes on from where it broke.
    Resumed(Source),
    /// The API server does not serve the kind.
    Missing(Source),
}

impl From<Object> for Event {
    fn from(object: Object) -> Self {
        Self::Object(Box::new(object))
    }
}

/// The cluster as the watches showed it.
#[derive(Debug)]
pub struct Index {
    pub(super) settings: Settings,
    pub(super) watches: Watches,
    pub(super) catalog: Catalog,
    pub(super) published: Publications,
    pub(super) histories: BTreeMap<Name, History>,
    pub(super) nodes: Nodes,
    pub(super) slices: Slices,
    pub(super) own_taints: OwnTaints,
    pub(super) rules: Rules,
    pub(super) pods: Pods,
    pub(super) audits: Audits,
    /// The published profiles whose status does not say that they are on every open node. Any node can change that.
    pub(super) unready: BTreeSet<Name>,
}

impl Index {
    /// An empty index that follows what admission needs.
    pub fn new(settings: Settings, policy: Policy, now: Timestamp) -> Self {
        let mut watches = Watches::default();
        watches.follow(&Source::shared(), now);
        Self {
            catalog: Catalog::of_cluster(policy).with_tenants(settings.tenants.as_ref()),
            own_taints: OwnTaints::new(&settings),
            settings,
            watches,
            published: Publications::default(),
            histories: BTreeMap::new(),
            nodes: Nodes::default(),
            slices: Slices::default(),
            rules: Rules::default(),
            pods: Pods::default(),
            audits: Audits::default(),
            unready: BTreeSet::new(),
        }
    }

    /// What the administrator chose.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// How far each source can be trusted.
    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    /// The profiles.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// What the agents are asked to install.
    pub fn published(&self) -> &Publications {
        &self.published
    }

    /// The history with the name of this `ResolvedProfile`.
    pub fn history(&self, name: &str) -> Option<&History> {
        self.histories.get(name)
    }

    /// The nodes and their reports.
    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// The devices that DRA drivers have published.
    pub fn slices(&self) -> &Slices {
        &self.slices
    }

    /// The rules.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The pods.
    pub fn pods(&self) -> &Pods {
        &self.pods
    }

    /// The pods of Berth's controller. Only a leader knows them.
    pub fn controller_pods(&self) -> impl Iterator<Item = &Pod> {
        let first: Name = self.settings.controller_pod_prefix().into();
        let from_first = self.pods.starting_at(&first);
        from_first.take_while(|pod| pod.controller_placement.is_some())
    }

    /// What the agents have seen of audited versions.
    pub fn audits(&self) -> &Audits {
        &self.audits
    }

    /// Reads an object's JSON under this index's settings.
    pub fn read(&self, source: Source, json: &str) -> Object {
        Object::read(source, json, &self.settings, self.catalog.policy())
    }

    /// Follows what a leader needs. Every source has to be listed afresh, so that this leader knows at least what the
    /// last one knew.
    pub fn lead(&mut self, now: Timestamp) {
        self.watches.follow(&Source::of_leader(&self.settings), now);
    }

    /// Drops what only a leader has.
    pub fn stand_down(&mut self, now: Timestamp) {
        self.watches.follow(&Source::shared(), now);
        self.pods = Pods::default();
        self.audits = Audits::default();
        self.slices = Slices::default();
        self.histories.clear();
        self.rules.keep_only_shared();
        self.catalog.forget_pulls();
        self.published.forget_withdrawals();
        self.change_nodes(now, &mut Vec::new(), Nodes::forget_writes);
    }

    /// Takes in an event, and gives the keys that it made dirty.
    pub fn apply(&mut self, event: Event, now: Timestamp) -> Vec<Key> {
        let mut dirty = Vec::new();
        match event {
            Event::Object(object) => self.put(*object, now, &mut dirty),
            Event::Listing(source) => {
                self.watches.fall_behind(source, None, now);
                self.watches.start_list(source, self.names_in(source));
            }
            Event::Lost(source, error) => self.watches.fall_behind(source, Some(error), now),
            Event::Listed(source) => {
                self.sweep(source, now, &mut dirty);
                self.become_known(source, Health::Current, now, &mut dirty);
            }
            Event::Resumed(source) => self.become_known(source, Health::Current, now, &mut dirty),
            Event::Missing(source) => {
                // Deleting a CRD deletes its objects. But that nodes need nothing is never concluded from a missing CRD.
                if !source.is_vital() {
                    self.watches.start_list(source, self.names_in(source));
                    self.sweep(source, now, &mut dirty);
                }
                self.watches.set_known(source, Health::Missing);
                self.dirty_readers_of_health(source, &mut dirty);
            }
        }
        dirty
    }

    /// Whether no work is left for [`Self::settle`].
    pub fn is_settled(&self) -> bool {
        self.catalog.is_settled() && self.pods.is_settled()
    }

    /// Does a small part of the work that was put off because an edit touched many objects.
    pub fn settle(&mut self) -> Vec<Key> {
        let mut dirty = Vec::new();
        if self.catalog.resolve_one_stale() {
            self.after_catalog_change(&mut dirty);
        }
        self.judge_some_pods(&mut dirty);
        dirty
    }

    fn become_known(
        &mut self,
        source: Source,
        health: Health,
        now: Timestamp,
        dirty: &mut Vec<Key>,
    ) {
        self.watches.set_known(source, health);
        self.dirty_readers_of_health(source, dirty);
        if source == Source::Published {
            self.after_published_change(now, dirty);
        }
        if matches!(source, Source::Published | Source::Nodes | Source::Reports) {
            self.nodes.restart_clocks(now);
            dirty.push(Key::Stragglers);
        }
    }

    /// A prerequisite's status says so if the cluster serves no slices.
    fn dirty_readers_of_health(&self, source: Source, dirty: &mut Vec<Key>) {
        if source == Source::Slices {
            dirty.extend(self.prerequisites());
        }
    }

    /// Removes what a list did not show.
    fn sweep(&mut self, source: Source, now: Timestamp, dirty: &mut Vec<Key>) {
        for key in self.watches.finish_list(source) {
            let facts = Ok(Facts::Nothing);
            self.put(Object { source, key, facts }, now, dirty);
        }
    }

    fn put(&mut self, object: Object, now: Timestamp, dirty: &mut Vec<Key>) {
        let Object { source, key, facts } = object;
        self.watches
            .saw(source, &key, facts.as_ref().err().cloned());
        let facts = match facts {
            Ok(facts) => facts,
            // What a report no longer says counts for nothing.
            Err(_) if source == Source::Reports => Facts::Nothing,
            // Anything else stays as it was last read, so that a pod still holds its profile.
            Err(_) => return,
        };
        match source {
            Source::Profiles(_) => self.put_profile(&key, facts, dirty),
            Source::Published => self.put_published(&key, facts, now, dirty),
            Source::Histories => self.put_history(&key, facts, dirty),
            Source::Nodes => self.put_node(&key, facts, now, dirty),
            Source::Reports => self.put_report(&key, facts, now, dirty),
            Source::CsiNodes => self.put_csi_node(&key, facts, dirty),
            Source::Slices => self.put_slice(&key, facts, dirty),
            Source::DaemonSets => self.put_daemon_set(&key, facts, now, dirty),
            Source::Pods => self.put_pod(&key, facts, dirty),
            Source::FailedPods => self.put_failed_pod(&key, facts, dirty),
            Source::Namespaces => self.put_namespace(&key, facts, dirty),
            Source::Sidecars => self.put_sidecar(&key, facts, dirty),
            Source::Bindings => self.put_binding(&key, facts, dirty),
            Source::Policies => self.put_policy(&key, facts, dirty),
            Source::Prerequisites => self.put_prerequisite_and_its_taint(&key, facts, now, dirty),
            Source::TaintRegister => self.put_taint_register(facts, now, dirty),
            Source::Recordings => self.put_recording(&key, facts, dirty),
            Source::Traces => self.put_trace(&key, facts, dirty),
            Source::Ledger => self.put_ledger(facts, dirty),
            Source::Webhooks(which) => self.put_webhooks(which, facts, dirty),
            Source::PullSecrets => self.put_secret(&key, facts, dirty),
            Source::Guards | Source::GuardBindings => {
                let is_there = matches!(facts, Facts::Guard);
                self.rules.guards.set(&source, &key, is_there);
            }
            Source::Spods => self.put_spod(&key, facts, dirty),
            Source::NodeStatuses => self.put_node_status(&key, facts, dirty),
        }
    }

    fn names_in(&self, source: Source) -> BTreeSet<Name> {
        let rules = &self.rules;
        let names: Vec<&Name> = match source {
            Source::Profiles(kind) => {
                let entries = self.catalog.entries();
                let of_kind = entries.filter(|entry| entry.profile.kind() == kind);
                of_kind.map(crate::profiles::Entry::name).collect()
            }
            Source::Published => self.published.names().collect(),
            Source::Histories => self.histories.keys().collect(),
            Source::Nodes => self.nodes.members().map(|member| member.name()).collect(),
            Source::Reports => self.nodes.report_names().collect(),
            Source::CsiNodes => self.nodes.csi_node_names().collect(),
            Source::Slices => self.slices.names().collect(),
            Source::DaemonSets => rules.daemon_sets.keys().collect(),
            Source::Pods => self.pods.all().map(|pod| &pod.id.key).collect(),
            Source::FailedPods => self.pods.failed.keys().collect(),
            Source::Namespaces => rules.namespaces.keys().collect(),
            Source::Sidecars => rules.sidecars.keys().collect(),
            Source::Bindings => rules.bindings.keys().collect(),
            Source::Policies => rules.policies.keys().collect(),
            Source::Prerequisites => rules.prerequisites.keys().collect(),
            Source::TaintRegister => {
                Vec::from_iter(self.own_taints.register().map(|(id, _)| &id.key))
            }
            Source::Recordings => rules.recordings.keys().collect(),
            Source::Traces => rules.traces().keys().collect(),
            Source::Ledger => rules.ledger.iter().map(|one| &one.id.key).collect(),
            Source::Webhooks(which) => Vec::from_iter(rules.webhooks(which).map(|one| &one.id.key)),
            Source::PullSecrets => rules.secrets.keys().collect(),
            Source::Guards | Source::GuardBindings => rules.guards.get(&source).collect(),
            Source::Spods => rules.spods.keys().collect(),
            Source::NodeStatuses => rules.node_statuses().keys().collect(),
        };
        names.into_iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use berth_api::{names, spo::Move};
    use serde_json::json;

    use super::*;
    use crate::Configuration;

    #[test]
    fn a_replica_that_does_not_lead_knows_of_the_way_back() {
        let now = Timestamp::UNIX_EPOCH;
        let source = Source::Webhooks(Configuration::ValidatingBuiltin);
        let mut index = Index::new(Settings::default(), Policy::default(), now);
        assert!(index.watches().follows(source));

        let condition = json!({"name": Move::Back.condition(), "expression": "true"});
        let marked = json!({
            "metadata": {"name": names::WEBHOOK_CONFIGURATION},
            "webhooks": [{"name": "binding.berth.operator", "matchConditions": [condition]}],
        });
        index.lead(now);
        index.apply(index.read(source, &marked.to_string()).into(), now);
        index.stand_down(now);
        assert_eq!(index.rules().current_move(), Some(Move::Back));
    }
}
