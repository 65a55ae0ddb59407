//! What a change of a rule, or of an object that rules need, makes dirty.

use berth_api::recording::Method;

use super::state::Index;
use crate::{
    Configuration, Key, Name,
    collections::store,
    identity::{split, within},
    object::Facts,
    rules::{BindingRule, PrerequisiteRule, SidecarRule},
};

impl Index {
    pub(super) fn put_sidecar(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let sidecar = match facts {
            Facts::Sidecar(sidecar) => Some(sidecar),
            _ => None,
        };
        let secrets_before = self.supplied_secret_names();
        let old = store(&mut self.rules.sidecars, key, sidecar);
        let (old, new) = (old.as_ref(), self.rules.sidecars.get(key));
        dirty.extend([
            Key::Sidecar(key.clone()),
            Key::SidecarCanary(key.clone()),
            Key::SidecarWebhooks,
            Key::Probe,
        ]);
        if old.map(|one| one.rule.for_repair()) != new.map(|one| one.rule.for_repair()) {
            Self::dirty_repairs(self.pods.survey().lacking(), dirty);
        }
        let in_force = |one: &SidecarRule| Some((one.rule.id.uid.clone(), one.in_force()?.version));
        if old.and_then(in_force) != new.and_then(in_force) {
            self.pods.judge_all_again();
            dirty.extend(self.sidecars_and_canaries());
            for name in secrets_before.union(&self.supplied_secret_names()) {
                dirty.extend(self.copies_of_secret(name));
            }
        }
    }

    pub(super) fn put_binding(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let binding = match facts {
            Facts::Binding(binding) => Some(binding),
            _ => None,
        };
        let old = store(&mut self.rules.bindings, key, binding);
        let (old, new) = (old.as_ref(), self.rules.bindings.get(key));
        let (namespace, _) = split(key);
        dirty.extend([
            Key::Binding(key.clone()),
            Key::BindingCanary(key.clone()),
            Key::Probe,
        ]);
        if old.map(BindingRule::for_repair) != new.map(BindingRule::for_repair) {
            Self::dirty_repairs(self.pods.survey().lacking_in(namespace), dirty);
        }
        if old.map(|rule| &rule.spec) != new.map(|rule| &rule.spec) {
            self.pods.judge_again(namespace);
        }
    }

    pub(super) fn put_prerequisite(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let rule = match facts {
            Facts::Prerequisite(rule) => Some(rule),
            _ => None,
        };
        let old = store(&mut self.rules.prerequisites, key, rule);
        let (old, new) = (old.as_ref(), self.rules.prerequisites.get(key));
        dirty.push(Key::Prerequisite(key.clone()));
        let for_nodes = |one: &PrerequisiteRule| {
            (
                one.rule.id.uid.clone(),
                one.rule.is_deleted,
                one.rule.spec.clone(),
                one.last_good.clone(),
            )
        };
        if old.map(for_nodes) != new.map(for_nodes) {
            self.dirty_all_nodes(dirty);
        }
    }

    pub(super) fn put_namespace(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let namespace = match facts {
            Facts::Namespace(namespace) => Some(namespace),
            _ => None,
        };
        let old = store(&mut self.rules.namespaces, key, namespace);
        if old.as_ref() == self.rules.namespace(key) {
            return;
        }
        self.pods.judge_again(key);
        self.dirty_policies_in(old.as_ref(), dirty);
        self.dirty_policies_in(self.rules.namespace(key), dirty);
        for (binding, _) in self.rules.bindings.range(within(key)) {
            dirty.push(Key::Binding(binding.clone()));
            dirty.push(Key::BindingCanary(binding.clone()));
        }
        for (recording, _) in self.rules.recordings.range(within(key)) {
            dirty.push(Key::Recording(recording.clone()));
            dirty.extend(Method::ALL.map(Key::Recorder));
        }
        for secret in self.supplied_secret_names() {
            dirty.push(Key::PullSecret(format!("{key}/{secret}").into()));
        }
    }

    pub(super) fn put_recording(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let recording = match facts {
            Facts::Recording(recording) => Some(recording),
            _ => None,
        };
        store(&mut self.rules.recordings, key, recording);
        dirty.extend([Key::Recording(key.clone()), Key::Probe]);
        dirty.extend(Method::ALL.map(Key::Recorder));
        let traces = self.rules.traces_of(key);
        dirty.extend(traces.map(|trace| Key::Trace(trace.id.key.clone())));
    }

    pub(super) fn put_trace(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let trace = match facts {
            Facts::Trace(trace) => Some(trace),
            _ => None,
        };
        let old = self.rules.put_trace(key, trace);
        dirty.push(Key::Trace(key.clone()));
        for trace in old.iter().chain(self.rules.traces().get(key)) {
            dirty.push(Key::Recording(trace.recording()));
        }
    }

    pub(super) fn put_ledger(&mut self, facts: Facts, dirty: &mut Vec<Key>) {
        self.rules.ledger = match facts {
            Facts::Ledger(ledger) => Some(ledger),
            _ => None,
        };
        Self::dirty_repairs(self.pods.survey().lacking(), dirty);
    }

    pub(super) fn put_webhooks(
        &mut self,
        which: Configuration,
        facts: Facts,
        dirty: &mut Vec<Key>,
    ) {
        let webhooks = match facts {
            Facts::Webhooks(webhooks) => Some(webhooks),
            _ => None,
        };
        let earlier_move = self.rules.current_move();
        store(&mut self.rules.webhooks, &which, webhooks);
        if self.rules.current_move() != earlier_move {
            dirty.extend(self.all_keys());
        }
        dirty.extend([Key::SidecarWebhooks, Key::PolicyWebhooks, Key::Probe]);
        dirty.extend(self.rules_and_canaries());
    }

    pub(super) fn put_secret(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let secret = match facts {
            Facts::PullSecret(secret) => Some(secret),
            _ => None,
        };
        store(&mut self.rules.secrets, key, secret);
        let (namespace, name) = split(key);
        if namespace == self.settings.namespace {
            dirty.extend(self.copies_of_secret(name));
            dirty.extend(self.sidecars_and_canaries());
        } else {
            dirty.push(Key::PullSecret(key.clone()));
        }
    }

    pub(super) fn put_spod(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let spod = match facts {
            Facts::Spod(spod) => Some(spod),
            _ => None,
        };
        store(&mut self.rules.spods, key, spod);
        dirty.push(Key::Spod(key.clone()));
    }

    pub(super) fn put_node_status(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let status = match facts {
            Facts::NodeStatus(status) => Some(status),
            _ => None,
        };
        let old = self.rules.put_node_status(key, status);
        for status in old.iter().chain(self.rules.node_statuses().get(key)) {
            let (profile, node) = status.about.clone();
            dirty.push(Key::NodeStatus(profile, node));
        }
    }
}
