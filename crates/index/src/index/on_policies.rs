//! What a change of a policy, or of something that policies depend on, makes dirty.

use berth_api::ProfileFile;

use super::state::Index;
use crate::{
    Key, Name,
    collections::store,
    object::Facts,
    rules::{Namespace, PolicyRule},
};

impl Index {
    pub(super) fn put_policy(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let policy = match facts {
            Facts::Policy(policy) => Some(policy),
            _ => None,
        };
        let old = store(&mut self.rules.policies, key, policy);
        let (old, new) = (old.as_ref(), self.rules.policies.get(key));
        dirty.extend([Key::Policy(key.clone()), Key::PolicyCanary, Key::Probe]);
        if old.map(|one| one.rule.for_repair()) != new.map(|one| one.rule.for_repair()) {
            Self::dirty_repairs(self.pods.survey().lacking(), dirty);
        }
        if old.and_then(PolicyRule::in_force) != new.and_then(PolicyRule::in_force) {
            for policy in old.into_iter().chain(new).filter_map(PolicyRule::in_force) {
                self.dirty_gates_for_results(policy.files(), dirty);
            }
            self.rules.rank_policies();
            self.pods.judge_all_again();
            dirty.push(Key::PolicyWebhooks);
            dirty.extend(self.unready_policies());
        }
    }

    /// A recording's result is not used while a policy names it, unless it has been shared.
    fn dirty_gates_for_results<'a>(
        &self,
        files: impl Iterator<Item = &'a ProfileFile>,
        dirty: &mut Vec<Key>,
    ) {
        for file in files.filter(|file| self.catalog.unshared_result(file).is_some()) {
            for group in self.pods.waiting().for_file(file) {
                dirty.extend(self.summarised_by(&Key::Waiting(group)));
            }
        }
    }

    /// Every policy, and their canary.
    pub(super) fn policies_and_canary(&self) -> impl Iterator<Item = Key> {
        let names = self.rules.policies.keys();
        names.cloned().map(Key::Policy).chain([Key::PolicyCanary])
    }

    /// Those that wait for the webhooks to hold all policies, or for the canary.
    pub(super) fn unready_policies(&self) -> impl Iterator<Item = Key> {
        let all = self.rules.policies.iter();
        let unready = all.filter(|(_, policy)| !policy.rule.is_ready());
        unready.map(|(name, _)| Key::Policy(name.clone()))
    }

    pub(super) fn dirty_policies_of(&self, file: &ProfileFile, dirty: &mut Vec<Key>) {
        for policy in self.rules.policies_in_force().iter() {
            if policy.files().any(|own| own == file) {
                dirty.push(Key::Policy(policy.name.as_str().into()));
            }
        }
    }

    /// A policy's status says if it selects no namespace.
    pub(super) fn dirty_policies_in(&self, namespace: Option<&Namespace>, dirty: &mut Vec<Key>) {
        let Some(namespace) = namespace else {
            return;
        };
        for policy in self.rules.policies_in_force().iter() {
            if policy.selects_namespace(&namespace.labels) {
                dirty.push(Key::Policy(policy.name.as_str().into()));
            }
        }
    }
}
