//! What a change of a profile, or of its published version, makes dirty.

use berth_api::{ProfileFile, audit::NodeAudit, recording::Method};
use jiff::Timestamp;

use super::state::Index;
use crate::{
    Identity, Key, Name, Source,
    collections::set_member,
    nodes::Nodes,
    object::Facts,
    profiles::{Published, file_of, is_copy},
};

impl Index {
    /// Notes how the last pull for the copy of a base went.
    pub fn note_pull(&mut self, copy: &Name, error: Option<String>) {
        self.catalog.note_pull(copy, error);
    }

    /// Notes whether a deletion of this version of a `ResolvedProfile` may have gone through unseen. While it may, a new
    /// node can open without the file, so no pod is released on it.
    pub fn note_withdrawal(&mut self, id: &Identity, may_be_withdrawn: bool) -> Vec<Key> {
        self.published.set_withdrawn(id, may_be_withdrawn);
        let mut dirty = Vec::new();
        if let Some(published) = self.published.get(&id.key) {
            self.dirty_waiting_for(&published.file, &mut dirty);
        }
        dirty
    }

    pub(super) fn put_profile(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let home_before = self.catalog.get(key).map(|entry| entry.namespace.clone());
        self.dirty_recording_of(key, dirty);
        match facts {
            Facts::Profile(profile) => self.catalog.put(profile),
            _ => self.catalog.remove(key),
        }
        if home_before != self.catalog.get(key).map(|entry| entry.namespace.clone()) {
            self.dirty_bindings_of(key, dirty);
        }
        if self.settings.mirror {
            let nodes = self.nodes.members();
            dirty.extend(nodes.map(|node| Key::NodeStatus(key.clone(), node.name().clone())));
        }
        self.after_catalog_change(dirty);
    }

    pub(super) fn after_catalog_change(&mut self, dirty: &mut Vec<Key>) {
        for name in self.catalog.take_changed() {
            self.note_readiness(&name);
            dirty_profile(&name, dirty);
            self.dirty_recording_of(&name, dirty);
            if is_copy(&name) {
                dirty.push(Key::RemoteBase(name.clone()));
            }
            let Some(file) = file_of(&name) else {
                continue;
            };
            dirty.push(Key::Withdraw(file.resolved_name().into()));
            dirty.push(Key::History(file.resolved_name().into()));
            self.dirty_waiting_for(&file, dirty);
            self.dirty_policies_of(&file, dirty);
            if let Some(method) = Method::of(&file) {
                dirty.push(Key::Recorder(method));
                dirty.extend(self.rules.recordings.keys().cloned().map(Key::Recording));
            }
        }
    }

    pub(super) fn put_published(
        &mut self,
        key: &Name,
        facts: Facts,
        now: Timestamp,
        dirty: &mut Vec<Key>,
    ) {
        let object = match facts {
            Facts::Published(id, published) => Some((id, published)),
            _ => None,
        };
        dirty.push(Key::History(key.clone()));
        let old_file = self.published.get(key).map(|old| old.file.clone());
        let versions_differ = self.published.put(key, object);
        let new = self.published.get(key);
        let (new_file, enforced) = new
            .map(|new| (new.file.clone(), new.enforced.clone()))
            .unzip();
        match new_file.or(old_file) {
            Some(file) => {
                self.catalog.note_enforced(&file, enforced.as_ref());
                self.after_catalog_change(dirty);
                if let Some(owner) = self.catalog.owner(&file) {
                    self.note_readiness(&owner.name().clone());
                }
                self.dirty_file(&file, dirty);
                self.dirty_waiting_for(&file, dirty);
                self.dirty_policies_of(&file, dirty);
                // What is published for a tenant can leave no room for its other profiles.
                if let Some(tenant) = self.catalog.tenant_of(&file) {
                    for entry in self.catalog.of_namespace(tenant) {
                        dirty_profile(entry.name(), dirty);
                    }
                }
            }
            // An object that no agent would install does not say whose place it takes.
            None => dirty.extend(self.profile_names().map(Key::Publish)),
        }
        // A list that is half done is no set that an agent could name.
        if versions_differ && !self.watches.is_listing(Source::Published) {
            self.after_published_change(now, dirty);
        }
    }

