//! Collections that the parts of the index have in common.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// Keeps one copy of each value that many objects have in common.
#[derive(Debug)]
pub(crate) struct Interner<T>(BTreeMap<Arc<T>, usize>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Interner<T> {
    /// The shared copy of a value, which stays until it has been released as often as it was asked for.
    pub fn intern(&mut self, value: Arc<T>) -> Arc<T> {
        let entry = self.0.entry(value);
        let shared = entry.key().clone();
        *entry.or_default() += 1;
        shared
    }

    pub fn release(&mut self, value: &Arc<T>) {
        match self.0.get_mut(value) {
            Some(holders) if *holders > 1 => *holders -= 1,
            _ => drop(self.0.remove(value)),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.keys().map(AsRef::as_ref)
    }
}

/// A set of values for each key. A key goes with its last value.
#[derive(Debug)]
pub(crate) struct MultiMap<K, V>(BTreeMap<K, BTreeSet<V>>);

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Clone, V: Ord + Clone> MultiMap<K, V> {
    /// Adds the pair if `present`, and removes it if not.
    pub fn set(&mut self, key: &K, value: &V, present: bool) {
        if present {
            self.0.entry(key.clone()).or_default().insert(value.clone());
        } else if let Some(values) = self.0.get_mut(key) {
            values.remove(value);
            if values.is_empty() {
                self.0.remove(key);
            }
        }
    }

    pub fn get<'a, Q>(&'a self, key: &Q) -> impl Iterator<Item = &'a V> + use<'a, K, V, Q>
    where
        K: Borrow<Q>,
        Q: Ord + ?Sized,
    {
        self.0.get(key).into_iter().flatten()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }
}

/// Adds the value if `present`, and removes it if not.
pub(crate) fn set_member<T: Ord + Clone>(set: &mut BTreeSet<T>, value: &T, present: bool) {
    if present {
        set.insert(value.clone());
    } else {
        set.remove(value);
    }
}

/// Stores a value, or removes it. Gives the one that was there.
pub(crate) fn store<K: Ord + Clone, V>(
    map: &mut BTreeMap<K, V>,
    key: &K,
    value: Option<V>,
) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}
