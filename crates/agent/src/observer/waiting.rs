//! Holds what the kernel has told of a container until a pod's status names that container.

use std::{collections::BTreeMap, time::Duration};

use berth_api::Module;
use berth_profile::audit::Record;
use jiff::Timestamp;
use tokio::time::Instant;

use super::pods::{Container, Pod};
use crate::kernel::Place;

/// How many different sightings may wait, and for how long.
const MAX_WAITING: usize = 5000;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// One access that a container has tried, once or more.
pub(super) struct Sighting {
    pub place: Place,
    /// The first try.
    pub record: Record,
    pub count: u64,
    pub first: Timestamp,
    since: Instant,
}

/// A sighting with its pod.
pub(super) struct Finding<'a> {
    pub pod: &'a Pod,
    pub container_name: &'a str,
    pub container: &'a Container,
    pub sighting: Sighting,
}

/// The container's id, the module, whether it denied, and what.
type Key = (String, Module, bool, Vec<String>);

#[derive(Default)]
pub(super) struct Waiting(BTreeMap<Key, Sighting>);

impl Waiting {
    /// Says whether there was room. Repeats are added up, so a loop of denials is one sighting.
    pub fn note(&mut self, place: &Place, record: &Record, count: u64, now: Instant) -> bool {
        let id = place.container_id.clone();
        let key = (id, record.module, record.denied, record.accesses.clone());
        if self.0.len() >= MAX_WAITING && !self.0.contains_key(&key) {
            return false;
        }
        let sighting = self.0.entry(key).or_insert_with(|| Sighting {
            place: place.clone(),
            record: record.clone(),
            count: 0,
            first: Timestamp::now(),
            since: now,
        });
        sighting.count += count;
        true
    }

    /// Takes the sightings of the containers that these pods name.
    pub fn take_found<'a>(&mut self, pods: &[&'a Pod]) -> Vec<Finding<'a>> {
        let mut findings = Vec::new();
        for (key, sighting) in std::mem::take(&mut self.0) {
            let id = &sighting.place.container_id;
            match pods.iter().find_map(|pod| Some((*pod, pod.container(id)?))) {
                Some((pod, (container_name, container))) => findings.push(Finding {
                    pod,
                    container_name,
                    container,
                    sighting,
                }),
                None => drop(self.0.insert(key, sighting)),
            }
        }
        findings
    }

    /// Takes those that no pod has claimed in time.
    pub fn take_expired(&mut self, now: Instant) -> Vec<Sighting> {
        let is_expired = |_: &Key, one: &mut Sighting| now >= one.since + LONGEST_WAIT;
        let expired = self.0.extract_if(.., is_expired);
        expired.map(|(_, sighting)| sighting).collect()
    }
}