    pub(super) fn put_history(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        match facts {
            Facts::History(history) => self.histories.insert(key.clone(), history),
            _ => self.histories.remove(key),
        };
        dirty.push(Key::History(key.clone()));
    }

    /// A report may name the new set already, so any node may have caught up, as any may have fallen behind.
    pub(super) fn after_published_change(&mut self, now: Timestamp, dirty: &mut Vec<Key>) {
        self.published.remember_sets();
        self.after_change_of_unloadable(now, dirty);
        self.change_nodes(now, dirty, Nodes::measure_cohorts);
        self.dirty_readers_of_all_nodes(dirty);
        dirty.extend(self.waiting_groups());
        if self.settings.mirror {
            dirty.extend(self.all_node_statuses());
        }
    }

    /// Takes in what one node has seen of audited versions.
    pub(super) fn put_audits(&mut self, node: &Name, audits: Vec<NodeAudit>, dirty: &mut Vec<Key>) {
        if !self.watches.follows(Source::Pods) {
            return;
        }
        let changed = self.audits.put(node, audits);
        if changed.is_empty() {
            return;
        }
        for version in self
            .published
            .all()
            .filter(|one| changed.contains(&one.digest))
        {
            self.dirty_audit_of(&version.file, dirty);
        }
    }

    /// The status of an audited profile depends on where its containers run, and on what those nodes report.
    pub(super) fn dirty_audit_of(&self, file: &ProfileFile, dirty: &mut Vec<Key>) {
        if self.published.of(file).is_some_and(Published::is_audited)
            && let Some(owner) = self.catalog.owner(file)
        {
            dirty.push(Key::ProfileStatus(owner.name().clone()));
        }
    }

    /// The keys that depend on who uses a file.
    pub(super) fn dirty_file(&self, file: &ProfileFile, dirty: &mut Vec<Key>) {
        dirty.push(Key::Withdraw(file.resolved_name().into()));
        let Some(owner) = self.catalog.owner(file) else {
            return;
        };
        dirty_profile(owner.name(), dirty);
        // A profile that is being deleted holds its bases only while pods hold it.
        if owner.profile.deleted.is_some() {
            for base in owner.bases() {
                dirty_profile(base, dirty);
            }
        }
    }

    fn dirty_waiting_for(&self, file: &ProfileFile, dirty: &mut Vec<Key>) {
        dirty.extend(self.pods.waiting().for_file(file).map(Key::Waiting));
    }

    /// A recording's status lists its results.
    fn dirty_recording_of(&self, profile: &Name, dirty: &mut Vec<Key>) {
        let entry = self.catalog.get(profile);
        if let Some(result) = entry.and_then(|entry| entry.profile.recorded.as_ref()) {
            dirty.push(Key::Recording(result.recording.clone()));
        }
    }

    fn dirty_bindings_of(&self, profile: &Name, dirty: &mut Vec<Key>) {
        let file = file_of(profile);
        for (key, rule) in &self.rules.bindings {
            if rule.spec.as_ref().ok().map(|binding| &binding.file) == file.as_ref() {
                dirty.extend([Key::Binding(key.clone()), Key::BindingCanary(key.clone())]);
            }
        }
    }

    fn note_readiness(&mut self, name: &Name) {
        let is_unready = self.catalog.get(name).is_some_and(|entry| {
            let status = &entry.profile.status;
            let published = self.published.of(&entry.file);
            published.is_some_and(|published| {
                status.digest != Some(published.digest) || !entry.profile.covers_every_open_node()
            })
        });
        set_member(&mut self.unready, name, is_unready);
    }
}

fn dirty_profile(name: &Name, dirty: &mut Vec<Key>) {
    dirty.extend([
        Key::Publish(name.clone()),
        Key::Finalizer(name.clone()),
        Key::ProfileStatus(name.clone()),
    ]);
}
