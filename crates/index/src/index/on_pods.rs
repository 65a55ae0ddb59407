//! What a change of a pod makes dirty.

use std::sync::Arc;

use berth_api::ProfileFile;

use super::state::Index;
use crate::{
    Key, Name,
    collections::store,
    nodes::Nodes,
    object::Facts,
    pods::{Pod, Record, Standing, User, binding_key},
    profiles::Published,
};

/// How many pods are judged again in one step.
const JUDGED_AT_ONCE: usize = 200;

impl Index {
    pub(super) fn put_pod(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let Facts::Pod(pod) = facts else {
            self.replace_pod(key, None, dirty);
            return;
        };
        if self.pods.get(key) != Some(&pod) {
            let standing = Arc::new(Standing::of(&pod, self));
            self.replace_pod(key, Some((pod, standing)), dirty);
        }
    }

    pub(super) fn put_failed_pod(&mut self, key: &Name, facts: Facts, dirty: &mut Vec<Key>) {
        let pod = match facts {
            Facts::Pod(pod) => Some(pod),
            _ => None,
        };
        store(&mut self.pods.failed, key, pod);
        dirty.push(Key::Miss(key.clone()));
    }

    /// Replicas have adjacent names, so the last standing can mostly be used again.
    pub(super) fn judge_some_pods(&mut self, dirty: &mut Vec<Key>) {
        let mut last: Option<(Pod, Arc<Standing>)> = None;
        for _ in 0..JUDGED_AT_ONCE {
            let Some(pod) = self.pods.next_unjudged() else {
                return;
            };
            let standing = match &last {
                Some((other, standing)) if is_judged_alike(&pod, other, &self.nodes) => {
                    standing.clone()
                }
                _ => Arc::new(Standing::of(&pod, self)),
            };
            let key = pod.id.key.clone();
            if self.pods.standing(&key) != Some(&standing) {
                self.replace_pod(&key, Some((pod.clone(), standing.clone())), dirty);
            }
            last = Some((pod, standing));
        }
    }

    fn replace_pod(&mut self, key: &Name, new: Option<(Pod, Arc<Standing>)>, dirty: &mut Vec<Key>) {
        let old = self.pods.remove(key);
        if let Some(old) = &old {
            self.note_host_of(&old.pod);
        }
        if let Some((pod, standing)) = new {
            self.pods.insert(pod, standing);
        }
        let (old, new) = (old.as_ref(), self.pods.record(key));
        let usage_differs = old.map(usage_of) != new.map(usage_of);
        let stage_differs = old.map(|one| one.pod.stage) != new.map(|one| one.pod.stage);
        let standing_differs = old.map(|one| &one.standing) != new.map(|one| &one.standing);
        for record in old.into_iter().chain(new) {
            if let Some(group) = record.group {
                dirty.extend([Key::Waiting(group), Key::Gate(key.clone())]);
            }
            for file in &record.pod.template.uses {
                if usage_differs {
                    self.dirty_file(file, dirty);
                } else if stage_differs {
                    self.dirty_audit_of(file, dirty);
                }
            }
            if standing_differs {
                dirty_rules_of(record, dirty);
            }
            if record.pod.is_agent(&self.settings) {
                for version in self.published.all().filter(|one| one.is_audited()) {
                    self.dirty_audit_of(&version.file, dirty);
                }
            }
            self.dirty_updates_of(&record.pod, dirty);
            self.dirty_repairs_of(record, dirty);
            self.dirty_node_of(&record.pod, dirty);
        }
        dirty.extend(self.rules.traces_of_pod(key).cloned().map(Key::Trace));
    }

    /// Remembers where a pod under audit has run, for as long as that node has a report.
    fn note_host_of(&mut self, pod: &Pod) {
        let is_audited =
            |file: &ProfileFile| self.published.of(file).is_some_and(Published::is_audited);
        if let Some(node) = &pod.node
            && pod.template.uses.iter().any(is_audited)
            && self
                .nodes
                .get(node)
                .is_some_and(|member| member.cohort.has_reported())
        {
            self.audits
                .note_hosted(node, &pod.template.uses, is_audited);
        }
    }

    /// How one pod's sidecar is doing decides whether the next pod gets its update.
    fn dirty_updates_of(&self, pod: &Pod, dirty: &mut Vec<Key>) {
        for vitals in &pod.sidecars {
            if let Some(sidecar) = self.rules.sidecars.get(&*vitals.rule)
                && sidecar
                    .in_force()
                    .is_some_and(|rule| rule.spec.active_update().is_some())
            {
                dirty.push(Key::Sidecar(sidecar.rule.id.key.clone()));
            }
        }
    }

    fn dirty_repairs_of(&self, record: &Record, dirty: &mut Vec<Key>) {
        let pod = &record.pod;
        if record.standing.lacks_something() {
            Self::dirty_repairs([&pod.id.key].into_iter(), dirty);
        }
        // An owner's Ready pods are not evicted while another of its pods is on its way.
        if let Some(owner) = pod.owner()
            && (pod.is_leaving() || !pod.ready)
        {
            let missed = self.pods.survey().lacking_of(owner.uid);
            dirty.extend(missed.cloned().map(Key::Eviction));
        }
    }

    /// A pod can be the evidence for a prerequisite, or keep a label or a taint off its node.
    fn dirty_node_of(&self, pod: &Pod, dirty: &mut Vec<Key>) {
        if pod.controller_placement.is_some() {
            dirty.push(Key::Closures);
            dirty.extend(self.prerequisites());
        }
        let is_daemon = pod.owner().is_some_and(|owner| &*owner.kind == "DaemonSet");
        let may_be_evidence = is_daemon && !self.rules.prerequisites.is_empty();
        if let Some(node) = &pod.node
            && (may_be_evidence || !pod.template.excludes.is_empty())
        {
            self.dirty_node(node, dirty);
        }
    }

    pub(super) fn dirty_repairs<'a>(pods: impl Iterator<Item = &'a Name>, dirty: &mut Vec<Key>) {
        for pod in pods {
            dirty.extend([Key::Miss(pod.clone()), Key::Eviction(pod.clone())]);
        }
        dirty.extend([Key::Ledger, Key::Unplaced]);
    }
}

fn is_judged_alike(one: &Pod, other: &Pod, nodes: &Nodes) -> bool {
    Arc::ptr_eq(&one.template, &other.template)
        && one.id.namespace() == other.id.namespace()
        && one.is_leaving() == other.is_leaving()
        && one.is_windows(nodes) == other.is_windows(nodes)
}

fn usage_of(record: &Record) -> (&[ProfileFile], &[ProfileFile], User) {
    let template = &record.pod.template;
    (&template.uses, &template.idle, User::of(&record.pod))
}

fn dirty_rules_of(record: &Record, dirty: &mut Vec<Key>) {
    for (sidecar, _) in &record.standing.sidecars {
        dirty.push(Key::Sidecar(sidecar.as_str().into()));
    }
    for policy in record.standing.policies.keys() {
        dirty.push(Key::Policy(policy.as_str().into()));
    }
    let near_misses = record.standing.near_misses.keys();
    for binding in record.standing.bindings.keys().chain(near_misses) {
        dirty.push(Key::Binding(binding_key(&record.pod, binding)));
    }
}
