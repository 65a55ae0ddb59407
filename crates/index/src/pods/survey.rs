//! The standings of all pods, summed up by rule and by owner.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{Digest, policy::PolicyCounts, sidecar::PodCounts};
use berth_mutate::{confine::Compliance, sidecar::Injection};

use super::{pod::Pod, rollout::Rollout, standing::Standing};
use crate::{
    Name,
    collections::{MultiMap, set_member},
    identity::within,
};

/// Which pods have what each rule gives, and which lack it.
#[derive(Debug, Default)]
pub struct Survey {
    counts: BTreeMap<String, PodCounts>,
    rollouts: BTreeMap<String, Rollout>,
    /// Stands for the rollout of a rule that has no pod in it.
    no_rollout: Rollout,
    evicted_by_sidecar: MultiMap<Box<str>, Name>,
    policy_counts: BTreeMap<String, PolicyCounts>,
    bound: MultiMap<Name, Name>,
    missed_by_binding: MultiMap<Name, Name>,
    nearly_bound: MultiMap<Name, Name>,
    near_misses: BTreeSet<Name>,
    lacking: BTreeSet<Name>,
    lacking_without_node: BTreeSet<Name>,
    lacking_by_owner: MultiMap<Digest, Name>,
    unready_by_owner: MultiMap<Digest, Name>,
    unchecked: BTreeSet<Name>,
}

/// The key of a binding in a pod's namespace.
pub(crate) fn binding_key(pod: &Pod, binding: &str) -> Name {
    format!("{}/{binding}", pod.id.namespace()).into()
}

impl Survey {
    /// The live pods that a sidecar selects.
    pub fn counts(&self, sidecar: &str) -> PodCounts {
        self.counts.get(sidecar).copied().unwrap_or_default()
    }

    /// Where the pods of a sidecar stand in its update.
    pub fn rollout(&self, sidecar: &str) -> &Rollout {
        self.rollouts.get(sidecar).unwrap_or(&self.no_rollout)
    }

    /// The pods with some version of a sidecar that have been evicted, and are not gone yet.
    pub fn evicted_with<'a>(&'a self, sidecar: &str) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.evicted_by_sidecar.get(sidecar)
    }

    /// The pods that have their profile from the binding with this key, by name.
    pub fn bound_by<'a>(&'a self, binding: &str) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.bound.get(binding)
    }

    /// The pods that would get their profile from that binding if they were new.
    pub fn missed_by<'a>(&'a self, binding: &str) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.missed_by_binding.get(binding)
    }

    /// The pods with another version or spelling of that binding's image.
    pub fn nearly_bound_by<'a>(
        &'a self,
        binding: &str,
    ) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.nearly_bound.get(binding)
    }

    /// The pods that some binding just misses in that way.
    pub fn near_misses(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.near_misses.iter()
    }

    /// The live pods that a policy decides for.
    pub fn policy_counts(&self, policy: &str) -> PolicyCounts {
        self.policy_counts.get(policy).copied().unwrap_or_default()
    }

    /// The pods that lack something, by name.
    pub fn lacking(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.lacking.iter()
    }

    /// Those of them that have no node yet.
    pub fn lacking_without_node(&self) -> impl Iterator<Item = &Name> {
        self.lacking_without_node.iter()
    }

    /// The pods of an owner that are leaving or not Ready.
    pub fn unready_of(&self, owner: Digest) -> impl Iterator<Item = &Name> {
        self.unready_by_owner.get(&owner)
    }

    /// The pods that are too large to be checked against the rules.
    pub fn unchecked(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.unchecked.iter()
    }

    pub(crate) fn lacking_in(&self, namespace: &str) -> impl Iterator<Item = &Name> {
        self.lacking.range(within(namespace))
    }

    pub(crate) fn lacking_of(&self, owner: Digest) -> impl Iterator<Item = &Name> {
        self.lacking_by_owner.get(&owner)
    }

    /// Counts a pod in if `present`, and out if not.
    pub(super) fn set(&mut self, pod: &Pod, standing: &Standing, present: bool) {
        let key = &pod.id.key;
        let step = if present { 1 } else { -1 };
        for (sidecar, injection) in &standing.sidecars {
            self.count(sidecar, *injection, step);
        }
        for (sidecar, course) in &standing.courses {
            let rollout = self.rollouts.entry(sidecar.clone()).or_default();
            rollout.set(pod, sidecar, course, present);
            if *rollout == self.no_rollout {
                self.rollouts.remove(sidecar);
            }
        }
        for vitals in pod.sidecars.iter().filter(|_| pod.evicted) {
            self.evicted_by_sidecar.set(&vitals.rule, key, present);
        }
        for (policy, compliance) in &standing.policies {
            self.count_for_policy(policy, *compliance, step);
        }
        for (binding, lacks) in &standing.bindings {
            let pods = if *lacks {
                &mut self.missed_by_binding
            } else {
                &mut self.bound
            };
            pods.set(&binding_key(pod, binding), key, present);
        }
        for binding in standing.near_misses.keys() {
            self.nearly_bound
                .set(&binding_key(pod, binding), key, present);
            set_member(&mut self.near_misses, key, present);
        }
        if standing.unchecked {
            set_member(&mut self.unchecked, key, present);
        }
        if standing.lacks_something() {
            set_member(&mut self.lacking, key, present);
            if pod.node.is_none() {
                set_member(&mut self.lacking_without_node, key, present);
            }
            if let Some(owner) = pod.owner() {
                self.lacking_by_owner.set(&owner.uid, key, present);
            }
        }
        if let Some(owner) = pod.owner()
            && (pod.is_leaving() || !pod.ready)
        {
            self.unready_by_owner.set(&owner.uid, key, present);
        }
    }

    fn count_for_policy(&mut self, policy: &str, compliance: Compliance, step: i32) {
        let counts = self.policy_counts.entry(policy.into()).or_default();
        match compliance {
            Compliance::Current => counts.current += step,
            Compliance::OptedOut => counts.opted_out += step,
            Compliance::Lacking | Compliance::Forbidden => counts.missing += step,
        }
        if *counts == PolicyCounts::default() {
            self.policy_counts.remove(policy);
        }
    }

    fn count(&mut self, sidecar: &str, injection: Injection, step: i32) {
        let counts = self.counts.entry(sidecar.into()).or_default();
        match injection {
            Injection::Current => counts.current += step,
            Injection::Outdated => counts.outdated += step,
            Injection::Missing => counts.missing += step,
        }
        if *counts == PodCounts::default() {
            self.counts.remove(sidecar);
        }
    }
}
