//! The node's pods, with those that have only just gone.

use std::{collections::BTreeMap, time::Duration};

use berth_api::NodeWarning;
use berth_runtime::feed::{Mirror, News};
use tokio::time::Instant;

use super::pods::Pod;
use crate::view;

/// How long a deleted pod is remembered. Its last calls are read after it has gone.
const REMEMBERED: Duration = Duration::from_mins(1);

/// What some news of the pods has changed.
#[derive(Default)]
pub(super) struct Changes {
    /// Each with whether it was created while the agent watched.
    pub changed: Vec<(Pod, bool)>,
    /// The UIDs of those that are gone.
    pub gone: Vec<String>,
}

#[derive(Default)]
pub(super) struct Roster {
    /// The pods as the watch shows them.
    watched: Mirror<Pod>,
    /// Those that have been taken in, by UID; `None` until they have been listed.
    present: Option<BTreeMap<String, Pod>>,
    departed: Vec<(Instant, Pod)>,
}

impl Roster {
    pub fn hear(&mut self, news: &News<'_>, now: Instant) -> Changes {
        if !self.watched.apply(news, Pod::read) || !self.watched.is_current() {
            return Changes::default();
        }
        let was_listed = self.present.is_some();
        let watched = self.watched.readable().map(|(_, pod)| (&pod.uid, pod));
        let watched: BTreeMap<&String, &Pod> = watched.collect();
        let present = self.present.get_or_insert_default();
        let differing = watched
            .values()
            .filter(|pod| present.get(&pod.uid) != Some(pod));
        let mut differing: Vec<Pod> = differing.map(|pod| (*pod).clone()).collect();
        let gone = present.keys().filter(|uid| !watched.contains_key(uid));
        let gone: Vec<String> = gone.cloned().collect();
        // The last state of a deleted pod can name a container that no earlier one did.
        if let News::Delete(json) = news {
            differing.extend(Pod::read(json));
        }
        let mut changed = Vec::new();
        for pod in differing {
            let is_new = present.insert(pod.uid.clone(), pod.clone()).is_none();
            changed.push((pod, was_listed && is_new));
        }
        for mut pod in gone.iter().filter_map(|uid| present.remove(uid)) {
            pod.is_gone = true;
            self.departed.push((now, pod));
        }
        Changes { changed, gone }
    }

    pub fn forget_departed(&mut self, now: Instant) {
        self.departed.retain(|(at, _)| now < *at + REMEMBERED);
    }

    /// `None` until the pods have been listed.
    pub fn pods(&self) -> Option<Vec<&Pod>> {
        let departed = self.departed.iter().map(|(_, pod)| pod);
        Some(self.present.as_ref()?.values().chain(departed).collect())
    }

    pub fn find(&self, uid: &str) -> Option<&Pod> {
        self.pods()?.into_iter().find(|pod| pod.uid == uid)
    }

    pub fn warnings(&self) -> Vec<NodeWarning> {
        view::unreadable("pod", &self.watched)
    }
}
