//! Which pods use which file.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::ProfileFile;
use jiff::Timestamp;

use super::pod::{Pod, Stage};
use crate::{
    Name,
    collections::{set_member, store},
    identity::split,
};

/// Which pods use which file. A pod past its deadline does not count: on a dead node its object stays for ever.
#[derive(Debug, Default)]
pub struct Usage(BTreeMap<ProfileFile, Users>);

#[derive(Debug, Default)]
struct Users {
    pods: BTreeMap<Name, User>,
    deadlines: BTreeSet<(Timestamp, Name)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct User {
    gated: bool,
    deadline: Option<Timestamp>,
}

impl User {
    pub fn of(pod: &Pod) -> Self {
        Self {
            gated: pod.stage == Stage::Gated,
            deadline: pod.deadline,
        }
    }
}

fn is_in(home: Option<&str>, pod: &str) -> bool {
    home.is_none_or(|home| home == split(pod).0)
}

impl Usage {
    /// The live pods that use the file, by name.
    pub fn pods<'a>(
        &'a self,
        file: &ProfileFile,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.live(file, now).map(|(name, _)| name)
    }

    /// Those of them that keep the file. If only one namespace may use it, no pod of another does.
    pub fn holders<'a>(
        &'a self,
        file: &ProfileFile,
        home: Option<&'a str>,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.pods(file, now).filter(move |pod| is_in(home, pod))
    }

    /// Whether one of its holders is past the gate, and so may open it at any moment.
    pub fn may_be_opened(&self, file: &ProfileFile, home: Option<&str>, now: Timestamp) -> bool {
        let mut users = self.live(file, now);
        users.any(|(pod, user)| !user.gated && is_in(home, pod))
    }

    /// When the next terminating pod stops counting.
    pub fn next_deadline(&self, file: &ProfileFile, now: Timestamp) -> Option<Timestamp> {
        let from_now = self.0.get(file)?.deadlines.range((now, Name::default())..);
        from_now.map(|(time, _)| *time).find(|time| *time > now)
    }

    fn live<'a>(
        &'a self,
        file: &ProfileFile,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a Name, &'a User)> + use<'a> {
        let users = self.0.get(file).into_iter().flat_map(|users| &users.pods);
        users.filter(move |(_, user)| user.deadline.is_none_or(|deadline| now < deadline))
    }

    /// Adds a pod if `present`, and removes it if not.
    pub(super) fn set(&mut self, pod: &Pod, present: bool) {
        let key = &pod.id.key;
        for file in &pod.template.uses {
            let users = self.0.entry(file.clone()).or_default();
            store(&mut users.pods, key, present.then(|| User::of(pod)));
            if let Some(deadline) = pod.deadline {
                set_member(&mut users.deadlines, &(deadline, key.clone()), present);
            }
            if users.pods.is_empty() {
                self.0.remove(file);
            }
        }
    }
}
