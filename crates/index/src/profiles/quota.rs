//! How much of the cluster's room the profiles of one namespace may take. Its oldest profiles come first.

use std::collections::BTreeMap;

use super::limits::{Age, Rank};
use crate::{Name, collections::store};

/// The limits on the profiles of each namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// How many there may be.
    pub profiles: usize,
    /// How large they may be together. Each counts with the larger of its spec and its file.
    pub bytes: usize,
}

impl Quota {
    /// What holds without tenants, when the only profiles that a namespace has are the results of its recordings.
    pub const OF_RESULTS: Self = Self {
        profiles: 200,
        bytes: 8 << 20,
    };
}

impl Default for Quota {
    fn default() -> Self {
        Self::OF_RESULTS
    }
}

/// The size of every profile that belongs to a namespace.
#[derive(Debug, Default)]
pub(super) struct Accounts {
    pub quota: Quota,
    sizes: BTreeMap<Name, BTreeMap<Age, usize>>,
}

impl Accounts {
    /// Sets or removes a profile's size. Gives the profiles whose rank may have changed by that. The work is bounded by
    /// the quota, however many objects the namespace has.
    pub fn set(&mut self, namespace: &Name, age: &Age, bytes: Option<usize>) -> Vec<Name> {
        let sizes = self.sizes.entry(namespace.clone()).or_default();
        store(sizes, age, bytes);
        if sizes.is_empty() {
            self.sizes.remove(namespace);
        }
        // One more than the quota, for the profile that has just been pushed past it.
        let first = self.profiles_of(namespace).take(self.quota.profiles + 1);
        first.cloned().collect()
    }

    /// The profiles of a namespace, from the oldest.
    pub fn profiles_of<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Name> + use<'a> {
        let sizes = self.sizes.get(namespace).into_iter().flatten();
        sizes.map(|((_, name), _)| name)
    }

    /// On which side of the quota a profile is.
    pub fn rank(&self, namespace: &str, age: &Age) -> Rank {
        let sizes = self.sizes.get(namespace).into_iter().flatten();
        let mut total = 0;
        for (other, bytes) in sizes.take(self.quota.profiles) {
            total += bytes;
            if other == age && total <= self.quota.bytes {
                return Rank::WithinQuota;
            }
            if other == age {
                return Rank::PastQuotaBytes;
            }
        }
        Rank::PastQuotaCount
    }

    /// What to tell a namespace that has no room for another profile.
    pub fn too_many(&self, namespace: &str) -> String {
        format!(
            "the namespace {namespace} may have {} profiles, and older ones take them all; delete some",
            self.quota.profiles
        )
    }

    /// What to tell one that has no room for a profile of this size.
    pub fn too_large(&self, namespace: &str, bytes: usize) -> String {
        format!(
            "the profiles of the namespace {namespace} may have {} KiB together, and the older ones leave no room for \
             this one of {} KiB; delete some, or remove rules",
            self.quota.bytes / 1024,
            bytes.div_ceil(1024)
        )
    }
}
